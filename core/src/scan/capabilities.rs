//! What a unit's text shows that it can do. Values name things (a path, a host, a variable) and never a line, so an
//! edit that adds no power changes nothing.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::findings::{Place, visible};
use super::lexicon::SetId;
use super::matcher::Window;
use super::rules::BOOK;
use super::{Capabilities, CapabilityKind, links, secrets};
use crate::Digest;

/// How many values of one kind are listed.
const MAX_LISTED: usize = 60;
const MAX_VALUE_BYTES: usize = 300;

const SCRIPT_EXTENSIONS: [&str; 33] = [
    "sh",
    "bash",
    "zsh",
    "fish",
    "ksh",
    "command",
    "py",
    "pyw",
    "pth",
    "ipynb",
    "js",
    "mjs",
    "cjs",
    "jsx",
    "ts",
    "mts",
    "tsx",
    "rb",
    "pl",
    "php",
    "lua",
    "r",
    "ps1",
    "psm1",
    "bat",
    "cmd",
    "vbs",
    "hta",
    "applescript",
    "go",
    "cs",
    "swift",
    "rs",
];

/// What comes right before the name of an environment variable.
const VARIABLE_READS: [&str; 11] = [
    "environ[",
    "environ.get(",
    "getenv(",
    "Getenv(",
    "process.env",
    "env.get(",
    "ENV[",
    "$env:",
    "$Env:",
    "env::var(",
    "EnvironmentVariable(",
];

/// Variables that every shell sets, or that an agent substitutes.
const COMMON_VARIABLES: [&str; 9] =
    ["HOME", "PATH", "PWD", "USER", "SHELL", "TMPDIR", "ARGUMENTS", "BASH_SOURCE", "RANDOM"];

static READS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let patterns = ["://"].into_iter().chain(VARIABLE_READS);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(patterns).expect("the patterns are few")
});

static SETS: LazyLock<[SetId; 4]> =
    LazyLock::new(|| ["credential-file", "package-install", "pipe-to-shell", "url"].map(|name| BOOK.set(name)));

#[derive(Default)]
pub struct Collected(BTreeMap<CapabilityKind, BTreeSet<String>>);

impl Collected {
    pub fn add(&mut self, kind: CapabilityKind, value: &str) {
        let values = self.0.entry(kind).or_default();
        if !values.contains(value) {
            values.insert(value.to_owned());
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for (&kind, values) in &other.0 {
            values.iter().for_each(|value| self.add(kind, value));
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &String> {
        self.0.values().flatten()
    }

    pub fn add_from_text(&mut self, place: &Place, text: &str) {
        let is_licence = place.name().starts_with("licen") && !place.is_script;
        for found in READS.find_iter(text) {
            if found.pattern().as_usize() > 0 {
                let names = variable(&text[found.end()..]).into_iter().chain(destructured(&text[..found.start()]));
                names.for_each(|name| self.add(CapabilityKind::Variable, name));
            } else if !is_licence
                && !is_xml_name(&text[..found.start()])
                && let Some(host) = links::host_after_scheme(&text[found.start()..]).filter(|host| is_reachable(host))
            {
                self.add(CapabilityKind::Host, &host.to_lowercase());
            }
        }
        // In a shell, `$NAME` is as often the script's own variable as the environment's.
        let own = LazyCell::new(|| assignments(text));
        for name in memchr::memchr_iter(b'$', text.as_bytes()).filter_map(|at| variable(&text[at + 1..])) {
            if (place.is_script || name.contains('_')) && !own.contains(name) {
                self.add(CapabilityKind::Variable, name);
            }
        }
    }

    pub fn add_from_window(&mut self, window: &Window) {
        let [credential_file, package_install, pipe_to_shell, url] = *SETS;
        let text = window.text;
        // `.aws/credentials` also holds the phrase `.aws`.
        for spans in window.occurrences(credential_file).chunk_by(|a, b| a.first == b.first) {
            let bytes = window.bytes(spans[spans.len() - 1]);
            let start = bytes.start - usize::from(text[..bytes.start].ends_with('.'));
            if !text[start..bytes.end].contains(char::is_whitespace) {
                self.add(CapabilityKind::CredentialPath, &text[start..bytes.end].to_lowercase().replace('\\', "/"));
            }
        }
        for &span in window.occurrences(package_install) {
            let bytes = window.bytes(span);
            let manager = text[bytes.clone()].split(' ').next().unwrap_or_default();
            if manager.contains(['.', '_', '\n']) {
                continue;
            }
            let limit = if manager.ends_with('x') { 1 } else { 20 };
            for package in packages(&text[bytes.end..text.floor_char_boundary(bytes.end + MAX_VALUE_BYTES)]).take(limit)
            {
                self.add(CapabilityKind::Package, &format!("{} {package}", ecosystem(&manager.to_lowercase())));
            }
        }
        for shell in window.occurrences(pipe_to_shell) {
            let urls = window.occurrences(url);
            let next = urls.partition_point(|url| url.first < shell.first);
            let mut nearest = urls[next.saturating_sub(1)..]
                .iter()
                .take(2)
                .filter(|url| window.are_on_one_line(url.first, shell.first));
            if let Some(host) = nearest.next().and_then(|&url| links::host_after_scheme(&text[window.bytes(url).end..]))
            {
                self.add(CapabilityKind::Installer, &host.to_lowercase());
            }
        }
    }

    /// A long list or value is cut, and a digest stands for the rest, so that a change there still shows as one.
    pub fn into_bounded(self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        for (kind, values) in self.0 {
            for value in values.iter().take(MAX_LISTED) {
                let first_secret = secrets::find(value).1.first().map(|secret| secret.start);
                let end = value.floor_char_boundary(first_secret.unwrap_or(MAX_VALUE_BYTES).min(MAX_VALUE_BYTES));
                let rest = (end < value.len()).then(|| format!("… ({})", Digest::of(value.as_bytes()).short()));
                capabilities.insert(kind, visible(&value[..end]) + &rest.unwrap_or_default());
            }
            if values.len() > MAX_LISTED {
                let rest = Digest::of_parts(values.iter().skip(MAX_LISTED).flat_map(|value| [value, "\n"]));
                capabilities.insert(kind, format!("… and {} more ({})", values.len() - MAX_LISTED, rest.short()));
            }
        }
        capabilities
    }
}

pub fn is_script(name: &str, text: &str) -> bool {
    text.starts_with("#!") || name.rsplit_once('.').is_some_and(|(_, extension)| SCRIPT_EXTENSIONS.contains(&extension))
}

fn is_reachable(host: &str) -> bool {
    (links::is_domain(host) || links::is_address(host)) && !links::is_local(host)
}

/// Whether the URL that follows is an XML namespace, which nothing fetches.
fn is_xml_name(before: &str) -> bool {
    let Some(attribute) = before.strip_suffix("=\"http").or(before.strip_suffix("=\"https")) else { return false };
    let name = attribute[attribute.floor_char_boundary(attribute.len().saturating_sub(32))..]
        .rsplit(char::is_whitespace)
        .next();
    name.is_some_and(|name| name.starts_with("xmlns") || name.ends_with("amespace") || name == "Type")
}

fn variable(text: &str) -> Option<&str> {
    let text = &text[text.bytes().take(3).take_while(|byte| b"{.[\"'".contains(byte)).count()..];
    let name = &text[..text.bytes().take(80).take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count()];
    let is_name = name.len() > 2
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && !name.contains(|c: char| c.is_ascii_lowercase());
    (is_name && !COMMON_VARIABLES.contains(&name)).then_some(name)
}

/// The names in `const { HOST, PORT } = `, if the text ends so.
fn destructured(before: &str) -> impl Iterator<Item = &str> {
    let recent = &before[before.floor_char_boundary(before.len().saturating_sub(MAX_VALUE_BYTES))..];
    let braces = recent.trim_end_matches([' ', '=']).strip_suffix('}').and_then(|list| list.rsplit_once('{'));
    braces.into_iter().flat_map(|(_, list)| list.split(',')).filter_map(|name| variable(name.trim_start()))
}

/// The names that a shell text gives values to, apart from those that default to themselves: `PORT="${PORT:-80}"`.
fn assignments(text: &str) -> BTreeSet<&str> {
    let names = memchr::memchr_iter(b'=', text.as_bytes()).filter_map(|at| {
        let length =
            text[..at].bytes().rev().take_while(|&byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_')).count();
        let name = &text[at - length..at];
        let is_exported = text[..at - length].ends_with("export ");
        let defaults_to_itself =
            || text[at + 1..].trim_start_matches('"').strip_prefix('$').and_then(variable) == Some(name);
        (length > 2 && !is_exported && !defaults_to_itself()).then_some(name)
    });
    names.collect()
}

/// The arguments of an install command that name packages, without their versions.
fn packages(rest: &str) -> impl Iterator<Item = &str> {
    const TAKE_A_VALUE: [&str; 8] =
        ["-r", "-e", "-c", "-i", "--index-url", "--extra-index-url", "--python", "--version"];
    const PROSE: [&str; 12] = ["and", "or", "to", "the", "if", "in", "for", "is", "then", "with", "first", "a"];
    let line = rest
        .strip_prefix(' ')
        .unwrap_or_default()
        .split(['\n', '`', '#', '&', '|', ';', ')', ','])
        .next()
        .unwrap_or_default();
    let mut previous = "";
    let arguments = line.split_whitespace().take_while(|word| !PROSE.contains(word));
    arguments.filter(move |word| !TAKE_A_VALUE.contains(&std::mem::replace(&mut previous, word))).filter_map(|word| {
        let word = word.trim_matches(['"', '\'']);
        let end = word.char_indices().find(|&(at, c)| "=<>[~!\"'\\".contains(c) || c == '@' && at > 0);
        let name = word[..end.map_or(word.len(), |(at, _)| at)].trim_end_matches(['.', ':']);
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '@').then_some(name)
    })
}

fn ecosystem(manager: &str) -> &str {
    match manager {
        "pip" | "pip3" | "pipx" | "uv" | "uvx" | "poetry" => "pypi",
        "npx" | "pnpm" | "yarn" | "bun" | "bunx" => "npm",
        "apt-get" => "apt",
        other => other,
    }
}
