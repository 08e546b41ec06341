//! Archives that pages have opened and scanned, kept by digest.

use std::sync::Arc;

use bytes::Bytes;
use sealpack_core::scan::{self, Report};
use sealpack_core::{Digest, Limits, Unit, archive};

use crate::Registry;
use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::operations::workers::Workers;
use crate::storage::cache;

pub struct Store {
    opened: cache::Weighted<Digest, Arc<Opened>>,
    /// Anyone may ask for a page, so scans, diffs and rendering take turns, apart from those of publishing.
    pub workers: Workers,
}

pub struct Opened {
    pub unit: Unit,
    pub report: Report,
}

impl Store {
    pub fn new(bytes: u64) -> Self {
        let weigh = |opened: &Arc<Opened>| {
            let files = opened.unit.files().iter().map(|(_, file)| 512 + file.bytes().len());
            files.sum::<usize>() + 512 * opened.report.findings.len()
        };
        Self { opened: cache::weighted(bytes, weigh), workers: Workers::new(2) }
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
        self.workers.run(open).await?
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
