//! Where each set's phrases are in a row of words.
//!
//! A text has about as many occurrences as words, and the patterns ask for one in thirty. So only phrases of several
//! words are listed at once. Single words are looked up in an index, and links are looked for, when a set is asked for.

use std::cell::{Cell, OnceCell};
use std::iter;
use std::sync::LazyLock;

use super::lexicon::{Ending, Filter, Lexicon, Node, SetId, Single, Span, position};
use super::links;
use super::rules::{BOOK, Pattern};
use super::sieve::sift;
use super::words::Word;

static LEXICON: Lexicon = include!(concat!(env!("OUT_DIR"), "/lexicon.rs"));

/// For each pattern, the sets that it cannot match without. Those that cost least to rule out come first.
static NEEDS: LazyLock<Vec<Vec<SetId>>> = LazyLock::new(|| {
    let needs = |pattern: &Pattern| {
        let wanted = pattern.conditions.iter().filter(|it| it.is_wanted).map(|it| it.set);
        let mut sets: Vec<_> = pattern.steps.iter().map(|step| step.1).chain(wanted).chain([pattern.first]).collect();
        sets.sort_by_key(|&set| (links::SETS.affects(set), LEXICON.singles(set).len()));
        sets
    };
    BOOK.patterns.iter().map(needs).collect()
});

/// For each set, whether it occurs in a text that has none of its longer phrases, if that needs no looking up.
static WITHOUT_PHRASES: LazyLock<Vec<Option<bool>>> = LazyLock::new(|| {
    let has_only_phrases = |set| LEXICON.singles(set).is_empty() && !links::SETS.affects(set);
    (0..BOOK.supersets.len() as SetId).map(|set| has_only_phrases(set).then_some(false)).collect()
});

pub struct Occurrences<'a> {
    text: &'a str,
    words: &'a [Word],
    index: Index,
    phrases: Found,
    links: OnceCell<Found>,
    /// For each set, the answers that have been given.
    occurs: Vec<Cell<Option<bool>>>,
    spans: OnceCell<Vec<OnceCell<Box<[Span]>>>>,
}

/// Where each word is.
struct Index {
    /// A bit for each word that may be there. Most words that are asked for are not.
    present: Vec<u64>,
    /// By `bits` bits of the hash.
    places: Chains,
    bits: u32,
}

/// Spans, by their sets.
struct Found {
    all: Vec<(SetId, Span)>,
    by_set: Chains,
}

/// The items of a list, grouped by a small key. Items are counted from one, so that zero ends a chain.
struct Chains {
    first: Vec<u32>,
    next: Vec<u32>,
}

impl<'a> Occurrences<'a> {
    /// The last word only gives the marks after the one before it.
    pub fn new(text: &'a str, words: &'a [Word]) -> Self {
        let (mut occurs, mut phrases) = (WITHOUT_PHRASES.clone(), Vec::with_capacity(words.len() / 2));
        LEXICON.find(words, &mut phrases);
        phrases.iter().for_each(|&(set, _)| occurs[set as usize] = Some(true));
        Self {
            text,
            words,
            index: Index::new(&words[..words.len() - 1]),
            phrases: Found::new(phrases),
            links: OnceCell::new(),
            occurs: occurs.into_iter().map(Cell::new).collect(),
            spans: OnceCell::new(),
        }
    }

    /// The patterns whose sets all occur.
    pub fn patterns(&self) -> impl Iterator<Item = &'static Pattern> {
        let is_absent = |&set: &SetId| self.occurs[set as usize].get() == Some(false);
        let is_possible =
            move |needs: &[SetId]| !needs.iter().any(is_absent) && needs.iter().all(|&set| self.occurs(set));
        BOOK.patterns.iter().zip(&*NEEDS).filter(move |(_, needs)| is_possible(needs)).map(|(pattern, _)| pattern)
    }

    /// In the order of their first words.
    pub fn of(&self, set: SetId) -> &[Span] {
        if !self.occurs(set) {
            return &[];
        }
        self.spans.get_or_init(|| vec![OnceCell::new(); self.occurs.len()])[set as usize].get_or_init(|| {
            let mut spans = Vec::new();
            LEXICON.singles(set).iter().for_each(|single| spans.extend(self.places(single)));
            spans.extend(self.phrases.of(set));
            self.links(set).into_iter().for_each(|links| spans.extend(links.of(set)));
            spans.sort_by_key(|span| span.first);
            spans.into()
        })
    }

    #[inline]
    fn occurs(&self, set: SetId) -> bool {
        self.occurs[set as usize].get().unwrap_or_else(|| self.look_up(set))
    }

    #[inline(never)]
    fn look_up(&self, set: SetId) -> bool {
        let occurs = LEXICON.singles(set).iter().any(|single| self.places(single).next().is_some())
            || self.links(set).is_some_and(|links| links.of(set).next().is_some());
        self.occurs[set as usize].set(Some(occurs));
        occurs
    }

    #[inline]
    fn places(&self, single: &Single) -> impl Iterator<Item = Span> {
        let alike = self.index.get(single.hash);
        let same = alike.filter(|&at| single.fits(&self.words[at], &self.words[at + 1]));
        same.map(|at| Span { first: at as u32, last: at as u32 })
    }

    /// All the links, if the set can hold any.
    fn links(&self, set: SetId) -> Option<&Found> {
        links::SETS.affects(set).then(|| self.links.get_or_init(|| self.find_links()))
    }

    fn find_links(&self) -> Found {
        let (words, mut all) = (self.words, Vec::new());
        let marked = sift(words.array_windows().map(|[word, next]| links::has_marks(word, next)).enumerate());
        for first in sift(marked.map(|at| (at, links::may_start(&words[at], &words[at + 1])))) {
            links::SETS.find(self.text, words, first, &mut |set, span| {
                all.extend(BOOK.supersets[set as usize].iter().map(|&set| (set, span)));
            });
        }
        Found::new(all)
    }
}

impl Index {
    const PRESENT_BITS: u32 = 15;

    fn new(words: &[Word]) -> Self {
        let (mut present, bits) = (vec![0; 1 << Self::PRESENT_BITS >> 6], (words.len() + 2).ilog2().min(12));
        let keys = words.iter().map(|word| {
            let at = position(0, word.key.hash, Self::PRESENT_BITS);
            present[at / 64] |= 1 << (at % 64);
            at >> (Self::PRESENT_BITS - bits)
        });
        Self { places: Chains::new(1 << bits, keys), present, bits }
    }

    /// The places of the words with that hash, and of a few others.
    #[inline]
    fn get(&self, hash: u32) -> impl Iterator<Item = usize> {
        let at = position(0, hash, Self::PRESENT_BITS);
        let is_present = self.present[at / 64] >> (at % 64) & 1 == 1;
        is_present.then(|| self.places.get(at >> (Self::PRESENT_BITS - self.bits))).into_iter().flatten()
    }
}

impl Found {
    fn new(all: Vec<(SetId, Span)>) -> Self {
        Self { by_set: Chains::new(BOOK.supersets.len(), all.iter().map(|&(set, _)| set.into())), all }
    }

    fn of(&self, set: SetId) -> impl Iterator<Item = Span> {
        self.by_set.get(set.into()).map(|at| self.all[at].1)
    }
}

impl Chains {
    /// `keys` gives each item's key, which is below `limit`.
    #[inline]
    fn new(limit: usize, keys: impl DoubleEndedIterator<Item = usize> + ExactSizeIterator) -> Self {
        let (mut first, mut next) = (vec![0; limit], vec![0; keys.len()]);
        for (at, (key, next)) in keys.zip(&mut next).enumerate().rev() {
            *next = std::mem::replace(&mut first[key], at as u32 + 1);
        }
        Self { first, next }
    }

    /// The indexes of the items with that key, in order.
    #[inline]
    fn get(&self, key: usize) -> impl Iterator<Item = usize> {
        let index = |link: u32| (link as usize).checked_sub(1);
        iter::successors(index(self.first[key]), move |&at| index(self.next[at]))
    }
}
