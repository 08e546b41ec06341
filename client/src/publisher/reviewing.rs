//! A reviewer's work. What the reviewer sees is verified and scanned here, and what they sign is its digest.

use std::path::Path;

use reqwest::Method;
use sealpack_core::log::{Event, KeyRole};
use sealpack_core::name::FindingId;
use sealpack_core::scan::Finding;
use sealpack_core::wire::{ReviewQueue, WaiverRequest};
use sealpack_core::{Digest, FullName, Limits, Scanned, Unit, Verified, archive};
use semver::Version;

use crate::publisher::namespace::Governed;
use crate::stored::disk;
use crate::{Error, Result};

/// A release, or an archive that is held for a waiver.
pub struct Candidate {
    pub scanned: Scanned,
    /// Present if it is held.
    pub request: Option<WaiverRequest>,
}

impl Governed<'_> {
    pub fn queue(&self) -> Result<ReviewQueue> {
        self.registry.get(&format!("v1/ns/{}/reviews", self.log.namespace()))
    }

    /// `digest` is the one that the reviewer has read, if they say.
    pub fn candidate(&self, name: &FullName, version: &Version, digest: Option<Digest>) -> Result<Candidate> {
        let (folder, found, signers, request) = match self.log.release(&name.name, version) {
            Some(release) => ("archives", release.digest, vec![release.signer.clone()], None),
            None => {
                let request = self.request(name, version, digest)?;
                ("held", request.digest, self.log.keys().active(KeyRole::Publisher).cloned().collect(), Some(request))
            }
        };
        let url = self.registry.url.join(&format!("v1/ns/{}/{folder}/{}", name.namespace, found.hex()));
        let bytes = self.registry.context.http()?.download(url, Limits::default().packed_bytes)?;
        let unit = Unit::read(archive::read(&bytes, &Limits::default()).map_err(Error::untrusted)?)
            .map_err(Error::untrusted)?;
        if (unit.name(), unit.version(), unit.digest()) != (name, version, found)
            || digest.is_some_and(|read| read != found)
        {
            return Err(Error::untrusted(format!(
                "the registry sent {} {} ({})",
                unit.name(),
                unit.version(),
                unit.digest()
            )));
        }
        Ok(Candidate { scanned: Verified::signed(unit, &signers).map_err(Error::untrusted)?.scan(), request })
    }

    /// The blocking findings that `ids` name, or with none, all that are not waived yet.
    pub fn findings_to_waive<'a>(&self, candidate: &'a Candidate, ids: &[FindingId]) -> Result<Vec<&'a Finding>> {
        let blocking = || candidate.scanned.report().blocking();
        if let Some(id) = ids.iter().find(|id| blocking().all(|finding| finding.id != **id)) {
            return Err(
                Error::not_found(format!("there is no blocking finding `{id}`")).hint("see `sealpack review show`")
            );
        }
        let signer = candidate.scanned.signer().map(|signer| signer.key);
        let waived: Vec<_> =
            self.log.waived_for(candidate.digest(), signer, self.registry.context.unix_seconds()).collect();
        Ok(blocking()
            .filter(|finding| if ids.is_empty() { !waived.contains(&&finding.id) } else { ids.contains(&finding.id) })
            .collect())
    }

    pub fn waive(&mut self, digest: Digest, findings: &[&Finding], expires: Option<u64>) -> Result<()> {
        findings
            .iter()
            .try_for_each(|finding| self.enter(Event::Waive { digest, finding: finding.id.clone(), expires }).map(drop))
    }

    pub fn reject(&self, name: &FullName, version: &Version, digest: Option<Digest>) -> Result<WaiverRequest> {
        let path = format!("v1/ns/{}/held/{}", name.namespace, self.request(name, version, digest)?.digest.hex());
        self.registry.call(self.registry.request(Method::DELETE, &path))
    }

    fn request(&self, name: &FullName, version: &Version, digest: Option<Digest>) -> Result<WaiverRequest> {
        let mut requests = self.queue()?.waivers;
        requests.retain(|held| {
            (&held.name, &held.version) == (name, version) && digest.is_none_or(|digest| digest == held.digest)
        });
        if requests.len() > 1 {
            let causes = requests.iter().map(|held| format!("{} from {}", held.digest, held.requester)).collect();
            return Err(Error { causes, ..Error::invalid(format!("several archives are held as {name} {version}")) }
                .hint("choose one with `--digest`"));
        }
        requests.pop().ok_or_else(|| {
            Error::not_found(format!("no such archive is held as {name} {version}"))
                .hint(format!("see `sealpack review list {}`", name.namespace))
        })
    }
}

impl Candidate {
    pub fn digest(&self) -> Digest {
        self.scanned.unit().digest()
    }

    /// Writes its files, none of them executable, into a new folder.
    pub fn extract(&self, folder: &Path) -> Result<()> {
        if !disk::list(folder)?.is_empty() {
            return Err(Error::conflict(format!("`{}` is not empty", folder.display())).hint("give a new folder"));
        }
        disk::extract(self.scanned.unit().files(), folder, false)
    }
}
