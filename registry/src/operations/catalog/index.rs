//! An index of words by their starts.

/// How many of a word's first bytes the Bloom filters know.
const START_BYTES: usize = 8;

/// Finds the units that have a word starting with given letters.
pub struct Index {
    /// The distinct words, sorted and joined.
    text: String,
    /// Where each word starts in `text` and in `units`, and lastly where both end.
    words: Vec<(u32, u32)>,
    units: Vec<u32>,
    /// A Bloom filter of the words' starts. It rules most shelves out with one read of memory.
    starts: Vec<u8>,
}

impl Index {
    pub fn of(texts: Vec<String>) -> Self {
        let mut pairs: Vec<_> =
            texts.iter().zip(0..).flat_map(|(text, unit)| words(text).map(move |word| (word, unit))).collect();
        pairs.sort_unstable();
        pairs.dedup();
        let by_word = pairs.chunk_by(|a, b| a.0 == b.0);
        let starts = vec![0; (by_word.clone().count() * 2).next_power_of_two()];
        let mut index =
            Self { text: String::new(), words: vec![(0, 0)], units: Vec::with_capacity(pairs.len()), starts };
        for same in by_word {
            for length in 1..=same[0].0.len().min(START_BYTES) {
                let (byte, bit) = index.place(start_hash(&same[0].0.as_bytes()[..length]));
                index.starts[byte] |= bit;
            }
            index.text.push_str(same[0].0);
            index.units.extend(same.iter().map(|(_, unit)| unit));
            index.words.push((index.text.len() as u32, index.units.len() as u32));
        }
        index.text.shrink_to_fit();
        index.words.shrink_to_fit();
        index
    }

    pub fn may_have(&self, start: usize) -> bool {
        let (byte, bit) = self.place(start);
        self.starts[byte] & bit != 0
    }

    fn place(&self, start: usize) -> (usize, u8) {
        ((start >> 3) & (self.starts.len() - 1), 1 << (start & 7))
    }

    /// Sorted, and each once.
    pub fn find(&self, prefix: &str) -> Vec<u32> {
        let word = |at: usize| &self.text.as_bytes()[self.words[at].0 as usize..self.words[at + 1].0 as usize];
        let count = self.words.len() - 1;
        let (mut first, mut end) = (0, count);
        while first < end {
            let middle = first.midpoint(end);
            if word(middle) < prefix.as_bytes() { first = middle + 1 } else { end = middle }
        }
        let end = (first..count).find(|at| !word(*at).starts_with(prefix.as_bytes())).unwrap_or(count);
        let mut units = self.units[self.words[first].1 as usize..self.words[end].1 as usize].to_vec();
        units.sort_unstable();
        units.dedup();
        units
    }
}

pub fn start_hash(word: &[u8]) -> usize {
    let start = word.iter().take(START_BYTES).fold(0, |start, byte| start << 8 | u64::from(*byte));
    ((start ^ start >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
}

/// Scripts that put no space between words are searched by character.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |c| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let runs = text.split(|c: char| !c.is_alphanumeric());
    let pieces = runs.flat_map(move |run| run.split(is_unspaced).chain(run.matches(is_unspaced)));
    pieces.filter(|word| !word.is_empty())
}
