//! The `local` executor: an async function that runs inside the node.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobproof_model::lifecycle::Values;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{
    AttemptId, CouldNotAsk, Created, Executor, ExecutorKind, Handle, Host, Name, News, Observation,
    Outcome, Profile, Progress, Site, Timing, Work, async_trait,
};
use crate::wall_clock;

/// How long `start` waits for the end, which spares a short job the write that says `running`.
const SHORT_JOB: Duration = Duration::from_millis(5);
const MESSAGE_CHARS_MAX: usize = 2000;

/// `Ok` is a success, even after a stop. An error is a failure, or after a stop, the stop.
pub type HandlerResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// What a handler knows of the attempt that it runs.
#[derive(Clone, Debug)]
pub struct JobContext {
    attempt: AttemptId,
    work: Work,
    stop: CancellationToken,
}

/// The error that a handler returns when it gives up because of a stop or a timeout.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("stopped")]
pub struct Stopped;

impl JobContext {
    pub fn attempt(&self) -> AttemptId {
        self.attempt
    }

    pub fn key(&self) -> &str {
        &self.work.key
    }

    pub fn input(&self) -> &str {
        &self.work.spec.input
    }

    /// The spec's values, with those of any restarts laid over them.
    pub fn values(&self) -> &Values {
        &self.work.values
    }

    /// Completes when the job is told to stop, or times out. A handler that goes on for longer
    /// than the spec's grace period is dropped at its next `await`.
    pub async fn stopped(&self) -> Stopped {
        self.stop.cancelled().await;
        Stopped
    }

    /// An error once the job has been told to stop: for `?` between pieces of work.
    pub fn check_stop(&self) -> Result<(), Stopped> {
        if self.stop.is_cancelled() { Err(Stopped) } else { Ok(()) }
    }
}

type Function = Arc<dyn Fn(JobContext) -> BoxFuture<'static, HandlerResult> + Send + Sync>;

/// Runs one function, as tokio tasks. Dropping it drops them.
pub struct Handler {
    name: Name,
    function: Function,
    news: Option<News>,
    table: Mutex<Table>,
}

type Table = FxHashMap<Handle, Entry>;

struct Entry {
    context: JobContext,
    seen: watch::Sender<Observation>,
    task: Option<AbortOnDropHandle<()>>,
}

impl Handler {
    pub fn new<F, R>(name: impl Into<Name>, function: F) -> Self
    where
        F: Fn(JobContext) -> R + Send + Sync + 'static,
        R: Future<Output = HandlerResult> + Send + 'static,
    {
        let function: Function = Arc::new(move |context| function(context).boxed());
        Self { name: name.into(), function, news: None, table: Mutex::default() }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().expect("no user code runs under this lock")
    }

    fn spawn(&self, entry: &mut Entry) {
        let (function, news) = (self.function.clone(), self.news.clone());
        let (context, seen) = (entry.context.clone(), entry.seen.clone());
        let started_at = Some(wall_clock());
        seen.send_replace(Observation {
            progress: Progress::Running,
            started_at,
            finished_at: None,
        });
        entry.task = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let attempt = context.attempt;
            let progress = run(function, context).await;
            seen.send_replace(Observation {
                progress,
                started_at,
                finished_at: Some(wall_clock()),
            });
            news.inspect(|news| news(attempt));
        })));
    }
}

async fn run(function: Function, context: JobContext) -> Progress {
    let (stop, grace) = (context.stop.clone(), context.work.spec.grace);
    let work = AssertUnwindSafe(async { function(context).await }).catch_unwind();
    let out_of_grace = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    let message = tokio::select! {
        biased;
        result = work => match result {
            Ok(Ok(())) => return Progress::ended(Outcome::Succeeded),
            Ok(Err(error)) if error.is::<Stopped>() => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(panic) => {
                let words = panic.downcast_ref::<String>().map(String::as_str);
                let words = words.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                Some(format!("the handler panicked: {words}"))
            }
        },
        () = out_of_grace => Some("dropped after its grace period".to_owned()),
    };
    let outcome = if stop.is_cancelled() { Outcome::Stopped } else { Outcome::Failed };
    let message = message.map(|words| words.chars().take(MESSAGE_CHARS_MAX).collect());
    Progress::Ended { outcome, exit_code: None, message }
}

#[async_trait]
impl Executor for Handler {
    fn profile(&self) -> Profile {
        Profile::new(self.name.clone(), ExecutorKind::Local, Site::Node, Timing::Reported)
    }

    fn attach(&mut self, host: Host) {
        self.news = Some(host.news);
    }

    async fn prepare(&self, attempt: AttemptId, work: Work) -> Result<Created, CouldNotAsk> {
        let context = JobContext { attempt, work, stop: CancellationToken::new() };
        let entry =
            Entry { context, seen: watch::Sender::new(Progress::Pending.into()), task: None };
        // Not a counter: two nodes that race for an attempt must not have the same handle.
        let handle = Handle(format_smolstr!("{:016x}", rand::random::<u64>()));
        self.table().insert(handle.clone(), entry);
        Ok(Created::Execution(handle))
    }

    async fn start(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        let seen = self.table().get_mut(handle).map(|entry| {
            if entry.seen.borrow().progress == Progress::Pending {
                self.spawn(entry);
            }
            entry.seen.subscribe()
        });
        if let Some(mut seen) = seen {
            let end = seen.wait_for(|seen| seen.progress.is_over());
            let _ = tokio::time::timeout(SHORT_JOB, end).await;
        }
        self.observe(handle).await
    }

    async fn list(&self) -> Result<Vec<(AttemptId, Handle)>, CouldNotAsk> {
        let listed = |(handle, entry): (&Handle, &Entry)| (entry.context.attempt, handle.clone());
        Ok(self.table().iter().map(listed).collect())
    }

    async fn observe(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        let seen = self.table().get(handle).map(|entry| entry.seen.borrow().clone());
        Ok(seen.unwrap_or(Progress::Missing.into()))
    }

    async fn stop(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        if let Some(entry) = self.table().get(handle) {
            entry.context.stop.cancel();
            if entry.task.is_none() {
                entry.seen.send_replace(Progress::ended(Outcome::Stopped).into());
            }
        }
        self.observe(handle).await
    }

    async fn discard(&self, handle: &Handle) -> Result<(), CouldNotAsk> {
        let entry = self.table().remove(handle);
        if let Some(Entry { context, task: Some(task), .. }) = entry {
            context.stop.cancel();
            task.abort();
            let _ = task.await;
        }
        Ok(())
    }
}
