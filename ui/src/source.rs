//! A publisher's text line by line: a file, the lines round a finding, or a diff.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use maud::{Markup, html};
use sealpack_core::diff::{self, FileChange, FileDiff};
use sealpack_core::scan::Finding;
use sealpack_core::visible::visible;
use sealpack_core::{File, Files};

use crate::{Link, Shown, Tone, badge, notice, pager};

/// How much of a file, or of a diff, one page holds.
pub const PAGE_BYTES: usize = 128 << 10;

/// How many characters of a long line to show on either side of a finding.
const REACH: usize = 240;

/// One page of a file, counted from 1, with the lines of `findings` marked.
pub fn file(file: &File, findings: &[&Finding], page: usize, link: &Link) -> Markup {
    let Some(text) = diff::text(file) else {
        return notice(Tone::Plain, &format!("this file is not text; its hash is `{}`", file.sha256()));
    };
    if text.is_empty() {
        return notice(Tone::Plain, "this file is empty");
    }
    let starts: Vec<_> = std::iter::successors(Some(0), |start| next_page(&text, *start)).collect();
    let page = page.clamp(1, starts.len());
    let (start, end) = (starts[page - 1], starts.get(page).copied().unwrap_or(text.len()));
    let first = text[..start].matches('\n').count() + 1;
    let flagged: BTreeSet<_> = findings.iter().map(|finding| finding.line as usize).collect();
    html! {
        .source {
            @for (line, number) in text[start..end].lines().zip(first..) {
                div.flagged[flagged.contains(&number)] id={ "L" (number) } data-line=(number) { span { (Shown(line)) } }
            }
        }
        (pager(page, starts.len(), link))
    }
}

/// Pages break after a line where they can.
fn next_page(text: &str, start: usize) -> Option<usize> {
    let end = text.floor_char_boundary(start + PAGE_BYTES);
    (end < text.len()).then(|| text[start..end].rfind('\n').map_or(end, |last| start + last + 1))
}

/// The lines at and beside some findings, by path and number.
pub struct Nearby<'a>(BTreeMap<(&'a str, usize), String>);

impl<'a> Nearby<'a> {
    /// Reads each file once, however many findings it has. A line too long for a page is left out.
    pub fn of(findings: &[&'a Finding], files: &'a Files) -> Self {
        let mut wanted = BTreeMap::<&str, BTreeSet<usize>>::new();
        findings.iter().for_each(|finding| wanted.entry(&finding.path).or_default().extend(numbers(finding)));
        let mut found = BTreeMap::new();
        for (path, numbers) in wanted {
            let text = files.get(path).and_then(diff::text).unwrap_or_default();
            let mut lines = text.lines().zip(1..);
            let lines = numbers.into_iter().map_while(|wanted| lines.find(|(_, number)| *number == wanted));
            found.extend(
                lines.filter(|(line, _)| line.len() <= PAGE_BYTES).map(|(line, at)| ((path, at), line.to_owned())),
            );
        }
        Self(found)
    }

    /// What was decoded, masked or inside an archive is not in its line, so it is added as the scanner read it.
    pub fn render(&self, finding: &Finding) -> Markup {
        let hit = finding.excerpt.get(finding.highlight.clone()).unwrap_or(&finding.excerpt);
        let clipped = |number| {
            let (line, is_own) = (self.0.get(&(finding.path.as_str(), number))?, number == finding.line as usize);
            let skipped = if is_own { (finding.column as usize).saturating_sub(REACH) } else { 0 };
            let part: String = line.chars().skip(skipped).take(2 * REACH).collect();
            let ellipsis = |is_cut| if is_cut { "…" } else { "" };
            Some((number, is_own, format!("{}{part}{}", ellipsis(skipped > 0), ellipsis(!line.ends_with(&part)))))
        };
        let lines: Vec<_> = numbers(finding).filter_map(clipped).collect();
        html! {
            .source {
                @for (number, is_own, line) in &lines {
                    div.flagged[*is_own] data-line=(number) {
                        @match line.split_once(hit).filter(|_| *is_own) {
                            Some((before, after)) => span { (Shown(before)) b { (Shown(hit)) } (Shown(after)) },
                            None => span { (Shown(line)) },
                        }
                    }
                }
                @if !lines.iter().any(|(.., line)| visible(line).contains(hit)) {
                    div.flagged data-line="→" { span { (Shown(&finding.excerpt)) } }
                }
            }
        }
    }
}

fn numbers(finding: &Finding) -> RangeInclusive<usize> {
    (finding.line as usize).saturating_sub(1).max(1)..=finding.line as usize + 1
}

/// Every file that differs is named. Hunks are shown while the page has room.
pub fn diffs(files: &[FileDiff]) -> Markup {
    let mut room = 2 * PAGE_BYTES;
    let mut fits = |hunks: &str| room.checked_sub(hunks.len()).map(|left| room = left).is_some();
    html! {
        @for file in files {
            @let tone = match file.change {
                FileChange::Added => Tone::Good,
                FileChange::Removed => Tone::Bad,
                _ => Tone::Plain,
            };
            details.panel open {
                summary { code { (Shown(file.path.as_str())) } (badge(tone, file.change.as_str())) }
                @match &file.hunks {
                    Some(text) if fits(text) => (hunks(text)),
                    Some(_) => (notice(Tone::Warn, "this change is too long to show here; read the whole file")),
                    None if file.change == FileChange::Mode => {},
                    None => (notice(Tone::Plain, "there is no text to compare")),
                }
            }
        }
    }
}

fn hunks(text: &str) -> Markup {
    html! {
        .source.diff {
            @for line in text.lines() {
                @match line.split_at_checked(1) {
                    Some(("+", rest)) => div.added data-line="+" { ins { (Shown(rest)) } },
                    Some(("-", rest)) => div.removed data-line="−" { del { (Shown(rest)) } },
                    Some((" ", rest)) => div { span { (Shown(rest)) } },
                    _ => div.hunk { span { (Shown(line)) } },
                }
            }
        }
    }
}
