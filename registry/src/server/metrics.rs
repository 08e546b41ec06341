//! Prometheus metrics. No label names a namespace, so `/metrics` needs no token.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::http::StatusCode;

const BUCKETS: [f64; 8] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, f64::INFINITY];

#[derive(Default)]
pub struct Metrics {
    pub reads: Requests,
    pub writes: Requests,
}

#[derive(Default)]
pub struct Requests {
    /// By the first digit of the status.
    classes: [AtomicU64; 6],
    buckets: [AtomicU64; BUCKETS.len()],
    microseconds: AtomicU64,
}

impl Requests {
    pub fn record(&self, status: StatusCode, took: Duration) {
        self.classes[usize::from(status.as_u16() / 100).min(5)].fetch_add(1, Relaxed);
        self.buckets[BUCKETS.partition_point(|limit| *limit < took.as_secs_f64())].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(took.as_micros() as u64, Relaxed);
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [("read", &self.reads), ("write", &self.writes)];
        let name = "sealpack_requests_total";
        writeln!(f, "# HELP {name} Requests answered.\n# TYPE {name} counter")?;
        for (kind, requests) in kinds {
            for (class, count) in requests.classes.iter().enumerate().skip(2) {
                writeln!(f, "{name}{{kind=\"{kind}\",status=\"{class}xx\"}} {}", count.load(Relaxed))?;
            }
        }
        let name = "sealpack_request_seconds";
        writeln!(f, "# HELP {name} Time until the answer starts.\n# TYPE {name} histogram")?;
        for (kind, requests) in kinds {
            let mut total = 0;
            for (limit, count) in BUCKETS.iter().zip(&requests.buckets) {
                total += count.load(Relaxed);
                let limit = limit.to_string().replace("inf", "+Inf");
                writeln!(f, "{name}_bucket{{kind=\"{kind}\",le=\"{limit}\"}} {total}")?;
            }
            writeln!(f, "{name}_sum{{kind=\"{kind}\"}} {}", requests.microseconds.load(Relaxed) as f64 / 1e6)?;
            writeln!(f, "{name}_count{{kind=\"{kind}\"}} {total}")?;
        }
        Ok(())
    }
}
