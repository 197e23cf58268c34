//! What a machine can ask of the store and of an executor, and what it can hear back.

use std::sync::Arc;

use crate::lifecycle::{
    AttemptId, Checkpoint, Handle, Job, JobId, Name, NodeId, Outcome, Schedule, Spec, Timestamp,
    Values, Version,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Store(StoreCall),
    Executor(ExecutorCall),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StoreCall {
    /// Answered by [`Reply::Record`].
    Read(JobId),
    /// Answered by [`Reply::Jobs`], with those that have one of these keys.
    ReadKeys(Vec<Name>),
    /// Answered by [`Reply::Jobs`], with up to `limit` of a parent's children.
    Children { parent: JobId, which: Which, limit: u32 },
    /// Answered by [`Reply::Committed`], [`Reply::Conflict`] or [`Reply::Barred`].
    Commit(Commit),
    /// Answered by [`Reply::Schedule`].
    ReadSchedule(Name),
    /// Has this node's heartbeat run out, by the store's clock? Answered by [`Reply::Silent`].
    IsSilent(NodeId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Which {
    /// Those of this step: by [`Rank`](super::Rank), and then newest first.
    Step(u32),
    /// Those that are not clean, newest first.
    Dirty,
}

/// What has to be true of a record for a commit to be applied. Once false, it stays false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guard {
    /// The attempt has not ended.
    Live(AttemptId),
    /// The attempt may launch children: see [`Attempt::is_open`](crate::lifecycle::Attempt::is_open).
    Open(AttemptId),
    /// Both.
    Driving(AttemptId),
}

impl Guard {
    pub fn attempt(self) -> AttemptId {
        let (Self::Live(attempt) | Self::Open(attempt) | Self::Driving(attempt)) = self;
        attempt
    }

    pub fn holds(self, record: Option<&Job>) -> bool {
        record.and_then(|job| job.attempt(self.attempt().number)).is_some_and(
            |attempt| match self {
                Self::Live(_) => attempt.end.is_none(),
                Self::Open(_) => attempt.is_open(),
                Self::Driving(_) => attempt.is_open() && attempt.end.is_none(),
            },
        )
    }
}

/// Writes that are applied all together or not at all. It names each record at most once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Commit {
    pub guard: Option<Guard>,
    pub writes: Vec<Write>,
}

impl From<Write> for Commit {
    fn from(write: Write) -> Self {
        Self { guard: None, writes: vec![write] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    /// Requires that no job has this key. The store gives the id, and the default version.
    Insert(Job),
    /// Requires that the record still has this job's version, and moves it on by one. The key and
    /// the spec never change.
    Update(Job),
    /// Takes the job's children with it.
    Delete(JobId, Version),
    /// Requires that it is its attempt's next. The version does not move.
    Checkpoint(JobId, Checkpoint),
    /// Requires that no schedule has this name.
    AddSchedule(Schedule),
    /// Requires that the stored schedule is still this one at this version, which moves on by one.
    /// Its skip is kept too, in place of any that begins at the same instant.
    UpdateSchedule(Schedule),
    /// Requires the same.
    DropSchedule(Schedule),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExecutorCall {
    pub executor: Name,
    pub attempt: AttemptId,
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Makes an execution that is inert until started. Answered by a handle or a refusal.
    Prepare(Work),
    /// Makes an execution that runs. Answered by a handle or a refusal.
    Submit(Work),
    /// Answered by the handle of what was submitted for the attempt, or by "not found".
    Find,
    /// Does nothing unless the execution is inert. Answered by an observation.
    Start(Handle),
    Observe(Handle),
    /// Tells the execution to end, and rules out its start. Answered by an observation.
    Stop(Handle),
    /// Ends the execution if it runs, and removes it.
    Discard(Handle),
}

/// What an execution is to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Work {
    pub key: Name,
    pub spec: Arc<Spec>,
    /// The spec's, with those of any restarts laid over them.
    pub values: Values,
    /// Where an earlier attempt left off.
    pub checkpoint: Option<String>,
    /// What an earlier attempt ended with.
    pub state: Option<Name>,
}

/// An execution, as its executor lists it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Execution {
    pub executor: Name,
    pub attempt: AttemptId,
    pub handle: Handle,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    Record(Option<Job>),
    Jobs(Vec<Job>),
    /// Also the answer to a commit in whose way it stood.
    Schedule {
        record: Option<Box<Schedule>>,
        has_live_job: bool,
    },
    /// With the ids of the jobs that were inserted, in order.
    Committed(Vec<JobId>),
    /// Nothing was written. This is the first record that stood in the way, unless it is gone.
    Conflict(Option<Job>),
    /// Nothing was written, because the guard does not hold for this record.
    Barred(Option<Job>),
    Silent(bool),

    Handle(Handle),
    /// The executor will definitely not run it, for this reason.
    Refused(Name),
    NotFound,
    Seen(Observation),
    Discarded,

    /// The call failed or timed out. It may have taken effect, and it may yet.
    Unanswered,
}

/// What an executor says of an execution. An executor that reports no times leaves them out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Observation {
    pub progress: Progress,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl From<Progress> for Observation {
    fn from(progress: Progress) -> Self {
        Self { progress, started_at: None, finished_at: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Progress {
    /// It exists, and has not begun to run.
    Pending,
    Running,
    /// Nothing of it runs or can still start.
    Ended {
        outcome: Outcome,
        exit_code: Option<i32>,
        message: Option<Name>,
        /// The one that killed it, if any.
        signal: Option<i32>,
        /// To be committed with the result.
        state: Option<Name>,
    },
    /// The executor is sure that it cannot tell the outcome, and that the handle cannot start.
    Missing,
}

impl Progress {
    /// An end with no exit code and no message.
    pub fn ended(outcome: Outcome) -> Self {
        Self::Ended { outcome, exit_code: None, message: None, signal: None, state: None }
    }

    pub fn is_over(&self) -> bool {
        matches!(self, Self::Ended { .. } | Self::Missing)
    }
}

impl Write {
    /// For a write to a schedule: its name, and whether this stored record would allow the write.
    pub fn schedule_check(&self) -> Option<(&Name, impl Fn(Option<&Schedule>) -> bool)> {
        let (schedule, is_new) = match self {
            Self::AddSchedule(schedule) => (schedule, true),
            Self::UpdateSchedule(schedule) | Self::DropSchedule(schedule) => (schedule, false),
            _ => return None,
        };
        let expected = (!is_new).then_some((schedule.added_by, schedule.version));
        Some((&schedule.name, move |stored: Option<&Schedule>| {
            stored.map(|s| (s.added_by, s.version)) == expected
        }))
    }
}
