//! How far a node has read in one lane, and how it shares that lane with the other nodes.
//!
//! A node takes whatever is next until it loses a race for a launch. For a while it then keeps to
//! its own share. At each poll it helps with what the others have left, in pages that grow for as
//! long as it loses no race. All this only saves work: a launch is safe whoever tries it.

use std::time::Duration;

use jobproof_model::lifecycle::{Job, JobId, Timestamp};
use jobproof_model::protocol::Lane;

use super::page::PageLimit;
use crate::store::{Scan, Share};

/// How long a contested job is left to the node whose share it is.
pub(super) const STAND_BY: Duration = Duration::from_millis(50);
const CONTESTED_FOR: Duration = Duration::from_secs(5);
const PAGE_FIRST: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    All,
    OwnShare,
    /// All that have been due for [`STAND_BY`].
    Leftovers,
}

struct InFlight {
    limit: u32,
    reach: Reach,
    /// Where the next scan begins has been changed since this one was sent.
    is_overtaken: bool,
}

pub(super) struct Queue {
    pub lane: Lane,
    pub share: Share,
    may_have_work: bool,
    /// Jobs may have come in that no scan of leftovers is planned for.
    owes_help: bool,
    /// Jobs may have come in since the last scan from the head.
    has_news: bool,
    reach: Reach,
    contested_until: Duration,
    /// The most jobs to take at once from outside its own share.
    page: u32,
    limit: PageLimit,
    scanning: Option<InFlight>,
    /// The last job considered. Set only while there is a backlog.
    after: Option<(Timestamp, JobId)>,
    /// How many jobs of the last scan were being launched here already, or were left to others.
    passed_over: u32,
}

impl Queue {
    pub fn new(lane: Lane) -> Self {
        Self {
            lane,
            share: Share::ALL,
            may_have_work: false,
            owes_help: false,
            has_news: false,
            reach: Reach::All,
            contested_until: Duration::ZERO,
            page: PAGE_FIRST,
            limit: PageLimit::default(),
            scanning: None,
            after: None,
            passed_over: 0,
        }
    }

    pub fn wake(&mut self) {
        (self.may_have_work, self.owes_help, self.has_news) = (true, true, true);
    }

    /// Goes back to the head, where the share of a busy or dead node may be waiting.
    pub fn rewind(&mut self, now: Duration) {
        self.restart(if now < self.contested_until { Reach::Leftovers } else { Reach::All });
    }

    pub fn lost_race(&mut self, now: Duration) {
        (self.contested_until, self.page) = (now + CONTESTED_FOR, PAGE_FIRST);
        if self.reach != Reach::OwnShare {
            self.restart(Reach::OwnShare);
            self.owes_help = true;
        }
    }

    fn restart(&mut self, reach: Reach) {
        (self.reach, self.after, self.may_have_work) = (reach, None, true);
        self.scanning.iter_mut().for_each(|scan| scan.is_overtaken = true);
    }

    /// Whether a scan would take this new job, and no other.
    pub fn would_take(&self, job: JobId) -> bool {
        !self.may_have_work
            && self.scanning.is_none()
            && (self.reach == Reach::All || self.share.has(job.0))
    }

    pub fn awaits_next_page(&self) -> bool {
        self.after.is_some() && self.scanning.is_none()
    }

    /// Whether the caller is to see to a [`Queue::rewind`], [`STAND_BY`] from now.
    pub fn asks_for_poll(&mut self) -> bool {
        self.reach == Reach::OwnShare && self.after.is_none() && std::mem::take(&mut self.owes_help)
    }

    pub fn scan(&mut self, free: u32, limit_max: u32) -> Option<Scan> {
        if free == 0 || self.scanning.is_some() || !std::mem::take(&mut self.may_have_work) {
            return None;
        }
        let (share, age, wanted) = match self.reach {
            Reach::All => (Share::ALL, Duration::ZERO, free.min(self.page)),
            Reach::OwnShare => (self.share, Duration::ZERO, free),
            Reach::Leftovers => (Share::ALL, STAND_BY, free.min(self.page)),
        };
        let (reach, after) = (self.reach, self.after);
        let limit = wanted.saturating_add(self.passed_over).min(limit_max).min(self.limit.0);
        self.scanning = Some(InFlight { limit, reach, is_overtaken: false });
        self.has_news &= after.is_some();
        Some(Scan::Lane { lane: self.lane.clone(), age, after, share, limit })
    }

    /// Takes the answer to a scan (`None` if it failed), and picks up to `free` jobs to launch.
    pub fn pick(
        &mut self,
        found: Option<Vec<Job>>,
        free: u32,
        is_new: impl Fn(&Job) -> bool,
    ) -> Vec<Job> {
        let scan = self.scanning.take().expect("only a scan in flight is answered");
        self.limit.learn(found.as_deref());
        let is_given_up = self.reach == Reach::OwnShare && scan.reach != Reach::OwnShare;
        let Some(found) = found.filter(|_| !is_given_up) else {
            self.may_have_work = true;
            return Vec::new();
        };
        let (mut has_more, mut last) = (found.len() == scan.limit as usize, self.after);
        let mut picked = Vec::with_capacity(found.len().min(free as usize));
        self.passed_over = 0;
        for job in found {
            if picked.len() == free as usize {
                has_more = true;
                break;
            }
            last = job.latest().due.map(|due| (due, job.id));
            if is_new(&job) {
                picked.push(job);
            } else {
                self.passed_over += 1;
            }
        }
        if picked.len() >= self.page as usize {
            self.page = self.page.saturating_add(match scan.reach {
                Reach::All => self.page,
                Reach::OwnShare => 0,
                // A helper that catches up with the share's node loses its last pages, which are
                // to be a small part of what it has taken.
                Reach::Leftovers => self.page / 8,
            });
        }
        if !scan.is_overtaken {
            self.may_have_work |= has_more || self.has_news;
            self.after = last.filter(|_| has_more);
            if scan.reach == Reach::Leftovers && !has_more {
                self.restart(Reach::OwnShare);
            }
        }
        picked
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jobproof_model::lifecycle::Spec;
    use jobproof_model::protocol::{Now, moves};

    use super::*;

    const OWN: Share = Share { index: 1, of: 3 };

    /// Makes the next scan, and answers it with a full page or an empty one.
    fn next_scan(queue: &mut Queue, is_full: bool) -> (Share, Duration, u32) {
        let Some(Scan::Lane { share, age, limit, .. }) = queue.scan(100, 1000) else {
            panic!("it has nothing to scan for")
        };
        let job = moves::new_job("key".into(), Arc::new(Spec::new("e", "")), Now::default());
        queue.pick(Some(vec![job; if is_full { limit as usize } else { 0 }]), 100, |_| true);
        (share, age, limit)
    }

    #[test]
    fn pass_over_jobs_that_are_all_being_launched_comes_to_an_end() {
        let mut queue = Queue::new(Lane::queued("e", "p"));
        let job = moves::new_job("key".into(), Arc::new(Spec::new("e", "")), Now::default());
        queue.wake();
        for found in [16, 1] {
            assert!(queue.scan(100, 1000).is_some());
            queue.pick(Some(vec![job.clone(); found]), 100, |_| false);
        }
        assert_eq!(queue.scan(100, 1000), None);
    }

    #[test]
    fn node_that_loses_a_race_keeps_to_its_share_helps_at_each_poll_and_then_forgets() {
        let (mut queue, zero) = (Queue::new(Lane::queued("e", "p")), Duration::ZERO);
        queue.share = OWN;
        queue.wake();
        assert_eq!(next_scan(&mut queue, true), (Share::ALL, zero, 16));
        assert_eq!(next_scan(&mut queue, true), (Share::ALL, zero, 32));

        queue.lost_race(zero);
        assert_eq!(next_scan(&mut queue, false), (OWN, zero, 100));
        assert_eq!([1, 2].map(|id| queue.would_take(JobId(id))), [true, false]);
        assert_eq!([queue.asks_for_poll(), queue.asks_for_poll()], [true, false]);

        queue.rewind(STAND_BY);
        assert_eq!(next_scan(&mut queue, true), (Share::ALL, STAND_BY, 16));
        assert_eq!(next_scan(&mut queue, true), (Share::ALL, STAND_BY, 18));
        assert_eq!(next_scan(&mut queue, false), (Share::ALL, STAND_BY, 20));
        assert_eq!(next_scan(&mut queue, false), (OWN, zero, 100));

        queue.rewind(CONTESTED_FOR);
        assert_eq!(next_scan(&mut queue, false), (Share::ALL, zero, 20));
    }
}
