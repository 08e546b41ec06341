//! The Sealpack registry: routes call operations, and operations use the database and the blob store.
//!
//! A log entry exists once the blob store has accepted it at its position, so replicas need no leader, and a database
//! that lags or was restored can never make the registry sign a fork. All that a replica keeps in memory is a cache.

mod access;
mod accounts;
mod audit;
mod backup;
mod blobs;
mod cache;
mod catalog;
mod check;
mod db;
mod error;
mod keys;
mod logs;
mod metrics;
mod mirror;
mod namespaces;
mod openid;
mod outbound;
mod pairing;
mod protocols;
mod publish;
mod rate;
mod reads;
mod removals;
mod reviews;
mod routes;
mod server;
mod signin;
mod site;

pub mod cli;
pub mod config;

use std::sync::{Arc, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use sealpack_core::{Digest, Namespace};
use tokio::sync::Semaphore;

use crate::config::{Settings, Storage};

pub use crate::server::Server;

/// One replica. Each module adds its operations to this type.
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
    /// Bounds how many archives are inflated at once.
    gates: Semaphore,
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
        Ok(Self {
            keys: keys::Keys::load(storage, &db).await?,
            db,
            blobs,
            callers: cache::Recent::new(10_000),
            namespaces: cache::Recent::new(10_000),
            logs: logs::Logs::new(settings.cache_mib << 19),
            files: reads::Cache::new(settings.cache_mib << 19),
            catalog: catalog::Catalog::default(),
            site: site::Store::new(settings.cache_mib << 19),
            protocols: protocols::Protocols::new(settings.cache_mib << 19),
            writes: rate::Limiter::new(settings.writes_per_minute),
            failures: rate::Limiter::new(settings.failures_per_minute),
            gates: Semaphore::new(std::thread::available_parallelism()?.get()),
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
