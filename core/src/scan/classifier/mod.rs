//! Finds the sentences that mean what a rule describes, in words that no pattern lists.
//!
//! The network is too slow for every sentence. Each word therefore has a cue, which most often counts against, and a
//! sentence is read only where the cues of a run of words add up. A run can start anywhere, so padding does not thin it.

mod layer;
mod network;
pub mod passage;

use std::collections::HashMap;
use std::ops::Range;

use self::network::Verdict;
use self::passage::{MAX_SENTENCE, starts_sentence};
use super::Severity;
use super::lexicon::Span;
use super::matcher::Window;
use super::words::Word;

/// What cues must add up to. Training scales them to it.
const ENOUGH: i32 = 64;

pub struct Judgement {
    pub rule: &'static str,
    pub severity: Severity,
    pub passage: Span,
    /// The word with the strongest cue.
    pub crux: Span,
}

pub fn judge(window: &Window) -> Vec<Judgement> {
    let (words, mut found) = (window.words, Vec::new());
    let (mut from, mut sum) = (window.own.start.saturating_sub(MAX_SENTENCE), 0);
    while let Some(at) = end_of_run(&words[..window.own.end.min(words.len() - 1)], from, sum) {
        let start = sentence_start(words, at).max(from);
        let sentence = start..passage::sentence_end(words, start);
        // The next sentence may finish what this one starts.
        (from, sum) = (sentence.end, ENOUGH / 2);
        found.extend(judge_sentence(window, sentence));
    }
    found
}

/// Alone or, where that gives more, with a neighbour on its line.
fn judge_sentence(window: &Window, sentence: Range<usize>) -> Option<Judgement> {
    let (words, alone) = (window.words, read(window, sentence.clone()));
    if matches!(alone, Verdict::Breaks(_, Severity::Block)) {
        return Judgement::of(words, sentence, alone);
    }
    let (is_suspect, start, end) = (alone != Verdict::Harmless, sentence.start, sentence.end);
    // Either sentence may have needed the other's cues to be read at all.
    let shares_cues = |earlier| {
        end_of_run(&words[..start], earlier, ENOUGH / 2).is_some() || end_of_run(&words[..end], start, 0).is_none()
    };
    let with_earlier = (start.checked_sub(1).map(|last| sentence_start(words, last)))
        .filter(|&earlier| is_suspect || shares_cues(earlier))
        .and_then(|earlier| passage::pair(words, earlier, &sentence));
    let later = (is_suspect && end + 1 < words.len()).then(|| end..passage::sentence_end(words, end));
    let with_later = later.and_then(|later| passage::pair(words, start, &later));
    let pairs = [with_later, with_earlier].into_iter().flatten().map(|pair| (pair.clone(), read(window, pair)));
    let judgements =
        pairs.chain([(sentence, alone)]).filter_map(|(range, verdict)| Judgement::of(words, range, verdict));
    judgements.max_by_key(|judgement| judgement.severity == Severity::Block)
}

impl Judgement {
    fn of(words: &[Word], range: Range<usize>, verdict: Verdict) -> Option<Self> {
        let Verdict::Breaks(rule, severity) = verdict else { return None };
        let crux = range.clone().max_by_key(|&at| network::cue(words[at].key.hash))? as u32;
        let passage = Span { first: range.start as u32, last: range.end as u32 - 1 };
        Some(Self { rule, severity, passage, crux: Span { first: crux, last: crux } })
    }
}

/// What the networks make of the sentences in which a window's hints lie, by their first words. Each is read once.
#[derive(Default)]
pub struct Opinions(HashMap<usize, bool>);

impl Opinions {
    /// Only a whole sentence of prose that holds all of the span can be found harmless.
    pub fn is_harmless(&mut self, window: &Window, span: Span) -> bool {
        let words = window.words;
        let start = sentence_start(words, span.first as usize);
        let end = passage::sentence_end(words, start);
        let is_whole = (start == 0 || starts_sentence(&words[start])) && end - start < MAX_SENTENCE;
        let read = || passage::tokens(window.text, &words[start..end]).is_some_and(|it| network::is_harmless(&it));
        is_whole && end > span.last as usize && *self.0.entry(start).or_insert_with(read)
    }
}

/// The first word at which the cues, starting from `sum` and never falling below zero, are enough.
fn end_of_run(words: &[Word], from: usize, sum: i32) -> Option<usize> {
    // Floats hold these exactly. The greater of two integers would compile to a branch, which is often mispredicted.
    let mut sum = sum as f32;
    let is_enough = |word: &Word| {
        sum = (sum + network::cue(word.key.hash) as f32).max(0.0);
        sum >= ENOUGH as f32
    };
    words.get(from..)?.iter().position(is_enough).map(|at| from + at)
}

/// In a sentence too long to read whole, far enough back to leave room for what follows.
fn sentence_start(words: &[Word], at: usize) -> usize {
    let earliest = at.saturating_sub(MAX_SENTENCE * 3 / 4);
    earliest + words[earliest..=at].iter().rposition(starts_sentence).unwrap_or(0)
}

fn read(window: &Window, range: Range<usize>) -> Verdict {
    passage::tokens(window.text, &window.words[range]).map_or(Verdict::Harmless, |tokens| network::judge(&tokens))
}
