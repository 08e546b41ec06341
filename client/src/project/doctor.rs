//! `doctor`: the comparison that `sync` makes, with nothing changed, and a list of what Sealpack does not manage.

use std::collections::BTreeSet;

use sealpack_core::Kind;
use sealpack_core::log::Status;
use serde::Serialize;

use super::Project;
use super::commit::State;
use super::sync::Verdict;
use crate::agents::{self, Agent};
use crate::guard::mcp::tools::Tools;
use crate::render::{Drift, DriftKind, Hooks, Settings, without_inert};
use crate::source::folder;
use crate::stored::manifest::{Scope, TrustState, UnitId};
use crate::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    /// How many units are active.
    pub active: usize,
    pub drift: Vec<Drift>,
    /// Listed for the record: these are never a difference, and never changed.
    pub unmanaged: Vec<Unmanaged>,
    pub notes: Vec<String>,
    /// Why some units could not be judged.
    #[serde(skip)]
    pub failure: Option<Error>,
}

/// A skill, server, hook, rule or command that the agents load and Sealpack did not install.
#[derive(Debug, Serialize)]
pub struct Unmanaged {
    pub kind: &'static str,
    pub name: String,
    pub path: String,
}

impl Project {
    pub fn doctor(&self) -> Result<Diagnosis> {
        self.require_existing()?;
        let (state, gate) = (self.read()?, self.gate()?);
        let mut renderer = state.renderer(self)?;
        let verdicts = self.examine(&gate, &mut renderer, &state)?;
        let mut diagnosis = Diagnosis { notes: renderer.notes.clone(), ..Diagnosis::default() };
        let (mut failures, mut ours) = (Vec::new(), BTreeSet::new());
        if let Err(error) = self.examine_guard(&state, &verdicts, &mut diagnosis) {
            failures.push(Err(error));
        }
        for Verdict { id, plan, status, failure, .. } in verdicts {
            let pin = state.manifest.pins.get(&id);
            diagnosis.active += usize::from(pin.is_some_and(|pin| pin.is_active()));
            let drift = |kind, detail: &str| Drift::of(&id, kind, detail);
            match (status, pin.map(|pin| pin.trust_state)) {
                (Some(Status::Revoked), _) | (_, Some(TrustState::Revoked)) => {
                    diagnosis.drift.push(drift(DriftKind::Revoked, "its release is revoked; update or remove it"));
                }
                (Some(Status::Yanked), _) => {
                    diagnosis.drift.push(drift(DriftKind::Yanked, "its release is yanked; update it"))
                }
                (Some(Status::Deprecated), _) => diagnosis.notes.push(format!("`{id}` is deprecated")),
                (_, Some(TrustState::Scanned)) => diagnosis.notes.push(format!("`{id}` is waiting for approval")),
                _ => {}
            }
            match failure {
                Some(error) if error.is_refusal() => diagnosis.drift.push(Drift::of(&id, DriftKind::Refused, error)),
                Some(error) => failures.push(Err::<(), _>(error)),
                None => {}
            }
            if let Some(plan) = plan {
                ours.extend(plan.rendered.paths().map(|path| (id.name.to_string(), self.shown(path))));
                ours.extend(
                    plan.drift
                        .iter()
                        .filter(|drift| drift.kind == DriftKind::Stale)
                        .flat_map(|drift| Some((id.name.to_string(), drift.path.clone()?))),
                );
                diagnosis.notes.extend(plan.notes);
                diagnosis.drift.extend(plan.drift);
            }
        }
        let users = self.revoked_of_user(&mut diagnosis.notes).into_iter();
        diagnosis.drift.extend(users.map(|id| Drift::of(&id, DriftKind::Revoked, "the user's own copy is revoked")));
        diagnosis.drift.extend(self.refused_links(&gate, &state.ledger));
        diagnosis.drift.extend(self.shadowed(&state, &renderer.agents())?);
        diagnosis.notes.extend(self.knowledge(&gate));
        diagnosis.notes.dedup();
        let inventory = renderer.inventory().map_err(|error| failures.push(Err(error))).unwrap_or_default();
        let units = inventory.into_iter().map(|(kind, name, path)| (kind.as_str(), name, path));
        let others = agents::survey(&renderer.agents(), self.place()?)
            .into_iter()
            .map(|found| (found.kind, found.name, found.path));
        let all = units.chain(others).map(|(kind, name, path)| Unmanaged { kind, name, path: self.shown(&path) });
        diagnosis.unmanaged = all.filter(|found| !ours.contains(&(found.name.clone(), found.path.clone()))).collect();
        Ok(Diagnosis { failure: Error::gather(failures).err(), ..diagnosis })
    }

    fn examine_guard(&self, state: &State, verdicts: &[Verdict], diagnosis: &mut Diagnosis) -> Result<()> {
        for pin in state.manifest.pins.values().filter(|pin| pin.kind == Kind::Mcp && pin.is_active()) {
            diagnosis.drift.extend(Tools::load(self, pin)?.withheld.iter().map(|(name, tool)| {
                let detail =
                    format!("the tool `{name}` is withheld because {}; see `sealpack tools {}`", tool.reason, pin.id);
                Drift::of(&pin.id, DriftKind::Refused, detail)
            }));
        }
        let plans: Vec<_> = verdicts.iter().flat_map(|verdict| &verdict.plan).collect();
        let hooks = Hooks::new(self, &state.manifest, &state.ledger, &plans)?;
        diagnosis.drift.extend(hooks.edit(Settings::new(&[], &state.ledger.undo)?)?.drift);
        diagnosis.notes.extend(hooks.gaps(|_| true)?.into_iter().chain(self.idle_overlays(&state.manifest)?));
        Ok(())
    }

    /// A project's unit replaces the user's of the same name as a whole, but not every agent sees it that way.
    fn shadowed(&self, state: &State, agents: &[&Agent]) -> Result<Vec<Drift>> {
        let Some(home) = self.context.home.as_ref().filter(|_| self.scope == Scope::Project) else {
            return Ok(Vec::new());
        };
        let (users, place) = (Self::user(&self.context).read()?.manifest, agents::Place::User(home));
        let mut drift = Vec::new();
        for agent in agents {
            let roots: Vec<_> = agent
                .skill_roots_read(place)
                .into_iter()
                .filter(|root| root.exists() && !root.starts_with(&self.root))
                .collect();
            for pin in state.manifest.pins.values() {
                let UnitId { kind, name } = &pin.id;
                let users_folder = || {
                    roots.iter().map(|root| root.join(name.as_str())).find(|path| *kind == Kind::Skill && path.exists())
                };
                let users_pin =
                    users.pins.get(&pin.id).filter(|other| other.is_active() && users.agents.contains(&agent.id));
                let is_same = |path: &_| {
                    users_pin.is_some_and(|other| other.digest == pin.digest)
                        || folder::snapshot(path).is_ok_and(|copy| without_inert(&copy.files).digest() == pin.digest)
                };
                let detail = match (pin.is_active(), agent.user_wins(*kind)) {
                    (true, true) if users_folder().is_some_and(|path| !is_same(&path)) => {
                        "prefers the user's skill of this name to the project's"
                    }
                    (false, _) if users_pin.is_some() => {
                        "loads the user's unit of this name, though the project's is not active"
                    }
                    _ => continue,
                };
                let path = users_folder().map(|path| path.display().to_string());
                drift.push(Drift {
                    path,
                    ..Drift::of(&pin.id, DriftKind::Conflict, format!("{} {detail}", agent.name))
                });
            }
        }
        Ok(drift)
    }
}
