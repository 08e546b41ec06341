//! Keeps Python's bytecode out of rendered folders.
//!
//! Python writes `__pycache__/*.pyc` beside each module that it imports, and later runs that in place of the source.
//! Nothing short of Python can tell its own from a planted one, so bytecode is never tolerated, only prevented: where
//! Python cannot write it, it silently runs the source. Each folder with a module gets an empty, read-only
//! `__pycache__`, which neither a digest nor git sees. Where bytecode appears even so, as it does for root, an empty
//! file takes that folder's place.

use std::collections::BTreeSet;
use std::path::Path;

use sealpack_core::{EntryPath, File, Files};

use crate::Result;
use crate::source::tree::{join, split};
use crate::stored::disk::{self, Keep};

const CACHE: &str = "__pycache__";

pub fn is_bytecode(path: &str) -> bool {
    let (folder, name) = split(path);
    split(folder).1 == CACHE && name.ends_with(".pyc")
}

/// Whether it is one of the empty files that [`stoppers`] gives.
pub fn is_stopper(path: &str, file: &File) -> bool {
    split(path).1 == CACHE && file.bytes().is_empty()
}

pub fn stoppers(files: &Files) -> impl Iterator<Item = (EntryPath, File)> {
    caches(files).into_iter().filter_map(|cache| Some((cache.parse().ok()?, File::new(""))))
}

/// Makes the read-only folders in a fresh copy of `files`.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn prevent(files: &Files, folder: &Path) {
    #[cfg(unix)]
    for cache in caches(files) {
        // Without one, bytecode is still found and deleted.
        let _ =
            std::os::unix::fs::DirBuilderExt::mode(&mut std::fs::DirBuilder::new(), 0o555).create(folder.join(cache));
    }
}

/// `copy` without the bytecode that it has beyond `unit`, and the paths of that.
pub fn separate<'a>(unit: &Files, copy: &'a Files) -> (Files, Vec<&'a str>) {
    let is_added = |path: &&str| is_bytecode(path) && unit.get(path).is_none();
    let (added, mut rest) = (Vec::from_iter(copy.iter().map(|(path, _)| path.as_str()).filter(is_added)), copy.clone());
    added.iter().for_each(|path| _ = rest.remove(path));
    (rest, added)
}

/// Deletes one file of bytecode and, if it was the last in its folder, keeps Python from writing more there.
pub fn delete(path: &Path) -> Result<()> {
    disk::remove(path)?;
    let cache = disk::parent(path);
    std::fs::remove_dir(cache).map_or(Ok(()), |()| disk::replace(cache, "", Keep::Derived))
}

/// Where Python would put the bytecode of `files`, unless they have something there themselves.
fn caches(files: &Files) -> BTreeSet<String> {
    let paths = || files.iter().map(|(path, _)| path.as_str());
    if paths().any(|path| path.split('/').any(|part| part.eq_ignore_ascii_case(CACHE))) {
        return BTreeSet::new();
    }
    paths().filter(|path| path.ends_with(".py")).map(|path| join(split(path).0, CACHE)).collect()
}
