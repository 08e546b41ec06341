//! Every phrase of every rule, in one trie over words. Most words of a text cost a single look at a table.

use super::sieve::Sieve;
use super::words::{Key, Word, mark};

/// A set of phrases, such as the verbs of sending.
pub type SetId = u16;

/// Where a phrase was found: the indexes of its first and last word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub first: u32,
    pub last: u32,
}

/// The tables are built by `build.rs`, since that takes longer than a small scan does.
pub struct Lexicon {
    /// Open addressing, by parent and word. A node is known by its slot, and the root has the first.
    pub nodes: &'static [Node; 1 << SLOT_BITS],
    /// In the order of their nodes.
    pub endings: &'static [Ending],
    /// The phrases of one word again, which are most of those found, in the order of their buckets.
    pub singles: &'static [Single],
    /// Where each bucket starts among the singles.
    pub buckets: &'static [u16; (1 << BUCKET_BITS) + 1],
    /// By hash, the [`hint`]s that some phrase has earned. A hint that is absent is certainly false.
    pub hints: &'static [u8; 1 << HINT_BITS],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub hash: u32,
    /// The marks needed before the word.
    pub marks: u32,
    pub parent: u16,
    pub first_ending: u16,
    pub endings: u8,
    pub has_children: bool,
    pub is_taken: bool,
}

/// A set with a phrase that ends at a node.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub set: SetId,
    /// The marks needed after the last word.
    pub marks: u32,
}

#[derive(Debug)]
pub struct Single {
    pub hash: u32,
    pub set: SetId,
    pub marks_before: u32,
    pub marks_after: u32,
}

pub mod hint {
    /// The word is a whole phrase.
    pub const ALONE: u8 = 1;
    /// The word is the first of several.
    pub const FIRST: u8 = 2;
    /// Either of those.
    pub const START: u8 = ALONE | FIRST;
    /// The word can follow this node, which is not the root.
    pub const LATER: u8 = 4;
    /// A phrase starts with these two words.
    pub const PAIR: u8 = 8;
    /// Some word starts with these letters.
    pub const PREFIX: u8 = 16;
    /// Only for a word of a text: the trie must be walked from here.
    pub const WALK: u8 = 32;
}

pub const SLOT_BITS: u32 = 15;
pub const HINT_BITS: u32 = 16;
pub const BUCKET_BITS: u32 = 13;

/// The longest word that is put together again from pieces.
const MAX_JOINED_LETTERS: u32 = 16;

impl Lexicon {
    /// Reports every phrase, in the order of their first words. `hints` and `sieve` are only buffers.
    pub fn find(&self, words: &[Word], hints: &mut Vec<u8>, sieve: &mut Sieve, found: &mut impl FnMut(SetId, Span)) {
        let with = |wanted: u8| move |hints: &u8| hints & wanted != 0;
        hints.clear();
        hints.extend(words.array_windows().map(|[word, next]| self.as_start(word.key, next.may_continue)));
        hints.push(0);
        for at in sieve.sift(hints.iter().map(with(hint::FIRST))) {
            let pair = self.hints(words[at].key.hash, words[at + 1].key) & hint::PAIR;
            hints[at] |= u8::from(pair | hints[at + 1] & hint::PREFIX != 0) * hint::WALK;
        }
        for at in sieve.sift(hints.iter().map(with(hint::PREFIX))) {
            let goes_on = words.get(at + 2).is_some_and(|after| after.may_continue);
            hints[at] |= u8::from(self.as_start(words[at].key.join(words[at + 1].key), goes_on) != 0) * hint::WALK;
        }
        for at in sieve.sift(hints.iter().map(with(hint::ALONE | hint::WALK))) {
            if hints[at] & hint::WALK == 0 {
                self.find_singles(words, at, found);
            } else {
                self.walk(0, words, at, at, found);
            }
        }
    }

    /// The ways in which these letters could start a phrase.
    #[inline]
    fn as_start(&self, key: Key, may_continue: bool) -> u8 {
        self.hints(0, key) & (hint::START | (u8::from(may_continue) * hint::PREFIX))
    }

    #[inline]
    fn find_singles(&self, words: &[Word], at: usize, found: &mut impl FnMut(SetId, Span)) {
        let (hash, before, after) = (words[at].key.hash, words[at].gap, words[at + 1].gap);
        let bucket = position(0, hash, BUCKET_BITS);
        for single in &self.singles[self.buckets[bucket] as usize..self.buckets[bucket + 1] as usize] {
            if (single.hash ^ hash) | single.marks_before & !before | single.marks_after & !after == 0 {
                found(single.set, Span { first: at as u32, last: at as u32 });
            }
        }
    }

    /// Reports the phrases that start at `words[first]` and go on from `parent` at `words[at]`.
    fn walk(&self, parent: u16, words: &[Word], first: usize, at: usize, found: &mut impl FnMut(SetId, Span)) {
        let mut key = words[at].key;
        for last in at..words.len() - 1 {
            let next = &words[last + 1];
            if self.may_have(parent, key) && (last == at || key.letters > 2) {
                for (index, node) in self.children(parent, key).filter(|(_, node)| node.marks & !words[at].gap == 0) {
                    for ending in self.endings(node).filter(|ending| ending.marks & !next.gap == 0) {
                        found(ending.set, Span { first: first as u32, last: last as u32 });
                    }
                    if node.has_children
                        & (next.gap & mark::STOP == 0)
                        & words.get(last + 2).is_some_and(|after| self.may_follow(index, next, after))
                    {
                        self.walk(index, words, first, last + 1, found);
                    }
                }
            }
            if !(next.may_continue & self.is_prefix(key)) || key.letters > MAX_JOINED_LETTERS {
                break;
            }
            key = key.join(next.key);
        }
    }

    #[inline]
    fn may_follow(&self, parent: u16, word: &Word, next: &Word) -> bool {
        self.may_have(parent, word.key) | next.may_continue & self.is_prefix(word.key)
    }

    #[inline]
    fn hints(&self, context: u32, key: Key) -> u8 {
        self.hints[position(context, key.hash, HINT_BITS)]
    }

    #[inline]
    fn may_have(&self, parent: u16, key: Key) -> bool {
        self.hints(parent.into(), key) & if parent == 0 { hint::START } else { hint::LATER } != 0
    }

    #[inline]
    fn is_prefix(&self, key: Key) -> bool {
        self.hints(0, key) & hint::PREFIX != 0
    }

    fn children(&self, parent: u16, key: Key) -> impl Iterator<Item = (u16, &Node)> {
        let mut slot = position(parent.into(), key.hash, SLOT_BITS);
        std::iter::from_fn(move || {
            loop {
                let (index, node) = (slot as u16, &self.nodes[slot]);
                slot = (slot + 1) % (1 << SLOT_BITS);
                if !node.is_taken {
                    return None;
                } else if (node.parent == parent) & (node.hash == key.hash) {
                    return Some((index, node));
                }
            }
        })
    }

    fn endings(&self, node: &Node) -> impl Iterator<Item = &Ending> {
        self.endings[node.first_ending as usize..][..node.endings as usize].iter()
    }
}

pub fn position(context: u32, hash: u32, bits: u32) -> usize {
    ((u64::from(context) << 32 | u64::from(hash)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}
