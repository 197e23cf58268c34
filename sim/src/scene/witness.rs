//! Turns what users and the store see into events.

use jobproof_model::guarantees::{ChildId, Event};
use jobproof_model::lifecycle::{
    Checkpoint, Hold, Job, Origin, Plan, Schedule, StopResult, Timestamp,
};
use jobproof_model::protocol::{Answer, Edit, Task};

use super::{Log, Scene};

impl Scene {
    pub fn requested(&mut self, task: &Task, log: &mut Log) {
        match *task {
            Task::Edit(_, Edit::Pause | Edit::Drop) => self.emit(Event::PauseRequested, log),
            Task::Edit(_, Edit::Resume) => self.emit(Event::ResumeRequested, log),
            Task::Stop { force, .. } => self.emit(Event::StopRequested { force }, log),
            Task::Restart { after, .. } => {
                self.emit(Event::RestartRequested { after: after.number }, log)
            }
            _ => {}
        }
    }

    pub fn answered(&mut self, task: &Task, answer: &Answer, log: &mut Log) {
        let event = match (task, answer) {
            (Task::Submit { .. }, Answer::Job(job)) => Event::Accepted { job: job.id },
            (_, Answer::Stop(StopResult::AlreadyEnded, job)) => {
                Event::StopTooLate { attempt: job.latest_id().number }
            }
            (_, Answer::Stop(_, job)) => {
                Event::StopAcknowledged { attempt: job.latest_id().number }
            }
            (Task::Edit(_, Edit::Pause | Edit::Drop), Answer::Schedule(_)) => {
                Event::PauseAcknowledged
            }
            (Task::Checkpoint(_, checkpoint), Answer::Saved) => {
                Event::CheckpointAcknowledged { position: position(checkpoint) }
            }
            _ => return,
        };
        self.emit(event, log);
    }

    pub fn record_changed(&mut self, old: Option<&Job>, new: Option<&Job>, log: &mut Log) {
        let Some(job) = new else {
            return old.into_iter().for_each(|_| self.emit(Event::Removed, log));
        };
        if old.is_none() {
            let retry_lost = job.spec.retry_lost || job.spec.is_application;
            self.emit(Event::Registered { kind: self.kind, retry_lost }, log);
            if job.spec.is_application {
                self.emit(Event::IsApplication, log);
            }
            for step in job.spec.steps.iter().flatten() {
                self.emit(
                    Event::Planned { children: step.children(), allow_rerun: step.allow_rerun },
                    log,
                );
            }
        }
        if let Some(last) = job.checkpoints.last()
            && old.is_none_or(|old| old.checkpoints.last() != Some(last))
        {
            self.emit(
                Event::CheckpointCommitted { attempt: last.attempt, position: position(last) },
                log,
            );
        }
        for (id, now) in job.numbered() {
            let (attempt, before) = (id.number, old.and_then(|old| old.attempt(id.number)));
            if before.is_none() && now.origin == Origin::Restart && job.spec.place.is_some() {
                self.emit(Event::Revived { after: attempt - 1 }, log);
            }
            if before.is_none()
                && now.origin == Origin::Restart
                && (job.spec.steps.is_some() || job.spec.is_application)
            {
                self.emit(Event::Restarted, log);
            }
            if now.launch.is_some() && before.is_none_or(|before| before.launch.is_none()) {
                self.emit(Event::Launched { attempt }, log);
            }
            if now.handle().is_some() && before.is_none_or(|before| before.handle().is_none()) {
                self.emit(Event::Named { attempt }, log);
            }
            let (status, times) = (now.status(), now.times);
            if before.is_none_or(|before| (before.status(), before.times) != (status, times)) {
                self.emit(Event::Status { attempt, status, times }, log);
            }
            if now.clean && before.is_none_or(|before| !before.clean) {
                self.emit(Event::Cleaned { attempt }, log);
            }
        }
        match job.latest().hold.filter(|&hold| {
            job.spec.is_application && old.and_then(|old| old.latest().hold) != Some(hold)
        }) {
            Some(Hold::Results) => self.emit(Event::ApplicationEnded, log),
            Some(Hold::Released) => self.emit(Event::ApplicationCleaned, log),
            _ => {}
        }
    }

    pub fn schedule_changed(
        &mut self,
        old: Option<&Schedule>,
        new: Option<&Schedule>,
        log: &mut Log,
    ) {
        let Some(new) = new else { return self.emit(Event::Paused, log) };
        let next = next_after(&new.plan, new.cursor);
        let Some(old) = old else { return self.emit(Event::Added { next }, log) };
        if let Some(skip) = new.skip.filter(|_| new.skip != old.skip) {
            self.emit(
                Event::Skipped {
                    first: skip.first,
                    last: skip.last,
                    next: next_after(&old.plan, skip.last),
                },
                log,
            );
        }
        if new.plan.when != old.plan.when {
            self.emit(Event::Timetabled { from: new.cursor, next }, log);
        }
        if new.paused_at.is_some() != old.paused_at.is_some() {
            self.emit(if new.paused_at.is_some() { Event::Paused } else { Event::Unpaused }, log);
        }
    }

    /// Tells the judge of a schedule that this job was inserted for it.
    pub fn fired(&mut self, schedule: Option<&Schedule>, job: &Job, log: &mut Log) {
        let instant = instant_of(job);
        self.emit(
            Event::Fired {
                instant,
                next: schedule.and_then(|schedule| next_after(&schedule.plan, instant)),
            },
            log,
        );
    }

    /// Tells the judge of a parent what has become of a child's record.
    pub fn child_changed(&mut self, old: Option<&Job>, job: &Job, log: &mut Log) {
        let Some(place) = job.spec.place else { return };
        // An application's simulated jobs are named by numbers.
        let number = || job.spec.name.as_ref()?.parse().ok();
        let child = ChildId {
            step: place.step,
            partition: place.partition.map(|p| p.index).or_else(number).unwrap_or(0),
        };
        let (latest, before) =
            (job.latest(), old.and_then(|old| old.attempt(job.latest_id().number)));
        if before.is_none() && latest.origin != Origin::Retry {
            self.emit(Event::ChildEnrolled(child), log);
        }
        let is_claim = latest.hold.is_some()
            && latest.stop == before.and_then(|before| before.stop.clone())
            && latest.end.is_none();
        if let Some(by) = latest
            .under
            .filter(|_| is_claim && old.map(|old| old.latest().under) != Some(latest.under))
        {
            self.emit(Event::Claimed { child, by }, log);
        }
        if latest.launch.is_some() && before.is_none_or(|before| before.launch.is_none()) {
            self.emit(Event::ChildLaunched(child), log);
        }
        let shown = |job: &Job| Event::ChildShown {
            child,
            status: job.status(),
            has_users_stop: job.latest().has_users_stop(),
            is_clean: job.is_clean(),
        };
        if old.map(shown) != Some(shown(job)) {
            self.emit(shown(job), log);
        }
    }
}

/// The checkpoint that a simulated execution commits. Positions grow across attempts too.
pub fn checkpoint(attempt: u32, number: u64) -> Checkpoint {
    let value = Some((u64::from(attempt) * 1000 + number).to_string());
    Checkpoint { attempt, number, value, counts: None }
}

fn position(checkpoint: &Checkpoint) -> u64 {
    checkpoint.value.as_ref().and_then(|value| value.parse().ok()).unwrap_or_default()
}

fn next_after(plan: &Plan, time: Timestamp) -> Option<Timestamp> {
    plan.when.timetable().ok()?.next_after(time)
}

/// The instant that a schedule's job is told.
pub fn instant_of(job: &Job) -> Timestamp {
    job.spec.values[Plan::VALUES[0]].parse::<jiff::Timestamp>().expect("it is in RFC 3339").into()
}
