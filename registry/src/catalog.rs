//! Search, over the release that each unit resolves to.
//!
//! Each namespace has a shelf in memory, made in the background after the start, and again when its log has grown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use sealpack_core::wire::{Category, Role, SearchHit};
use sealpack_core::{FullName, Namespace};
use tokio::sync::Mutex;

use crate::Registry;
use crate::access::Caller;
use crate::cache::Freshness;
use crate::error::{Error, Result};
use crate::logs::State;

const MAX_WORDS: usize = 16;
/// How many of a word's first bytes the Bloom filters know.
const START_BYTES: usize = 8;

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

/// Finds the units that have a word starting with given letters.
struct Index {
    /// The distinct words, sorted and joined.
    text: String,
    /// Where each word starts in `text` and in `units`, and lastly where both end.
    words: Vec<(u32, u32)>,
    units: Vec<u32>,
    /// A Bloom filter of the words' starts. It rules most shelves out with one read of memory.
    starts: Vec<u8>,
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
        let hits = log.units().filter_map(|name| log.resolve(name, None)).map(|release| SearchHit {
            name: FullName { namespace: log.namespace().clone(), name: release.name.clone() },
            kind: release.kind,
            version: release.version.clone(),
            status: log.status(release),
            description: state.description(release).to_owned(),
        });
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

impl Index {
    fn of(texts: Vec<String>) -> Self {
        let mut pairs: Vec<_> =
            texts.iter().zip(0..).flat_map(|(text, unit)| words(text).map(move |word| (word, unit))).collect();
        pairs.sort_unstable();
        pairs.dedup();
        let by_word = pairs.chunk_by(|a, b| a.0 == b.0);
        let starts = vec![0; (by_word.clone().count() * 2).next_power_of_two()];
        let mut index =
            Self { text: String::new(), words: vec![(0, 0)], units: Vec::with_capacity(pairs.len()), starts };
        for same in by_word {
            for length in 1..=same[0].0.len().min(START_BYTES) {
                let (byte, bit) = index.place(start_hash(&same[0].0.as_bytes()[..length]));
                index.starts[byte] |= bit;
            }
            index.text.push_str(same[0].0);
            index.units.extend(same.iter().map(|(_, unit)| unit));
            index.words.push((index.text.len() as u32, index.units.len() as u32));
        }
        index.text.shrink_to_fit();
        index.words.shrink_to_fit();
        index
    }

    fn may_have(&self, start: usize) -> bool {
        let (byte, bit) = self.place(start);
        self.starts[byte] & bit != 0
    }

    fn place(&self, start: usize) -> (usize, u8) {
        ((start >> 3) & (self.starts.len() - 1), 1 << (start & 7))
    }

    /// Sorted, and each once.
    fn find(&self, prefix: &str) -> Vec<u32> {
        let word = |at: usize| &self.text.as_bytes()[self.words[at].0 as usize..self.words[at + 1].0 as usize];
        let count = self.words.len() - 1;
        let (mut first, mut end) = (0, count);
        while first < end {
            let middle = first.midpoint(end);
            if word(middle) < prefix.as_bytes() { first = middle + 1 } else { end = middle }
        }
        let end = (first..count).find(|at| !word(*at).starts_with(prefix.as_bytes())).unwrap_or(count);
        let mut units = self.units[self.words[first].1 as usize..self.words[end].1 as usize].to_vec();
        units.sort_unstable();
        units.dedup();
        units
    }
}

fn start_hash(word: &[u8]) -> usize {
    let start = word.iter().take(START_BYTES).fold(0, |start, byte| start << 8 | u64::from(*byte));
    ((start ^ start >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
}

/// Scripts that put no space between words are searched by character.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |c| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let runs = text.split(|c: char| !c.is_alphanumeric());
    let pieces = runs.flat_map(move |run| run.split(is_unspaced).chain(run.matches(is_unspaced)));
    pieces.filter(|word| !word.is_empty())
}
