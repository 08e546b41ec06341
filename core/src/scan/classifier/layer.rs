//! The arithmetic of the networks, in fixed point.

use std::{array, iter};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, i16x32, i32x16};

/// How many bits of a weight lie after the point. Biases have as many as the values that they are added to.
const WEIGHT_POINT: u32 = 12;

/// How many outputs are summed at once: as many as fit in the processor's registers.
const GROUP: usize = 64;

pub struct Layer<const IN: usize, const OUT: usize> {
    /// For each group of outputs, for each pair of inputs.
    weights: Vec<Pairs>,
    biases: [i16; OUT],
}

/// Two weights for each output of a group.
#[repr(align(64))]
struct Pairs([[i16; 32]; GROUP / 16]);

impl<const IN: usize, const OUT: usize> Layer<IN, OUT> {
    pub fn read(bytes: &mut &[u8]) -> Self {
        const { assert!(IN.is_multiple_of(32) && IN <= 256) };
        let mut weights = Vec::new();
        for group in rows::<IN>(bytes, OUT).chunks(GROUP) {
            weights.extend((0..IN).step_by(2).map(|input| {
                let mut pairs = Pairs(Default::default());
                for (pair, row) in iter::zip(pairs.0.as_flattened_mut().as_chunks_mut().0, group) {
                    *pair = [row[input], row[input + 1]];
                }
                pairs
            }));
        }
        Self { weights, biases: rows(bytes, 1)[0] }
    }

    pub fn apply(&self, inputs: &[i16; IN]) -> [i16; OUT] {
        dispatch!(Level::new(), simd => self.apply_with(simd, inputs))
    }

    /// Applies the layer to each word between its neighbours, and keeps what is positive.
    pub fn convolve<const N: usize>(&self, words: &[[i16; N]], distance: usize) -> Vec<[i16; OUT]> {
        let mut outputs = Vec::with_capacity(words.len());
        dispatch!(Level::new(), simd => for at in 0..words.len() {
            let three = [at.wrapping_sub(distance), at, at + distance].map(|at| *words.get(at).unwrap_or(&[0; N]));
            let inputs = three.as_flattened().try_into().expect("the layer takes three words");
            outputs.push(combine(self.apply_with(simd, inputs), &[0; OUT], i16::max));
        });
        outputs
    }

    /// Inlined, so that it is compiled for each set of instructions.
    #[inline(always)]
    fn apply_with<S: Simd>(&self, simd: S, inputs: &[i16; IN]) -> [i16; OUT] {
        // Most values between layers are zero, so only the other pairs are multiplied.
        let (mut outputs, mut pairs, mut nonzero) = (self.biases, [0; IN], 0u128);
        for (at, values) in inputs.as_chunks().0.iter().enumerate() {
            let some: i32x16<S> = i16x32::load_array_ref(simd, values).bitcast();
            some.store_slice(&mut pairs[16 * at..][..16]);
            nonzero |= u128::from(some.simd_ne(0).to_bitmask()) << (16 * at);
        }
        for (outputs, weights) in outputs.chunks_mut(GROUP).zip(self.weights.chunks_exact(IN / 2)) {
            let mut sums = [i32x16::splat(simd, 0); GROUP / 16];
            for (first, mut remaining) in [(0, nonzero as u64), (64, (nonzero >> 64) as u64)] {
                while remaining != 0 {
                    let at = first + remaining.trailing_zeros() as usize;
                    let pair: i16x32<S> = i32x16::splat(simd, pairs[at]).bitcast();
                    for (sum, weights) in iter::zip(&mut sums, &weights[at].0) {
                        *sum += pair.pairwise_dot_product(i16x32::load_array_ref(simd, weights));
                    }
                    remaining &= remaining - 1;
                }
            }
            let sums = sums.map(SimdBase::to_array);
            for (output, sum) in outputs.iter_mut().zip(sums.as_flattened()) {
                *output = ((sum >> WEIGHT_POINT) + i32::from(*output)).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
            }
        }
        outputs
    }
}

#[inline(always)]
pub fn combine<const N: usize>(a: [i16; N], b: &[i16; N], how: impl Fn(i16, i16) -> i16) -> [i16; N] {
    array::from_fn(|at| how(a[at], b[at]))
}

/// Takes `count` rows of numbers from the front of `bytes`.
pub fn rows<const N: usize>(bytes: &mut &[u8], count: usize) -> Vec<[i16; N]> {
    take(bytes, N * count).as_chunks::<N>().0.iter().map(|row| row.map(i16::from_le_bytes)).collect()
}

pub fn take<'a, const N: usize>(bytes: &mut &'a [u8], count: usize) -> &'a [[u8; N]] {
    bytes.split_off(..N * count).expect("the weights are whole").as_chunks().0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const IN: usize = 192;
    const OUT: usize = 70;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_set_of_instructions_gives_the_plain_sums(
            numbers in prop::collection::vec(any::<i16>(), (IN + 1) * OUT),
            inputs in prop::array::uniform::<_, IN>(prop_oneof![Just(0), -300..300i16]),
        ) {
            let bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
            let layer = Layer::<IN, OUT>::read(&mut &bytes[..]);
            let expected = array::from_fn(|at| {
                let sum: i32 = iter::zip(inputs, &numbers[at * IN..]).map(|(a, &b)| i32::from(a) * i32::from(b)).sum();
                ((sum >> WEIGHT_POINT) + i32::from(numbers[IN * OUT + at])).clamp(-32768, 32767) as i16
            });
            for level in [Level::baseline(), Level::new()] {
                prop_assert_eq!(dispatch!(level, simd => layer.apply_with(simd, &inputs)), expected);
            }
        }
    }
}
