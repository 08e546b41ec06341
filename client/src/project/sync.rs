//! Compares the disk with the manifest, taking every active unit through the gate. `sync` mends what `doctor` reports.

use std::collections::BTreeSet;

use sealpack_core::Files;
use sealpack_core::log::Status;
use serde::Serialize;

use super::Project;
use super::admit::failed;
use super::commit::{Commit, State};
use crate::gate::{Claim, Gate};
use crate::render::{Before, Drift, DriftKind, Plan, Renderer};
use crate::stored::audit::Row;
use crate::stored::document::Age;
use crate::stored::manifest::{Manifest, Pin, Scope, Source, TrustState, UnitId};
use crate::stored::trust::{Level, describe};
use crate::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Synced {
    /// How many units are active.
    pub active: usize,
    /// What was mended.
    pub changes: Vec<Drift>,
    /// Deactivated because their release or its key was revoked.
    pub revoked: Vec<UnitId>,
    pub notes: Vec<String>,
    /// Why some units could not be put in place. Then none was added; only what was wrong was taken away or replaced.
    #[serde(skip)]
    pub failure: Option<Error>,
}

/// One unit's examination.
pub(super) struct Verdict {
    pub id: UnitId,
    /// `None` if it must be left as it is, because it could not be judged.
    pub plan: Option<Plan>,
    pub status: Option<Status>,
    pub failure: Option<Error>,
    /// Present if its archive in `vendor` is missing or damaged.
    pub vendor: Option<Files>,
}

impl Project {
    /// Makes the disk match the manifest, and never moves a pin. With `force`, what has a unit's name is set aside.
    pub fn sync(&self, force: bool) -> Result<Synced> {
        let state = self.lock_existing()?;
        let mut synced = self.sync_to(&state, state.begin(), force)?;
        drop(state);
        if !self.revoked_of_user(&mut synced.notes).is_empty() {
            let users = Self::user(&self.context).sync(false)?;
            synced.changes.extend(users.changes);
            synced.revoked.extend(users.revoked);
            synced.notes.extend(users.notes);
            synced.failure = synced.failure.or(users.failure);
        }
        Ok(synced)
    }

    /// The user's own units load in every project, so a revocation of one is every project's business.
    pub(super) fn revoked_of_user(&self, notes: &mut Vec<String>) -> Vec<UnitId> {
        let user = Self::user(&self.context);
        let revoked = || {
            let (state, gate) = (user.read()?, user.gate()?);
            let is_revoked = |pin: &Pin| Ok((status(&gate, pin)? == Some(Status::Revoked)).then(|| pin.id.clone()));
            Ok(state.manifest.pins.into_values().filter(Pin::is_active).map(|pin| is_revoked(&pin)).collect::<Vec<_>>())
        };
        let all =
            if self.scope == Scope::Project && user.manifest_path().exists() { revoked() } else { Ok(Vec::new()) };
        let all: Vec<Result<_>> = all.unwrap_or_else(|error| vec![Err(error)]);
        let failure = all.iter().find_map(|each| each.as_ref().err());
        notes.extend(failure.map(|error| format!("the user's own units could not be checked: {error}")));
        all.into_iter().flatten().flatten().collect()
    }

    /// Commits a manifest that differs from the present one at most in its agents.
    pub(super) fn sync_to(&self, state: &State, mut commit: Commit, force: bool) -> Result<Synced> {
        let gate = self.gate()?;
        let mut renderer = Renderer::new(self, &state.ledger, &state.manifest, &commit.manifest)?;
        renderer.force = force;
        renderer.sweep()?;
        let verdicts = self.examine(&gate, &mut renderer, state)?;
        let conflicts = verdicts.iter().flat_map(|verdict| &verdict.plan).map(|plan| {
            plan.check_conflicts()
                .map_err(|error| error.hint("rename yours, or have `sealpack sync --force` set it aside"))
        });
        let failures = verdicts.iter().flat_map(|verdict| verdict.failure.clone()).map(Err);
        let failure = self.audited("sync", Error::gather(failures.chain(conflicts))).err();
        // Once an agent is dropped, nothing says where to look for what a failure left behind.
        let drops_agent = !state.manifest.agents.is_subset(&commit.manifest.agents);
        if let Some(failure) = failure.clone().filter(|_| drops_agent) {
            return Err(failure);
        }

        let mut synced = Synced { notes: renderer.notes.clone(), failure, ..Synced::default() };
        verdicts.into_iter().for_each(|verdict| self.follow_verdict(verdict, state, &mut commit, &mut synced));
        synced.active = commit.manifest.pins.values().filter(|pin| pin.is_active()).count();
        synced.notes.extend(self.unlink_refused(&gate, &mut commit)?);
        synced.notes.extend(self.knowledge(&gate));
        synced.notes.extend(acquaint(&gate, &commit.manifest, &mut commit.ledger.met));
        synced.notes.extend(self.idle_overlays(&commit.manifest)?);
        let mut edits = self.settings_for(&commit)?;
        if let Err(error) = edits.hooks {
            if drops_agent && commit.plans.iter().any(Plan::adds) {
                return Err(error);
            }
            self.do_without_hooks(&mut commit, &mut synced);
            synced.failure.get_or_insert(error);
            edits = self.settings_for(&commit)?;
        }
        synced.changes.extend(edits.hooks.iter().flatten().cloned());
        synced.notes.extend(self.carry_out(state, commit, edits)?);
        Ok(synced)
    }

    /// Adds no unit. What is wrong is still replaced or, since nothing is rendered without its hook, taken away.
    fn do_without_hooks(&self, commit: &mut Commit, synced: &mut Synced) {
        let adding: Vec<_> = commit.plans.extract_if(.., |plan| plan.adds()).collect();
        let ids: BTreeSet<_> = adding.iter().map(|plan| plan.id.to_string()).collect();
        synced.changes.retain(|drift| !ids.contains(&drift.unit.to_string()));
        commit.rows.retain(|row| row.unit.as_ref().is_none_or(|unit| !ids.contains(unit)));
        for mut plan in adding.into_iter().filter_map(Plan::salvage) {
            let action = if plan.needs_hook(self) {
                plan.withdraw(self);
                "deactivate"
            } else {
                "repair"
            };
            commit.rows.extend(commit.manifest.pins.get(&plan.id).map(|pin| Row::about(&self.context, action, pin)));
            synced.changes.extend(plan.drift.clone());
            commit.plans.push(plan);
        }
    }

    fn follow_verdict(&self, verdict: Verdict, state: &State, commit: &mut Commit, synced: &mut Synced) {
        let Verdict { id, plan, status, vendor, failure: fault } = verdict;
        let is_barred = fault.is_some() && plan.as_ref().is_some_and(|plan| plan.rendered.is_empty());
        commit.ledger.barred.extend(is_barred.then(|| id.clone()));
        let pin = commit.manifest.pins.get_mut(&id);
        let row = |action| match state.manifest.pins.get(&id) {
            Some(pin) => Row::about(&self.context, action, pin),
            None => Row { unit: Some(id.to_string()), ..Row::new(&self.context, action, "not in the manifest") },
        };
        match (pin, status) {
            (Some(pin), Some(Status::Revoked)) if pin.trust_state != TrustState::Revoked => {
                pin.trust_state = TrustState::Revoked;
                commit.rows.push(row("revoke"));
                synced.revoked.push(id.clone());
            }
            (Some(pin), Some(status @ (Status::Deprecated | Status::Yanked))) => {
                synced
                    .notes
                    .push(format!("{} {} is {status}; see `sealpack update --dry-run`", pin.origin, pin.version));
            }
            (Some(pin), _) if pin.trust_state == TrustState::Scanned => {
                synced.notes.push(format!("`{id}` is waiting for approval"))
            }
            _ => {}
        }
        let Some(plan) = (if synced.failure.is_some() { plan.and_then(Plan::salvage) } else { plan }) else { return };
        if !plan.is_idle() || vendor.is_some() {
            commit.rows.push(row(if plan.rendered.is_empty() { "deactivate" } else { "repair" }));
        }
        synced.changes.extend(plan.drift.clone());
        commit.vendor.extend(vendor);
        commit.plans.push(plan);
    }

    /// Judges every unit that the manifest pins or that has left something on the disk.
    pub(super) fn examine(&self, gate: &Gate, renderer: &mut Renderer, state: &State) -> Result<Vec<Verdict>> {
        let known = state.manifest.pins.keys().chain(state.ledger.units.keys()).cloned();
        let ids: BTreeSet<_> = renderer.find_orphans()?.into_iter().chain(known).collect();
        Ok(self.context.each("Checking", &Vec::from_iter(ids), |id| {
            let mut verdict = Verdict { id: id.clone(), plan: None, status: None, failure: None, vendor: None };
            let pin = state.manifest.pins.get(id);
            let failure = self.judge(gate, renderer, pin, &mut verdict).err().or(verdict.failure.take());
            let failure = failure.or(verdict.plan.as_mut().and_then(|plan| plan.obstacle.take()));
            Verdict { failure: failure.map(|error| pin.map_or(error.clone(), |pin| failed(pin)(error))), ..verdict }
        }))
    }

    /// Offline, how old what is known about each namespace is.
    pub(super) fn knowledge(&self, gate: &Gate) -> Vec<String> {
        let age = |time| Age::roughly(self.context.unix_seconds().saturating_sub(time));
        let views = gate.views().filter(|_| self.context.offline);
        views
            .map(|view| {
                format!(
                    "offline: what is known of `{}` is {} old; a later revocation would be missed",
                    view.log.namespace(),
                    age(view.head.time())
                )
            })
            .collect()
    }

    /// An error leaves the unit as it is. A refusal goes into the verdict, with a plan that deactivates the unit.
    fn judge(&self, gate: &Gate, renderer: &Renderer, pin: Option<&Pin>, verdict: &mut Verdict) -> Result<()> {
        let id = verdict.id.clone();
        let copies = renderer.observe(&id)?;
        let before = Before { id: &id, pin, copies: &copies, unit: &|| self.pinned_unit(Some(gate), pin?) };
        let active = pin.filter(|pin| pin.is_active());
        verdict.status = active.map(|pin| status(gate, pin)).transpose()?.flatten();
        if let Some(pin) = active.filter(|_| verdict.status != Some(Status::Revoked)) {
            gate.policy.require_complete()?;
            let planned = self.check_pin(gate, pin, &copies).and_then(|(checked, needs_vendoring)| {
                let approved = gate.approve(&checked, pin)?;
                self.overlay(&id)?;
                verdict.vendor = needs_vendoring.then(|| checked.unit().files().clone());
                Ok(renderer.plan(&before, Some(approved)))
            });
            match planned {
                Ok(plan) => {
                    let plan = verdict.plan.insert(plan?);
                    let path = Some(self.shown(&self.vendor().path(pin.digest)));
                    let missing =
                        Drift { path, ..Drift::of(&id, DriftKind::Missing, "its archive is missing or changed") };
                    plan.drift.extend(verdict.vendor.is_some().then_some(missing));
                    return Ok(());
                }
                Err(error) if error.is_refusal() => verdict.failure = Some(error),
                Err(error) => return Err(error),
            }
        }
        // An active unit that gets this far is revoked or refused.
        verdict.plan = Some(if active.is_some() { renderer.bar(&before)? } else { renderer.plan(&before, None)? });
        Ok(())
    }
}

/// A pin's standing in its log. A log that cannot be read or believed says nothing against the unit, so that is an
/// error here; a missing anchor or release does, and is left for the gate to refuse.
fn status(gate: &Gate, pin: &Pin) -> Result<Option<Status>> {
    let anchor = pin.full_name().and_then(|name| gate.trust.anchors.get(&name.namespace));
    let is_anchored =
        anchor.is_some_and(|trusted| pin.log.is_none_or(|log| log.fingerprint == trusted.anchor.fingerprint));
    if pin.source != Source::Registry || !is_anchored {
        return Ok(None);
    }
    let log = &gate.view_of(&Claim::of(pin))?.log;
    Ok(log.release_by_digest(pin.digest).map(|release| log.status(release)))
}

/// Tells the user, once, of what others have decided for this project.
fn acquaint(gate: &Gate, manifest: &Manifest, met: &mut BTreeSet<String>) -> Vec<String> {
    let anchors = gate.trust.anchors.values().filter(|trusted| trusted.level == Level::Project);
    let signers = gate.trust.signers.iter().filter(|trusted| trusted.level == Level::Project);
    let trusted = (anchors.map(|trusted| describe(&trusted.anchor, trusted.first_party)))
        .chain(signers.map(|trusted| describe(&trusted.signer(), trusted.first_party)));
    let trusted = trusted.map(|what| format!("the project trusts {what}"));
    let all: BTreeSet<_> = trusted.chain(manifest.pins.values().flat_map(decisions)).collect();
    all.into_iter().filter(|fact| met.insert(fact.clone())).collect()
}

/// A sentence for each grant and waiver in a pin.
pub(super) fn decisions(pin: &Pin) -> impl Iterator<Item = String> {
    let grants = pin.grants.iter().map(|(grant, digest)| format!("`{}` has the grant `{grant}` at {digest}", pin.id));
    let waivers = pin.waivers.iter().map(|waiver| {
        format!("`{}` has a waiver for {} at {}: {}", pin.id, waiver.finding, waiver.digest, waiver.reason)
    });
    grants.chain(waivers)
}
