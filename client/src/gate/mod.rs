//! The one gate. Every source's files pass it before they are rendered, at install and again at each `sync`.
//!
//! [`Gate::check`] establishes facts: digest, identity, signature, standing in the log, scan, policy and hosts.
//! [`Gate::approve`] holds those against a pin's decisions. Only it makes [`Approved`], which rendering demands.

mod host;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;

use sealpack_core::log::{HeadError, KeyRole, Release, Status};
use sealpack_core::name::FindingId;
use sealpack_core::unit::mcp;
use sealpack_core::verify::VerifyError;
use sealpack_core::{Digest, Files, Kind, Namespace, Scanned, Unit, Verified};
use serde::Serialize;

pub use self::host::addresses;
use crate::error::RENAME;
use crate::policy::{self, Forbidden, Policy, Subject};
use crate::registry::view::{self, View};
use crate::stored::manifest::{Grant, LogMark, Pin, Source, TrustState, UnitId};
use crate::stored::store;
use crate::stored::trust::{Level, TrustList, TrustedSigner};
use crate::{Context, Error, Result};

pub struct Gate<'a> {
    pub context: &'a Context,
    pub trust: TrustList,
    pub policy: Policy,
    /// Each anchored log, read at most once. The threads of `parallel` wait on these, so opening one must not need them.
    views: BTreeMap<Namespace, OnceLock<Result<View>>>,
}

/// What files are supposed to be, according to a pin or a source.
#[derive(Clone, Debug)]
pub struct Claim {
    pub source: Source,
    pub origin: String,
    pub digest: Digest,
    /// An earlier view of the log, which the present one must extend.
    pub log: Option<LogMark>,
}

/// A unit that has passed every check that needs no decision.
#[derive(Clone, Debug)]
pub struct Checked {
    claim: Claim,
    scanned: Scanned,
    first_party: bool,
    status: Option<Status>,
    /// Blocking findings that no honoured reviewer has waived.
    blocking: Vec<FindingId>,
}

/// A checked unit, and an active pin whose decisions cover it.
#[derive(Clone, Copy)]
pub struct Approved<'a> {
    unit: &'a Unit,
    pin: &'a Pin,
}

/// The decisions that a unit still lacks.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Needs {
    pub approval: bool,
    pub grants: BTreeSet<Grant>,
    pub waivers: Vec<FindingId>,
}

impl<'a> Gate<'a> {
    /// Reads the trust lists and policies in each level's folder.
    pub fn open(context: &'a Context, levels: &[(Level, PathBuf)]) -> Result<Self> {
        let trust = TrustList::load(levels)?;
        let views = trust.anchors.keys().map(|namespace| (namespace.clone(), OnceLock::new())).collect();
        let mut gate = Self { context, trust, policy: Policy::default(), views };
        gate.policy = Policy::load(levels, |namespace, level| gate.served_policy(namespace, level))?;
        Ok(gate)
    }

    pub fn view(&self, namespace: &Namespace) -> Result<&View> {
        let (trusted, view) = self.trust.anchors.get(namespace).zip(self.views.get(namespace)).ok_or_else(|| {
            Error::untrusted(format!("`{namespace}` is not in the trust list"))
                .hint("get its anchor from its owner, and run `sealpack trust add ANCHOR`")
        })?;
        view.get_or_init(|| View::open(self.context, trusted)).as_ref().map_err(Error::clone)
    }

    /// The anchored namespaces whose logs could list the unit.
    pub fn namespaces_of(&self, unit: &Unit) -> impl Iterator<Item = &Namespace> {
        self.views.keys().filter(|namespace| unit.is_foreign() || **namespace == unit.name().namespace)
    }

    /// The logs that have been read so far.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.views.values().filter_map(|view| view.get()?.as_ref().ok())
    }

    /// The log that a claim names, once it is known to be the same log and to extend the claim's view of it.
    pub fn view_of(&self, claim: &Claim) -> Result<&View> {
        let view = self.view(&claim.origin.parse::<sealpack_core::FullName>().map_err(Error::untrusted)?.namespace)?;
        let Some(LogMark { fingerprint, head }) = claim.log else { return Ok(view) };
        if fingerprint != view.log.fingerprint() {
            let anchor = &view.trusted;
            return Err(Error::untrusted(format!("it was pinned from the log {}", fingerprint.hex()))
                .cause(format!("the {} trust list has another under that name, {}", anchor.level, anchor.anchor)));
        }
        match view.log.check_extends(head) {
            Err(HeadError::Shorter { .. }) if view.trusted.mirror.is_some() => Ok(view),
            Err(HeadError::Shorter { .. })
                if self.context.offline && view.log.release_by_digest(claim.digest).is_none() =>
            {
                Err(Error::unavailable("it is newer than the cached log").hint("run it once without `--offline`"))
            }
            Err(HeadError::Shorter { .. }) if self.context.offline => Ok(view),
            extends => extends.map(|()| view).map_err(view::dishonest),
        }
    }

    /// The release that a claim from a registry names.
    pub fn listing(&self, claim: &Claim) -> Result<(&View, &Release)> {
        let view = self.view_of(claim)?;
        let is_named = |release: &&Release| format!("{}/{}", view.log.namespace(), release.name) == claim.origin;
        let release = view.log.release_by_digest(claim.digest).filter(is_named);
        Ok((
            view,
            release.ok_or_else(|| {
                Error::untrusted(format!("the log has no release of it with the digest {}", claim.digest))
            })?,
        ))
    }

    pub fn check(&self, claim: &Claim, unverified_files: Files) -> Result<Checked> {
        let found = unverified_files.digest();
        if found != claim.digest {
            return Err(Error::untrusted(format!("its content has the digest {found}, not {}", claim.digest)));
        }
        let listed = (claim.source == Source::Registry).then(|| self.listing(claim)).transpose()?;
        let unit =
            Unit::read(unverified_files).map_err(|cause| Error::untrusted("it is not a valid unit").cause(cause))?;
        let (verified, first_party) = match listed {
            Some((view, release)) => {
                (verify_release(unit.listed_in(view.log.namespace()), view, release)?, view.trusted.first_party)
            }
            None => self.verify_unlisted(unit, claim)?,
        };
        let scanned = verified.scan_or_recall(|digest, scan| store::report(self.context, digest, scan));

        let now = self.context.unix_seconds();
        self.policy.check(&Subject { scanned: &scanned, source: claim.source, listed, now })?;
        if let Some(server) = &scanned.unit().about().server {
            self.check_launch(server.launch())?;
        }
        let honoured = listed.map(|(view, _)| view).filter(|view| self.policy.honours_waivers(&view.trusted));
        let waived: BTreeSet<_> = honoured.into_iter().flat_map(|view| view.log.waived(found, now)).collect();
        let blocking = scanned.report().unwaived(|id| waived.contains(id)).map(|finding| finding.id.clone()).collect();
        let log = listed.map(|(view, _)| LogMark { fingerprint: view.log.fingerprint(), head: view.log.checkpoint() });
        let status = listed.map(|(view, release)| view.log.status(release));
        Ok(Checked { claim: Claim { log, ..claim.clone() }, scanned, first_party, status, blocking })
    }

    pub fn needs(&self, checked: &Checked, pin: &Pin) -> Result<Needs> {
        if pin.id.kind == Kind::Mcp && mcp::is_reserved(&pin.id.name) {
            return Err(Error::untrusted(format!("the name `{}` is reserved", pin.id.name))
                .hint(format!("give it another with {RENAME}")));
        }
        let waived: BTreeSet<_> = pin.waivers_at(self.context.now()).map(|waiver| &waiver.finding).collect();
        let unwaived = checked.scanned.report().unwaived(|id| waived.contains(id) || !checked.blocking.contains(id));
        let waivers: Vec<_> = unwaived.map(|finding| finding.id.clone()).collect();
        if waivers.len() < checked.blocking.len() {
            self.policy.permits(Forbidden::Waivers)?;
        }
        let grants = checked.grants().filter(|grant| !pin.has(*grant)).collect();
        Ok(Needs { approval: pin.trust_state != TrustState::Trusted, grants, waivers })
    }

    pub fn approve<'u>(&self, checked: &'u Checked, pin: &'u Pin) -> Result<Approved<'u>> {
        let (unit, needs) = (checked.unit(), self.needs(checked, pin)?);
        let fault = if (pin.digest, pin.kind, &pin.version) != (unit.digest(), unit.kind(), unit.version()) {
            format!(
                "the pin does not describe its content, which is the {} {} {}",
                unit.kind(),
                unit.name(),
                unit.version()
            )
        } else if let Some(finding) = needs.waivers.first() {
            format!("the scanner blocks it (finding {finding})")
        } else if let Some(grant) = needs.grants.first() {
            format!("it lacks the grant `{grant}`")
        } else if !pin.is_active() {
            "it is not approved and enabled".to_owned()
        } else {
            return Ok(Approved { unit, pin });
        };
        Err(Error::untrusted(fault).hint(format!("see `sealpack show {0}`, then approve or remove it", pin.id)))
    }

    /// Verifies against bare keys, and says whether the key is first-party.
    fn verify_unlisted(&self, unit: Unit, claim: &Claim) -> Result<(Verified, bool)> {
        if matches!(claim.source, Source::Builtin | Source::Upload) && unit.name().to_string() != claim.origin {
            return Err(Error::untrusted(format!("its content is the unit {}", unit.name())));
        }
        let is_builtin = claim.source == Source::Builtin || unit.name().namespace == Namespace::builtin();
        let trusted = || self.trust.signers.iter().filter(|trusted| !is_builtin || trusted.level == Level::Builtin);
        let signers: Vec<_> = trusted().map(TrustedSigner::signer).collect();
        let verified =
            if is_builtin { Verified::signed(unit, &signers) } else { Verified::signed_or_bare(unit, &signers) };
        let verified = verified.map_err(|cause| match cause {
            VerifyError::UnknownSigner(_) => {
                Error::untrusted(cause).hint("get the signer's public key, and run `sealpack trust add ID.pem`")
            }
            _ => Error::untrusted(cause).hint("it was changed after it was signed; get a fresh copy"),
        })?;

        // Arriving as a file must not be a way round a revocation.
        let (unit, key) = (verified.unit(), verified.signer().map(|signer| signer.key));
        for namespace in self.namespaces_of(unit) {
            let log = &self.view(namespace)?.log;
            let is_revoked =
                log.release_by_digest(unit.digest()).is_some_and(|release| log.status(release) == Status::Revoked);
            if is_revoked || key.is_some_and(|key| log.keys().is_revoked(KeyRole::Publisher, &key)) {
                return Err(revoked());
            } else if !unit.is_foreign()
                && key.is_some_and(|key| log.keys().require_active(KeyRole::Publisher, &key).is_err())
            {
                return Err(Error::untrusted(format!(
                    "it is named as a unit of `{namespace}`, whose log does not list its signer"
                )));
            }
        }
        let first_party = trusted().find(|trusted| Some(trusted.key) == key).is_some_and(|trusted| trusted.first_party);
        Ok((verified, first_party))
    }

    fn check_launch(&self, launch: &mcp::Launch) -> Result<()> {
        if launch.irregularity().is_some() {
            self.policy.permits(Forbidden::UnlistedRunners)?;
        }
        launch.endpoint().map_or(Ok(()), |url| host::check(self.context, &self.policy, url))
    }

    /// The anchor must be one that the including level, or a higher one, chose.
    fn served_policy(&self, namespace: &Namespace, level: Level) -> Result<String> {
        if self.trust.anchors.get(namespace).is_none_or(|trusted| trusted.level > level) {
            return Err(Error::untrusted(format!("`{namespace}` is not in the {level} trust list")));
        }
        let view = self.view(namespace)?;
        let digest = view.log.policy().ok_or_else(|| Error::unavailable("its owners have signed none"))?;
        let fetch = || view.read(self.context, &format!("policies/{}", digest.hex()), policy::MAX_SERVED_BYTES);
        String::from_utf8(store::blob(self.context, digest, fetch)?).map_err(Error::invalid)
    }
}

fn verify_release(unit: Unit, view: &View, release: &Release) -> Result<Verified> {
    let (name, log) = (unit.name(), &view.log);
    if (&name.namespace, &name.name, unit.version(), unit.kind())
        != (log.namespace(), &release.name, &release.version, release.kind)
    {
        return Err(Error::untrusted(format!(
            "its content is another unit, the {} {name} {}",
            unit.kind(),
            unit.version()
        )));
    }
    match log.status(release) {
        Status::Revoked => Err(revoked()),
        Status::Unreviewed => Err(Error::untrusted(format!(
            "it lacks the {} reviews that its namespace requires",
            log.reviews_needed(release)
        ))),
        _ => Verified::signed(unit, [&release.signer]).map_err(Error::untrusted),
    }
}

fn revoked() -> Error {
    Error::untrusted("it is revoked").hint("use another version")
}

impl Claim {
    pub fn of(pin: &Pin) -> Self {
        Self { source: pin.source, origin: pin.origin.clone(), digest: pin.digest, log: pin.log }
    }
}

impl Checked {
    /// With the log as it now stands.
    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    pub fn scanned(&self) -> &Scanned {
        &self.scanned
    }

    pub fn unit(&self) -> &Unit {
        self.scanned.unit()
    }

    /// Under its own name.
    pub fn id(&self) -> UnitId {
        UnitId { kind: self.unit().kind(), name: self.unit().name().name.clone() }
    }

    pub fn is_first_party(&self) -> bool {
        self.first_party
    }

    /// Its standing in the log, if it comes from a registry.
    pub fn status(&self) -> Option<Status> {
        self.status
    }

    pub fn blocking(&self) -> &[FindingId] {
        &self.blocking
    }

    /// Why its process needs [`Grant::Runner`].
    pub fn irregularity(&self) -> Option<String> {
        self.unit().about().server.as_ref()?.launch().irregularity()
    }

    /// The grants that a pin of this unit must hold.
    pub fn grants(&self) -> impl Iterator<Item = Grant> {
        let needed = [
            (Grant::Code, self.scanned.report().capabilities.runs_code()),
            (Grant::Unsigned, self.scanned.signer().is_none()),
            (Grant::Runner, self.irregularity().is_some()),
        ];
        needed.into_iter().filter_map(|(grant, is_needed)| is_needed.then_some(grant))
    }
}

impl<'a> Approved<'a> {
    pub fn unit(&self) -> &'a Unit {
        self.unit
    }

    pub fn pin(&self) -> &'a Pin {
        self.pin
    }
}

impl Needs {
    pub fn is_empty(&self) -> bool {
        !self.approval && self.grants.is_empty() && self.waivers.is_empty()
    }
}
