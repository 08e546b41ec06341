//! Lists the hooks, rules and commands that agents will load. Sealpack never installs or changes these.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use super::{Agent, Place, config, locate};
use crate::stored::disk;

/// How deep to look in a folder.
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
        for path in files(&root) {
            found.extend(names(kind, &root, &path).into_iter().map(|name| Found { kind, name, path: path.clone() }));
        }
    }
    found.into_iter().collect()
}

fn files(root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = WalkDir::new(root).follow_links(true).max_depth(DEPTH).into_iter().filter_entry(is_shown);
    walk.flatten().filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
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
    let settings = config::parse_json(&disk::read_text(path).ok()??)?;
    let hooks = settings["hooks"].as_object().into_iter().flatten();
    let is_users = |hook: &serde_json::Value| hook.is_object() && !hook.to_string().contains(super::hook::COMMAND);
    let live = hooks.filter(|(_, hooks)| hooks.as_array().is_some_and(|hooks| hooks.iter().any(is_users)));
    Some(live.map(|(event, _)| event.clone()).collect())
}
