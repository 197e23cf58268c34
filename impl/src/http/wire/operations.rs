//! The documents for those who keep nodes running.

use jiff::Timestamp;
use jobproof_model::lifecycle::{JobId, Status};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::JobView;

/// What a job is waiting for, since when, and what will happen next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    #[schema(value_type = u64)]
    pub id: JobId,
    #[schema(value_type = String)]
    pub status: Status,
    pub cause: Cause,
    pub waiting_for: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Timestamp,
    pub next: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// A live node could run it, and has yet to have a slot free for it.
    PoolFull,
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
    Running,
    /// A batch job or an application waits for its own jobs.
    Children,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttentionList {
    /// At most 100.
    pub jobs: Vec<Attention>,
}

/// A live job that may not get further without a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attention {
    pub job: JobView,
    pub why: Why,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolList {
    pub pools: Vec<PoolView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolView {
    pub name: String,
    /// Those of all live nodes.
    pub slots: u64,
    /// The jobs that are due, and wait for a slot.
    pub queued: u64,
    /// When the oldest of them fell due.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub oldest_queued_at: Option<Timestamp>,
}

/// Stands in for the token at the web page. It reads everything, and cannot choose what runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pass {
    pub pass: String,
    #[schema(value_type = String, format = DateTime)]
    pub expires_at: Timestamp,
}
