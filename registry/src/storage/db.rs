//! The database: SQLite or PostgreSQL, behind one query text.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::MigrateError;
use sqlx::{Any, AnyPool};

use crate::error::{Error, Result};

pub type Transaction = sqlx::Transaction<'static, Any>;

pub struct Db {
    pub read: AnyPool,
    /// SQLite takes one writer at a time, and a queue for one connection is fairer and quicker than its busy loop.
    pub write: AnyPool,
    pub is_postgres: bool,
}

impl Db {
    /// Connects and brings the schema up to date.
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let pool = |size| AnyPoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(10));
        let (db, schema) = match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                let pool = pool(16).connect(url).await.context("cannot connect to PostgreSQL")?;
                (Self { read: pool.clone(), write: pool, is_postgres: true }, &sealpack_migrations::POSTGRES)
            }
            Some(("sqlite", _)) => {
                let pool = |size| pool(size).test_before_acquire(false);
                let write = pool(1).connect(url).await.context("cannot open the SQLite database")?;
                sqlx::query("PRAGMA journal_mode = WAL").execute(&write).await?;
                (Self { read: pool(4).connect_lazy(url)?, write, is_postgres: false }, &sealpack_migrations::SQLITE)
            }
            _ => bail!("the database URL must start with `postgres://` or `sqlite:`"),
        };
        match schema.run(&db.write).await {
            Err(MigrateError::VersionMissing(version)) => {
                bail!("the database has schema {version}, which needs a newer sealpack-registry")
            }
            migrated => migrated.context("cannot update the database's schema").map(|()| db),
        }
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(self.write.begin().await?)
    }

    pub async fn close(&self) {
        self.read.close().await;
        self.write.close().await;
    }
}

/// Whether SQLite finds the file at `url` corrupt, or no database at all.
pub async fn is_damaged(url: &str) -> Result<bool> {
    const CORRUPT: i32 = 11;
    const NOT_A_DATABASE: i32 = 26;
    sqlx::any::install_default_drivers();
    let pool = AnyPoolOptions::new().max_connections(1).connect_lazy(url)?;
    let sql = "SELECT 1 FROM pragma_integrity_check WHERE integrity_check <> 'ok'";
    let fault = sqlx::query(sql).fetch_optional(&pool).await;
    pool.close().await;
    let code = |error: &sqlx::Error| Some(error.as_database_error()?.code()?.parse::<i32>().ok()? & 0xff);
    match fault {
        Err(error) if matches!(code(&error), Some(CORRUPT | NOT_A_DATABASE)) => Ok(true),
        fault => Ok(fault?.is_some()),
    }
}

/// Reads back a value that was stored as text.
pub fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(Error::internal)
}

/// The same, where empty text stands for none.
pub fn parse_optional<T: FromStr<Err: Display>>(text: &str) -> Result<Option<T>> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

pub fn text_or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
