//! The state of a machine, and what it knows of its surroundings.

use std::sync::Arc;
use std::time::Duration;

use super::{Call, Execution, ExecutorCall, Operation, StoreCall, Work, Write};
use crate::lifecycle::{
    Attempt, AttemptId, ExecutorKind, Handle, Job, JobId, Name, NodeId, Refusal, Site, Spec,
    StopResult, Timestamp, Timing, Values, WriteId,
};

/// One piece of work for a node. Any task may be begun again, by any node, at any time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Submit {
        key: Name,
        spec: Arc<Spec>,
    },
    Stop {
        job: JobId,
        force: bool,
    },
    /// Adds the attempt that follows `after`.
    Restart {
        after: AttemptId,
        overlay: Values,
    },
    Abandon(JobId),
    /// Takes an attempt as far towards ended and clean as it can go now.
    Drive(AttemptId),
    /// Discards an execution if its record can never name it.
    Sweep(Execution),
    /// Deletes a job if it is clean.
    Expire(JobId),
}

impl Task {
    /// A restart that keeps the values.
    pub fn restart(after: AttemptId) -> Self {
        Self::Restart { after, overlay: Values::new() }
    }

    /// The job that the task is about. A submission has yet to get one.
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::Submit { .. } => None,
            Self::Stop { job, .. } | Self::Abandon(job) | Self::Expire(job) => Some(*job),
            Self::Restart { after: attempt, .. }
            | Self::Drive(attempt)
            | Self::Sweep(Execution { attempt, .. }) => Some(attempt.job),
        }
    }

    /// The attempt that the task's executor calls are about.
    pub fn attempt(&self) -> u32 {
        match self {
            Self::Drive(attempt) | Self::Sweep(Execution { attempt, .. }) => attempt.number,
            _ => 1,
        }
    }

    /// Whether a user waits for the answer.
    pub fn is_request(&self) -> bool {
        !matches!(self, Self::Drive(_) | Self::Sweep(_) | Self::Expire(_))
    }
}

/// A task under way, waiting for the reply to one call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub task: Task,
    /// Unique to this machine, among all that ever run.
    pub write: WriteId,
    pub stage: Stage,
}

/// The call that a machine waits on, with the record that it was decided from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Registering(Job),
    Reading(JobId),
    /// Holds the record as it should become.
    Writing(Job, Purpose),
    Deleting(Job),
    CheckingNode(Job, NodeId),
    Preparing(Job),
    Submitting(Job),
    Finding(Job),
    /// The look for a late arrival that begins after the time for looking has run out.
    FindingLast(Job),
    Starting(Job, Handle),
    Observing(Job, Handle),
    Stopping(Job, Handle),
    Discarding(Job, Handle),
    /// Discarding an execution that no record needs to hear about.
    Dropping(Execution),
}

/// What a write is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// A user's request.
    Request,
    Intent,
    Handle(Handle),
    /// A one-shot executor refused the attempt, in these words. Only the submitter knows.
    Refusal(Name),
    /// What was learnt of an execution, or that its time ran out.
    Status,
    Clean,
}

/// A decision: the next call, or the end of the task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Call(Stage),
    Done(Answer),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The submission, restart or abandonment is durable.
    Job(Job),
    Stop(StopResult, Job),
    Refused(Refusal),
    /// There is nothing more to do for now. To a user: no answer; it is safe to ask again.
    Rest(Rest),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    /// Nothing is left for this node to do, ever.
    Settled,
    /// Look again on news of the execution, and by `until` at the latest.
    Waiting {
        until: Option<Timestamp>,
        /// The node that launched the attempt, unless the attempt has ended.
        launcher: Option<NodeId>,
    },
    /// The executor could not be asked. Try again after a pause.
    Troubled,
}

/// The time. It decides when to act, never whether that is safe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// This node's own clock, for the times that users see.
    pub wall: Timestamp,
    /// This node's estimate of the store's clock, for deadlines.
    pub store: Timestamp,
}

/// What the protocol needs to know of an executor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub name: Name,
    pub kind: ExecutorKind,
    /// [`Site::Node`] for a `local` executor.
    pub site: Site,
    pub timing: Timing,
    /// One-shot kinds: how long an intent may stay without a handle before others settle it.
    pub intent_grace: Duration,
    /// `findable`: how long to keep looking for a late arrival after an attempt was lost.
    pub look_for: Duration,
}

impl Profile {
    pub fn new(name: impl Into<Name>, kind: ExecutorKind, site: Site, timing: Timing) -> Self {
        Self {
            name: name.into(),
            kind,
            site,
            timing,
            intent_grace: Duration::from_secs(60),
            look_for: Duration::from_secs(3600),
        }
    }
}

/// Who takes a step, for which task, and when.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub node: NodeId,
    pub executors: &'a [Profile],
    pub now: Now,
    pub task: &'a Task,
    pub write: WriteId,
}

impl<'a> Context<'a> {
    /// The task's attempt. Only for a job that is known to have it.
    pub fn attempt<'j>(&self, job: &'j Job) -> &'j Attempt {
        &job.attempts[self.task.attempt() as usize - 1]
    }

    pub fn attempt_mut<'j>(&self, job: &'j mut Job) -> &'j mut Attempt {
        &mut job.attempts[self.task.attempt() as usize - 1]
    }

    /// This node's executor for the job, if it has one.
    pub fn executor(&self, job: &Job) -> Option<&'a Profile> {
        self.executors.iter().find(|profile| profile.name == job.spec.executor)
    }

    pub fn is_due(&self, attempt: &Attempt) -> bool {
        attempt.due.is_some_and(|due| due <= self.now.store)
    }

    pub fn execution(&self, job: &Job, handle: Handle) -> Execution {
        let attempt = AttemptId { job: job.id, number: self.task.attempt() };
        Execution { executor: job.spec.executor.clone(), attempt, handle }
    }
}

impl Machine {
    /// The call whose reply the machine waits for.
    pub fn call(&self) -> Call {
        let commit = |write: Write| Call::Store(StoreCall::Commit(write.into()));
        let work = |job: &Job| Work {
            key: job.key.clone(),
            spec: job.spec.clone(),
            values: job.values(self.task.attempt()),
        };
        let (job, operation) = match &self.stage {
            Stage::Registering(job) => return commit(Write::Insert(job.clone())),
            Stage::Reading(id) => return Call::Store(StoreCall::Read(*id)),
            Stage::Writing(job, _) => return commit(Write::Update(job.clone())),
            Stage::Deleting(job) => return commit(Write::Delete(job.id, job.version)),
            Stage::CheckingNode(_, node) => return Call::Store(StoreCall::IsSilent(*node)),
            Stage::Dropping(execution) => {
                let Execution { executor, attempt, handle } = execution.clone();
                let operation = Operation::Discard(handle);
                return Call::Executor(ExecutorCall { executor, attempt, operation });
            }
            Stage::Preparing(job) => (job, Operation::Prepare(work(job))),
            Stage::Submitting(job) => (job, Operation::Submit(work(job))),
            Stage::Finding(job) | Stage::FindingLast(job) => (job, Operation::Find),
            Stage::Starting(job, handle) => (job, Operation::Start(handle.clone())),
            Stage::Observing(job, handle) => (job, Operation::Observe(handle.clone())),
            Stage::Stopping(job, handle) => (job, Operation::Stop(handle.clone())),
            Stage::Discarding(job, handle) => (job, Operation::Discard(handle.clone())),
        };
        let attempt = AttemptId { job: job.id, number: self.task.attempt() };
        Call::Executor(ExecutorCall { executor: job.spec.executor.clone(), attempt, operation })
    }
}

macro_rules! record_in {
    ($stage:expr) => {
        match $stage {
            Stage::Reading(_) | Stage::Dropping(_) => None,
            Stage::Registering(job)
            | Stage::Writing(job, _)
            | Stage::Deleting(job)
            | Stage::CheckingNode(job, _)
            | Stage::Preparing(job)
            | Stage::Submitting(job)
            | Stage::Finding(job)
            | Stage::FindingLast(job)
            | Stage::Starting(job, _)
            | Stage::Observing(job, _)
            | Stage::Stopping(job, _)
            | Stage::Discarding(job, _) => Some(job),
        }
    };
}

impl Stage {
    /// The machine's copy of the record.
    pub fn job(&self) -> Option<&Job> {
        record_in!(self)
    }

    pub fn job_mut(&mut self) -> Option<&mut Job> {
        record_in!(self)
    }
}
