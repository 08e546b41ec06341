//! `import`: takes over the skills and servers that a scope already has.
//!
//! What is on the disk is what gets pinned; a lock file only says where it came from. Each original is set aside, out of
//! git, and whatever could not be taken over faithfully is left as it is, with the reason.

mod ignored;
mod locks;
mod survey;

use std::collections::BTreeSet;

use sealpack_core::wire::Category;
use sealpack_core::{Kind, UnitName};
use serde::Serialize;

use self::locks::Locks;
use self::survey::Finding;
use super::admit::{Batch, Candidate};
use super::commit::{Commit, DEFAULT_AGENTS, State};
use super::{Admission, Decision, Project, Review};
use crate::agents::Agent;
use crate::gate::{Checked, Gate};
use crate::stored::manifest::{Pin, Scope, UnitId};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct ImportRequest {
    /// If any, the only names to look at.
    pub only: Vec<String>,
    pub except: Vec<String>,
}

/// What importing would do. Making it writes nothing in the scope.
#[derive(Default, Serialize)]
pub struct ImportPlan {
    pub agents: BTreeSet<String>,
    pub units: Vec<Adoption>,
    pub left: Vec<Left>,
    pub notes: Vec<String>,
    #[serde(skip)]
    candidates: Vec<Candidate>,
}

#[derive(Debug, Serialize)]
pub struct Adoption {
    #[serde(flatten)]
    pub review: Review,
    /// The folders, settings and lock file that have it now.
    pub found_in: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Left {
    pub kind: Kind,
    pub name: String,
    pub found_in: Vec<String>,
    pub reason: String,
    /// Whether the scanner, trust or policy is the reason.
    pub refused: bool,
    /// Whether it is only that something could not be reached.
    pub retryable: bool,
}

impl Project {
    pub fn plan_import(&self, gate: &Gate, request: &ImportRequest, decision: &Decision) -> Result<ImportPlan> {
        let state = self.read()?;
        let locks = if self.scope == Scope::Project { Locks::read(&self.root)? } else { Locks::default() };
        let is_wanted = |kind, name: &str| {
            let is_in =
                |names: &[String]| names.iter().any(|given| *given == name || *given == format!("{kind}:{name}"));
            !is_managed(&state, kind, name)
                && !is_in(&request.except)
                && (request.only.is_empty() || is_in(&request.only))
        };
        let mut findings = self.survey_skills(gate, &locks, &is_wanted)?;
        let (servers, unread) = self.survey_servers(gate, &locks, &is_wanted)?;
        findings.extend(servers);
        if request.only.is_empty() {
            unread.first().cloned().map_or(Ok(()), Err)?;
            if self.scope == Scope::Project {
                self.withhold_ignored(gate, &mut findings);
            }
        }
        let checked = self.context.each("Checking", &findings, |finding| check(gate, finding));

        let mut plan = ImportPlan {
            agents: self.begin_with_agents(&state, &BTreeSet::new())?.manifest.agents,
            notes: unread.iter().map(|error| format!("skipped a settings file: {error}")).collect(),
            ..ImportPlan::default()
        };
        for (finding, _) in findings.iter().zip(&checked).filter(|(_, checked)| checked.is_ok()) {
            finding.readers.iter().for_each(|readers| add_reader(&mut plan.agents, readers));
        }
        let mut taken = Vec::new();
        for (finding, checked) in findings.iter().zip(checked) {
            let paths = finding.paths.iter().map(|path| self.shown(path));
            let found_in = paths.chain(finding.lock.map(str::to_owned)).collect();
            match checked.and_then(|checked| self.adopt(gate, finding, checked, &plan.agents)) {
                Ok(candidate) => {
                    plan.candidates.push(candidate);
                    taken.push((found_in, finding.offer.iter().flat_map(|offer| offer.notes.clone()).collect()));
                }
                Err(error) => plan.left.push(Left::of(finding, found_in, &error)),
            }
        }
        let preview = self.admit(gate, &state, plan.begin(&state), &plan.candidates, decision, Batch::DryRun)?;
        let adoption = |(review, (found_in, notes))| Adoption { review, found_in, notes };
        plan.units = preview.units.into_iter().zip(taken).map(adoption).collect();
        if let Some(example) = locks.others.first() {
            plan.notes.push(format!(
                "the other files that `apm` wrote, such as `{example}`, are not units and stay as they are"
            ));
        }
        Ok(plan)
    }

    /// Takes over all of the plan's units, or fails and changes nothing.
    pub fn import(&self, gate: &Gate, plan: &ImportPlan, decision: &Decision) -> Result<Admission> {
        if let Some(error) = plan.shortfall(decision) {
            return Err(error);
        }
        let state = self.lock()?;
        let admitted = self.admit(gate, &state, plan.begin(&state), &plan.candidates, decision, Batch::Together);
        let mut admission = self.audited("import", admitted)?;
        let are_agents_new = !state.manifest.pins.is_empty() && !plan.agents.is_subset(&state.manifest.agents);
        drop(state);
        admission.notes.retain(|note| !note.starts_with("set your version"));
        admission.notes.push(format!("the originals are in `{}`, which git ignores", self.shown(&self.set_aside()?)));
        if are_agents_new {
            admission.notes.extend(self.sync(false)?.failure.map(|error| error.to_string()));
        }
        Ok(admission)
    }

    /// A unit goes to the agents that load it now, and to no others.
    fn adopt(&self, gate: &Gate, finding: &Finding, checked: Checked, agents: &BTreeSet<String>) -> Result<Candidate> {
        let readers: Vec<_> = finding.readers.iter().flatten().filter(|agent| agents.contains(&agent.id)).collect();
        let name = checked.id().name;
        if let Some(server) = &checked.unit().about().server {
            readers
                .iter()
                .try_for_each(|agent| agent.mcp_entry(&name, server.launch()).map(drop))
                .map_err(Error::invalid)?;
        }
        let readers: BTreeSet<_> = readers.iter().map(|agent| agent.id.clone()).collect();
        let Candidate { checked, pin, .. } = self.candidate(checked, None)?;
        let pin = Pin {
            agents: if readers == *agents { BTreeSet::new() } else { readers },
            ..finding.offer.as_ref().map_err(Error::clone)?.mark(pin)
        };
        gate.needs(&checked, &pin)?;
        Ok(Candidate { checked, pin, replaces: finding.paths.clone() })
    }
}

impl ImportPlan {
    /// What `decision` lacks, if anything.
    pub fn shortfall(&self, decision: &Decision) -> Option<Error> {
        let grants: BTreeSet<_> = self.units.iter().flat_map(|unit| &unit.review.needs.grants).collect();
        if self.units.is_empty() || (decision.approve && grants.iter().all(|grant| decision.grants.contains(grant))) {
            return None;
        }
        let flags: String = (grants.into_iter().chain(&decision.grants).collect::<BTreeSet<_>>().iter())
            .map(|grant| format!(" --allow-{grant}"))
            .collect();
        let error = Error::new(Category::Pending, "nothing was changed: the plan is waiting for a decision");
        Some(error.hint(format!("to carry it out, run it again with `--yes{flags}`")))
    }

    fn begin(&self, state: &State) -> Commit {
        let mut commit = state.begin();
        commit.manifest.agents.extend(self.agents.iter().cloned());
        commit
    }
}

impl Left {
    fn of(finding: &Finding, found_in: Vec<String>, error: &Error) -> Self {
        let (refused, retryable) = (error.is_refusal(), error.category == Category::Unavailable);
        Self { kind: finding.kind, name: finding.name.clone(), found_in, reason: error.to_string(), refused, retryable }
    }
}

/// A blocked unit may hold a key or a token, so it must not be vendored.
fn check(gate: &Gate, finding: &Finding) -> Result<Checked> {
    let checked = finding.offer.as_ref().map_err(Error::clone)?.check(gate)?;
    let blocking = checked.scanned().report().blocking().find(|found| checked.blocking().contains(&found.id));
    match blocking {
        Some(found) => {
            Err(Error::untrusted(format!("the scanner blocks it: {} at {}:{}", found.rule, found.path, found.line)))
        }
        None => Ok(checked),
    }
}

fn is_managed(state: &State, kind: Kind, name: &str) -> bool {
    name.parse().is_ok_and(|name: UnitName| {
        (kind == Kind::Skill && state.ledger.links.contains_key(&name))
            || state.manifest.pins.contains_key(&UnitId { kind, name })
    })
}

/// Makes sure that the agent which a folder or file is most likely meant for is among `agents`.
fn add_reader(agents: &mut BTreeSet<String>, readers: &[&Agent]) {
    let usual = readers.iter().find(|agent| DEFAULT_AGENTS.contains(&agent.id.as_str()));
    if !readers.iter().any(|agent| agents.contains(&agent.id)) {
        agents.extend(usual.or(readers.first()).map(|agent| agent.id.clone()));
    }
}
