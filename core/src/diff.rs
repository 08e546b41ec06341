//! What changed between two sets of files, for a person to review.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;

use crate::{EntryPath, File, Files};

/// Shared among the files. Past it a diff is still right, only not the shortest.
const TIME_BUDGET: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileDiff {
    pub path: EntryPath,
    pub change: FileChange,
    /// Unified hunks, with the publisher's text unescaped. `None` unless both sides are text that differs.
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
        let texts = text(old.get(path.as_str())).zip(text(new.get(path.as_str()))).filter(|(old, new)| old != new);
        let hunks = texts
            .map(|(old, new)| TextDiff::configure().timeout(timeout).diff_lines(old, new).unified_diff().to_string());
        FileDiff { path: path.clone(), change, hunks }
    };
    changes.into_iter().map(diff).collect()
}

/// A missing file is empty text.
fn text(file: Option<&File>) -> Option<&str> {
    str::from_utf8(file.map_or(&[], File::bytes)).ok().filter(|text| !text.contains('\0'))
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
