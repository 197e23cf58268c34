//! What a machine can ask of the store and of an executor, and what it can hear back.

use std::sync::Arc;

use crate::lifecycle::{
    AttemptId, Handle, Job, JobId, Name, NodeId, Outcome, Spec, Timestamp, Values, Version,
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
    /// Answered by [`Reply::Committed`] or [`Reply::Conflict`].
    Commit(Commit),
    /// Has this node's heartbeat run out, by the store's clock? Answered by [`Reply::Silent`].
    IsSilent(NodeId),
}

/// Writes that are applied all together or not at all. It names each record at most once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Commit {
    /// Records that are not written, but must still have these versions.
    pub guards: Vec<(JobId, Version)>,
    pub writes: Vec<Write>,
}

impl From<Write> for Commit {
    fn from(write: Write) -> Self {
        Self { guards: Vec::new(), writes: vec![write] }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    /// Requires that no job has this key. The store gives the id, and the default version.
    Insert(Job),
    /// Requires that the record still has this job's version, and moves it on by one. The key and
    /// the spec never change.
    Update(Job),
    Delete(JobId, Version),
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
    /// With the ids of the jobs that were inserted, in order.
    Committed(Vec<JobId>),
    /// Nothing was written. This is the first record that stood in the way, unless it is gone.
    Conflict(Option<Job>),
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
    },
    /// The executor is sure that it cannot tell the outcome, and that the handle cannot start.
    Missing,
}

impl Progress {
    /// An end with no exit code and no message.
    pub fn ended(outcome: Outcome) -> Self {
        Self::Ended { outcome, exit_code: None, message: None }
    }

    pub fn is_over(&self) -> bool {
        matches!(self, Self::Ended { .. } | Self::Missing)
    }
}
