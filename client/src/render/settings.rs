//! What agents' settings files are to become. Servers and hooks can share a file, so each edit starts from the last.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::servers::unreadable;
use super::{Found, Plan, Step};
use crate::Result;
use crate::agents::{Config, Undo};
use crate::stored::{disk, document};

#[derive(Clone, Default)]
pub struct Settings {
    /// What is needed to give each file back as it was.
    pub undo: Vec<(Config, Undo)>,
    /// By their real paths. `None` deletes the file.
    pub(super) texts: BTreeMap<PathBuf, Option<String>>,
    /// The files whose hooks hold a skill to its boundary.
    pub(super) guarding: BTreeSet<PathBuf>,
    pub(super) displaced: Vec<Displaced>,
}

/// Something of the user's that an edit takes out of a file.
#[derive(Clone)]
pub(super) struct Displaced {
    pub from: PathBuf,
    /// Comes between "your" and the file in a message.
    pub what: String,
    /// The name and ending to keep it under.
    pub kept_as: (&'static str, &'static str),
    pub text: String,
}

impl Settings {
    /// With the servers' entries as `plans` leave them. Writes nothing.
    pub fn new(plans: &[Plan], undo: &[(Config, Undo)]) -> Result<Self> {
        let mut edits: BTreeMap<&Config, (BTreeMap<_, _>, Vec<_>)> = BTreeMap::new();
        for (plan, step) in plans.iter().flat_map(|plan| plan.steps.iter().map(move |step| (plan, step))) {
            if let Step::Entry { config, found, new } = step {
                let (changes, edited) = edits.entry(config).or_default();
                changes.insert(plan.id.name.to_string(), new.clone());
                edited.extend((*found == Found::Edited).then_some(plan.id.name.as_str()));
            }
        }
        let mut this = Self { undo: undo.to_vec(), ..Self::default() };
        for (config, (changes, edited)) in edits {
            let old = this.text(&config.path)?;
            let new = config.edit_noting(old.as_deref(), &changes, &mut this.undo).map_err(unreadable)?;
            this.displaced.extend(displaced(config, old.as_deref(), new.as_deref(), &edited)?);
            this.texts.insert(config.path.clone(), new);
        }
        Ok(this)
    }

    /// The file as the edits so far leave it.
    pub(super) fn text(&self, path: &Path) -> Result<Option<String>> {
        let edited = if self.texts.is_empty() { None } else { self.texts.get(&disk::resolve(path)) };
        edited.cloned().map_or_else(|| disk::read_text(path), Ok)
    }
}

/// The entries that the user changed, and any comment of theirs that stood inside one of ours.
fn displaced(config: &Config, old: Option<&str>, new: Option<&str>, edited: &[&str]) -> Result<Vec<Displaced>> {
    let (mut entries, mut all) = (config.entries(old).map_err(unreadable)?, Vec::new());
    let loses_comments = comments(new, &config.entries(new).map_err(unreadable)?) < comments(old, &entries);
    let mut keep = |what, ending, text| {
        all.push(Displaced { from: config.path.clone(), what, kept_as: ("servers", ending), text })
    };
    if !edited.is_empty() {
        entries.retain(|name, _| edited.contains(&name.as_str()));
        keep(format!("version of `{}` in", edited.join("`, `")), "json", document::to_json(&entries)?);
    }
    if loses_comments {
        let remaining: HashSet<_> = new.unwrap_or_default().lines().collect();
        let lost = old.unwrap_or_default().lines().filter(|line| !remaining.contains(line));
        keep("comments in".to_owned(), "txt", lost.flat_map(|line| [line, "\n"]).collect());
    }
    Ok(all)
}

/// Counts the marks that start a comment, less those inside the entries' own strings.
fn comments(text: Option<&str>, entries: &BTreeMap<String, Value>) -> isize {
    let marks = |text: &str| ["#", "//", "/*"].iter().map(|mark| text.matches(mark).count() as isize).sum::<isize>();
    marks(text.unwrap_or_default()) - entries.values().map(|entry| marks(&entry.to_string())).sum::<isize>()
}
