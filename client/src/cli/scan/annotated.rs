//! A unit's verdict for a person: each finding under the source that it is about, then what the unit can do.

use std::ops::Range;

use sealpack_core::scan::{Finding, Severity};
use unicode_width::UnicodeWidthStr;

use super::{Scanned, Verdict};
use crate::cli::output::{BAD, BOLD, DIM, GOOD, PLAIN, Text, WARN, count, joined};

pub fn render(units: &[Scanned]) -> Text {
    let mut text = Text::default();
    for unit in units {
        text.status(
            if unit.verdict == Verdict::Clean { GOOD } else { BAD },
            &unit.verdict.to_string(),
            unit.path.display(),
        );
        unit.invalid.iter().for_each(|cause| _ = text.field("invalid", cause));
        let capabilities: Vec<_> = unit.report.capabilities.iter().collect();
        for of_one_kind in capabilities.chunk_by(|a, b| a.kind == b.kind) {
            text.field(of_one_kind[0].kind.label(), joined(of_one_kind.iter().map(|capability| &capability.value)));
        }
        unit.report.findings.iter().for_each(|finding| annotate(&mut text, unit, finding));
    }
    if units.len() > 1 {
        let blocked = units.iter().filter(|unit| unit.verdict == Verdict::Blocked).count();
        text.end().line(format!("{} scanned, {blocked} blocked", count(units.len(), "unit")));
    }
    text
}

fn annotate(text: &mut Text, unit: &Scanned, finding: &Finding) {
    let (style, word) = if finding.severity == Severity::Block { (BAD, "blocks") } else { (WARN, "warns") };
    let number = finding.line.to_string();
    let margin = " ".repeat(number.len());
    text.end().push(style, format!("  {word}[{}]", finding.id)).push(BOLD, format!(": {}", finding.explanation)).end();
    text.push(DIM, format!("  {margin}--> "));
    text.line(format!("{}:{}:{}", unit.path.join(&finding.path).display(), finding.line, finding.column));

    let part = |range| finding.excerpt.get(range).unwrap_or_default();
    let Range { start, end } = finding.highlight;
    let (before, found, after) = (part(0..start), part(start..end), part(end..finding.excerpt.len()));
    text.push(DIM, format!("  {number} | ")).push(PLAIN, before).push(style, found).line(after);
    text.push(DIM, format!("  {margin} | ")).push(PLAIN, " ".repeat(before.width()));
    text.push(style, "^".repeat(found.width().max(1))).end();
}
