//! The port to the store: version-checked commits, a few indexed scans, heartbeats and a hint.

mod memory;
mod sqlite;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use jobproof_model::lifecycle::{Job, JobId, Name, NodeId, Timestamp};
use jobproof_model::protocol::{Lane, Reply, StoreCall};
pub use memory::MemoryStore;
pub use sqlite::SqliteStore;

/// Where jobs are kept. A store is linearizable, and keeps whatever it has acknowledged.
pub trait Store: Send + 'static {
    /// Answers the requests in order, each seeing the ones before it, and returns once all their
    /// writes are durable. One commit's conflict does not fail its neighbours.
    ///
    /// After an error, any of the commits may have been applied, or may yet be.
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed, StoreError>;

    /// Whether another connection may have written since the last call. This only shortens waits.
    fn has_changed(&mut self) -> bool;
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
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Reply(Reply),
    Jobs(Vec<Job>),
    /// In the order of their ids.
    Nodes(Vec<NodeRecord>),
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

/// The jobs whose id is `index` modulo `of`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub index: u32,
    pub of: u32,
}

impl Share {
    pub const ALL: Self = Self { index: 0, of: 1 };
}

/// Says that a node is live. Its first also says that any other incarnation with its name is not.
///
/// Silence counts only while some node's heartbeats arrive. Otherwise the first node to come
/// through an outage of the store, or a jump of its clock, would give up on all the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub node: NodeId,
    pub name: Name,
    pub live_for: Duration,
    /// Nodes that have been silent for this long are forgotten.
    pub forget_after: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeRecord {
    pub id: NodeId,
    pub name: Name,
    pub seen_at: Timestamp,
    /// From this time on the node is silent.
    pub live_until: Timestamp,
}

/// A failure of the store, in words that name the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Failed(String),
    /// This costs only the job itself: scans pass over it, and its batch goes on.
    #[error("the record of job {0} cannot be read: {1}")]
    Damaged(JobId, String),
}

impl Request {
    fn writes(&self) -> bool {
        matches!(self, Self::Call(StoreCall::Commit(_)) | Self::Heartbeat(_))
    }
}
