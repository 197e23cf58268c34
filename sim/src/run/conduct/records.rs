//! What has to be true of each write to a job.

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_model::lifecycle::{
    Attempt, Job, Origin, Outcome, Overlap, Reason, Reference, Schedule, Site, Status,
};

use crate::Fault;
use crate::run::Simulation;
use crate::scene::State;
use crate::world::Change;

/// How far a node's idea of the time may lag, in milliseconds, when there are no faults.
pub(super) const SLACK: u64 = 40;

#[derive(Default)]
pub(super) struct Notes {
    /// When the latest attempt was added, and when it was launched.
    pub queued_at: u64,
    pub launched_at: u64,
    pub clean_at: u64,
    /// For each step of a batch job, the attempts that have begun it.
    starts: BTreeMap<u32, Vec<u32>>,
}

pub(super) fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

/// How long the latest attempt has to wait.
pub(super) fn backoff(job: &Job) -> u64 {
    let since_restart =
        job.attempts.iter().rev().take_while(|attempt| attempt.origin != Origin::Restart);
    let retries = since_restart.filter(|attempt| attempt.origin == Origin::Retry).count();
    if job.latest().origin == Origin::Retry { millis(job.spec.backoff) << (retries - 1) } else { 0 }
}

impl Simulation {
    pub(in crate::run) fn inspect_changes(&mut self) {
        for Change { subject, old, new } in
            self.world.changes.as_mut().map_or_default(std::mem::take)
        {
            self.sight_change(old.as_ref(), new.as_ref());
            self.conduct.waiting.remove(&subject);
            match (old, new) {
                (None, Some(new)) => self.inspect_insert(&new),
                (Some(old), Some(new)) => self.inspect_update(subject, &old, &new),
                (Some(old), None) => self.inspect_delete(&old),
                (None, None) => {}
            }
        }
    }

    fn inspect_insert(&mut self, job: &Job) {
        self.conduct.jobs.insert(job.id, Notes { queued_at: self.now, ..Notes::default() });
        let Some(name) = Schedule::name_in(&job.spec) else { return };
        let schedule = self
            .world
            .subject_with_key(name)
            .and_then(|at| self.world.subjects[at].schedule.as_ref());
        let may_overlap = schedule.is_none_or(|schedule| schedule.plan.overlap == Overlap::Allow);
        let is_clear =
            self.live_jobs_of(name).all(|other| other.id >= job.id || other.attempts.len() > 1);
        self.require(may_overlap || is_clear, name, "a schedule fired while its last job was live");
    }

    pub(super) fn live_jobs_of(&self, schedule: &str) -> impl Iterator<Item = &Job> {
        let jobs = self.world.subjects.iter().flat_map(|subject| &subject.record);
        jobs.filter(move |job| Schedule::name_in(&job.spec) == Some(schedule) && !job.has_ended())
    }

    fn inspect_delete(&mut self, job: &Job) {
        let kept = self.now - self.conduct.jobs[&job.id].clean_at;
        let is_timely = kept + 2 * SLACK >= millis(self.hosts[0].config.retain);
        let is_judged = self.conduct.is_fair && job.spec.place.is_none();
        self.require(
            is_timely || !is_judged,
            &job.key,
            "a job was deleted before its retention time",
        );
    }

    fn inspect_update(&mut self, subject: usize, old: &Job, new: &Job) {
        let key = &new.key;
        self.require(
            Reference::allows(old, new),
            key,
            "a write was no move of the reference lifecycle",
        );
        let result =
            |attempt: &Attempt| (attempt.end.clone(), attempt.times, attempt.launch.clone());
        let is_kept = |(old, new): (&Attempt, &Attempt)| {
            old.end.is_none() || result(old) == result(new) && old.clean <= new.clean
        };
        self.require(
            old.attempts.iter().zip(&new.attempts).all(is_kept),
            key,
            "an attempt changed after its end",
        );
        let is_news = old != new || new.spec.is_application;
        self.require(is_news, key, "a write changed nothing");

        let (before, Some(after)) = (old.latest(), new.attempt(old.latest_id().number)) else {
            return;
        };
        if before.launch.is_none() && after.launch.is_some() {
            self.inspect_launch(old, after);
            self.note_turn(old);
        }
        self.inspect_parent(subject, old, new);
        self.inspect_step_starts(new, old.latest_id().number);
        if before.timed_out_at.is_none() && after.timed_out_at.is_some() && self.conduct.is_fair {
            let taken = self.now - self.conduct.jobs[&new.id].launched_at;
            self.require(
                new.spec.timeout.is_some_and(|limit| taken + SLACK >= millis(limit)),
                key,
                "an attempt timed out early",
            );
        }
        if before.end.is_none() && after.end.is_some() {
            let is_so = self.bears_out_reason(subject, old, after);
            self.require(is_so, key, "the reason that an attempt gives for its end is not so");
        }
        let notes = self.conduct.jobs.entry(new.id).or_default();
        if new.attempts.len() > old.attempts.len() {
            notes.queued_at = self.now;
        }
        if new.latest().clean && !old.latest().clean {
            notes.clean_at = self.now;
        }
        if let Some(schedule) = Schedule::name_in(&new.spec) {
            self.conduct.busy_at.insert(schedule.into(), self.now);
        }
    }

    fn inspect_launch(&mut self, queued: &Job, launched: &Attempt) {
        let notes = self.conduct.jobs.entry(queued.id).or_default();
        notes.launched_at = self.now;
        let has_waited = self.now + SLACK >= notes.queued_at + backoff(queued);
        self.require(
            has_waited || !self.conduct.is_fair,
            &queued.key,
            "a retry did not wait out its back-off",
        );
        let Some(launch) = launched.launch.as_ref().filter(|launch| launch.site != Site::Store)
        else {
            return;
        };
        let Some(host) = self.host_of(launch.node) else { return };
        self.require(
            self.free_slots(host, &queued.spec.pool, |attempt| attempt.end.is_none()) >= 0,
            &queued.key,
            "a node ran more jobs than its pool has slots",
        );
    }

    fn inspect_step_starts(&mut self, job: &Job, number: u32) {
        let Some(cursor) =
            job.attempt(number).and_then(Attempt::cursor).filter(|cursor| cursor.enrolled > 0)
        else {
            return;
        };
        let starts =
            self.conduct.jobs.entry(job.id).or_default().starts.entry(cursor.step).or_default();
        if !starts.contains(&number) {
            starts.push(number);
        }
        let limit =
            job.spec.steps.as_ref().and_then(|steps| steps[cursor.step as usize].start_limit);
        let is_within = limit.is_none_or(|limit| starts.len() <= limit as usize);
        self.require(is_within, &job.key, "a step was started more often than its limit");
    }

    fn bears_out_reason(&self, subject: usize, old: &Job, ended: &Attempt) -> bool {
        let end = ended.end.as_ref().expect("it has ended");
        let has_fired = |fault| self.totals.faults_fired.contains_key(&fault);
        let executions = &self.world.subjects[subject].scene.executions;
        let execution =
            ended.handle().and_then(|handle| executions.iter().find(|e| e.handle == *handle));
        let may_have =
            |outcome| execution.is_none_or(|execution| execution.state == State::Ended(outcome));
        let is_cut_off = old.spec.place.is_some() && ended.stop.is_some();
        let is_forced = ended.stop.is_some() && end.status == Status::Lost;
        match &end.reason {
            None if old.spec.steps.is_some() => {
                end.status != Status::Failed && end.status != Status::Lost
            }
            None => {
                end.status != Status::Failed && end.status != Status::Lost
                    || may_have(Outcome::Failed) && execution.is_some()
                    || !self.conduct.is_fair && execution.is_none()
            }
            Some(Reason::StoppedBeforeLaunch) => ended.handle().is_none() && ended.has_users_stop(),
            Some(Reason::StoppedFromOutside) => {
                ended.stop.is_none()
                    && ended.timed_out_at.is_none()
                    && may_have(Outcome::Stopped)
                    && old.spec.steps.is_none()
            }
            Some(Reason::TimedOut) if is_cut_off => {
                let parent =
                    old.parent().and_then(|id| self.world.record(id.job)?.attempt(id.number));
                parent.is_none_or(|parent| parent.timed_out_at.is_some())
            }
            Some(Reason::TimedOut) => ended.timed_out_at.is_some() && may_have(Outcome::Stopped),
            Some(Reason::Unclaimed) => is_cut_off && ended.hold.is_some(),
            Some(Reason::Forced) => is_forced,
            Some(Reason::Refused(_)) => has_fired(Fault::Refusal),
            Some(Reason::Vanished | Reason::NeverFound | Reason::NodeSilent) => {
                !self.conduct.is_fair
            }
            Some(Reason::Step(step)) => self.world.children(subject).any(|child| {
                child.spec.name.as_ref() == Some(&step.name)
                    && child.attempts.iter().any(|attempt| {
                        let is_fresh = attempt.under == Some(old.latest_id().number)
                            || !old.latest().is_open();
                        attempt.status() == step.status && (is_fresh || attempt.has_users_stop())
                    })
                    && step.status.has_ended()
                    && step.status != Status::Succeeded
            }),
            Some(Reason::StartLimit(name)) => {
                (0..).zip(old.spec.steps.iter().flatten()).any(|(index, step)| {
                    let starts = self.conduct.jobs[&old.id].starts.get(&index).map_or(0, Vec::len);
                    step.name == *name && step.start_limit == Some(starts as u32)
                })
            }
            Some(Reason::Reported(_) | Reason::Signal(_)) => false,
        }
    }
}
