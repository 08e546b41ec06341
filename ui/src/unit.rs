//! The one view of a unit: who signed it, what the scanner found, what it can do, what changed, and every file.

use std::cmp::Reverse;

use axum::response::Response;
use maud::{Markup, html};
use sealpack_core::diff::FileDiff;
use sealpack_core::name::FindingId;
use sealpack_core::scan::{Capabilities, Finding, Severity};
use sealpack_core::unit::Origin;
use sealpack_core::unit::frontmatter::Frontmatter;
use sealpack_core::{Digest, File, Files, Kind, Signer, boundary};
use semver::Version;
use serde::Deserialize;

use crate::page::inert;
use crate::source::Nearby;
use crate::{Link, Shown, Tone, badge, count, kind_icon, markdown, notice, sentence, source};

pub struct UnitView<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub version: &'a Version,
    pub digest: Digest,
    pub description: &'a str,
    pub signer: Option<&'a Signer>,
    pub taken_from: Option<&'a Origin>,
    pub files: &'a Files,
    pub findings: &'a [Finding],
    pub waived: Vec<FindingId>,
    pub capabilities: &'a Capabilities,
    pub changes: Option<Changes<'a>>,
    /// Rendering hides link targets and more, so whoever has to decide is shown what the agent will read.
    pub as_source: bool,
    /// This page, at this digest.
    pub link: Link,
}

/// How a unit differs from another version of it.
pub struct Changes<'a> {
    pub from_version: &'a Version,
    pub from_signer: Option<&'a Signer>,
    pub gained: &'a Capabilities,
    pub lost: &'a Capabilities,
    pub files: &'a [FileDiff],
}

/// The part of a page's query that opens a file.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub file: Option<String>,
    pub page: usize,
    pub raw: bool,
}

/// What the Hub or the site adds to the view.
#[derive(Default)]
pub struct Slots {
    pub badges: Markup,
    /// More `div`s of a `dt` and a `dd`.
    pub facts: Markup,
    /// Above the overview.
    pub lead: Markup,
    /// Above the list of files.
    pub aside: Markup,
}

impl Reading {
    /// The file's bytes as inert text, if that is what was asked for.
    pub fn raw_file(&self, files: &Files) -> Option<Response> {
        Some(inert(files.get(self.file.as_ref().filter(|_| self.raw)?)?.bytes()))
    }
}

impl UnitView<'_> {
    /// Findings past this many are counted, not shown. Those that block come first.
    pub const MAX_FINDINGS: usize = 100;

    pub fn render(&self, reading: &Reading, slots: Slots) -> Markup {
        html! {
            .unit {
                (kind_icon(self.kind))
                div {
                    .title { h1 { (Shown(self.name)) " " span { (self.version) } } (slots.badges) }
                    p { (Shown(self.description)) }
                }
            }
            .facts {
                dl {
                    div {
                        dt { "Signed by" }
                        dd {
                            @match self.signer {
                                Some(signer) => b { (signer.id) }, None => (badge(Tone::Bad, "no one"))
                            }
                        }
                    }
                    (slots.facts)
                    @if let Some(origin) = self.taken_from {
                        div { dt { "Taken, says its publisher, from" } dd { (Shown(&origin.to_string())) } }
                    }
                }
                dl.hashes {
                    @if let Some(signer) = self.signer {
                        dt { "Key fingerprint" } dd { code { (signer.key.fingerprint()) } }
                    }
                    dt { "Digest" } dd { code { (self.digest) } }
                }
            }
            .columns {
                div {
                    @if let Some(path) = &reading.file {
                        a.back href=(self.link) { "← Overview" }
                        (self.file(path, reading.page))
                    } @else {
                        (slots.lead)
                        (self.scan())
                        @if let Some(changes) = &self.changes { (self.changed(changes)) }
                        section {
                            h2 { "What it can do" }
                            @if self.capabilities.is_empty() {
                                (notice(Tone::Plain, "no scripts, hosts, variables or tools were found"))
                            }
                            (capabilities(self.capabilities))
                        }
                        @if self.files.get(boundary::FILE).is_some() { (self.file(boundary::FILE, 1)) }
                        (self.main_file())
                    }
                }
                div { (slots.aside) (self.file_list(reading.file.as_deref())) }
            }
        }
    }

    fn scan(&self) -> Markup {
        let mut findings: Vec<_> = self.findings.iter().collect();
        findings.sort_by_key(|finding| (self.waived.contains(&finding.id), Reverse(finding.severity)));
        let shown = &findings[..findings.len().min(Self::MAX_FINDINGS)];
        let nearby = Nearby::of(shown, self.files);
        html! {
            section {
                h2 { "Scan" }
                @if findings.is_empty() {
                    (notice(Tone::Good, &format!("no findings in {}", count(self.files.len(), "file"))))
                }
                @for finding in shown { (self.finding(finding, &nearby)) }
                @if let more @ 1.. = findings.len() - shown.len() {
                    (notice(Tone::Warn, &format!("and {more} more, which `sealpack scan` lists")))
                }
            }
        }
    }

    fn finding(&self, finding: &Finding, nearby: &Nearby) -> Markup {
        let (tone, label) = match finding.severity {
            _ if finding.is_waivable() && self.waived.contains(&finding.id) => (Tone::Plain, "waived"),
            Severity::Block => (Tone::Bad, "blocking"),
            _ => (Tone::Warn, "warning"),
        };
        let file = self.files.get(&finding.path);
        let link = file.map(|_| format!("{}#L{}", self.link.with("file", &finding.path), finding.line));
        html! {
            .panel.finding.(tone) {
                header {
                    (badge(tone, label))
                    code { (finding.id) }
                    a href=[link] { (Shown(&finding.path)) ":" (finding.line) }
                }
                p { (sentence(&finding.explanation)) }
                (nearby.render(finding))
            }
        }
    }

    fn changed(&self, changes: &Changes) -> Markup {
        html! {
            section #changes {
                h2 { "Changes from " (changes.from_version) }
                @if changes.from_signer != self.signer {
                    @let former = changes.from_signer.map_or("no one".to_owned(), |signer| format!("`{signer}`"));
                    (notice(Tone::Warn, &format!("the signer changed: that version was signed by {former}")))
                }
                @if !changes.gained.is_empty() { h3 { "New capabilities" } .gained { (capabilities(changes.gained)) } }
                @if !changes.lost.is_empty() { h3 { "Dropped capabilities" } (capabilities(changes.lost)) }
                @if changes.files.is_empty() { (notice(Tone::Plain, "the author's files are the same")) }
                (source::diffs(changes.files))
            }
        }
    }

    fn main_file(&self) -> Markup {
        let path = self.kind.marker();
        let is_prose =
            |file: &&File| !self.as_source && path.ends_with(".md") && file.bytes().len() <= source::PAGE_BYTES;
        let Some(text) = self.files.get(path).filter(is_prose).and_then(|file| str::from_utf8(file.bytes()).ok())
        else {
            return self.file(path, 1);
        };
        let body = &text[Frontmatter::parse(text).map_or(0, |frontmatter| frontmatter.body_start)..];
        let link = |path: &str| self.files.get(path).map(|_| self.link.with("file", path));
        html! {
            section.panel {
                header { h2 { (path) } a href=[link(path)] { "Source" } }
                .prose { (markdown::render(body, link)) }
            }
        }
    }

    fn file(&self, path: &str, page: usize) -> Markup {
        let Some(file) = self.files.get(path) else { return notice(Tone::Warn, &format!("there is no file `{path}`")) };
        let findings: Vec<_> = self.findings.iter().filter(|finding| finding.path == path).collect();
        let link = self.link.with("file", path);
        html! {
            section.panel {
                header {
                    h2 { (Shown(path)) }
                    @if file.executable { (badge(Tone::Warn, "executable")) }
                    a href=(link.with("raw", true)) { "Raw" }
                }
                (source::file(file, &findings, page, &link))
            }
        }
    }

    fn file_list(&self, open: Option<&str>) -> Markup {
        html! {
            nav.panel aria-label="Files" {
                header { h2 { (count(self.files.len(), "file")) } }
                .list {
                    @for (path, file) in self.files.iter() {
                        @let current = (open == Some(path.as_str())).then_some("page");
                        a href=(self.link.with("file", path)) aria-current=[current] {
                            code { @for part in path.as_str().split_inclusive(['/', '_']) { (Shown(part)) wbr; } }
                            small { (size(file.bytes().len())) }
                        }
                    }
                }
            }
        }
    }
}

fn capabilities(all: &Capabilities) -> Markup {
    let all: Vec<_> = all.iter().collect();
    html! {
        @if !all.is_empty() {
            dl.panel.capabilities {
                @for group in all.chunk_by(|a, b| a.kind == b.kind) {
                    div { dt { (group[0].kind.label()) } dd { @for each in group { code { (Shown(&each.value)) } } } }
                }
            }
        }
    }
}

fn size(bytes: usize) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
