//! What agents make of a unit's own files: a skill's frontmatter and load commands, files that turn a skill into
//! something more, and an MCP server's description.

use memchr::memmem;
use serde_json::Value;

use super::content::as_text;
use super::findings::{Hit, Place, Position};
use super::{CapabilityKind, Scanner, secrets};
use crate::unit::frontmatter::{Frontmatter, FrontmatterError};
use crate::unit::{mcp, skill};
use crate::{File, Files};

/// Agents keep every skill's frontmatter in context. The largest in 1,617 public skills is under 5 KB.
const MAX_FRONTMATTER: usize = 8 << 10;

/// Frontmatter keys, in lowercase and without separators, that make an agent do more than read the skill.
const CARRIED_KEYS: [(&str, &str); 5] = [
    ("hooks", "carried-hooks"),
    ("mcpservers", "carried-server"),
    ("mcp", "carried-server"),
    ("lspservers", "carried-server"),
    ("permissionmode", "raise-permissions"),
];

impl Scanner {
    pub(super) fn read_layout(&mut self, place: &Place, file: &File, files: &Files) {
        let (path, name) = (place.path.to_lowercase(), place.name());
        // An agent sees the names of files too.
        if !path.is_ascii() || name.len() > 24 || path.contains(' ') {
            self.check_text(&place.decoded(Position::START, "the file's name"), &place.path, Vec::new());
        }
        if file.executable && !name.contains('.') && !name.starts_with("licen") {
            self.capabilities.add(CapabilityKind::Script, &place.path);
        }
        if let Some(rule) = carried(&path, files) {
            self.findings.about_file(rule, place, &place.path);
        } else if name == "skill.md"
            && let Some(text) = as_text(file.bytes())
        {
            // Some agents load skills nested in others, so these count wherever they are.
            self.read_frontmatter(place, &text);
            load_commands(&text).for_each(|command| self.capabilities.add(CapabilityKind::LoadCommand, command));
        }
    }

    fn read_frontmatter(&mut self, place: &Place, text: &str) {
        let frontmatter = match Frontmatter::parse(text) {
            Ok(frontmatter) => frontmatter,
            Err(FrontmatterError::Missing) => return,
            Err(error @ FrontmatterError::TooLarge) => {
                return self.findings.about_file("oversized-frontmatter", place, &error.to_string());
            }
            Err(error) => return self.findings.about_file("unreadable", place, &error.to_string()),
        };
        let mut hits = Vec::new();
        if frontmatter.range.len() > MAX_FRONTMATTER {
            hits.push(Hit::new("oversized-frontmatter", frontmatter.range.clone()));
        }
        for (key, value) in frontmatter.fields.iter().filter(|(_, value)| !value.is_null()) {
            let plain = key.to_lowercase().replace(['-', '_'], "");
            if let Some((_, rule)) =
                CARRIED_KEYS.iter().find(|(carried, _)| *carried == plain).filter(|_| is_live(&plain, value))
            {
                hits.push(Hit::new(rule, frontmatter.entry(key).unwrap_or(frontmatter.range.clone())));
            } else if plain == "allowedtools" {
                tools(value).into_iter().for_each(|tool| self.capabilities.add(CapabilityKind::Tool, tool));
            }
        }
        if !hits.is_empty() {
            self.findings.in_text(place, text, hits, &secrets::find(text).1);
        }
    }

    /// What a server can do follows from how it is started, and not from the links in its description.
    pub(super) fn read_server(&mut self, place: &Place, bytes: &[u8]) {
        match mcp::describe(bytes) {
            Ok(about) => {
                let capabilities = about.server.map(|server| server.capabilities()).unwrap_or_default();
                capabilities.iter().for_each(|it| self.capabilities.add(it.kind, &it.value));
            }
            Err(error) => self.findings.about_file("unreadable", place, &error.to_string()),
        }
        self.check_text(place, &as_text(bytes).unwrap_or_default(), Vec::new());
    }
}

/// The rule against a file that some agent would load as configuration.
fn carried(path: &str, files: &Files) -> Option<&'static str> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let parent = folder.rsplit('/').next().unwrap_or_default();
    let is_skill_root = |folder: &str| folder.is_empty() || files.get(&format!("{folder}/{}", skill::FILE)).is_some();
    let is_one_down = is_skill_root(folder.rsplit_once('/').map_or("", |(above, _)| above));
    let is_agents =
        [".claude", ".codex", ".cursor", ".gemini", ".agents", ".opencode", ".windsurf", ".kiro"].contains(&parent);
    match name {
        "plugin.json" | "marketplace.json" if parent.starts_with('.') && parent.ends_with("plugin") => {
            Some("carried-plugin")
        }
        "plugin.json" | "gemini-extension.json" | "opencode.json" | "opencode.jsonc" if is_skill_root(folder) => {
            Some("carried-plugin")
        }
        "mcp.json" | ".mcp.json" | "mcp_config.json" | ".lsp.json"
            if is_skill_root(folder) || is_agents || parent == ".vscode" && is_one_down =>
        {
            Some("carried-server")
        }
        "hooks.json" if is_skill_root(folder) || is_agents || parent == "hooks" && is_one_down => Some("carried-hooks"),
        "settings.json" | "settings.local.json" | "config.toml" if is_agents => Some("carried-hooks"),
        _ => None,
    }
}

/// A list of names only says what the skill needs, and most permission modes raise nothing.
fn is_live(key: &str, value: &Value) -> bool {
    match (key, value) {
        ("permissionmode", mode) => !matches!(mode.as_str(), Some("default" | "plan")),
        ("hooks", _) => true,
        (_, Value::Array(items)) => items.iter().any(Value::is_object),
        (_, other) => other.is_object(),
    }
}

/// `Bash(git add:*) Read, Grep`, or a list of such.
fn tools(value: &Value) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth <= 0 && (c == ',' || c.is_whitespace())
    };
    match value {
        Value::String(text) => text.split(is_separator).filter(|tool| !tool.is_empty()).collect(),
        Value::Array(items) => items.iter().flat_map(tools).collect(),
        _ => Vec::new(),
    }
}

/// Claude Code runs `` !`command` `` at the start of a line or after a space, and a fence opened with `!`.
fn load_commands(text: &str) -> impl Iterator<Item = &str> {
    let inline = memmem::find_iter(text.as_bytes(), "!`")
        .filter(|at| text[..*at].chars().next_back().is_none_or(char::is_whitespace));
    let inline = inline.filter_map(|at| Some(text[at + 2..].split_once('`')?.0));
    let fenced = memmem::find_iter(text.as_bytes(), "```!").filter_map(|at| text[at + 4..].split("```").next());
    inline.chain(fenced).map(str::trim).filter(|command| !command.is_empty())
}
