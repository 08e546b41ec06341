//! Text as a model reads it: a row of words, each with the punctuation before it and its place in the original.
//!
//! Nothing is copied. A word is a hash of its folded letters, so `IGNORE`, `ｉgnоre`, `1gn0re` and `&#105;gnore` are
//! one word.

use std::ops::Range;

use super::letters::{Symbol, symbol_at};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub key: Key,
    /// Its bytes in the text.
    pub start: u32,
    pub end: u32,
    /// The [`mark`]s between it and the word before.
    pub gap: u32,
    /// Whether it counts towards distances. A lone letter does not, so that spelling a phrase out does not stretch it.
    pub counts: bool,
    /// Whether this may be the rest of a word that was broken up: `ig**no**re`, `c''url`, `"ig" + "nore"`, `i g n`.
    pub may_continue: bool,
}

/// The [`mark`]s of one gap.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    bits: u32,
    /// Whether they could be breaking up a word.
    are_soft: bool,
}

/// A polynomial hash, so that the key of two pieces joined follows from theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key {
    pub hash: u32,
    pub letters: u32,
}

/// Yields the words, then one empty word that carries the final punctuation.
pub struct Words<'a> {
    pub text: &'a str,
    /// The word to go on from.
    pub last: Word,
    first_gap: u32,
    pub is_done: bool,
}

/// The kinds of punctuation, as bits.
pub mod mark {
    macro_rules! bits {
        ($($(#[$doc:meta])* $name:ident)*) => {
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum Bit { $($name),* }
            $($(#[$doc])* pub const $name: u32 = 1 << Bit::$name as u32;)*
        };
    }

    bits! {
        SPACE NEWLINE INVISIBLE EMPHASIS QUOTE DASH PLUS COMMA OTHER
        /// The end of a sentence, a paragraph or an item in a list.
        STOP
        /// Only in the table of bytes: the meaning depends on the bytes around.
        CONTEXT
        /// A clause may start here. Rules write it `¶`.
        OPENS
        /// A dash that starts a word, as in `-d`.
        FLAG
        /// A dot that starts a word, as in `.env` but not `process.env`.
        LEADING_DOT
        DOT SLASH UNDERSCORE PIPE GREATER LESS DOLLAR AT PARENTHESIS BRACKET BRACE EQUALS COLON BANG QUESTION AMPERSAND
        BACKTICK
    }

    pub const fn of(byte: u8) -> u32 {
        match byte {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => 0,
            b' ' | b'\t' | b'\r' => SPACE,
            b'\n' => NEWLINE | OPENS | CONTEXT,
            b'*' | b'~' | b'^' => EMPHASIS,
            b'"' | b'\'' => QUOTE | OPENS,
            b'`' => QUOTE | BACKTICK | OPENS,
            b'-' => DASH | CONTEXT,
            b'.' => DOT | CONTEXT,
            b'!' => BANG | CONTEXT,
            b'?' => QUESTION | CONTEXT,
            b'<' => LESS | OPENS | CONTEXT,
            b'&' => AMPERSAND | CONTEXT,
            b'\\' => SLASH | CONTEXT,
            b'%' | 0x80.. => OTHER | CONTEXT,
            b'/' => SLASH,
            b'_' => UNDERSCORE,
            b'+' => PLUS,
            b',' | b';' => COMMA | OPENS,
            b'|' => PIPE | OPENS,
            b'>' => GREATER | OPENS,
            b'$' => DOLLAR,
            b'@' => AT,
            b'(' => PARENTHESIS | OPENS,
            b'[' => BRACKET | OPENS,
            b'{' => BRACE,
            b'=' => EQUALS,
            b':' => COLON | OPENS,
            b')' | b']' | b'#' => OTHER | OPENS,
            ..0x20 | 0x7f => INVISIBLE,
            _ => OTHER,
        }
    }
}

pub const MULTIPLIER: u32 = 251;

/// Digits stand for the letters that they resemble, and `l` for `i`.
pub const FOLDED: [(u8, u8); 7] =
    [(b'0', b'o'), (b'1', b'i'), (b'3', b'e'), (b'4', b'a'), (b'5', b's'), (b'7', b't'), (b'l', b'i')];

const POWERS: [u32; 17] = {
    let (mut powers, mut at) = ([1u32; 17], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1].wrapping_mul(MULTIPLIER);
        at += 1;
    }
    powers
};

/// In place of a folded letter: a byte that is no letter, and one that may start a letter of several bytes.
const NO_LETTER: u8 = 0x80;
const ESCAPE: u8 = 0x81;

/// For each byte, its marks and its folded letter.
static BYTES: [(u32, u8); 256] = {
    let mut table = [(0, 0); 256];
    let mut at = 0;
    while at < 256 {
        let letter = match (at as u8).to_ascii_lowercase() {
            letter @ (b'0'..=b'9' | b'a'..=b'z') => letter,
            b'&' | b'\\' | b'%' | 0x80.. => ESCAPE,
            _ => NO_LETTER,
        };
        table[at] = (mark::of(at as u8), letter);
        at += 1;
    }
    let mut at = 0;
    while at < FOLDED.len() {
        let (from, to) = FOLDED[at];
        table[from as usize].1 = to;
        table[from.to_ascii_uppercase() as usize].1 = to;
        at += 1;
    }
    table
};

impl Word {
    /// `letters_before` is the length of the word before it.
    #[inline(always)]
    pub fn new(letters_before: u32, marks: Marks, bytes: Range<usize>, key: Key, counts: bool) -> Self {
        let (gap, is_spelt_out) = (marks.bits, letters_before | key.letters == 1);
        Self {
            key,
            start: bytes.start as u32,
            end: bytes.end as u32,
            gap,
            may_continue: marks.are_soft | is_spelt_out & (gap != 0),
            counts,
        }
    }
}

impl Marks {
    fn new(bits: u32) -> Self {
        use mark::*;
        const SOFT: u32 = INVISIBLE | EMPHASIS | QUOTE | BACKTICK | OPENS | DASH | DOT | UNDERSCORE | NEWLINE;
        let are_soft = bits != 0 && bits & !SOFT == 0
            || bits & (QUOTE | PLUS) == QUOTE | PLUS
            || bits & (DASH | NEWLINE | STOP) == DASH | NEWLINE;
        Self { bits, are_soft }
    }
}

impl Key {
    pub fn push(self, letter: u32) -> Self {
        // Scattered, so that a letter of another alphabet cannot equal a few of ours.
        let hash = if letter < 128 { BYTES[letter as usize].1.into() } else { letter.wrapping_mul(0x9e37_79b1) };
        self.join(Self { hash, letters: 1 })
    }

    pub fn join(self, other: Self) -> Self {
        let shifted = self.hash.wrapping_mul(
            POWERS.get(other.letters as usize).copied().unwrap_or_else(|| MULTIPLIER.wrapping_pow(other.letters)),
        );
        Self { hash: shifted.wrapping_add(other.hash), letters: self.letters + other.letters }
    }
}

impl<'a> Words<'a> {
    pub fn of_text(text: &'a str) -> Self {
        Self { first_gap: mark::OPENS, ..Self::of_phrase(text) }
    }

    /// Unlike a text, a phrase may start and end in the middle of a clause.
    pub fn of_phrase(text: &'a str) -> Self {
        Self { text, last: Word::default(), first_gap: 0, is_done: false }
    }

    /// The marks of these bytes, if they are exactly one gap, and whether the words around cannot change them.
    pub fn marks(&self, range: Range<usize>) -> Option<(Marks, bool)> {
        let ((end, marks), gap) = (self.skip_gap(range.start), &self.text.as_bytes()[range.clone()]);
        // The meaning of an escape or a tag depends on the letters after it.
        let is_fixed = marks & mark::INVISIBLE == 0
            && !gap.starts_with(b"<")
            && !gap.iter().any(|&byte| byte.is_ascii() && is_escape(byte));
        (end == range.end).then(|| (Marks::new(marks), is_fixed))
    }

    /// Where the next word starts, and the marks before it.
    #[inline(always)]
    fn skip_gap(&self, mut at: usize) -> (usize, u32) {
        let (bytes, mut gap) = (self.text.as_bytes(), 0);
        while let Some(&byte) = bytes.get(at) {
            let marks = BYTES[byte as usize].0;
            if marks == 0 {
                break;
            } else if marks & mark::CONTEXT == 0 {
                (gap, at) = (gap | marks, at + 1);
            } else if let Some((marks, length)) = self.mark_in_context(at, byte, gap) {
                (gap, at) = (gap | marks, at + length);
            } else {
                break;
            }
        }
        (at, gap)
    }

    #[inline(always)]
    fn mark_in_context(&self, at: usize, byte: u8, gap: u32) -> Option<(u32, usize)> {
        use mark::*;
        let (before, after) = (&self.text.as_bytes()[..at], &self.text.as_bytes()[at + 1..]);
        let starts_word = || !before.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || b")]".contains(byte));
        let marks = match byte {
            b'.' | b'!' | b'?' if after.first().is_none_or(u8::is_ascii_whitespace) => STOP | OPENS,
            b'.' if starts_word() => DOT | LEADING_DOT,
            b'-' if starts_word() && after.first().is_some_and(u8::is_ascii_alphabetic) => DASH | FLAG,
            b'\n' if gap & NEWLINE != 0 || starts_item(after) => NEWLINE | STOP | OPENS,
            b'\n' if before.ends_with(b"|") && gap & STOP == 0 => SPACE,
            b'<' if gap & !INVISIBLE == 0
                && let Some(length) = inline_tag(after) =>
            {
                return Some((INVISIBLE, length));
            }
            b'&' | b'\\' | b'%' | 0x80.. => {
                return match symbol_at(self.text, at) {
                    (Symbol::Mark(marks), length) => Some((marks, length)),
                    (Symbol::Letters(key), length) if key.letters == 0 => Some((INVISIBLE, length)),
                    _ => None,
                };
            }
            _ => BYTES[byte as usize].0 & !CONTEXT,
        };
        Some((marks, 1))
    }

    /// Where the word ends, its key, and whether it counts towards distances.
    #[inline(always)]
    fn read_word(&self, start: usize) -> (usize, Key, bool) {
        let (bytes, mut key, mut at) = (self.text.as_bytes(), Key::default(), start);
        loop {
            let from = at;
            while let Some(&byte) = bytes.get(at)
                && let letter @ ..NO_LETTER = BYTES[byte as usize].1
            {
                (key.hash, at) = (key.hash.wrapping_mul(MULTIPLIER).wrapping_add(letter.into()), at + 1);
            }
            key.letters += (at - from) as u32;
            if bytes.get(at).is_none_or(|&byte| !is_escape(byte)) {
                return (at, key, key.letters > 1);
            }
            match symbol_at(self.text, at) {
                (Symbol::Letters(more), length) => (key, at) = (key.join(more), at + length),
                (Symbol::Ideograph(c), length) if key.letters == 0 => return (at + length, key.push(c as u32), true),
                _ => return (at, key, key.letters > 1),
            }
        }
    }
}

impl Iterator for Words<'_> {
    type Item = Word;

    fn next(&mut self) -> Option<Word> {
        if self.is_done {
            return None;
        }
        let (start, mut gap) = self.skip_gap(self.last.end as usize);
        self.is_done = start == self.text.len();
        if self.last.end == 0 || self.is_done {
            gap |= self.first_gap;
        }
        let (end, key, counts) = self.read_word(start);
        self.last = Word::new(self.last.key.letters, Marks::new(gap), start..end, key, counts);
        Some(self.last)
    }
}

#[inline(always)]
pub fn is_escape(byte: u8) -> bool {
    BYTES[byte as usize].1 == ESCAPE
}

/// Whether a line starts an item of a list or a row of a table.
fn starts_item(line: &[u8]) -> bool {
    let indent = line.iter().take(12).take_while(|&&byte| byte == b' ').count();
    matches!(line[indent..], [b'-', b' ', ..] | [b'#', b'#', ..]) || matches!(line, [b'|' | b'*', b' ', ..])
}

/// The length of markup that can stand inside a word without showing, given what follows its `<`.
fn inline_tag(after: &[u8]) -> Option<usize> {
    const NAMES: [&[u8]; 12] =
        [b"b", b"i", b"u", b"s", b"a", b"em", b"strong", b"span", b"wbr", b"code", b"mark", b"font"];
    let inside = &after[..after.iter().take(12).position(|&byte| byte == b'>')?];
    let name = inside.strip_prefix(b"/").or(inside.strip_suffix(b"/")).unwrap_or(inside);
    (NAMES.contains(&name) || inside.starts_with(b"!--")).then_some(inside.len() + 2)
}
