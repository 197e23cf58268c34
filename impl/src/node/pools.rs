//! Slots, and the scans that fill them. Capacity comes before any limit on rows, so a flooded pool
//! delays no other.

use std::time::Duration;

use jobproof_model::lifecycle::{Job, JobId, Name, NodeId};
use jobproof_model::protocol::Lane;

use super::queue::Queue;
use super::{Config, Offer};
use crate::store::{Scan, Share};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PoolId(usize);

struct Pool {
    name: Name,
    slots: u32,
    /// May exceed `slots` when running attempts are adopted.
    used: u32,
}

pub(super) struct Pools {
    pools: Vec<Pool>,
    /// One for each executor in each pool.
    queues: Vec<(PoolId, Queue)>,
    /// Rotates, so that executors which share a pool take turns at its free slots.
    first_queue: usize,
}

impl Pools {
    pub fn new(config: &Config) -> Self {
        let pool = |(name, &slots): (&Name, &u32)| Pool { name: name.clone(), slots, used: 0 };
        let pools: Vec<Pool> = config.pools.iter().map(pool).collect();
        let queues = pools.iter().enumerate().flat_map(|(index, pool)| {
            let lanes =
                config.executors.iter().map(|executor| Lane::queued(&executor.name, &pool.name));
            lanes.map(move |lane| (PoolId(index), Queue::new(lane)))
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

    /// Whether this node has a slot for this new job, and knows of none that is ahead of it.
    pub fn would_take(&self, id: JobId, job: &Job) -> bool {
        self.queue_of(job)
            .map(|index| &self.queues[index])
            .is_some_and(|(pool, queue)| self.free(*pool) > 0 && queue.would_take(id))
    }

    /// Shares each queue among those of the live nodes that can run its jobs.
    pub fn share_among(&mut self, live: &[(NodeId, Offer)], own: NodeId) {
        for (_, queue) in &mut self.queues {
            let (executor, pool) = queue.lane.executor_and_pool().unwrap_or_default();
            let able = || live.iter().filter(|(_, offer)| offer.slots_for(executor, pool) > 0);
            let index = able().position(|(node, _)| *node == own).unwrap_or(0);
            queue.share = Share { index: index as u32, of: able().count().max(1) as u32 };
        }
    }

    pub fn share(&self, queue: usize) -> Share {
        self.queues[queue].1.share
    }

    pub fn lost_race(&mut self, job: &Job, now: Duration) {
        if let Some(index) = self.queue_of(job) {
            self.queues[index].1.lost_race(now);
        }
    }

    fn queue_of(&self, job: &Job) -> Option<usize> {
        let names = job.spec.steps.is_none().then_some((&*job.spec.executor, &*job.spec.pool))?;
        self.queues.iter().position(|(_, queue)| queue.lane.executor_and_pool() == Some(names))
    }

    /// There may be new jobs in `lane`, or with `None`, in any.
    pub fn wake(&mut self, lane: Option<&Lane>) {
        for (_, queue) in &mut self.queues {
            if lane.is_none_or(|lane| *lane == queue.lane) {
                queue.wake();
            }
        }
    }

    pub fn rewind(&mut self, now: Duration) {
        self.queues.iter_mut().for_each(|(_, queue)| queue.rewind(now));
    }

    /// The most free slots that one scan could fill from a backlog.
    pub fn room_for_backlog(&self) -> u32 {
        let behind = self.queues.iter().filter(|(_, queue)| queue.awaits_next_page());
        behind.map(|&(pool, _)| self.free(pool)).max().unwrap_or(0)
    }

    /// Asks for as many jobs as there are free slots.
    pub fn scan(&mut self, limit_max: u32, mut ask: impl FnMut(usize, Scan)) {
        let (count, first) = (self.queues.len(), self.first_queue);
        let mut is_first = true;
        for index in (first..count).chain(0..first) {
            let free = self.free(self.queues[index].0);
            if let Some(scan) = self.queues[index].1.scan(free, limit_max) {
                ask(index, scan);
                if std::mem::take(&mut is_first) {
                    self.first_queue = (index + 1) % count;
                }
            }
        }
    }

    /// The queue that a scan was for, and its pool's free slots.
    pub fn scanned(&mut self, index: usize) -> (&mut Queue, u32) {
        let free = self.free(self.queues[index].0);
        (&mut self.queues[index].1, free)
    }
}
