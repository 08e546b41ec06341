//! Commands that change a scope without bringing in a new unit.

use std::collections::BTreeSet;

use clap::{Args, Subcommand, ValueEnum};
use serde::Serialize;
use serde_json::json;

use super::output::{GOOD, Reply, Text, WARN, count, joined};
use super::{ScopeFlag, Shell};
use crate::Result;
use crate::project::{Changed, Project, Synced, developer_mode, set_developer_mode};
use crate::stored::manifest::Scope;

#[derive(Args)]
pub struct Init {
    /// An agent to render for; may be repeated. With none, those in use are detected
    #[arg(long = "agent", value_name = "AGENT", value_delimiter = ',')]
    agents: Vec<String>,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Subcommand)]
pub enum Agent {
    /// List the known agents, and where each keeps skills and servers
    List(ScopeFlag),
    /// Render for more agents
    Add(Agents),
    /// Stop rendering for agents, and clean up after them
    Remove(Agents),
}

#[derive(Args)]
pub struct Agents {
    #[arg(required = true, value_name = "AGENT")]
    agents: Vec<String>,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Units {
    /// `skill:pdf`, `pdf`, `acme/pdf` or 'acme/*'
    #[arg(required = true, value_name = "UNIT")]
    units: Vec<String>,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Sync {
    /// Set aside a skill or server of your own that has a pinned unit's name
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Gc {
    /// Also empty the user's cache of archives and scan reports
    #[arg(long)]
    cache: bool,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Args)]
pub struct Dev {
    /// With neither, say which it is
    switch: Option<Switch>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Switch {
    On,
    Off,
}

impl Init {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let project = match self.scope.scope {
            Scope::Project => Project::at(&shell.context, ".".as_ref())?,
            Scope::User => Project::user(&shell.context),
        };
        project.init(&self.agents).map(agents_reply)
    }
}

impl Agent {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        match self {
            Self::List(flag) => list_agents(&shell.project(flag.scope)?),
            Self::Add(Agents { agents, scope }) => shell.project(scope.scope)?.add_agents(&agents).map(agents_reply),
            Self::Remove(Agents { agents, scope }) => {
                shell.project(scope.scope)?.drop_agents(&agents).map(agents_reply)
            }
        }
    }
}

impl Units {
    pub fn run(
        self,
        shell: &Shell,
        done: &str,
        operation: fn(&Project, &[String]) -> Result<Changed>,
    ) -> Result<Reply> {
        Ok(changed(done, &operation(&shell.project(self.scope.scope)?, &self.units)?))
    }
}

impl Sync {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let synced = shell.managed(self.scope.scope)?.sync(self.force)?;
        let mut text = changes(&synced);
        if synced.failure.is_none() {
            text.status(GOOD, "In sync:", count(synced.active, "active unit"));
        }
        Ok(Reply::new(&synced, text).notes(&synced.notes).failing(synced.failure))
    }
}

impl Gc {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let collected = shell.project(self.scope.scope)?.gc(self.cache)?;
        Ok(Reply::new(&collected, Text::of(GOOD, "Deleted", count(collected.removed.len(), "item"))))
    }
}

impl Dev {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        if let Some(switch) = self.switch {
            set_developer_mode(&Project::user(&shell.context), switch == Switch::On)?;
        }
        let on = developer_mode(&shell.context);
        Ok(Reply::new(
            &json!({ "developer_mode": on }),
            Text::of(if on { WARN } else { GOOD }, "Developer mode", if on { "is on" } else { "is off" }),
        ))
    }
}

pub fn changed(done: &str, changed: &Changed) -> Reply {
    let mut text = Text::default();
    changed.units.iter().for_each(|id| _ = text.status(GOOD, done, id));
    Reply::new(changed, text).notes(&changed.notes)
}

fn changes(synced: &Synced) -> Text {
    let mut text = Text::default();
    synced
        .revoked
        .iter()
        .for_each(|id| _ = text.status(WARN, "Revoked", format!("{id} was taken back by its publisher")));
    for drift in &synced.changes {
        let word = match drift.kind {
            crate::render::DriftKind::Stale => "Removed",
            crate::render::DriftKind::Missing | crate::render::DriftKind::Outdated => "Rendered",
            _ => "Repaired",
        };
        text.status(GOOD, word, format!("{} at {}", drift.subject(), drift.path.as_deref().unwrap_or_default()));
    }
    text
}

fn agents_reply((agents, synced): (BTreeSet<String>, Synced)) -> Reply {
    let mut text = changes(&synced);
    text.status(GOOD, "Rendering", format!("for {}", joined(&agents)));
    Reply::new(&json!({ "agents": agents, "changes": synced.changes, "notes": synced.notes }), text)
        .notes(&synced.notes)
        .failing(synced.failure)
}

fn list_agents(project: &Project) -> Result<Reply> {
    #[derive(Serialize)]
    struct Row<'a> {
        id: &'a str,
        name: &'a str,
        in_use: bool,
        skills: Option<String>,
        servers: Option<String>,
    }
    let (place, in_use) = (project.place()?, project.agents()?);
    let mut rows: Vec<_> = (project.context.agents()?.iter())
        .map(|agent| Row {
            id: &agent.id,
            name: &agent.name,
            in_use: in_use.contains(&agent.id),
            skills: agent.skill_root(place).map(|root| project.shown(&root)),
            servers: agent.mcp_config(place).ok().map(|config| project.shown(&config.path)),
        })
        .collect();
    rows.sort_by_key(|row| !row.in_use);
    let cells = rows.iter().map(|row| {
        let [skills, servers] = [&row.skills, &row.servers].map(|path| path.clone().unwrap_or("-".to_owned()));
        [row.id.to_owned(), if row.in_use { "yes" } else { "" }.to_owned(), skills, servers]
    });
    let mut text = Text::default();
    text.table(["AGENT", "IN USE", "SKILLS", "MCP SERVERS"], cells);
    Ok(Reply::new(&json!({ "agents": rows }), text))
}
