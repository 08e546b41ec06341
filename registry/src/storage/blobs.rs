//! The blob store: a folder or an S3 bucket.
//!
//! ```text
//! logs/{ns}/{position}                     one log entry, written once and never replaced
//! archives/{ns}/{digest}-{signer}-{size}
//! policies/{ns}/{sha256}
//! revoked/{token id}
//! access/{sha256}                          the latest setting of a user, a member or a visibility
//! id                                       which store this is; a copy gets its own
//! ```

use std::time::Duration;

use anyhow::bail;
use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use sealpack_core::log::Release;
use sealpack_core::{Digest, Namespace, PublicKey};
use tokio::sync::OnceCell;
use url::Url;

use crate::error::{Error, Result};

pub struct Blobs {
    store: Box<dyn ObjectStore>,
    /// Set once the store has been seen to refuse a second write.
    conditional: OnceCell<()>,
}

impl Blobs {
    pub fn folder(path: &std::path::Path) -> anyhow::Result<Self> {
        super::private::create_folder(path)?;
        Ok(Self::over(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)))
    }

    /// S3's endpoint, region and credentials come from the usual `AWS_*` variables.
    pub fn open(url: &Url) -> anyhow::Result<Self> {
        match (url.scheme(), url.to_file_path()) {
            ("file", Ok(path)) => Self::folder(&path),
            ("s3", _) => {
                let retry = RetryConfig { retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
                let bucket = AmazonS3Builder::from_env().with_url(url.as_str()).with_retry(retry).build()?;
                Ok(Self::over(PrefixStore::new(bucket, Path::from_url_path(url.path())?)))
            }
            _ => bail!("the blob store's URL must be `s3://BUCKET[/PREFIX]` or `file:///ABSOLUTE/PATH`"),
        }
    }

    fn over(store: impl ObjectStore) -> Self {
        Self { store: Box::new(store), conditional: OnceCell::new() }
    }

    pub async fn stream(&self, path: &Path) -> Result<Option<GetResult>> {
        match self.store.get(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        let Some(blob) = self.stream(path).await? else { return Ok(None) };
        Ok(Some(blob.bytes().await?))
    }

    pub async fn put(&self, path: &Path, bytes: Bytes) -> Result<()> {
        self.store.put(path, bytes.into()).await?;
        Ok(())
    }

    /// False if something is there already.
    pub async fn put_if_absent(&self, path: &Path, bytes: Bytes) -> Result<bool> {
        // Some S3 servers ignore the condition, and on those racing replicas would overwrite each other's entries.
        let probe = || async {
            let path = Path::from("probe");
            let overwrites = self.create(&path, "1".into()).await? && self.create(&path, "2".into()).await?;
            if overwrites { Err(Error::unavailable("blob store", "it ignores `If-None-Match: *`")) } else { Ok(()) }
        };
        self.conditional.get_or_try_init(probe).await?;
        self.create(path, bytes).await
    }

    async fn create(&self, path: &Path, bytes: Bytes) -> Result<bool> {
        match self.store.put_opts(path, bytes.into(), PutMode::Create.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            put => Ok(put.map(|_| true)?),
        }
    }

    /// Sorted by path.
    pub async fn list(&self, folder: &str) -> Result<Vec<ObjectMeta>> {
        let mut blobs: Vec<_> = self.store.list(Some(&folder.into())).try_collect().await?;
        blobs.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(blobs)
    }

    /// The namespaces that have a log here.
    pub async fn namespaces(&self) -> Result<Vec<Namespace>> {
        let folders = self.store.list_with_delimiter(Some(&"logs".into())).await?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| folder.filename()?.parse().ok()).collect())
    }

    pub async fn delete(&self, path: &Path) -> Result<()> {
        Ok(self.store.delete(path).await?)
    }
}

pub fn entry(namespace: &Namespace, position: u64) -> Path {
    format!("logs/{namespace}/{position:07}").into()
}

/// One digest can be zipped and signed in many ways. The path holds all that a log entry says of the archive, so
/// whatever a racing or failed upload left at it is as good as the upload that made the entry.
pub fn archive(namespace: &Namespace, digest: Digest, signer: &PublicKey, size: u64) -> Path {
    format!("archives/{namespace}/{}{}{size}", digest.hex(), signer_mark(signer)).into()
}

/// Whether the [`archive`] at `path` is one that `key` signed.
pub fn names_signer(path: &str, key: &PublicKey) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.contains(&signer_mark(key)))
}

fn signer_mark(key: &PublicKey) -> String {
    format!("-{}-", &key.fingerprint().hex()[..32])
}

pub fn release(namespace: &Namespace, release: &Release) -> Path {
    archive(namespace, release.digest, &release.signer.key, release.size)
}

pub fn policy(namespace: &Namespace, digest: Digest) -> Path {
    format!("policies/{namespace}/{}", digest.hex()).into()
}

pub fn revoked_token(id: &str) -> Path {
    format!("revoked/{id}").into()
}
