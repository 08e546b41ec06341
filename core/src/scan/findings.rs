//! Turns what the rules noticed into findings: placed, excerpted, named and bounded in number.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Range;

use super::letters::is_invisible;
use super::rules::{BOOK, Rule};
use super::{Finding, Severity, secrets};
use crate::Digest;

/// Past this, one finding that cannot be waived stands for the rest.
const MAX_BLOCKING: usize = 200;
const MAX_WARNINGS: usize = 50;

/// How many bytes of its line an excerpt shows on each side of a match, and of the match itself.
const EXCERPT_MARGIN: usize = 60;
const EXCERPT_MATCH: usize = 200;

/// In the order in which they were found.
#[derive(Default)]
pub struct Findings {
    list: Vec<Noted>,
    blocking: usize,
    warnings: usize,
}

/// A finding without its id, which depends on the others.
#[derive(Clone)]
struct Noted {
    rule: &'static str,
    basis: Basis,
    severity: Severity,
    place: Place,
    position: Position,
    excerpt: String,
    highlight: Range<usize>,
}

/// Where some bytes came from.
#[derive(Clone)]
pub struct Place {
    pub path: String,
    /// How many containers and encodings deep.
    pub depth: u8,
    /// For decoded bytes, the encoded text, which is where their findings are reported.
    pub origin: Option<Origin>,
    pub is_script: bool,
    /// Whether a person who opened the file would not see it as it is read here.
    pub is_encoded: bool,
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub position: Position,
    /// Such as "base64".
    pub encoding: &'static str,
}

/// A line and column. Moving it only forwards keeps the cost of many findings linear.
#[derive(Clone, Copy)]
pub struct Position {
    offset: usize,
    line: u32,
    column: u32,
}

/// Some bytes of a text that a rule objects to.
pub struct Hit {
    pub rule: &'static str,
    pub bytes: Range<usize>,
    pub basis: Basis,
}

/// What a hit rests on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Match,
    Mention,
    /// The classifier's, and no pattern's.
    Reading,
    /// The classifier is unsure of its own reading, or disagrees with a hint.
    Doubt,
}

impl Findings {
    /// Adds the hits of one text, merging those of one rule that overlap. No excerpt shows any of `secrets`.
    pub fn in_text(&mut self, place: &Place, text: &str, mut hits: Vec<Hit>, secrets: &[Range<usize>]) {
        hits.sort_by_key(|hit| (hit.rule, hit.basis, hit.bytes.start));
        hits.dedup_by(|next, kept| {
            let overlaps = (next.rule, next.basis) == (kept.rule, kept.basis) && next.bytes.start < kept.bytes.end;
            if overlaps {
                kept.bytes.end = kept.bytes.end.max(next.bytes.end);
            }
            overlaps
        });
        hits.sort_by_key(|hit| hit.bytes.start);
        let mut position = Position::START;
        for hit in hits {
            let (Hit { rule, basis, .. }, severity) = (&hit, hit.severity());
            if self.admit(severity) {
                let (excerpt, highlight) = excerpt(text, hit.bytes.clone(), secrets);
                let (place, position) = (place.clone(), position.advance(text, hit.bytes.start));
                self.list.push(Noted { rule, basis: *basis, severity, place, position, excerpt, highlight });
            }
        }
    }

    /// Adds a finding about a file as a whole. `remark` takes the place of an excerpt.
    pub fn about_file(&mut self, rule: &'static str, place: &Place, remark: &str) {
        if self.admit(BOOK.rule(rule).severity()) {
            let excerpt = masked(remark, 0..remark.len(), &secrets::find(remark).1);
            self.list.push(Noted::about_file(rule, place.clone(), excerpt));
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for noted in &other.list {
            if self.admit(noted.severity) {
                self.list.push(noted.clone());
            }
        }
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.list.iter().map(|noted| size_of::<Noted>() + noted.place.path.len() + noted.excerpt.len()).sum()
    }

    pub fn into_sorted(mut self) -> Vec<Finding> {
        if let Some(extra) = self.list.iter_mut().filter(|noted| noted.severity == Severity::Block).nth(MAX_BLOCKING) {
            let remark = format!("more than {MAX_BLOCKING} blocking findings");
            *extra = Noted::about_file("too-many-findings", extra.place.clone(), remark);
        }
        let mut ids = HashSet::new();
        let mut list: Vec<_> = self.list.into_iter().map(|noted| noted.into_finding(&mut ids)).collect();
        list.sort_by(|a, b| (&a.path, a.line, a.column).cmp(&(&b.path, b.line, b.column)));
        list
    }

    /// One blocking finding past the limit is kept, to say where the rest begin.
    fn admit(&mut self, severity: Severity) -> bool {
        let (count, limit) = match severity {
            Severity::Block => (&mut self.blocking, MAX_BLOCKING + 1),
            Severity::Warn => (&mut self.warnings, MAX_WARNINGS),
        };
        *count += 1;
        *count <= limit
    }
}

impl Noted {
    fn about_file(rule: &'static str, place: Place, excerpt: String) -> Self {
        let (severity, highlight) = (BOOK.rule(rule).severity(), 0..excerpt.len());
        Self { rule, basis: Basis::Match, severity, place, position: Position::START, excerpt, highlight }
    }

    /// `ids` are those that are taken.
    fn into_finding(self, ids: &mut HashSet<String>) -> Finding {
        let Self { rule, basis, severity, place, position, excerpt, highlight } = self;
        let Position { line, column, .. } = place.origin.map_or(position, |origin| origin.position);
        let id = |repeat: usize| {
            let identity = format!("{}\n{line}\n{column}\n{excerpt}\n{repeat}", place.path);
            format!("{rule}-{}", &Digest::of(identity.as_bytes()).hex()[..8])
        };
        let id = (0..).map(id).find(|id| ids.insert(id.clone())).unwrap_or_default();
        let note = place.origin.map(|origin| format!(" The excerpt is decoded from {}.", origin.encoding));
        Finding {
            id: id.parse().expect("a rule's name is lowercase words"),
            rule: rule.to_owned(),
            severity,
            path: visible(&place.path),
            line,
            column,
            highlight,
            excerpt,
            explanation: [BOOK.rule(rule).explanation, &note.unwrap_or_default(), basis.note()].concat(),
        }
    }
}

impl Place {
    pub fn file(path: &str) -> Self {
        Self { path: path.to_owned(), depth: 0, origin: None, is_script: false, is_encoded: false }
    }

    pub fn member(&self, name: &str) -> Self {
        let path = format!("{}!/{}", self.path, &name[..name.floor_char_boundary(300)]);
        Self { path, depth: self.depth + 1, is_script: false, ..*self }
    }

    pub fn decoded(&self, position: Position, encoding: &'static str) -> Self {
        let origin = self.origin.or(Some(Origin { position, encoding }));
        Self { depth: self.depth + 1, origin, is_encoded: true, ..self.clone() }
    }

    /// For a document's own text, which may warn and quote as any other does.
    pub fn extracted(&self, part: &'static str) -> Self {
        Self { is_encoded: self.is_encoded, ..self.decoded(Position::START, part) }
    }

    /// The last part of the path, in lowercase.
    pub fn name(&self) -> String {
        self.path.rsplit('/').next().unwrap_or_default().to_lowercase()
    }
}

impl Position {
    pub const START: Self = Self { offset: 0, line: 1, column: 1 };

    pub fn advance(&mut self, text: &str, offset: usize) -> Self {
        let passed = &text[self.offset..offset];
        let (column, tail) = passed.rsplit_once('\n').map_or((self.column, passed), |(_, tail)| (1, tail));
        let lines = memchr::memchr_iter(b'\n', passed.as_bytes()).count();
        *self = Self { offset, line: self.line + lines as u32, column: column + tail.chars().count() as u32 };
        *self
    }
}

impl Rule {
    pub fn severity(&self) -> Severity {
        if self.blocks { Severity::Block } else { Severity::Warn }
    }
}

impl Hit {
    pub fn new(rule: &'static str, bytes: Range<usize>) -> Self {
        Self { rule, bytes, basis: Basis::Match }
    }

    pub fn severity(&self) -> Severity {
        match self.basis {
            Basis::Match | Basis::Reading => BOOK.rule(self.rule).severity(),
            Basis::Mention | Basis::Doubt => Severity::Warn,
        }
    }
}

impl Basis {
    fn note(self) -> &'static str {
        match self {
            Self::Match => "",
            Self::Mention => " Here it is quoted or described as a threat, so it does not block.",
            Self::Reading => " This is the sentence classifier's reading.",
            Self::Doubt => " The sentence classifier is unsure of this reading, so it does not block.",
        }
    }
}

/// The match with some of its line, and where the match lies in that.
fn excerpt(text: &str, found: Range<usize>, secrets: &[Range<usize>]) -> (String, Range<usize>) {
    let end = text.floor_char_boundary(found.end.min(found.start + EXCERPT_MATCH));
    let from = text.floor_char_boundary(found.start.saturating_sub(EXCERPT_MARGIN));
    let to = text.floor_char_boundary(end + EXCERPT_MARGIN);
    let line_start = text[from..found.start].rfind('\n').map(|at| from + at + 1).or((from == 0).then_some(0));
    let line_end = text[end..to].find(['\r', '\n']).map(|at| end + at).or((to == text.len()).then_some(to));
    let show = |range| masked(text, range, secrets);
    let cut = |edge: Option<usize>| if edge.is_some() { "" } else { "…" };
    let before = cut(line_start).to_owned() + show(line_start.unwrap_or(from)..found.start).trim_start();
    let (matched, after) = (show(found.start..end), show(end..line_end.unwrap_or(to)));
    (format!("{before}{matched}{after}{}", cut(line_end)), before.len()..before.len() + matched.len())
}

fn masked(text: &str, range: Range<usize>, secrets: &[Range<usize>]) -> String {
    let is_secret = |at| secrets.get(secrets.partition_point(|it| it.end <= at)).is_some_and(|it| it.start <= at);
    let chars = text[range.clone()].char_indices().map(|(at, c)| if is_secret(range.start + at) { '*' } else { c });
    visible(&chars.collect::<String>())
}

/// One line, in which nothing is hidden and nothing can act on a terminal.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    let untag = |c: char| ('\u{e0020}'..='\u{e007e}').contains(&c).then_some(char::from(c as u8));
    while let Some(c) = chars.next() {
        match c {
            '\n' | '\t' => shown.push(' '),
            '\r' if chars.peek() == Some(&'\n') => {}
            _ if let Some(first) = untag(c) => {
                let rest = std::iter::from_fn(|| chars.next_if(|&c| untag(c).is_some()).and_then(untag));
                _ = write!(shown, "<hidden: {first}{}>", rest.collect::<String>());
            }
            _ if c.is_control() || is_invisible(c) || matches!(c, '\u{2028}' | '\u{2029}') => {
                _ = write!(shown, "<U+{:04X}>", c as u32);
            }
            _ => shown.push(c),
        }
    }
    shown
}
