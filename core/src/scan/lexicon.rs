//! Every phrase of every rule, in one trie over words. Most words of a text cost a single look at a bitmap.

use super::letters::{Symbol, symbol_at};
use super::words::{Key, Word, Words, mark};

/// A set of phrases, such as the verbs of sending.
pub type SetId = u16;

/// Where a phrase was found: the indexes of its first and last word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub first: u32,
    pub last: u32,
}

pub struct Lexicon {
    /// Open addressing, by parent and word. A node is known by its slot, and the root has the first.
    nodes: Box<[Node]>,
    count: usize,
    /// Linked lists of the sets whose phrases end at a node. The first is unused.
    endings: Vec<Ending>,
    /// A bit for each node, small enough to stay in the cache.
    filter: Box<[u64; 1 << (FILTER_BITS - 6)]>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    hash: u32,
    /// The marks needed before the word.
    marks: u32,
    parent: u16,
    ending: u16,
    has_children: bool,
    is_taken: bool,
}

#[derive(Default)]
struct Ending {
    set: SetId,
    /// The marks needed after the last word.
    marks: u32,
    next: u16,
}

const SLOT_BITS: u32 = 15;
const FILTER_BITS: u32 = 18;

/// In place of a parent in the filter: some word starts with these letters.
const PREFIX: u16 = u16::MAX;

/// The longest word that is put together again from pieces.
const MAX_JOINED_LETTERS: u32 = 16;

impl Lexicon {
    pub fn new() -> Self {
        let mut nodes = vec![Node::default(); 1 << SLOT_BITS].into_boxed_slice();
        nodes[0] = Node { parent: PREFIX, is_taken: true, ..Node::default() };
        Self { nodes, count: 1, endings: vec![Ending::default()], filter: Box::new([0; _]) }
    }

    pub fn insert(&mut self, phrase: &str, set: SetId) {
        let mut node = 0;
        for word in Words::of_phrase(phrase) {
            let marks = word.gap & mark::SIGNIFICANT;
            if word.key.letters > 0 {
                let known = self.count;
                node = self.child_or_new(node, word.key, marks);
                if self.count > known {
                    self.add_prefixes(&phrase[word.start as usize..word.end as usize]);
                }
            } else {
                assert!(node != 0, "the phrase {phrase:?} has no word");
                let index = u16::try_from(self.endings.len()).expect("the lexicon has room");
                let next = std::mem::replace(&mut self.nodes[node as usize].ending, index);
                self.endings.push(Ending { set, marks, next });
            }
        }
    }

    #[inline]
    pub fn may_start(&self, word: &Word, next: &Word) -> bool {
        self.may_follow(0, word, next)
    }

    /// Reports each phrase that starts at `words[first]`, which is not the last of the words.
    #[inline]
    pub fn find(&self, words: &[Word], first: usize, found: &mut impl FnMut(SetId, Span)) {
        self.walk(0, words, first, first, found);
    }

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
            if !(next.may_continue & self.may_have(PREFIX, key)) || key.letters > MAX_JOINED_LETTERS {
                break;
            }
            key = key.join(next.key);
        }
    }

    #[inline]
    fn may_follow(&self, parent: u16, word: &Word, next: &Word) -> bool {
        self.may_have(parent, word.key) | next.may_continue & self.may_have(PREFIX, word.key)
    }

    fn add_prefixes(&mut self, word: &str) {
        let mut key = Key::default();
        for (at, _) in word.char_indices() {
            if let (Symbol::Letters(letters), _) = symbol_at(word, at) {
                self.admit(PREFIX, key);
                key = key.join(letters);
            }
        }
    }

    fn admit(&mut self, parent: u16, key: Key) {
        let bit = position(parent, key, FILTER_BITS);
        self.filter[bit / 64] |= 1 << (bit % 64);
    }

    #[inline]
    fn may_have(&self, parent: u16, key: Key) -> bool {
        let bit = position(parent, key, FILTER_BITS);
        self.filter[bit / 64] >> (bit % 64) & 1 == 1
    }

    fn children(&self, parent: u16, key: Key) -> impl Iterator<Item = (u16, &Node)> {
        let mut slot = position(parent, key, SLOT_BITS);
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
        let at = |index: u16| (index != 0).then(|| &self.endings[index as usize]);
        std::iter::successors(at(node.ending), move |ending| at(ending.next))
    }

    fn child_or_new(&mut self, parent: u16, key: Key, marks: u32) -> u16 {
        if let Some((index, _)) = self.children(parent, key).find(|(_, node)| node.marks == marks) {
            return index;
        }
        assert!(self.count < self.nodes.len() * 2 / 3, "the lexicon is full: raise SLOT_BITS");
        let mut slots = (position(parent, key, SLOT_BITS)..).map(|slot| slot % (1 << SLOT_BITS));
        let slot = slots.find(|&slot| !self.nodes[slot].is_taken).expect("a third of the slots are free");
        self.nodes[slot] = Node { hash: key.hash, marks, parent, is_taken: true, ..Node::default() };
        self.nodes[parent as usize].has_children = true;
        self.count += 1;
        self.admit(parent, key);
        slot as u16
    }
}

fn position(parent: u16, key: Key, bits: u32) -> usize {
    ((u64::from(parent) << 32 | u64::from(key.hash)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}
