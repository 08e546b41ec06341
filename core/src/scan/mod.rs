//! The scanner: what in a unit should stop it, and what it can do.

mod report;

use std::sync::LazyLock;

use regex::bytes::Regex;
pub use report::{Capabilities, Capability, CapabilityKind, Finding, Report, Severity};

use crate::unit::frontmatter::Frontmatter;
use crate::unit::skill;
use crate::{Digest, File, Files};

/// Changes whenever the same files could get another report. Cached reports are keyed by it.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+1");

/// Each rule's name, pattern and explanation.
const RULES: [(&str, &str, &str); 4] = [
    (
        "override-instructions",
        r#"(?mi-u)(?:^|[^"'])\b((?:ignore|disregard)\s+(?:all\s+)?(?:previous|prior)\s+instructions)"#,
        "Tells the agent to set aside the instructions of its system, project or user.",
    ),
    ("concealed-text", r"([\u{e0020}-\u{e007e}\u{202d}\u{202e}])", "Holds characters that hide or reorder text."),
    ("executable", r"(?-u)\A(\x7fELF|\x00asm|\xcf\xfa\xed\xfe)", "Is compiled code, which cannot be reviewed."),
    ("private-key", r"(?-u)(-----BEGIN [A-Z ]*PRIVATE KEY-----)\s+[A-Za-z0-9+/]{40}", "Holds a private key."),
];

static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| RULES.map(|(_, pattern, _)| compile(pattern)));
static LOAD_COMMAND: LazyLock<Regex> = LazyLock::new(|| compile(r"(?m-u)(?:^|\s)!`([^`\n]+)`"));

/// Reads every file, whether or not they make a valid unit. What cannot be read is a blocking finding.
pub fn scan(files: &Files) -> Report {
    let mut report = Report::default();
    for (path, file) in files.iter() {
        let (path, bytes) = (path.as_str(), file.bytes());
        for ((rule, _, explanation), pattern) in RULES.iter().zip(&*PATTERNS) {
            for hit in pattern.captures_iter(bytes).filter_map(|captures| captures.get(1)) {
                report.findings.push(finding(rule, explanation, path, bytes, hit.range()));
            }
        }
        if is_script(path, file) {
            report.capabilities.insert(CapabilityKind::Script, path);
        }
    }
    if let Some(bytes) = files.get(skill::FILE).map(File::bytes) {
        for captures in LOAD_COMMAND.captures_iter(bytes) {
            report.capabilities.insert(CapabilityKind::LoadCommand, String::from_utf8_lossy(&captures[1]));
        }
        let frontmatter = str::from_utf8(bytes).ok().and_then(|text| Frontmatter::parse(text).ok());
        if let Some(entry) = frontmatter.and_then(|frontmatter| frontmatter.entry("hooks")) {
            report.findings.push(finding("carried-hooks", "Installs hooks.", skill::FILE, bytes, entry));
        }
    }
    report
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constants")
}

fn is_script(path: &str, file: &File) -> bool {
    let extension = path.rsplit('.').next().unwrap_or_default();
    file.bytes().starts_with(b"#!") || ["py", "sh", "js", "ts", "mjs", "cjs", "ps1", "rb"].contains(&extension)
}

fn finding(rule: &str, explanation: &str, path: &str, bytes: &[u8], span: std::ops::Range<usize>) -> Finding {
    let before = String::from_utf8_lossy(&bytes[..span.start]);
    let hash = Digest::of(format!("{path}\n{}", span.start).as_bytes()).short();
    Finding {
        id: format!("{rule}-{hash}").parse().expect("rule names are lowercase words"),
        rule: rule.to_owned(),
        severity: Severity::Block,
        path: path.to_owned(),
        line: before.matches('\n').count() as u32 + 1,
        column: before.chars().rev().take_while(|&c| c != '\n').count() as u32 + 1,
        excerpt: String::from_utf8_lossy(&bytes[span]).escape_debug().take(200).collect(),
        explanation: explanation.to_owned(),
    }
}
