//! The format of agents' data files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sealpack_core::{Kind, UnitName};
use serde::Deserialize;
use toml_edit::{Document, Item};

use super::dialect::Dialect;
use super::place::Location;
use super::{Agent, Config, Hook, Syntax};
use crate::stored::document::line_at;
use crate::{Error, Result};

const VERSION: i64 = 1;

/// The rows of the files read so far.
#[derive(Default)]
pub struct Library {
    agents: BTreeMap<String, Agent>,
    dialects: BTreeMap<String, Arc<Dialect>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DataFile {
    #[serde(default, rename = "version")]
    _version: i64,
    #[serde(default)]
    agents: BTreeMap<UnitName, Row>,
    #[serde(default)]
    dialects: BTreeMap<String, Dialect>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as `[agents.acme]`")]
pub struct Row {
    name: Option<String>,
    pub aliases: Vec<String>,
    pub detect: Vec<Location>,
    pub skills: Vec<Location>,
    pub extensions: Vec<Location>,
    pub user_wins: Vec<Kind>,
    pub mcp: Option<Box<Mcp>>,
    pub hook: Option<Box<Hook>>,
    pub hooks: Vec<Location>,
    pub rules: Vec<Location>,
    pub commands: Vec<Location>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    pub files: Vec<Location>,
    #[serde(default)]
    pub overridden_by: Vec<Location>,
    key: Vec<String>,
    nested: Option<String>,
    named_by: Option<String>,
    dialect: String,
}

impl Library {
    /// Every command loads these rows, so they are kept as JSON, which is read several times faster than TOML.
    pub fn builtin() -> Self {
        let mut library = Self::default();
        let file = serde_json::from_str(include_str!("builtin.json")).expect("the built-in data is well formed");
        library.extend(file).expect("the built-in agents are valid");
        library
    }

    pub fn add(&mut self, path: &Path, text: &str) -> Result<()> {
        let invalid = |span: Option<Range<usize>>, fault: &str| {
            let line = line_at(text, span.map_or(0, |span| span.start));
            Error::invalid(format!("`{}`, line {line}: {fault}", path.display()))
        };
        let document = Document::parse(text).map_err(|error| invalid(error.span(), error.message()))?;
        if let Some(version) = document.get("version").filter(|version| version.as_integer() != Some(VERSION)) {
            let is_newer = version.as_integer().is_some_and(|version| version > VERSION);
            let fault =
                if is_newer { "this version of the format needs a newer Sealpack" } else { "write `version = 1`" };
            return Err(invalid(version.span(), fault));
        }
        let rows = document.get("agents").and_then(Item::as_table_like).into_iter().flat_map(|rows| rows.iter());
        let mut spans: BTreeMap<_, _> = rows.map(|(id, row)| (id.to_owned(), row.span())).collect();
        let file = DataFile::deserialize(toml_edit::de::Deserializer::from(document))
            .map_err(|error| invalid(error.span(), error.message()))?;

        self.extend(file).map_err(|(id, fault)| invalid(spans.remove(id.as_str()).flatten(), &fault))
    }

    pub fn into_agents(self) -> Vec<Agent> {
        self.agents.into_values().collect()
    }

    fn extend(&mut self, file: DataFile) -> Result<(), (UnitName, String)> {
        self.dialects.extend(file.dialects.into_iter().map(|(name, dialect)| (name, Arc::new(dialect))));
        for (id, row) in file.agents {
            let agent = self.agent(&id, row).map_err(|fault| (id, fault))?;
            self.agents.insert(agent.id.clone(), agent);
        }
        Ok(())
    }

    fn agent(&self, id: &UnitName, mut row: Row) -> Result<Agent, String> {
        if row.skills.is_empty() && row.mcp.is_none() {
            return Err(format!("the agent `{id}` needs `skills` or `mcp`"));
        }
        if row.detect.is_empty() {
            row.detect = row.skills.iter().filter_map(Location::own_folder).collect();
        }
        let dialect = row.mcp.as_ref().map(|mcp| self.dialect(mcp)).transpose()?;
        Ok(Agent { id: id.to_string(), name: row.name.take().unwrap_or_else(|| id.to_string()), row, dialect })
    }

    fn dialect(&self, mcp: &Mcp) -> Result<Arc<Dialect>, String> {
        let dialect = self.dialects.get(&mcp.dialect).ok_or_else(|| {
            let known = self.dialects.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("there is no dialect {:?}; define it, or use one of {known}", mcp.dialect)
        })?;
        let syntaxes: Option<Vec<_>> = mcp.files.iter().map(|file| Syntax::of(Path::new(file.name()))).collect();
        let fault = match (syntaxes, &mcp.named_by) {
            (None, _) => "`files` must end in `.json`, `.jsonc` or `.toml`",
            _ if mcp.key.is_empty() => r#"`key` must lead to the servers, as in `key = ["mcpServers"]`"#,
            (Some(syntaxes), Some(_)) if syntaxes.contains(&Syntax::Toml) => "`named_by` works only in JSON files",
            (_, Some(field)) if !dialect.puts_name_in(field) => "the dialect must set the `named_by` field to `<name>`",
            _ => return Ok(dialect.clone()),
        };
        Err(fault.to_owned())
    }
}

impl Mcp {
    pub fn config(&self, path: PathBuf) -> Config {
        let syntax = Syntax::of(&path).unwrap_or(Syntax::Json);
        Config { path, syntax, key: self.key.clone(), nested: self.nested.clone(), named_by: self.named_by.clone() }
    }
}
