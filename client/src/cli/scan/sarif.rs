//! Findings as SARIF 2.1.0, for code-scanning services and editors.

use std::path::{Component, Path};

use sealpack_core::scan::{self, Finding, Severity};
use serde_json::{Value, json};

use super::Scanned;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// Not a rule of the scanner's, but the other reason for a `blocked` verdict.
const INVALID: &str = "invalid-unit";

pub fn render(units: &[Scanned]) -> Value {
    let rule = |id: &str, text: &str, severity| json!({ "id": id, "shortDescription": { "text": text }, "defaultConfiguration": { "level": level(severity) } });
    let rules = scan::rules().iter().map(|it| rule(it.name, it.explanation, it.severity()));
    let rules: Vec<_> = rules.chain([rule(INVALID, "Is not a valid unit.", Severity::Block)]).collect();
    let results = units.iter().flat_map(|unit| {
        let invalid = unit.invalid.iter().map(|cause| invalid(&unit.path, cause));
        invalid.chain(unit.report.findings.iter().map(|finding| result(&unit.path, finding)))
    });
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "Sealpack", "version": scan::VERSION, "rules": rules } },
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Vec<_>>(),
        }],
    })
}

fn result(unit: &Path, finding: &Finding) -> Value {
    let mut region =
        json!({ "startLine": finding.line, "startColumn": finding.column, "snippet": { "text": finding.excerpt } });
    let (mut file, mut text) = (finding.path.as_str(), finding.explanation.clone());
    // A viewer can open an archive but not its member, so the message says where inside.
    if let Some((archive, member)) = finding.path.split_once("!/") {
        (file, text) = (archive, format!("{text} In {member}, line {}.", finding.line));
        region = json!({ "startLine": 1 });
    }
    json!({
        "ruleId": finding.rule,
        "level": level(finding.severity),
        "message": message(&text),
        "locations": [{ "physicalLocation": { "artifactLocation": { "uri": uri(&unit.join(file)) }, "region": region } }],
        "properties": { "findingId": finding.id },
    })
}

fn invalid(unit: &Path, cause: &str) -> Value {
    let location = json!({ "physicalLocation": { "artifactLocation": { "uri": uri(unit) } } });
    json!({ "ruleId": INVALID, "level": "error", "message": message(cause), "locations": [location] })
}

/// Brackets would make a publisher's text a link (SARIF 3.11.6).
fn message(text: &str) -> Value {
    json!({ "text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]") })
}

fn level(severity: Severity) -> &'static str {
    if severity == Severity::Block { "error" } else { "warning" }
}

/// Relative to the working folder where it can be, as services match paths against the repository's.
fn uri(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = path.strip_prefix(&here).unwrap_or(path);
    url::Url::from_file_path(path).map(String::from).unwrap_or_else(|()| {
        let encode = |part: Component| {
            url::form_urlencoded::byte_serialize(part.as_os_str().as_encoded_bytes()).collect::<String>()
        };
        let parts: Vec<_> = path.components().filter(|part| *part != Component::CurDir).map(encode).collect();
        if parts.is_empty() { ".".to_owned() } else { parts.join("/").replace('+', "%20") }
    })
}
