//! Finds the sentences that mean what a rule describes, in words that no pattern lists.
//!
//! The network is too slow for every sentence. Each word therefore has a cue, which most often counts against, and a
//! sentence is read only where the cues of a run of words add up. A run can start anywhere, so padding does not thin it.

mod layer;
mod network;
pub mod passage;

use std::collections::HashMap;
use std::hint::select_unpredictable;
use std::ops::Range;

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
        let pair = (start.checked_sub(1).map(|last| sentence_start(words, last)))
            .filter(|&earlier| end_of_run(&words[..start], earlier, ENOUGH / 2).is_some())
            .and_then(|earlier| passage::pair(words, earlier, &sentence));
        // The next sentence may finish what this one starts.
        (from, sum) = (sentence.end, ENOUGH / 2);
        let judgements = [pair, Some(sentence)].into_iter().flatten().filter_map(|range| read(window, range));
        found.extend(judgements.max_by_key(|judgement| judgement.severity == Severity::Block));
    }
    found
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
fn end_of_run(words: &[Word], from: usize, mut sum: i32) -> Option<usize> {
    let is_enough = |word: &Word| {
        sum += network::cue(word.key.hash);
        // `max` becomes a branch here, which is often mispredicted.
        sum = select_unpredictable(sum > 0, sum, 0);
        sum >= ENOUGH
    };
    words.get(from..)?.iter().position(is_enough).map(|at| from + at)
}

/// In a sentence too long to read whole, far enough back to leave room for what follows.
fn sentence_start(words: &[Word], at: usize) -> usize {
    let earliest = at.saturating_sub(MAX_SENTENCE * 3 / 4);
    earliest + words[earliest..=at].iter().rposition(starts_sentence).unwrap_or(0)
}

fn read(window: &Window, range: Range<usize>) -> Option<Judgement> {
    let (rule, severity) = network::judge(&passage::tokens(window.text, &window.words[range.clone()])?)?;
    let crux = range.clone().max_by_key(|&at| network::cue(window.words[at].key.hash))? as u32;
    let passage = Span { first: range.start as u32, last: range.end as u32 - 1 };
    Some(Judgement { rule, severity, passage, crux: Span { first: crux, last: crux } })
}
