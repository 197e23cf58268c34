//! What a store indexes, so that nodes find the jobs that need them. SQL only compares these.

use crate::lifecycle::{Job, JobId, Name, Status, Timestamp};

/// A list of jobs that need the same thing done, each from its own due time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane(pub Name);

impl Lane {
    /// Jobs whose stop has not been carried out.
    pub const STOPPING: Self = Self(Name::new_inline("!stopping"));
    /// Clean jobs that have no parent, by the time at which they became so.
    pub const CLEAN: Self = Self(Name::new_inline("!clean"));

    /// Batch jobs that are queued. They need no slot.
    pub const BATCHES: Self = Self(Name::new_inline("!batches"));

    /// Jobs that wait for a slot in this pool, on a node with this executor.
    pub fn queued(executor: &str, pool: &str) -> Self {
        let mut name = smol_str::SmolStrBuilder::new();
        [executor, "/", pool].into_iter().for_each(|part| name.push_str(part));
        Self(name.finish())
    }

    /// The inverse of [`Lane::queued`]. Every lane that has these sorts after [`Lane::STOPPING`].
    pub fn executor_and_pool(&self) -> Option<(&str, &str)> {
        self.0.split_once('/')
    }
}

/// The indexed columns of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agenda {
    pub lane: Option<(Lane, Timestamp)>,
    /// Some attempt was launched and is not clean, or an application winds up, so
    /// some node has to keep watch.
    pub watched: bool,
    pub child: Option<Child>,
}

/// How a parent finds a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Child {
    pub parent: JobId,
    pub step: u32,
    pub rank: Rank,
    pub is_clean: bool,
}

/// What a parent has to hear of first comes first, so one child tells how a whole step stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Launched,
    Queued,
    Stopping,
    Lost,
    /// It ended without success after a user's stop, so only a restart may run it again.
    Halted,
    Failed,
    Succeeded,
}

impl Rank {
    pub fn of(job: &Job) -> Self {
        match job.status() {
            Status::Starting | Status::Running => Self::Launched,
            Status::Queued | Status::Suspended => Self::Queued,
            Status::Stopping => Self::Stopping,
            Status::Lost => Self::Lost,
            Status::Succeeded => Self::Succeeded,
            _ if job.latest().has_users_stop() => Self::Halted,
            _ => Self::Failed,
        }
    }
}

impl Agenda {
    pub fn of(job: &Job) -> Self {
        let latest = job.latest();
        let lane = if latest.status() == Status::Queued {
            let lane = match job.spec.steps {
                Some(_) => Lane::BATCHES,
                None => Lane::queued(&job.spec.executor, &job.spec.pool),
            };
            Some((lane, latest.due.unwrap_or_default()))
        } else if job.is_clean() {
            job.spec.place.is_none().then(|| (Lane::CLEAN, latest.due.unwrap_or_default()))
        } else {
            (latest.stop.is_some() && !(latest.clean && job.has_ended()))
                .then_some((Lane::STOPPING, Timestamp::MIN))
        };
        let watched = job.attempts.iter().any(|attempt| attempt.launch.is_some() && !attempt.clean)
            || job.is_winding_up();
        let child = job.spec.place.map(|place| Child {
            parent: place.parent,
            step: place.step,
            rank: Rank::of(job),
            is_clean: job.is_clean(),
        });
        Self { lane, watched, child }
    }
}
