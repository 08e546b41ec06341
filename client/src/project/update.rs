//! Finds what each pin would move to, and hands that to [`Project::admit`].

use std::collections::BTreeMap;

use sealpack_core::log::Status;
use sealpack_core::wire::Category;

use super::admit::{Batch, Candidate, failed};
use super::commit::State;
use super::{Admission, Decision, Project};
use crate::gate::{Claim, Gate};
use crate::source::{self, Offer, Spec, Wanted};
use crate::stored::manifest::{Pin, Source};
use crate::{Error, Result};

pub(super) enum Successor {
    None,
    /// No version resolves.
    Refused(Error),
    Found(Box<Candidate>),
}

impl Project {
    /// Moves pins to the newest version that each allows. With no names, every pin.
    pub fn update(&self, names: &[String], decision: &Decision, dry_run: bool) -> Result<Admission> {
        let state = self.state_for_update(dry_run)?;
        self.update_pins(&state, &self.named_or_all(&state, names)?, decision, dry_run)
    }

    /// `update`, but never for a pin that follows an address, which whoever wrote the manifest chose.
    pub fn update_from_catalog(&self, names: &[String], dry_run: bool) -> Result<Admission> {
        let state = self.state_for_update(dry_run)?;
        let (left, taken): (Vec<_>, Vec<_>) =
            self.named_or_all(&state, names)?.into_iter().partition(|pin| pin.upstream.is_some());
        let which = match left[..] {
            [] => return self.update_pins(&state, &taken, &Decision::default(), dry_run),
            [pin] => format!("`{}`", pin.id),
            _ => format!("{} units", left.len()),
        };
        let reason = format!("updates of {which} come from a repository or an address, which the Hub does not fetch");
        let advice = "run `sealpack update` on the command line";
        if taken.is_empty() && !names.is_empty() {
            return Err(Error::new(Category::Permission, reason).hint(advice));
        }
        let mut admission = self.update_pins(&state, &taken, &Decision::default(), dry_run)?;
        admission.notes.insert(0, format!("{reason}; {advice}"));
        Ok(admission)
    }

    fn state_for_update(&self, dry_run: bool) -> Result<State> {
        self.require_existing().and_then(|()| if dry_run { self.read() } else { self.lock() })
    }

    fn named_or_all<'a>(&self, state: &'a State, names: &[String]) -> Result<Vec<&'a Pin>> {
        let chosen = self.select(names, state.manifest.pins.values())?;
        Ok(state.manifest.pins.values().filter(|pin| names.is_empty() || chosen.contains(&pin.id)).collect())
    }

    fn update_pins(&self, state: &State, pins: &[&Pin], decision: &Decision, dry_run: bool) -> Result<Admission> {
        let gate = self.gate()?;
        let admitted = self.successors(&gate, pins).and_then(|successors| {
            let (mut candidates, mut notes, mut refusal) = (Vec::new(), Vec::new(), None);
            for (pin, successor) in pins.iter().zip(successors) {
                match successor {
                    Successor::Found(candidate) => candidates.push(*candidate),
                    Successor::Refused(reason)
                        if reason.category == Category::Policy && !dry_run && refusal.is_none() =>
                    {
                        refusal = Some(failed(pin)(reason));
                    }
                    Successor::Refused(reason) => notes.push(format!("`{}` stays as it is: {reason}", pin.id)),
                    Successor::None => {}
                }
            }
            let batch = if dry_run { Batch::DryRun } else { Batch::Apart };
            let admission = self.admit(&gate, state, state.begin(), &candidates, decision, batch)?;
            Ok(Admission { notes: [notes, admission.notes].concat(), refusal, ..admission })
        });
        if dry_run { admitted } else { self.audited("update", admitted) }
    }

    /// What each pin would move to.
    pub(super) fn successors(&self, gate: &Gate, pins: &[&Pin]) -> Result<Vec<Successor>> {
        let (ids, wanted): (Vec<_>, Vec<_>) =
            pins.iter().filter_map(|pin| Some((&pin.id, Wanted::of(pin, &self.root)?))).unzip();
        let current: BTreeMap<_, _> = ids.into_iter().zip(source::current(gate, &self.root, &wanted)).collect();
        let successor = |pin: &&Pin| match current.get(&pin.id) {
            Some(Ok(offer)) => self.successor_at_address(gate, pin, offer),
            Some(Err(error)) if error.category == Category::NotFound => Ok(Successor::Refused(error.clone())),
            Some(Err(error)) => Err(error.clone()),
            None => self.successor_by_name(gate, pin),
        };
        Error::gather(self.context.each("Checking", pins, |pin| match successor(pin) {
            // Policy's word on one unit says nothing against the others.
            Err(error) if error.category == Category::Policy => Ok(Successor::Refused(error)),
            successor => successor.map_err(failed(pin)),
        }))
    }

    fn successor_at_address(&self, gate: &Gate, pin: &Pin, offer: &Offer) -> Result<Successor> {
        if offer.claim.digest == pin.digest {
            return Ok(Successor::None);
        }
        let checked = offer.check(gate)?;
        let (unit, was_signed) = (checked.unit(), pin.signer.is_some());
        let fault = if offer.claim.source != pin.source {
            format!("it is now the release {}; remove it and install that", unit.name())
        } else if unit.kind() != pin.kind {
            format!("it is now a unit of the kind `{}`", unit.kind())
        } else if was_signed && checked.scanned().signer().is_none() {
            "it was signed, and what is there now is not".to_owned()
        } else if was_signed && *unit.version() < pin.version {
            format!("what is there now is the older version {}", unit.version())
        } else {
            let followed = Pin { upstream: offer.upstream.clone(), ..pin.clone() };
            return Ok(Successor::Found(Box::new(self.follow(&followed, checked)?)));
        };
        Ok(Successor::Refused(Error::untrusted(fault)))
    }

    fn successor_by_name(&self, gate: &Gate, pin: &Pin) -> Result<Successor> {
        let Some(name) = pin.full_name().filter(|_| matches!(pin.source, Source::Registry | Source::Builtin)) else {
            return Ok(Successor::None);
        };
        let listed = (pin.source == Source::Registry).then(|| gate.listing(&Claim::of(pin))).transpose()?;
        let is_withdrawn =
            listed.is_some_and(|(view, release)| matches!(view.log.status(release), Status::Yanked | Status::Revoked));
        let spec =
            Spec::Named { namespace: name.namespace, name: Some(name.name), requirement: pin.requirement.clone() };
        let offer = match spec.offers(gate).map(|mut offers| offers.pop()) {
            Ok(Some(offer)) if offer.claim.digest != pin.digest => offer,
            Ok(_) => return Ok(Successor::None),
            Err(error) => return Ok(Successor::Refused(error)),
        };
        let checked = offer.check(gate)?;
        // Only a withdrawn version gives way to a lower one.
        if *checked.unit().version() < pin.version && !is_withdrawn {
            return Ok(Successor::None);
        }
        Ok(Successor::Found(Box::new(self.follow(pin, checked)?)))
    }
}
