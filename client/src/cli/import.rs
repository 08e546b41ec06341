//! `import`.

use clap::Args;
use sealpack_core::wire::Category;

use super::install::{GrantFlags, ask, declined};
use super::output::{BAD, BOLD, GOOD, Reply, Text, WARN, count, joined};
use super::review::Detail;
use super::{ScopeFlag, Shell};
use crate::project::{ImportPlan, ImportRequest};
use crate::{Error, Result};

#[derive(Args)]
pub struct Import {
    /// Look only at this skill or server; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave this one alone, such as a skill that you edit in place; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    except: Vec<String>,
    /// Show the plan, and stop
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    scope: ScopeFlag,
}

impl Import {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (project, mut decision) = (shell.project(self.scope.scope)?, self.grants.decision());
        let gate = project.gate()?;
        let mut plan =
            project.plan_import(&gate, &ImportRequest { only: self.only, except: self.except }, &decision)?;
        let mut text = describe(&plan);
        if self.dry_run || plan.units.is_empty() {
            return Ok(reply(&plan, text));
        } else if shell.terminal.can_ask() && !decision.approve {
            shell.terminal.show(&std::mem::take(&mut text));
            let units: Vec<_> = plan.units.iter().map(|unit| &unit.review).collect();
            decision = ask(shell, &units, &decision).ok_or_else(declined)?;
        } else if let Some(error) = plan.shortfall(&decision) {
            return Ok(reply(&plan, text).failing(Some(error)));
        }
        let admission = project.import(&gate, &plan, &decision)?;
        let shortfall = admission.shortfall();
        plan.units.iter_mut().zip(admission.units).for_each(|(unit, review)| unit.review = review);
        plan.notes.extend(admission.notes);
        if shortfall.is_none() {
            text.status(GOOD, "Imported", format!("{} for {}", count(plan.units.len(), "unit"), joined(&plan.agents)));
        }
        Ok(reply(&plan, text).failing(shortfall))
    }
}

fn describe(plan: &ImportPlan) -> Text {
    let mut text = Text::default();
    for unit in &plan.units {
        text.review(&unit.review, Detail::Summary).field("found in", joined(&unit.found_in));
        unit.notes.iter().for_each(|note| _ = text.status(WARN, "  note:", note));
        text.end();
    }
    for left in &plan.left {
        let what = format!("{}:{} as it is ({}): {}", left.kind, left.name, joined(&left.found_in), left.reason);
        text.status(if left.refused { BAD } else { WARN }, "Leave", what);
    }
    match plan.units.len() {
        0 => text.status(GOOD, "Nothing", "to import"),
        units => text.status(BOLD, "Plan:", format!("pin {}, and set the originals aside", count(units, "unit"))),
    };
    text
}

/// What the gate refuses stays where agents load it, which is a finding. What could not be reached was not judged.
fn reply(plan: &ImportPlan, text: Text) -> Reply {
    let unreached = plan.left.iter().find(|left| left.retryable);
    let error = unreached.map(|left| {
        Error::new(Category::Unavailable, format!("`{}` was not imported", left.name))
            .cause(&left.reason)
            .hint("run it again later")
    });
    Reply::new(plan, text).notes(&plan.notes).finding(plan.left.iter().any(|left| left.refused)).failing(error)
}
