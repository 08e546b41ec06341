//! A quicker way to the same words, for the plain ASCII that most text is.
//!
//! Reading byte by byte costs two mispredicted branches a word. Here a block of text is folded at once, its runs of
//! letters are listed, and the marks of a gap are remembered from the last time it was seen. Whatever is not plain is
//! left to [`words`](super::words), which alone says what bytes mean.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x32, u16x8};

use super::words::{FOLDED, Key, MULTIPLIER, Marks, Word, Words, is_escape};

/// How many bytes are folded at a time.
pub const BLOCK: usize = 2048;

/// The longest word that is hashed here.
const WIDTH: usize = 16;

const GAP_BITS: u32 = 12;

/// For each length, the bytes of a word that ends where `WIDTH` bytes do.
static WORD_MASKS: [u128; WIDTH + 1] = {
    let (mut masks, mut length) = ([0; _], 1);
    while length <= WIDTH {
        masks[length] = u128::MAX << (8 * (WIDTH - length));
        length += 1;
    }
    masks
};

/// For each length, the bytes of a gap, and the bit of the next byte that tells a letter from a digit.
static GAP_MASKS: [u128; WIDTH - 1] = {
    let (mut masks, mut length) = ([0; _], 0);
    while length < masks.len() {
        masks[length] = ((1 << (8 * length)) - 1) | 0x40 << (8 * length);
        length += 1;
    }
    masks
};

/// For each byte, the places of its set bits, and their number.
static SET_BITS: [([u16; 8], usize); 256] = {
    let (mut table, mut at) = ([([0; 8], 0); 256], 0);
    while at < 256 * 8 {
        let (places, count) = &mut table[at / 8];
        if (at / 8) >> (at % 8) & 1 == 1 {
            places[*count] = (at % 8) as u16;
            *count += 1;
        }
        at += 1;
    }
    table
};

/// What each pair of `WIDTH` letters is multiplied by in a [`Key`]'s hash, as a low and a high half that are signed.
const PAIR_FACTORS: [[i16; 8]; 2] = {
    let (mut factors, mut pair) = ([[0; 8]; 2], 0);
    while pair < 8 {
        let factor = MULTIPLIER.wrapping_pow(14 - 2 * pair as u32);
        (factors[0][pair], factors[1][pair]) = (factor as i16, (factor.wrapping_add(0x8000) >> 16) as i16);
        pair += 1;
    }
    factors
};

pub struct Reader {
    /// The processor's vector instructions.
    level: Level,
    block: Box<Block>,
    /// The marks of recent gaps. A gap is known by its bytes under its mask, with its length in the last byte.
    gaps: Box<Gaps>,
}

type Gaps = [([u64; 2], Marks); 1 << GAP_BITS];

/// A stretch of a text.
struct Block {
    /// After `WIDTH` bytes of padding, so that the bytes up to any word's end can be loaded whole.
    folded: [u8; WIDTH + BLOCK],
    /// Where runs of ASCII letters and digits start and end, in turn.
    edges: [u16; BLOCK + 8],
}

impl Reader {
    /// Adds what `source` would give, until there are at least `enough` words or it ends.
    pub fn fill(&mut self, source: &mut Words, words: &mut Vec<Word>, enough: usize) {
        let level = self.level;
        while words.len() < enough && !source.is_done {
            let (text, from) = (source.text.as_bytes(), source.last.end as usize);
            let to = text.len().min(from + BLOCK);
            let count = dispatch!(level, simd => self.block.load(simd, &text[from..to]));
            let mut run = 0;
            while run < count {
                run = dispatch!(level, simd => self.add_plain_words(simd, source, from, run..count, words));
                let end = if run < count { from + usize::from(self.block.edges[2 * run + 1]) } else { to };
                while (source.last.end as usize) < end {
                    words.extend(source.next());
                }
                run += 1;
            }
            while (source.last.end as usize) < to {
                words.extend(source.next());
            }
            if to == text.len() {
                words.extend(&mut *source);
            }
        }
    }

    /// Takes the block's runs for words while they are plain, and gives the first that is not. The block starts at `from`.
    #[inline(always)]
    fn add_plain_words(
        &mut self,
        simd: impl Simd,
        source: &mut Words,
        from: usize,
        runs: Range<usize>,
        words: &mut Vec<Word>,
    ) -> usize {
        let (edges, before) = (self.block.edges.as_chunks::<2>().0, words.len());
        // A gap's marks are only known where it lies between two runs.
        if runs.start.checked_sub(1).is_none_or(|run| from + usize::from(edges[run][1]) != source.last.end as usize) {
            return runs.start;
        }
        let (text, block, gaps) = (&source.text.as_bytes()[from..], &*self.block, &mut self.gaps);
        let (mut at, mut letters) = (source.last.end as usize - from, source.last.key.letters);
        for &[start, end] in &edges[runs.clone()] {
            let (start, end) = (usize::from(start), usize::from(end));
            if end - start > WIDTH || is_escape(text[end]) {
                break;
            }
            let marks = if let Some(gap) = gap_key(&text[at..], start - at)
                && let (known, marks) = &gaps[slot(gap)]
                && (gap[0] ^ known[0]) | (gap[1] ^ known[1]) == 0
            {
                *marks
            } else if let Some(marks) = learn(gaps, source, from + at..from + start) {
                marks
            } else {
                break;
            };
            let key = block.key(simd, start, end);
            words.push(Word::new(letters, marks, from + start..from + end, key, key.letters > 1));
            (at, letters) = (end, key.letters);
        }
        source.last = words.last().copied().unwrap_or(source.last);
        runs.start + words.len() - before
    }
}

#[cold]
#[inline(never)]
fn learn(gaps: &mut Gaps, source: &Words, bytes: Range<usize>) -> Option<Marks> {
    let (marks, is_fixed) = source.marks(bytes.clone())?;
    if is_fixed && let Some(gap) = gap_key(&source.text.as_bytes()[bytes.start..], bytes.len()) {
        gaps[slot(gap)] = (gap, marks);
    }
    Some(marks)
}

impl Default for Reader {
    fn default() -> Self {
        Self {
            level: Level::new(),
            block: Box::new(Block { folded: [0; _], edges: [0; _] }),
            gaps: Box::new([Default::default(); _]),
        }
    }
}

impl Block {
    /// Gives the number of runs that are known to end in `text`, whose last few bytes may be left out.
    #[inline(always)]
    fn load<S: Simd>(&mut self, simd: S, text: &[u8]) -> usize {
        let (mut count, mut before, mut offset) = (0, 0, u16x8::splat(simd, 0));
        for (bytes, out) in text.as_chunks().0.iter().zip(self.folded[WIDTH..].as_chunks_mut().0) {
            let bytes = u8x32::load_array_ref(simd, bytes);
            let lower = bytes | 0x20;
            let mut folded = lower;
            for (from, to) in FOLDED {
                folded = lower.simd_eq(from).select(u8x32::splat(simd, to), folded);
            }
            folded.store_array(out);
            let letters = ((lower - b'a').simd_lt(26) | (bytes - b'0').simd_lt(10)).to_bitmask();
            for changes in ((letters ^ (letters << 1 | before)) as u32).to_le_bytes() {
                let (places, more) = &SET_BITS[usize::from(changes)];
                (u16x8::load_array_ref(simd, places) + offset).store_slice(&mut self.edges[count..count + 8]);
                (count, offset) = (count + more, offset + 8);
            }
            before = letters >> 31;
        }
        count / 2
    }

    /// The key of a run of at most `WIDTH` letters. Letters are taken in pairs, and zeros in front change nothing.
    #[inline(always)]
    fn key<S: Simd>(&self, simd: S, start: usize, end: usize) -> Key {
        let bytes = u8x16::from_slice(simd, &self.folded[end % BLOCK..][..WIDTH]);
        let letters: u16x8<S> = (bytes & u8x16::load_array(simd, WORD_MASKS[end - start].to_le_bytes())).bitcast();
        let [even, odd] = [letters & 0xff, letters >> 8];
        let (first, second) = if cfg!(target_endian = "little") { (even, odd) } else { (odd, even) };
        let pairs = (first * MULTIPLIER as u16 + second).cast_signed();
        let (low, high) = (pairs.pairwise_dot_product(PAIR_FACTORS[0]), pairs.pairwise_dot_product(PAIR_FACTORS[1]));
        Key { hash: (low + (high << 16)).reduce_sum() as u32, letters: (end - start) as u32 }
    }
}

/// The first `length` bytes of `rest`, if they are few enough.
#[inline(always)]
fn gap_key(rest: &[u8], length: usize) -> Option<[u64; 2]> {
    let bytes = u128::from_le_bytes(*rest.first_chunk()?) & GAP_MASKS.get(length)?;
    Some([bytes as u64, (bytes >> 64) as u64 | (length as u64) << 56])
}

#[inline(always)]
fn slot([low, high]: [u64; 2]) -> usize {
    (low.wrapping_add(high.rotate_left(13)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - GAP_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PIECES: &str = r"([a-zA-Z0-9]{1,20}|[ -~]|[ \n.|*#<-]{1,3}| {1,45}|<b>|</|<!--|&#105;|&amp;|\\n|%41|\x00|é|好|—|\u{200b}){0,600}";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_quick_way_gives_the_same_words(text in PIECES, limit in 1..400usize) {
            for level in [Level::baseline(), Level::new()] {
                let mut reader = Reader { level, ..Reader::default() };
                let (mut source, mut words) = (Words::of_text(&text), Vec::new());
                reader.fill(&mut source, &mut words, limit);
                reader.fill(&mut source, &mut words, usize::MAX);
                prop_assert_eq!(words, Words::of_text(&text).collect::<Vec<_>>());
            }
        }
    }
}
