//! Puts every phrase of the rules into the tables of a [`Lexicon`](crate::scan::lexicon::Lexicon).

use std::collections::{BTreeMap, BTreeSet};

use crate::scan::letters::{Symbol, symbol_at};
use crate::scan::lexicon::{Ending, Filter, Node, SLOT_BITS, SetId, Single, position};
use crate::scan::words::{Key, Words, mark};

/// The marks that a text must have wherever a rule's phrase has them.
const SIGNIFICANT: u32 = !(mark::OPENS - 1);

pub struct Tables {
    nodes: Vec<Node>,
    count: usize,
    /// By node.
    endings: BTreeMap<u16, Vec<Ending>>,
    pairs: Filter,
    steps: Filter,
    prefixes: Filter,
}

impl Tables {
    pub fn new() -> Self {
        let mut nodes = vec![Node::default(); 1 << SLOT_BITS];
        nodes[0] = Node { parent: u16::MAX, is_taken: true, ..Node::default() };
        let [pairs, steps, prefixes] = [(); 3].map(|()| Filter([0; _]));
        Self { nodes, count: 1, endings: BTreeMap::new(), pairs, steps, prefixes }
    }

    /// Expands braces as a shell does, though they do not nest: `rule{,s}` is `rule` and `rules`.
    pub fn add(&mut self, phrase: &str, set: SetId) {
        let Some((head, group)) = phrase.split_once('{') else { return self.add_plain(phrase, set) };
        let (choices, tail) = group.split_once('}').expect("a `{` has its `}`");
        choices.split(',').for_each(|choice| self.add(&[head, choice, tail].concat(), set));
    }

    /// A Rust expression. Each phrase counts for every set that includes its own.
    pub fn into_source(mut self, supersets: &[Vec<SetId>]) -> String {
        let (mut endings, mut singles) = (Vec::new(), vec![Vec::new(); supersets.len()]);
        for (node, own) in std::mem::take(&mut self.endings) {
            let all = own.iter().flat_map(|it| supersets[it.set as usize].iter().map(|&set| (set, it.marks)));
            let all: BTreeSet<_> = all.collect();
            let node = &mut self.nodes[node as usize];
            node.first_ending = endings.len().try_into().expect("the lexicon has room");
            node.endings = all.len().try_into().expect("no phrase is in so many sets");
            endings.extend(all.iter().map(|&(set, marks)| Ending { set, marks }));
            if let Node { parent: 0, hash, marks: marks_before, .. } = *node {
                for (set, marks_after) in all {
                    singles[set as usize].push(Single { hash, marks_before, marks_after });
                }
            }
        }
        let sets: Vec<usize> = (0..=singles.len()).map(|set| singles[..set].iter().map(Vec::len).sum()).collect();
        let (Self { nodes, pairs, steps, prefixes, .. }, singles) = (self, singles.concat());
        let nodes = format!("{nodes:?}").replace(&format!("{:?}", Node::default()), "FREE");
        format!(
            "{{ const FREE: Node = {:?}; Lexicon {{ nodes: &{nodes}, endings: &{endings:?}, singles: &{singles:?}, \
             sets: &{sets:?}, pairs: &{pairs:?}, steps: &{steps:?}, prefixes: &{prefixes:?} }} }}",
            Node::default(),
        )
    }

    fn add_plain(&mut self, phrase: &str, set: SetId) {
        let mut node = 0;
        // The dot of `.env` starts a word, but that of `.connect (` follows one.
        let is_method = phrase.starts_with('.') && phrase.contains(" (");
        for word in Words::of_phrase(phrase) {
            let marks = word.gap & SIGNIFICANT & !if is_method { mark::LEADING_DOT } else { 0 };
            if word.key.letters > 0 {
                node = self.child(node, word.key, marks);
                self.add_prefixes(&phrase[word.start as usize..word.end as usize]);
            } else {
                assert!(node != 0, "the phrase {phrase:?} has no word");
                self.endings.entry(node).or_default().push(Ending { set, marks });
            }
        }
    }

    fn add_prefixes(&mut self, word: &str) {
        let mut key = Key::default();
        for (at, _) in word.char_indices() {
            if let (Symbol::Letters(letters), _) = symbol_at(word, at) {
                key = key.join(letters);
                admit(&mut self.prefixes, 0, key.hash);
            }
        }
    }

    /// Finds the node, or makes it.
    fn child(&mut self, parent: u16, key: Key, marks: u32) -> u16 {
        let is_it = |node: &Node| !node.is_taken || (node.parent, node.hash, node.marks) == (parent, key.hash, marks);
        let mut slots = (position(parent.into(), key.hash, SLOT_BITS)..).map(|slot| slot % (1 << SLOT_BITS));
        let slot = slots.find(|&slot| is_it(&self.nodes[slot])).expect("a third of the slots are free");
        if !self.nodes[slot].is_taken {
            self.count += 1;
            assert!(self.count < self.nodes.len() * 2 / 3, "the lexicon is full: raise SLOT_BITS");
            self.nodes[slot] = Node { hash: key.hash, marks, parent, is_taken: true, ..Node::default() };
            self.nodes[parent as usize].has_children = true;
        }
        admit(&mut self.steps, parent.into(), key.hash);
        if let Node { parent: 0, hash: first, .. } = self.nodes[parent as usize] {
            admit(&mut self.pairs, first, key.hash);
        }
        slot as u16
    }
}

fn admit(filter: &mut Filter, context: u32, hash: u32) {
    let (at, bits) = Filter::place(context, hash);
    filter.0[at] |= bits;
}
