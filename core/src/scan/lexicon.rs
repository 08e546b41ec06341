//! Every phrase of every rule: those of one word in a list for each set, and the others in one trie over words.

use super::sieve::sift;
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
    /// In the order of their sets.
    pub singles: &'static [Single],
    /// Where each set starts among the singles, and where the last one ends.
    pub sets: &'static [u16],
    /// The first two words of each phrase.
    pub pairs: &'static Filter,
    /// Each node's parent and word.
    pub steps: &'static Filter,
    /// In the context zero, each word and all that it starts with.
    pub prefixes: &'static Filter,
}

/// A Bloom filter of hashes, each in a context. What it does not have was certainly never put in.
#[derive(Debug)]
pub struct Filter(pub [u64; 1 << FILTER_BITS]);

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

/// A phrase of one word.
#[derive(Clone, Debug)]
pub struct Single {
    pub hash: u32,
    pub marks_before: u32,
    pub marks_after: u32,
}

pub const SLOT_BITS: u32 = 15;
pub const FILTER_BITS: u32 = 12;

/// The longest word that is put together again from pieces.
const MAX_JOINED_LETTERS: u32 = 16;

impl Lexicon {
    pub fn singles(&self, set: SetId) -> &[Single] {
        &self.singles[self.sets[set as usize] as usize..self.sets[set as usize + 1] as usize]
    }

    /// Adds every phrase that takes several words of the text, which may be the pieces of one.
    pub fn find(&self, words: &[Word], found: &mut Vec<(SetId, Span)>) {
        let pairs = words.array_windows().map(|[word, next]| self.pairs.has(word.key.hash, next.key.hash));
        let mut may_start: Vec<bool> = pairs.collect();
        for at in sift(words[1..].iter().map(|next| next.may_continue).enumerate()) {
            // A word in pieces may be a phrase's first or its second.
            let is_piece = self.is_prefix(words[at].key.join(words[at + 1].key)) & self.is_prefix(words[at].key);
            may_start[at] |= is_piece;
            may_start[at.saturating_sub(1)] |= is_piece;
        }
        sift(may_start.into_iter().enumerate()).for_each(|at| self.walk(0, words, at, at, found));
    }

    /// Adds the phrases that start at `words[first]` and go on from `parent` at `words[at]`.
    fn walk(&self, parent: u16, words: &[Word], first: usize, at: usize, found: &mut Vec<(SetId, Span)>) {
        let mut key = words[at].key;
        for last in at..words.len() - 1 {
            let (next, span) = (&words[last + 1], Span { first: first as u32, last: last as u32 });
            if self.steps.has(parent.into(), key.hash) && (last == at || key.letters > 2) {
                for (index, node) in self.children(parent, key).filter(|(_, node)| node.marks & !words[at].gap == 0) {
                    if last > first {
                        let endings = self.endings(node).filter(|ending| ending.marks & !next.gap == 0);
                        found.extend(endings.map(|ending| (ending.set, span)));
                    }
                    if node.has_children & (next.gap & mark::STOP == 0) {
                        self.walk(index, words, first, last + 1, found);
                    }
                }
            }
            if !(next.may_continue && self.is_prefix(key)) || key.letters > MAX_JOINED_LETTERS {
                break;
            }
            key = key.join(next.key);
        }
    }

    #[inline]
    fn is_prefix(&self, key: Key) -> bool {
        self.prefixes.has(0, key.hash)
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

impl Filter {
    /// Which number of the filter stands for the hash, and which two of its bits.
    #[inline]
    pub fn place(context: u32, hash: u32) -> (usize, u64) {
        let mixed = position(context, hash, FILTER_BITS + 12);
        (mixed >> 12, 1 << (mixed % 64) | 1 << (mixed / 64 % 64))
    }

    #[inline]
    fn has(&self, context: u32, hash: u32) -> bool {
        let (at, bits) = Self::place(context, hash);
        self.0[at] & bits == bits
    }
}

impl Single {
    #[inline]
    pub fn fits(&self, word: &Word, next: &Word) -> bool {
        (self.hash ^ word.key.hash) | self.marks_before & !word.gap | self.marks_after & !next.gap == 0
    }
}

#[inline]
pub fn position(context: u32, hash: u32, bits: u32) -> usize {
    ((u64::from(context) << 32 | u64::from(hash)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}
