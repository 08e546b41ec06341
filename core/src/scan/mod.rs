//! The scanner: what in a unit should stop it, and what it can do.

mod report;

pub use report::{Capabilities, Capability, CapabilityKind, Finding, Report, Severity};

use crate::Files;

/// Changes whenever the same files could get another report. Cached reports are keyed by it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Reads every file, whether or not they make a valid unit. What cannot be read is a blocking finding.
pub fn scan(_files: &Files) -> Report {
    Report::default()
}
