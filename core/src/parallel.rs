//! Work that only needs a processor, on one thread for each. If the system refuses threads, the caller does it all.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Below this, handing the work to other threads costs more than it saves.
const MIN_BYTES: usize = 64 << 10;

/// Rayon's global pool would panic instead.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| ThreadPoolBuilder::new().build().ok());

/// Maps `items` in order.
pub fn map<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    if items.len() > 1
        && let Some(pool) = &*POOL
    {
        pool.install(|| items.par_iter().with_max_len(1).map(&work).collect())
    } else {
        items.iter().map(work).collect()
    }
}

/// Like [`map`], for work that may be too little to share. `bytes` says how much each item is.
pub fn map_sized<T: Sync, R: Send>(items: &[T], bytes: impl Fn(&T) -> usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.iter().map(bytes).sum::<usize>() < MIN_BYTES { items.iter().map(work).collect() } else { map(items, work) }
}

/// Does `work` on one of the threads, and waits for it.
pub fn run<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    match &*POOL {
        Some(pool) => pool.install(work),
        None => work(),
    }
}
