//! `quarantine/`: where a unit waits for a decision, outside every skill root and with nothing executable.
//!
//! `<digest>/` holds its files for review, and `<kind>.<name>.json` the pin that it would get. Files with no such
//! record were rejected or superseded, and stay for audit until `gc`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use sealpack_core::{Digest, Files};
use serde::{Deserialize, Serialize};

use super::commit::State;
use super::{Project, sync};
use crate::error::IoContext;
use crate::source::folder;
use crate::stored::disk::{self, Keep};
use crate::stored::document::{self, Format};
use crate::stored::manifest::{Manifest, Pin, TrustState, UnitId};
use crate::{Error, Result};

pub(super) struct Jail {
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: Format,
    pin: Pin,
    /// What the manifest said of the unit once this had arrived. When that pin moves, the record is void.
    replaces: Option<(Digest, TrustState)>,
}

impl Project {
    pub(super) fn jail(&self) -> Jail {
        Jail { folder: self.folder.join("quarantine") }
    }
}

impl Jail {
    pub fn path(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.hex())
    }

    /// Keeps files for review or audit.
    pub fn keep(&self, files: &Files) -> Result<()> {
        files.check_portable().map_err(Error::invalid)?;
        let (scratch, path) = (disk::scratch(&self.folder)?, self.path(files.digest()));
        let new = scratch.path().join("new");
        disk::extract(files, &new, false)?;
        if path.symlink_metadata().is_ok() {
            disk::exchange(&new, &path)
        } else {
            fs::rename(new, &path).at("create", &path)
        }
    }

    pub fn record(&self, pin: &Pin, manifest: &Manifest) -> Result<()> {
        let record = Record { version: Format, pin: pin.clone(), replaces: pinned(manifest, &pin.id) };
        disk::replace(&self.record_path(&pin.id), document::to_json(&record)?, Keep::Derived)
    }

    /// Everything that waits for a decision: here, or only in the manifest because a teammate added it.
    pub fn waiting(&self, State { manifest, ledger, .. }: &State) -> Result<BTreeMap<UnitId, Pin>> {
        let is_waiting = |pin: &&Pin| !pin.was_approved();
        let mut pins: BTreeMap<_, _> =
            manifest.pins.values().filter(is_waiting).map(|pin| (pin.id.clone(), pin.clone())).collect();
        for path in disk::list(&self.folder)?.iter().filter(|path| path.extension().is_some_and(|end| end == "json")) {
            // A record that cannot be read only means installing the unit again.
            let record = document::read_json::<Record>(path).ok().flatten();
            let is_current =
                |record: &Record| record.replaces == pinned(manifest, &record.pin.id) && is_waiting(&&record.pin);
            let Some(Record { mut pin, .. }) = record.filter(is_current) else { continue };
            // A repository can commit a record, whose grants must not ride unseen on this user's approval.
            if !sync::decisions(&pin).all(|decision| ledger.met.contains(&decision)) {
                (pin.grants, pin.waivers) = Default::default();
            }
            pin.enabled = manifest.pins.get(&pin.id).is_none_or(|current| current.enabled);
            pins.insert(pin.id.clone(), pin);
        }
        Ok(pins)
    }

    /// What a reviewer would have read, which must be what is approved.
    pub fn unverified_files(&self, digest: Digest) -> Result<Option<Files>> {
        let path = self.path(digest);
        let Some(snapshot) = path.exists().then(|| folder::snapshot(&path)).transpose()? else { return Ok(None) };
        if snapshot.files.digest() != digest || !snapshot.strays.is_empty() {
            return Err(
                Error::untrusted(format!("its files in `{}` were changed", path.display())).hint("install it again")
            );
        }
        Ok(Some(snapshot.files))
    }

    /// Drops the record, and leaves the files for audit.
    pub fn forget(&self, id: &UnitId) -> Result<()> {
        disk::remove(&self.record_path(id))
    }

    pub fn record_path(&self, id: &UnitId) -> PathBuf {
        self.folder.join(format!("{}.{}.json", id.kind, id.name))
    }
}

fn pinned(manifest: &Manifest, id: &UnitId) -> Option<(Digest, TrustState)> {
    manifest.pins.get(id).map(|pin| (pin.digest, pin.trust_state))
}
