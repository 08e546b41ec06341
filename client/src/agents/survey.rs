//! Lists the hooks, rules and commands that agents will load. Sealpack never installs or changes these.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Agent, Place, config, locate};

/// How deep to look in a folder. The limit also ends a loop of links.
const DEPTH: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Found {
    /// `hook`, `rule` or `command`.
    pub kind: &'static str,
    /// A hook's event, or a file's name.
    pub name: String,
    pub path: PathBuf,
}

/// Sorted, and with a file that several agents read listed once.
pub fn survey(agents: &[&Agent], place: Place<'_>) -> Vec<Found> {
    let mut roots = BTreeSet::new();
    for Agent { row, .. } in agents {
        for (kind, locations) in [("hook", &row.hooks), ("rule", &row.rules), ("command", &row.commands)] {
            roots.extend(locate(locations, place).map(|root| (kind, root)));
        }
    }
    let mut found = BTreeSet::new();
    for (kind, root) in roots {
        for path in files(&root, DEPTH) {
            found.extend(names(kind, &root, &path).into_iter().map(|name| Found { kind, name, path: path.clone() }));
        }
    }
    found.into_iter().collect()
}

fn files(path: &Path, depth: usize) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    let entries = fs::read_dir(path).into_iter().filter(|_| depth > 0).flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    shown.flat_map(|entry| files(&entry.path(), depth - 1)).collect()
}

fn names(kind: &str, root: &Path, path: &Path) -> Vec<String> {
    if kind == "hook" && path.extension().is_some_and(|end| end == "json") {
        return events(path).unwrap_or_else(|| vec!["(unreadable)".to_owned()]);
    }
    let name = match path.strip_prefix(root) {
        Ok(inside) if path != root => inside.with_extension(""),
        _ => path.file_name().unwrap_or_default().into(),
    };
    vec![name.to_string_lossy().replace('\\', "/")]
}

/// The keys of a settings file's `hooks` that have something to run.
fn events(path: &Path) -> Option<Vec<String>> {
    let settings = config::parse_json(&fs::read_to_string(path).ok()?)?;
    let hooks = settings["hooks"].as_object().into_iter().flatten();
    let is_users = |hook: &serde_json::Value| hook.is_object() && !hook.to_string().contains(super::hook::COMMAND);
    let live = hooks.filter(|(_, hooks)| hooks.as_array().is_some_and(|hooks| hooks.iter().any(is_users)));
    Some(live.map(|(event, _)| event.clone()).collect())
}
