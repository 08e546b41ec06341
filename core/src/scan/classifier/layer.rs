//! The arithmetic of the networks, in fixed point.

use wide::{i16x8, i32x4};

/// How many bits of a weight lie after the point. Biases have as many as the values that they are added to.
const WEIGHT_POINT: u32 = 12;

pub struct Layer<const IN: usize, const OUT: usize> {
    /// For each output, eight inputs at a time.
    weights: Vec<i16x8>,
    biases: [i16; OUT],
}

impl<const IN: usize, const OUT: usize> Layer<IN, OUT> {
    pub fn read(bytes: &mut &[u8]) -> Self {
        let weights = rows(bytes, OUT * IN / 8).into_iter().map(i16x8::from_array).collect();
        Self { weights, biases: rows(bytes, 1)[0] }
    }

    pub fn apply(&self, inputs: &[i16; IN]) -> [i16; OUT] {
        let mut outputs = self.biases;
        for (output, weights) in outputs.iter_mut().zip(self.weights.chunks_exact(IN / 8)) {
            let eights = inputs.as_chunks().0.iter().zip(weights);
            let sums =
                eights.fold(i32x4::ZERO, |sums, (&values, &weights)| sums + i16x8::from_array(values).dot(weights));
            let sum = (sums.reduce_add() >> WEIGHT_POINT) + i32::from(*output);
            *output = sum.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        }
        outputs
    }

    /// Applies the layer to each word between its neighbours, and keeps what is positive.
    pub fn convolve<const N: usize>(&self, words: &[[i16; N]], distance: usize) -> impl Iterator<Item = [i16; OUT]> {
        (0..words.len()).map(move |at| {
            let three = [at.wrapping_sub(distance), at, at + distance].map(|at| *words.get(at).unwrap_or(&[0; N]));
            let inputs = three.as_flattened().try_into().expect("the layer takes three words");
            self.apply(inputs).map(|value| value.max(0))
        })
    }
}

pub fn combine<const N: usize>(a: [i16; N], b: &[i16; N], how: impl Fn(i16, i16) -> i16) -> [i16; N] {
    std::array::from_fn(|at| how(a[at], b[at]))
}

/// Takes `count` rows of numbers from the front of `bytes`.
pub fn rows<const N: usize>(bytes: &mut &[u8], count: usize) -> Vec<[i16; N]> {
    take(bytes, N * count).as_chunks::<N>().0.iter().map(|row| row.map(i16::from_le_bytes)).collect()
}

pub fn take<'a, const N: usize>(bytes: &mut &'a [u8], count: usize) -> &'a [[u8; N]] {
    bytes.split_off(..N * count).expect("the weights are whole").as_chunks().0
}
