//! The Sealpack registry. Each line calls only those below it:
//!
//! ```text
//! cli, server                the command line; connections, limits and metrics
//! routes, site, protocols    the API, the pages, and other tools' views of the logs
//! operations                 who may do what, and doing it
//! storage                    the blob store, the database, the keys and the caches
//! ```
//!
//! A log entry exists once the blob store has accepted it at its position, so replicas need no leader, and a database
//! that lags or was restored can never make the registry sign a fork. All that a replica keeps in memory is a cache.

pub mod cli;
mod config;
mod error;
mod operations;
mod protocols;
mod routes;
mod server;
mod site;
mod storage;

use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use sealpack_core::{Digest, Namespace};

use crate::config::Settings;
use crate::operations::signin::openid;
use crate::operations::workers::Workers;
use crate::operations::{access, catalog, namespaces, reads};
use crate::server::{metrics, rate};
use crate::storage::{Storage, blobs, cache, db, keys, logs};

/// One replica. The modules add their methods to this type.
struct Registry {
    settings: Settings,
    db: db::Db,
    blobs: blobs::Blobs,
    keys: keys::Keys,
    callers: cache::Recent<Digest, Option<Arc<access::Caller>>>,
    namespaces: cache::Recent<Namespace, Option<namespaces::Row>>,
    logs: logs::Logs,
    files: reads::Cache,
    catalog: catalog::Catalog,
    site: site::Store,
    protocols: protocols::Protocols,
    writes: rate::Limiter,
    failures: rate::Limiter,
    workers: Workers,
    metrics: metrics::Metrics,
    providers: cache::Recent<openid::Issuer, Arc<openid::Provider>>,
    client: OnceLock<error::Result<reqwest::Client>>,
}

impl Registry {
    /// For the operator's commands.
    async fn existing(storage: &Storage) -> anyhow::Result<Self> {
        Self::open(storage.existing()?, Settings::default()).await
    }

    async fn open(storage: &Storage, settings: Settings) -> anyhow::Result<Self> {
        let (db, blobs) = storage.open().await?;
        let half_cache = settings.cache_mib << 19;
        Ok(Self {
            keys: keys::Keys::load(storage, &db).await?,
            db,
            blobs,
            callers: cache::Recent::new(10_000),
            namespaces: cache::Recent::new(10_000),
            logs: logs::Logs::new(half_cache),
            files: reads::Cache::new(half_cache),
            catalog: catalog::Catalog::default(),
            site: site::Store::new(half_cache),
            protocols: protocols::Protocols::new(half_cache),
            writes: rate::Limiter::new(settings.writes_per_minute),
            failures: rate::Limiter::new(settings.failures_per_minute),
            workers: Workers::new(std::thread::available_parallelism()?.get()),
            metrics: metrics::Metrics::default(),
            providers: cache::Recent::new(64),
            client: OnceLock::new(),
            settings,
        })
    }

    /// Without a final slash. Only a replica that serves has one.
    fn public_url(&self) -> &str {
        self.settings.public_url.as_ref().map_or("", |url| url.as_str().trim_end_matches('/'))
    }
}

/// Unix seconds.
fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Users' text as one short line. PostgreSQL cannot hold a NUL, and a terminal should see no escape.
fn one_line(text: &str) -> String {
    text.trim().chars().take(1024).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("the registry's types always serialise")
}

/// 256 random bits, in hex.
fn random_text() -> error::Result<String> {
    Ok(Digest::from(sealpack_core::key::random_bytes().map_err(error::Error::internal)?).hex())
}
