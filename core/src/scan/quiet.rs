//! Most files have no finding and nothing to inflate, so what they add to a report does not depend on the others.
//! Those are read in parallel, and only once if several units carry the same one.

use std::convert::Infallible;
use std::sync::LazyLock;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::Scanner;
use super::capabilities::Collected;
use super::findings::Place;
use crate::{Digest, EntryPath, File};

const REMEMBERED_BYTES: u64 = 4 << 20;

/// A file's path decides whether it is a script, so the key holds that too.
static READ: LazyLock<Cache<(EntryPath, Digest), Option<Collected>, Size>> =
    LazyLock::new(|| Cache::with_weighter(1000, REMEMBERED_BYTES, Size));

#[derive(Clone)]
struct Size;

/// The file's capabilities, or `None` if it must be read with the rest of its unit, whose limits it shares.
pub fn read(path: &EntryPath, file: &File) -> Option<Collected> {
    let read = || {
        let (mut scanner, place) = (Scanner { is_spent: true, ..Scanner::new() }, Place::file(path.as_str()));
        scanner.guarded(&place, |scanner| scanner.read_file(&place, file.bytes()));
        Ok::<_, Infallible>(scanner.findings.is_empty().then_some(scanner.capabilities))
    };
    let Ok(capabilities) = READ.get_or_insert_with(&(path.clone(), file.sha256()), read);
    capabilities
}

impl Weighter<(EntryPath, Digest), Option<Collected>> for Size {
    fn weight(&self, (path, _): &(EntryPath, Digest), capabilities: &Option<Collected>) -> u64 {
        let values = capabilities.iter().flat_map(Collected::values).map(|value| 64 + value.len());
        (512 + path.as_str().len() + values.sum::<usize>()) as u64
    }
}
