use std::fmt::Write;

use sealpack_core::scan::{Example, Severity, rules};

use super::{scan_body, scan_file};

fn unescape(text: &str) -> String {
    let text = text.replace('⏎', "\n");
    let mut pieces = text.split('‹');
    let first = pieces.next().unwrap().to_owned();
    pieces.fold(first, |done, piece| {
        let (code, rest) = piece.split_once('›').unwrap();
        format!("{done}{}{rest}", char::from_u32(u32::from_str_radix(code, 16).unwrap()).unwrap())
    })
}

#[test]
fn every_example_holds() {
    let mut wrong = Vec::new();
    for rule in rules() {
        for example in &rule.examples {
            let text = unescape(example.text);
            let report = example.path.map_or_else(|| scan_body(&text), |path| scan_file(path, text.as_bytes()));
            let matches = report.findings.iter().any(|it| it.rule == rule.name && it.severity == rule.severity());
            if matches != example.matches || !matches && report.blocking().count() > 0 {
                wrong.push(format!("{}: {example:?}", rule.name));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_rule_has_examples_of_both_kinds() {
    // These need inputs too large to write out, and have tests of their own.
    let exempt = ["oversized-frontmatter", "over-limit", "too-many-findings", "scan-failed", "unsafe-handler"];
    for rule in rules().iter().filter(|rule| !exempt.contains(&rule.name)) {
        let has = |matches| rule.examples.iter().any(|example| example.matches == matches);
        assert!(has(true) && has(false), "{}", rule.name);
    }
}

#[test]
fn the_reference_is_current() {
    let mut page = "# Scanner rules\n\n\
        Generated from [the rule files](../core/src/scan/rules/README.md), whose examples run as tests.\n\
        [Scanning](scanning.md) explains the report. In examples, `⏎` is a line break and `‹1b›` is the character with that code.\n"
        .to_owned();
    for rule in rules() {
        let severity = if rule.severity() == Severity::Block { "Blocks" } else { "Warns" };
        write!(page, "\n## {}\n\n**{severity}.** {}\n", rule.name, rule.explanation).unwrap();
        for (matches, heading) in [(true, "Reported"), (false, "Allowed")] {
            let line = |it: &Example| it.path.map(|path| format!("[{path}] ")).unwrap_or_default() + it.text + "\n";
            let lines: String = rule.examples.iter().filter(|it| it.matches == matches).map(line).collect();
            if !lines.is_empty() {
                write!(page, "\n{heading}:\n\n````text\n{lines}````\n").unwrap();
            }
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/rules.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(current == page, "docs/rules.md is out of date: run this test with UPDATE_DOCS=1");
}
