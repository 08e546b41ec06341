//! What a person is shown about a unit before, or after, deciding on it.

use sealpack_core::boundary::Boundary;
use sealpack_core::diff::{self, FileDiff, UnitDiff};
use sealpack_core::log::Status;
use sealpack_core::scan::{self, Capabilities, Finding};
use sealpack_core::{Digest, Kind, Signer, Unit};
use semver::Version;
use serde::Serialize;

use super::Project;
use crate::gate::{Checked, Claim, Gate, Needs};
use crate::stored::manifest::{Pin, Source, TrustState, UnitId, words};
use crate::stored::store;
use crate::{Result, render, source};

#[derive(Clone, Debug, Serialize)]
pub struct Review {
    pub id: UnitId,
    pub kind: Kind,
    pub origin: String,
    pub source: Source,
    pub version: Version,
    pub digest: Digest,
    pub description: String,
    pub signer: Option<Signer>,
    pub first_party: bool,
    /// Its standing in the log.
    pub status: Option<Status>,
    pub findings: Vec<Finding>,
    pub capabilities: Capabilities,
    /// Only for the kinds that the guard holds to one.
    pub boundary: Option<Boundary>,
    /// What its pin does not cover, and why it needs a grant that is not obvious.
    pub caveats: Vec<String>,
    /// Against the version that was approved before.
    pub change: Option<Change>,
    pub needs: Needs,
    pub trust_state: TrustState,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub from_version: Version,
    pub from_digest: Digest,
    pub from_signer: Option<Signer>,
    /// False if the former files could not be had, so that everything shows as new.
    pub compared: bool,
    pub gained: Capabilities,
    pub lost: Capabilities,
    /// Each way in which its boundary allows more than it did.
    pub widened: Vec<String>,
    pub files: Vec<FileDiff>,
}

words!(Outcome {
    Installed,
    Updated,
    Unchanged,
    /// Nothing was changed, for lack of a decision on this unit or on another that was asked for with it.
    Waiting,
    Quarantined,
});

impl Review {
    pub(super) fn new(checked: &Checked, pin: &Pin, needs: Needs, change: Option<Change>, outcome: Outcome) -> Self {
        let (unit, report) = (checked.unit(), checked.scanned().report());
        let pins_only_text = "the pin covers this server's description, not the package or service that it names";
        let caveats =
            (unit.kind() == Kind::Mcp).then(|| pins_only_text.to_owned()).into_iter().chain(checked.irregularity());
        Self {
            id: pin.id.clone(),
            kind: unit.kind(),
            origin: pin.origin.clone(),
            source: pin.source,
            version: unit.version().clone(),
            digest: unit.digest(),
            description: unit.about().description.clone(),
            signer: checked.scanned().signer().cloned(),
            first_party: checked.is_first_party(),
            status: checked.status(),
            findings: report.findings.clone(),
            capabilities: report.capabilities.clone(),
            boundary: unit.about().boundary.clone().filter(|_| matches!(unit.kind(), Kind::Skill | Kind::Mcp)),
            caveats: caveats.collect(),
            change,
            needs,
            trust_state: pin.trust_state,
            outcome,
        }
    }
}

impl Project {
    /// How `new` differs from what `old` pins.
    pub(super) fn change(&self, gate: &Gate, old: &Pin, new: &Checked) -> Change {
        let former = self.pinned_unit(Some(gate), old);
        let report =
            former.as_ref().map(|unit| store::report(&self.context, unit.digest(), &|| scan::scan(unit.files())));
        let (before, after) = (report.unwrap_or_default().capabilities, &new.scanned().report().capabilities);
        let UnitDiff { widened, files } = diff::units(former.as_ref(), new.unit());
        Change {
            from_version: old.version.clone(),
            from_digest: old.digest,
            from_signer: old.signer.clone(),
            compared: former.is_some(),
            gained: after.beyond(&before),
            lost: before.beyond(after),
            widened,
            files,
        }
    }

    /// A pin's unit, for comparing with and never for rendering: it may be revoked or blocked by now.
    pub(super) fn pinned_unit(&self, gate: Option<&Gate>, pin: &Pin) -> Option<Unit> {
        let local =
            self.vendor().files(pin.digest).or_else(|| store::Archives::cached(&self.context).files(pin.digest));
        let files = local.or_else(|| source::fetch_unverified(gate?, &Claim::of(pin)).ok());
        Unit::read(files?).ok()
    }

    /// A pin's unit through the gate, from the nearest place that has a good copy. Also says whether `vendor` needs it.
    pub(super) fn check_pin(&self, gate: &Gate, pin: &Pin, copies: &render::Copies) -> Result<(Checked, bool)> {
        let (claim, is_vendored) = (Claim::of(pin), pin.source.is_vendored());
        let vendored = is_vendored.then(|| self.vendor().files(pin.digest)).flatten().map(|files| (files, false));
        let rendered = copies.values().map(|copy| (render::authored(&copy.files, pin), is_vendored));
        let mut failure = None;
        // The digest does not cover `SIGNATURE`, so one copy's failure is not yet the unit's.
        for (files, needs_vendoring) in
            vendored.into_iter().chain(rendered.filter(|(files, _)| files.digest() == pin.digest))
        {
            match gate.check(&claim, files) {
                Ok(checked) => return Ok((checked, needs_vendoring)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        source::fetch_checked(gate, &claim)
            .map(|checked| (checked, is_vendored))
            .map_err(|error| failure.unwrap_or(error))
    }
}
