//! The views `list`, `show` and `diff`, and approving exactly what was shown.

use std::path::PathBuf;

use sealpack_core::diff::{self, FileDiff};
use sealpack_core::unit::Origin;
use sealpack_core::wire::Category;
use sealpack_core::{Digest, EntryPath, Files, Kind, UnitName};
use serde::Serialize;

use super::admit::failed;
use super::commit::State;
use super::update::Successor;
use super::{Admission, Decision, InstallRequest, Outcome, Project, Review};
use crate::gate::{Checked, Gate};
use crate::render;
use crate::source::{Offer, Spec};
use crate::stored::manifest::{Manifest, Pin, TrustState, UnitId};
use crate::{Error, Result};

/// A pin as `list` shows it, unchecked.
#[derive(Debug, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub pin: Pin,
    pub active: bool,
    /// Another version that waits in the jail.
    pub successor: Option<Pin>,
}

#[derive(Debug, Serialize)]
pub struct Details {
    #[serde(flatten)]
    pub review: Review,
    /// `None` if the unit is not in the manifest.
    pub pin: Option<Pin>,
    /// Where its publisher says that they took it from.
    pub taken_from: Option<Origin>,
    pub files: Vec<FileInfo>,
    /// Where it is rendered, or where it waits.
    pub paths: Vec<String>,
    #[serde(skip)]
    pub content: Files,
}

#[derive(Debug, Serialize)]
pub struct FileInfo {
    pub path: EntryPath,
    pub bytes: usize,
    pub sha256: Digest,
    pub executable: bool,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub id: UnitId,
    /// The version that waits, or that `update` would move to, with its change from the pinned one.
    pub successor: Option<Review>,
    /// What was changed on this disk since rendering.
    pub edits: Vec<Edits>,
}

#[derive(Debug, Serialize)]
pub struct Edits {
    pub folder: String,
    pub files: Vec<FileDiff>,
}

/// Where the unit that a name and a digest mean is.
enum Located {
    Here(Box<Pin>),
    Offered(Box<Offer>),
}

impl Project {
    /// The manifest's pins, and what is only in the jail.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let state = self.read()?;
        let mut waiting = self.jail().waiting(&state)?;
        let mut all: Vec<_> = (state.manifest.pins.into_values())
            .map(|pin| Listed {
                active: pin.is_active() && !state.ledger.barred.contains(&pin.id),
                successor: waiting.remove(&pin.id).filter(|next| next.digest != pin.digest),
                pin,
            })
            .collect();
        all.extend(waiting.into_values().map(|pin| Listed { pin, active: false, successor: None }));
        Ok(all)
    }

    /// Developer mode's links, with the folder that each leads to.
    pub fn links(&self) -> Result<Vec<(UnitId, PathBuf)>> {
        Ok(self
            .read()?
            .ledger
            .links
            .into_iter()
            .map(|(name, link)| (UnitId { kind: Kind::Skill, name }, link.source))
            .collect())
    }

    /// What `approve` would act on if something waits; else the pinned unit; else what `install` would bring.
    pub fn show(&self, name: &str) -> Result<Details> {
        let (state, gate) = (self.read()?, self.gate()?);
        let located = match self.undecided(&state, &[name.to_owned()]).and_then(only) {
            Ok(pin) => Located::Here(Box::new(pin)),
            Err(error) => {
                let offers = Spec::named(name).and_then(|spec| spec.offers(&gate));
                Located::Offered(Box::new(only(
                    offers.map_err(|other| if name.contains('/') { other } else { error })?,
                )?))
            }
        };
        self.details(&gate, &state, located)
    }

    /// The unit of this name and digest and no other, whether it waits, is pinned, or is only in a catalog.
    pub fn show_exactly(&self, name: &str, digest: Digest) -> Result<Details> {
        let (state, gate) = (self.read()?, self.gate()?);
        self.details(&gate, &state, self.locate(&gate, &state, name, digest)?)
    }

    /// Approves what [`Self::show_exactly`] shows. Only a unit that is not here yet can be given another name.
    pub fn approve_exactly(
        &self,
        name: &str,
        digest: Digest,
        rename: Option<UnitName>,
        decision: Decision,
    ) -> Result<Admission> {
        let gate = self.gate()?;
        // The read lock ends with this statement, before approving takes the write lock.
        let located = self.locate(&gate, &self.read()?, name, digest)?;
        match located {
            Located::Here(pin) if rename.as_ref().is_some_and(|name| *name != pin.id.name) => {
                Err(Error::invalid(format!("it is already here as `{}`", pin.id))
                    .hint("reject or remove it, and add it again under the other name"))
            }
            Located::Here(pin) => self.approve(&[pin.id.to_string()], &[digest], &decision),
            Located::Offered(offer) => {
                let request = InstallRequest { rename, decision, ..InstallRequest::default() };
                self.install_offers(&gate, vec![*offer], &request)
            }
        }
    }

    pub(super) fn pin_among<'a>(&self, manifest: &'a Manifest, name: &str) -> Result<&'a Pin> {
        Ok(&manifest.pins[&only(self.select(&[name.to_owned()], manifest.pins.values())?)?])
    }

    fn locate(&self, gate: &Gate, state: &State, name: &str, digest: Digest) -> Result<Located> {
        let waiting = self.jail().waiting(state)?;
        let pins = waiting.values().chain(state.manifest.pins.values());
        let is_meant = |pin: &&Pin| pin.digest == digest && self.select(&[name.to_owned()], [*pin].into_iter()).is_ok();
        if let Some(pin) = pins.clone().find(is_meant) {
            return Ok(Located::Here(Box::new(pin.clone())));
        }
        let changed =
            || Error::conflict("the unit has changed since it was shown").hint("open it again, and review it");
        match Spec::named(name).and_then(|spec| spec.offers(gate)) {
            Ok(offers) => Some(only(offers)?)
                .filter(|offer| offer.claim.digest == digest)
                .map(|offer| Located::Offered(Box::new(offer)))
                .ok_or_else(changed),
            Err(error) if name.contains('/') => Err(error),
            Err(_) => {
                let absent = self.select(&[name.to_owned()], pins).err();
                Err(absent.filter(|error| error.category == Category::NotFound).unwrap_or_else(changed))
            }
        }
    }

    fn details(&self, gate: &Gate, state: &State, located: Located) -> Result<Details> {
        let (checked, pin) = &match located {
            Located::Here(pin) => (self.check_waiting(gate, &pin).map_err(failed(&pin))?, *pin),
            Located::Offered(offer) => self.candidate(offer.check(gate)?, None).map(|new| (new.checked, new.pin))?,
        };
        let (pinned, jailed) = (pinned(state, pin), self.jail().path(pin.digest));
        let rendered = state
            .ledger
            .units
            .get(&pin.id)
            .filter(|_| pin.is_active())
            .into_iter()
            .flat_map(|rendered| rendered.paths());
        let files = checked.unit().files().iter().map(|(path, file)| FileInfo {
            path: path.clone(),
            bytes: file.bytes().len(),
            sha256: file.sha256(),
            executable: file.executable,
        });
        Ok(Details {
            review: self.review(gate, state, checked, pin)?,
            pin: pinned.cloned(),
            taken_from: checked.unit().origin().cloned(),
            files: files.collect(),
            paths: rendered.chain(jailed.exists().then_some(&jailed)).map(|path| self.shown(path)).collect(),
            content: checked.unit().files().clone(),
        })
    }

    /// What `approve` would act on, given the same names.
    pub fn awaiting(&self, names: &[String]) -> Result<Vec<Review>> {
        let (state, gate) = (self.read()?, self.gate()?);
        let review = |pin: &Pin| self.review(&gate, &state, &self.check_waiting(&gate, pin)?, pin);
        Error::gather(
            self.context.each("Checking", &self.undecided(&state, names)?, |pin| review(pin).map_err(failed(pin))),
        )
    }

    pub fn diff(&self, name: &str) -> Result<Comparison> {
        let (state, gate) = (self.read()?, self.gate()?);
        let pin = self.pin_among(&state.manifest, name)?;
        let successor = match self.jail().waiting(&state)?.remove(&pin.id).filter(|next| next.digest != pin.digest) {
            Some(next) => Some((self.check_waiting(&gate, &next).map_err(failed(pin))?, next)),
            None => match self.successors(&gate, &[pin])?.pop() {
                Some(Successor::Found(candidate)) => Some((candidate.checked, candidate.pin)),
                _ => None,
            },
        };
        let successor = successor.map(|(checked, next)| self.review(&gate, &state, &checked, &next)).transpose()?;
        Ok(Comparison { id: pin.id.clone(), successor, edits: self.edits_of(&gate, &state, pin)? })
    }

    /// The part of [`Self::diff`] that looks for no successor.
    pub fn edits(&self, pin: &Pin) -> Result<Vec<Edits>> {
        self.edits_of(&self.gate()?, &self.read()?, pin)
    }

    fn edits_of(&self, gate: &Gate, state: &State, pin: &Pin) -> Result<Vec<Edits>> {
        let copies = state.renderer(self)?.observe(&pin.id)?;
        let mut edits = Vec::new();
        if pin.is_active() && !copies.is_empty() {
            let unit = self
                .pinned_unit(Some(gate), pin)
                .ok_or_else(|| Error::unavailable("the pinned version cannot be fetched"))?;
            let expected = render::installed(&unit, pin)?;
            let all = copies
                .iter()
                .map(|(path, copy)| Edits { folder: self.shown(path), files: diff::between(&expected, &copy.files) });
            edits.extend(all.filter(|edits| !edits.files.is_empty()));
        }
        Ok(edits)
    }

    fn review(&self, gate: &Gate, state: &State, checked: &Checked, pin: &Pin) -> Result<Review> {
        let former = pinned(state, pin).filter(|old| old.digest != pin.digest);
        let outcome = match pin.trust_state {
            TrustState::Trusted => Outcome::Unchanged,
            TrustState::Quarantined => Outcome::Quarantined,
            _ => Outcome::Waiting,
        };
        Ok(Review::new(
            checked,
            pin,
            gate.needs(checked, pin)?,
            former.map(|former| self.change(gate, former, checked)),
            outcome,
        ))
    }
}

/// The manifest's pin of the same unit. An upload can claim any origin, so the source counts too.
fn pinned<'a>(state: &'a State, pin: &Pin) -> Option<&'a Pin> {
    state.manifest.pins.get(&pin.id).filter(|old| (old.source, &old.origin) == (pin.source, &pin.origin))
}

fn only<T>(items: impl IntoIterator<Item = T>) -> Result<T> {
    let mut items = items.into_iter();
    items
        .next()
        .filter(|_| items.next().is_none())
        .ok_or_else(|| Error::invalid("that names several units").hint("name one"))
}
