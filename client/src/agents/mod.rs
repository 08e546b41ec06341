//! Agents as data: where each one looks for skills, and how it wants its MCP servers written.
//!
//! `builtin.json` and the user's own data files have the same fields, which `docs/agents.md` describes. Nothing here
//! writes to disk.

mod config;
mod data;
mod dialect;
mod hook;
mod place;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sealpack_core::unit::mcp::{Launch, Variable};
use sealpack_core::{Kind, UnitName};
use serde_json::Value;

pub(crate) use self::config::parse_json;
pub use self::config::{Config, ConfigError, Syntax, Undo};
use self::data::{Library, Row};
use self::dialect::Dialect;
pub use self::hook::Hook;
use self::place::Location;
pub use self::place::{Home, Place};
pub use self::survey::{Found, survey};
use crate::error::did_you_mean;
use crate::stored::disk;
use crate::{Error, Result};

/// Every known agent, in the order of their ids.
#[derive(Clone, Debug)]
pub struct Agents(Vec<Agent>);

#[derive(Clone, Debug)]
pub struct Agent {
    pub id: String,
    pub name: String,
    row: Row,
    dialect: Option<Arc<Dialect>>,
}

/// Why an agent cannot host a server, in one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(String);

impl Agents {
    /// The built-in agents, and those of the `*.toml` files in `dirs`. A later row replaces an earlier one of its id.
    pub fn load(dirs: &[PathBuf]) -> Result<Self> {
        let mut library = Library::builtin();
        for dir in dirs {
            for path in disk::list(dir)?.into_iter().filter(|path| is_data_file(path)) {
                library.add(&path, &disk::require_text(&path)?)?;
            }
        }
        Ok(Self(library.into_agents()))
    }

    /// Finds an agent by its id or an alias.
    pub fn get(&self, id: &str) -> Result<&Agent> {
        let wanted = id.trim().to_lowercase().replace([' ', '_'], "-");
        let by_alias = || self.iter().find(|agent| agent.row.aliases.contains(&wanted));
        self.iter().find(|agent| agent.id == wanted).or_else(by_alias).ok_or_else(|| {
            let names = self.iter().flat_map(|agent| agent.row.aliases.iter().chain([&agent.id]));
            let usual = "use an id such as `claude`, `codex`, `copilot`, `cursor`, `gemini` or `opencode`";
            let advice = did_you_mean(&wanted, names.map(String::as_str)).unwrap_or(usual.to_owned());
            Error::invalid(format!("there is no agent {id:?}; {advice}"))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Agent> {
        self.0.iter()
    }

    /// The agents that have left files of their own in the project or the home folder.
    pub fn detect(&self, project: &Path, home: &Home) -> Vec<&Agent> {
        let is_in = |agent: &Agent, place| locate(&agent.row.detect, place).any(|path| path.exists());
        self.iter().filter(|agent| is_in(agent, Place::Project(project)) || is_in(agent, Place::User(home))).collect()
    }
}

impl Agent {
    /// The folder that Sealpack puts this agent's skills in.
    pub fn skill_root(&self, place: Place<'_>) -> Option<PathBuf> {
        locate(&self.row.skills, place).next()
    }

    /// Every folder that the agent loads skills from.
    pub fn skill_roots_read(&self, place: Place<'_>) -> Vec<PathBuf> {
        locate(&self.row.skills, place).collect()
    }

    /// The folder that the agent loads extensions in Autohand's format from.
    pub fn extension_root(&self, place: Place<'_>) -> Option<PathBuf> {
        locate(&self.row.extensions, place).next()
    }

    /// Whether the agent prefers a user's unit to a project's of the same name.
    pub fn user_wins(&self, kind: Kind) -> bool {
        self.row.user_wins.contains(&kind)
    }

    /// The file that holds the agent's servers: the first of its names that exists, or else the first.
    pub fn mcp_config(&self, place: Place<'_>) -> Result<Config, Unsupported> {
        let mcp = self.row.mcp.as_ref().ok_or_else(|| self.no_format())?;
        if let Some(path) = locate(&mcp.overridden_by, place).find(|path| path.exists()) {
            return Err(Unsupported(format!("{} reads `{}`, which Sealpack cannot edit", self.name, path.display())));
        }
        let existing = locate(&mcp.files, place).find(|path| path.exists());
        let path = existing.or_else(|| locate(&mcp.files, place).next());
        let path = path.ok_or_else(|| Unsupported(format!("{} has no MCP servers at {place} scope", self.name)))?;
        Ok(mcp.config(path))
    }

    /// The entry that starts this server. It holds references to variables, never their values.
    pub fn mcp_entry(&self, name: &UnitName, launch: &Launch) -> Result<Value, Unsupported> {
        let dialect = self.dialect.as_ref().ok_or_else(|| self.no_format())?;
        dialect.entry(name, launch).map_err(|lack| Unsupported(format!("{} {lack}", self.name)))
    }

    /// The entry that starts `sealpack run` for this server, and passes `variables` on to it.
    pub fn guarded_entry(
        &self,
        name: &UnitName,
        place: Place<'_>,
        variables: &BTreeMap<String, Variable>,
    ) -> Result<Value, Unsupported> {
        let dialect = self.dialect.as_ref().ok_or_else(|| self.no_format())?;
        dialect.guarded(name, place, variables).map_err(|lack| Unsupported(format!("{} {lack}", self.name)))
    }

    pub fn hook(&self) -> Option<&Hook> {
        self.row.hook.as_deref()
    }

    /// The files and folders that decide which skills, servers and hooks the agent loads.
    pub fn settings(&self, place: Place<'_>) -> Vec<PathBuf> {
        let servers = self.row.mcp.as_ref().map_or(&[][..], |mcp| &mcp.files);
        // A plain `skills` folder is also where authors keep their work.
        let is_hidden = |path: &PathBuf| !matches!(place, Place::Project(root) if *path == root.join("skills"));
        [&self.row.skills, servers, &self.row.hooks]
            .into_iter()
            .flat_map(|all| locate(all, place))
            .filter(is_hidden)
            .collect()
    }

    fn no_format(&self) -> Unsupported {
        Unsupported(format!("{} has no MCP format that Sealpack knows", self.name))
    }
}

fn locate<'a>(locations: &'a [Location], place: Place<'a>) -> impl Iterator<Item = PathBuf> + 'a {
    locations.iter().filter_map(move |location| location.path(place))
}

/// Editors and macOS leave hidden files with the same ending.
fn is_data_file(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) && !disk::file_name(path).starts_with('.')
}
