//! A quicker way to the same words, for the plain ASCII that most text is.
//!
//! Reading byte by byte costs two mispredicted branches a word. Here a block of text is folded at once, a bitmap of its
//! letters gives each gap's and word's length, and the marks of a gap are remembered from the last time it was seen.
//! Whatever is not plain is left to [`words`](super::words), which alone says what bytes mean.

use super::words::{FOLDED, Key, MULTIPLIER, Marks};

const BLOCK: usize = 1024;

/// The longest word that is hashed here, and one more than the longest gap that is remembered.
const WIDTH: usize = 16;

const GAP_BITS: u32 = 10;

/// For each count, that many of the lowest bytes.
static LOW_BYTES: [u128; WIDTH] = {
    let (mut masks, mut count) = ([0; WIDTH], 1);
    while count < WIDTH {
        masks[count] = masks[count - 1] << 8 | 0xff;
        count += 1;
    }
    masks
};

/// A stretch of a text, folded.
pub struct Block {
    start: usize,
    /// After `WIDTH` bytes of padding, so that the bytes up to any word's end can be loaded whole.
    folded: [u8; WIDTH + BLOCK],
    /// A bit for each byte that is an ASCII letter or digit.
    letters: [u8; BLOCK / 8],
}

/// The marks of recent gaps.
pub struct Gaps(Box<[(Gap, Marks); 1 << GAP_BITS]>);

/// A gap's bytes, then its length and whether a digit follows it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Gap(u128);

impl Block {
    pub fn new(text: &[u8], start: usize) -> Self {
        let mut block = Self { start: 0, folded: [0; _], letters: [0; _] };
        block.move_to(text, start);
        block
    }

    /// A bit for each of at least 56 bytes from `at`, which never moves back: whether it is a letter or digit.
    #[inline(always)]
    pub fn letters_from(&mut self, text: &[u8], at: usize) -> u64 {
        let mut offset = at - self.start;
        if offset > BLOCK - 64 {
            self.move_to(text, at);
            offset = 0;
        }
        self.letters[offset / 8..].first_chunk().map_or(0, |&bits| u64::from_le_bytes(bits) >> (offset % 8))
    }

    /// The key of the `length` letters before `end`, if they are few enough.
    #[inline(always)]
    pub fn key(&self, end: usize, length: usize) -> Option<Key> {
        let bytes = *self.folded.get(end - self.start..)?.first_chunk()?;
        let word = u128::from_le_bytes(bytes) & !LOW_BYTES.get(WIDTH.wrapping_sub(length))?;
        let hash = hash(word as u64).wrapping_mul(MULTIPLIER.wrapping_pow(8)).wrapping_add(hash((word >> 64) as u64));
        Some(Key { hash, letters: length as u32 })
    }

    /// These loops have no branches, so that the compiler does many bytes at once.
    #[inline(never)]
    fn move_to(&mut self, text: &[u8], start: usize) {
        let (text, mut is_letter) = (&text[start..], [0; BLOCK]);
        for ((&byte, folded), is_letter) in text.iter().zip(&mut self.folded[WIDTH..]).zip(&mut is_letter) {
            let lower = byte | 0x20;
            *is_letter = u8::from((lower.wrapping_sub(b'a') < 26) | (byte.wrapping_sub(b'0') < 10));
            *folded = FOLDED.iter().fold(lower, |folded, &(from, to)| folded ^ (u8::from(lower == from) * (from ^ to)));
        }
        for (bits, &bytes) in self.letters.iter_mut().zip(is_letter.as_chunks().0) {
            *bits = (u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        }
        self.start = start;
    }
}

impl Gap {
    /// The first `length` bytes of `rest`, if they are few enough.
    #[inline(always)]
    pub fn new(rest: &[u8], length: usize) -> Option<Self> {
        let (bytes, mask) = (rest.first_chunk::<WIDTH>()?, LOW_BYTES.get(length)?);
        // Among letters and digits, only digits lack the bit 0x40.
        Some(Self(u128::from_le_bytes(*bytes) & mask | u128::from(length as u8 | 0x80 | bytes[length] & 0x40) << 120))
    }

    #[inline(always)]
    fn slot(self) -> usize {
        let mixed = (self.0 as u64).wrapping_add(((self.0 >> 64) as u64).rotate_left(13));
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - GAP_BITS)) as usize
    }
}

impl Gaps {
    #[inline(always)]
    pub fn get(&self, gap: Gap) -> Option<Marks> {
        let (known, marks) = self.0[gap.slot()];
        (known == gap).then_some(marks)
    }

    pub fn insert(&mut self, gap: Gap, marks: Marks) {
        self.0[gap.slot()] = (gap, marks);
    }
}

impl Default for Gaps {
    fn default() -> Self {
        Self(Box::new([Default::default(); _]))
    }
}

/// The hash of [`Key`] over eight folded letters, taken in pairs, then fours. Zeros in front change nothing.
#[inline(always)]
fn hash(letters: u64) -> u32 {
    const BYTES: u64 = 0x00ff_00ff_00ff_00ff;
    const PAIRS: u64 = 0x0000_ffff_0000_ffff;
    let pairs = (letters & BYTES) * u64::from(MULTIPLIER) + (letters >> 8 & BYTES);
    let fours = (pairs & PAIRS) * u64::from(MULTIPLIER.pow(2)) + (pairs >> 16 & PAIRS);
    (fours as u32).wrapping_mul(MULTIPLIER.pow(4)).wrapping_add((fours >> 32) as u32)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::words::Words;
    use super::*;

    const PIECES: &str = r"([a-zA-Z0-9]{1,20}|[ -~]|[ \n.|*#<-]{1,3}| {1,45}|<b>|</|<!--|&#105;|&amp;|\\n|%41|\x00|é|好|—|\u{200b}){0,600}";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_quick_way_gives_the_same_words(text in PIECES, limit in 1..400usize) {
            let (mut reader, mut words, mut gaps) = (Words::of_text(&text), Vec::new(), Gaps::default());
            reader.fill(&mut words, limit, &mut gaps);
            reader.fill(&mut words, usize::MAX, &mut gaps);
            prop_assert_eq!(words, Words::of_text(&text).collect::<Vec<_>>());
        }
    }
}
