//! MCP servers are rendered as one entry in each agent's settings.
//!
//! A local server, or one with a boundary, is started through `sealpack run`. Agents reach any other themselves, which
//! keeps their own sign-in working.

use std::collections::BTreeMap;

use sealpack_core::Unit;
use sealpack_core::unit::mcp::{Launch, Variable};
use serde_json::Value;

use super::{Before, DriftKind, Found, Plan, Renderer, Step};
use crate::agents::{Agent, Config};
use crate::stored::disk;
use crate::stored::manifest::{Pin, TrustState};
use crate::{Error, Result};

impl Renderer<'_> {
    pub(super) fn plan_server(&self, before: &Before, new: Option<(&Pin, &Unit)>, plan: &mut Plan) -> Result<()> {
        let mut wanted = BTreeMap::new();
        if let Some((pin, unit)) = new {
            let entry_for = self.entry_maker(pin, unit)?;
            for target in self.targets_of(pin) {
                let entry = entry_for(target.agent);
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
        let (Some(server), Ok(agents), Ok(entry_for)) =
            (&unit.about().server, self.project.context.agents(), self.entry_maker(pin, unit))
        else {
            return false;
        };
        // The direct entry is ours too: it was written before the project gave the server a boundary.
        let direct = |agent: &Agent| agent.mcp_entry(&pin.id.name, server.launch()).ok();
        agents.iter().flat_map(|agent| [entry_for(agent).ok(), direct(agent)]).flatten().any(|ours| ours == *entry)
    }

    /// Gives an agent's entry for the server, or the reason that it can have none.
    fn entry_maker(&self, pin: &Pin, unit: &Unit) -> Result<impl Fn(&Agent) -> Result<Value, String>> {
        let launch = unit.about().server.as_ref().ok_or_else(|| Error::invalid("it is not a server"))?.launch();
        let (boundary, place) = (self.project.boundary(&pin.id, unit)?, self.project.place()?);
        let inherited = boundary.iter().flat_map(|boundary| &boundary.environment).flatten();
        let inherited = inherited.map(|name| Variable { name: name.to_string(), secret: false, optional: true });
        let variables = inherited.chain(launch.variables().cloned()).map(|it| (it.name.clone(), it)).collect();
        Ok(move |agent: &Agent| {
            let entry = match (launch, &boundary) {
                (Launch::Remote(_), None) => agent.mcp_entry(&pin.id.name, launch),
                _ => agent.guarded_entry(&pin.id.name, place, &variables),
            };
            entry.map_err(|reason| reason.to_string())
        })
    }
}

pub(super) fn unreadable(cause: crate::agents::ConfigError) -> Error {
    Error::invalid(cause).hint("mend the file and run this again")
}
