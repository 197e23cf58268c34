//! What a store indexes, so that nodes find the jobs that need them. SQL only compares these.

use smol_str::format_smolstr;

use crate::lifecycle::{Job, Name, Status, Timestamp};

/// A list of jobs that need the same thing done, each from its own due time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub Name);

impl Lane {
    /// Jobs whose stop has not been carried out.
    pub const STOPPING: Self = Self(Name::new_inline("!stopping"));
    /// Clean jobs, by the time at which they became so.
    pub const CLEAN: Self = Self(Name::new_inline("!clean"));

    /// Jobs that wait for a slot in this pool, on a node with this executor.
    pub fn queued(executor: &str, pool: &str) -> Self {
        Self(format_smolstr!("{executor}/{pool}"))
    }
}

/// The indexed columns of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agenda {
    pub lane: Option<(Lane, Timestamp)>,
    /// Some attempt was launched and is not clean, so some node has to keep watch.
    pub watched: bool,
}

impl Agenda {
    pub fn of(job: &Job) -> Self {
        let latest = job.latest();
        let lane = if latest.status() == Status::Queued {
            let lane = Lane::queued(&job.spec.executor, &job.spec.pool);
            Some((lane, latest.due.unwrap_or_default()))
        } else if job.is_clean() {
            Some((Lane::CLEAN, latest.due.unwrap_or_default()))
        } else {
            (latest.stop.is_some() && !latest.clean).then_some((Lane::STOPPING, Timestamp::MIN))
        };
        let watched = job.attempts.iter().any(|attempt| attempt.launch.is_some() && !attempt.clean);
        Self { lane, watched }
    }
}
