//! The state of a machine.

use std::sync::Arc;

use super::{
    Call, Commit, Execution, ExecutorCall, Guard, Operation, StoreCall, Which, Work, Write,
};
use crate::lifecycle::{
    AttemptId, Checkpoint, Handle, Job, JobId, Name, NodeId, Plan, Refusal, Schedule, Spec,
    StopResult, Timestamp, Values, WriteId,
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
    /// The driver of an application submits or claims the job that the spec names.
    Enlist(AttemptId, Arc<Spec>),
    /// A running attempt commits its progress.
    Checkpoint(JobId, Checkpoint),
    /// Takes an attempt as far towards ended and clean as it can go now.
    Drive(AttemptId),
    /// Discards an execution if its record can never name it.
    Sweep(Execution),
    /// Deletes a job if it is clean.
    Expire(JobId),
    Edit(Name, Edit),
    /// Deals with the instants of a schedule that have fallen due.
    Fire(Name),
}

/// What a user can do to a schedule. Doing it again changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edit {
    Add(Arc<Plan>),
    Update(Arc<Plan>),
    Pause,
    Resume,
    Drop,
}

impl Task {
    /// A restart that keeps the values.
    pub fn restart(after: AttemptId) -> Self {
        Self::Restart { after, overlay: Values::new() }
    }

    /// The job that the task is about. A submission has yet to get one.
    pub fn job(&self) -> Option<JobId> {
        match self {
            Self::Submit { .. } | Self::Edit(..) | Self::Fire(_) => None,
            Self::Stop { job, .. }
            | Self::Abandon(job)
            | Self::Expire(job)
            | Self::Checkpoint(job, _) => Some(*job),
            Self::Restart { after: attempt, .. }
            | Self::Enlist(attempt, _)
            | Self::Drive(attempt)
            | Self::Sweep(Execution { attempt, .. }) => Some(attempt.job),
        }
    }

    pub fn schedule(&self) -> Option<&Name> {
        match self {
            Self::Edit(name, _) | Self::Fire(name) => Some(name),
            _ => None,
        }
    }

    /// The attempt that the task's calls are about.
    pub fn attempt(&self) -> u32 {
        match self {
            Self::Drive(attempt)
            | Self::Enlist(attempt, _)
            | Self::Sweep(Execution { attempt, .. }) => attempt.number,
            Self::Checkpoint(_, checkpoint) => checkpoint.attempt,
            _ => 1,
        }
    }

    /// Whether a user waits for the answer.
    pub fn is_request(&self) -> bool {
        !matches!(self, Self::Drive(_) | Self::Sweep(_) | Self::Expire(_) | Self::Fire(_))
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
    /// Writing the launch of a child, which its parent has to allow.
    Launching(Job, Purpose),
    Saving(Commit),
    /// Reading up to this many of the job's children.
    Gathering(Job, Which, u32),
    /// Reading the children with these keys, to see which of them need another attempt.
    Recalling(Job, Vec<Name>),
    /// Writing the parent as it should become, with these writes to its children.
    Enrolling(Job, Vec<Write>),
    /// Writing a job of this application, which its driver has to be live for.
    Enlisting(Job, Vec<Write>),
    /// Passing a stop on to children. The parent is not written.
    Cancelling(Job, Vec<Write>),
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
    ReadingSchedule(Name),
    /// Holds the schedule as it should become, and the writes that are being made for that.
    Scheduling(Schedule, Vec<Write>),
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
    /// The checkpoint is durable.
    Saved,
    /// The edit is durable. After a drop, this is the schedule as it was.
    Schedule(Schedule),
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

impl Machine {
    /// The call whose reply the machine waits for.
    pub fn call(&self) -> Call {
        let commit_all = |guard, writes| Call::Store(StoreCall::Commit(Commit { guard, writes }));
        let commit = |write: Write| commit_all(None, vec![write]);
        let work = |job: &Job| Work {
            key: job.key.clone(),
            spec: job.spec.clone(),
            values: job.values(self.task.attempt()),
            checkpoint: job.resume_point().map(Into::into),
            state: job.state().cloned(),
        };
        let (job, operation) = match &self.stage {
            Stage::Registering(job) => return commit(Write::Insert(job.clone())),
            Stage::Reading(id) => return Call::Store(StoreCall::Read(*id)),
            Stage::Writing(job, _) => return commit(Write::Update(job.clone())),
            Stage::Launching(job, _) => {
                return commit_all(job.parent().map(Guard::Open), vec![Write::Update(job.clone())]);
            }
            Stage::Saving(commit) => return Call::Store(StoreCall::Commit(commit.clone())),
            &Stage::Gathering(Job { id: parent, .. }, which, limit) => {
                return Call::Store(StoreCall::Children { parent, which, limit });
            }
            Stage::Enlisting(job, writes) => {
                return commit_all(
                    Some(Guard::Driving(AttemptId { job: job.id, number: self.task.attempt() })),
                    writes.clone(),
                );
            }
            Stage::Recalling(_, keys) => return Call::Store(StoreCall::ReadKeys(keys.clone())),
            Stage::Enrolling(job, children) => {
                return commit_all(None, [&[Write::Update(job.clone())], &children[..]].concat());
            }
            Stage::Cancelling(_, writes) | Stage::Scheduling(_, writes) => {
                return commit_all(None, writes.clone());
            }
            Stage::ReadingSchedule(name) => {
                return Call::Store(StoreCall::ReadSchedule(name.clone()));
            }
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
            Stage::Reading(_) | Stage::Dropping(_) | Stage::Saving(_) => None,
            Stage::ReadingSchedule(_) | Stage::Scheduling(..) => None,
            Stage::Registering(job)
            | Stage::Writing(job, _)
            | Stage::Launching(job, _)
            | Stage::Gathering(job, ..)
            | Stage::Recalling(job, _)
            | Stage::Enrolling(job, _)
            | Stage::Enlisting(job, _)
            | Stage::Cancelling(job, _)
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

    /// The records that its call inserts or updates.
    pub fn written(&self) -> impl Iterator<Item = &Job> {
        let (own, children): (_, &[Write]) = match self {
            Self::Registering(job) | Self::Writing(job, _) | Self::Launching(job, _) => {
                (Some(job), &[])
            }
            Self::Enrolling(job, children) => (Some(job), children),
            Self::Cancelling(_, writes)
            | Self::Enlisting(_, writes)
            | Self::Scheduling(_, writes) => (None, writes),
            _ => (None, &[]),
        };
        own.into_iter().chain(children.iter().filter_map(|write| match write {
            Write::Insert(job) | Write::Update(job) => Some(job),
            _ => None,
        }))
    }

    pub fn job_mut(&mut self) -> Option<&mut Job> {
        record_in!(self)
    }
}
