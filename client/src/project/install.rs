//! How a unit reaches [`Project::admit`] when it is newly asked for, or approved from the jail.

use std::collections::BTreeSet;

use sealpack_core::{Digest, UnitName};

use super::admit::{Batch, Candidate, failed};
use super::commit::{Commit, State};
use super::{Admission, Decision, Project};
use crate::gate::{Checked, Claim, Gate};
use crate::render::Copies;
use crate::source::{Offer, Spec};
use crate::stored::manifest::{Pin, TrustState};
use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct InstallRequest {
    /// The name to install a single unit under.
    pub rename: Option<UnitName>,
    /// If any, the only units to take from a source that has several.
    pub only: Vec<UnitName>,
    /// If any, the only agents that get the units.
    pub agents: Vec<String>,
    pub decision: Decision,
    /// Review the units, and write nothing.
    pub dry_run: bool,
}

impl Project {
    /// Installs all of the units or none.
    pub fn install(&self, gate: &Gate, specs: &[Spec], request: &InstallRequest) -> Result<Admission> {
        let offers = self
            .context
            .each("Resolving", specs, |spec| spec.offers_for(gate, &self.root, request.rename.as_ref(), &request.only));
        let offers = self.audited("install", Error::gather(offers))?;
        self.install_offers(gate, chosen(offers.into_iter().flatten().collect(), &request.only)?, request)
    }

    pub fn install_offers(&self, gate: &Gate, mut offers: Vec<Offer>, request: &InstallRequest) -> Result<Admission> {
        let mut seen = BTreeSet::new();
        offers.retain(|offer| seen.insert((offer.claim.origin.clone(), offer.claim.digest)));
        if request.rename.is_some() && offers.len() > 1 {
            return Err(Error::invalid(format!("a new name is for one unit, but {} were asked for", offers.len())));
        }
        let agents = self.agent_ids(&request.agents)?;
        // Downloads happen before the lock is taken, so that commands on one project wait for each other only briefly.
        let checked = Error::gather(self.context.each("Checking", &offers, |offer| self.check_offer(gate, offer)));
        let admitted = checked.and_then(|checked| {
            let state = if request.dry_run { self.read()? } else { self.lock()? };
            check_heads(gate, &state)?;
            let commit = self.begin_with_agents(&state, &agents)?;
            let candidate = |(checked, offer): (Checked, &Offer)| {
                let new = self.candidate(checked, request.rename.as_ref())?;
                let earlier = state.manifest.pins.get(&new.pin.id).map(|old| &old.agents).filter(|_| agents.is_empty());
                let agents = if state.has_manifest { earlier.unwrap_or(&agents).clone() } else { BTreeSet::new() };
                Ok(Candidate { pin: Pin { agents, ..offer.mark(new.pin) }, ..new })
            };
            let candidates = Error::gather(checked.into_iter().zip(&offers).map(candidate))?;
            let batch = if request.dry_run { Batch::DryRun } else { Batch::Together };
            self.admit(gate, &state, commit, &candidates, &request.decision, batch)
        });
        let mut admission = self.audited("install", admitted)?;
        admission.notes.splice(..0, offers.into_iter().flat_map(|offer| offer.notes));
        admission.notes.dedup();
        Ok(admission)
    }

    /// Decides on units that wait; with no names, on all that are not quarantined. If `digests` are given, each unit
    /// must still have one of them, so that a person approves exactly what they were shown.
    pub fn approve(&self, names: &[String], digests: &[Digest], decision: &Decision) -> Result<Admission> {
        let (state, gate) = (self.lock_existing()?, self.gate()?);
        let pins = self.undecided(&state, names)?;
        if let Some(pin) = pins.iter().find(|pin| !digests.is_empty() && !digests.contains(&pin.digest)) {
            return Err(Error::conflict(format!(
                "`{}` has changed since it was shown: its digest is now {}",
                pin.id, pin.digest
            ))
            .hint("review it again"));
        }
        let candidate = |pin: &Pin| {
            let new = self.follow(pin, self.check_waiting(&gate, pin)?)?;
            Ok(Candidate { pin: Pin { grants: pin.grants.clone(), waivers: pin.waivers.clone(), ..new.pin }, ..new })
        };
        let candidates = Error::gather(self.context.each("Checking", &pins, |pin| candidate(pin).map_err(failed(pin))));
        let admitted = candidates.and_then(|candidates| {
            let commit = self.begin_with_agents(&state, &BTreeSet::new())?;
            self.admit(
                &gate,
                &state,
                commit,
                &candidates,
                &Decision { approve: true, ..decision.clone() },
                Batch::Together,
            )
        });
        self.audited("approve", admitted)
    }

    /// For each name the version that waits, or else the pinned one. With no names, all that waits unblocked.
    pub(super) fn undecided(&self, state: &State, names: &[String]) -> Result<Vec<Pin>> {
        let waiting = self.jail().waiting(state)?;
        if names.is_empty() {
            return Ok(waiting.into_values().filter(|pin| pin.trust_state != TrustState::Quarantined).collect());
        }
        let ids = self.select(names, waiting.values().chain(state.manifest.pins.values()))?;
        Ok(ids.iter().filter_map(|id| waiting.get(id).or(state.manifest.pins.get(id))).cloned().collect())
    }

    /// From the jail if it is there, since that is what a reviewer read.
    pub(super) fn check_waiting(&self, gate: &Gate, pin: &Pin) -> Result<Checked> {
        match self.jail().unverified_files(pin.digest)? {
            Some(files) => gate.check(&Claim::of(pin), files),
            None => Ok(self.check_pin(gate, pin, &Copies::new())?.0),
        }
    }

    /// A candidate that keeps `pin`'s name and settings, and none of its decisions.
    pub(super) fn follow(&self, pin: &Pin, checked: Checked) -> Result<Candidate> {
        let new = self.candidate(checked, Some(&pin.id.name))?;
        let Pin { requirement, upstream, agents, enabled, .. } = pin.clone();
        Ok(Candidate { pin: Pin { requirement, upstream, agents, enabled, ..new.pin }, ..new })
    }

    /// An upload that the gate refuses is kept for audit.
    fn check_offer(&self, gate: &Gate, offer: &Offer) -> Result<Checked> {
        offer.check(gate).map_err(|error| {
            if let Some(files) = offer.unverified_files.as_ref().filter(|_| error.is_refusal() && self.exists()) {
                let _ = self.lock().and_then(|_state| self.jail().keep(files));
            }
            let folder = offer.upstream.iter().map(|upstream| &upstream.path).find(|path| !path.is_empty());
            let folder = folder.map(|folder| format!("`{folder}` of ")).unwrap_or_default();
            error.during(format!("cannot install {folder}`{}`", offer.claim.origin))
        })
    }

    /// The first install also starts the manifest, for the agents that are asked for or else detected.
    pub(super) fn begin_with_agents(&self, state: &State, asked: &BTreeSet<String>) -> Result<Commit> {
        let mut commit = state.begin();
        if !state.has_manifest {
            commit.manifest.agents = if asked.is_empty() { self.detect_agents()? } else { asked.clone() };
        } else if let Some(id) = asked.difference(&state.manifest.agents).next() {
            return Err(Error::invalid(format!("`{id}` is not one of the manifest's agents"))
                .hint(format!("run `sealpack agent add {id}`")));
        }
        Ok(commit)
    }

    /// Turns aliases into ids.
    pub(super) fn agent_ids(&self, names: &[String]) -> Result<BTreeSet<String>> {
        names.iter().map(|name| Ok(self.context.agents()?.get(name)?.id.clone())).collect()
    }
}

/// The offers that have one of the names in `only`, each of which must be there; with no names, all.
fn chosen(mut offers: Vec<Offer>, only: &[UnitName]) -> Result<Vec<Offer>> {
    offers.retain(|offer| only.is_empty() || only.contains(&offer.name));
    match only.iter().find(|name| offers.iter().all(|offer| offer.name != **name)) {
        Some(name) => Err(Error::not_found(format!("there is no unit `{name}` among those asked for"))
            .hint("`--dry-run` without `--only` lists them")),
        None => Ok(offers),
    }
}

/// Compares each log that was just read with the heads in teammates' pins.
fn check_heads(gate: &Gate, state: &State) -> Result<()> {
    let read: BTreeSet<_> = gate.views().map(|view| view.log.fingerprint()).collect();
    let mut pins =
        state.manifest.pins.values().filter(|pin| pin.log.is_some_and(|log| read.contains(&log.fingerprint)));
    pins.try_for_each(|pin| gate.view_of(&Claim::of(pin)).map(drop).map_err(failed(pin)))
}
