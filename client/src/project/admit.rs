//! From checked units to pins: the state machine that `install`, `update` and `approve` share.
//!
//! A unit with every decision that it needs becomes `trusted` and is rendered. Any other goes to the jail, as `scanned`
//! or `quarantined`, and whatever version was approved before stays live.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use sealpack_core::log::Status;
use sealpack_core::unit::skill;
use sealpack_core::{Kind, UnitName};

use super::commit::{Commit, State};
use super::{Admission, Decision, Outcome, Project, Review, WaiverRequest, developer_mode, sync};
use crate::error::RENAME;
use crate::gate::{Checked, Gate};
use crate::policy::Forbidden;
use crate::render::{Before, Plan, Renderer};
use crate::stored::audit::Row;
use crate::stored::disk;
use crate::stored::manifest::{Grant, Pin, Source, TrustState, UnitId, Waiver};
use crate::{Error, Result};

pub(super) struct Candidate {
    pub checked: Checked,
    pub pin: Pin,
    /// The user's own folders and settings files whose copy of it is to be set aside.
    pub replaces: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Batch {
    /// No unit is rendered unless all are.
    Together,
    Apart,
    /// Nothing is written.
    DryRun,
}

struct Proposal {
    checked: Checked,
    pin: Pin,
    review: Review,
}

impl Project {
    /// A pin with no decision in it yet.
    pub(super) fn candidate(&self, checked: Checked, name: Option<&UnitName>) -> Result<Candidate> {
        let (unit, claim, own) = (checked.unit(), checked.claim(), checked.id());
        if own.kind.has_own_identity() && name.is_some_and(|name| *name != own.name) {
            return Err(Error::invalid(format!(
                "`{own}` cannot be renamed: its host goes by the id in `{}`",
                own.kind.marker()
            )));
        }
        let id = UnitId { name: name.unwrap_or(&own.name).clone(), ..own };
        let renamed = unit.files().get(skill::FILE).filter(|_| id.kind == Kind::Skill && id.name != unit.name().name);
        let name_line =
            renamed.map(|file| skill::name_line(file.bytes())).transpose().map_err(Error::invalid)?.flatten();
        let pin = Pin {
            kind: id.kind,
            id,
            version: unit.version().clone(),
            source: claim.source,
            origin: claim.origin.clone(),
            digest: unit.digest(),
            trust_state: TrustState::Scanned,
            scope: self.scope,
            enabled: true,
            requirement: None,
            upstream: None,
            signer: checked.scanned().signer().cloned(),
            log: claim.log,
            grants: BTreeMap::new(),
            waivers: Vec::new(),
            agents: BTreeSet::new(),
            name_line: name_line.map(str::to_owned),
        };
        Ok(Candidate { checked, pin, replaces: Vec::new() })
    }

    pub(super) fn admit(
        &self,
        gate: &Gate,
        state: &State,
        mut commit: Commit,
        candidates: &[Candidate],
        decision: &Decision,
        batch: Batch,
    ) -> Result<Admission> {
        check_batch(candidates, decision)?;
        let mut decision = decision.clone();
        if developer_mode(&self.context) && gate.policy.permits(Forbidden::DeveloperMode).is_ok() {
            decision.grants.insert(Grant::Unsigned);
        }
        let propose =
            |candidate: &Candidate| self.propose(gate, state, candidate, &decision).map_err(failed(&candidate.pin));
        let mut proposals = Error::gather(candidates.iter().map(propose))?;
        if batch == Batch::Together && proposals.iter().any(Proposal::waits) {
            proposals
                .iter_mut()
                .filter(|proposal| proposal.review.outcome != Outcome::Unchanged)
                .for_each(Proposal::hold);
        }

        let mut renderer = Renderer::new(self, &state.ledger, &state.manifest, &commit.manifest)?;
        let replaced: Vec<_> = candidates.iter().map(|new| (&new.pin.id, new.displaces(state))).collect();
        renderer.replaced = replaced.iter().map(|(id, paths)| (*id, &paths[..])).collect();
        let plan = |proposal: &Proposal| self.plan(gate, &renderer, state, proposal).map_err(failed(&proposal.pin));
        commit.plans.extend(Error::gather(proposals.iter().map(plan))?.into_iter().flatten());
        let mut notes = renderer.notes.clone();
        let deprecated = proposals.iter().filter(|proposal| proposal.review.status == Some(Status::Deprecated));
        notes.extend(deprecated.map(|Proposal { pin, .. }| format!("{} {} is deprecated", pin.origin, pin.version)));
        if batch != Batch::DryRun {
            notes.extend(self.conclude(gate, state, commit, &proposals)?);
        }
        Ok(Admission { units: proposals.into_iter().map(|proposal| proposal.review).collect(), notes, refusal: None })
    }

    /// Lays earlier decisions, what first-party trust implies, and the new decision over a candidate's pin.
    fn propose(&self, gate: &Gate, state: &State, candidate: &Candidate, decision: &Decision) -> Result<Proposal> {
        let (checked, mut pin) = (candidate.checked.clone(), candidate.pin.clone());
        let old = state.manifest.pins.get(&pin.id);
        if let Some(old) = old.filter(|old| (old.source, &old.origin) != (pin.source, &pin.origin)) {
            return Err(Error::conflict(format!(
                "`{}` is already installed from {} ({})",
                old.id, old.origin, old.source
            ))
            .hint(format!("give this one another name with {RENAME}, or remove the other")));
        }
        let (same, former) = (old.filter(|old| old.digest == pin.digest), old.filter(|old| old.digest != pin.digest));
        let former = former.filter(|former| former.was_approved());
        let change = former.map(|former| self.change(gate, former, &checked));
        let is_automatic = checked.is_first_party()
            && change
                .as_ref()
                .is_none_or(|change| change.compared && change.gained.is_empty() && change.widened.is_empty());

        let inherits = |grant: Grant| {
            same.is_some_and(|same| same.has(grant)) || (is_automatic && former.is_some_and(|former| former.has(grant)))
        };
        let granted: Vec<_> = checked
            .grants()
            .filter(|grant| pin.has(*grant) || inherits(*grant) || decision.grants.contains(grant))
            .collect();
        pin.grants = granted.into_iter().map(|grant| (grant, pin.digest)).collect();
        let asked = decision.waivers.iter().filter(|asked| checked.blocking().contains(&asked.finding));
        let asked = asked.map(|WaiverRequest { finding, reason, expires }| Waiver {
            finding: finding.clone(),
            digest: pin.digest,
            reason: reason.clone(),
            expires: *expires,
        });
        let waivers = same.iter().flat_map(|same| same.waivers.clone()).chain(pin.waivers.clone()).chain(asked);
        pin.waivers =
            waivers.map(|waiver| (waiver.finding.clone(), waiver)).collect::<BTreeMap<_, _>>().into_values().collect();
        let was_trusted = same.is_some_and(|same| same.trust_state == TrustState::Trusted);
        if checked.status() == Some(Status::Yanked) && !was_trusted {
            return Err(
                Error::untrusted(format!("{} is yanked", pin.version)).hint("reject it, and use another version")
            );
        }
        pin.trust_state =
            if decision.approve || is_automatic || was_trusted { TrustState::Trusted } else { TrustState::Scanned };
        // The head in a pin is the one that it was first made at, so that installing again changes nothing.
        pin.log = same
            .and_then(|same| same.log)
            .filter(|old| pin.log.is_some_and(|new| new.fingerprint == old.fingerprint))
            .or(pin.log);

        let needs = gate.needs(&checked, &pin)?;
        let outcome = match former {
            _ if same == Some(&pin) => Outcome::Unchanged,
            Some(_) => Outcome::Updated,
            None => Outcome::Installed,
        };
        let mut proposal = Proposal { review: Review::new(&checked, &pin, needs, change, outcome), checked, pin };
        if !proposal.review.needs.is_empty() {
            proposal.hold();
        }
        Ok(proposal)
    }

    /// A unit that waits has no plan, but is refused now if it could never be rendered.
    fn plan(&self, gate: &Gate, renderer: &Renderer, state: &State, proposal: &Proposal) -> Result<Option<Plan>> {
        let Proposal { checked, pin, .. } = proposal;
        let (old, copies) = (state.manifest.pins.get(&pin.id), renderer.observe(&pin.id)?);
        let before = Before { id: &pin.id, pin: old, copies: &copies, unit: &|| self.pinned_unit(Some(gate), old?) };
        match proposal.review.outcome {
            Outcome::Quarantined => Ok(None),
            Outcome::Waiting => renderer.check_room(&before, pin, checked.unit()).map(|()| None),
            _ => renderer.plan(&before, pin.enabled.then(|| gate.approve(checked, pin)).transpose()?).map(Some),
        }
    }

    fn conclude(&self, gate: &Gate, state: &State, mut commit: Commit, proposals: &[Proposal]) -> Result<Vec<String>> {
        let (jail, is_refused) = (self.jail(), proposals.iter().any(|proposal| proposal.review.is_refused()));
        let (waiting, admitted): (Vec<_>, Vec<_>) = proposals.iter().partition(|proposal| proposal.waits());
        disk::sweep(&jail.folder)?;
        Error::gather(self.context.each("Jailing", &waiting, |proposal| jail.keep(proposal.checked.unit().files())))?;

        let mut pinned = Vec::new();
        for proposal @ Proposal { checked, pin, review } in proposals {
            let old = state.manifest.pins.get(&pin.id);
            commit.rows.extend(self.rows(old, pin, review.outcome));
            commit.ledger.met.extend(sync::decisions(pin));
            // A newcomer that only lacks approval is listed, so that a teammate can give it.
            let is_newcomer = old.is_none_or(|old| old.trust_state == TrustState::Scanned);
            if !proposal.waits() || (is_newcomer && !is_refused) {
                commit.manifest.pins.insert(pin.id.clone(), pin.clone());
                let is_missing = pin.source.is_vendored() && self.vendor().files(pin.digest).is_none();
                commit.vendor.extend(is_missing.then(|| checked.unit().files().clone()));
                pinned.push(pin);
            }
        }
        waiting.iter().try_for_each(|proposal| jail.record(&proposal.pin, &commit.manifest))?;
        let mut notes = self.share_trust(gate, &pinned, &mut commit)?;
        notes.extend(self.commit(state, commit)?);
        for Proposal { pin, .. } in admitted.into_iter().filter(|_| jail.folder.exists()) {
            jail.forget(&pin.id).and_then(|()| disk::remove(&jail.path(pin.digest)))?;
        }
        Ok(notes)
    }

    fn rows(&self, old: Option<&Pin>, pin: &Pin, outcome: Outcome) -> Vec<Row> {
        let row = |action| Row::about(&self.context, action, pin);
        let mut rows = vec![match outcome {
            Outcome::Unchanged => return Vec::new(),
            Outcome::Waiting => return vec![row("hold")],
            Outcome::Quarantined => return vec![row("quarantine")],
            Outcome::Installed => row("install"),
            Outcome::Updated => row("update"),
        }];
        let old = old.filter(|old| old.digest == pin.digest && old.trust_state == TrustState::Trusted);
        rows.extend(old.is_none().then(|| row("approve")));
        let grants = pin.grants.keys().filter(|grant| old.is_none_or(|old| !old.has(**grant)));
        rows.extend(grants.map(|grant| row("grant").detail(format!("{} {grant}", pin.origin))));
        let waivers = pin.waivers.iter().filter(|waiver| old.is_none_or(|old| !old.waivers.contains(waiver)));
        rows.extend(
            waivers.map(|waiver| row("waive").detail(format!("{} {}: {}", pin.origin, waiver.finding, waiver.reason))),
        );
        rows
    }
}

impl Candidate {
    /// What is set aside, not deleted. Files that were imported from the disk may hold edits that their source never had.
    fn displaces(&self, state: &State) -> Vec<PathBuf> {
        let old = state
            .manifest
            .pins
            .get(&self.pin.id)
            .filter(|old| old.source == Source::Git && old.digest != self.pin.digest);
        let imported = old.filter(|old| old.upstream.as_ref().is_some_and(|upstream| upstream.commit.is_none()));
        let rendered = imported.and_then(|old| state.ledger.units.get(&old.id)?.folders.keys().next());
        self.replaces.iter().chain(rendered).cloned().collect()
    }
}

impl Proposal {
    fn waits(&self) -> bool {
        matches!(self.review.outcome, Outcome::Waiting | Outcome::Quarantined)
    }

    fn hold(&mut self) {
        (self.pin.trust_state, self.review.outcome) = match self.review.needs.waivers[..] {
            [] => (TrustState::Scanned, Outcome::Waiting),
            _ => (TrustState::Quarantined, Outcome::Quarantined),
        };
        self.review.trust_state = self.pin.trust_state;
    }
}

fn check_batch(candidates: &[Candidate], decision: &Decision) -> Result<()> {
    let mut origins = BTreeMap::new();
    for Candidate { pin, .. } in candidates {
        let folder = pin.upstream.as_ref().map(|upstream| &upstream.path).filter(|path| !path.is_empty());
        let origin = folder.map_or(pin.origin.clone(), |folder| format!("`{folder}` of {}", pin.origin));
        if let Some(other) = origins.insert(&pin.id, origin.clone()) {
            let how = if pin.source == Source::Git {
                "by ending the address in `#:PATH`"
            } else {
                &format!("and name it with {RENAME}")
            };
            return Err(Error::conflict(format!("{other} and {origin} would both be `{}`", pin.id))
                .hint(format!("install one of them by itself, {how}")));
        }
    }
    let is_found = |id| candidates.iter().any(|candidate| candidate.checked.blocking().contains(id));
    match decision.waivers.iter().find(|waiver| !is_found(&waiver.finding) || waiver.reason.trim().is_empty()) {
        Some(waiver) if is_found(&waiver.finding) => Err(Error::invalid("a waiver needs a reason")),
        Some(waiver) => Err(Error::invalid(format!("there is no blocking finding `{}`", waiver.finding))
            .hint("`sealpack show` lists them")),
        None => Ok(()),
    }
}

pub(super) fn failed(pin: &Pin) -> impl Fn(Error) -> Error {
    move |error| error.during(format!("cannot use `{}`", pin.origin))
}
