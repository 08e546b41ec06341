//! Publishing: the client's own gate, then the archive, then the entry. No role goes round it.

use bytes::Bytes;
use sealpack_core::log::{Event, KeyRole, Release};
use sealpack_core::scan::Finding;
use sealpack_core::wire::{Category, Proposal, Published, Role};
use sealpack_core::{Limits, Namespace, Scanned, Signer, Unit, Verified, archive};

use crate::error::{Error, Result};
use crate::operations::access::Access;
use crate::storage::blobs;
use crate::storage::logs::{Record, claim_prefix};
use crate::{Registry, now, one_line};

/// A signed, scanned archive that fits the log, though its findings may still stop it.
pub struct Upload {
    pub scanned: Scanned,
    pub archive: Bytes,
    pub blob: object_store::path::Path,
    /// The blocking findings that no reviewer has waived.
    pub findings: Vec<Finding>,
    release: Proposal,
    /// The log has this digest already.
    known: bool,
}

impl Registry {
    /// With a `waiver_reason`, an archive that the scan blocks is held for a reviewer instead of being refused.
    pub async fn publish(&self, access: &Access, archive: Bytes, waiver_reason: Option<&str>) -> Result<Published> {
        access.require_writer(Role::Publisher)?;
        let upload = self.examine(access, archive).await?;
        let created = match waiver_reason {
            _ if upload.known => false,
            _ if upload.findings.is_empty() => self.release(access, &upload).await?,
            Some(reason) => return Err(self.hold(access, &upload, reason).await?),
            None => return Err(upload.blocked()),
        };
        let unit = upload.scanned.unit();
        Ok(Published { name: unit.name().clone(), version: unit.version().clone(), digest: unit.digest(), created })
    }

    pub async fn examine(&self, access: &Access, archive: Bytes) -> Result<Upload> {
        let publishers: Vec<_> = access.log.read().log.keys().active(KeyRole::Publisher).cloned().collect();
        let (name, bytes) = (access.name().clone(), archive.clone());
        let scanned = self.workers.run(move || verify(&bytes, &name, &publishers).map(Verified::scan)).await??;

        let (unit, size) = (scanned.unit(), archive.len() as u64);
        let signer = scanned.signer().expect("the gate demands a signature").key;
        let (name, version, digest) = (unit.name().name.clone(), unit.version().clone(), unit.digest());
        let event = Event::Release { name, version, kind: unit.kind(), digest, size, signer };
        let release = Proposal { event, endorsement: None };
        let state = access.log.read();
        let known = state.next_entry(&release)?.is_none();
        let waived: Vec<_> = state.log.waived_for(digest, Some(signer), now()).collect();
        let findings = scanned.report().unwaived(|id| waived.contains(&id)).cloned().collect();
        Ok(Upload {
            blob: blobs::archive(access.name(), digest, &signer, size),
            scanned,
            archive,
            findings,
            release,
            known,
        })
    }

    /// False if a racing request released the same digest first.
    pub async fn release(&self, access: &Access, upload: &Upload) -> Result<bool> {
        let record = Record::of_release(access.caller.actor(), upload.scanned.unit());
        if let Some(prefix) = &record.prefix
            && !claim_prefix(&mut *self.db.write.acquire().await?, prefix, access.name()).await?
        {
            // The holder may be private, so this says nothing of it, and is the same whoever it is.
            let message = format!("`{}` may not publish under the MCP name prefix `{prefix}`", access.name());
            return Err(Error::new(Category::Conflict, message)
                .hint("start `name` in `server.json` with your own domain, reversed, or ask the registry's admin"));
        }
        self.blobs.put(&upload.blob, upload.archive.clone()).await?;
        self.append(&access.log, upload.release.clone(), record).await
    }
}

impl Upload {
    fn blocked(&self) -> Error {
        let line = |finding: &Finding| format!("{} at {}:{}", finding.id, finding.path, finding.line);
        let mut named: Vec<_> = self.findings.iter().take(20).map(line).collect();
        named.extend((self.findings.len() > 20).then(|| format!("and {} more", self.findings.len() - 20)));
        Error::untrusted(format_args!("the scan blocks `{}`: {}", self.scanned.unit().name(), named.join(", ")))
            .hint("`sealpack scan` explains each finding; `sealpack publish --request-waiver REASON` asks a reviewer")
    }
}

impl Record {
    pub fn of_release(actor: String, unit: &Unit) -> Self {
        let mut record = Self::by(actor);
        record.description = one_line(&unit.about().description);
        let name = unit.about().server.as_ref().and_then(|server| server.name.rsplit_once('/'));
        record.prefix = name.map(|(prefix, _)| one_line(prefix).to_lowercase());
        record
    }
}

/// Reads an archive of `namespace` that one of `publishers` signed.
fn verify(archive: &[u8], namespace: &Namespace, publishers: &[Signer]) -> Result<Verified> {
    let invalid = |fault: &dyn std::fmt::Display| Error::invalid(format_args!("the archive is refused: {fault}"));
    let files = archive::read(archive, &Limits::default()).map_err(|error| invalid(&error))?;
    let unit = Unit::read(files).map_err(|error| invalid(&error))?.listed_in(namespace);
    let name = unit.name().clone();
    if name.namespace != *namespace {
        return Err(invalid(&format_args!("it was packed as `{name}`, which is not in `{namespace}`")));
    }
    Verified::signed(unit, publishers).map_err(|error| {
        Error::untrusted(format_args!("`{name}` is refused: {error}"))
            .hint("sign with one of the namespace's publisher keys; an owner adds one with `sealpack key add`")
    })
}

/// Checks that `archive` is the one that the log names, as a client would.
pub fn verify_release(archive: &[u8], namespace: &Namespace, release: &Release) -> anyhow::Result<Verified> {
    let verified = verify(archive, namespace, std::slice::from_ref(&release.signer))?;
    let same = verified.unit().digest() == release.digest && archive.len() as u64 == release.size;
    anyhow::ensure!(same, "its archive is not the one that the log names");
    Ok(verified)
}
