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
