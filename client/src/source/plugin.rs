//! The manifest of a Claude Code plugin or an Agent Plugin, as far as it leads to MCP servers.

use serde_json::Value;

use super::tree::{join, split};
use crate::stored::document;

pub const FILE: &str = "plugin.json";

pub struct Plugin {
    /// Its folder in the tree.
    pub root: String,
    pub manifest: Value,
}

impl Plugin {
    /// `None` if the file at `path` is no plugin's manifest: other programs use the same name.
    pub fn read(path: &str, bytes: &[u8]) -> Option<serde_json::Result<Self>> {
        let (folder, FILE) = split(path) else { return None };
        let manifest = document::foreign_json::<Value>(bytes);
        let is_agent_plugin =
            |manifest: &Value| manifest["$schema"].as_str().is_some_and(|it| it.contains("agent-plugins.org"));
        let root = match split(folder) {
            (root, own) if own.starts_with('.') && own.ends_with("-plugin") => root,
            _ => manifest.as_ref().is_ok_and(is_agent_plugin).then_some(folder)?,
        };
        Some(manifest.map(|manifest| Self { root: root.to_owned(), manifest }))
    }

    /// Lists of servers, and the paths of files that hold more.
    pub fn declared(&self) -> &[Value] {
        let declared = &self.manifest["mcpServers"];
        declared.as_array().map_or(std::slice::from_ref(declared), Vec::as_slice)
    }

    /// The paths in the tree of the files that may list its servers.
    pub fn server_files(&self) -> Vec<String> {
        let files = self.declared().iter().filter_map(Value::as_str).chain([".mcp.json", "mcp.json"]);
        files.map(|file| join(&self.root, file.trim_start_matches("./"))).collect()
    }
}
