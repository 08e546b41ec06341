//! A unit as a person needs to see it before deciding: signer, capabilities, findings and changes.

use anstyle::AnsiColor;
use sealpack_core::boundary::Boundary;
use sealpack_core::diff::FileDiff;
use sealpack_core::scan::{Capabilities, Finding, Severity};

use super::output::{BAD, BOLD, DIM, PLAIN, Text, WARN, brief, joined};
use crate::project::{Change, Review};

/// How many values of one capability a summary names.
const SUMMARY: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Summary,
    Everything,
}

impl Text {
    pub fn review(&mut self, unit: &Review, detail: Detail) -> &mut Self {
        self.push(BOLD, format!("{} {}", unit.origin, unit.version)).line(format!(" as {}", unit.id));
        self.line(format!("  {}", brief(&unit.description, if detail == Detail::Summary { 200 } else { usize::MAX })));
        match &unit.signer {
            Some(signer) => {
                self.field("signed by", format!("{signer}{}", if unit.first_party { ", first-party" } else { "" }))
            }
            None => self.push(DIM, format!("  {:<18}", "signed by")).push(BAD, "no one").end(),
        };
        self.field("digest", unit.digest);
        unit.status
            .filter(|status| *status != sealpack_core::log::Status::Live)
            .iter()
            .for_each(|status| _ = self.field("release", status));
        if unit.capabilities.is_empty() {
            self.field("capabilities", "none found");
        }
        self.capabilities("", &unit.capabilities, detail);
        unit.boundary.iter().for_each(|boundary| self.boundary(boundary));
        unit.caveats.iter().for_each(|caveat| _ = self.field("mind", caveat));
        if unit.findings.is_empty() {
            self.field("findings", "none");
        }
        unit.findings.iter().for_each(|finding| self.finding(finding));
        unit.change.iter().for_each(|change| self.change(unit, change));
        self
    }

    pub fn diffs(&mut self, files: &[FileDiff]) {
        for file in files {
            self.status(BOLD, file.change.as_str(), &file.path);
            for line in file.hunks.iter().flat_map(|hunks| hunks.lines()) {
                let style = match line.as_bytes().first() {
                    Some(b'+') => AnsiColor::Green.on_default(),
                    Some(b'-') => AnsiColor::Red.on_default(),
                    Some(b'@') => DIM,
                    _ => PLAIN,
                };
                self.push(style, line).end();
            }
        }
    }

    pub fn finding(&mut self, finding: &Finding) {
        let (style, word) = if finding.severity == Severity::Block { (BAD, "  blocking") } else { (WARN, "  warning") };
        self.status(style, word, format!("{} at {}:{}:{}", finding.id, finding.path, finding.line, finding.column));
        self.line(format!("    {}", finding.explanation)).push(DIM, format!("    > {}", finding.excerpt)).end();
    }

    pub fn capabilities(&mut self, prefix: &str, capabilities: &Capabilities, detail: Detail) {
        for group in capabilities.iter().collect::<Vec<_>>().chunk_by(|a, b| a.kind == b.kind) {
            let shown = if detail == Detail::Summary { SUMMARY.min(group.len()) } else { group.len() };
            let more = if shown < group.len() {
                format!(" and {} more (see `sealpack show`)", group.len() - shown)
            } else {
                String::new()
            };
            self.field(
                &format!("{prefix}{} ", group[0].kind.label()),
                joined(group[..shown].iter().map(|each| &each.value)) + &more,
            );
        }
    }

    /// Never shortened, since what is left out could be what matters.
    fn boundary(&mut self, Boundary { filesystem, network, tools, environment, rules }: &Boundary) {
        fn listed(list: &[impl std::fmt::Display]) -> String {
            if list.is_empty() { "nothing".to_owned() } else { joined(list) }
        }
        let lists = [
            ("reads", filesystem.read.as_deref().map(listed)),
            ("writes", filesystem.write.as_deref().map(listed)),
            ("never opens", (!filesystem.forbidden.is_empty()).then(|| joined(&filesystem.forbidden))),
            ("reaches", network.allow.as_deref().map(listed)),
            ("calls", tools.allowed.as_deref().map(listed)),
            ("never calls", (!tools.forbidden.is_empty()).then(|| joined(&tools.forbidden))),
            ("inherits", environment.as_deref().map(listed)),
        ];
        self.field("boundary", "ctxsec.yaml");
        lists.iter().for_each(|(label, list)| list.iter().for_each(|list| _ = self.field(&format!("  {label}"), list)));
        rules.iter().for_each(|rule| {
            _ = self.field("  requires", format!("{}: {}", rule.id, brief(rule.expression(), usize::MAX)))
        });
    }

    fn change(&mut self, unit: &Review, change: &Change) {
        let caveat = if change.compared { "" } else { ", whose files could not be had, so all shows as new" };
        self.status(BOLD, "Changes", format!("from {}{caveat}", change.from_version));
        match &change.from_signer {
            same if *same == unit.signer => self.field("signer", "the same"),
            other => self.status(
                WARN,
                "  the signer changed",
                format!("from {}", other.as_ref().map_or("no one".to_owned(), ToString::to_string)),
            ),
        };
        if change.gained.is_empty() && change.lost.is_empty() {
            self.field("capabilities", "the same");
        }
        self.capabilities("+ ", &change.gained, Detail::Everything);
        self.capabilities("- ", &change.lost, Detail::Everything);
        change.widened.iter().for_each(|way| _ = self.status(WARN, "  the boundary widens:", way));
        self.diffs(&change.files);
    }
}
