//! The handle through which a program submits, stops and watches jobs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jobproof_model::lifecycle::{
    AttemptId, Checkpoint, InvalidSpec, Job, JobId, Name, NodeId, Spec, StopResult, Timestamp,
    Values, check_key,
};
use jobproof_model::protocol::{Answer, Guard, Task};
use smol_str::format_smolstr;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::Builder;
use super::kept::Kept;
use super::overview::Overview;
use super::vitals::Monitor;
use crate::Error;
use crate::credential::Identity;
use crate::definition;
use crate::link::{Input, Link, job_in};
use crate::node::Config;
use crate::store::Store;

/// How many submissions of one bulk are under way at once, so that other work gets its turn.
const BULK_CHUNK: usize = 2048;

/// The longest that the answer to a checkpoint waits for a stop to reach the execution.
const STOP_DELIVERY: Duration = Duration::from_secs(2);

/// A running node. Clones are cheap, and share it.
///
/// Dropping the last clone ends the node as a crash would: its handlers are dropped, and their
/// attempts become `lost`. [`Manager::shutdown`] lets them finish.
///
/// ```
/// use jobproof_manager::{Manager, Spec, Status, StopResult, store::MemoryStore};
///
/// # #[tokio::main] async fn main() -> Result<(), jobproof_manager::Error> {
/// let store = MemoryStore::default();
/// let worker = Manager::builder(store.clone())
///     .handler("endless", async |job| Err(job.stopped().await.into()))
///     .start()
///     .await?;
/// let other = Manager::builder(store).start().await?;
///
/// let job = other.submit(Spec::new("endless", "")).await?;
/// other.wait_until(job.id, |job| job.status() == Status::Running).await?;
/// assert_eq!(other.stop(job.id).await?.0, StopResult::Accepted);
/// assert_eq!(other.wait(job.id).await?.status(), Status::Stopped);
/// worker.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Manager(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    id: NodeId,
    identity: Identity,
    config: Config,
    link: Link,
    monitor: Monitor,
    overview: Kept<Overview>,
    keys_minted: AtomicU64,
    _event_loop: AbortOnDropHandle<()>,
}

impl Manager {
    /// Begins to set up a node on this store. Nothing runs until [`Builder::start`].
    pub fn builder(store: impl Store) -> Builder {
        Builder::new(Box::new(store))
    }

    pub(super) fn new(
        id: NodeId,
        identity: Identity,
        config: Config,
        link: Link,
        monitor: Monitor,
        task: JoinHandle<()>,
    ) -> Self {
        let _event_loop = AbortOnDropHandle::new(task);
        Self(Arc::new(Shared {
            id,
            identity,
            config,
            link,
            monitor,
            overview: Kept::default(),
            keys_minted: AtomicU64::new(0),
            _event_loop,
        }))
    }

    /// Submits a new job, and returns once it is durable. Each call makes another job: to be able
    /// to repeat a call that failed, use [`Manager::submit_with_key`].
    pub async fn submit(&self, spec: Spec) -> Result<Job, Error> {
        self.submit_with_key(self.mint_key(), spec).await
    }

    /// Submits a job, unless one has this key already: that one is returned if its spec is the
    /// same, and otherwise the call is refused.
    pub async fn submit_with_key(
        &self,
        key: impl Into<Name>,
        spec: impl Into<Arc<Spec>>,
    ) -> Result<Job, Error> {
        self.0.link.request(submission(key.into(), spec.into())?).await.map(job_in)
    }

    /// Submits many jobs in few commits, each with its key or with none. Each has a result of its
    /// own, in order.
    pub async fn submit_all(
        &self,
        jobs: impl IntoIterator<Item = (Option<Name>, Spec)>,
    ) -> Vec<Result<Job, Error>> {
        let mut results = Vec::new();
        let mut under_way = std::collections::VecDeque::new();
        let mut jobs = jobs.into_iter().fuse();
        loop {
            under_way.extend(jobs.by_ref().take(BULK_CHUNK - under_way.len()).map(
                |(key, spec)| {
                    submission(key.unwrap_or_else(|| self.mint_key()), spec.into())
                        .map(|task| self.0.link.request(task))
                },
            ));
            match under_way.pop_front() {
                Some(Ok(answer)) => results.push(answer.await.map(job_in)),
                Some(Err(invalid)) => results.push(Err(invalid)),
                None => return results,
            }
        }
    }

    /// Asks the job to stop, whichever node runs it, and returns once the request is durable.
    pub async fn stop(&self, job: JobId) -> Result<(StopResult, Job), Error> {
        self.request_stop(job, false).await
    }

    /// Gives up on the job's execution: the attempt is `lost` at once, and the execution is still
    /// stopped if it can ever be reached.
    pub async fn force_stop(&self, job: JobId) -> Result<(StopResult, Job), Error> {
        self.request_stop(job, true).await
    }

    /// Adds an attempt to a job that failed, was stopped or was lost. `after` is its latest attempt,
    /// [`Job::latest_id`], so that a repeated or concurrent restart adds no second one.
    pub async fn restart(&self, after: AttemptId) -> Result<Job, Error> {
        self.0.link.request(Task::restart(after)).await.map(job_in)
    }

    /// Restarts with these values laid over those of the last attempt.
    pub async fn restart_with(&self, after: AttemptId, overlay: Values) -> Result<Job, Error> {
        let job = self.job(after.job).await?;
        definition::check_overlay(&job.spec, job.values(after.number), &overlay)?;
        self.0.link.request(Task::Restart { after, overlay }).await.map(job_in)
    }

    /// Closes an ended job to restarts.
    pub async fn abandon(&self, job: JobId) -> Result<Job, Error> {
        self.0.link.request(Task::Abandon(job)).await.map(job_in)
    }

    /// Commits a checkpoint for an attempt that runs outside the node. Returns whether that attempt
    /// has been told to end.
    pub async fn checkpoint(&self, id: JobId, checkpoint: Checkpoint) -> Result<bool, Error> {
        if !checkpoint.value.as_deref().is_none_or(Checkpoint::can_hold) {
            return Err(InvalidSpec::BadCheckpoint.into());
        }
        let attempt = AttemptId { job: id, number: checkpoint.attempt };
        self.0.link.request(Task::Checkpoint(id, checkpoint)).await?;
        let job = self.job(id).await?;
        let is_open = Guard::Open(attempt).holds(Some(&job))
            && match job.parent() {
                Some(parent) => Guard::Open(parent).holds(Some(&self.job(parent.job).await?)),
                None => true,
            };
        if !is_open {
            // If it ended on this answer before its executor knew of the stop, it would have failed.
            let (waiter, told) = oneshot::channel();
            self.0.link.tell(Input::AwaitStop(attempt, waiter));
            let _ = tokio::time::timeout(STOP_DELIVERY, told).await;
        }
        Ok(!is_open)
    }

    /// The job as the store has it now.
    pub async fn job(&self, id: JobId) -> Result<Job, Error> {
        self.0.link.job(id).await
    }

    /// Waits until the job has ended, with no retry left to run.
    pub async fn wait(&self, id: JobId) -> Result<Job, Error> {
        self.wait_until(id, Job::has_ended).await
    }

    /// Waits until the job satisfies `condition`, riding out failures of the store. A state that
    /// passes quickly may be missed.
    pub async fn wait_until(
        &self,
        id: JobId,
        condition: impl Fn(&Job) -> bool,
    ) -> Result<Job, Error> {
        self.0.link.watch(id, || self.job(id), condition).await
    }

    /// The attempt that a credential was given to, for as long as that attempt is live.
    pub async fn attempt_with_credential(
        &self,
        credential: &str,
    ) -> Result<Option<AttemptId>, Error> {
        let Some(attempt) = self.0.identity.verify(credential) else { return Ok(None) };
        match self.job(attempt.job).await {
            Ok(job) => Ok((Guard::Live(attempt).holds(Some(&job))).then_some(attempt)),
            Err(Error::Refused(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Launches nothing more, waits for this node's handlers to end, and then ends the node.
    /// Executions outside the node go on, and are adopted by the next node that can reach them.
    pub async fn shutdown(&self) {
        let (drainer, drained) = oneshot::channel();
        self.0.link.tell(Input::Drain(drainer));
        let _ = drained.await;
    }

    pub(super) fn id(&self) -> NodeId {
        self.0.id
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(super) fn monitor(&self) -> &Monitor {
        &self.0.monitor
    }

    pub(super) fn kept_overview(&self) -> &Kept<Overview> {
        &self.0.overview
    }

    /// As this node last estimated it.
    pub(crate) fn store_time(&self) -> Timestamp {
        let skew_micros = (self.0.monitor.clock_skew_seconds.get() * 1e6) as i64;
        Timestamp(crate::wall_clock().0.saturating_sub(skew_micros))
    }

    pub(crate) fn link(&self) -> &Link {
        &self.0.link
    }

    /// Keys of one node sort in the order of their minting, which keeps their index compact.
    pub(super) fn mint_key(&self) -> Name {
        let count = self.0.keys_minted.fetch_add(1, Ordering::Relaxed);
        format_smolstr!("{}-{count:06x}", self.0.id)
    }

    async fn request_stop(&self, job: JobId, force: bool) -> Result<(StopResult, Job), Error> {
        match self.0.link.request(Task::Stop { job, force }).await? {
            Answer::Stop(result, job) => Ok((result, job)),
            other => unreachable!("a stop was answered with {other:?}"),
        }
    }
}

fn submission(key: Name, spec: Arc<Spec>) -> Result<Task, Error> {
    check_key(&key)?;
    spec.check()?;
    Ok(Task::Submit { key, spec })
}
