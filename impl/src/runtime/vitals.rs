//! What a node counts and times of its own work.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jobproof_model::protocol::Reply;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::store::{Executed, Request, Response, Store, StoreError};

/// A node's counts since its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vitals {
    /// Those that were answered, whether or not they were applied.
    pub commits: u64,
    /// The commits that found their record changed, or their key taken.
    pub conflicts: u64,
}

/// Clones share their instruments.
#[derive(Clone, Debug)]
pub(super) struct Monitor {
    pub commits: Counter,
    pub conflicts: Counter,
    pub store_failures: Counter,
    pub attempts_lost: Counter,
    pub commit_seconds: Histogram,
    pub read_seconds: Histogram,
    pub clock_skew_seconds: Gauge<f64, AtomicU64>,
    committed_at: Arc<Mutex<Instant>>,
}

impl Monitor {
    pub fn new() -> Self {
        // From 0.1 ms to 13 s.
        let seconds = || Histogram::new(exponential_buckets(1e-4, 2.0, 18));
        Self {
            commits: Counter::default(),
            conflicts: Counter::default(),
            store_failures: Counter::default(),
            attempts_lost: Counter::default(),
            commit_seconds: seconds(),
            read_seconds: seconds(),
            clock_skew_seconds: Gauge::default(),
            committed_at: Arc::new(Mutex::new(Instant::now())),
        }
    }

    pub fn since_last_commit(&self) -> Duration {
        self.committed_at.lock().expect("nothing panics under this lock").elapsed()
    }

    pub fn execute(
        &self,
        store: &mut dyn Store,
        requests: Vec<Request>,
    ) -> Result<Executed, StoreError> {
        let (writes, began) = (requests.iter().any(Request::writes), Instant::now());
        let executed = store.execute(requests).inspect_err(|_| _ = self.store_failures.inc())?;
        let seconds = if writes { &self.commit_seconds } else { &self.read_seconds };
        seconds.observe(began.elapsed().as_secs_f64());
        if writes {
            *self.committed_at.lock().expect("nothing panics under this lock") = Instant::now();
        }
        for response in &executed.responses {
            if let Response::Reply(
                reply @ (Reply::Committed(_) | Reply::Barred(_) | Reply::Conflict(_)),
            ) = response
            {
                self.commits.inc();
                self.conflicts.inc_by(matches!(reply, Reply::Conflict(_)).into());
            }
        }
        Ok(executed)
    }
}
