//! Wrong ways to keep the record.

use std::time::Duration;

use crate::lifecycle::{Attempt, Job, Origin, StopResult, Times};
use crate::protocol::moves::{self, write};
use crate::protocol::{
    Answer, Context, Next, Now, Observation, Protocol, Purpose, Task, requests, times,
};

/// Ignores the times that the executor reports.
pub struct PollTimestamps;

impl Protocol for PollTimestamps {
    fn times(&self, attempt: &Attempt, seen: &Observation, now: Now) -> Times {
        times::mend(attempt.times, &seen.progress.clone().into(), now.wall)
    }
}

/// A node stops what it launched itself. It acknowledges any other stop too, but nothing carries
/// that one to the node that runs the job.
pub struct StopInMemory;

impl Protocol for StopInMemory {
    fn stop(&self, job: Job, force: bool, cx: &Context) -> Next {
        match &job.latest().launch {
            Some(launch) if launch.node != cx.node && !job.has_ended() => {
                Next::Done(Answer::Stop(StopResult::Accepted, job))
            }
            _ => requests::stop(job, force, cx),
        }
    }
}

/// What a poll saw of a live attempt is written, whatever was written to it meanwhile.
pub struct UnversionedWrites;

impl Protocol for UnversionedWrites {
    fn insists(&self, _task: &Task, purpose: &Purpose) -> bool {
        *purpose == Purpose::Status
    }

    fn write_refused(&self, tried: Job, current: &Job, _cx: &Context) -> Option<Next> {
        let is_same_attempt =
            tried.attempts.len() == current.attempts.len() && !current.has_ended();
        is_same_attempt.then(|| write(Job { version: current.version, ..tried }, Purpose::Status))
    }
}

/// Having seen the job ended, a restart adds its attempt whatever has happened since.
pub struct UnguardedRestart;

impl Protocol for UnguardedRestart {
    fn insists(&self, task: &Task, _purpose: &Purpose) -> bool {
        matches!(task, Task::Restart { .. })
    }

    fn write_refused(&self, _tried: Job, current: &Job, cx: &Context) -> Option<Next> {
        let mut job = current.clone();
        moves::add_attempt(&mut job, Origin::Restart, Duration::ZERO, cx.now);
        Some(write(job, Purpose::Request))
    }
}
