//! The record of a job, as the store keeps it.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    AttemptId, Checkpoint, Cursor, Handle, JobId, Name, NodeId, Spec, Status, StepEnd, Timestamp,
    Timing, Values, Version, WriteId,
};

/// A job and all of its attempts: one record, changed only by version-checked writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    pub id: JobId,
    pub version: Version,
    /// Submitting this key again gives this job, for as long as the job is retained.
    pub key: Name,
    pub spec: Arc<Spec>,
    /// Oldest first, and never empty. All but the last have ended.
    pub attempts: Vec<Attempt>,
    pub abandoned_at: Option<Timestamp>,
    /// The last of each attempt that has one, newest last. An update leaves them alone.
    pub checkpoints: Vec<Checkpoint>,
}

impl Job {
    /// The attempt that gives the job its status.
    pub fn latest(&self) -> &Attempt {
        self.attempts.last().expect("a job is registered with its first attempt")
    }

    pub fn latest_mut(&mut self) -> &mut Attempt {
        self.attempts.last_mut().expect("a job is registered with its first attempt")
    }

    pub fn latest_id(&self) -> AttemptId {
        AttemptId { job: self.id, number: self.attempts.len() as u32 }
    }

    pub fn attempt(&self, number: u32) -> Option<&Attempt> {
        self.attempts.get((number as usize).checked_sub(1)?)
    }

    /// Every attempt with its id, oldest first.
    pub fn numbered(&self) -> impl Iterator<Item = (AttemptId, &Attempt)> {
        (1..).map(|number| AttemptId { job: self.id, number }).zip(&self.attempts)
    }

    /// The last that any attempt ended with.
    pub fn state(&self) -> Option<&Name> {
        self.attempts.iter().rev().find_map(|attempt| attempt.end.as_ref()?.state.as_ref())
    }

    /// The attempt of its parent that a child's latest attempt belongs to.
    pub fn parent(&self) -> Option<AttemptId> {
        Some(AttemptId { job: self.spec.place?.parent, number: self.latest().under? })
    }

    /// The values that this attempt runs with.
    pub fn values(&self, number: u32) -> Values {
        let overlays = self.attempts.iter().take(number as usize).flat_map(|a| &a.overlay);
        self.spec.values.iter().chain(overlays).map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    pub fn status(&self) -> Status {
        match self.abandoned_at {
            Some(_) => Status::Abandoned,
            None if self.has_ended()
                && self.latest().status() == Status::Succeeded
                && self.latest().stop.as_ref().is_some_and(|stop| stop.has_cut_jobs) =>
            {
                Status::Stopped
            }
            None if self.latest().end.is_none() || self.has_ended() => self.latest().status(),
            // The driver of an application has ended, and its jobs have not.
            None if self.latest().is_open() => Status::Running,
            None => Status::Stopping,
        }
    }

    /// A stop of the parent shows on a live child at once, though it takes a moment to pass it on.
    /// So does the end of the driver that had claimed it.
    pub fn status_under(&self, parent: Option<&Self>) -> Status {
        let Some(parent) = parent else { return self.status() };
        let under = self.parent().and_then(|id| parent.attempt(id.number));
        match self.status() {
            status if status.has_ended() || status == Status::Stopping => status,
            _ if under.is_some_and(|under| under.stop.is_some()) => Status::Stopping,
            _ if self.parent() != Some(parent.latest_id()) => Status::Suspended,
            status => status,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.latest().end.is_some() && self.latest().hold != Some(Hold::Jobs)
    }

    /// Whether this is an application whose driver has ended for good, and whose jobs are not yet
    /// all ended and clean.
    pub fn is_winding_up(&self) -> bool {
        self.spec.is_application
            && self.latest().end.is_some()
            && self.latest().hold != Some(Hold::Released)
    }

    /// Whether the job has ended and nothing of it is left in any executor.
    pub fn is_clean(&self) -> bool {
        self.attempts.iter().all(|attempt| attempt.clean)
            && self.latest().hold.is_none_or(|hold| hold == Hold::Released)
    }
}

/// One try at running a job. Once it has ended, all that can change is that it becomes clean.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Attempt {
    pub origin: Origin,
    /// What a restart laid over the values of the attempt before.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub overlay: Values,
    /// For a child, the attempt of its parent that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under: Option<u32>,
    /// For an application and its jobs. Only that of the latest attempt counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// It is out of the queue, because no live driver has claimed it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_suspended: bool,
    pub times: Times,
    /// By the store's clock: when a queued attempt may launch, when a launched one has waited
    /// long enough (for its handle, its end, or a late arrival), or when it became clean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_out_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
    /// Ended, and its execution discarded.
    pub clean: bool,
}

impl Attempt {
    pub fn status(&self) -> Status {
        match (&self.end, &self.stop, &self.launch) {
            (Some(end), _, _) => end.status,
            (None, Some(_), _) => Status::Stopping,
            (None, None, Some(launch)) if launch.seen_running => Status::Running,
            (None, None, Some(_)) => Status::Starting,
            (None, None, None) if self.is_suspended => Status::Suspended,
            (None, None, None) => Status::Queued,
        }
    }

    /// Whether it may still launch children. Once false, it stays false.
    pub fn is_open(&self) -> bool {
        let awaits_jobs = self.status() == Status::Succeeded && self.hold == Some(Hold::Jobs);
        (self.end.is_none() || awaits_jobs) && self.stop.is_none() && self.timed_out_at.is_none()
    }

    pub fn has_users_stop(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.cause.is_none())
    }

    /// How far a batch job's attempt has come, once it has been launched.
    pub fn cursor(&self) -> Option<Cursor> {
        match self.launch.as_ref()?.target {
            Target::Steps(cursor) => Some(cursor),
            _ => None,
        }
    }

    /// The execution that this attempt names, once it is known.
    pub fn handle(&self) -> Option<&Handle> {
        match &self.launch.as_ref()?.target {
            Target::Handle(handle) => Some(handle),
            _ => None,
        }
    }
}

/// What an application, or one of its jobs, is kept for once its own execution has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hold {
    /// The application has not ended until its jobs have.
    Jobs,
    /// A job is dirty until its application has ended, and the application until its jobs are clean.
    Results,
    Released,
}

/// What added an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Origin {
    Submit,
    Retry,
    /// An application's driver was killed or lost.
    Failover,
    Restart,
}

/// When an attempt was queued, started and finished: always in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Times {
    pub queued_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
}

/// The write that allows an attempt to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launch {
    pub node: NodeId,
    pub at: Timestamp,
    pub site: Site,
    pub target: Target,
    pub seen_running: bool,
    #[serde(default, skip_serializing_if = "Timing::is_reported")]
    pub timing: Timing,
}

/// Where an execution lives, and so which nodes can drive it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Site {
    /// Inside the node that launched it.
    Node,
    /// In a folder or a cluster: every node whose executor has this site can drive it.
    Named(Name),
    /// In the records alone, so every node can drive it.
    Store,
}

/// What a launch allows to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// Whatever the author of this write submits, once. Its handle is not recorded yet.
    Intent(WriteId),
    Handle(Handle),
    /// The children of a batch job.
    Steps(Cursor),
}

/// A request to stop: a user's, or one that a parent has passed on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stop {
    pub node: NodeId,
    pub at: Timestamp,
    pub write: WriteId,
    /// The request that gave up on the execution, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forced_by: Option<WriteId>,
    /// A parent ends only after its children, so it passes a forced stop on to them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forces_children: bool,
    /// It was passed on to a job that an application had claimed, so that has not done all its work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_cut_jobs: bool,
    /// Set if no user asked for it. What it ends has then `failed`, for this reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Reason>,
}

impl Stop {
    pub fn is_by(&self, write: WriteId) -> bool {
        self.write == write || self.forced_by == Some(write)
    }
}

/// The result of an attempt.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct End {
    /// `Succeeded`, `Failed`, `Stopped` or `Lost`.
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// What the job's kind keeps of it, as JSON. Being here, it cannot disagree with the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<Name>,
}

impl From<Status> for End {
    fn from(status: Status) -> Self {
        Self { status, reason: None, exit_code: None, state: None }
    }
}

/// Why an attempt ended as it did.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// In the executor's own words.
    Reported(Name),
    /// The executor definitely refused to run it, in these words.
    Refused(Name),
    StoppedBeforeLaunch,
    StoppedFromOutside,
    TimedOut,
    Forced,
    Vanished,
    NeverFound,
    NodeSilent,
    Step(Box<StepEnd>),
    StartLimit(Name),
    Signal(i32),
    Unclaimed,
}

impl Reason {
    pub fn is_timeout(&self) -> bool {
        match self {
            Self::Step(step) => step.cause == Some(Self::TimedOut),
            other => *other == Self::TimedOut,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reported(words) => words,
            Self::Refused(words) => return write!(f, "could not start: {words}"),
            Self::StoppedBeforeLaunch => "stopped before it was launched",
            Self::StoppedFromOutside => "something other than jobproof stopped it",
            Self::Step(step) => return step.fmt(f),
            Self::StartLimit(step) => return write!(f, "step {step} has reached its start limit"),
            Self::Signal(signal) => return write!(f, "killed by signal {signal}"),
            Self::Unclaimed => "its application ended without claiming it",
            Self::TimedOut => "timed out",
            Self::Forced => "a forced stop gave up on it",
            Self::Vanished => "the executor has no trace of its outcome",
            Self::NeverFound => "its submission was never confirmed",
            Self::NodeSilent => "the node that ran it went silent",
        })
    }
}
