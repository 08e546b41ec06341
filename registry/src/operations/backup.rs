//! Backing up, restoring and migrating, which are all one copy. A backup is a data folder that could be served as it is.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use sealpack_core::log::MAX_ENTRIES;
use sealpack_migrations::TABLES;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use crate::storage::blobs::{self, Blobs};
use crate::storage::db::{self, Db, Transaction};
use crate::storage::private::write_secret;
use crate::storage::{Storage, audit, pairing, removals};
use crate::{Registry, now};

const PARALLEL: usize = 16;
const SQLITE_FILES: [&str; 3] = ["registry.db", "registry.db-wal", "registry.db-shm"];

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Backup,
    Restore { force: bool },
    Migrate,
}

pub async fn backup(storage: &Storage, folder: &Path) -> anyhow::Result<()> {
    let empty = !folder.try_exists()? || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    ensure!(empty, "`{}` is not empty; give a new folder", folder.display());
    let target = Storage::folder(folder);
    copy(Registry::existing(storage).await?, &target, Purpose::Backup).await.inspect_err(|_| {
        // What is left must not be taken for a backup.
        SQLITE_FILES.iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
        _ = fs::remove_file(target.key_path());
        _ = fs::remove_dir_all(target.blob_folder());
    })
}

pub async fn restore(folder: &Path, storage: &Storage, force: bool) -> anyhow::Result<()> {
    let _alone = storage.lock(File::try_lock)?;
    let source = Registry::existing(&Storage::folder(folder)).await?;
    if storage.database.is_none() && storage.sqlite_file().exists() && db::is_damaged(&storage.sqlite_url()?).await? {
        ensure!(force, "`{}` is damaged; only `restore --force` replaces it", storage.sqlite_file().display());
        set_database_aside(storage)?;
    }
    copy(source, storage, Purpose::Restore { force }).await
}

pub async fn migrate(storage: &Storage) -> anyhow::Result<()> {
    ensure!(storage.database.is_some(), "give the --database to move to");
    // A registry whose blobs are outside its folder already keeps them there.
    let has_blobs = storage.blob_folder().read_dir().is_ok_and(|mut entries| entries.next().is_some());
    let old = Storage { database: None, blobs: storage.blobs.clone().filter(|_| !has_blobs), ..storage.clone() };
    let _alone = old.existing()?.lock(File::try_lock)?;
    copy(Registry::existing(&old).await?, storage, Purpose::Migrate).await?;
    write_secret(&old.moved_marker(), "This registry was moved by `sealpack-registry migrate`.\n")
}

fn set_database_aside(storage: &Storage) -> anyhow::Result<()> {
    let aside = storage.data.join(format!("damaged-{}", now()));
    fs::create_dir(&aside).with_context(|| format!("cannot create `{}`", aside.display()))?;
    for name in SQLITE_FILES.into_iter().filter(|name| storage.data.join(name).exists()) {
        fs::rename(storage.data.join(name), aside.join(name)).with_context(|| format!("cannot move `{name}` aside"))?;
    }
    println!("moved the damaged database to {}", aside.display());
    Ok(())
}

/// The tables are read first and committed last, once the target's blobs are known to hold all that they name.
async fn copy(mut source: Registry, target: &Storage, purpose: Purpose) -> anyhow::Result<()> {
    let (db, blobs) = target.open().await?;
    let in_use = sqlx::query("SELECT 1 FROM namespaces LIMIT 1").fetch_optional(&db.read).await?.is_some();
    if in_use && purpose != (Purpose::Restore { force: true }) {
        bail!("the target database already has namespaces; only `restore --force` replaces it");
    } else if purpose == Purpose::Backup {
        pairing::allow_origin(&db, &source.blobs).await?;
    }
    let mut transaction = copy_tables(&source.db, &db).await?;
    let namespaces = source.namespace_rows().await?;
    copy_blobs(&source.blobs, &blobs).await?;

    // From here on, the source's tables are compared with the target's blobs.
    source.blobs = blobs;
    for (name, row) in namespaces {
        let log = source.compare_log(&name, &row).await.with_context(|| format!("cannot copy all of `{name}`"))?;
        let faults = source.check_files(&log).await?;
        ensure!(faults.is_empty(), "cannot copy all of `{name}`: {}", faults.join("; "));
    }
    removals::replay(&mut transaction, &source.blobs).await?;
    let action = match purpose {
        Purpose::Backup => "backup",
        Purpose::Migrate => "migrate",
        Purpose::Restore { .. } => {
            // The provider may have taken users out of these since. Their next sign-in says.
            sqlx::query("DELETE FROM user_groups").execute(&mut *transaction).await?;
            "restore"
        }
    };
    source.keys.clone().copy_to(target)?;
    audit::commit(transaction, audit::OPERATOR, None, action, "").await?;
    db.close().await;
    let copied = Registry::existing(target).await?;
    for name in copied.blobs.namespaces().await? {
        copied.take_in(&name).await?;
    }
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
        // Every position up to the last one listed, because a listing can miss an entry that is being written.
        let listed = source.list(&format!("logs/{name}")).await?;
        let last = listed.iter().filter_map(|blob| blob.location.filename()?.parse::<u64>().ok()).max();
        let positions = 0..last.map_or(0, |last| last.saturating_add(1).min(MAX_ENTRIES));
        entries.extend(positions.map(|position| blobs::entry(&name, position)));
    }
    let mut paths = Vec::new();
    for folder in ["archives", "policies", "revoked", "access"] {
        paths.extend(source.list(folder).await?.into_iter().map(|blob| blob.location));
    }
    let copy = async |path: object_store::path::Path| {
        let is_entry = path.prefix_matches(&"logs".into());
        let Some(bytes) = source.get(&path).await? else {
            ensure!(!is_entry || target.get(&path).await?.is_some(), "the blob store has lost `{path}`");
            return Ok(());
        };
        if !target.put_if_absent(&path, bytes.clone()).await? && is_entry {
            ensure!(target.get(&path).await? == Some(bytes), "the target has another history: its `{path}` differs");
        }
        Ok(())
    };
    // Each batch is waited for even if it fails, so that nothing is still being written when the copy is cleared away.
    for batch in paths.chunks(PARALLEL).chain(entries.chunks(PARALLEL)) {
        join_all(batch.iter().cloned().map(&copy)).await.into_iter().collect::<anyhow::Result<()>>()?;
    }
    Ok(())
}
