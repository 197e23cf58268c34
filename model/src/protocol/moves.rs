//! The changes that decisions make to a record.

use std::sync::Arc;
use std::time::Duration;

use super::{Context, Next, Now, Purpose, Stage};
use crate::backoff;
use crate::lifecycle::{
    Attempt, End, Hold, Job, JobId, Name, Origin, Reason, Site, Spec, Status, Stop, Times, Values,
    Version,
};

const BACKOFF_MAX: Duration = Duration::from_hours(1);

/// A job that the store has yet to give an id.
pub fn new_job(key: Name, spec: Arc<Spec>, now: Now) -> Job {
    let (id, version) = (JobId::default(), Version::default());
    let mut job = Job {
        id,
        version,
        key,
        spec,
        attempts: Vec::new(),
        abandoned_at: None,
        checkpoints: Vec::new(),
    };
    add_attempt(&mut job, Origin::Submit, Duration::ZERO, now);
    job
}

pub fn add_attempt(job: &mut Job, origin: Origin, delay: Duration, now: Now) {
    // Another node's clock may have queued the last one.
    let queued_at = job.attempts.last().map_or(now.wall, |last| last.times.queued_at.max(now.wall));
    job.attempts.reserve_exact(1);
    job.attempts.push(Attempt {
        origin,
        overlay: Values::new(),
        under: job.attempts.last().and_then(|last| last.under),
        hold: if job.spec.is_application {
            Some(Hold::Jobs)
        } else {
            job.attempts.last().and_then(|last| last.hold).map(|_| Hold::Results)
        },
        is_suspended: false,
        times: Times { queued_at, started_at: None, finished_at: None },
        due: Some(now.store + delay),
        launch: None,
        stop: None,
        timed_out_at: None,
        end: None,
        clean: false,
    });
}

pub fn write(job: Job, purpose: Purpose) -> Next {
    Next::Call(Stage::Writing(job, purpose))
}

/// An end that no execution reported.
pub fn because(status: Status, reason: Reason) -> End {
    End { reason: Some(reason), ..status.into() }
}

/// Gives a live attempt a stop request, unless it has one. One that is queued ends at once, and so
/// does one that is given up on.
pub fn stop(attempt: &mut Attempt, stop: Stop, gives_up: bool, now: Now) {
    attempt.stop.get_or_insert(stop);
    if attempt.end.is_some() {
        // An application whose driver has ended still has jobs to stop.
    } else if attempt.launch.is_none() {
        close(attempt, stopped_before_launch(attempt), now);
    } else if gives_up {
        close(attempt, because(Status::Lost, Reason::Forced), now);
    }
}

pub fn stopped_before_launch(attempt: &Attempt) -> End {
    match attempt.stop.as_ref().and_then(|stop| stop.cause.clone()) {
        Some(cause) => because(Status::Failed, cause),
        None => because(Status::Stopped, Reason::StoppedBeforeLaunch),
    }
}

/// Recorded before anything is stopped, so that whoever sees the end knows why it came.
pub fn time_out(mut job: Job, cx: &Context) -> Next {
    let attempt = cx.attempt_mut(&mut job);
    (attempt.timed_out_at, attempt.due) = (Some(cx.now.wall), None);
    write(job, Purpose::Status)
}

/// Ends the task's attempt, and adds its retry in the same write, so that a job with retries left
/// never shows as ended.
pub fn end(job: &mut Job, end: End, cx: &Context) {
    let may_retry =
        end.status == Status::Failed || end.status == Status::Lost && job.spec.retry_lost;
    let was_cut_down = end.status == Status::Lost
        || matches!(end.reason, Some(Reason::Signal(_) | Reason::StoppedFromOutside));
    let since_restart =
        job.attempts.iter().rev().take_while(|attempt| attempt.origin != Origin::Restart);
    let count = |origin| since_restart.clone().filter(|attempt| attempt.origin == origin).count();
    let (retried, failovers) = (count(Origin::Retry) as u32, count(Origin::Failover));
    close(cx.attempt_mut(job), end, cx.now);
    if job.latest().stop.is_some() {
        return;
    }
    if job.spec.is_application && was_cut_down && failovers < Spec::FAILOVERS_MAX {
        add_attempt(job, Origin::Failover, Duration::ZERO, cx.now);
    } else if may_retry && retried < job.spec.retries {
        let delay = backoff(job.spec.backoff, retried, BACKOFF_MAX.max(job.spec.backoff));
        add_attempt(job, Origin::Retry, delay, cx.now);
    }
}

/// Ends an attempt. It is clean at once if nothing of it can be left in an executor.
pub fn close(attempt: &mut Attempt, end: End, now: Now) {
    let Times { queued_at, started_at, finished_at } = &mut attempt.times;
    finished_at.get_or_insert(now.wall.max(started_at.unwrap_or(*queued_at)));

    let is_lost = end.status == Status::Lost;
    let leaves_nothing = match (&attempt.launch, attempt.handle()) {
        (None, _) => true,
        _ if attempt.cursor().is_some() => false,
        // The node removes its own execution, and only it can tell whether a lost one still runs.
        (Some(launch), Some(_)) => launch.site == Site::Node && !is_lost,
        (Some(_), None) => !is_lost,
    };
    attempt.due = None;
    attempt.end = Some(end);
    if leaves_nothing {
        clean(attempt, now);
    }
}

pub fn clean(attempt: &mut Attempt, now: Now) {
    attempt.clean = true;
    attempt.due = Some(now.store);
}
