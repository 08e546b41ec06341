//! Archives that pages have opened and scanned, kept by digest.

use std::sync::Arc;

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use sealpack_core::scan::{self, Report};
use sealpack_core::{Digest, Limits, Unit, archive};
use tokio::sync::Semaphore;

use crate::access::Access;
use crate::error::{Error, Result};
use crate::{Registry, cache};

pub struct Store {
    opened: Cache<Digest, Arc<Opened>, Size>,
    /// Anyone may ask for a page, so scans, diffs and rendering take turns, apart from those of publishing.
    workers: Arc<Semaphore>,
}

pub struct Opened {
    pub unit: Unit,
    pub report: Report,
}

#[derive(Clone)]
struct Size;

impl Store {
    pub fn new(bytes: u64) -> Self {
        Self { opened: cache::weighted(bytes, Size), workers: Arc::new(Semaphore::new(2)) }
    }

    pub async fn work<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        // The job holds the turn, because it runs on when its request is dropped.
        let turn = self.workers.clone().acquire_owned().await.map_err(Error::internal)?;
        tokio::task::spawn_blocking(move || (job(), turn).0).await.map_err(Error::internal)
    }

    pub async fn open(&self, bytes: Bytes, digest: Digest) -> Result<Arc<Opened>> {
        let open = move || {
            let files = archive::read(&bytes, &Limits::default()).map_err(Error::internal)?;
            let unit = Unit::read(files).map_err(Error::internal)?;
            if unit.digest() != digest {
                return Err(Error::internal(format_args!("the stored archive of {digest} holds other files")));
            }
            Ok(Arc::new(Opened { report: scan::scan(unit.files()), unit }))
        };
        self.work(open).await?
    }
}

impl Registry {
    /// The caller has found `digest` in this namespace's log, and not revoked.
    pub(super) async fn opened(&self, access: &Access, digest: Digest) -> Result<Arc<Opened>> {
        let open = async {
            let (body, _) = self.archive(access, digest).await?;
            let bytes = axum::body::to_bytes(body, usize::MAX)
                .await
                .map_err(|cause| Error::unavailable("blob store", cause))?;
            self.site.open(bytes, digest).await
        };
        // The digest does not cover `SIGNATURE`, which another namespace of the same name could have replaced.
        let key = Digest::of_parts([access.row.fingerprint.as_bytes(), digest.as_bytes()]);
        self.site.opened.get_or_insert_async(&key, open).await
    }
}

impl Weighter<Digest, Arc<Opened>> for Size {
    fn weight(&self, _: &Digest, opened: &Arc<Opened>) -> u64 {
        let files = opened.unit.files().iter().map(|(_, file)| 512 + file.bytes().len());
        (files.sum::<usize>() + 512 * opened.report.findings.len()) as u64
    }
}
