//! What a handler knows of its attempt, and what it can do for it.

use std::sync::{Arc, OnceLock};

use jobproof_model::lifecycle::{
    AttemptId, Checkpoint, Counts, InvalidSpec, Job, Name, Partition, Spec, Values,
};
use jobproof_model::protocol::Task;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::Work;
use crate::Error;
use crate::link::Link;
use crate::store::StoreError;

/// What a handler knows of the attempt that it runs.
///
/// ```
/// use jobproof_manager::{Manager, Spec, Status, store::MemoryStore};
///
/// # #[tokio::main] async fn main() -> Result<(), jobproof_manager::Error> {
/// let manager = Manager::builder(MemoryStore::default())
///     .handler("count", async |job| {
///         let first: u32 = job.resume_point().unwrap_or("0").parse()?;
///         for number in first..3 {
///             job.check_stop()?;
///             job.checkpoint((number + 1).to_string()).await?;
///             if job.key() == "flaky" && job.attempt().number == 1 {
///                 return Err("the first attempt fails after one number".into());
///             }
///         }
///         Ok(())
///     })
///     .start()
///     .await?;
/// let job = manager.submit_with_key("flaky", Spec::new("count", "")).await?;
/// let failed = manager.wait(job.id).await?;
/// manager.restart(failed.latest_id()).await?;
/// let job = manager.wait(job.id).await?;
/// assert_eq!(job.status(), Status::Succeeded);
/// assert_eq!(job.checkpoint_of(2).map(|last| last.number), Some(2));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct JobContext(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    attempt: AttemptId,
    pub(crate) work: Work,
    pub(super) stop: CancellationToken,
    /// What the attempt leaves for its result to carry.
    pub(crate) state: OnceLock<Name>,
    link: Link,
    /// The number of the last checkpoint, and the next if its caller has stopped waiting for it.
    saved: Mutex<(u64, Option<Checkpoint>)>,
}

/// The error that a handler returns when it gives up because of a stop or a timeout.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("stopped")]
pub struct Stopped;

impl JobContext {
    pub(super) fn new(attempt: AttemptId, work: Work, link: Link) -> Self {
        Self(Arc::new(Shared {
            attempt,
            work,
            stop: CancellationToken::new(),
            state: OnceLock::new(),
            link,
            saved: Mutex::default(),
        }))
    }

    /// The job's id, and this attempt's number.
    pub fn attempt(&self) -> AttemptId {
        self.0.attempt
    }

    /// The job's key. It is the same in every attempt, so it can make a repeated effect harmless.
    pub fn key(&self) -> &str {
        &self.0.work.key
    }

    /// The spec's input, exactly as it was submitted.
    pub fn input(&self) -> &str {
        &self.0.work.spec.input
    }

    /// The input, read as JSON.
    pub fn input_as<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.input())
    }

    /// Which partition of its step this is. A job with no partitions is the only one.
    pub fn partition(&self) -> Partition {
        self.0
            .work
            .spec
            .place
            .and_then(|place| place.partition)
            .unwrap_or(Partition { index: 0, of: 1 })
    }

    /// The last checkpoint of an earlier attempt, if this one is to go on from there.
    pub fn resume_point(&self) -> Option<&str> {
        self.0.work.checkpoint.as_deref()
    }

    /// Commits the attempt's progress, riding out failures of the store. It commits under a stop
    /// too. It is refused once the attempt has been given up on.
    pub async fn checkpoint(&self, value: impl Into<String>) -> Result<(), Error> {
        self.save(Some(value.into()), None).await
    }

    /// For the driver of an application: submits its job with this name, claims it if it is
    /// suspended, or returns it as it ended. It rides out failures of the store.
    pub async fn submit(&self, name: impl Into<Name>, spec: Spec) -> Result<Job, Error> {
        let spec = Arc::new(Spec { name: Some(name.into()), ..spec });
        loop {
            match self.0.link.enlist(self.0.attempt, spec.clone()).await {
                Err(Error::Store(StoreError::Failed(_))) => {}
                job => return job,
            }
        }
    }

    /// Like [`JobContext::submit`], and then waits until the job has ended, however it does.
    pub async fn run(&self, name: impl Into<Name>, spec: Spec) -> Result<Job, Error> {
        let id = self.submit(name, spec).await?.id;
        self.0.link.watch(id, || self.0.link.job(id), Job::has_ended).await
    }

    pub(crate) async fn save(
        &self,
        value: Option<String>,
        counts: Option<Counts>,
    ) -> Result<(), Error> {
        if !value.as_deref().is_none_or(Checkpoint::can_hold) {
            return Err(InvalidSpec::BadCheckpoint.into());
        }
        let mut saved = self.0.saved.lock().await;
        self.finish_saving(&mut saved).await?;
        saved.1 =
            Some(Checkpoint { attempt: self.0.attempt.number, number: saved.0 + 1, value, counts });
        self.finish_saving(&mut saved).await
    }

    async fn finish_saving(
        &self,
        (last, next): &mut (u64, Option<Checkpoint>),
    ) -> Result<(), Error> {
        while let Some(checkpoint) = next.clone() {
            match self.0.link.request(Task::Checkpoint(self.0.attempt.job, checkpoint)).await {
                Ok(_) => (*last, *next) = (*last + 1, None),
                Err(Error::Store(StoreError::Failed(_))) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The spec's values, with those of any restarts laid over them.
    pub fn values(&self) -> &Values {
        &self.0.work.values
    }

    /// Completes when the job is told to stop, or times out. A handler that goes on for longer
    /// than the spec's grace period is dropped at its next `await`.
    pub async fn stopped(&self) -> Stopped {
        self.0.stop.cancelled().await;
        Stopped
    }

    /// An error once the job has been told to stop: for `?` between pieces of work.
    pub fn check_stop(&self) -> Result<(), Stopped> {
        if self.0.stop.is_cancelled() { Err(Stopped) } else { Ok(()) }
    }
}
