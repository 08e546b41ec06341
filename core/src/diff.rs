//! What changed between two versions of a unit, or two sets of files, for a person to review.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use crate::files::SIGNATURE;
use crate::unit::DESCRIPTOR;
use crate::{EntryPath, File, Files, Unit};

/// Shared among the files. Past it a diff is still right, only not the shortest.
const TIME_BUDGET: Duration = Duration::from_secs(1);

pub struct UnitDiff {
    /// Each way in which its boundary allows more than it did.
    pub widened: Vec<String>,
    /// The author's, without the two that change with every version.
    pub files: Vec<FileDiff>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileDiff {
    pub path: EntryPath,
    pub change: FileChange,
    /// Unified hunks, with the publisher's text unescaped. Only `\n` ends a line. `None` if no text differs.
    pub hunks: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileChange {
    Added,
    Removed,
    Edited,
    /// Only whether it is executable.
    Mode,
}

/// With no `old` version, every file is new.
pub fn units(old: Option<&Unit>, new: &Unit) -> UnitDiff {
    let widened = match (old.and_then(|old| old.about().boundary.as_ref()), &new.about().boundary) {
        (Some(old), Some(new)) => new.beyond(old),
        (Some(_), None) => vec!["it has no boundary any more".to_owned()],
        (None, _) => Vec::new(),
    };
    let mut files = between(old.map_or(&Files::default(), Unit::files), new.files());
    files.retain(|file| ![SIGNATURE, DESCRIPTOR].contains(&file.path.as_str()));
    UnitDiff { widened, files }
}

/// The paths that differ, in order.
pub fn changes<'a>(old: &'a Files, new: &'a Files) -> impl Iterator<Item = (&'a EntryPath, FileChange)> {
    let paths: BTreeSet<_> = old.iter().chain(new.iter()).map(|(path, _)| path).collect();
    paths.into_iter().filter_map(|path| match (old.get(path.as_str()), new.get(path.as_str())) {
        (None, _) => Some((path, FileChange::Added)),
        (_, None) => Some((path, FileChange::Removed)),
        (Some(old), Some(new)) if old.sha256() != new.sha256() => Some((path, FileChange::Edited)),
        (Some(old), Some(new)) => (old.executable != new.executable).then_some((path, FileChange::Mode)),
    })
}

pub fn between(old: &Files, new: &Files) -> Vec<FileDiff> {
    let changes: Vec<_> = changes(old, new).collect();
    let timeout = TIME_BUDGET / changes.len().max(1) as u32;
    let diff = |(path, change): (&EntryPath, FileChange)| {
        let old = old.get(path.as_str()).and_then(text).unwrap_or_default();
        let new = new.get(path.as_str()).map_or(Some(Cow::Borrowed("")), text);
        let hunks = new.filter(|new| *new != old).map(|new| hunks(&old, &new, timeout));
        FileDiff { path: path.clone(), change, hunks }
    };
    changes.into_iter().map(diff).collect()
}

/// A file as a person is shown it, whole or in a diff. Neither a NUL nor invalid UTF-8 alone makes it binary.
pub fn text(file: &File) -> Option<Cow<'_, str>> {
    let bytes = file.bytes();
    (!bytes.contains(&0) || str::from_utf8(bytes).is_ok()).then(|| String::from_utf8_lossy(bytes))
}

/// The library also ends a line at a lone CR, both when it splits and when it prints, so both are done here.
fn hunks(old: &str, new: &str, timeout: Duration) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let diff = TextDiff::configure().timeout(timeout).diff_slices(&old, &new);
    let mut hunks = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        hunks += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            let line: &str = change.value();
            let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            hunks += &format!("{}{line}{end}", change.tag());
        }
    }
    hunks
}

impl FileChange {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Edited => "edited",
            Self::Mode => "mode changed",
        }
    }
}
