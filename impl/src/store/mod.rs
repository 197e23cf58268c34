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
    Schedules { after: Name, limit: u32 },
    /// Answered by [`Response::Skips`], with the schedule's latest first.
    Skips { schedule: Name, limit: u32 },
    /// Answered by [`Response::Backlogs`]. It takes time in proportion to the jobs that it counts.
    Backlogs,
    /// Answered by [`Response::Page`].
    List(Listing),
    /// Does nothing if the log reaches past the chunk's offset, or the job is gone. Chunks that end
    /// before the last `keep` bytes are dropped. Answered by [`Response::LogEnd`].
    AppendLog { attempt: AttemptId, chunk: Chunk, keep: u64 },
    /// Answered by [`Response::Log`], with the first chunks that end after the offset.
    ReadLog { attempt: AttemptId, from: u64 },
    /// Answered by [`Response::Templates`]: the one with this name, or all.
    Templates(Option<Name>),
    /// Answered by [`Response::TemplateChanged`].
    ChangeTemplate(Name, TemplateChange),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Reply(Reply),
    Jobs(Vec<Job>),
    /// In the order of their ids.
    Nodes(Vec<NodeRecord>),
    Identity(Identity),
    /// By due time, and then by name.
    Due(Vec<(Timestamp, Name)>),
    Schedules(Vec<Schedule>),
    Skips(Vec<Skip>),
    /// In the order of their lanes.
    Backlogs(Vec<Backlog>),
    Page(Page),
    LogEnd(u64),
    Log(Vec<Chunk>),
    /// Each name with its text, in the order of the names.
    Templates(Vec<(Name, String)>),
    TemplateChanged(Result<(), TemplateRefusal>),
    /// The request met a record that cannot be read, and changed nothing.
    Damaged(StoreError),
}

/// The answers to a batch, and the store's time when it ran.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executed {
    pub now: Timestamp,
    pub responses: Vec<Response>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scan {
    /// The jobs in a lane that have been due for at least `age`, by due time and then by id.
    Lane { lane: Lane, age: Duration, after: Option<(Timestamp, JobId)>, share: Share, limit: u32 },
    /// The jobs that some node has to watch, by id.
    Watched { after: JobId, limit: u32 },
}

/// The jobs that are due, and wait for a slot, in one lane. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub lane: Lane,
    pub jobs: u64,
    pub oldest_due: Timestamp,
}

/// Jobs that have no parent, for a person to read, newest first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// Empty for any.
    pub statuses: Vec<Status>,
    pub source: Option<Name>,
    pub before: Option<JobId>,
    /// A page of large jobs may be shorter.
    pub limit: u32,
}

impl Default for Listing {
    fn default() -> Self {
        Self { statuses: Vec::new(), source: None, before: None, limit: 50 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    pub jobs: Vec<Job>,
    /// The [`Listing::before`] of the next page, if there is one.
    pub next: Option<JobId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TemplateChange {
    /// Adding the same text again changes nothing.
    Add(String),
    Update(String),
    Drop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateRefusal {
    #[error("there is no such template")]
    Unknown,
    #[error("a different template has this name; update it, or use another name")]
    Exists,
    #[error("job {0} was made from this template and has not ended; stop it or wait for it first")]
    InUse(JobId),
}

/// The jobs whose id is `index` modulo `of`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub index: u32,
    pub of: u32,
}

impl Share {
    pub const ALL: Self = Self { index: 0, of: 1 };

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
    pub node: NodeId,
    pub name: Name,
    /// Kept for people to read.
    pub about: Name,
    pub live_for: Duration,
    /// Nodes that have been silent for this long are forgotten, and so are skips that are as old.
    pub forget_after: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRecord {
    pub id: NodeId,
    pub name: Name,
    pub about: Name,
    pub seen_at: Timestamp,
    /// From this time on the node is silent.
    pub live_until: Timestamp,
}

/// A failure of the store, in words that name the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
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
