//! How many jobs to ask a scan for, so that a page of large ones does not swamp the store or the node.

use jobproof_model::lifecycle::Job;

/// About the most that one batch writes, or that one scan reads.
pub(super) const BYTES_MAX: usize = 4 << 20;

/// Begins small, and follows the size of the jobs that scans have found.
#[derive(Clone, Copy)]
pub(super) struct PageLimit(pub u32);

impl Default for PageLimit {
    fn default() -> Self {
        Self(16)
    }
}

impl PageLimit {
    /// Takes a page, or `None` if its scan failed, perhaps for its size.
    pub fn learn(&mut self, page: Option<&[Job]>) {
        let Some(page) = page else { return self.0 = self.0.min(Self::default().0) };
        if let Some(largest) = page.iter().map(|job| job.spec.input_bytes()).max() {
            self.0 = (BYTES_MAX / largest.max(1)) as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jobproof_model::lifecycle::Spec;
    use jobproof_model::protocol::{Now, StoreCall, Write, moves};

    use super::super::batcher::{Batcher, Waiter};
    use super::*;
    use crate::store::Request;

    fn job_of(bytes: usize) -> Job {
        moves::new_job("key".into(), Arc::new(Spec::new("e", "x".repeat(bytes))), Now::default())
    }

    #[test]
    fn page_follows_its_largest_job_and_shrinks_after_a_failure() {
        let mut limit = PageLimit::default();
        limit.learn(Some(&[job_of(10), job_of(BYTES_MAX / 4)]));
        assert_eq!(limit.0, 4);
        limit.learn(Some(&[job_of(BYTES_MAX / 1024)]));
        assert_eq!(limit.0, 1024);
        limit.learn(None);
        assert_eq!(limit.0, 16);
    }

    #[test]
    fn batch_of_large_jobs_is_cut_at_the_bound() {
        let (mut batcher, insert) = (Batcher::default(), Write::Insert(job_of(BYTES_MAX / 4)));
        for _ in 0..9 {
            batcher.push(Waiter::Window, Request::Call(StoreCall::Commit(insert.clone().into())));
        }
        let sizes = std::iter::from_fn(|| batcher.take(1024)).map(|batch| batch.requests.len());
        assert_eq!(Vec::from_iter(sizes), [4, 4, 1]);
    }
}
