//! Hashes the sources that decide a scan's result, so that no cached report outlives them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in ["src/scan", "src/unit"] {
        println!("cargo::rerun-if-changed={folder}");
        hash_tree(Path::new(folder), &mut hasher)?;
    }
    println!("cargo::rustc-env=SCANNER_SOURCES={:016x}", hasher.finish());
    Ok(())
}

fn hash_tree(path: &Path, hasher: &mut impl Hasher) -> io::Result<()> {
    if path.is_file() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash_tree(child, hasher))
}
