//! The documents for those who keep nodes running.

use jiff::Timestamp;
use jobproof_model::lifecycle::{JobId, Status};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::JobView;

/// What a job is waiting for, since when, and what will happen next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// The job that this is about.
    #[schema(value_type = u64)]
    pub id: JobId,
    /// As the job itself shows it.
    #[schema(value_type = String)]
    pub status: Status,
    /// What it waits for, for programs to match on.
    pub cause: Cause,
    /// The same in words, for people.
    pub waiting_for: String,
    /// When this wait began, or when the job ended.
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    /// For people: what will happen, or what they can do.
    pub next: String,
}

/// What a job is waiting for. More may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// A live node could run it, and every slot that it could have is taken.
    PoolFull,
    /// Its pool has free slots. If this lasts, its executor is slow to prepare jobs, or fails to.
    NotLaunched,
    /// A retry is not due yet.
    BackOff,
    /// No live node has its executor.
    NoExecutor,
    /// No live node that has its executor has slots in its pool.
    NoPool,
    /// Its application has not claimed it again.
    Unclaimed,
    /// No live node can reach its execution.
    HostUnreachable,
    /// It was told to end, and its executor has not said that it has.
    StopUnconfirmed,
    /// A one-shot executor has not said whether it took the job.
    SubmissionUnconfirmed,
    /// Its executor has it, and has not been seen to run it.
    Starting,
    /// Its execution was last seen running.
    Running,
    /// A batch job or an application waits for its own jobs.
    Children,
    /// Nothing more runs, unless it is restarted.
    Ended,
}

/// The live jobs that no live node can take further, or whose stop is overdue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttentionList {
    /// At most 100.
    pub jobs: Vec<Attention>,
}

/// A live job that may not get further without a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attention {
    /// As a listing shows it.
    pub job: JobView,
    /// What holds it up, and what can be done.
    pub why: Why,
}

/// The slots and the queue of each pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolList {
    /// In the order of their names.
    pub pools: Vec<PoolView>,
}

/// A pool's slots and queue, over all the nodes that share the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolView {
    /// What a definition gives as its `pool` to run here.
    pub name: String,
    /// Those of all live nodes.
    pub slots: u64,
    /// The jobs that have been launched and have not ended.
    pub in_use: u64,
    /// The jobs that are due, and wait for a slot.
    pub queued: u64,
    /// When the oldest of them fell due.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub oldest_queued_at: Option<Timestamp>,
}

/// Stands in for the token at the web page. It reads everything, and cannot choose what runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pass {
    /// To be sent as the bearer token.
    pub pass: String,
    /// 12 hours after it was made, by the node's clock.
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}
