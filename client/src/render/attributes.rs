//! Keeps git from changing the line endings of rendered skills, which would change their digests in the next clone.
//!
//! Each skill gets one line in the `.gitattributes` beside its root, such as `/skills/pdf/** -text`. Other lines, and
//! so the user's own skills, are left as they are.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use sealpack_core::UnitName;

use crate::Result;
use crate::stored::disk;

const UNIT_LINE_END: &str = "/** -text";

/// Stands while any unit's line does, so that two people's installs merge.
const MERGE_LINE: &str = "/.gitattributes merge=union";

/// The folders in `root` that have a line.
pub fn listed(root: &Path) -> Result<Vec<PathBuf>> {
    let text = disk::read_text(&root.with_file_name(".gitattributes"))?.unwrap_or_default();
    let start = format!("/{}/", disk::file_name(root));
    let names = text.lines().filter_map(|line| line.strip_prefix(&start)?.strip_suffix(UNIT_LINE_END)?.parse().ok());
    Ok(names.map(|name: UnitName| root.join(name.as_str())).collect())
}

/// The files that need to change, with their new text, given whether each folder will be ours. Empty text means no file.
pub fn edits<'a>(folders: impl Iterator<Item = (&'a Path, bool)>) -> Result<Vec<(PathBuf, String)>> {
    let mut files: BTreeMap<PathBuf, BTreeMap<String, bool>> = BTreeMap::new();
    for (folder, is_ours) in folders {
        let root = disk::parent(folder);
        let line = format!("/{}/{}{UNIT_LINE_END}", disk::file_name(root), disk::file_name(folder));
        files.entry(root.with_file_name(".gitattributes")).or_default().insert(line, is_ours);
    }
    let mut edits = Vec::new();
    // Git does not follow a link here either.
    for (path, mut lines) in files.into_iter().filter(|(path, _)| !path.is_symlink()) {
        let old = disk::read_text(&path)?.unwrap_or_default();
        let present: HashSet<_> = old.lines().collect();
        let has_others = present.iter().any(|line| line.ends_with(UNIT_LINE_END) && !lines.contains_key(*line));
        lines.insert(MERGE_LINE.to_owned(), has_others || lines.values().any(|is_ours| *is_ours));
        let mut new: String =
            old.split_inclusive('\n').filter(|line| lines.get(line.trim_end()) != Some(&false)).collect();
        for (line, _) in lines.iter().filter(|(line, is_ours)| **is_ours && !present.contains(line.as_str())) {
            let separator = if new.is_empty() || new.ends_with('\n') { "" } else { "\n" };
            new.extend([separator, line, "\n"]);
        }
        edits.extend((new != old).then_some((path, new)));
    }
    Ok(edits)
}
