//! Builds the scanner's lexicon, and hashes the sources that decide a scan's result, so that no cached report outlives them.

mod tables;

/// The scanner's own reading of words and rules.
#[allow(dead_code)]
#[path = "../src/scan"]
mod scan {
    pub mod letters;
    pub mod lexicon;
    pub mod rules;
    mod sieve;
    pub mod words;
}

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut tables = tables::Tables::new();
    let book = scan::rules::Book::read(&mut |phrase, set| tables.add(phrase, set));
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("lexicon.rs"), tables.into_source(&book.supersets))?;

    let mut hasher = DefaultHasher::new();
    for folder in ["build", "src"] {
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
