//! `handler`: who gets lifecycle events.

use std::collections::BTreeSet;
use std::path::PathBuf;

use sealpack_core::UnitName;
use serde_json::json;

use super::Shell;
use super::output::{GOOD, Reply, Text, joined};
use crate::error::IoContext;
use crate::guard::events::{self, Action, Event, HandlerGrant, Handlers};
use crate::project::Project;
use crate::{Error, Result};

#[derive(clap::Subcommand)]
pub enum Handler {
    /// Trust a command, a trace file or a deny policy with events
    Add(Add),
    /// Stop trusting a handler
    Remove { id: UnitName },
    /// List the handlers, in the order in which they run
    List,
    /// Show how each run of a handler went
    Receipts,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub struct Add {
    id: UnitName,
    /// Append each event to FILE, as a line of JSON
    #[arg(long, value_name = "FILE", group = "action")]
    trace: Option<PathBuf>,
    /// Deny the calls that break the tool lists or rules of this boundary file
    #[arg(long, value_name = "FILE", group = "action", conflicts_with = "events")]
    deny_policy: Option<PathBuf>,
    /// Only these events
    #[arg(long = "on", value_name = "EVENT", value_delimiter = ',')]
    events: Vec<Event>,
    /// What it may do beyond observing
    #[arg(long = "grant", value_name = "GRANT", value_delimiter = ',')]
    grants: Vec<HandlerGrant>,
    /// How long a command may take for one event
    #[arg(long, value_name = "MS", default_value_t = 1000, value_parser = 1..=10_000)]
    timeout_ms: i64,
    /// Run this for each event, which it reads on stdin
    #[arg(last = true, group = "action")]
    command: Vec<String>,
}

impl Handler {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let (context, mut text) = (&shell.context, Text::default());
        let (verb, id, handler) = match self {
            Self::Add(add) => ("Trusted", add.id.clone(), Some(add.handler(shell)?)),
            Self::Remove { id } => ("Removed", id, None),
            Self::List => {
                let all = Handlers::load(context)?.handlers;
                let rows = all
                    .iter()
                    .map(|(id, it)| [id.to_string(), joined(&it.events), joined(&it.grants), it.action.to_string()]);
                text.table(["HANDLER", "EVENTS", "GRANTS", "ACTION"], rows);
                return Ok(Reply::new(&json!({"handlers": all}), text));
            }
            Self::Receipts => {
                let all = Handlers::receipts(context)?;
                let rows = all.iter().map(|it| {
                    let outcome = joined(
                        [it.status.to_string()]
                            .into_iter()
                            .chain(it.error.clone())
                            .chain(it.denied.then(|| "denied".into())),
                    );
                    [
                        format!("{:.0}", it.time),
                        it.handler.to_string(),
                        it.event.to_string(),
                        it.duration_ms.to_string(),
                        outcome,
                    ]
                });
                text.table(["TIME", "HANDLER", "EVENT", "MS", "OUTCOME"], rows);
                return Ok(Reply::new(&json!({"receipts": all}), text));
            }
        };
        let is_added = handler.is_some();
        Handlers::set(context, &id, handler)?;
        let (agents, notes) = Project::user(context).refresh_hooks()?;
        text.status(GOOD, verb, format!("the handler `{id}`"));
        if is_added {
            text.field("events from", joined(["sealpack run".to_owned()].iter().chain(&agents)));
        }
        Ok(Reply::new(&json!({"id": id, "agents": agents, "notes": notes}), text).notes(notes))
    }
}

impl Add {
    fn handler(self, shell: &Shell) -> Result<events::Handler> {
        let (mut events, mut grants) = (BTreeSet::from_iter(self.events), BTreeSet::from_iter(self.grants));
        let action = match (self.trace, self.deny_policy) {
            (Some(path), _) => Action::trace(&std::path::absolute(&path).at("open", &path)?)?,
            (_, Some(path)) => {
                (events, grants) = ([Event::BeforeTool].into(), [HandlerGrant::Deny].into());
                Action::policy(&path)?
            }
            _ => Action::command(&shell.context, self.command)?,
        };
        if events.is_empty() {
            events.extend(<Event as clap::ValueEnum>::value_variants());
        } else if grants.contains(&HandlerGrant::Deny) && !events.contains(&Event::BeforeTool) {
            return Err(Error::invalid("only `before-tool` can be denied").hint("add `--on before-tool`"));
        }
        Ok(events::Handler { action, events, grants, timeout_ms: self.timeout_ms.unsigned_abs() })
    }
}
