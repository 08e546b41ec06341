//! Publishing. Every unit is packed, signed and scanned before the first is sent, so a bad one stops them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Method;
use sealpack_core::files::SIGNATURE;
use sealpack_core::log::{Event, KeyRole, Log, Release, Status};
use sealpack_core::wire::{Appended, Category, Published};
use sealpack_core::{Digest, Draft, FullName, Namespace, Unit, Verified, archive};
use semver::{Prerelease, Version};
use serde::Serialize;

use crate::audit::{self, Row};
use crate::author::FIRST_VERSION;
use crate::folder::{self, Found, Take};
use crate::http::Request;
use crate::keyring::Keyring;
use crate::manifest::words;
use crate::namespace::Governed;
use crate::policy::Policy;
use crate::registry::Registry;
use crate::view::View;
use crate::{Error, Result, disk, store};

#[derive(Debug, Default)]
pub struct PublishRequest {
    pub paths: Vec<PathBuf>,
    /// Archives name their own.
    pub namespace: Option<Namespace>,
    pub version: Option<Version>,
    pub key: Option<String>,
    pub dry_run: bool,
    /// A reason to have blocked units held for a reviewer, where they would be refused.
    pub waiver: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Publication {
    pub path: PathBuf,
    pub name: FullName,
    pub version: Version,
    pub digest: Digest,
    pub outcome: Outcome,
    pub warnings: Vec<String>,
    pub left_out: Vec<String>,
}

words!(Outcome {
    Published,
    /// The log already has these files.
    Unchanged,
    /// Would be published, but for a dry run.
    Ready,
    /// Waits, outside the log, for a reviewer to waive its findings.
    Held,
});

/// An author's files, or an archive that already has its identity.
enum Input {
    Draft(Draft),
    Packed(Unit),
}

struct Prepared {
    publication: Publication,
    /// `None` if there is nothing to send.
    archive: Option<bytes::Bytes>,
}

pub fn publish(registry: &Registry, request: &PublishRequest) -> Result<Vec<Publication>> {
    let (context, found) = (registry.context, folder::find_all(&request.paths, Take::Authored)?);
    let inputs = Error::gather(context.each("Reading", &found, read))?;
    let own = inputs
        .iter()
        .find_map(|(input, _)| if let Input::Packed(unit) = input { Some(&unit.name().namespace) } else { None });
    let namespace = request
        .namespace
        .as_ref()
        .or(own)
        .ok_or_else(|| Error::invalid("no namespace is chosen").hint("pass `--namespace NAME`"))?;
    let log = View::open_unanchored(registry, namespace)?.log;

    let pairs: Vec<_> = found.iter().zip(&inputs).collect();
    let prepared = context.each("Packing", &pairs, |(found, (input, left_out))| {
        let failed = |error: Error| error.during(format!("cannot publish `{}`", found.path.display()));
        let unit = identify(input, &log, request.version.as_ref()).map_err(failed)?;
        let (name, version, digest, mut warnings) =
            (unit.name().clone(), unit.version().clone(), unit.digest(), unit.about().warnings.clone());
        let status = log.release_by_digest(digest).map(|release| log.status(release));
        warnings
            .extend(status.filter(|status| *status != Status::Live).map(|status| format!("this release is {status}")));
        let unused = request.version.as_ref().filter(|asked| **asked != version);
        warnings.extend(unused.map(|asked| format!("its files equal {version}, so {asked} was not published")));
        let higher = log.resolve(&name.name, None).filter(|latest| status.is_none() && latest.version > version);
        warnings
            .extend(higher.map(|latest| format!("{version} is below {}, which users will still get", latest.version)));
        let archive = status.is_none().then(|| seal(registry, unit, &log, request)).transpose().map_err(failed)?;
        let outcome = if archive.is_some() { Outcome::Ready } else { Outcome::Unchanged };
        let publication = Publication {
            path: found.path.clone(),
            name,
            version,
            digest,
            outcome,
            warnings,
            left_out: left_out.clone(),
        };
        Ok(Prepared { publication, archive: archive.map(Into::into) })
    });
    let mut prepared = without_repeats(Error::gather(prepared)?)?;
    if !request.dry_run {
        let outcomes = Error::gather(
            context.each("Publishing", &prepared, |prepared| send(registry, prepared, request.waiver.as_deref())),
        )?;
        prepared.iter_mut().zip(outcomes).for_each(|(prepared, outcome)| prepared.publication.outcome = outcome);
    }
    Ok(prepared.into_iter().map(|prepared| prepared.publication).collect())
}

/// Checks a policy file, uploads it, and enters an owner's signature of it in the log.
pub fn policy(namespace: &mut Governed, file: &Path) -> Result<Digest> {
    let (registry, text) = (namespace.registry, disk::require_text(file)?);
    Policy::validate(&text, &file.display().to_string())?;
    let digest = Digest::of(text.as_bytes());
    let path = format!("v1/ns/{}/policies/{}", namespace.log.namespace(), digest.hex());
    let _: Appended = registry.call(registry.request(Method::PUT, &path).body("text/plain", text))?;
    namespace.enter(Event::Policy { digest }).map(|_| digest)
}

fn read(found: &Found) -> Result<(Input, Vec<String>)> {
    let contents = found.read()?;
    let left_out = contents.left_out.clone();
    if contents.is_packed() && found.path.is_file() {
        return Ok((
            Input::Packed(Unit::read(contents.files).map_err(|cause| found.failed(Error::invalid(cause)))?),
            left_out,
        ));
    }
    Ok((Input::Draft(found.validate(contents)?), left_out))
}

/// Files that equal the latest release get its version. Others get the one asked for, their own, or the next patch.
fn identify(input: &Input, log: &Log, asked: Option<&Version>) -> Result<Unit> {
    let namespace = log.namespace();
    let unit = match input {
        Input::Packed(unit)
            if unit.name().namespace == *namespace && asked.is_none_or(|asked| asked == unit.version()) =>
        {
            unit.clone()
        }
        Input::Packed(unit) => {
            return Err(Error::invalid(format!("it is packed as {} {}", unit.name(), unit.version()))
                .hint("pack it again, or publish its folder"));
        }
        Input::Draft(draft) => {
            let (pack, latest) = (
                |version| draft.pack(namespace, version).map_err(Error::invalid),
                log.releases(draft.name()).next_back(),
            );
            // A routine publish must not bring back what was taken back, unless it was the key that was at fault.
            let is_redone = |latest: &Release| {
                log.keys().is_revoked(KeyRole::Publisher, &latest.signer.key)
                    || (asked.is_some() && matches!(log.status(latest), Status::Yanked | Status::Revoked))
            };
            if let Some(latest) = latest.filter(|latest| !is_redone(latest)) {
                let again = pack(&latest.version)?;
                if again.digest() == latest.digest {
                    return Ok(again);
                }
            }
            let next = latest.map_or(FIRST_VERSION.clone(), |latest| next_patch(&latest.version));
            let packed_with = draft.version().filter(|version| latest.is_none_or(|latest| **version > latest.version));
            pack(asked.or(draft.about().version.as_ref()).or(packed_with).unwrap_or(&next))?
        }
    };
    match log.release(&unit.name().name, unit.version()).filter(|taken| taken.digest != unit.digest()) {
        Some(taken) => {
            Err(Error::conflict(format!("{} {} is already published with other files", unit.name(), taken.version))
                .hint("a version never changes; raise the unit's own, or pass `--version`"))
        }
        None => Ok(unit),
    }
}

/// Signs the unit unless it is signed, and runs the checks that the registry will.
fn seal(registry: &Registry, mut unit: Unit, log: &Log, request: &PublishRequest) -> Result<Vec<u8>> {
    if unit.files().get(SIGNATURE).is_none() {
        let key = Keyring::of(registry.context).choose_for(request.key.as_deref(), log, KeyRole::Publisher)?;
        unit.sign(&key.id, &key.private);
    }
    let verified = Verified::signed(unit, log.keys().active(KeyRole::Publisher)).map_err(|cause| {
        Error::untrusted(cause).hint("sign it with a key, and under the id, that `sealpack namespace show` lists")
    })?;
    let scanned = verified.scan_or_recall(|digest, scan| store::report(registry.context, digest, scan));
    let waived: Vec<_> = log.waived(scanned.unit().digest(), registry.context.unix_seconds()).collect();
    let blocking = scanned.report().unwaived(|id| waived.contains(&id));
    let causes: Vec<_> = blocking
        .map(|finding| format!("{}:{}: {} ({})", finding.path, finding.line, finding.explanation, finding.id))
        .collect();
    if !causes.is_empty() && request.waiver.is_none() {
        return Err(Error { causes, ..Error::untrusted("the scanner blocks it") }
            .hint("`sealpack scan` shows each finding in place; `--request-waiver REASON` asks a reviewer"));
    }
    archive::write(scanned.unit().files()).map_err(Error::invalid)
}

/// Repositories often hold one skill twice, for two agents. That is one unit if the files are equal.
fn without_repeats(all: Vec<Prepared>) -> Result<Vec<Prepared>> {
    let mut by_name: BTreeMap<FullName, Prepared> = BTreeMap::new();
    for prepared in all {
        let Publication { name, digest, path, .. } = &prepared.publication;
        match by_name.get(name).map(|first| &first.publication) {
            Some(first) if first.digest != *digest => {
                return Err(Error::conflict(format!(
                    "`{}` and `{}` would both be {name}",
                    first.path.display(),
                    path.display()
                ))
                .hint("rename one, or publish only one of them"));
            }
            Some(_) => {}
            None => drop(by_name.insert(name.clone(), prepared)),
        }
    }
    Ok(by_name.into_values().collect())
}

fn send(registry: &Registry, Prepared { publication, archive }: &Prepared, waiver: Option<&str>) -> Result<Outcome> {
    let (Some(archive), Publication { name, version, digest, .. }) = (archive, publication) else {
        return Ok(Outcome::Unchanged);
    };
    let mut url = registry.url.join(&format!("v1/ns/{}/releases", name.namespace));
    waiver.inspect(|reason| _ = url.query_pairs_mut().append_pair("waiver", reason));
    let (action, outcome) =
        match registry.call(Request::new(Method::POST, url).body("application/zip", archive.clone())) {
            Ok(Published { created: true, .. }) => ("publish", Outcome::Published),
            Ok(_) => return Ok(Outcome::Unchanged),
            Err(error) if error.category == Category::Pending => ("request-waiver", Outcome::Held),
            Err(error) => return Err(error.during(format!("cannot publish {name} {version}"))),
        };
    let row = Row::new(registry.context, action, format!("{name} {version} to {}", registry.url)).of(name, *digest);
    audit::append(&registry.context.config, &[row]).map(|()| outcome)
}

/// After a pre-release comes the version that it led up to.
fn next_patch(latest: &Version) -> Version {
    Version::new(latest.major, latest.minor, latest.patch.saturating_add(u64::from(latest.pre == Prerelease::EMPTY)))
}
