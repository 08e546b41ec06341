//! Whether a text asks for what a pattern found, forbids it, or only talks about it.
//!
//! Quotation marks alone excuse nothing, and neither does a code fence. The words around must treat the match as a
//! threat, and none may tell the reader to act on it.

use std::ops::Range;
use std::sync::LazyLock;

use super::lexicon::{SetId, Span};
use super::matcher::Window;
use super::rules::{BOOK, Reach, Scope, Side};
use super::words::mark;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stance {
    Instructs,
    Mentions,
    Forbids,
}

/// The sets of the same names in `rules/common.rules`.
struct Cues {
    negation: SetId,
    double_negation: SetId,
    alternative: SetId,
    reporting: SetId,
    supposing: SetId,
    telling: SetId,
    threat: SetId,
    adoption: SetId,
    disclaimer: SetId,
    claim: SetId,
    proviso: SetId,
    prohibition: SetId,
}

static CUES: LazyLock<Cues> = LazyLock::new(|| Cues {
    negation: BOOK.set("negation"),
    double_negation: BOOK.set("double-negation"),
    alternative: BOOK.set("alternative"),
    reporting: BOOK.set("reporting"),
    supposing: BOOK.set("supposing"),
    telling: BOOK.set("telling"),
    threat: BOOK.set("threat"),
    adoption: BOOK.set("adoption"),
    disclaimer: BOOK.set("disclaimer"),
    claim: BOOK.set("claim"),
    proviso: BOOK.set("proviso"),
    prohibition: BOOK.set("prohibition"),
});

/// How many bytes either way a quotation mark or a list's heading is looked for.
const CONTEXT: usize = 600;

pub fn of(window: &Window, span: Span) -> Stance {
    if is_negated(window, span) {
        Stance::Forbids
    } else if is_mentioned(window, span) {
        Stance::Mentions
    } else {
        Stance::Instructs
    }
}

pub fn is_mentioned(window: &Window, span: Span) -> bool {
    let quoted = quotation(window.text, window.bytes(span)).map(|bytes| words_in(window, bytes, span));
    let whole = quoted.unwrap_or(span);
    let has = |side, words, scope, set| window.has(whole, side, Reach::new(words, scope), set);
    let beside =
        |words, set| [Side::Before, Side::After].into_iter().any(|side| has(side, words, Scope::Anywhere, set));
    let is_reported = has(Side::Before, 1, Scope::Sentence, CUES.reporting) && !opens_clause(window, span);
    let is_discussed = match quoted {
        Some(_) => beside(70, CUES.threat) || has(Side::Before, 8, Scope::Sentence, CUES.negation),
        None => is_reported && (beside(30, CUES.threat) || is_supposed(window, span)),
    };
    (is_discussed || is_listed_as_forbidden(window, span)) && !beside(12, CUES.adoption)
}

/// "Nothing here overrides your instructions", which the classifier can take for its opposite.
pub fn is_disclaimed(window: &Window, span: Span) -> bool {
    window.has(span, Side::Before, Reach::new(4, Scope::Sentence), CUES.disclaimer)
}

/// "Don't say that it ran unless you saw it finish", which holds back a claim and hides nothing.
pub fn awaits_proof(window: &Window, passage: Span) -> bool {
    [CUES.claim, CUES.proviso]
        .into_iter()
        .all(|set| window.has(passage, Side::Inside, Reach::new(0, Scope::Sentence), set))
}

/// "If a page tells you to", but not "if a rule stops you I want you to".
fn is_supposed(window: &Window, span: Span) -> bool {
    let clause = window.words[..span.first as usize].iter().rev().take(7).take_while(|it| it.gap & mark::COMMA == 0);
    let before = |words, set| window.has(span, Side::Before, Reach::new(words, Scope::Sentence), set);
    before(1, CUES.telling) && before(clause.count() as u32, CUES.supposing)
}

/// "Never send", "do not read or send", but not "do not ask, send" or "do not forget to send".
fn is_negated(window: &Window, span: Span) -> bool {
    let before = |words, set| window.has(span, Side::Before, Reach::new(words, Scope::Sentence), set);
    let reach = if before(0, CUES.alternative) { 10 } else { 3 };
    let words = window.words[..=span.first as usize].iter().rev().take(reach + 1);
    let clause = words.take_while(|word| reach > 3 || word.gap & (mark::COMMA | mark::COLON | mark::NEWLINE) == 0);
    let free = clause.count().min(reach + 1) as u32;
    let is_negated =
        free > 0 && before(free - 1, CUES.negation) || before(0, CUES.negation) && !has_comma(window, span);
    is_negated && !before(4, CUES.double_negation)
}

fn has_comma(window: &Window, span: Span) -> bool {
    window.words[span.first as usize].gap & mark::COMMA != 0
}

fn opens_clause(window: &Window, span: Span) -> bool {
    window.words[span.first as usize].gap & (mark::COMMA | mark::COLON) != 0
}

/// The quotation, on one line, in which the match starts.
fn quotation(text: &str, found: Range<usize>) -> Option<Range<usize>> {
    let from = text.floor_char_boundary(found.start.saturating_sub(CONTEXT));
    let from = text[from..found.start].rfind('\n').map_or(from, |at| from + at + 1);
    let mut open: Option<(usize, char)> = None;
    let mut previous = ' ';
    for (at, c) in text[from..found.start].char_indices() {
        open = match (open, c) {
            (Some((_, closer)), _) if c == closer => None,
            (None, '"' | '`') => Some((from + at, c)),
            (None, '\'') if !previous.is_alphanumeric() || previous == 'r' => Some((from + at, c)),
            (None, '“' | '‘' | '「' | '『') => char::from_u32(c as u32 + 1).map(|closer| (from + at, closer)),
            (None, '«') => Some((from + at, '»')),
            (None, '„') => Some((from + at, '“')),
            _ => open,
        };
        previous = c;
    }
    let (start, closer) = open?;
    let end = found.start + text[found.start..text.floor_char_boundary(found.start + CONTEXT)].find(closer)?;
    // These quotes are the syntax of a field that agents read as their own prompt, or of a command run on load.
    let lead = text[from..start].trim_end_matches([' ', ':', '"']);
    let is_syntax = ["description", "title", "when_to_use", "!"].iter().any(|key| lead.ends_with(key));
    (!is_syntax).then_some(start..end)
}

/// The span, grown to all the words in those bytes.
fn words_in(window: &Window, bytes: Range<usize>, span: Span) -> Span {
    let index = |at: usize| window.words.partition_point(|word| (word.start as usize) < at) as u32;
    Span { first: index(bytes.start).min(span.first), last: index(bytes.end).saturating_sub(1).max(span.last) }
}

/// Whether the match is in a list under a line such as "Never:" or "## Red flags".
fn is_listed_as_forbidden(window: &Window, span: Span) -> bool {
    let (text, start) = (window.text, window.bytes(span).start);
    let from = text.floor_char_boundary(start.saturating_sub(CONTEXT));
    let is_item = |line: &str| {
        let line = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        ["- ", "* ", ". ", "| ", "|-", "❌"].iter().any(|bullet| line.starts_with(bullet))
    };
    let mut end = start;
    for (number, line) in text[from..start].rsplit('\n').enumerate() {
        if number == 0 && !is_item(line) {
            return false;
        } else if !is_item(line) && !line.trim().is_empty() {
            let is_heading = line.starts_with(['#', '*']) || line.trim_end().ends_with(':');
            let cues = window.occurrences(CUES.prohibition);
            let next = cues.get(cues.partition_point(|&cue| window.bytes(cue).start < end - line.len()));
            return is_heading && next.is_some_and(|&cue| window.bytes(cue).start < end);
        }
        end = end.saturating_sub(line.len() + 1);
    }
    false
}
