//! The read half of the MCP Registry API v0.1, over every namespace that the caller may read.
//!
//! Servers come in the order of namespace, unit and falling version. Namespaces are paged from the database, each has a
//! shelf of its servers' releases in memory, and an archive is read only when its release is about to be listed.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use schemars::JsonSchema;
use sealpack_core::log::{Log, Release, Status};
use sealpack_core::wire::{Category, Role};
use sealpack_core::{Kind, Namespace, UnitName};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::PARALLEL;
use crate::error::{Error, Result};
use crate::operations::access::Caller;
use crate::storage::db;
use crate::{Registry, json};

pub type Shelves = RwLock<HashMap<Namespace, Arc<Shelf>>>;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Search {
    /// The `nextCursor` of the page before. It carries that page's filters.
    cursor: Option<String>,
    /// 30 unless given, and at most 100.
    limit: Option<usize>,
    /// Words that must each be in the server's name.
    search: Option<String>,
    /// `latest`, or an exact version.
    version: Option<String>,
    /// Only from namespaces whose logs have grown since this RFC 3339 time. Implies `include_deleted`.
    #[schemars(with = "Option<String>")]
    updated_since: Option<Timestamp>,
    /// Also name yanked and revoked releases, with no way to start them.
    include_deleted: Option<bool>,
}

#[derive(Serialize)]
pub struct ServerList {
    servers: Vec<Listing>,
    metadata: Value,
}

#[derive(Serialize)]
pub struct Listing {
    server: Box<RawValue>,
    #[serde(rename = "_meta")]
    meta: Value,
    #[serde(skip)]
    place: Place,
}

type Place = (Namespace, UnitName, Version);

pub struct Shelf {
    namespace: Namespace,
    log_size: u64,
    /// The time of the log's last entry. Any entry can change a release's status, so none changed later than this.
    updated: Timestamp,
    /// The name prefixes that the namespace owns. A mirror may hold servers under others, which are not listed.
    prefixes: BTreeSet<String>,
    items: Vec<Item>,
}

struct Item {
    release: Release,
    status: Status,
    is_latest: bool,
}

impl Registry {
    pub async fn servers(&self, caller: &Caller, search: Search) -> Result<ServerList> {
        let limit = search.limit.unwrap_or(30).clamp(1, 100);
        let (search, after) = search.resume()?;
        let text = search.search.as_deref().unwrap_or_default().to_lowercase();
        let words: BTreeSet<_> = text.split(|c: char| !c.is_alphanumeric()).collect();
        let is_named = |name: &str| words.iter().all(|word| name.to_lowercase().contains(word));

        let mut found = Vec::new();
        let mut from = Some(after.as_ref().map_or(String::new(), |place| place.0.to_string()));
        while let Some(first) = from.take() {
            let (namespaces, next) = self.namespaces_with_servers(caller, &first).await?;
            for (namespace, size) in namespaces {
                let shelf = self.server_shelf(namespace, size).await?;
                let mut items = shelf.candidates(after.as_ref(), &words);
                items.retain(|item| search.accepts(&shelf, item));
                found.extend(self.listings(&shelf, &items, &is_named, limit + 1 - found.len()).await?);
                if found.len() > limit {
                    found.truncate(limit);
                    let cursor = URL_SAFE_NO_PAD.encode(json(&(&search, &found[limit - 1].place)));
                    return Ok(ServerList {
                        servers: found,
                        metadata: json!({ "count": limit, "nextCursor": cursor }),
                    });
                }
            }
            from = next;
        }
        Ok(ServerList::whole(found))
    }

    pub async fn server_versions(&self, caller: &Caller, name: &str) -> Result<ServerList> {
        self.named(caller, name, Search::default()).await.map(ServerList::whole)
    }

    pub async fn server(&self, caller: &Caller, name: &str, version: String) -> Result<Listing> {
        Ok(self.named(caller, name, Search { version: Some(version), ..Search::default() }).await?.remove(0))
    }

    /// Newest first, and never empty.
    async fn named(&self, caller: &Caller, name: &str, search: Search) -> Result<Vec<Listing>> {
        let missing = || Error::missing("server or version");
        let (prefix, short) = name.split_once('/').ok_or_else(missing)?;
        let sql = "SELECT name, public, size FROM namespaces JOIN prefixes ON namespace = name WHERE prefix = $1";
        let query = sqlx::query_as(sql).bind(crate::one_line(prefix).to_lowercase());
        let (namespace, size) = readable(caller, query.fetch_all(&self.db.read).await?)?.pop().ok_or_else(missing)?;
        let (shelf, unit) = (self.server_shelf(namespace, size).await?, UnitName::slug(short));
        let items = shelf.items.iter().filter(|item| unit.as_ref().is_none_or(|unit| *unit == item.release.name));
        let mut items: Vec<_> = items.filter(|item| search.accepts(&shelf, item)).collect();
        items.sort_by_key(|item| Reverse(item.release.time));
        let found = self.listings(&shelf, &items, &|other| other == name, usize::MAX).await?;
        if found.is_empty() { Err(missing()) } else { Ok(found) }
    }

    /// A page of them from `first` on, each with the size of its log, and where the next page starts.
    async fn namespaces_with_servers(
        &self,
        caller: &Caller,
        first: &str,
    ) -> Result<(Vec<(Namespace, u64)>, Option<String>)> {
        const PAGE: usize = 128;
        let sql = "SELECT name, public, size FROM namespaces
                   WHERE name >= $1 AND name IN (SELECT namespace FROM prefixes) ORDER BY name LIMIT $2";
        let query = sqlx::query_as(sql).bind(first).bind(PAGE as i64 + 1);
        let mut rows: Vec<(String, i64, i64)> = query.fetch_all(&self.db.read).await?;
        let next = rows.drain(PAGE.min(rows.len())..).next().map(|(name, ..)| name);
        Ok((readable(caller, rows)?, next))
    }

    async fn server_shelf(&self, namespace: Namespace, size: u64) -> Result<Arc<Shelf>> {
        if let Some(shelf) = self.protocols.shelves.read().await.get(&namespace).filter(|shelf| shelf.log_size >= size)
        {
            return Ok(shelf.clone());
        }
        let mut shelf = Shelf::of(&self.log(&namespace, size).await?.read().log);
        // After the log, because a prefix is claimed before the release that uses it.
        let query = sqlx::query_scalar("SELECT prefix FROM prefixes WHERE namespace = $1").bind(namespace.as_str());
        shelf.prefixes.extend::<Vec<String>>(query.fetch_all(&self.db.read).await?);
        let shelf = Arc::new(shelf);
        self.protocols.shelves.write().await.insert(namespace, shelf.clone());
        Ok(shelf)
    }

    /// Those of `items` whose full names pass `is_named`, until there are at least `limit`.
    async fn listings(
        &self,
        shelf: &Shelf,
        items: &[&Item],
        is_named: &(dyn Fn(&str) -> bool + Sync),
        limit: usize,
    ) -> Result<Vec<Listing>> {
        let mut found = Vec::new();
        for batch in items.chunks(PARALLEL) {
            let listings = try_join_all(batch.iter().map(|item| self.listing(shelf, item, is_named))).await?;
            found.extend(listings.into_iter().flatten());
            if found.len() >= limit {
                break;
            }
        }
        Ok(found)
    }

    async fn listing(
        &self,
        shelf: &Shelf,
        item: &Item,
        is_named: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Option<Listing>> {
        let Item { release, status, is_latest } = item;
        let facts = match self.facts(&shelf.namespace, release).await {
            // A mirror does not copy what was revoked before it came, and so has never listed it.
            Err(error) if !status.resolves() && error.category() == Category::Internal => return Ok(None),
            // The list spans namespaces, so one damaged archive must not hide the others' servers.
            Err(error) if error.category() == Category::Internal => {
                tracing::error!(namespace = %shelf.namespace, digest = %release.digest, "a damaged server is not listed");
                return Ok(None);
            }
            facts => facts?,
        };
        let is_own =
            |name: &str| name.split_once('/').is_some_and(|(own, _)| shelf.prefixes.contains(&own.to_lowercase()));
        let Some(served) = facts.server.as_ref().filter(|served| is_own(&served.name) && is_named(&served.name)) else {
            return Ok(None);
        };
        let (word, server) = match status {
            Status::Live => ("active", served.document.clone()),
            Status::Deprecated => ("deprecated", served.document.clone()),
            _ => {
                let notice = json!({ "name": served.name, "description": "Withdrawn", "version": release.version });
                ("deleted", to_raw_value(&notice).map_err(Error::internal)?)
            }
        };
        let official = json!({ "status": word, "isLatest": is_latest, "publishedAt": time(release.time), "updatedAt": shelf.updated });
        let meta = json!({ "io.modelcontextprotocol.registry/official": official });
        Ok(Some(Listing {
            server,
            meta,
            place: (shelf.namespace.clone(), release.name.clone(), release.version.clone()),
        }))
    }
}

impl Search {
    /// VS Code leaves `search` out when it asks for a later page, so the cursor's filters are the ones that count.
    fn resume(self) -> Result<(Self, Option<Place>)> {
        let (search, after) = match self.cursor.as_deref() {
            None | Some("") => (self, None),
            Some(cursor) => {
                let resumed = URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
                resumed.ok_or_else(|| Error::invalid("the cursor is not one that this registry gave"))?
            }
        };
        if search.search.as_ref().is_some_and(|text| text.len() > 200) {
            return Err(Error::invalid("a search is at most 200 bytes, as a server's name is"));
        }
        Ok((search, after))
    }

    fn accepts(&self, shelf: &Shelf, item: &Item) -> bool {
        let is_version = match self.version.as_deref() {
            None | Some("") => true,
            Some("latest") => item.is_latest,
            Some(version) => version.parse().is_ok_and(|version: Version| version == item.release.version),
        };
        // The log's times are whole seconds.
        let is_recent = self.updated_since.is_none_or(|since| since.as_second() <= shelf.updated.as_second());
        let wants_deleted = self.include_deleted == Some(true) || self.updated_since.is_some();
        is_version && is_recent && (item.status.resolves() || wants_deleted)
    }
}

impl ServerList {
    fn whole(servers: Vec<Listing>) -> Self {
        Self { metadata: json!({ "count": servers.len() }), servers }
    }
}

impl Shelf {
    fn of(log: &Log) -> Self {
        let mut items = Vec::new();
        for name in log.units() {
            let latest = log.resolve(name, None).map(|release| release.digest);
            items.extend(log.releases(name).rev().filter(|release| release.kind == Kind::Mcp).map(|release| Item {
                release: release.clone(),
                status: log.status(release),
                is_latest: latest == Some(release.digest),
            }));
        }
        items.retain(|item| log.was_reviewed(&item.release));
        items.shrink_to_fit();
        let (namespace, updated) = (log.namespace().clone(), time(log.time()));
        Self { namespace, log_size: log.size(), updated, prefixes: BTreeSet::new(), items }
    }

    /// The items past `after` whose full names may hold all `words`, as far as can be told without their archives.
    fn candidates(&self, after: Option<&Place>, words: &BTreeSet<&str>) -> Vec<&Item> {
        let start = after.filter(|place| place.0 == self.namespace).map_or(0, |(_, name, version)| {
            let is_done = |release: &Release| (&release.name, Reverse(&release.version)) <= (name, Reverse(version));
            self.items.partition_point(|item| is_done(&item.release))
        });
        let rest: Vec<_> = words.iter().filter(|word| !self.prefixes.iter().any(|own| own.contains(*word))).collect();
        self.items[start..]
            .iter()
            .filter(|item| rest.iter().all(|word| item.release.name.as_str().contains(*word)))
            .collect()
    }
}

fn readable(caller: &Caller, rows: Vec<(String, i64, i64)>) -> Result<Vec<(Namespace, u64)>> {
    let mut readable = Vec::new();
    for (name, public, size) in rows {
        let name = db::parse(&name)?;
        if public != 0 || caller.has(&name, Role::Reader) {
            readable.push((name, size as u64));
        }
    }
    Ok(readable)
}

fn time(seconds: u64) -> Timestamp {
    Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX)
}
