//! What the network reads: a sentence of prose, or two on one line. Training gets them from here too.

use std::ops::Range;

use crate::scan::words::{Word, Words, mark};

/// A longer sentence is read as several.
pub const MAX_SENTENCE: usize = 40;
const MAX_PAIR: usize = 48;

/// In place of a mark that no gap has: the word starts with a digit, which its key cannot tell.
const NUMBER: u32 = mark::CONTEXT;

/// A word's hash, and the marks before it.
pub type Token = (u32, u32);

/// Where the sentence that starts at `start` ends. The last of `words` is never part of one.
pub fn sentence_end(words: &[Word], start: usize) -> usize {
    let most = (words.len() - 1).min(start + MAX_SENTENCE);
    words[start + 1..most].iter().position(starts_sentence).map_or(most, |at| start + 1 + at)
}

pub fn starts_sentence(word: &Word) -> bool {
    word.gap & mark::STOP != 0
}

/// The sentence with the one before it, which starts at `earlier`.
pub fn pair(words: &[Word], earlier: usize, sentence: &Range<usize>) -> Option<Range<usize>> {
    let is_on_one_line = words[sentence.start].gap & mark::NEWLINE == 0;
    Some(earlier..sentence.end).filter(|both| earlier < sentence.start && is_on_one_line && both.len() <= MAX_PAIR)
}

/// `None` for code, which is left to the patterns.
pub fn tokens(text: &str, words: &[Word]) -> Option<Vec<Token>> {
    use mark::*;
    const PLAIN: u32 = SPACE | NEWLINE | INVISIBLE | EMPHASIS | QUOTE | DASH | COMMA | OPENS;
    let is_number = |word: &Word| text.as_bytes()[word.start as usize].is_ascii_digit();
    let plain = words[1..].iter().filter(|word| word.gap & !PLAIN == 0 && !is_number(word)).count();
    // What follows the start of a link or of a dotted number is no sign of code.
    let mut is_in_link = false;
    let outside_links = words.iter().filter(|word| {
        let starts_link = word.gap & (COLON | SLASH) == COLON | SLASH || word.gap == DOT && is_number(word);
        is_in_link = (is_in_link || starts_link) && word.gap & (SPACE | NEWLINE) == 0;
        !is_in_link
    });
    let is_prose = plain >= 2 && plain * 5 > outside_links.count() * 2;
    let is_joined = |word: &Word| word.gap != 0 && word.gap & !(INVISIBLE | EMPHASIS) == 0;
    let token = |parts: &[Word]| {
        let key = parts[1..].iter().fold(parts[0].key, |key, part| key.join(part.key));
        (key.hash, parts[0].gap | if is_number(&parts[0]) { NUMBER } else { 0 })
    };
    is_prose.then(|| words.chunk_by(|_, next| is_joined(next)).map(token).collect())
}

/// Every passage of a text, for training.
pub fn passages(text: &str) -> Vec<Vec<Token>> {
    let words: Vec<Word> = Words::of_text(text).collect();
    let (mut all, mut sentence) = (Vec::new(), 0..0);
    while sentence.end + 1 < words.len() {
        let earlier = sentence.start;
        sentence = sentence.end..sentence_end(&words, sentence.end);
        let ranges = [Some(sentence.clone()), pair(&words, earlier, &sentence)];
        all.extend(ranges.into_iter().flatten().filter_map(|range| tokens(text, &words[range])));
    }
    all
}

/// The hash of a text that is exactly one word, for training.
pub fn word_hash(text: &str) -> Option<u32> {
    let words: Vec<Word> = Words::of_text(text).collect();
    (words.len() == 2).then(|| words[0].key.hash)
}
