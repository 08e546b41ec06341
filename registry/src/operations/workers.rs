//! Work on archives, which runs off the async threads, and so few at a time that its memory is bounded.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::error::{Error, Result};

pub struct Workers(Arc<Semaphore>);

impl Workers {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        // The job holds the turn, because it runs on when its request is dropped.
        let turn = self.0.clone().acquire_owned().await.map_err(Error::internal)?;
        tokio::task::spawn_blocking(move || (job(), turn).0).await.map_err(Error::internal)
    }
}
