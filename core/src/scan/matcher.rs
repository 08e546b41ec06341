//! Finds the rules' patterns in a text.
//!
//! One pass lists where each set's phrases occur. A pattern is then a merge of its sets' lists, so there is no
//! backtracking, and a pattern with a set that does not occur costs nothing.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::lexicon::{Ending, Lexicon, Node, SetId, Single, Span};
use super::links;
use super::plain::Gaps;
use super::rules::{BOOK, Pattern, Reach, Scope, Side};
use super::sieve::Sieve;
use super::words::{Word, Words};

static LEXICON: Lexicon = include!(concat!(env!("OUT_DIR"), "/lexicon.rs"));

/// A long text is matched this many words at a time, which bounds memory.
const WINDOW: usize = 8192;

/// How many words of context a window shares with each of its neighbours. No pattern reaches further.
const MARGIN: usize = 512;

/// Fresh memory costs more than a small text does, so buffers go from one scan to the next.
static IDLE: Mutex<Vec<Scratch>> = Mutex::new(Vec::new());

/// The size of these buffers depends on `WINDOW`, and not on the text.
#[derive(Default)]
struct Scratch {
    words: Vec<Word>,
    gaps: Gaps,
    sieve: Sieve,
    hints: Vec<u8>,
    /// For each set, where its phrases are, in order of their first word.
    occurrences: Vec<Vec<Span>>,
}

/// A stretch of a text, with its phrases found.
pub struct Window<'a> {
    pub text: &'a str,
    pub words: &'a [Word],
    /// The words that this window answers for. The rest are context.
    pub own: Range<usize>,
    occurrences: &'a [Vec<Span>],
}

pub fn for_each_window(text: &str, visit: impl FnMut(&Window)) {
    let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    let reused = idle().pop();
    let mut scratch = reused.unwrap_or_default();
    scratch.for_each_window(text, visit);
    idle().push(scratch);
}

impl Scratch {
    fn for_each_window(&mut self, text: &str, mut visit: impl FnMut(&Window)) {
        let (mut words, mut start) = (Words::of_text(text), 0);
        self.words.clear();
        loop {
            words.fill(&mut self.words, WINDOW, &mut self.gaps);
            let is_last = self.words.len() < WINDOW;
            self.find_phrases(text);
            let own = start..if is_last { self.words.len() } else { WINDOW - MARGIN };
            visit(&Window { text, words: &self.words, own, occurrences: &self.occurrences });
            if is_last {
                return;
            }
            self.words.drain(..WINDOW - 2 * MARGIN);
            start = MARGIN;
        }
    }

    #[inline(never)]
    fn find_phrases(&mut self, text: &str) {
        let (book, links) = (&*BOOK, &*links::SETS);
        self.occurrences.resize_with(book.supersets.len(), Vec::new);
        self.occurrences.iter_mut().for_each(Vec::clear);
        let (words, occurrences) = (&self.words[..], &mut self.occurrences[..]);
        let mut record = |set: SetId, span| occurrences[set as usize].push(span);
        LEXICON.find(words, &mut self.hints, &mut self.sieve, &mut record);
        for first in self.sieve.sift(words.array_windows().map(|[word, next]| links::has_marks(word, next))) {
            if links::may_start(&words[first], &words[first + 1]) {
                links.find(text, words, first, &mut |set, span| {
                    book.supersets[set as usize].iter().for_each(|&set| record(set, span));
                });
            }
        }
        for &set in &links.affected {
            occurrences[set as usize].sort_by_key(|span| span.first);
        }
    }
}

impl Window<'_> {
    pub fn occurrences(&self, set: SetId) -> &[Span] {
        &self.occurrences[set as usize]
    }

    pub fn matches(&self, pattern: &Pattern) -> Vec<Span> {
        let lacks = |set| self.occurrences(set).is_empty();
        if lacks(pattern.first)
            || pattern.steps.iter().any(|step| lacks(step.1))
            || pattern.conditions.iter().any(|it| it.is_wanted && lacks(it.set))
        {
            return Vec::new();
        }
        let mut spans = self.occurrences(pattern.first).to_vec();
        for &(reach, set) in &pattern.steps {
            spans = self.extend(spans, reach, set);
        }
        spans.retain(|&span| {
            let mut conditions = pattern.conditions.iter();
            self.own.contains(&(span.first as usize))
                && conditions.all(|it| self.has(span, it.side, it.reach, it.set) == it.is_wanted)
        });
        spans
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

    fn reaches(&self, from: u32, to: u32, reach: Reach) -> bool {
        let (before, from, to) = (&self.words[to as usize - 1], &self.words[from as usize], &self.words[to as usize]);
        before.place.saturating_sub(from.place) <= reach.words
            && match reach.scope {
                Scope::Sentence => from.sentence == to.sentence,
                Scope::Line => from.line == to.line,
                Scope::Anywhere => true,
            }
    }
}
