//! Comparing the database, the logs and the archives, and repairing the first from the others.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use sealpack_core::log::{Log, Status};
use sealpack_core::{Digest, Namespace};

use crate::Registry;
use crate::error::Result;
use crate::operations::namespaces::Row;
use crate::operations::publish;
use crate::storage::cache::Freshness;
use crate::storage::{audit, blobs, removals};

const BEHIND: &str = "the database is behind the blob store; `check --repair` catches it up";

impl Registry {
    /// A line for each fault.
    pub async fn check(&self) -> Result<Vec<String>> {
        let mut names: BTreeSet<_> = self.namespace_rows().await?.into_iter().map(|(name, _)| name).collect();
        names.extend(self.blobs.namespaces().await?);
        let mut faults = Vec::new();
        for name in names {
            match self.check_log(&name).await {
                Ok(log) => faults.extend(self.check_files(&log).await?),
                Err(fault) => faults.push(format!("{name}: {fault:#}")),
            }
        }
        Ok(faults)
    }

    async fn check_log(&self, name: &Namespace) -> anyhow::Result<Log> {
        let stored = self.blobs.list(&format!("logs/{name}")).await?.len() as u64;
        let row = self.namespace_row(name, Freshness::current()).await?.context(BEHIND)?;
        ensure!(stored <= row.size, BEHIND);
        let log = self.compare_log(name, &row).await?;
        ensure!(
            row.mirrored_head.is_some() || self.keys.get(log.registry_key()).is_some(),
            "its registry key is not here"
        );
        Ok(log)
    }

    /// Replays the blob store's log as far as the database's copy goes.
    pub async fn compare_log(&self, name: &Namespace, row: &Row) -> anyhow::Result<Log> {
        let query =
            sqlx::query_scalar("SELECT entry FROM entries WHERE namespace = $1 AND position < $2 ORDER BY position");
        let copies: Vec<String> = query.bind(name.as_str()).bind(row.size as i64).fetch_all(&self.db.read).await?;
        ensure!(copies.len() as u64 == row.size, BEHIND);
        let mut log: Option<Log> = None;
        for (position, copy) in (0..).zip(copies) {
            let record = self.record(name, position).await?;
            let entry = record.with_context(|| format!("the blob store has lost entry {position}"))?.entry;
            ensure!(entry == copy, "the database and the blob store differ at entry {position}");
            Log::replay(&mut log, entry.as_bytes()).with_context(|| format!("entry {position} is invalid"))?;
        }
        log.filter(|log| log.fingerprint() == row.fingerprint).context("the database has the wrong fingerprint")
    }

    pub async fn check_files(&self, log: &Log) -> Result<Vec<String>> {
        let (name, mut faults) = (log.namespace(), Vec::new());
        for release in log.all_releases().filter(|release| log.status(release) != Status::Revoked) {
            let archive = self.blobs.get(&blobs::release(name, release)).await?.context("its archive is lost");
            if let Err(fault) = archive.and_then(|archive| publish::verify_release(&archive, name, release)) {
                faults.push(format!("{name}/{}@{}: {fault:#}", release.name, release.version));
            }
        }
        if let Some(digest) = log.policy()
            && self.blobs.get(&blobs::policy(name, digest)).await?.is_none_or(|policy| Digest::of(&policy) != digest)
        {
            faults.push(format!("{name}: its policy is lost or damaged"));
        }
        Ok(faults)
    }

    /// Makes the database say what the blob store says. Gives a line for each log that it could not mend.
    pub async fn repair(&self) -> Result<Vec<String>> {
        let mut transaction = self.db.begin().await?;
        removals::replay(&mut transaction, &self.blobs).await?;
        audit::commit(transaction, audit::OPERATOR, None, "repair", "").await?;
        let mut faults = Vec::new();
        for name in self.blobs.namespaces().await? {
            if let Err(fault) = self.mend(&name).await {
                faults.push(format!("{name}: cannot repair it: {fault:#}"));
            }
        }
        Ok(faults)
    }

    /// Rewrites the rows that differ from the blob store, but only if its whole log is valid and is the same log.
    async fn mend(&self, name: &Namespace) -> anyhow::Result<()> {
        let row = self.namespace_row(name, Freshness::current()).await?;
        let (mut log, mut records) = (None::<Log>, Vec::new());
        while let Some(record) = self.record(name, records.len() as u64).await? {
            let position = records.len() as u64;
            if let Some(log) = &log {
                // Clients may have seen the database's entry, so replacing a valid one could fork the log.
                let rival = self.rival_entry(name, position, &record.entry).await?;
                ensure!(
                    rival.is_none_or(|rival| log.check(rival.as_bytes()).is_err()),
                    "the database and the blob store each have a valid entry {position}; put the right one in the \
                     blob store, or delete the row from `entries`"
                );
            }
            Log::replay(&mut log, record.entry.as_bytes()).with_context(|| format!("entry {position} is invalid"))?;
            records.push(record);
        }
        let same = log.is_some_and(|log| row.is_none_or(|row| row.fingerprint == log.fingerprint()));
        ensure!(same, "the blob store has another log of that name, or has lost its start");
        let sql = "UPDATE entries SET entry = $3, description = $4
                   WHERE namespace = $1 AND position = $2 AND (entry <> $3 OR description <> $4)";
        for (position, record) in (0_i64..).zip(records) {
            let update =
                sqlx::query(sql).bind(name.as_str()).bind(position).bind(record.entry).bind(record.description);
            if update.execute(&self.db.write).await?.rows_affected() > 0 {
                let detail = format!("entry {position}");
                audit::commit(self.db.begin().await?, audit::OPERATOR, Some(name), "repair", &detail).await?;
            }
        }
        Ok(self.take_in(name).await?)
    }

    /// What the database has at `position`, if that is text and is not `entry`.
    async fn rival_entry(&self, name: &Namespace, position: u64, entry: &str) -> Result<Option<String>> {
        let query =
            sqlx::query_scalar("SELECT entry FROM entries WHERE namespace = $1 AND position = $2 AND entry <> $3");
        match query.bind(name.as_str()).bind(position as i64).bind(entry).fetch_optional(&self.db.read).await {
            Err(sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_)) => Ok(None),
            rival => Ok(rival?),
        }
    }

    /// Gives the database the namespace, and the entries, that only the blob store has.
    pub async fn take_in(&self, name: &Namespace) -> Result<()> {
        self.adopt(name).await?;
        self.whole_log(name).await.map(drop)
    }

    /// As far as the blob store goes, whatever the database says.
    pub async fn whole_log(&self, name: &Namespace) -> Result<Log> {
        let size = self.namespace_row(name, Freshness::current()).await?.map_or(1, |row| row.size);
        let hosted = self.replay(name, size).await?;
        self.recover(&hosted).await?;
        Ok(hosted.read().log.clone())
    }
}
