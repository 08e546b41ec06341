//! Where a registry keeps its state. The blob store is the record; the database and memory are quick copies of its logs.
//!
//! Nothing here asks who the caller is: that is for the operations.

pub mod audit;
pub mod blobs;
pub mod cache;
pub mod db;
pub mod keys;
pub mod logs;
pub mod pairing;
pub mod private;
pub mod removals;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use self::blobs::Blobs;
use self::db::Db;

#[derive(Clone, Debug, Args)]
pub struct Storage {
    /// The folder for the key and the first admin token, and by default the database and the blobs
    #[arg(long, value_name = "DIR", default_value = "sealpack-data")]
    pub data: PathBuf,
    /// postgres://USER:PASSWORD@HOST/NAME [default: SQLite, in the data folder]
    #[arg(long, value_name = "URL")]
    pub database: Option<SecretString>,
    /// s3://BUCKET[/PREFIX] or file:///PATH [default: in the data folder]
    #[arg(long, value_name = "URL")]
    pub blobs: Option<Url>,
    /// The registry's private keys in PEM, the current one first [default: registry.key in the data folder]
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,
    /// The same keys as text, for the environment
    #[arg(long, value_name = "PEM", conflicts_with = "key_file", allow_hyphen_values = true)]
    pub key: Option<SecretString>,
}

impl Storage {
    /// SQLite, the blobs and the key, all in one folder.
    pub fn folder(data: &Path) -> Self {
        Self { data: data.to_owned(), database: None, blobs: None, key_file: None, key: None }
    }

    pub fn sqlite_file(&self) -> PathBuf {
        self.data.join("registry.db")
    }

    pub fn sqlite_url(&self) -> anyhow::Result<String> {
        let file = Url::from_file_path(std::path::absolute(self.sqlite_file())?);
        Ok(format!("sqlite://{}?mode=rwc", file.ok().context("the data folder has no usable path")?.path()))
    }

    pub fn blob_folder(&self) -> PathBuf {
        self.data.join("blobs")
    }

    pub fn key_path(&self) -> PathBuf {
        self.key_file.clone().unwrap_or_else(|| self.data.join("registry.key"))
    }

    /// Left by `migrate`. Serving the old copy as well would give each log two histories.
    pub fn moved_marker(&self) -> PathBuf {
        self.data.join("MIGRATED")
    }

    /// Replicas on SQLite share this lock, and whatever replaces or moves their database takes it alone.
    pub fn lock(&self, take: fn(&fs::File) -> Result<(), fs::TryLockError>) -> anyhow::Result<Option<fs::File>> {
        if self.database.is_some() {
            return Ok(None);
        }
        private::create_folder(&self.data)?;
        let file = fs::File::create(self.data.join("registry.lock"))?;
        take(&file)
            .with_context(|| format!("another sealpack-registry is using `{}`; stop it first", self.data.display()))?;
        Ok(Some(file))
    }

    /// For commands that must not make an empty registry out of a mistyped folder.
    pub fn existing(&self) -> anyhow::Result<&Self> {
        let found = self.database.is_some() || self.sqlite_file().exists();
        ensure!(found, "there is no registry in `{}`; give --data, --database or --config", self.data.display());
        Ok(self)
    }

    pub async fn open(&self) -> anyhow::Result<(Db, Blobs)> {
        if self.database.is_none() && self.moved_marker().exists() {
            bail!("the registry in `{}` was migrated; give its new --database and --blobs", self.data.display());
        }
        if self.database.is_none() || self.blobs.is_none() {
            private::create_folder(&self.data)?;
        }
        let url = match &self.database {
            Some(url) => url.expose_secret().to_owned(),
            None => {
                private::create_file(&self.sqlite_file())?;
                self.sqlite_url()?
            }
        };
        let blobs = self.blobs.as_ref().map_or_else(|| Blobs::folder(&self.blob_folder()), Blobs::open)?;
        let db = Db::open(&url).await?;
        pairing::check(&db, &blobs).await?;
        Ok((db, blobs))
    }
}
