//! Two kinds of cache: one whose reader says how recent the answer must be, and one that is bounded in bytes.

use std::hash::Hash;
use std::time::{Duration, Instant};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::error::Result;

/// How long a replica may answer reads from memory before it asks the database again.
const MAX_LAG: Duration = Duration::from_secs(1);

/// The answer must reflect the database as it was `lag` before `arrived`, or later.
#[derive(Clone, Copy)]
pub struct Freshness {
    arrived: Instant,
    lag: Duration,
}

pub struct Recent<K, V>(Cache<K, (Instant, V)>);

pub type Weighted<K, V> = Cache<K, V, Scale<V>>;

#[derive(Clone)]
pub struct Scale<V>(fn(&V) -> usize);

impl Freshness {
    pub fn within(lag: Duration) -> Self {
        Self { arrived: Instant::now(), lag }
    }

    pub fn recent() -> Self {
        Self::within(MAX_LAG)
    }

    /// Sees whatever any replica has acknowledged so far.
    pub fn current() -> Self {
        Self::within(Duration::ZERO)
    }

    pub fn accepts(self, read_at: Instant) -> bool {
        read_at + self.lag >= self.arrived
    }
}

impl<K: Eq + Hash + Clone, V: Clone> Recent<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self(Cache::new(capacity))
    }

    /// Requests that arrive together share one `load`.
    pub async fn get<F: Future<Output = Result<V>>>(
        &self,
        key: &K,
        fresh: Freshness,
        load: impl Fn() -> F,
    ) -> Result<V> {
        let mut cached = self.0.get(key);
        loop {
            match cached {
                Some((read_at, value)) if fresh.accepts(read_at) => return Ok(value),
                _ => self.0.remove_if(key, |(read_at, _)| !fresh.accepts(*read_at)),
            };
            // Boxed, so that the many requests that never come here do not carry its state.
            cached = Some(Box::pin(self.0.get_or_insert_async(key, async { load_timed(load()).await })).await?);
        }
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}

async fn load_timed<V>(load: impl Future<Output = Result<V>>) -> Result<(Instant, V)> {
    Ok((Instant::now(), load.await?))
}

/// With one shard, a single value may take half of `bytes`.
pub fn weighted<K: Eq + Hash, V: Clone>(bytes: u64, weigh: fn(&V) -> usize) -> Weighted<K, V> {
    let mut options = quick_cache::OptionsBuilder::new();
    let options = options.shards(1).estimated_items_capacity(4096).weight_capacity(bytes).build();
    Cache::with_options(options.expect("the capacities are set"), Scale(weigh), Default::default(), Default::default())
}

impl<K, V> Weighter<K, V> for Scale<V> {
    fn weight(&self, _: &K, value: &V) -> u64 {
        // For the key and the cache's own entry.
        256 + self.0(value) as u64
    }
}
