//! How long to wait before trying again.

use std::time::Duration;

/// `first`, doubled for each failure so far, up to `max`.
pub fn backoff(first: Duration, failures: u32, max: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures)).min(max)
}
