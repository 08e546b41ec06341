//! MCP servers are rendered as one entry in each agent's settings.

use std::collections::BTreeMap;

use sealpack_core::Unit;
use serde_json::Value;

use super::{Before, DriftKind, Found, Plan, Renderer, Step};
use crate::agents::Config;
use crate::manifest::{Pin, TrustState};
use crate::{Error, Result, disk};

impl Renderer<'_> {
    pub(super) fn plan_server(&self, before: &Before, new: Option<(&Pin, &Unit)>, plan: &mut Plan) -> Result<()> {
        let mut wanted = BTreeMap::new();
        if let Some((pin, server)) = new.and_then(|(pin, unit)| Some((pin, unit.about().server.as_ref()?))) {
            for target in self.targets_of(pin) {
                let entry = target.agent.mcp_entry(&pin.id.name, server.launch()).map_err(|reason| reason.to_string());
                match (&target.config, &entry) {
                    (Ok(config), Ok(entry)) => drop(wanted.insert(config, entry.clone())),
                    (Err(reason), _) | (_, Err(reason)) => {
                        plan.notes.push(format!("skipped an agent for `{}`: {reason}", pin.id))
                    }
                }
            }
        }
        for config in self.configs.keys() {
            let (present, new) = match self.entries(config) {
                Ok(entries) => (entries.get(before.id.name.as_str()), wanted.remove(config)),
                // One broken file must not keep a revoked server in the others.
                Err(error) => {
                    plan.rendered.entries.extend(self.recorded(before, config).cloned());
                    plan.obstacle = Some(error);
                    continue;
                }
            };
            let is_known = before.pin.is_some() || self.ledger.units.contains_key(before.id);
            if present != new.as_ref() || !is_known {
                let found = present.map_or(Found::Nothing, |present| self.judge_entry(before, config, present));
                let Some(found) = self.displace(found, new.is_some(), &config.path, plan) else { continue };
                if found == Found::Edited && new.is_some() {
                    plan.note_drift(
                        DriftKind::Edited,
                        self.project.shown(&config.path),
                        "its entry changed after approval",
                    );
                }
                plan.steps.push(Step::Entry { config: config.clone(), found, new: new.clone() });
            }
            plan.rendered.entries.extend(new.map(|entry| (config.clone(), entry)));
        }
        Ok(())
    }

    pub(super) fn entries(&self, config: &Config) -> Result<&BTreeMap<String, Value>> {
        let read = || config.entries(disk::read_text(&config.path)?.as_deref()).map_err(unreadable);
        self.configs[config].get_or_init(read).as_ref().map_err(Error::clone)
    }

    fn recorded(&self, before: &Before, config: &Config) -> impl Iterator<Item = &(Config, Value)> {
        let entries = self.ledger.units.get(before.id).into_iter().flat_map(|rendered| &rendered.entries);
        entries.filter(move |(other, _)| other == config)
    }

    fn judge_entry(&self, before: &Before, config: &Config, present: &Value) -> Found {
        let recorded: Vec<_> = self.recorded(before, config).map(|(_, entry)| entry).collect();
        match before.pin {
            _ if recorded.contains(&present) => Found::Pristine,
            None => Found::Foreign,
            Some(_) if !recorded.is_empty() => Found::Edited,
            // In a fresh clone only its content shows whose an entry is.
            Some(pin) => match (before.unit)() {
                Some(unit) if self.could_write(pin, &unit, present) => Found::Pristine,
                None if pin.is_active() => Found::Edited,
                _ if pin.trust_state == TrustState::Revoked => Found::Edited,
                _ => Found::Foreign,
            },
        }
    }

    fn could_write(&self, pin: &Pin, unit: &Unit, entry: &Value) -> bool {
        let (Some(server), Ok(agents)) = (&unit.about().server, self.project.context.agents()) else { return false };
        agents.iter().any(|agent| agent.mcp_entry(&pin.id.name, server.launch()).is_ok_and(|ours| ours == *entry))
    }
}

pub(super) fn unreadable(cause: crate::agents::ConfigError) -> Error {
    Error::invalid(cause).hint("mend the file and run this again")
}
