//! The files that installing reads, and the hint about one unit. Hot ones come from memory.

use axum::body::Body;
use bytes::Bytes;
use sealpack_core::log::Status;
use sealpack_core::log::bundle::{self, Bundle};
use sealpack_core::wire::{Envelope, ReleaseInfo, UnitInfo};
use sealpack_core::{Digest, UnitName};

use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::storage::blobs;
use crate::storage::cache::{self, Freshness};
use crate::{Registry, json};

/// Keyed by the namespace's fingerprint. What a key names never changes.
pub struct Cache(cache::Weighted<(Digest, File), Bytes>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum File {
    Bundle(Bundle),
    Archive(Digest),
    Unit { name: UnitName, log_size: u64 },
}

impl Cache {
    pub fn new(bytes: u64) -> Self {
        Self(cache::weighted(bytes, Bytes::len))
    }
}

impl Registry {
    /// A client that says what size it `knows` gets every entry that any replica has acknowledged.
    pub async fn checkpoint(&self, access: &Access, knows: Option<u64>) -> Result<Bytes> {
        let mut mirrored = access.row.mirrored_head.clone();
        if let Some(size) = knows {
            mirrored = Box::pin(self.refresh(access, size)).await?;
        }
        match mirrored {
            None => access.log.read().head(&self.keys),
            Some(head) if head.is_empty() => Err(Error::unavailable("mirror", "its first copy is not complete")),
            Some(head) => Ok(head),
        }
    }

    pub async fn bundle(&self, access: &Access, bundle: Bundle) -> Result<Bytes> {
        let end = bundle.entries().end;
        if access.log.size() < end {
            self.refresh(access, end).await?;
        }
        if access.log.size() < end {
            return Err(Error::missing("entry bundle"));
        }
        self.cached(access, File::Bundle(bundle), || async {
            let entries = self.entries(access.name(), bundle.entries()).await?;
            Ok(bundle::encode(entries.iter().map(|(entry, _)| entry)).into())
        })
        .await
    }

    /// The archive and its length.
    pub async fn archive(&self, access: &Access, digest: Digest) -> Result<(Body, u64)> {
        let find = || {
            let log = &access.log.read().log;
            log.release_by_digest(digest).map(|release| (log.status(release), release.signer.key, release.size))
        };
        let found = match find() {
            None => Box::pin(self.refresh(access, 0)).await.map(|_| find())?,
            found => found,
        };
        let (status, signer, size) = found.ok_or_else(|| Error::missing("archive"))?;
        if status == Status::Revoked {
            return Err(Error::missing("archive").hint("the release was revoked"));
        }
        let open = || async {
            let path = blobs::archive(access.name(), digest, &signer, size);
            self.blobs.stream(&path).await?.ok_or_else(|| Error::internal(format_args!("`{path}` is lost")))
        };
        if size > self.files.0.capacity() / 4 {
            return Ok((Body::from_stream(Box::pin(open()).await?.into_stream()), size));
        }
        let bytes = self.cached(access, File::Archive(digest), || async { Ok(open().await?.bytes().await?) }).await?;
        let length = bytes.len() as u64;
        Ok((bytes.into(), length))
    }

    pub async fn policy(&self, access: &Access, digest: Digest) -> Result<Bytes> {
        self.blobs.get(&blobs::policy(access.name(), digest)).await?.ok_or_else(|| Error::missing("policy"))
    }

    /// A [`UnitInfo`] in its envelope.
    pub async fn unit_json(&self, access: &Access, name: &UnitName) -> Result<Bytes> {
        let file = File::Unit { name: name.clone(), log_size: access.log.size() };
        self.cached(access, file, || async { Ok(json(&Envelope::from(Ok(unit(access, name)?))).into()) }).await
    }

    async fn cached<F>(&self, access: &Access, file: File, load: impl FnOnce() -> F) -> Result<Bytes>
    where
        F: Future<Output = Result<Bytes>>,
    {
        let key = (access.row.fingerprint, file);
        match self.files.0.get(&key) {
            Some(bytes) => Ok(bytes),
            None => Box::pin(self.files.0.get_or_insert_async(&key, load())).await,
        }
    }

    /// Reads the database again, and the blob store too if the log is still short of `size`. Gives a mirror's head.
    async fn refresh(&self, access: &Access, size: u64) -> Result<Option<Bytes>> {
        let row = self.namespace_row(access.name(), Freshness::current()).await?;
        let row = row.ok_or_else(crate::operations::access::no_namespace)?;
        self.catch_up(&access.log, row.size).await?;
        if access.log.size() < size {
            self.recover(&access.log).await?;
        }
        Ok(row.mirrored_head)
    }
}

fn unit(access: &Access, name: &UnitName) -> Result<UnitInfo> {
    let state = access.log.read();
    let log = &state.log;
    let listed = state.hit(log.listed(name).ok_or_else(|| Error::missing("unit"))?);
    let releases = log.releases(name).rev().map(|release| ReleaseInfo {
        version: release.version.clone(),
        digest: release.digest,
        size: release.size,
        signer: release.signer.clone(),
        time: release.time,
        status: log.status(release),
    });
    Ok(UnitInfo { name: listed.name, kind: listed.kind, description: listed.description, releases: releases.collect() })
}
