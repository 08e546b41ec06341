//! Archives and scan reports kept by digest. An archive is checked each time that it is read.

use std::path::{Path, PathBuf};

use sealpack_core::scan::{self, Report};
use sealpack_core::{Digest, Files, Limits, archive};

use crate::stored::disk::{self, Keep};
use crate::{Context, Error, Result};

/// A folder of `<digest>.zip`: the user's cache, or a project's `vendor`.
pub struct Archives {
    folder: PathBuf,
}

impl Archives {
    pub fn cached(context: &Context) -> Self {
        Self::at(&context.cache.join("archives"))
    }

    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("{}.zip", digest.hex()))
    }

    /// `None` if the archive is missing, or does not hold the files of that digest.
    pub fn files(&self, digest: Digest) -> Option<Files> {
        let bytes = disk::read(&self.path(digest)).ok()??;
        archive::read(&bytes, &Limits::default()).ok().filter(|files| files.digest() == digest)
    }

    pub fn put(&self, digest: Digest, archive: &[u8], keep: Keep) -> Result<()> {
        disk::replace(&self.path(digest), archive, keep)
    }
}

/// This scanner's earlier report on `digest`, or else a new one. Reports are kept outside every project, so that no
/// repository can bring its own verdicts.
pub fn report(context: &Context, digest: Digest, scan: &dyn Fn() -> Report) -> Report {
    let path = context.cache.join("scans").join(scan::VERSION).join(digest.hex());
    let earlier = disk::read(&path).ok().flatten().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    earlier.unwrap_or_else(|| {
        let report = scan();
        // A report that cannot be kept only costs another scan.
        let _ = serde_json::to_vec(&report).map(|bytes| disk::replace(&path, bytes, Keep::Derived));
        report
    })
}

/// The bytes whose SHA-256 is `digest`, from the cache or else from `fetch`.
pub fn blob(context: &Context, digest: Digest, fetch: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let path = context.cache.join("blobs").join(digest.hex());
    if let Some(bytes) = disk::read(&path)?.filter(|bytes| Digest::of(bytes) == digest) {
        return Ok(bytes);
    }
    let bytes = fetch()?;
    if Digest::of(&bytes) != digest {
        return Err(Error::untrusted(format!("what was served does not have the digest {digest}")));
    }
    disk::replace(&path, &bytes, Keep::Derived)?;
    Ok(bytes)
}
