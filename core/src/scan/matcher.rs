//! Finds the rules' patterns in a text.
//!
//! A pattern is a merge of the lists of where its sets occur, so there is no backtracking.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use super::lexicon::{SetId, Span};
use super::occurrences::Occurrences;
use super::operand;
use super::plain::{BLOCK, Reader};
use super::rules::{Pattern, Reach, Scope, Side};
use super::words::{Word, Words, mark};

/// A long text is matched this many words at a time, which bounds memory.
const WINDOW: usize = 8192;

/// How many words of context a window shares with each of its neighbours. No pattern reaches further.
const MARGIN: usize = 512;

thread_local! {
    /// Fresh memory costs more than a small text does, and so does another core's. No text makes these large.
    static BUFFERS: Cell<Option<(Reader, Vec<Word>)>> = const { Cell::new(None) };
}

/// A stretch of a text.
pub struct Window<'a> {
    pub text: &'a str,
    pub words: &'a [Word],
    /// The words that this window answers for. The rest are context.
    pub own: Range<usize>,
    occurrences: Occurrences<'a>,
    counts: OnceCell<Vec<Counts>>,
}

/// How much of a window there is, up to and with a word.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Counts {
    words: u16,
    sentences: u16,
    /// As a shell counts them: one that ends in a backslash or a pipe goes on.
    lines: u16,
}

pub fn for_each_window(text: &str, mut visit: impl FnMut(&Window)) {
    let (mut reader, mut words) =
        BUFFERS.take().unwrap_or_else(|| (Reader::default(), Vec::with_capacity(WINDOW + BLOCK)));
    let (mut source, mut start) = (Words::of_text(text), 0);
    loop {
        reader.fill(&mut source, &mut words, WINDOW);
        if words.len() < WINDOW {
            visit(&Window::new(text, &words, start..words.len()));
            break;
        }
        visit(&Window::new(text, &words[..WINDOW], start..WINDOW - MARGIN));
        words.drain(..WINDOW - 2 * MARGIN);
        start = MARGIN;
    }
    words.clear();
    BUFFERS.set(Some((reader, words)));
}

impl<'a> Window<'a> {
    fn new(text: &'a str, words: &'a [Word], own: Range<usize>) -> Self {
        Self { text, words, own, occurrences: Occurrences::new(text, words), counts: OnceCell::new() }
    }

    /// Where the set's phrases are, in the order of their first words.
    pub fn occurrences(&self, set: SetId) -> &[Span] {
        self.occurrences.of(set)
    }

    /// Every match of every pattern.
    pub fn matches(&self) -> impl Iterator<Item = (&'static Pattern, Span)> {
        self.occurrences.patterns().flat_map(|pattern| self.spans(pattern).into_iter().map(move |span| (pattern, span)))
    }

    fn spans(&self, pattern: &Pattern) -> Vec<Span> {
        let mut spans = self.occurrences(pattern.first).to_vec();
        for &(reach, set) in &pattern.steps {
            spans = self.extend(spans, reach, set);
        }
        spans.retain(|&span| {
            let mut conditions = pattern.conditions.iter();
            self.own.contains(&(span.first as usize))
                && conditions.all(|it| self.has(span, it.side, it.reach, it.set) == it.is_wanted)
                && (!pattern.shares_name || self.shares_name(span))
        });
        spans
    }

    fn shares_name(&self, span: Span) -> bool {
        operand::is_named_earlier(self.text, self.bytes(span).start, self.bytes(Span { first: span.last, ..span }))
    }

    /// Whether a phrase of the set is on that side of the span, within reach.
    pub fn has(&self, span: Span, side: Side, reach: Reach, set: SetId) -> bool {
        let all = self.occurrences(set);
        let (earlier, rest) = all.split_at(all.partition_point(|other| other.first < span.first));
        let (inside, later) = rest.split_at(rest.partition_point(|other| other.first <= span.last));
        match side {
            // Phrases differ in length, so the one that starts last need not end last.
            Side::Before => earlier.iter().rev().take(4).any(|other| self.reaches(other.last, span.first, reach)),
            Side::After => later.first().is_some_and(|other| self.reaches(span.last, other.first, reach)),
            Side::Inside => !inside.is_empty(),
            Side::Near => {
                [Side::Inside, Side::Before, Side::After].iter().any(|&side| self.has(span, side, reach, set))
            }
        }
    }

    pub fn bytes(&self, span: Span) -> Range<usize> {
        self.words[span.first as usize].start as usize..self.words[span.last as usize].end as usize
    }

    /// Joins each phrase of the set to the nearest span before it. If that one is out of reach, all are.
    fn extend(&self, mut spans: Vec<Span>, reach: Reach, set: SetId) -> Vec<Span> {
        if spans.is_empty() {
            return spans;
        }
        spans.sort_by_key(|span| span.last);
        let mut passed = 0;
        let joined = self.occurrences(set).iter().filter_map(|next| {
            passed += spans[passed..].iter().take_while(|span| span.last < next.first).count();
            let nearest = spans[..passed].last()?;
            self.reaches(nearest.last, next.first, reach).then_some(Span { first: nearest.first, last: next.last })
        });
        joined.collect()
    }

    pub fn are_on_one_line(&self, word: u32, other: u32) -> bool {
        self.counts()[word as usize].lines == self.counts()[other as usize].lines
    }

    fn reaches(&self, from: u32, to: u32, reach: Reach) -> bool {
        let counts = self.counts();
        let [before, from, to] = [to - 1, from, to].map(|at| counts[at as usize]);
        u32::from(before.words.saturating_sub(from.words)) <= reach.words
            && match reach.scope {
                Scope::Sentence => from.sentences == to.sentences,
                Scope::Line => from.lines == to.lines,
                Scope::Anywhere => true,
            }
    }

    #[inline]
    fn counts(&self) -> &[Counts] {
        self.counts.get_or_init(|| {
            let mut counts = Counts::default();
            let count = |word: &Word| {
                counts.words += u16::from(word.counts);
                counts.sentences += u16::from(word.gap & mark::STOP != 0);
                counts.lines += u16::from(word.gap & mark::NEWLINE != 0);
                counts
            };
            self.words.iter().map(count).collect()
        })
    }
}
