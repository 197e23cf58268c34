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
    /// Given by the store. A later job has a greater one.
    #[schema(value_type = u64)]
    pub id: JobId,
    /// Moves whenever the job's own record changes, other than by a checkpoint.
    pub version: u64,
    /// For a step or a partition, that of the step.
    pub name: Option<String>,
    /// The batch job or application that it is part of, if any.
    #[schema(value_type = Option<u64>)]
    pub parent: Option<JobId>,
    /// Which partition of its step it is, from 0, if the step has any.
    pub partition: Option<u32>,
    /// Unique among the jobs on record. A job that was submitted without one is given one.
    pub key: String,
    /// `queued`, `suspended`, `starting`, `running` or `stopping` until it ends, and then
    /// `succeeded`, `failed`, `stopped`, `lost` or `abandoned`.
    #[schema(value_type = String, example = "running")]
    pub status: Status,
    /// Why it ended as it did, or why it cannot go on for now.
    pub reason: Option<String>,
    /// Null until it has ended, and if its executor gave none.
    pub exit_code: Option<i32>,
    /// When its first attempt was queued.
    #[schema(value_type = String, format = DateTime)]
    pub queued_at: Timestamp,
    /// Null until its latest attempt is known to have started.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    /// Null until its latest attempt has ended.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// It has ended, and nothing of it is left in any executor.
    pub clean: bool,
    /// The name of what runs it.
    pub executor: String,
    /// The pool whose slots it takes.
    pub pool: String,
    /// The template that it was made from, if any.
    pub template: Option<String>,
    /// The schedule that it was made from, if any.
    pub schedule: Option<String>,
    /// The instant that it stands for, if a schedule made it.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub scheduled_at: Option<Timestamp>,
    /// What its kind keeps of it.
    pub state: Option<serde_json::Value>,
    /// The names of the variables that it sets.
    pub env: Vec<String>,
    /// How many more attempts may follow a failure. A restart renews them.
    pub retries: u32,
    /// Whether a lost attempt is retried too, although it may have done its work.
    pub retry_lost: bool,
    /// The wait before the first retry. It doubles with each further one, up to an hour.
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String)]
    pub backoff: Duration,
    /// How long an attempt may take, counted from its launch. Null for no limit.
    #[serde(with = "humantime_serde")]
    #[schema(value_type = Option<String>)]
    pub timeout: Option<Duration>,
    /// How long an execution gets to end by itself after it is told to stop.
    #[serde(with = "humantime_serde")]
    #[schema(value_type = String)]
    pub grace: Duration,
    /// Whether a restart may add an attempt once it has failed, been stopped or been lost.
    pub restartable: bool,
    /// Its execution is a driver, which submits named jobs.
    pub application: bool,
    /// The last that was committed.
    pub checkpoint: Option<String>,
    /// Empty unless it is a batch job.
    pub steps: Vec<StepView>,
    /// Oldest first, and never empty.
    pub attempts: Vec<AttemptView>,
    /// What has happened to it, attempt by attempt, oldest first.
    pub timeline: Vec<Happening>,
    /// The steps and partitions that it has so far, in order. A listing leaves them out, and an
    /// answer to anything but a plain `GET` has at most 100 of a step: those that most need attention.
    #[schema(no_recursion)]
    pub children: Vec<JobView>,
}

/// A step as its batch job defines it. The jobs that run it are among the `children`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    /// The step's jobs have this name too.
    pub name: String,
    /// How many jobs it is split into, or null if it is not split.
    pub partitions: Option<u32>,
}

impl JobView {
    /// The most children of one step in an answer to anything but a plain `GET`.
    pub const CHILDREN_A_STEP: u32 = 100;

    /// # Panics
    /// If the document did not come from a node, and has no attempt.
    pub fn latest(&self) -> &AttemptView {
        self.attempts.last().expect("a job has an attempt")
    }

    /// Names the latest attempt, for a restart or a log. It panics as [`JobView::latest`] does.
    pub fn latest_id(&self) -> AttemptId {
        AttemptId { job: self.id, number: self.latest().number }
    }
}

/// One try at running a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttemptView {
    /// Counts from 1 within its job.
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
    /// As for a job, but never `abandoned`.
    #[schema(value_type = String)]
    pub status: Status,
    /// Why it ended as it did, if there is more to say than its status.
    pub reason: Option<String>,
    /// Null until it has ended, and if its executor gave none.
    pub exit_code: Option<i32>,
    /// It failed because it was ended for its timeout.
    pub timed_out: bool,
    /// When it was added to the job. A retry waits out its back-off after this.
    #[schema(value_type = String, format = DateTime)]
    pub queued_at: Timestamp,
    /// Null until it is known to have started. `timing` says how exact it is.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    /// Null until it has ended. `timing` says how exact it is.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    /// Whether its executor's times are `reported` or `polled`, once it has been launched.
    #[schema(value_type = Option<String>)]
    pub timing: Option<Timing>,
    /// The node that launched it.
    pub node: Option<String>,
    /// The executor's name for its execution, once that is known.
    pub handle: Option<String>,
    /// It has ended, and nothing of it is left in its executor.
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
    /// By the clock of the node or the executor that saw it.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The number of the attempt that it happened to.
    pub attempt: u32,
    /// `queued`, `launched`, `started`, `timed out`, `stop requested`, or the status it ended with.
    pub what: String,
    /// The node that launched the attempt, or that took the request to stop it.
    pub node: Option<String>,
    /// For people: why the attempt was queued or how it ended, if there is more to say.
    pub why: Option<String>,
}

/// A page of a listing, or the jobs that a backfill submitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobList {
    /// Newest first.
    pub jobs: Vec<JobView>,
    /// The `before` of the next page, if there is one.
    #[schema(value_type = Option<u64>)]
    pub next: Option<JobId>,
}

/// Which jobs to list. Those that have a parent are never listed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// One status, or several with commas between them.
    pub status: Option<String>,
    /// Only the jobs that were made from this template.
    pub template: Option<String>,
    /// Only the jobs that were made from this schedule.
    pub schedule: Option<String>,
    /// Only the jobs with a smaller id: the `next` of the last page.
    #[param(value_type = Option<u64>)]
    pub before: Option<JobId>,
    /// From 1 to 1,000; 50 unless given.
    pub limit: Option<u32>,
}

impl ListQuery {
    /// The most jobs that one page can be asked for.
    pub const LIMIT_MAX: u32 = 1000;
}

/// How long to wait for a job before showing it, and which of its children to show.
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

/// Progress that a running attempt commits for itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckpointRequest {
    /// One more than the attempt has committed, so that a late repeat cannot replace a newer one.
    pub number: u64,
    /// At most 64 KiB. An attempt that goes on from here has it in `JOBPROOF_CHECKPOINT`.
    pub value: String,
}

/// How far an attempt has committed, and whether it should go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckpointAnswer {
    /// That of the attempt's last checkpoint, or 0.
    pub number: u64,
    /// The attempt has been told to end.
    pub stopping: bool,
}

/// How to stop a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StopRequest {
    /// Gives up on the execution: the attempt is `lost`, and is still stopped if it can be reached.
    #[serde(default)]
    pub force: bool,
}

/// What a stop did. The job may take a while longer to end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StopAnswer {
    /// `accepted`, `already-stopping` or `already-ended`.
    #[schema(value_type = String)]
    pub result: StopResult,
    /// As it was once the request was durable.
    pub job: JobView,
}

/// Adds an attempt to a job that failed, was stopped or was lost.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestartRequest {
    /// The number of the job's latest attempt, so that sending this again adds no second one.
    pub after: u32,
    /// Laid over the values of that attempt.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
}

/// Which part of which attempt's log to read.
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

/// A stretch of what one attempt printed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LogPage {
    /// The number of the attempt that printed it.
    pub attempt: u32,
    /// In the order of the log. Empty if there is nothing new.
    pub pieces: Vec<Piece>,
    /// The `from` of the next page.
    pub next: u64,
    /// The attempt has ended, and this is the last page.
    pub complete: bool,
}

/// Bytes that were written to one stream. They need not be whole lines, or whole characters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Piece {
    /// `stdout` or `stderr`.
    pub stream: Stream,
    /// About how many bytes just before this piece were dropped, to keep the log within its size.
    pub dropped: u64,
    /// The bytes, which JSON carries in standard Base64.
    #[serde(with = "in_base64")]
    #[schema(value_type = String, format = Byte)]
    pub base64: Vec<u8>,
}

/// The nodes that have sent a heartbeat within the retention time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeList {
    /// One for each name, in the order of the names.
    pub nodes: Vec<NodeView>,
}

/// The latest incarnation of a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    /// The same at every start of the node.
    pub name: String,
    /// New at every start of the node.
    pub id: String,
    /// False once its heartbeats have been missing for long enough that others give up on it.
    pub live: bool,
    /// Its last heartbeat, by the store's clock.
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Timestamp,
    /// How far its clock is ahead of the store's.
    pub clock_skew_ms: i64,
    /// Where people can reach it, if it says.
    pub address: Option<String>,
    /// Each with its slots.
    pub pools: BTreeMap<String, u32>,
    /// The names of those that it can run jobs with.
    pub executors: Vec<String>,
}

/// Every stored template, in one page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TemplateList {
    /// In the order of their names.
    pub templates: Vec<TemplateView>,
}

/// A stored definition, which gives a job whatever that leaves out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TemplateView {
    /// What a definition gives as its `template` to use this one.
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
