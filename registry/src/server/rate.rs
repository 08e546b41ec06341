//! Rate limits, counted by the minute on each replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use quick_cache::sync::Cache;
use sealpack_core::wire::Category;

use crate::error::{Error, Result};
use crate::now;

pub struct Limiter {
    per_minute: u32,
    counts: Cache<(u64, String), Arc<AtomicU32>>,
}

impl Limiter {
    pub fn new(per_minute: u32) -> Self {
        Self { per_minute, counts: Cache::new(10_000) }
    }

    pub fn count(&self, who: &str) -> Result<()> {
        let count = self.counts.get_or_insert_with(&(now() / 60, who.to_owned()), || Ok::<_, Error>(Arc::default()))?;
        if self.per_minute == 0 || count.fetch_add(1, Ordering::Relaxed) < self.per_minute {
            return Ok(());
        }
        Err(Error::new(Category::Transient, "too many requests").hint("try again in a minute"))
    }
}
