//! Backing up, restoring and migrating, which are all one copy. A backup is a data folder that could be served as it is.

use std::fs::File;
use std::path::Path;

use anyhow::{bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use sealpack_migrations::TABLES;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use crate::blobs::{self, Blobs};
use crate::config::{Storage, write_secret};
use crate::db::{Db, Transaction};
use crate::{Registry, audit};

const PARALLEL: usize = 16;

pub async fn backup(storage: &Storage, folder: &Path) -> anyhow::Result<()> {
    let empty = folder.read_dir().map_or(true, |mut entries| entries.next().is_none());
    ensure!(empty, "`{}` is not empty; give a new folder", folder.display());
    copy(&Registry::existing(storage).await?, &Storage::folder(folder), "backup", false).await
}

pub async fn restore(folder: &Path, storage: &Storage, force: bool) -> anyhow::Result<()> {
    let _alone = storage.lock(File::try_lock)?;
    copy(&Registry::existing(&Storage::folder(folder)).await?, storage, "restore", force).await
}

pub async fn migrate(storage: &Storage) -> anyhow::Result<()> {
    ensure!(storage.database.is_some(), "give the --database to move to");
    let old = Storage { database: None, blobs: None, ..storage.clone() };
    let _alone = old.existing()?.lock(File::try_lock)?;
    copy(&Registry::existing(&old).await?, storage, "migrate", false).await?;
    write_secret(&old.moved_marker(), "This registry was moved by `sealpack-registry migrate`.\n")
}

/// The tables are read first and committed last, so that they name nothing that the blobs lack.
async fn copy(source: &Registry, target: &Storage, action: &str, force: bool) -> anyhow::Result<()> {
    let (db, blobs) = target.open().await?;
    if !force && sqlx::query("SELECT 1 FROM namespaces LIMIT 1").fetch_optional(&db.read).await?.is_some() {
        bail!("the target database already has namespaces; only `restore --force` replaces it");
    }
    let transaction = copy_tables(&source.db, &db).await?;
    copy_blobs(&source.blobs, &blobs).await?;
    source.keys.clone().copy_to(target)?;
    audit::commit(transaction, audit::OPERATOR, None, action, "").await?;
    db.close().await;
    let copied = Registry::existing(target).await?;
    copied.repair().await?;
    copied.db.close().await;
    Ok(())
}

async fn copy_tables(source: &Db, target: &Db) -> anyhow::Result<Transaction> {
    let begin = if source.is_postgres { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
    let (mut snapshot, mut transaction) = (source.read.begin_with(begin).await?, target.begin().await?);
    for table in TABLES {
        sqlx::query(AssertSqlSafe(format!("DELETE FROM {table}"))).execute(&mut *transaction).await?;
        let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT * FROM {table}"))).fetch(&mut *snapshot);
        while let Some(row) = rows.try_next().await? {
            insert(&mut transaction, table, &row).await?;
        }
    }
    if target.is_postgres {
        sqlx::query("SELECT setval('audit_id_seq', MAX(id)) FROM audit").execute(&mut *transaction).await?;
    }
    Ok(transaction)
}

async fn insert(transaction: &mut Transaction, table: &str, row: &AnyRow) -> anyhow::Result<()> {
    let places: Vec<_> = (1..=row.len()).map(|place| format!("${place}")).collect();
    let mut query = sqlx::query(AssertSqlSafe(format!("INSERT INTO {table} VALUES ({})", places.join(", "))));
    for column in 0..row.len() {
        query = match row.try_get::<i64, _>(column) {
            Ok(number) => query.bind(number),
            Err(_) => query.bind(row.try_get::<String, _>(column)?),
        };
    }
    query.execute(&mut **transaction).await?;
    Ok(())
}

/// Only adds. The logs are measured before the archives are listed, so that every entry copied has its archive.
async fn copy_blobs(source: &Blobs, target: &Blobs) -> anyhow::Result<()> {
    let mut entries = Vec::new();
    for name in source.namespaces().await? {
        let size = source.list(&format!("logs/{name}")).await?.len() as u64;
        entries.extend((0..size).map(|position| blobs::entry(&name, position)));
    }
    let mut paths = Vec::new();
    for folder in ["archives", "policies", "revoked"] {
        paths.extend(source.list(folder).await?.into_iter().map(|blob| blob.location));
    }
    let copy = async |path| {
        let Some(bytes) = source.get(&path).await? else { return Ok(()) };
        if !target.put_if_absent(&path, bytes.clone()).await? && path.prefix_matches(&"logs".into()) {
            ensure!(target.get(&path).await? == Some(bytes), "the target has another history: its `{path}` differs");
        }
        Ok(())
    };
    stream::iter(paths).map(Ok).try_for_each_concurrent(PARALLEL, &copy).await?;
    stream::iter(entries).map(Ok).try_for_each_concurrent(PARALLEL, &copy).await
}
