//! The port to whatever runs jobs.

pub mod batch_system;
pub(crate) mod context;
pub mod handler;
#[cfg(feature = "kubernetes")]
pub mod kubernetes;
#[cfg(target_os = "linux")]
pub mod process;
pub mod suite;

use std::sync::Arc;

pub use async_trait::async_trait;
use jobproof_model::lifecycle::Plan;
pub use jobproof_model::lifecycle::{AttemptId, ExecutorKind, Handle, Name, Outcome, Site, Timing};
use jobproof_model::protocol::{ExecutorCall, Operation, Reply};
pub use jobproof_model::protocol::{Observation, Profile, Progress, Work};

use crate::credential::Identity;
use crate::link::Link;
use crate::log::Chunk;

/// The executor gave no answer. The call may have taken effect, or may yet.
pub type CouldNotAsk = Box<dyn std::error::Error + Send + Sync>;

/// The answer to a prepare or a submit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Created {
    /// It was made, and later calls name it by this handle.
    Execution(Handle),
    /// Definitely not run, for this reason. When in doubt, return an error instead.
    Refused(String),
}

/// Tells the node that an attempt's execution has started, printed or ended. This only shortens
/// waits.
pub type News = Arc<dyn Fn(AttemptId) + Send + Sync>;

/// What an executor is told of the node that has it.
#[derive(Clone)]
pub struct Host {
    /// To be called when an execution starts, prints or ends.
    pub news: News,
    /// For an execution that lives in the node.
    pub(crate) requests: Link,
    /// Marks executions as this store's, and signs their credentials.
    pub store: Identity,
    /// How much of the end of an attempt's log is kept.
    pub log_bytes_max: u64,
}

impl Host {
    /// 16 MiB for each attempt.
    pub const LOG_BYTES_DEFAULT: u64 = 16 << 20;

    /// A host for tests, which has a store of its own and ignores news.
    pub fn detached() -> Self {
        Self {
            news: Arc::new(drop),
            requests: Link::nowhere(),
            store: Identity::random(),
            log_bytes_max: Self::LOG_BYTES_DEFAULT,
        }
    }

    /// What an attempt is called in a system that other stores may use too. It suits a DNS label.
    pub fn name_of(&self, attempt: AttemptId) -> String {
        format!("jp-{}-{}-{}", self.store.name(), attempt.job, attempt.number)
    }

    /// The variables that tell a program which attempt it is.
    pub fn job_environment(&self, attempt: AttemptId, work: &Work) -> Vec<(String, String)> {
        let place = work.spec.place;
        let partition = place.and_then(|place| place.partition);
        let variables = [
            ("JOBPROOF_JOB", Some(attempt.job.to_string())),
            ("JOBPROOF_ATTEMPT", Some(attempt.number.to_string())),
            ("JOBPROOF_CREDENTIAL", Some(self.store.credential(attempt))),
            ("JOBPROOF_PARENT", place.map(|place| place.parent.to_string())),
            ("JOBPROOF_PARTITION", partition.map(|partition| partition.index.to_string())),
            ("JOBPROOF_PARTITIONS", partition.map(|partition| partition.of.to_string())),
            ("JOBPROOF_SCHEDULED_AT", work.values.get(Plan::VALUES[0]).cloned()),
            ("JOBPROOF_CHECKPOINT", work.checkpoint.clone()),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }
}

/// Runs executions. Any call may be repeated, and may arrive after any other.
///
/// `held` and `local` executors implement `prepare`, `start` and `list`. One-shot executors
/// implement `submit`, and `find` if they are `findable`.
///
/// Calls share the node's own task, so none may block.
#[async_trait]
pub trait Executor: Send + Sync + 'static {
    /// Its name, kind, site and timing, which must not change once it is attached.
    fn profile(&self) -> Profile;

    /// Called once, before any other call.
    fn attach(&mut self, _host: Host) {}

    /// Makes an execution that runs nothing until it is started.
    async fn prepare(&self, _attempt: AttemptId, _work: Work) -> Result<Created, CouldNotAsk> {
        unsupported("prepare")
    }

    /// Starts the execution, unless it was ever started, stopped or discarded.
    async fn start(&self, _handle: &Handle) -> Result<Observation, CouldNotAsk> {
        unsupported("start")
    }

    /// Every execution of this store that has not been discarded.
    async fn list(&self) -> Result<Vec<(AttemptId, Handle)>, CouldNotAsk> {
        unsupported("list")
    }

    /// Makes an execution that runs. It is called at most once for an attempt.
    async fn submit(&self, _attempt: AttemptId, _work: Work) -> Result<Created, CouldNotAsk> {
        unsupported("submit")
    }

    /// The execution that was submitted for this attempt, if it has arrived.
    async fn find(&self, _attempt: AttemptId) -> Result<Option<Handle>, CouldNotAsk> {
        unsupported("find")
    }

    /// How far the execution has got. One that the executor does not have is `Missing`.
    async fn observe(&self, handle: &Handle) -> Result<Observation, CouldNotAsk>;

    /// Tells the execution to end, and rules out a later start. It need not wait for the end.
    async fn stop(&self, handle: &Handle) -> Result<Observation, CouldNotAsk>;

    /// Ends the execution if it runs, and removes it. One that is missing is discarded already.
    async fn discard(&self, handle: &Handle) -> Result<(), CouldNotAsk>;

    /// The first of the execution's output that is still there at or after offset `from`. The node
    /// copies it to the store, and all of it before it records the result.
    async fn read_log(&self, _handle: &Handle, _from: u64) -> Result<Option<Chunk>, CouldNotAsk> {
        Ok(None)
    }
}

/// Keeps the node's token and the store's password from a program that the node starts.
fn withhold_secrets(command: &mut tokio::process::Command) {
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"JOBPROOF_") || name == "PGPASSWORD" {
            command.env_remove(name);
        }
    }
}

fn unsupported<T>(call: &str) -> Result<T, CouldNotAsk> {
    Err(format!("this executor does not implement `{call}`, which its kind needs").into())
}

/// Performs a call of the protocol.
pub async fn perform(executor: &dyn Executor, call: ExecutorCall) -> Result<Reply, CouldNotAsk> {
    let created = |created| match created {
        Created::Execution(handle) => Reply::Handle(handle),
        Created::Refused(why) => Reply::Refused(why.into()),
    };
    Ok(match call.operation {
        Operation::Prepare(work) => created(executor.prepare(call.attempt, work).await?),
        Operation::Submit(work) => created(executor.submit(call.attempt, work).await?),
        Operation::Find => {
            executor.find(call.attempt).await?.map_or(Reply::NotFound, Reply::Handle)
        }
        Operation::Start(handle) => Reply::Seen(executor.start(&handle).await?),
        Operation::Observe(handle) => Reply::Seen(executor.observe(&handle).await?),
        Operation::Stop(handle) => Reply::Seen(executor.stop(&handle).await?),
        Operation::Discard(handle) => executor.discard(&handle).await.map(|()| Reply::Discarded)?,
    })
}
