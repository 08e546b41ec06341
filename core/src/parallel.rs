//! Work that only needs a processor.

use rayon::prelude::*;

/// Below this, handing the work to other threads costs more than it saves.
const MIN_BYTES: usize = 64 << 10;

/// Maps `items` in order. `bytes` says how much work each is.
pub fn map<T: Sync, R: Send>(items: &[T], bytes: impl Fn(&T) -> usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.iter().map(bytes).sum::<usize>() < MIN_BYTES {
        items.iter().map(work).collect()
    } else {
        items.par_iter().map(&work).collect()
    }
}
