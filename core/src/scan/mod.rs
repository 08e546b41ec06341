//! The scanner: what in a unit should stop it, and what it can do.
//!
//! ```text
//! layout                        what agents make of the unit's own files: frontmatter, plugins, server.json
//! hosted                        what other hosts make of them: handlers, runtime code, permissions
//! content -> containers, pdf    what each file is, and what is inside it
//!         -> text -> concealed, secrets, encoded, capabilities
//!                 -> words -> lexicon -> occurrences -> matcher -> stance    the patterns in rules/
//!                          -> classifier -> stance                           other wordings of the same
//! alone, bytes, plain, sieve    shortcuts, which change no result
//! ```
//!
//! Every step takes time in proportion to its input, and all that is inflated draws on one allowance.

mod alone;
mod bytes;
mod capabilities;
mod classifier;
mod concealed;
mod containers;
mod content;
mod encoded;
mod findings;
mod hosted;
mod layout;
mod letters;
mod lexicon;
mod links;
mod matcher;
mod occurrences;
mod operand;
mod pdf;
mod plain;
mod report;
mod rules;
mod secrets;
mod sieve;
mod stance;
mod text;
mod words;

use std::panic::{AssertUnwindSafe, catch_unwind};

#[doc(hidden)]
pub use classifier::passage::{passages, word_hash};
pub use report::{Capabilities, Capability, CapabilityKind, Finding, Report, Severity};
pub use rules::{Example, Rule, rules};

use self::findings::{Findings, Place};
use crate::files::Tally;
use crate::unit::mcp;
use crate::{Files, Kind, Limits, parallel};

/// Changes whenever the same files could get another report. Cached reports are keyed by it.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("SCANNER_SOURCES"));

/// How many files are read at once. Each may have as many findings as a whole report, so this bounds memory.
const BATCH: usize = 256;

/// Reads every file, whether or not they make a valid unit. What cannot be read is a blocking finding.
pub fn scan(files: &Files) -> Report {
    let (mut scanner, kind) = (Scanner::new(), Kind::of(files).ok());
    let all: Vec<_> = files.iter().collect();
    for batch in all.chunks(BATCH) {
        let read = parallel::map_sized(batch, |(_, file)| file.bytes().len(), |(path, file)| alone::read(path, file));
        for ((path, file), read) in batch.iter().zip(read) {
            let place = Place::file(path.as_str());
            scanner.guarded(&place, |scanner| {
                if place.path == mcp::FILE && kind == Some(Kind::Mcp) {
                    return scanner.read_server(&place, file.bytes());
                }
                scanner.read_layout(&place, file, files);
                match read.as_deref() {
                    Some((findings, capabilities)) => {
                        scanner.findings.extend(findings);
                        scanner.capabilities.extend(capabilities);
                    }
                    None => scanner.read_file(&place, file.bytes()),
                }
                if let Some(kind) = kind.filter(|kind| place.path == kind.marker()) {
                    scanner.read_hosted(&place, kind, files);
                }
            });
        }
    }
    scanner.finish()
}

/// What one scan has found so far. Each module adds its own `read_*` step.
struct Scanner {
    findings: Findings,
    capabilities: capabilities::Collected,
    /// Counts what is inflated, at every depth together.
    unpacked: Tally,
    is_spent: bool,
}

impl Scanner {
    fn new() -> Self {
        Self {
            findings: Findings::default(),
            capabilities: capabilities::Collected::default(),
            unpacked: Limits::default().tally(),
            is_spent: false,
        }
    }

    fn guarded(&mut self, place: &Place, step: impl FnOnce(&mut Self)) {
        if catch_unwind(AssertUnwindSafe(|| step(self))).is_err() {
            self.findings.about_file("scan-failed", place, "the scanner failed on this file");
        }
    }

    fn finish(self) -> Report {
        Report { findings: self.findings.into_sorted(), capabilities: self.capabilities.into_bounded() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_rule_blocks_and_cannot_be_waived() {
        let mut scanner = Scanner::new();
        scanner.guarded(&Place::file("SKILL.md"), |_| panic!("a faulty rule"));
        let report = scanner.finish();
        let blocking: Vec<_> = report.blocking().map(|finding| (&*finding.rule, finding.is_waivable())).collect();
        assert_eq!(blocking, [("scan-failed", false)]);
    }
}
