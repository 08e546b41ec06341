//! Search, over the release that each unit resolves to.
//!
//! Each namespace has a shelf in memory, made in the background after the start, and again when its log has grown.

mod index;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use sealpack_core::Namespace;
use sealpack_core::wire::{Category, Role, SearchHit};
use tokio::sync::Mutex;

use self::index::{Index, start_hash, words};
use crate::Registry;
use crate::error::{Error, Result};
use crate::operations::access::Caller;
use crate::storage::cache::Freshness;
use crate::storage::logs::State;

const MAX_WORDS: usize = 16;

#[derive(Default)]
pub struct Catalog {
    shelves: Mutex<(Option<Instant>, Arc<Shelves>)>,
    /// This replica has written since the shelves were read.
    expired: AtomicBool,
}

/// With whether the namespace is public.
type Shelves = BTreeMap<Namespace, (bool, Arc<Shelf>)>;

struct Shelf {
    log_size: u64,
    units: Vec<SearchHit>,
    names: Index,
    /// Names and descriptions.
    all: Index,
}

impl Catalog {
    pub fn expire(&self) {
        self.expired.store(true, Ordering::SeqCst);
    }
}

impl Registry {
    /// Every word of the query must start a word of the unit's full name or description. Matches by name come first.
    pub async fn search(&self, caller: &Caller, query: &str, limit: usize) -> Result<Vec<SearchHit>> {
        let query = query.to_lowercase();
        let terms: BTreeSet<_> = words(&query).collect();
        if terms.len() > MAX_WORDS {
            return Err(Error::invalid(format_args!("a search has at most {MAX_WORDS} words")));
        }
        let shelves = self.shelves().await?;
        let starts: Vec<_> = terms.iter().map(|term| start_hash(term.as_bytes())).collect();
        let find = |index: fn(&Shelf) -> &Index| {
            let (starts, terms) = (&starts, &terms);
            let likely =
                shelves.iter().filter(move |(_, (_, shelf))| starts.iter().all(|start| index(shelf).may_have(*start)));
            let readable = likely.filter(|(name, (public, _))| *public || caller.has(name, Role::Reader));
            readable.flat_map(move |(_, (_, shelf))| shelf.find(index(shelf), terms))
        };
        let mut hits: Vec<_> = find(|shelf| &shelf.names).take(limit).collect();
        hits.sort_by_key(|hit| hit.name.name.as_str().len());
        for hit in find(|shelf| &shelf.all) {
            if hits.len() == limit {
                break;
            } else if !hits.iter().any(|other| std::ptr::eq(*other, hit)) {
                hits.push(hit);
            }
        }
        Ok(hits.into_iter().cloned().collect())
    }

    /// Spares the first search the wait. If this fails, that search tries again and reports why.
    pub async fn warm_catalog(self: Arc<Self>) {
        _ = self.shelves().await;
    }

    async fn shelves(&self) -> Result<Arc<Shelves>> {
        let fresh = Freshness::recent();
        let (read_at, shelves) = &mut *self.catalog.shelves.lock().await;
        if self.catalog.expired.swap(false, Ordering::SeqCst) || !read_at.is_some_and(|time| fresh.accepts(time)) {
            *read_at = None;
            let started = Instant::now();
            for (name, row) in self.namespace_rows().await? {
                let shelf = match shelves.get(&name) {
                    Some((public, shelf)) if shelf.log_size >= row.size && *public == row.public => continue,
                    _ => self.shelf(&name, row.size).await,
                };
                match shelf {
                    // One damaged log must not end the search of all the others.
                    Err(error) if error.category() == Category::Internal => {
                        tracing::error!(namespace = %name, %error, "left out of search; run `check --repair`");
                        Arc::make_mut(shelves).remove(&name)
                    }
                    shelf => Arc::make_mut(shelves).insert(name, (row.public, Arc::new(shelf?))),
                };
            }
            *read_at = Some(started);
        }
        Ok(shelves.clone())
    }

    /// A log that is not in use is not cached for this, or one search would push out all those that are.
    async fn shelf(&self, name: &Namespace, size: u64) -> Result<Shelf> {
        let hosted = match self.logs.peek(name) {
            Some(hosted) => self.catch_up(&hosted, size).await.map(|()| hosted)?,
            None => Arc::new(self.replay(name, size).await?),
        };
        Ok(Shelf::of(&hosted.read()))
    }
}

impl Shelf {
    fn of(state: &State) -> Self {
        let log = &state.log;
        let hits = log.units().filter_map(|name| log.resolve(name, None)).map(|release| state.hit(release));
        let mut units: Vec<_> = hits.collect();
        units.shrink_to_fit();
        let names = Index::of(units.iter().map(|unit| unit.name.to_string()).collect());
        let all =
            Index::of(units.iter().map(|unit| format!("{} {}", unit.name, unit.description.to_lowercase())).collect());
        Self { log_size: log.size(), units, names, all }
    }

    fn find(&self, index: &Index, terms: &BTreeSet<&str>) -> impl Iterator<Item = &SearchHit> + use<'_> {
        let mut terms = terms.iter();
        let mut found = terms.next().map_or_else(|| (0..self.units.len() as u32).collect(), |term| index.find(term));
        while !found.is_empty()
            && let Some(term) = terms.next()
        {
            let also = index.find(term);
            found.retain(|unit| also.binary_search(unit).is_ok());
        }
        found.into_iter().map(|unit| &self.units[unit as usize])
    }
}
