//! What a node does unasked: heartbeats, polls and patrols, and the tasks that they turn up.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::time::Duration;

use jobproof_model::lifecycle::{AttemptId, Job, NodeId, Site};
use jobproof_model::protocol::{Execution, Protocol, Task};

use super::batcher::Waiter;
use super::queue::STAND_BY;
use super::{Node, Offer, Output, Survey};
use crate::store::{Heartbeat, NodeRecord, Request, Share};

/// How long a partition is left to the node whose share it is.
const SPREAD_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Duties {
    /// `None` while a heartbeat is in flight.
    heartbeat_at: Option<Duration>,
    poll_at: Duration,
    /// When jobs that this node knows of fall due.
    extra_polls: BTreeSet<Duration>,
    /// When jobs have been left to their own nodes for long enough.
    help_polls: BTreeSet<Duration>,
    patrol_at: Duration,
    lists_in_flight: usize,
    /// As of the last heartbeat, in order.
    live: Vec<NodeId>,
    heard_at: Duration,
    /// Partitions are waiting to hear which nodes are live.
    awaits_nodes: bool,
}

impl Duties {
    pub fn poll_by(&mut self, time: Duration) {
        self.extra_polls.insert(rounded_up(time, 5));
    }
}

/// To a multiple of `step` milliseconds, so that many jobs share one poll.
fn rounded_up(time: Duration, step: u64) -> Duration {
    Duration::from_millis((time.as_millis() as u64 / step).saturating_add(1).saturating_mul(step))
}

impl<P: Deref<Target: Protocol>> Node<P> {
    /// When [`Node::tick`] next has something to do.
    pub fn next_tick(&self) -> Duration {
        let watch = self.watches.next_timer().map(|(time, _)| time);
        let periodic = self.duties.poll_at.min(self.duties.patrol_at);
        let timers = [
            self.duties.heartbeat_at,
            self.batcher.paused_until(),
            watch,
            self.alarms.next_timer(),
            self.duties.extra_polls.first().copied(),
            self.duties.help_polls.first().copied(),
        ];
        timers.into_iter().flatten().fold(periodic, Duration::min)
    }

    /// Does whatever has become due.
    pub fn tick(&mut self) {
        let now = self.time.elapsed;
        self.batcher.tick(now);
        if self.duties.heartbeat_at.take_if(|at| *at <= now).is_some() {
            self.send_heartbeat();
        }
        let is_awaited = self.duties.extra_polls.extract_if(..=now, |_| true).count() > 0;
        if is_awaited {
            self.pools.wake(None);
        }
        if self.duties.help_polls.extract_if(..=now, |_| true).count() > 0 {
            self.pools.rewind(now);
        }
        if is_awaited || self.duties.poll_at <= now {
            self.duties.poll_at = now + self.config.poll_every;
            self.pools.rewind(now);
            self.surveys.want(Survey::Stopping);
            self.surveys.want(Survey::Batches);
        }
        self.ring_alarms();
        if self.duties.patrol_at <= now {
            self.duties.patrol_at = now + self.config.patrol_every;
            self.patrol();
        }
        while let Some((_, attempt)) = self.watches.next_timer().filter(|(time, _)| *time <= now) {
            self.begin(Task::Drive(attempt));
        }
    }

    /// Takes the answer to an [`Output::List`]: empty if the executor could not be asked.
    pub fn listed(&mut self, executions: Vec<Execution>) {
        self.duties.lists_in_flight -= 1;
        for execution in executions {
            if self.watches.get(execution.attempt).is_none() {
                self.begin(Task::Sweep(execution));
            }
        }
    }

    /// The heartbeat that tells the other nodes not to wait for this one.
    pub fn farewell(&self) -> Request {
        self.heartbeat(Duration::ZERO)
    }

    pub(super) fn send_heartbeat(&mut self) {
        self.batcher.push(Waiter::Heartbeat, self.heartbeat(self.config.silent_after));
    }

    fn heartbeat(&self, live_for: Duration) -> Request {
        let (name, about) = (
            self.config.name.clone(),
            Offer::new(&self.config, self.clock_skew_ms().unwrap_or(0)).to_text(),
        );
        let forget_after = self.config.retain;
        Request::Heartbeat(Heartbeat { node: self.id, name, about, live_for, forget_after })
    }

    /// Takes the live nodes, or `None` if the heartbeat failed.
    pub(super) fn heard_back(&mut self, live: Option<Vec<NodeRecord>>) {
        let Some(live) = live else { return self.send_heartbeat() };
        self.duties.heartbeat_at = Some(self.time.elapsed + self.config.heartbeat_every);
        let is_namesake = |node: &NodeRecord| {
            node.id != self.id
                && node.name == self.config.name
                && !self.duties.live.contains(&node.id)
        };
        if live.iter().any(is_namesake) {
            tracing::error!("another live node has this node's name; give each its own");
        }
        if !live.iter().map(|node| &node.id).eq(&self.duties.live) {
            let offers = Vec::from_iter(live.iter().map(|node| (node.id, Offer::of(node))));
            self.pools.share_among(&offers, self.id);
        }
        let live: Vec<NodeId> = live.iter().map(|node| node.id).collect();
        if self.duties.live.iter().any(|node| !live.contains(node)) {
            self.surveys.want(Survey::Watched);
        }
        // What a node had launched before this one heard of it takes no slot here after all.
        let newcomers =
            live.iter().filter(|&&node| node != self.id && !self.duties.live.contains(&node));
        for attempt in Vec::from_iter(newcomers.flat_map(|&node| self.watches.launched_by(node))) {
            self.set_slot(attempt, false);
        }
        (self.duties.live, self.duties.heard_at) = (live, self.time.elapsed);
        if std::mem::take(&mut self.duties.awaits_nodes) {
            self.pools.rewind(self.time.elapsed);
        }
    }

    /// Whether it falls to this node to watch what `launcher` launched.
    pub(super) fn answers_for(&self, launcher: NodeId) -> bool {
        launcher == self.id || !self.duties.live.contains(&launcher)
    }

    fn patrol(&mut self) {
        self.surveys.want(Survey::Watched);
        self.surveys.want(Survey::Expired);
        let is_sweeping =
            self.machines().any(|(_, machine)| matches!(machine.task, Task::Sweep(_)));
        if self.duties.lists_in_flight == 0 && !is_sweeping {
            for executor in self.config.executors.iter().filter(|e| !e.kind.is_one_shot()) {
                self.duties.lists_in_flight += 1;
                self.outputs.push_back(Output::List(executor.name.clone()));
            }
        }
    }

    pub(super) fn send_scans(&mut self) {
        let may_launch = self.may_launch();
        let Self { batcher, config, duties, .. } = self;
        if duties.live.is_empty() {
            return;
        }
        self.surveys.scan(config, |survey, scan| {
            batcher.push(Waiter::Survey(survey), Request::Scan(scan));
        });
        if may_launch {
            self.pools.scan(config.batch_max, |queue, scan| {
                batcher.push(Waiter::Queue(queue), Request::Scan(scan));
            });
        }
    }

    pub(super) fn launch(&mut self, queue: usize, found: Option<Vec<Job>>) {
        let found = found.filter(|_| !self.is_draining);
        let (now, share) = (self.now().store, self.pools.share(queue));
        let is_new_partition = |job: &Job| {
            job.spec.place.is_some_and(|place| place.partition.is_some())
                && job.latest().due.is_some_and(|due| now < due + SPREAD_TIME)
        };
        // A node that has only just started is to get its share too.
        let knows_nodes = self.time.elapsed < self.duties.heard_at + SPREAD_TIME;
        if found.iter().flatten().any(is_new_partition) {
            self.duties.poll_by(self.time.elapsed + SPREAD_TIME);
            if !knows_nodes {
                self.duties.awaits_nodes = true;
                self.ask_who_is_live();
            }
        }
        let is_ours = |job: &Job| {
            self.watches.get(job.latest_id()).is_none()
                && (!is_new_partition(job) || knows_nodes && share.has(job.id.0))
        };
        let (queue, free) = self.pools.scanned(queue);
        let picked = queue.pick(found, free, is_ours);
        if queue.asks_for_poll() {
            self.duties.help_polls.insert(rounded_up(self.time.elapsed + STAND_BY, 25));
        }
        for job in picked {
            self.drive(job.latest_id(), job, true);
        }
    }

    /// Another node has launched a job that this one was launching.
    pub(super) fn lost_race(&mut self, job: &Job, winner: NodeId) {
        self.pools.lost_race(job, self.time.elapsed);
        if !self.duties.live.contains(&winner) {
            self.ask_who_is_live();
        }
    }

    fn ask_who_is_live(&mut self) {
        self.duties.heartbeat_at.iter_mut().for_each(|at| *at = self.time.elapsed);
    }

    /// Of what any live node can do.
    pub(super) fn share(&self) -> Share {
        let index = self.duties.live.iter().position(|&node| node == self.id).unwrap_or(0);
        Share { index: index as u32, of: self.duties.live.len().max(1) as u32 }
    }

    pub(super) fn surveyed(&mut self, survey: Survey, page: Vec<Job>) {
        self.surveys.scanned(survey, Some(&page));
        for job in page {
            if survey == Survey::Expired {
                let ticket = self.new_ticket();
                self.begin_machine(ticket, Task::Expire(job.id), Some(job));
            } else if survey == Survey::Batches {
                if !self.is_draining {
                    self.drive(job.latest_id(), job, false);
                }
            } else {
                for (attempt, _) in job.numbered() {
                    self.consider(attempt, &job);
                }
            }
        }
    }

    /// An attempt is its launcher's business, unless that node is silent or a stop is waiting.
    fn consider(&mut self, id: AttemptId, job: &Job) {
        if job.is_winding_up()
            && id == job.latest_id()
            && self.watches.get(id).is_none_or(|watch| watch.version < job.version)
        {
            return self.drive(id, job.clone(), false);
        }
        let Some(attempt) = job.attempt(id.number).filter(|attempt| !attempt.clean) else { return };
        let Some(launch) = &attempt.launch else { return };
        let is_ours = self.answers_for(launch.node);
        let needs_look = match self.watches.get(id) {
            Some(watch) => attempt.stop.is_some() && watch.version < job.version,
            None => is_ours || attempt.stop.is_some() && launch.site != Site::Node,
        };
        if needs_look {
            self.drive(id, job.clone(), is_ours && attempt.end.is_none());
        }
    }
}
