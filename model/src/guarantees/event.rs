//! The vocabulary that every layer of verification reports in.

use crate::lifecycle::{ExecutorKind, JobId, Outcome, Status, Times, Timestamp};

/// Something that happened to the work submitted under one key.
///
/// What ran, and when, comes from the executor's side, never from the manager's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    // As users see it.
    /// A submission was acknowledged.
    Accepted {
        job: JobId,
    },
    StopRequested {
        force: bool,
    },
    /// A stop was answered `accepted` or `already-stopping`.
    StopAcknowledged {
        attempt: u32,
    },
    /// A stop was answered `already-ended`.
    StopTooLate {
        attempt: u32,
    },
    RestartRequested {
        after: u32,
    },
    /// An attempt was told that its checkpoint is durable. Positions only grow.
    CheckpointAcknowledged {
        position: u64,
    },

    // As the store sees it.
    /// A record was inserted.
    Registered {
        kind: ExecutorKind,
        retry_lost: bool,
    },
    /// A handle or an intent was recorded.
    Launched {
        attempt: u32,
    },
    /// The attempt's handle was recorded, with its launch or after it.
    Named {
        attempt: u32,
    },
    /// An attempt's status or times changed.
    Status {
        attempt: u32,
        status: Status,
        times: Times,
    },
    Cleaned {
        attempt: u32,
    },
    /// The record was deleted.
    Removed,
    CheckpointCommitted {
        attempt: u32,
        position: u64,
    },
    /// The parent added an attempt to this child. The parent's monitors judge whether it may.
    Revived {
        after: u32,
    },

    // As the store sees a batch job.
    /// The job was registered with this as its next step.
    Planned {
        children: u32,
        allow_rerun: bool,
    },
    /// A restart added an attempt.
    Restarted,
    /// The child was inserted, or revived.
    ChildEnrolled(ChildId),
    ChildLaunched(ChildId),
    ChildShown {
        child: ChildId,
        status: Status,
        has_users_stop: bool,
        is_clean: bool,
    },

    // As the store sees an application, beside what is said of children above.
    IsApplication,
    /// This attempt of the driver submitted or claimed the job.
    Claimed {
        child: ChildId,
        by: u32,
    },
    ApplicationEnded,
    ApplicationCleaned,

    // Of a schedule, which has a ledger of its own. `next` is the first instant that follows, by its
    // timetable and not by its record.
    PauseRequested,
    /// A pause or a drop was acknowledged.
    PauseAcknowledged,
    ResumeRequested,
    Added {
        next: Option<Timestamp>,
    },
    /// It was given other times, from this time on.
    Timetabled {
        from: Timestamp,
        next: Option<Timestamp>,
    },
    /// A job was inserted for the instant.
    Fired {
        instant: Timestamp,
        next: Option<Timestamp>,
    },
    /// A skip was recorded, or made longer.
    Skipped {
        first: Timestamp,
        last: Timestamp,
        next: Option<Timestamp>,
    },
    /// The record was paused or dropped.
    Paused,
    Unpaused,

    // As the executor sees it. `at` is the time that it reports, if any.
    /// An execution was prepared, or submitted.
    Created {
        attempt: u32,
    },
    /// An execution no longer exists.
    Discarded {
        attempt: u32,
    },
    /// The execution that starts next was given this checkpoint.
    Resumed {
        position: u64,
    },
    ExecutionStarted {
        attempt: u32,
        at: Option<Timestamp>,
    },
    ExecutionEnded {
        attempt: u32,
        outcome: Outcome,
        at: Option<Timestamp>,
    },
    /// The executor lost an execution, and with it the outcome.
    ExecutionVanished {
        attempt: u32,
        was_running: bool,
    },

    /// Faults have ended and the system has had time to settle, so liveness can be judged.
    Quiet,
}

/// One child of a batch job, with both numbers from 0. An application's jobs are all of step 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChildId {
    pub step: u32,
    pub partition: u32,
}
