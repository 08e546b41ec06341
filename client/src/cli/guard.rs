//! `run`, `exec`, `hook` and `tools`.

use sealpack_core::diff;
use sealpack_core::{File, Files, Kind};
use serde_json::{Value, json};

use super::output::{BAD, GOOD, Reply, Text, WARN, count, joined};
use super::{ScopeFlag, Shell};
use crate::guard::events::Event;
use crate::guard::hook::Payload;
use crate::guard::{self, Held, mcp};
use crate::project::Project;
use crate::stored::manifest::{Pin, Scope, UnitId};
use crate::{Error, Result};

#[derive(clap::Args)]
pub struct Run {
    /// Such as `mcp:db`
    #[arg(value_name = "SERVER")]
    unit: String,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(clap::Args)]
pub struct Exec {
    /// Such as `skill:pdf`
    #[arg(value_name = "SKILL")]
    unit: String,
    /// Unless given, the project's skill of that name, or else the user's
    #[arg(long)]
    scope: Option<Scope>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct Hook {
    #[arg(default_value = "before-tool")]
    event: Event,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(clap::Args)]
pub struct Tools {
    /// Such as `mcp:db`
    #[arg(value_name = "SERVER")]
    unit: String,
    /// Pin these withheld tools as they now are; with none named, all that are only new or changed
    #[arg(long, value_name = "TOOL", num_args = 0..)]
    approve: Option<Vec<String>>,
    #[command(flatten)]
    scope: ScopeFlag,
}

impl Run {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        mcp::run(shell.hold(&shell.project(self.scope.scope)?, &self.unit, Kind::Mcp)?).map(Reply::silent)
    }
}

impl Exec {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let has = |project: &Project| pin(project, &self.unit, Kind::Skill).is_ok();
        let (near, users) = (shell.project(self.scope.unwrap_or(Scope::Project))?, shell.project(Scope::User)?);
        let project =
            if self.scope.is_none() && near.manifest().is_ok() && !has(&near) && has(&users) { users } else { near };
        guard::exec(shell.hold(&project, &self.unit, Kind::Skill)?, self.command).map(Reply::silent)
    }
}

impl Hook {
    /// Agents take status 2 for a denial, so unreadable input gives it only before a tool.
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let input = guard::read_message(std::io::stdin().lock()).map_err(Error::invalid);
        let denial = match input.and_then(|input| Payload::parse(&input)) {
            Ok(payload) => guard::hook::handle(&shell.context, self.scope.scope, self.event, &payload),
            Err(error) if self.event == Event::BeforeTool => return Err(error),
            Err(_) => None,
        };
        Ok(Reply::new(&denial, Text::verbatim(denial.iter().map(|denial| format!("{denial}\n")).collect())))
    }
}

impl Tools {
    pub fn run(self, shell: &Shell) -> Result<Reply> {
        let project = shell.project(self.scope.scope)?;
        let pin = pin(&project, &self.unit, Kind::Mcp)?;
        let (mut tools, mut text) = (mcp::tools::Tools::load(&project, &pin)?, Text::default());
        for (name, withheld) in &tools.withheld {
            text.status(
                if withheld.is_suspect { BAD } else { WARN },
                "Withheld",
                format!("{name}: {}", withheld.reason),
            );
            text.diffs(&diff::between(&as_files(tools.pinned.get(name)), &as_files(Some(&withheld.definition))));
        }
        let mut approved = Vec::new();
        if let Some(names) = &self.approve {
            approved = tools.approve(&project, &pin, names)?;
            text.status(GOOD, "Approved", if approved.is_empty() { "nothing".to_owned() } else { joined(&approved) });
        }
        match tools.pinned.len() {
            0 => text.line("No tools are pinned. They are pinned when an agent first lists them."),
            pinned => {
                text.status(GOOD, "Pinned", format!("{}: {}", count(pinned, "tool"), joined(tools.pinned.keys())))
            }
        };
        let advice = tools.withheld.keys().next().map(|name| format!("to accept one, add `--approve {name}`"));
        let data = json!({"pinned": tools.pinned, "withheld": tools.withheld, "approved": approved});
        Ok(Reply::new(&data, text).finding(advice.is_some()).notes(advice))
    }
}

impl Shell {
    /// A user's unit works in the project, or the folder, that it is started in.
    fn hold(&self, project: &Project, name: &str, kind: Kind) -> Result<Held> {
        project.hold(&pin(project, name, kind)?.id, &self.project(Scope::Project)?.root)
    }
}

fn pin(project: &Project, name: &str, kind: Kind) -> Result<Pin> {
    let id = name.parse().map(|name| UnitId { kind, name }.to_string());
    let pin = project.pin_named(id.as_deref().unwrap_or(name))?;
    let wrong = || Error::invalid(format!("`{}` is not of the kind `{kind}`", pin.id));
    if pin.kind == kind {
        Ok(pin)
    } else {
        Err(wrong().hint("`run` starts a server, and `exec` a command under a skill"))
    }
}

fn as_files(definition: Option<&Value>) -> Files {
    let file = |definition: &Value| Some(("definition".parse().ok()?, File::new(format!("{definition:#}\n"))));
    definition.and_then(file).into_iter().collect()
}
