//! Ties a database to one blob store. The store orders the logs, so replicas on two stores would fork them.

use anyhow::ensure;

use crate::error::Result;
use crate::random_text;
use crate::storage::blobs::{self, Blobs};
use crate::storage::db::{self, Db};

const MISMATCH: &str = "this is not the blob store that the database belongs to; \
                        give every replica and command the same --database and --blobs";

/// Pairs a database that has no store yet, and refuses any other store from then on.
pub async fn check(db: &Db, blobs: &Blobs) -> anyhow::Result<()> {
    let mut paired = stores(db).await?;
    if paired.is_empty() {
        pair(db, blobs).await?;
        paired = stores(db).await?;
    }
    ensure!(id(blobs).await?.is_some_and(|id| paired.contains(&id)), MISMATCH);
    Ok(())
}

/// Lets a backup's database be put back beside the store that it was copied from.
pub async fn allow_origin(backup: &Db, origin: &Blobs) -> Result<()> {
    let insert = sqlx::query("INSERT INTO store VALUES (2, $1)").bind(id(origin).await?.unwrap_or_default());
    insert.execute(&backup.write).await?;
    Ok(())
}

async fn pair(db: &Db, blobs: &Blobs) -> anyhow::Result<()> {
    let logs: Vec<(String, i64)> = sqlx::query_as("SELECT name, size FROM namespaces").fetch_all(&db.read).await?;
    for (name, size) in logs {
        let last = blobs::entry(&db::parse(&name)?, (size as u64).saturating_sub(1));
        ensure!(blobs.get(&last).await?.is_some(), MISMATCH);
    }
    blobs.put_if_absent(&"id".into(), random_text()?.into()).await?;
    let insert = sqlx::query("INSERT INTO store VALUES (1, $1) ON CONFLICT DO NOTHING");
    insert.bind(id(blobs).await?.unwrap_or_default()).execute(&db.write).await?;
    Ok(())
}

async fn stores(db: &Db) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar("SELECT name FROM store").fetch_all(&db.read).await?)
}

async fn id(blobs: &Blobs) -> Result<Option<String>> {
    Ok(blobs.get(&"id".into()).await?.map(|id| String::from_utf8_lossy(&id).into_owned()))
}
