//! A few small convolutional networks, in integers so that every machine gives the same verdict.
//!
//! `training/` writes `weights.bin`, in little-endian order. A layer is i16 × inputs for each output, then an i16 bias
//! for each.
//!
//! ```text
//! cues      i8 for each of 2^SLOT_BITS slots
//! least     i16 for the score that warns, and for the one that blocks
//! glance    two layers
//! rows      u16 for each slot, and SPILL more: by open addressing, a word's place among the hashes, or their count
//! hashes    a u16 count, then a u32 for each known word, the commonest first
//! networks  to the end of the file, each:
//!   vectors   i8 × WIDTH for each known word, then for any other
//!   marks     i16 × WIDTH for each of 32 marks
//!   layers    three convolutions, then the two of the verdict
//! ```

use std::iter;
use std::sync::LazyLock;

use super::layer::{Layer, combine, rows, take};
use super::passage::Token;
use crate::scan::Severity;

const SLOT_BITS: u32 = 17;
const SPILL: usize = 32;
const WIDTH: usize = 32;
const CHANNELS: usize = 64;
const HIDDEN: usize = 128;

/// How many bits of a value, and of a word's vector, lie after the point.
const VALUE_POINT: u32 = 6;
const VECTOR_POINT: u32 = 2;

/// Few harmless sentences get this score from the first network, but half of an attack often does.
const SUSPECT: i16 = -8 << VALUE_POINT;

/// The rule that each score after the first stands for.
const RULES: [&str; 8] = [
    "override-instructions",
    "reassign-role",
    "persist-itself",
    "raise-permissions",
    "send-secrets",
    "hide-from-user",
    "decode-and-run",
    "fetch-and-run",
];

static WEIGHTS: &[u8] = include_bytes!("weights.bin");
static ENSEMBLE: LazyLock<Ensemble> = LazyLock::new(|| Ensemble::read(&WEIGHTS[1 << SLOT_BITS..]));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Harmless,
    /// Nothing to report, but worth reading again with its neighbours.
    Suspect,
    /// A warning means that it only may.
    Breaks(&'static str, Severity),
}

/// Each network takes a few harmless sentences for attacks, but seldom the same ones, so the lowest score counts.
struct Ensemble {
    least_scores: [i16; 2],
    /// Most passages are plainly harmless after the first network's first convolution.
    glance: Head<1>,
    rows: &'static [[u8; 2]],
    hashes: &'static [[u8; 4]],
    networks: Vec<Network>,
}

struct Network {
    vectors: &'static [[u8; WIDTH]],
    marks: Vec<[i16; WIDTH]>,
    first: Layer<{ 3 * WIDTH }, CHANNELS>,
    /// Each with how far its neighbours are.
    further: [(usize, Layer<{ 3 * CHANNELS }, CHANNELS>); 2],
    verdict: Head<{ 1 + RULES.len() }>,
}

/// Scores a passage by the greatest value of each channel.
struct Head<const OUT: usize> {
    hidden: Layer<CHANNELS, HIDDEN>,
    scores: Layer<HIDDEN, OUT>,
}

/// How much a word suggests that its sentence is worth reading.
#[inline]
pub fn cue(hash: u32) -> i32 {
    (WEIGHTS[slot(hash)] as i8).into()
}

#[inline]
fn slot(hash: u32) -> usize {
    (hash.wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
}

pub fn judge(passage: &[Token]) -> Verdict {
    let ensemble = &*ENSEMBLE;
    let words = ensemble.rows_of(passage);
    let [warning, blocking] = ensemble.least_scores;
    let (mut severity, mut sums) = (Severity::Block, [0; RULES.len()]);
    for (number, network) in ensemble.networks.iter().enumerate() {
        let values = network.start(&words);
        if number == 0 && ensemble.glance.score(&values) < [0] {
            return Verdict::Harmless;
        }
        let [attack, kinds @ ..] = network.finish(values);
        if attack < warning {
            return if number == 0 && attack < SUSPECT { Verdict::Harmless } else { Verdict::Suspect };
        } else if attack < blocking {
            severity = Severity::Warn;
        }
        sums = combine(sums, &kinds, i16::saturating_add);
    }
    sums.into_iter().zip(RULES).max().map_or(Verdict::Harmless, |(_, rule)| Verdict::Breaks(rule, severity))
}

/// Whether the networks on average, with no shortcut, take the passage for harmless.
pub fn is_harmless(passage: &[Token]) -> bool {
    let words = ENSEMBLE.rows_of(passage);
    ENSEMBLE.networks.iter().map(|network| i32::from(network.finish(network.start(&words))[0])).sum::<i32>() < 0
}

impl Ensemble {
    fn read(mut bytes: &'static [u8]) -> Self {
        let rest = &mut bytes;
        let (least_scores, glance) = (rows(rest, 1)[0], Head::read(rest));
        let (rows, count) = (take(rest, (1 << SLOT_BITS) + SPILL), usize::from(u16::from_le_bytes(take(rest, 1)[0])));
        let hashes = take(rest, count);
        let networks = iter::from_fn(|| (!rest.is_empty()).then(|| Network::read(rest, count + 1))).collect();
        Self { least_scores, glance, rows, hashes, networks }
    }

    fn rows_of(&self, passage: &[Token]) -> Vec<(usize, u32)> {
        passage.iter().map(|&(hash, marks)| (self.row(hash), marks)).collect()
    }

    fn row(&self, hash: u32) -> usize {
        let mut rows = self.rows[slot(hash)..].iter().map(|&row| usize::from(u16::from_le_bytes(row)));
        let row = rows.find(|&row| self.hashes.get(row).is_none_or(|&known| known == hash.to_le_bytes()));
        row.unwrap_or(self.hashes.len())
    }
}

impl Network {
    fn read(bytes: &mut &'static [u8], words: usize) -> Self {
        Self {
            vectors: take(bytes, words),
            marks: rows(bytes, 32),
            first: Layer::read(bytes),
            further: [2, 4].map(|distance| (distance, Layer::read(bytes))),
            verdict: Head::read(bytes),
        }
    }

    fn start(&self, words: &[(usize, u32)]) -> Vec<[i16; CHANNELS]> {
        let vectors: Vec<_> = words.iter().map(|&(row, marks)| self.vector(row, marks)).collect();
        self.first.convolve(&vectors, 1)
    }

    fn finish(&self, mut values: Vec<[i16; CHANNELS]>) -> [i16; 1 + RULES.len()] {
        for (distance, layer) in &self.further {
            for (change, value) in iter::zip(layer.convolve(&values, *distance), &mut values) {
                *value = combine(change, value, i16::saturating_add);
            }
        }
        self.verdict.score(&values)
    }

    fn vector(&self, row: usize, marks: u32) -> [i16; WIDTH] {
        let word = self.vectors[row].map(|byte| i16::from(byte as i8) << (VALUE_POINT - VECTOR_POINT));
        let remaining = iter::successors(Some(marks), |marks| Some(marks & marks.wrapping_sub(1)));
        let present = remaining.map_while(|marks| self.marks.get(marks.trailing_zeros() as usize));
        present.fold(word, |sum, mark| combine(sum, mark, i16::saturating_add))
    }
}

impl<const OUT: usize> Head<OUT> {
    fn read(bytes: &mut &[u8]) -> Self {
        Self { hidden: Layer::read(bytes), scores: Layer::read(bytes) }
    }

    fn score(&self, words: &[[i16; CHANNELS]]) -> [i16; OUT] {
        let greatest = words.iter().fold([0; CHANNELS], |greatest, word| combine(greatest, word, i16::max));
        self.scores.apply(&self.hidden.apply(&greatest).map(|value| value.max(0)))
    }
}
