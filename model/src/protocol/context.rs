//! What a machine knows of its surroundings.

use std::time::Duration;

use super::{Execution, Task};
use crate::lifecycle::{
    Attempt, AttemptId, ExecutorKind, Handle, Job, Name, NodeId, Site, Stop, Timestamp, Timing,
    WriteId,
};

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
            intent_grace: Duration::from_mins(1),
            look_for: Duration::from_hours(1),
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

    /// A stop that this machine makes now.
    pub fn stop(&self) -> Stop {
        Stop {
            node: self.node,
            at: self.now.wall,
            write: self.write,
            forced_by: None,
            forces_children: false,
            has_cut_jobs: false,
            cause: None,
        }
    }

    pub fn execution(&self, job: &Job, handle: Handle) -> Execution {
        let attempt = AttemptId { job: job.id, number: self.task.attempt() };
        Execution { executor: job.spec.executor.clone(), attempt, handle }
    }
}
