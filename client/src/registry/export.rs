//! A namespace as static files, which a folder or any web server can serve as a mirror.

use std::path::Path;

use sealpack_core::log::bundle::{self, Bundle};
use sealpack_core::log::{Release, Status};
use sealpack_core::{Digest, Limits, Namespace, archive, verify};
use serde::Serialize;

use crate::registry::Registry;
use crate::registry::view::View;
use crate::stored::disk::{self, Keep};
use crate::stored::trust::Anchor;
use crate::{Context, Error, Result, policy};

#[derive(Debug, Serialize)]
pub struct Export {
    pub anchor: Anchor,
    pub entries: u64,
    pub archives: usize,
    /// When the head was signed, in Unix seconds. Readers count its age from then.
    pub head_time: u64,
}

/// Adds to an earlier export in `folder`. The head is written last, so a reader meanwhile sees the old one whole.
pub fn export(registry: &Registry, namespace: &Namespace, folder: &Path) -> Result<Export> {
    let (context, view) = (registry.context, View::open_unanchored(registry, namespace)?);
    let (log, entries, root) = (&view.log, view.entries(), folder.join("v1/ns").join(namespace.as_str()));
    let archive_path = |release: &Release| root.join("archives").join(release.digest.hex());
    let releases = log.units().flat_map(|name| log.releases(name));
    let (revoked, standing): (Vec<_>, Vec<_>) = releases.partition(|release| log.status(release) == Status::Revoked);

    Error::gather(
        context.each("Exporting", &standing, |release| copy_archive(context, &view, release, &archive_path(release))),
    )?;
    if let Some(digest) = log.policy() {
        let path = format!("policies/{}", digest.hex());
        let text = view.read(context, &path, policy::MAX_SERVED_BYTES)?;
        if Digest::of(&text) != digest {
            return Err(Error::untrusted("the registry sent another policy than the one that the owners signed"));
        }
        disk::replace(&root.join(path), text, Keep::Derived)?;
    }
    for tile in Bundle::covering(0..log.size()) {
        let bytes = bundle::encode(tile.entries().map(|position| entries[position as usize]));
        disk::replace(&root.join(format!("tile/entries/{tile}")), bytes, Keep::Derived)?;
    }
    disk::replace(&root.join("checkpoint"), view.note(), Keep::Durable)?;
    revoked.into_iter().try_for_each(|release| disk::remove(&archive_path(release)))?;
    Ok(Export {
        anchor: view.trusted.anchor.clone(),
        entries: log.size(),
        archives: standing.len(),
        head_time: view.head.time(),
    })
}

/// Readers check every archive anyway, but beyond an air gap it would be too late to fetch a good one.
fn copy_archive(context: &Context, view: &View, release: &Release, path: &Path) -> Result<()> {
    let is_sound = |bytes: &[u8]| {
        let files = archive::read(bytes, &Limits::default()).ok().filter(|_| bytes.len() as u64 == release.size);
        files.is_some_and(|files| {
            files.digest() == release.digest && verify::signer_of(&files, [&release.signer]).is_ok()
        })
    };
    if disk::read(path).is_ok_and(|bytes| bytes.is_some_and(|bytes| is_sound(&bytes))) {
        return Ok(());
    }
    let bytes = view.unverified_archive(context, release)?;
    if !is_sound(&bytes) {
        return Err(Error::untrusted(format!(
            "the archive of {} {} is not the one that the log names",
            release.name, release.version
        )));
    }
    disk::replace(path, bytes, Keep::Derived)
}
