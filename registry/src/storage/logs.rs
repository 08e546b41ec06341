//! Keeping the logs: in the blob store, which decides; in the database, which is quick to read; and in memory.
//!
//! An entry is put in the blob store at its position only if that is free, then in the database, then in memory, and
//! heads are signed from memory. So every head covers entries that can never be replaced. Whoever loses a race for a
//! position, or finds the database behind after a crash or a restore, copies the missing entries from the blob store.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, RwLock, RwLockReadGuard};

use bytes::Bytes;
use sealpack_core::log::{Entry, EntryError, Event, Log, Release};
use sealpack_core::wire::{Proposal, SearchHit};
use sealpack_core::{Digest, FullName, Namespace};
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;
use tokio::sync::Mutex;

use crate::error::{Error, Result};
use crate::storage::{audit, blobs, cache};
use crate::{Registry, json, now};

const FORMAT: u32 = 1;
const PAGE: u64 = 4096;

/// The logs that were used lately, each with the bytes that it was weighed at.
pub struct Logs(cache::Weighted<Namespace, (Arc<HostedLog>, usize)>);

pub struct HostedLog {
    pub name: Namespace,
    state: RwLock<State>,
    /// Writers on one replica take turns, so that only replicas race.
    turn: Mutex<()>,
}

pub struct State {
    pub log: Log,
    descriptions: HashMap<Digest, Box<str>>,
    /// The last head that was signed for the log at its present size, and when.
    head: std::sync::Mutex<Option<(u64, Bytes)>>,
}

/// An entry as the blob store holds it, with what it takes to rebuild the database's rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    pub entry: String,
    pub actor: String,
    pub description: String,
    /// The name prefix of an MCP server.
    pub prefix: Option<String>,
}

impl Logs {
    pub fn new(bytes: u64) -> Self {
        Self(cache::weighted(bytes, |(_, weight)| *weight))
    }

    /// No log counts as more than a quarter of the cache, because one that did not fit would be replayed for every request.
    fn weighed(&self, hosted: Arc<HostedLog>) -> (Arc<HostedLog>, usize) {
        let weight = (4096 + hosted.size() * 2048).min(self.0.capacity() / 4);
        (hosted, weight as usize)
    }

    pub fn peek(&self, name: &Namespace) -> Option<Arc<HostedLog>> {
        self.0.peek(name).map(|(hosted, _)| hosted)
    }
}

impl Registry {
    /// The namespace's log, with at least `size` entries.
    pub async fn log(&self, name: &Namespace, size: u64) -> Result<Arc<HostedLog>> {
        match self.logs.0.get(name) {
            Some((hosted, _)) if hosted.size() >= size => Ok(hosted),
            _ => Box::pin(self.load_log(name, size)).await,
        }
    }

    async fn load_log(&self, name: &Namespace, size: u64) -> Result<Arc<HostedLog>> {
        let load = async {
            let hosted = self.replay(name, size).await?;
            self.recover(&hosted).await?;
            Ok::<_, Error>(self.logs.weighed(Arc::new(hosted)))
        };
        let (hosted, _) = self.logs.0.get_or_insert_async(name, load).await?;
        self.catch_up(&hosted, size).await?;
        self.reweigh(&hosted);
        Ok(hosted)
    }

    /// Replays the first `size` entries, past the cache.
    pub async fn replay(&self, name: &Namespace, size: u64) -> Result<HostedLog> {
        let mut page = self.entries(name, 0..size.clamp(1, PAGE)).await?.into_iter();
        let first = page.next().unwrap_or_default().0;
        let log = Log::start(first.as_bytes()).map_err(|error| damaged(name, 0, error))?;
        let state = State { log, descriptions: HashMap::new(), head: None.into() };
        let hosted = HostedLog { name: name.clone(), state: state.into(), turn: Mutex::new(()) };
        (1..).zip(page).try_for_each(|(position, (entry, description))| hosted.apply(position, &entry, description))?;
        self.catch_up(&hosted, size).await?;
        Ok(hosted)
    }

    pub async fn catch_up(&self, hosted: &HostedLog, size: u64) -> Result<()> {
        while let start = hosted.size()
            && start < size
        {
            let page = self.entries(&hosted.name, start..size.min(start + PAGE)).await?;
            (start..).zip(page).try_for_each(|(position, (entry, text))| hosted.apply(position, &entry, text))?;
        }
        Ok(())
    }

    /// Takes in what the blob store holds beyond the log as this replica knows it.
    pub async fn recover(&self, hosted: &HostedLog) -> Result<()> {
        while let position = hosted.size()
            && let Some(record) = self.record(&hosted.name, position).await?
        {
            self.index(&hosted.name, position, &record).await?;
            hosted.apply(position, &record.entry, record.description)?;
        }
        Ok(())
    }

    /// Entries that are known to exist, each with its description.
    pub async fn entries(&self, name: &Namespace, range: Range<u64>) -> Result<Vec<(String, String)>> {
        let sql = "SELECT position, entry, description FROM entries
                   WHERE namespace = $1 AND position >= $2 AND position < $3 ORDER BY position";
        let query = sqlx::query_as(sql).bind(name.as_str()).bind(range.start as i64).bind(range.end as i64);
        let rows: Vec<(i64, String, String)> = query.fetch_all(&self.db.read).await?;
        let (mut rows, mut entries) = (rows.into_iter().peekable(), Vec::new());
        for position in range {
            if let Some((_, entry, description)) = rows.next_if(|row| row.0 as u64 == position) {
                entries.push((entry, description));
            } else {
                // A database that was restored under a running replica has gaps.
                let record = self.record(name, position).await?.ok_or_else(|| damaged(name, position, "it is lost"))?;
                self.index(name, position, &record).await?;
                entries.push((record.entry, record.description));
            }
        }
        Ok(entries)
    }

    /// Appends an entry durably. False if the log already says so.
    pub async fn append(&self, hosted: &Arc<HostedLog>, proposal: Proposal, mut record: Record) -> Result<bool> {
        let _turn = hosted.turn.lock().await;
        loop {
            let Some((position, entry)) = hosted.read().next_entry(&proposal)? else { return Ok(false) };
            record.entry = entry;
            if self.store(&hosted.name, position, &record).await? {
                self.index(&hosted.name, position, &record).await?;
                hosted.apply(position, &record.entry, record.description)?;
                self.reweigh(hosted);
                return Ok(true);
            }
            self.recover(hosted).await?;
        }
    }

    /// The moment at which an entry becomes part of its log. False if the position is taken.
    pub async fn store(&self, name: &Namespace, position: u64, record: &Record) -> Result<bool> {
        let record = Record { format: FORMAT, ..record.clone() };
        self.blobs.put_if_absent(&blobs::entry(name, position), json(&record).into()).await
    }

    pub async fn record(&self, name: &Namespace, position: u64) -> Result<Option<Record>> {
        let Some(bytes) = self.blobs.get(&blobs::entry(name, position)).await? else { return Ok(None) };
        match serde_json::from_slice(&bytes).map_err(|error| damaged(name, position, error))? {
            record @ Record { format: FORMAT, .. } => Ok(Some(record)),
            _ => Err(damaged(name, position, "its format needs a newer sealpack-registry")),
        }
    }

    /// Copies a stored entry to the database. Whoever does so first also writes its audit row.
    pub async fn index(&self, name: &Namespace, position: u64, record: &Record) -> Result<()> {
        let query = |sql| sqlx::query(sql).bind(name.as_str()).bind(position as i64);
        let mut transaction = self.db.begin().await?;
        let insert = query("INSERT INTO entries VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING");
        if insert.bind(&record.entry).bind(&record.description).execute(&mut *transaction).await?.rows_affected() == 0 {
            let same = query("SELECT 1 FROM entries WHERE namespace = $1 AND position = $2 AND entry = $3");
            let same = same.bind(&record.entry).fetch_optional(&mut *transaction).await?.is_some();
            transaction.rollback().await?;
            return same.then_some(()).ok_or_else(|| damaged(name, position, "the database holds another there"));
        }
        query("UPDATE namespaces SET size = $2 + 1 WHERE name = $1 AND size <= $2").execute(&mut *transaction).await?;
        if let Some(prefix) = &record.prefix {
            claim_prefix(&mut transaction, prefix, name).await?;
        }
        let entry: serde_json::Value = serde_json::from_str(&record.entry).map_err(|e| damaged(name, position, e))?;
        let event = entry["event"].as_object().and_then(|event| event.iter().next());
        let (action, detail) = event.ok_or_else(|| damaged(name, position, "it has no event"))?;
        audit::commit(transaction, &record.actor, Some(name), action, &detail.to_string()).await?;
        self.catalog.expire();
        Ok(())
    }

    fn reweigh(&self, hosted: &Arc<HostedLog>) {
        if self.logs.peek(&hosted.name).is_some_and(|cached| Arc::ptr_eq(&cached, hosted)) {
            _ = self.logs.0.replace(hosted.name.clone(), self.logs.weighed(hosted.clone()), true);
        }
    }
}

impl HostedLog {
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().expect("replaying an entry does not panic")
    }

    pub fn size(&self) -> u64 {
        self.read().log.size()
    }

    /// Does nothing if another request got there first.
    fn apply(&self, position: u64, entry: &str, description: String) -> Result<()> {
        let mut state = self.state.write().expect("replaying an entry does not panic");
        if state.log.size() != position {
            return Ok(());
        }
        state.log.append(entry.as_bytes()).map_err(|error| damaged(&self.name, position, error))?;
        state.head = None.into();
        if !description.is_empty()
            && let Ok(Entry { event: Event::Release { digest, .. }, .. }) = serde_json::from_str(entry)
        {
            state.descriptions.insert(digest, description.into());
        }
        Ok(())
    }
}

impl State {
    pub fn description(&self, release: &Release) -> &str {
        self.descriptions.get(&release.digest).map_or("", |description| description)
    }

    /// A release as a list shows it. The words of one that does not resolve are not passed on.
    pub fn hit(&self, release: &Release) -> SearchHit {
        let status = self.log.status(release);
        SearchHit {
            name: FullName { namespace: self.log.namespace().clone(), name: release.name.clone() },
            kind: release.kind,
            version: release.version.clone(),
            status,
            description: if status.resolves() { self.description(release) } else { "" }.to_owned(),
        }
    }

    /// A signed head of the whole log, stamped within the last minute.
    pub fn head(&self, keys: &crate::storage::keys::Keys) -> Result<Bytes> {
        let (mut head, now) = (self.head.lock().expect("signing does not panic"), now());
        if let Some((_, note)) = head.as_ref().filter(|(time, _)| now.abs_diff(*time) < 60) {
            return Ok(note.clone());
        }
        let key = self.log.registry_key();
        let key = keys
            .get(key)
            .ok_or_else(|| Error::unavailable("key for this namespace", format_args!("it lacks {key}")))?;
        Ok(head.insert((now, self.log.sign_head(key, now).into())).1.clone())
    }

    /// The position and text of the entry that `proposal` would make, or `None` if the log already says so.
    pub fn next_entry(&self, Proposal { event, endorsement }: &Proposal) -> Result<Option<(u64, String)>> {
        if let Event::Release { digest, .. } = event
            && self.log.release_by_digest(*digest).is_some()
        {
            return Ok(None);
        }
        let time = now().max(self.log.time());
        let entry = json(&Entry { time, event: event.clone(), endorsement: endorsement.clone() });
        match self.log.check(entry.as_bytes()) {
            Ok(_) => Ok(Some((self.log.size(), entry))),
            Err(EntryError::NoChange) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl Record {
    pub fn by(actor: String) -> Self {
        Self { actor, ..Self::default() }
    }
}

/// Whether `prefix` belongs to `namespace`, as it does from now on if it was free.
pub async fn claim_prefix(connection: &mut AnyConnection, prefix: &str, namespace: &Namespace) -> Result<bool> {
    let sql = "INSERT INTO prefixes VALUES ($1, $2)
               ON CONFLICT (prefix) DO UPDATE SET namespace = $2 WHERE prefixes.namespace = $2";
    Ok(sqlx::query(sql).bind(prefix).bind(namespace.as_str()).execute(connection).await?.rows_affected() == 1)
}

fn damaged(name: &Namespace, position: u64, fault: impl std::fmt::Display) -> Error {
    Error::internal(format_args!("entry {position} of `{name}` cannot be used: {fault}"))
}
