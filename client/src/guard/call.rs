//! What the guard can tell about a tool call from its name and arguments.

use std::path::Path;

use sealpack_core::boundary::{Boundary, Request, Rules};
use serde_json::Value;

use crate::{Error, Result};

/// What each of the agents' own tools does, and the names that it goes by. In a boundary, any of them means them all.
const TOOLS: [(Effect, &[&str]); 7] = [
    (Effect::Runs, &["run_command", "Bash", "Shell", "run_shell_command", "exec_command", "PowerShell", "write_bash"]),
    (Effect::Reads, &["view_file", "Read", "read_file", "read_many_files", "view", "view_image", "NotebookRead"]),
    (Effect::Reads, &["list_dir", "LS", "list_directory", "Glob"]),
    (Effect::Reads, &["grep_search", "Grep", "search_file_content", "rg"]),
    (Effect::Writes, &["write_to_file", "Write", "write_file", "create", "Delete", "apply_patch"]),
    (
        Effect::Writes,
        &[
            "replace_file_content",
            "Edit",
            "MultiEdit",
            "NotebookEdit",
            "replace",
            "StrReplace",
            "str_replace_editor",
            "apply_patch",
        ],
    ),
    (Effect::Fetches, &["read_url_content", "WebFetch", "web_fetch"]),
];

const PATH_KEYS: [&str; 9] =
    ["path", "paths", "file_path", "filePath", "absolute_path", "notebook_path", "dir_path", "source", "destination"];

const PATCH_HEADS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Runs,
    Reads,
    Writes,
    Fetches,
}

pub struct Call<'a> {
    pub tool: &'a str,
    pub args: &'a Value,
    pub command: String,
    pub paths: Vec<String>,
}

impl<'a> Call<'a> {
    pub fn new(tool: &'a str, args: &'a Value) -> Self {
        let named = |keys: &'static [&str]| keys.iter().flat_map(|key| strings(&args[key]));
        if tool == "apply_patch" {
            let lines = strings(args).into_iter().flat_map(str::lines);
            let paths = lines.filter_map(|line| PATCH_HEADS.iter().find_map(|head| line.trim().strip_prefix(head)));
            return Self { tool, args, command: String::new(), paths: paths.map(|path| path.trim().into()).collect() };
        }
        let included = if tool == "read_many_files" { named(&["include"]) } else { named(&[]) };
        let paths = named(&PATH_KEYS).chain(included).map(str::to_owned).collect();
        let command = if tool == "write_bash" { named(&["input"]) } else { named(&["command", "cmd"]) };
        Self { tool, args, command: command.collect::<Vec<_>>().join(" "), paths }
    }

    /// The words of its shell command that could be paths. What the shell computes is not seen.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.command.split(|c: char| c.is_whitespace() || "\"'`;&|<>()=".contains(c)).filter(|word| !word.is_empty())
    }

    /// Where a search by name starts: its pattern up to the first wildcard, in each of its folders.
    pub fn glob_roots(&self) -> Option<Vec<String>> {
        let pattern = self.args["pattern"].as_str().or(self.args["glob_pattern"].as_str());
        let pattern = pattern.filter(|_| self.tool.eq_ignore_ascii_case("Glob"))?;
        let wildcard = pattern.find(['*', '?', '[', '{']);
        let end = wildcard.map_or(pattern.len(), |at| pattern[..at].rfind('/').map_or(0, |slash| slash + 1));
        let (fixed, rest) = pattern.split_at(end);
        let climbs = rest.split(['/', '{', ',', '}']).any(|part| part == "..");
        let leaves = climbs || ["{/", ",/", "{~", ",~"].iter().any(|start| rest.contains(start));
        let fixed = if leaves { "/" } else { fixed };
        if self.paths.is_empty() || fixed.starts_with('~') {
            return Some(vec![fixed.to_owned()]);
        }
        Some(self.paths.iter().map(|folder| Path::new(folder).join(fixed).display().to_string()).collect())
    }

    /// Applies a boundary's tool lists, to the tool under any of `names`, and its rules.
    pub fn check(&self, boundary: &Boundary, rules: &Rules, names: &[&str]) -> Result<(), String> {
        if !boundary.tools.allows(names) {
            return Err(format!("the tool `{}` is not allowed", self.tool));
        }
        let url = self.args["url"].as_str().unwrap_or_default();
        rules.check(&Request { tool: self.tool, command: &self.command, url, paths: &self.paths, args: self.args })
    }
}

pub fn rules(boundary: &Boundary) -> Result<Rules> {
    Rules::new(&boundary.rules).map_err(Error::invalid)
}

/// What one of the agents' own tools does.
pub fn effect(tool: &str) -> Option<Effect> {
    groups(tool).map(|(effect, _)| *effect).next()
}

/// Every name of one of the agents' own tools.
pub fn aliases(tool: &str) -> Vec<&str> {
    groups(tool).flat_map(|(_, names)| names.iter().copied()).chain([tool]).collect()
}

/// Every string in a value, at any depth.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn groups(tool: &str) -> impl Iterator<Item = &'static (Effect, &'static [&'static str])> {
    TOOLS.iter().filter(move |(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(tool)))
}
