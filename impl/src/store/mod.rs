//! The port to the store: version-checked commits, a few indexed scans, heartbeats and a hint.
//! Logs and templates ride along, and no guarantee depends on them.

mod bell;
mod catalogue;
mod columns;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;
mod tables;

use std::sync::Arc;
use std::time::Duration;

pub use bell::Bell;
use jobproof_model::lifecycle::{
    AttemptId, Job, JobId, Name, NodeId, Schedule, Skip, Status, Timestamp,
};
use jobproof_model::protocol::{Lane, Reply, StoreCall, Write};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use sqlite::SqliteStore;

use crate::credential::Identity;
use crate::log::Chunk;

/// Where jobs are kept. A store is linearizable, and keeps whatever it has acknowledged.
pub trait Store: Send + 'static {
    /// Answers the requests in order, each seeing the ones before it, and returns once all their
    /// writes are durable. One commit's conflict does not fail its neighbours.
    ///
    /// After an error, any of the commits may have been applied, or may yet be.
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed, StoreError>;

    /// Whether another connection may have written since the last call. This only shortens waits.
    fn has_changed(&mut self) -> bool;

    /// Blocks until the bell rings, for `time` at most. A store that is told of others' writes
    /// returns on those too.
    fn idle(&mut self, bell: &Bell, time: Duration) {
        bell.wait(time);
    }

    /// A second connection, if two batches at once would take less time than one after the other.
    fn another(&self) -> Option<Box<dyn Store>> {
        None
    }
}

impl Store for Box<dyn Store> {
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed, StoreError> {
        (**self).execute(batch)
    }

    fn has_changed(&mut self) -> bool {
        (**self).has_changed()
    }

    fn idle(&mut self, bell: &Bell, time: Duration) {
        (**self).idle(bell, time);
    }

    fn another(&self) -> Option<Box<dyn Store>> {
        (**self).another()
    }
}

/// What a store reads its time from.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// One item of a batch. Any may be answered by [`Response::Damaged`] instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Answered by [`Response::Reply`].
    Call(StoreCall),
    /// Answered by [`Response::Jobs`].
    Scan(Scan),
    /// Answered by [`Response::Nodes`], with the nodes that are live.
    Heartbeat(Heartbeat),
    /// Answered by [`Response::Nodes`], with all that have not been forgotten.
    Nodes,
    /// Gives the store this identity, unless it has one. Answered by [`Response::Identity`].
    Identify(Identity),

    /// The schedules that are due within this time, or are overdue. Answered by [`Response::Due`].
    Window(Duration),
    /// Answered by [`Response::Schedules`], with those whose names follow this one, in order.
    Schedules {
        /// Not included. Empty to begin with the first.
        after: Name,
        /// The most schedules to return.
        limit: u32,
    },
    /// Answered by [`Response::Skips`], with the schedule's latest first.
    Skips {
        /// Its name. One that is unknown has no skips.
        schedule: Name,
        /// The most skips to return.
        limit: u32,
    },
    /// Answered by [`Response::Backlogs`]. It takes time in proportion to the jobs that it counts.
    Backlogs,
    /// Answered by [`Response::Page`].
    List(Listing),
    /// Does nothing if the log reaches past the chunk's offset, or the job is gone. Chunks that end
    /// before the last `keep` bytes are dropped. Answered by [`Response::LogEnd`].
    AppendLog {
        /// Whose log it is.
        attempt: AttemptId,
        /// At the offset that its executor gave it.
        chunk: Chunk,
        /// In bytes.
        keep: u64,
    },
    /// Answered by [`Response::Log`], with the first chunks that end after the offset.
    ReadLog {
        /// Whose log it is.
        attempt: AttemptId,
        /// The offset, in bytes.
        from: u64,
    },
    /// Answered by [`Response::Templates`]: the one with this name, or all.
    Templates(Option<Name>),
    /// Answered by [`Response::TemplateChanged`].
    ChangeTemplate(Name, TemplateChange),
}

/// The answer to one [`Request`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// For the protocol machine that made the call.
    Reply(Reply),
    /// In the order that the [`Scan`] names.
    Jobs(Vec<Job>),
    /// In the order of their ids.
    Nodes(Vec<NodeRecord>),
    /// The one that the store has now, which is the first that it was given.
    Identity(Identity),
    /// By due time, and then by name.
    Due(Vec<(Timestamp, Name)>),
    /// In the order of their names.
    Schedules(Vec<Schedule>),
    /// Latest first.
    Skips(Vec<Skip>),
    /// In the order of their lanes.
    Backlogs(Vec<Backlog>),
    /// The jobs that match a [`Listing`].
    Page(Page),
    /// The offset at which the stored log now ends.
    LogEnd(u64),
    /// In order, up to about [`Chunk::BYTES_MAX`]. Empty if there is nothing after the offset.
    Log(Vec<Chunk>),
    /// Each name with its text, in the order of the names.
    Templates(Vec<(Name, String)>),
    /// After a refusal, nothing was changed.
    TemplateChanged(Result<(), TemplateRefusal>),
    /// The request met a record that cannot be read, and changed nothing.
    Damaged(StoreError),
}

/// The answers to a batch, and the store's time when it ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executed {
    /// By the store's clock, which is the one that due times are compared with.
    pub now: Timestamp,
    /// One for each request, in the same order.
    pub responses: Vec<Response>,
}

/// A read of one page of an index of jobs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scan {
    /// The jobs in a lane that have been due for at least `age`, by due time and then by id.
    Lane {
        /// The one to read.
        lane: Lane,
        /// By the store's clock. Zero for all that are due.
        age: Duration,
        /// The due time and id of the last page's last job, or `None` for the first page.
        after: Option<(Timestamp, JobId)>,
        /// Leaves out the jobs of other shares.
        share: Share,
        /// The most jobs to return.
        limit: u32,
    },
    /// The jobs that some node has to watch, by id.
    Watched {
        /// Not included.
        after: JobId,
        /// The most jobs to return.
        limit: u32,
    },
}

/// The jobs that are due, and wait for a slot, in one lane. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backlog {
    /// Names the executor and the pool that they wait for.
    pub lane: Lane,
    /// How many there are.
    pub jobs: u64,
    /// When the one that has waited longest fell due, by the store's clock.
    pub oldest_due: Timestamp,
}

/// Jobs that have no parent, for a person to read, newest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// Empty for any.
    pub statuses: Vec<Status>,
    /// Only the jobs whose spec has this source, such as a template or a schedule.
    pub source: Option<Name>,
    /// Only the jobs with a smaller id.
    pub before: Option<JobId>,
    /// A page of large jobs may be shorter.
    pub limit: u32,
}

impl Default for Listing {
    fn default() -> Self {
        Self { statuses: Vec::new(), source: None, before: None, limit: 50 }
    }
}

/// The answer to a [`Listing`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// Newest first.
    pub jobs: Vec<Job>,
    /// The [`Listing::before`] of the next page, if there is one.
    pub next: Option<JobId>,
}

/// What to do with a template. The store does not look inside its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TemplateChange {
    /// Adding the same text again changes nothing.
    Add(String),
    /// Replaces the text of one that exists.
    Update(String),
    /// Refused while a job that was made from it has not ended.
    Drop,
}

/// Why a template could not be read or changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateRefusal {
    /// No template has this name.
    #[error("there is no such template")]
    Unknown,
    /// An add found a different text under this name.
    #[error("a different template has this name; update it, or use another name")]
    Exists,
    /// A drop found this live job, which was made from it.
    #[error("job {0} was made from this template and has not ended; stop it or wait for it first")]
    InUse(JobId),
}

/// The jobs whose id is `index` modulo `of`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// From 0, and below `of`.
    pub index: u32,
    /// How many shares there are. Never zero.
    pub of: u32,
}

impl Share {
    /// The only share of one, which has every job.
    pub const ALL: Self = Self { index: 0, of: 1 };

    /// Whether `number`, such as a job's id, falls to this share.
    pub fn has(self, number: u64) -> bool {
        number % u64::from(self.of) == u64::from(self.index)
    }
}

/// Says that a node is live. Its first also says that any other incarnation with its name is not.
///
/// Silence counts only while some node's heartbeats arrive. Otherwise the first node to come
/// through an outage of the store, or a jump of its clock, would give up on all the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// The incarnation that sends it.
    pub node: NodeId,
    /// The same for every incarnation of the node.
    pub name: Name,
    /// Kept for people to read.
    pub about: Name,
    /// How long the node counts as live if no other heartbeat follows.
    pub live_for: Duration,
    /// Nodes that have been silent for this long are forgotten, and so are skips that are as old.
    pub forget_after: Duration,
}

/// What a store keeps of one incarnation's last [`Heartbeat`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRecord {
    /// New at every start of the node.
    pub id: NodeId,
    /// The same for every incarnation of the node.
    pub name: Name,
    /// As the heartbeat gave it. The store does not look inside.
    pub about: Name,
    /// When the heartbeat arrived, by the store's clock.
    pub seen_at: Timestamp,
    /// From this time on the node is silent.
    pub live_until: Timestamp,
}

/// A failure of the store, in words that name the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// No answer came, so any write that was asked for may have been applied, or may yet be.
    #[error("{0}")]
    Failed(String),
    /// This costs only the record itself: scans pass over it, and its batch goes on.
    #[error("the record of {0} cannot be read: {1}")]
    Damaged(String, String),
}

fn newer_format(found: i32, known: i32) -> String {
    format!(
        "it has format {found}, and this version of jobproof reads format {known}; upgrade jobproof"
    )
}

impl Request {
    /// Where it goes in a batch. The requests of a batch are concurrent, so any order is right,
    /// and in this one a store can make its writes together, and the reads see them.
    pub(crate) fn turn(&self) -> u8 {
        match self {
            Self::Call(StoreCall::Commit(commit)) => match commit.writes.first() {
                Some(Write::Checkpoint(..)) => 2,
                Some(Write::Delete(..)) => 3,
                _ => 1,
            },
            Self::AppendLog { .. } => 4,
            _ if self.writes() => 0,
            Self::Call(StoreCall::Read(_)) => 5,
            _ => 6,
        }
    }

    pub(crate) fn inserts(&self) -> bool {
        matches!(self, Self::Call(StoreCall::Commit(commit))
            if commit.writes.iter().any(|write| matches!(write, Write::Insert(_))))
    }

    /// How much of users' inputs and logs it carries.
    pub(crate) fn bytes(&self) -> usize {
        let inserted = |write: &Write| match write {
            Write::Insert(job) => job.spec.input_bytes(),
            _ => 0,
        };
        match self {
            Self::Call(StoreCall::Commit(commit)) => commit.writes.iter().map(inserted).sum(),
            Self::AppendLog { chunk, .. } => chunk.as_bytes().len(),
            _ => 0,
        }
    }

    /// Whether a batch that holds it has something to commit.
    pub fn writes(&self) -> bool {
        matches!(
            self,
            Self::Call(StoreCall::Commit(_))
                | Self::Heartbeat(_)
                | Self::Identify(_)
                | Self::AppendLog { .. }
                | Self::ChangeTemplate(..)
        )
    }
}
