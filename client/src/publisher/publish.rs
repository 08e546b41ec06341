//! Publishing. Every unit is packed, signed and scanned before the first is sent, so a bad one stops them all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Method;
use sealpack_core::files::SIGNATURE;
use sealpack_core::log::{Event, KeyRole, Log, Release, Status};
use sealpack_core::unit::Origin;
use sealpack_core::wire::{Appended, Category, Published};
use sealpack_core::{Digest, Draft, File, FullName, Limits, Namespace, Unit, UnitName, Verified, archive};
use semver::{Prerelease, Version};
use serde::Serialize;

use crate::http::Request;
use crate::policy::Policy;
use crate::publisher::author::FIRST_VERSION;
use crate::publisher::curate::{Curated, LeftOut, NO_VERSION, curate};
use crate::publisher::keyring::Keyring;
use crate::publisher::namespace::Governed;
use crate::registry::Registry;
use crate::registry::view::View;
use crate::source::folder::Found;
use crate::stored::audit::{self, Row};
use crate::stored::manifest::words;
use crate::stored::{disk, store};
use crate::{Context, Error, Result};

#[derive(Debug, Default)]
pub struct PublishRequest {
    /// Paths, or addresses as `install` takes them.
    pub paths: Vec<PathBuf>,
    /// If any, the only units to publish.
    pub only: Vec<UnitName>,
    pub except: Vec<UnitName>,
    /// Archives name their own.
    pub namespace: Option<Namespace>,
    pub version: Option<Version>,
    pub key: Option<String>,
    pub dry_run: bool,
    /// A reason to have blocked units held for a reviewer, where they would be refused.
    pub waiver: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Publishing {
    pub units: Vec<Publication>,
    /// What was beside the units.
    pub left_out: Vec<LeftOut>,
}

#[derive(Debug, Serialize)]
pub struct Publication {
    pub path: PathBuf,
    pub name: FullName,
    pub version: Version,
    pub digest: Digest,
    pub origin: Option<Origin>,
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

pub fn publish(registry: &Registry, request: &PublishRequest) -> Result<Publishing> {
    let context = registry.context;
    let Curated { units: found, left_out } = gather(context, request)?;
    let inputs = Error::gather(context.each("Reading", &found, read))?;
    let own = inputs.iter().find_map(|(input, _)| match input {
        Input::Packed(unit) if !unit.is_foreign() => Some(&unit.name().namespace),
        _ => None,
    });
    let namespace = request
        .namespace
        .as_ref()
        .or(own)
        .ok_or_else(|| Error::invalid("no namespace is chosen").hint("pass `--namespace NAME`"))?;
    let view = View::open_unanchored(registry, namespace)?;

    let pairs: Vec<_> = found.iter().zip(&inputs).collect();
    let prepared = context.each("Packing", &pairs, |((found, _), (input, left_out))| {
        let prepared = prepare(registry, &view, request, input, &found.path, left_out);
        prepared.map_err(|error| error.during(format!("cannot publish `{}`", found.path.display())))
    });
    let mut prepared = without_repeats(Error::gather(prepared)?)?;
    if !request.dry_run {
        let outcomes = Error::gather(
            context.each("Publishing", &prepared, |prepared| send(registry, prepared, request.waiver.as_deref())),
        )?;
        prepared.iter_mut().zip(outcomes).for_each(|(prepared, outcome)| prepared.publication.outcome = outcome);
    }
    Ok(Publishing { units: prepared.into_iter().map(|prepared| prepared.publication).collect(), left_out })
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

fn gather(context: &Context, request: &PublishRequest) -> Result<Curated> {
    let (namespace, mut all) = (request.namespace.clone().unwrap_or_else(Namespace::local), Curated::default());
    for curated in Error::gather(request.paths.iter().map(|path| curate(context, path, &namespace)))? {
        all.units.extend(curated.units);
        all.left_out.extend(curated.left_out);
    }
    if request.only.is_empty() && request.except.is_empty() {
        return Ok(all);
    }
    let names = context.each("Reading", &all.units, |(found, _)| found.name());
    if let Some(name) = request.only.iter().chain(&request.except).find(|name| !names.contains(&Some((*name).clone())))
    {
        return Err(Error::not_found(format!("there is no unit `{name}` among those given")));
    }
    let is_in = |list: &[UnitName], name: &Option<UnitName>| name.as_ref().is_some_and(|name| list.contains(name));
    let mut chosen = names
        .iter()
        .map(|name| (request.only.is_empty() || is_in(&request.only, name)) && !is_in(&request.except, name));
    all.units.retain(|_| chosen.next() == Some(true));
    Ok(all)
}

fn read((found, origin): &(Found, Option<Origin>)) -> Result<(Input, Vec<String>)> {
    let contents = found.read()?;
    let left_out = contents.left_out.clone();
    let input = if found.is_sealed() {
        Input::Packed(Unit::read(contents.files).map_err(|cause| found.failed(Error::invalid(cause)))?)
    } else {
        Input::Draft(found.validate(contents)?.with_origin(origin.clone()))
    };
    Ok((input, left_out))
}

fn prepare(
    registry: &Registry,
    view: &View,
    request: &PublishRequest,
    input: &Input,
    path: &Path,
    left_out: &[String],
) -> Result<Prepared> {
    let unit = identify(registry.context, input, view, request.version.as_ref())?;
    let is_new = view.log.release_by_digest(unit.digest()).is_none();
    let publication = Publication {
        path: path.to_owned(),
        name: unit.name().clone(),
        version: unit.version().clone(),
        digest: unit.digest(),
        origin: unit.origin().cloned(),
        outcome: if is_new { Outcome::Ready } else { Outcome::Unchanged },
        warnings: warnings(&unit, &view.log, request.version.as_ref()),
        left_out: left_out.to_vec(),
    };
    let archive = is_new.then(|| seal(registry, unit, &view.log, request)).transpose()?;
    Ok(Prepared { publication, archive: archive.map(Into::into) })
}

fn warnings(unit: &Unit, log: &Log, asked: Option<&Version>) -> Vec<String> {
    let (version, status) = (unit.version(), log.release_by_digest(unit.digest()).map(|release| log.status(release)));
    let needs_plugin =
        |(_, file): (_, &File)| str::from_utf8(file.bytes()).is_ok_and(|text| text.contains("PLUGIN_ROOT}"));
    let unused = asked.filter(|asked| *asked != version);
    let higher = log.resolve(&unit.name().name, None).filter(|latest| status.is_none() && latest.version > *version);
    let own = [
        unit.files()
            .iter()
            .any(needs_plugin)
            .then(|| "it refers to its plugin's folder, which it will be without".into()),
        status.filter(|status| *status != Status::Live).map(|status| format!("this release is {status}")),
        unused.map(|asked| format!("its files equal {version}, so {asked} was not published")),
        higher.map(|latest| format!("{version} is below {}, which users will still get", latest.version)),
    ];
    unit.about().warnings.iter().cloned().chain(own.into_iter().flatten()).collect()
}

/// Files that equal the latest release get its version. Others get the one asked for, their own, or the next patch.
fn identify(context: &Context, input: &Input, view: &View, asked: Option<&Version>) -> Result<Unit> {
    let (log, namespace) = (&view.log, view.log.namespace());
    let unit = match input {
        Input::Packed(unit)
            if (unit.is_foreign() || unit.name().namespace == *namespace)
                && asked.is_none_or(|asked| asked == unit.version()) =>
        {
            unit.clone().listed_in(namespace)
        }
        Input::Packed(unit) => {
            return Err(Error::invalid(format!("it is packed as {} {}", unit.name(), unit.version()))
                .hint("pack it again, or publish its folder"));
        }
        Input::Draft(draft) => {
            let latest = log.releases(draft.name()).next_back();
            // A routine publish must not bring back what was taken back, unless it was the key that was at fault.
            let is_redone = |latest: &Release| {
                log.keys().is_revoked(KeyRole::Publisher, &latest.signer.key)
                    || (asked.is_some() && matches!(log.status(latest), Status::Yanked | Status::Revoked))
            };
            let standing = latest.filter(|latest| !is_redone(latest));
            if let Some(again) = standing.map(|latest| as_released(context, draft, view, latest)).transpose()?.flatten()
            {
                return Ok(again);
            }
            let is_stated = |version: &&Version| draft.kind().has_own_identity() || version.to_string() != NO_VERSION;
            let own = draft.about().version.as_ref().filter(is_stated);
            let next = latest.map_or(FIRST_VERSION.clone(), |latest| next_patch(&latest.version));
            let packed_with = draft.version().filter(|version| latest.is_none_or(|latest| **version > latest.version));
            draft
                .pack(namespace, asked.or(own).or(packed_with.filter(is_stated)).unwrap_or(&next))
                .map_err(Error::invalid)?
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

/// The release, if the draft has its files. A later commit that left them alone makes no new release.
fn as_released(context: &Context, draft: &Draft, view: &View, release: &Release) -> Result<Option<Unit>> {
    let pack = |draft: &Draft| {
        draft.pack(view.log.namespace(), &release.version).ok().filter(|unit| unit.digest() == release.digest)
    };
    match pack(draft) {
        None if draft.origin().is_some() => {
            let files = archive::read(&view.unverified_archive(context, release)?, &Limits::default());
            let earlier = Unit::read(files.map_err(Error::untrusted)?).map_err(Error::untrusted)?;
            Ok(pack(&draft.clone().with_origin(earlier.origin().cloned())))
        }
        same => Ok(same),
    }
}

/// Signs the unit unless it is signed, and runs the checks that the registry will.
fn seal(registry: &Registry, mut unit: Unit, log: &Log, request: &PublishRequest) -> Result<Vec<u8>> {
    if unit.files().get(SIGNATURE).is_none() {
        let key = Keyring::of(registry.context).choose_for(request.key.as_deref(), log, KeyRole::Publisher)?;
        unit.sign(&key.id, &key.private);
    }
    let verified = Verified::signed(unit, log.keys().active(KeyRole::Publisher)).map_err(|cause| {
        Error::untrusted(cause)
            .hint("sign it with a key and id that `sealpack namespace show` lists, or use `sealpack key add`")
    })?;
    let scanned = verified.scan_or_recall(|digest, scan| store::report(registry.context, digest, scan));
    let signer = scanned.signer().map(|signer| signer.key);
    let waived: Vec<_> = log.waived_for(scanned.unit().digest(), signer, registry.context.unix_seconds()).collect();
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
