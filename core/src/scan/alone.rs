//! Most files have nothing to unpack, so what they add to a report does not depend on the others. Those are read in
//! parallel, and only once if several units carry the same one.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::Scanner;
use super::capabilities::Collected;
use super::findings::{Findings, Place};
use crate::files::Identity;
use crate::{EntryPath, File};

const REMEMBERED_BYTES: u64 = 8 << 20;

static READ: LazyLock<Cache<Key, Outcome, Size>> = LazyLock::new(|| Cache::with_weighter(256, REMEMBERED_BYTES, Size));

/// A file's path decides whether it is a script.
type Key = (EntryPath, Identity);

/// `None` if the file must be read with the rest of its unit, whose limits on unpacking it shares.
type Outcome = Option<Arc<(Findings, Collected)>>;

#[derive(Clone)]
struct Size;

pub fn read(path: &EntryPath, file: &File) -> Outcome {
    let read = || {
        let (mut scanner, place) = (Scanner { is_spent: true, ..Scanner::new() }, Place::file(path.as_str()));
        scanner.guarded(&place, |scanner| scanner.read_file(&place, file.bytes()));
        Ok::<_, Infallible>(scanner.unpacked.is_empty().then(|| Arc::new((scanner.findings, scanner.capabilities))))
    };
    let Ok(outcome) = READ.get_or_insert_with(&(path.clone(), file.identity()), read);
    outcome
}

impl Weighter<Key, Outcome> for Size {
    fn weight(&self, (path, identity): &Key, outcome: &Outcome) -> u64 {
        let held = outcome.as_deref().map_or(0, |(findings, capabilities)| {
            findings.bytes() + capabilities.values().map(|value| 64 + value.len()).sum::<usize>()
        });
        let kept = if let Identity::Bytes(bytes) = identity { bytes.len() } else { 0 };
        (512 + path.as_str().len() + kept + held) as u64
    }
}
