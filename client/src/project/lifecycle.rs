//! Changes to what is already pinned: agents, enabling, disabling, removing, and clearing up.

use std::collections::BTreeSet;

use sealpack_core::Digest;
use serde::Serialize;

use super::admit::failed;
use super::commit::{Commit, State, vendored};
use super::{Project, Synced};
use crate::gate::Gate;
use crate::render::Before;
use crate::stored::audit::{self, Row};
use crate::stored::disk;
use crate::stored::manifest::{Grant, Pin, TrustState, UnitId};
use crate::{Error, Result};

#[derive(Debug, Default, Serialize)]
pub struct Changed {
    pub units: Vec<UnitId>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Collected {
    pub removed: Vec<String>,
}

impl Project {
    /// Starts the manifest, or replaces its agents. With none named, it keeps those it has or detects some.
    pub fn init(&self, agents: &[String]) -> Result<(BTreeSet<String>, Synced)> {
        let named = self.agent_ids(agents)?;
        self.set_agents(|present| if named.is_empty() { present.clone() } else { named })
    }

    pub fn add_agents(&self, agents: &[String]) -> Result<(BTreeSet<String>, Synced)> {
        let named = self.agent_ids(agents)?;
        self.set_agents(|present| present | &named)
    }

    /// An agent that this machine does not know can be dropped by its id.
    pub fn drop_agents(&self, agents: &[String]) -> Result<(BTreeSet<String>, Synced)> {
        self.require_existing()?;
        let (known, present) = (self.context.agents()?, self.agents()?);
        let named: BTreeSet<_> =
            agents.iter().map(|name| known.get(name).map_or(name, |agent| &agent.id).clone()).collect();
        if let Some(id) = named.difference(&present).next() {
            return Err(Error::not_found(format!("`{id}` is not one of the manifest's agents"))
                .hint("see `sealpack agent list`"));
        } else if named == present {
            return Err(Error::invalid("that would leave no agent").hint("add another first, or remove the units"));
        }
        self.set_agents(|present| present - &named)
    }

    pub fn agents(&self) -> Result<BTreeSet<String>> {
        Ok(self.read()?.manifest.agents)
    }

    /// A unit passes the gate again before it is rendered again.
    pub fn enable(&self, names: &[String]) -> Result<Changed> {
        let (state, gate) = (self.lock_existing()?, self.gate()?);
        let renderer = state.renderer(self)?;
        let (mut commit, ids) = (state.begin(), self.select(names, state.manifest.pins.values())?);
        let mut enable = |old: &Pin| {
            if old.trust_state == TrustState::Scanned {
                let error = Error::new(sealpack_core::wire::Category::Pending, "it is waiting for approval");
                return Err(error.hint(format!("run `sealpack approve {}`", old.id)));
            }
            let (pin, copies) = (Pin { enabled: true, ..old.clone() }, renderer.observe(&old.id)?);
            let (checked, _) = self.check_pin(&gate, &pin, &copies)?;
            let before =
                Before { id: &old.id, pin: Some(old), copies: &copies, unit: &|| Some(checked.unit().clone()) };
            commit.plans.push(renderer.plan(&before, Some(gate.approve(&checked, &pin)?))?);
            commit.rows.extend((!old.enabled).then(|| Row::about(&self.context, "enable", old)));
            commit.manifest.pins.insert(old.id.clone(), pin);
            Ok(())
        };
        let pins = ids.iter().map(|id| &state.manifest.pins[id]);
        self.audited("enable", Error::gather(pins.map(|pin| enable(pin).map_err(failed(pin)))))?;
        Ok(Changed { units: ids.into_iter().collect(), notes: self.commit(&state, commit)? })
    }

    /// Takes units away from every agent, and keeps their pins and decisions.
    pub fn disable(&self, names: &[String]) -> Result<Changed> {
        let state = self.lock_existing()?;
        let (mut commit, ids) = (state.begin(), self.select(names, state.manifest.pins.values())?);
        for pin in commit.manifest.pins.values_mut().filter(|pin| pin.enabled && ids.contains(&pin.id)) {
            pin.enabled = false;
            commit.rows.push(Row::about(&self.context, "disable", pin));
        }
        self.withdraw(&state, commit, ids)
    }

    /// Also ends a link, or a wait in the jail. Installing the unit again starts from no decisions.
    pub fn remove(&self, names: &[String]) -> Result<Changed> {
        let state = self.lock_existing()?;
        let (mut commit, waiting) = (state.begin(), self.jail().waiting(&state)?);
        let (names, unlinked) = self.unlink(names, &mut commit)?;
        let ids = self.select(&names, state.manifest.pins.values().chain(waiting.values()))?;
        for id in &ids {
            let pin = commit.manifest.pins.remove(id).or_else(|| waiting.get(id).cloned());
            commit.rows.extend(pin.map(|pin| Row::about(&self.context, "remove", &pin)));
        }
        let mut changed = self.withdraw(&state, commit, ids)?;
        changed.units.iter().try_for_each(|id| self.jail().forget(id))?;
        changed.units.extend(unlinked);
        Ok(changed)
    }

    /// Ends a wait without approving. A version that is live stays so.
    pub fn reject(&self, names: &[String]) -> Result<Changed> {
        let state = self.lock_existing()?;
        let (mut commit, waiting) = (state.begin(), self.jail().waiting(&state)?);
        let ids = self.select(names, waiting.values())?;
        commit.manifest.pins.retain(|id, pin| !ids.contains(id) || pin.was_approved());
        commit.rows.extend(ids.iter().map(|id| Row::about(&self.context, "reject", &waiting[id])));
        let notes = self.commit(&state, commit)?;
        ids.iter().try_for_each(|id| self.jail().forget(id))?;
        Ok(Changed { units: ids.into_iter().collect(), notes })
    }

    /// Deletes what was rejected or quarantined, and archives that no pin needs. What was set aside is the user's.
    pub fn gc(&self, cache: bool) -> Result<Collected> {
        let (state, jail) = (self.lock_existing()?, self.jail());
        let is_open =
            |pin: &Pin| pin.trust_state == TrustState::Scanned && (pin.signer.is_some() || pin.has(Grant::Unsigned));
        let open = jail.waiting(&state)?.into_values().filter(is_open);
        let kept: BTreeSet<_> = open.flat_map(|pin| [jail.path(pin.digest), jail.record_path(&pin.id)]).collect();
        let mut paths: Vec<_> = disk::list(&jail.folder)?.into_iter().filter(|path| !kept.contains(path)).collect();
        // Logs stay: they are how a registry's rollback would be noticed.
        paths.extend(
            ["archives", "scans"]
                .map(|name| self.context.cache.join(name))
                .into_iter()
                .filter(|path| cache && path.exists()),
        );
        let (archives, pinned) = (disk::list(&self.folder.join("vendor"))?, vendored(&state.manifest));
        let digests =
            archives.iter().filter_map(|path| Digest::from_hex(disk::file_name(path).strip_suffix(".zip")?).ok());
        let unused: Vec<_> = digests.filter(|digest| !pinned.contains(digest)).collect();

        let removed: Vec<_> = paths
            .iter()
            .cloned()
            .chain(unused.iter().map(|digest| self.vendor().path(*digest)))
            .map(|path| self.shown(&path))
            .collect();
        audit::append(&self.folder, &Vec::from_iter(removed.iter().map(|path| Row::new(&self.context, "gc", path))))?;
        unused.into_iter().try_for_each(|digest| self.retire_archive(digest))?;
        paths.iter().try_for_each(|path| disk::remove(path))?;
        Ok(Collected { removed })
    }

    fn set_agents(
        &self,
        choose: impl FnOnce(&BTreeSet<String>) -> BTreeSet<String>,
    ) -> Result<(BTreeSet<String>, Synced)> {
        let state = self.lock()?;
        let (mut commit, chosen) = (state.begin(), choose(&state.manifest.agents));
        let agents = if chosen.is_empty() { self.detect_agents()? } else { chosen };
        if agents != state.manifest.agents {
            let action = if state.has_manifest { "agents" } else { "init" };
            commit.rows.push(Row::new(
                &self.context,
                action,
                Vec::from_iter(agents.iter().map(String::as_str)).join(" "),
            ));
        }
        commit.manifest.agents.clone_from(&agents);
        Ok((agents, self.sync_to(&state, commit, false)?))
    }

    /// Taking away must work when the trust list is broken or the registry is gone, so it needs no gate.
    fn withdraw(&self, state: &State, mut commit: Commit, ids: BTreeSet<UnitId>) -> Result<Changed> {
        let renderer = state.renderer(self)?;
        let gate = std::sync::OnceLock::<Option<Gate>>::new();
        for (id, pin) in state.manifest.pins.iter().filter(|(id, _)| ids.contains(id)) {
            let unit = || self.pinned_unit(gate.get_or_init(|| self.gate().ok()).as_ref(), pin);
            commit.plans.push(
                renderer.plan(&Before { id, pin: Some(pin), copies: &renderer.observe(id)?, unit: &unit }, None)?,
            );
        }
        Ok(Changed { units: ids.into_iter().collect(), notes: self.commit(state, commit)? })
    }
}
