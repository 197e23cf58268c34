//! Slots, and the scans that fill them. Capacity comes before any limit on rows, so a flooded pool
//! delays no other.

use std::time::Duration;

use jobproof_model::lifecycle::{Job, JobId, Name, Timestamp};
use jobproof_model::protocol::Lane;

use super::Config;
use crate::store::{Scan, Share};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PoolId(usize);

struct Pool {
    name: Name,
    slots: u32,
    /// May exceed `slots` when running attempts are adopted.
    used: u32,
}

/// The queued jobs of one executor in one pool.
struct Queue {
    lane: Lane,
    pool: PoolId,
    may_have_work: bool,
    /// The scan in flight: its limit, and whether it began at the head.
    scanning: Option<(u32, bool)>,
    /// The last job considered. Set only while there is a backlog.
    after: Option<(Timestamp, JobId)>,
    /// How many jobs of the last scan were being launched here already, or were left to others.
    passed_over: u32,
}

pub(super) struct Pools {
    pools: Vec<Pool>,
    queues: Vec<Queue>,
    /// Rotates, so that executors which share a pool take turns at its free slots.
    first_queue: usize,
}

impl Pools {
    pub fn new(config: &Config) -> Self {
        let pool = |(name, &slots): (&Name, &u32)| Pool { name: name.clone(), slots, used: 0 };
        let pools: Vec<Pool> = config.pools.iter().map(pool).collect();
        let queues = pools.iter().enumerate().flat_map(|(index, pool)| {
            config.executors.iter().map(move |executor| Queue {
                lane: Lane::queued(&executor.name, &pool.name),
                pool: PoolId(index),
                may_have_work: false,
                scanning: None,
                after: None,
                passed_over: 0,
            })
        });
        Self { queues: queues.collect(), pools, first_queue: 0 }
    }

    /// A batch job takes no slot, or its own steps could be left without one.
    pub fn of(&self, job: &Job) -> Option<PoolId> {
        let pool = self.pools.iter().position(|pool| pool.name == job.spec.pool);
        pool.filter(|_| job.spec.steps.is_none()).map(PoolId)
    }

    pub fn free(&self, pool: PoolId) -> u32 {
        self.pools[pool.0].slots.saturating_sub(self.pools[pool.0].used)
    }

    pub fn occupy(&mut self, pool: PoolId) {
        self.pools[pool.0].used += 1;
    }

    pub fn release(&mut self, pool: PoolId) {
        self.pools[pool.0].used -= 1;
    }

    /// Whether this node has a slot for a job in `lane`, and knows of no job that is waiting there.
    pub fn awaits_work(&self, lane: &Lane) -> bool {
        self.queues.iter().find(|queue| queue.lane == *lane).is_some_and(|queue| {
            !queue.may_have_work && queue.scanning.is_none() && self.free(queue.pool) > 0
        })
    }

    /// There may be new jobs in `lane`, or with `None`, in any.
    pub fn wake(&mut self, lane: Option<&Lane>) {
        for queue in &mut self.queues {
            queue.may_have_work |= lane.is_none_or(|lane| *lane == queue.lane);
        }
    }

    /// Goes back to the head of every queue, where the share of a busy or dead node may be waiting.
    pub fn rewind(&mut self) {
        self.wake(None);
        for queue in &mut self.queues {
            queue.after = None;
        }
    }

    /// Asks for as many jobs as there are free slots. In a backlog each node keeps to its own share,
    /// so that they do not all race for the head of the queue.
    pub fn scan(&mut self, own: Share, limit_max: u32, mut ask: impl FnMut(usize, Scan)) {
        let (count, first) = (self.queues.len(), self.first_queue);
        let mut is_first = true;
        for index in (first..count).chain(0..first) {
            let free = self.free(self.queues[index].pool);
            let queue = &mut self.queues[index];
            if free == 0 || !queue.may_have_work || queue.scanning.is_some() {
                continue;
            }
            let share = if queue.after.is_some() { own } else { Share::ALL };
            let limit = free.saturating_add(queue.passed_over).min(limit_max);
            (queue.may_have_work, queue.scanning) = (false, Some((limit, queue.after.is_none())));
            let lane = queue.lane.clone();
            ask(index, Scan::Lane { lane, age: Duration::ZERO, after: queue.after, share, limit });
            if std::mem::take(&mut is_first) {
                self.first_queue = (index + 1) % count;
            }
        }
    }

    /// Takes the answer to a scan (`None` if it failed), and picks the jobs to launch.
    pub fn pick(
        &mut self,
        index: usize,
        found: Option<Vec<Job>>,
        is_new: impl Fn(&Job) -> bool,
    ) -> Vec<Job> {
        let free = self.free(self.queues[index].pool) as usize;
        let queue = &mut self.queues[index];
        let (limit, is_from_head) =
            queue.scanning.take().expect("only a scan in flight is answered");
        let Some(found) = found else {
            queue.may_have_work = true;
            return Vec::new();
        };
        let mut has_more = found.len() == limit as usize;
        let mut picked = Vec::with_capacity(free.min(found.len()));
        queue.passed_over = 0;
        for job in found {
            if picked.len() == free {
                has_more = true;
                break;
            }
            queue.after = job.latest().due.map(|due| (due, job.id));
            if is_new(&job) {
                picked.push(job);
            } else {
                queue.passed_over += 1;
            }
        }
        // Once its own share is done, a node helps with the others, and with what came in behind it.
        queue.may_have_work |= has_more || !is_from_head;
        queue.after = queue.after.filter(|_| has_more);
        picked
    }
}
