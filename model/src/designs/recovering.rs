//! Wrong ways to recover an application.

use crate::lifecycle::Job;
use crate::protocol::moves::write;
use crate::protocol::{Context, Next, Protocol, Purpose, Stage, launch, track};

/// Once the driver runs again, the jobs of its last run are launched without its signal.
pub struct EagerRecovery;

impl Protocol for EagerRecovery {
    fn barred(&self, tried: Job, purpose: Purpose, parent: Option<Job>, cx: &Context) -> Next {
        match parent {
            Some(parent) if parent.latest().is_open() => write(tried, purpose),
            _ => launch::barred(tried, purpose, parent, cx),
        }
    }
}

/// A job is removed as soon as its execution has been discarded. A driver that runs again finds no
/// result, and submits it afresh.
pub struct EarlyCleanup;

impl Protocol for EarlyCleanup {
    fn drive(&self, job: Job, cx: &Context) -> Next {
        if job.spec.place.is_some() && job.attempts.iter().all(|attempt| attempt.clean) {
            Next::Call(Stage::Deleting(job))
        } else {
            track::drive(job, cx)
        }
    }
}
