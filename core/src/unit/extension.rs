//! The `extension` kind: a package for Autohand, with an `autohand.extension.json` that lists what it contributes.
//!
//! Autohand skips a whole package for one fault, so every rule that it applies is an error here. Nothing is run.

use std::collections::BTreeSet;
use std::fmt;

use semver::Version;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::frontmatter::{Frontmatter, FrontmatterError};
use super::{About, json, skill};
use crate::{EntryPath, Files, UnitName};

pub const FILE: &str = "autohand.extension.json";

const MAX_MANIFEST_BYTES: usize = 64 << 10;
const MAX_CONTRIBUTION_BYTES: usize = 256 << 10;

/// The tools and agents that Autohand 0.8 defines itself, one a line.
const BUILT_IN: &str = include_str!("autohand-names.txt");

#[derive(Clone, Debug, Default)]
pub struct Extension {
    /// No other extension may contribute any of these.
    pub names: BTreeSet<Contribution>,
    pub tools: Vec<Tool>,
    /// Scripts that Autohand loads into its own process.
    pub runtime: Vec<EntryPath>,
}

/// Such as the tool `find_todos`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Contribution {
    what: &'static str,
    name: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(expecting = "an object")]
pub struct Tool {
    #[serde(skip)]
    pub path: String,
    pub name: String,
    description: String,
    parameters: Map<String, Value>,
    /// A shell command, with `{{name}}` for each parameter.
    pub handler: String,
}

#[derive(Debug, thiserror::Error)]
#[error("`{path}` is invalid: {fault}")]
pub struct ExtensionError {
    path: String,
    fault: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct Manifest {
    #[serde(rename = "$schema")]
    schema: Option<String>,
    schema_version: u32,
    extension_api: u32,
    id: String,
    name: String,
    version: Version,
    description: String,
    license: Option<String>,
    repository: Option<String>,
    contributes: Contributes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Contributes {
    tools: Option<Vec<EntryPath>>,
    agents: Option<Vec<EntryPath>>,
    skills: Option<Vec<EntryPath>>,
    runtime: Option<Vec<EntryPath>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
#[expect(dead_code, reason = "only their presence and types matter")]
struct JsonAgent {
    description: String,
    system_prompt: String,
    tools: Vec<String>,
}

/// [`About::extension`] is always present in the result.
pub fn describe(files: &Files) -> Result<About, ExtensionError> {
    let manifest = read(files, FILE, MAX_MANIFEST_BYTES, |text| parse::<Manifest>(text)?.checked())?;
    let Contributes { tools, agents, skills, runtime } = manifest.contributes;
    let mut extension = Extension { runtime: runtime.clone().unwrap_or_default(), ..Extension::default() };
    type Add = fn(&mut Extension, &str, &str) -> Result<(), String>;
    let lists: [(_, Add); 4] = [(tools, add_tool), (agents, add_agent), (skills, add_skill), (runtime, add_runtime)];
    for (paths, add) in lists {
        for path in paths.iter().flatten().map(EntryPath::as_str) {
            read(files, path, MAX_CONTRIBUTION_BYTES, |text| add(&mut extension, path, text))?;
        }
    }
    Ok(About {
        name: manifest.id.parse().ok(),
        version: Some(manifest.version),
        description: manifest.description.trim().to_owned(),
        extension: Some(extension),
        ..About::default()
    })
}

impl Manifest {
    fn checked(self) -> Result<Self, String> {
        let is_id = self.id.starts_with(char::is_alphabetic) && self.id.contains(['.', '-']);
        let Contributes { tools, agents, skills, runtime } = &self.contributes;
        let lists = [tools, agents, skills, runtime].into_iter().flatten().collect::<Vec<_>>();
        let is_list = |paths: &&Vec<EntryPath>| {
            (1..=100).contains(&paths.len())
                && BTreeSet::from_iter(paths.iter()).len() == paths.len()
                && paths.iter().all(|path| is_text(path.as_str(), 240))
        };
        let links = [&self.schema, &self.repository];
        require([
            ((self.schema_version, self.extension_api) == (1, 1), "`schemaVersion` and `extensionApi` must be 1"),
            (is_id && self.id.parse::<UnitName>().is_ok(), "`id` must be like `acme.triage`, in at most 64 characters"),
            (is_text(&self.name, 100), "`name` must have 1 to 100 characters"),
            (is_text(&self.description, 500), "`description` must have 1 to 500 characters"),
            (self.license.iter().all(|text| is_text(text, 100)), "`license` must have 1 to 100 characters"),
            (self.version.pre.is_empty() && self.version.build.is_empty(), "`version` must be three numbers"),
            (
                links.into_iter().flatten().all(|link| is_text(link, 500) && url::Url::parse(link).is_ok()),
                "`$schema` and `repository` must be URLs",
            ),
            (!lists.is_empty(), "`contributes` needs `tools`, `agents`, `skills` or `runtime`"),
            (
                lists.iter().all(is_list),
                "each list in `contributes` needs 1 to 100 distinct paths of at most 240 characters",
            ),
        ])?;
        Ok(self)
    }
}

impl Extension {
    fn claim(&mut self, what: &'static str, name: &str) -> Result<(), String> {
        let contribution = Contribution { what, name: name.to_owned() };
        if BUILT_IN.lines().any(|line| line.split_once(' ') == Some((what, name))) {
            return Err(format!("{contribution} is one of Autohand's own"));
        }
        self.names.replace(contribution).map_or(Ok(()), |twin| Err(format!("{twin} is contributed twice")))
    }
}

impl fmt::Display for Contribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} `{}`", self.what, self.name)
    }
}

fn add_tool(extension: &mut Extension, path: &str, text: &str) -> Result<(), String> {
    let tool = Tool { path: path.to_owned(), ..parse(text)? };
    let is_name = tool.name.starts_with(char::is_alphabetic)
        && tool.name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    require([
        (is_name && !tool.name.starts_with("mcp__"), "`name` must be like `find_todos`, and not start with `mcp__`"),
        (is_text(&tool.description, 300), "`description` must have 1 to 300 characters"),
        (
            tool.parameters.get("type").is_some_and(|form| form == "object"),
            "`parameters` must have the `type` `object`",
        ),
        (is_text(&tool.handler, 2000), "`handler` must have 1 to 2,000 characters"),
    ])?;
    extension.claim("tool", &tool.name)?;
    extension.tools.push(tool);
    Ok(())
}

fn add_agent(extension: &mut Extension, path: &str, text: &str) -> Result<(), String> {
    let (name, ending) = path.rsplit('/').next().and_then(|name| name.rsplit_once('.')).unwrap_or_default();
    let prompt = match (ending.to_ascii_lowercase().as_str(), Frontmatter::parse(text)) {
        ("json", _) => parse::<JsonAgent>(text)?.system_prompt,
        ("md" | "markdown", Ok(frontmatter)) => text[frontmatter.body_start..].to_owned(),
        ("md" | "markdown", Err(FrontmatterError::Missing)) => text.to_owned(),
        ("md" | "markdown", Err(fault)) => return Err(fault.to_string()),
        _ => return Err("an agent is a `.md` or `.json` file".to_owned()),
    };
    require([(!prompt.trim().is_empty(), "the agent has no prompt")])?;
    extension.claim("agent", name)
}

fn add_skill(extension: &mut Extension, _: &str, text: &str) -> Result<(), String> {
    let name = skill::describe(text.as_bytes()).map_err(|fault| fault.to_string())?.name;
    extension.claim("skill", name.ok_or("the skill needs a `name` of lowercase words joined by hyphens")?.as_str())
}

fn add_runtime(_: &mut Extension, path: &str, _: &str) -> Result<(), String> {
    require([(
        [".js", ".mjs", ".cjs"].iter().any(|end| path.ends_with(end)),
        "runtime code is a `.js`, `.mjs` or `.cjs` file",
    )])
}

fn read<T>(
    files: &Files,
    path: &str,
    limit: usize,
    interpret: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, ExtensionError> {
    let read = match files.get(path).map(|file| str::from_utf8(file.bytes())) {
        None => Err("the extension lists it, but has no such file".to_owned()),
        Some(Err(_)) => Err("it is not UTF-8; save it as UTF-8".to_owned()),
        Some(Ok(text)) if text.len() > limit => Err(format!("it is larger than the limit of {} KiB", limit >> 10)),
        Some(Ok(text)) => interpret(text.trim_start_matches('\u{feff}')),
    };
    read.map_err(|fault| ExtensionError { path: path.to_owned(), fault })
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    json::strict(text).map_err(|fault| fault.to_string())
}

/// Autohand counts characters as JavaScript does.
fn is_text(text: &str, limit: usize) -> bool {
    (1..=limit).contains(&text.trim().encode_utf16().count())
}

fn require<const N: usize>(rules: [(bool, &str); N]) -> Result<(), String> {
    rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, fault)| Err(fault.to_owned()))
}
