//! Counts the runs of each job, on the handler's side.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Instant;

use tokio::sync::SetOnce;

pub struct Tally {
    jobs: u32,
    /// A bit for each job, so that a long bench takes little memory.
    has_run: Vec<AtomicU64>,
    first_runs: AtomicU32,
    repeats: AtomicU32,
    /// When each tenth of the jobs had run.
    tenths: Mutex<Vec<Instant>>,
    all_ran: SetOnce<()>,
}

impl Tally {
    pub fn new(jobs: u32) -> Self {
        let has_run = (0..jobs.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        let (first_runs, repeats, tenths, all_ran) = Default::default();
        Self { jobs, has_run, first_runs, repeats, tenths, all_ran }
    }

    pub fn count(&self, job: u32) {
        let bit = 1 << (job % 64);
        if self.has_run[job as usize / 64].fetch_or(bit, Relaxed) & bit != 0 {
            self.repeats.fetch_add(1, Relaxed);
            return;
        }
        let runs = self.first_runs.fetch_add(1, Relaxed) + 1;
        if runs.is_multiple_of(self.jobs / 10) {
            self.tenths.lock().expect("nothing panics under this lock").push(Instant::now());
        }
        if runs == self.jobs {
            let _ = self.all_ran.set(());
        }
    }

    pub async fn all_ran(&self) {
        self.all_ran.wait().await;
    }

    pub fn check_each_ran_once(&self) -> Result<(), String> {
        match (self.jobs - self.first_runs.load(Relaxed), self.repeats.load(Relaxed)) {
            (0, 0) => Ok(()),
            (missing, repeats) => {
                Err(format!("{missing} jobs never ran, and {repeats} runs were repeats"))
            }
        }
    }

    pub fn rates_by_tenth(&self, mut from: Instant) -> Vec<u64> {
        let tenths = self.tenths.lock().expect("nothing panics under this lock");
        let rate = |&to: &Instant| rate(self.jobs / 10, to - std::mem::replace(&mut from, to));
        tenths.iter().take(10).map(rate).collect()
    }
}

pub fn rate(jobs: u32, time: std::time::Duration) -> u64 {
    (f64::from(jobs) / time.as_secs_f64()) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_that_ran_twice_does_not_make_up_for_one_that_never_ran() {
        let tally = Tally::new(2);
        tally.count(0);
        tally.count(0);
        let error = tally.check_each_ran_once().unwrap_err();
        assert_eq!(error, "1 jobs never ran, and 1 runs were repeats");
    }
}
