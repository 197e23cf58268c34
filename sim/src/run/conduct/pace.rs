//! Nodes do promptly what there is to do, and little when there is nothing.

use jobproof_model::lifecycle::{Attempt, Job, Overlap, Schedule, SkipReason, Status};

use super::records::{backoff, millis};
use crate::run::{Happening, Simulation};
use crate::scene::State;
use crate::world::Subject;

const LOOK_EVERY: u64 = 50;
/// In milliseconds. Calls take up to 3, hints up to 10, and a partition or a schedule may wait 100.
const PROMPT: u64 = 200;
/// Long enough for a patrol to follow the shorter retention times.
const IDLE_TIME: u64 = 7_000;

impl Simulation {
    /// Only in a fair run.
    pub(in crate::run) fn inspect_pace(&mut self) {
        for subject in 0..self.world.subjects.len() {
            let Subject { record, schedule, key, .. } = &self.world.subjects[subject];
            let needs_node = record.as_ref().is_some_and(|job| self.needs_node(subject, job))
                || schedule.as_ref().is_some_and(|schedule| self.is_due(schedule));
            if !needs_node {
                self.conduct.waiting.remove(&subject);
            } else if *self.conduct.waiting.entry(subject).or_insert(self.now) + PROMPT < self.now {
                self.require(
                    false,
                    &key.clone(),
                    "there was something to do, and no node did it promptly",
                );
            }
        }
        if !self.is_calm() {
            self.after(LOOK_EVERY, Happening::Inspection);
        }
    }

    /// In a backlog a slot is free for a moment again and again. That is no delay of a queued job,
    /// as long as the slot goes to one that is ahead of it, or was the last.
    pub(super) fn note_turn(&mut self, launched: &Job) {
        if !self.conduct.is_fair {
            return;
        }
        let is_full = !self.has_free_slot(&launched.spec.pool);
        let subjects = &self.world.subjects;
        self.conduct.waiting.retain(|&subject, _| {
            !subjects[subject].record.as_ref().is_some_and(|job| {
                job.status() == Status::Queued
                    && job.spec.steps.is_none()
                    && job.spec.pool == launched.spec.pool
                    && (is_full || launched.latest().due <= job.latest().due)
            })
        });
    }

    fn has_free_slot(&self, pool: &str) -> bool {
        (0..self.hosts.len()).any(|host| self.free_slots(host, pool, |attempt| !attempt.clean) > 0)
    }

    fn is_due(&self, schedule: &Schedule) -> bool {
        let is_overdue = schedule.due().is_some_and(|due| {
            due + std::time::Duration::from_millis(PROMPT) < self.world.store_time()
        });
        is_overdue
            && (schedule.plan.overlap != Overlap::Queue
                || self.live_jobs_of(&schedule.name).next().is_none())
    }

    pub(in crate::run) fn inspect_schedule(&mut self, subject: usize, has_fired: bool) {
        let Subject { schedule: Some(schedule), key, .. } = &self.world.subjects[subject] else {
            return;
        };
        let (key, skip) =
            (key.clone(), schedule.skip.filter(|_| !has_fired).map(|skip| skip.reason));
        let was_busy = self.live_jobs_of(&key).next().is_some()
            || self.conduct.busy_at.get(&key).is_some_and(|&at| self.now < at + PROMPT);
        let is_so = skip != Some(SkipReason::Overlap)
            || was_busy && schedule.plan.overlap != Overlap::Allow;
        self.sight_schedule(subject, has_fired);
        self.conduct.waiting.remove(&subject);
        self.require(
            is_so || !self.conduct.is_fair,
            &key,
            "an instant was skipped for an overlap that was none",
        );
    }

    fn needs_node(&self, subject: usize, job: &Job) -> bool {
        let (latest, notes) = (job.latest(), &self.conduct.jobs[&job.id]);
        let is_overdue = latest.is_open()
            && job.spec.timeout.is_some_and(|limit| notes.launched_at + millis(limit) < self.now);
        let children = || self.world.children(subject);
        let is_untold = |child: &Job| !child.has_ended() && child.latest().stop.is_none();
        if latest.status() == Status::Queued {
            let has_slot = self.has_free_slot(&job.spec.pool);
            // Only the node that queued a retry knows when it is due.
            let is_known = backoff(job) == 0 || self.hosts.len() == 1;
            return is_known
                && notes.queued_at + backoff(job) < self.now
                && (has_slot || job.spec.steps.is_some());
        } else if job.spec.steps.is_some() && !job.has_ended() {
            return is_overdue
                || children().all(Job::has_ended)
                || !latest.is_open() && children().any(is_untold);
        } else if job.spec.is_application && !job.has_ended() {
            let is_left = |child: &Job| {
                is_untold(child)
                    && (!latest.is_open() && latest.timed_out_at.is_none()
                        || latest.end.is_some() && child.parent() != Some(job.latest_id()))
            };
            if children().any(is_left) || latest.end.is_some() && children().all(Job::has_ended) {
                return true;
            }
        }
        let needs_call = |attempt: &Attempt| {
            let executions = &self.world.subjects[subject].scene.executions;
            match attempt
                .handle()
                .map(|handle| executions.iter().find(|e| e.handle == *handle).map(|e| e.state))
            {
                None | Some(Some(State::Stopping)) => false,
                Some(Some(State::Running)) => !attempt.is_open() || is_overdue,
                Some(_) => true,
            }
        };
        // No hint tells of a forced stop that a restart has followed at once.
        job.attempts
            .iter()
            .filter(|attempt| {
                !attempt.clean && attempt.status() != Status::Lost
                    || *attempt == latest && !latest.clean
            })
            .any(needs_call)
    }

    /// For a run that has settled.
    pub(in crate::run) fn inspect_thrift(&mut self) {
        if self.conduct.is_fair {
            // Each write makes every other node look. Sound nodes make under half as many calls.
            let nodes = self.hosts.len() as u64;
            let is_thrifty = self.totals.calls <= nodes * (nodes + 5) * self.totals.writes;
            self.require(is_thrifty, "all", "the nodes made many calls that achieved nothing");
        }
        self.run_until(self.now + IDLE_TIME.max(millis(self.hosts[0].config.observe_every)));
        let stale = |job: &&Job| {
            let config = &self.hosts[0].config;
            job.spec.place.is_none()
                && job.is_clean()
                && job.attempts.iter().filter_map(|attempt| attempt.due).max().is_some_and(
                    |clean_at| {
                        clean_at + config.retain + 2 * config.patrol_every
                            < self.world.store_time() - std::time::Duration::from_secs(1)
                    },
                )
        };
        let kept = self
            .world
            .subjects
            .iter()
            .flat_map(|subject| &subject.record)
            .find(stale)
            .map(|job| job.key.clone());
        kept.into_iter().for_each(|key| {
            self.require(false, &key, "a job was kept long past its retention time")
        });

        let (calls, hash) = (self.totals.calls, self.world.hash());
        self.run_until(self.now + IDLE_TIME);
        let allowed = self.hosts.iter().map(|host| {
            let (config, pools) = (&host.config, host.config.pools.len() as u64);
            let periodic = [
                (config.heartbeat_every, 1),
                (config.poll_every, pools + 3),
                (config.patrol_every, 3),
            ];
            periodic
                .into_iter()
                .map(|(every, calls)| calls * (2 + IDLE_TIME * 11 / 10 / millis(every)))
                .sum::<u64>()
        });
        let is_at_rest = hash == self.world.hash()
            && self.world.subjects.iter().all(|subject| subject.scene.executions.is_empty());
        let is_quiet = self.totals.calls - calls <= allowed.sum();
        self.require(
            is_quiet || !is_at_rest,
            "all",
            "idle nodes made more calls than their intervals call for",
        );
    }
}
