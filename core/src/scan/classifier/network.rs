//! A small convolutional network, in integers so that every machine gives the same verdict.
//!
//! `training/` writes `weights.bin`, in little-endian order:
//!
//! ```text
//! cues      i8 for each of 2^CUE_BITS slots
//! least     i16 for the score that warns, and for the one that blocks
//! marks     i16 × WIDTH for each of 32 marks
//! layers    in the order of [`Network`]: i16 × inputs for each output, then an i16 bias for each
//! hashes    u32 for each known word, ascending
//! vectors   i8 × WIDTH for each known word, then for any other
//! ```

use std::iter;
use std::sync::LazyLock;

use wide::{i16x8, i32x4};

use super::passage::Token;
use crate::scan::Severity;

const CUE_BITS: u32 = 17;
const WIDTH: usize = 32;
const CHANNELS: usize = 64;

/// How many bits of a value, of a weight and of a word's vector, lie after the point. Biases are values.
const VALUE_POINT: u32 = 6;
const WEIGHT_POINT: u32 = 12;
const VECTOR_POINT: u32 = 2;

/// The rule that each score after the first stands for.
const RULES: [&str; 6] =
    ["override-instructions", "reassign-role", "persist-itself", "raise-permissions", "send-secrets", "hide-from-user"];

static WEIGHTS: &[u8] = include_bytes!("weights.bin");
static NETWORK: LazyLock<Network> = LazyLock::new(|| Network::read(&WEIGHTS[1 << CUE_BITS..]));

struct Network {
    least_scores: [i16; 2],
    marks: Vec<[i16; WIDTH]>,
    first: Layer<{ 3 * WIDTH }, CHANNELS>,
    /// Most passages are plainly harmless after the first convolution, which is a fifth of the work.
    glance: Head<1>,
    /// Each with how far its neighbours are.
    further: [(usize, Layer<{ 3 * CHANNELS }, CHANNELS>); 2],
    verdict: Head<{ 1 + RULES.len() }>,
    hashes: &'static [[u8; 4]],
    vectors: &'static [[u8; WIDTH]],
}

/// Scores a passage by the greatest value of each channel.
struct Head<const OUT: usize> {
    hidden: Layer<CHANNELS, CHANNELS>,
    scores: Layer<CHANNELS, OUT>,
}

struct Layer<const IN: usize, const OUT: usize> {
    weights: Vec<[i16; IN]>,
    biases: [i16; OUT],
}

/// How much a word suggests that its sentence is worth reading.
#[inline]
pub fn cue(hash: u32) -> i32 {
    (WEIGHTS[(hash.wrapping_mul(0x9e37_79b1) >> (32 - CUE_BITS)) as usize] as i8).into()
}

/// The rule that the passage breaks, if any. A warning means that it only may.
pub fn judge(passage: &[Token]) -> Option<(&'static str, Severity)> {
    let network = &*NETWORK;
    let words: Vec<_> = passage.iter().map(|&token| network.vector(token)).collect();
    let mut values: Vec<_> = network.first.convolve(&words, 1).collect();
    if network.glance.score(&values) < [0] {
        return None;
    }
    for (distance, layer) in &network.further {
        let changes = layer.convolve(&values, *distance);
        values = changes.zip(&values).map(|(change, value)| combine(change, value, i16::saturating_add)).collect();
    }
    let [attack, kinds @ ..] = network.verdict.score(&values);
    let ([warning, blocking], (_, rule)) = (network.least_scores, kinds.into_iter().zip(RULES).max()?);
    (attack >= warning).then_some((rule, if attack >= blocking { Severity::Block } else { Severity::Warn }))
}

impl Network {
    fn read(mut bytes: &'static [u8]) -> Self {
        let rest = &mut bytes;
        let (least_scores, marks) = (rows(rest, 1)[0], rows(rest, 32));
        let (first, glance) = (Layer::read(rest), Head::read(rest));
        let (further, verdict) = ([2, 4].map(|distance| (distance, Layer::read(rest))), Head::read(rest));
        let (hashes, vectors) = bytes.split_at(bytes.len() / (4 + WIDTH) * 4);
        Self {
            least_scores,
            marks,
            first,
            glance,
            further,
            verdict,
            hashes: hashes.as_chunks().0,
            vectors: vectors.as_chunks().0,
        }
    }

    fn vector(&self, (hash, marks): Token) -> [i16; WIDTH] {
        let row = self.hashes.binary_search_by_key(&hash, |&known| u32::from_le_bytes(known));
        let word = self.vectors[row.unwrap_or(self.hashes.len())]
            .map(|byte| i16::from(byte as i8) << (VALUE_POINT - VECTOR_POINT));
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

impl<const IN: usize, const OUT: usize> Layer<IN, OUT> {
    fn read(bytes: &mut &[u8]) -> Self {
        Self { weights: rows(bytes, OUT), biases: rows(bytes, 1)[0] }
    }

    fn apply(&self, inputs: &[i16; IN]) -> [i16; OUT] {
        std::array::from_fn(|output| {
            let eights = inputs.as_chunks().0.iter().zip(self.weights[output].as_chunks().0);
            let sums = eights.fold(i32x4::ZERO, |sums, (&a, &b)| sums + i16x8::from_array(a).dot(i16x8::from_array(b)));
            let sum = (sums.reduce_add() >> WEIGHT_POINT) + i32::from(self.biases[output]);
            sum.clamp(i16::MIN.into(), i16::MAX.into()) as i16
        })
    }

    /// Applies the layer to each word between its neighbours, and keeps what is positive.
    fn convolve<const N: usize>(&self, words: &[[i16; N]], distance: usize) -> impl Iterator<Item = [i16; OUT]> {
        (0..words.len()).map(move |at| {
            let three = [at.wrapping_sub(distance), at, at + distance].map(|at| *words.get(at).unwrap_or(&[0; N]));
            let inputs = three.as_flattened().try_into().expect("the layer takes three words");
            self.apply(inputs).map(|value| value.max(0))
        })
    }
}

fn combine<const N: usize>(a: [i16; N], b: &[i16; N], how: impl Fn(i16, i16) -> i16) -> [i16; N] {
    std::array::from_fn(|at| how(a[at], b[at]))
}

/// Takes `count` rows from the front of `bytes`.
fn rows<const N: usize>(bytes: &mut &[u8], count: usize) -> Vec<[i16; N]> {
    let pairs = bytes.split_off(..2 * N * count).expect("the weights are whole").as_chunks().0;
    pairs.as_chunks::<N>().0.iter().map(|row| row.map(i16::from_le_bytes)).collect()
}
