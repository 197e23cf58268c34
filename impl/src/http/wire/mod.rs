//! The documents of the API. None holds the value of an environment variable.

mod operations;
mod schedule;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jobproof_model::lifecycle::{AttemptId, Counts, JobId, Origin, Status, StopResult, Timing};
pub use operations::{Attention, AttentionList, Cause, Pass, PoolList, PoolView, Why};
pub use schedule::{
    Backfill, ScheduleDefinition, ScheduleList, ScheduleQuery, ScheduleView, SkipView, Times,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::definition::Definition;
use crate::log::Stream;

/// A job. Its status, reason, exit code, start and finish are those of its latest attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    #[schema(value_type = u64)]
    pub id: JobId,
    /// Moves whenever the job's own record changes, other than by a checkpoint.
    pub version: u64,
    /// For a step or a partition, that of the step.
    pub name: Option<String>,
    #[schema(value_type = Option<u64>)]
    pub parent: Option<JobId>,
    pub partition: Option<u32>,
    pub key: String,
    #[schema(value_type = String, example = "running")]
    pub status: Status,
    /// Why it ended as it did, or why it cannot go on for now.
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    #[schema(value_type = String, format = DateTime)]
    pub queued_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// It has ended, and nothing of it is left in any executor.
    pub clean: bool,
    pub executor: String,
    pub pool: String,
    pub template: Option<String>,
    pub schedule: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub scheduled_at: Option<Timestamp>,
    /// What its kind keeps of it.
    pub state: Option<serde_json::Value>,
    /// The names of the variables that it sets.
    pub env: Vec<String>,
    pub retries: u32,
    pub retry_lost: bool,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String)]
    pub backoff: Duration,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = Option<String>)]
    pub timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String)]
    pub grace: Duration,
    pub restartable: bool,
    pub application: bool,
    /// The last that was committed.
    pub checkpoint: Option<String>,
    /// Empty unless it is a batch job.
    pub steps: Vec<StepView>,
    /// Oldest first, and never empty.
    pub attempts: Vec<AttemptView>,
    pub timeline: Vec<Happening>,
    /// The steps and partitions that it has so far, in order. A listing leaves them out, and an
    /// answer to anything but a plain `GET` has at most 100 of a step: those that most need attention.
    #[schema(no_recursion)]
    pub children: Vec<JobView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    pub name: String,
    pub partitions: Option<u32>,
}

impl JobView {
    pub const CHILDREN_A_STEP: u32 = 100;

    /// # Panics
    /// If the document did not come from a node, and has no attempt.
    pub fn latest(&self) -> &AttemptView {
        self.attempts.last().expect("a job has an attempt")
    }

    pub fn latest_id(&self) -> AttemptId {
        AttemptId { job: self.id, number: self.latest().number }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttemptView {
    pub number: u32,
    /// For a child, the attempt of its parent that it belongs to.
    pub parent_attempt: Option<u32>,
    /// How many it has committed.
    pub checkpoints: u64,
    /// For a chunk step: the items `read`, `written` and `skipped`.
    #[schema(value_type = Option<Object>)]
    pub counts: Option<Counts>,
    /// `submit`, `retry`, `failover` or `restart`.
    #[schema(value_type = String)]
    pub origin: Origin,
    #[schema(value_type = String)]
    pub status: Status,
    pub reason: Option<String>,
    pub exit_code: Option<i32>,
    /// It failed because it was ended for its timeout.
    pub timed_out: bool,
    #[schema(value_type = String, format = DateTime)]
    pub queued_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// Whether its executor's times are `reported` or `polled`, once it has been launched.
    #[schema(value_type = Option<String>)]
    pub timing: Option<Timing>,
    /// The node that launched it.
    pub node: Option<String>,
    /// The executor's name for its execution, once that is known.
    pub handle: Option<String>,
    pub clean: bool,
    /// With its placeholders filled. Left out if it is the same as that of the next attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// Present along with `command`, unless it is the node's own folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
}

/// One line of a job's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Happening {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub attempt: u32,
    pub what: String,
    pub node: Option<String>,
    pub why: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobList {
    /// Newest first.
    pub jobs: Vec<JobView>,
    /// The `before` of the next page, if there is one.
    #[schema(value_type = Option<u64>)]
    pub next: Option<JobId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// One status, or several with commas between them.
    pub status: Option<String>,
    pub template: Option<String>,
    pub schedule: Option<String>,
    #[param(value_type = Option<u64>)]
    pub before: Option<JobId>,
    /// From 1 to 1,000; 50 unless given.
    pub limit: Option<u32>,
}

impl ListQuery {
    pub const LIMIT_MAX: u32 = 1000;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Holds the answer back until the job has ended, for this long or a minute at most.
    #[serde(default, with = "humantime_serde")]
    #[param(value_type = Option<String>, example = "30s")]
    pub wait: Option<Duration>,
    /// Ends the wait as soon as the job's version is past this one, too.
    pub version: Option<u64>,
    /// Leaves out the children of earlier steps. Steps count from 0.
    pub from_step: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckpointRequest {
    /// One more than the attempt has committed, so that a late repeat cannot replace a newer one.
    pub number: u64,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckpointAnswer {
    /// That of the attempt's last checkpoint, or 0.
    pub number: u64,
    /// The attempt has been told to end.
    pub stopping: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRequest {
    /// Gives up on the execution: the attempt is `lost`, and is still stopped if it can be reached.
    #[serde(default)]
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StopAnswer {
    /// `accepted`, `already-stopping` or `already-ended`.
    #[schema(value_type = String)]
    pub result: StopResult,
    pub job: JobView,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestartRequest {
    /// The number of the job's latest attempt, so that sending this again adds no second one.
    pub after: u32,
    /// Laid over the values of that attempt.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// The latest unless given.
    pub attempt: Option<u32>,
    /// The `next` of the last page.
    #[serde(default)]
    pub from: u64,
    /// Holds the answer back until there is output or an end, for this long or a minute at most.
    #[serde(default, with = "humantime_serde")]
    #[param(value_type = Option<String>, example = "30s")]
    pub wait: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogPage {
    pub attempt: u32,
    pub pieces: Vec<Piece>,
    pub next: u64,
    /// The attempt has ended, and this is the last page.
    pub complete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Piece {
    pub stream: Stream,
    /// About how many bytes just before this piece were dropped, to keep the log within its size.
    pub dropped: u64,
    #[serde(with = "in_base64")]
    #[schema(value_type = String, format = Byte)]
    pub base64: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeList {
    pub nodes: Vec<NodeView>,
}

/// The latest incarnation of a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub name: String,
    pub id: String,
    pub live: bool,
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Timestamp,
    /// How far its clock is ahead of the store's.
    pub clock_skew_ms: i64,
    pub address: Option<String>,
    /// Each with its slots.
    pub pools: BTreeMap<String, u32>,
    pub executors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TemplateList {
    pub templates: Vec<TemplateView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TemplateView {
    pub name: String,
    /// Its environment variables and its values all read `(hidden)`.
    pub definition: Definition,
}

mod in_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
