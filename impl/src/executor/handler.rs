//! The `local` executor: an async function that runs inside the node.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;
use tokio::sync::SetOnce;
use tokio_util::task::AbortOnDropHandle;

use super::context::{JobContext, Stopped};
use super::{
    AttemptId, CouldNotAsk, Created, Executor, ExecutorKind, Handle, Host, Name, Observation,
    Outcome, Profile, Progress, Site, Timing, Work, async_trait,
};
use crate::{Timestamp, wall_clock};

/// How long `start` waits for the end, which spares a short job the write that says `running`.
const SHORT_JOB: Duration = Duration::from_millis(5);
const MESSAGE_CHARS_MAX: usize = 2000;

/// `Ok` is a success, even after a stop. An error is a failure, or after a stop, the stop.
pub type HandlerResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

type Function = Arc<dyn Fn(JobContext) -> BoxFuture<'static, HandlerResult> + Send + Sync>;

/// Runs one function, as tokio tasks. Dropping it drops them.
pub struct Handler {
    name: Name,
    function: Function,
    host: Host,
    table: Mutex<Table>,
}

type Table = FxHashMap<Handle, Entry>;

struct Entry {
    context: JobContext,
    started_at: Option<Timestamp>,
    end: Arc<SetOnce<Observation>>,
    task: Option<AbortOnDropHandle<()>>,
}

impl Entry {
    fn observe(&self) -> Observation {
        let progress = if self.task.is_some() { Progress::Running } else { Progress::Pending };
        let live = || Observation { progress, started_at: self.started_at, finished_at: None };
        self.end.get().cloned().unwrap_or_else(live)
    }
}

impl Handler {
    /// Calls `function` for each attempt of the jobs whose spec names `name` as its executor.
    pub fn new<F, R>(name: impl Into<Name>, function: F) -> Self
    where
        F: Fn(JobContext) -> R + Send + Sync + 'static,
        R: Future<Output = HandlerResult> + Send + 'static,
    {
        let function: Function = Arc::new(move |context| function(context).boxed());
        Self { name: name.into(), function, host: Host::detached(), table: Mutex::default() }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().expect("no user code runs under this lock")
    }

    fn spawn(&self, entry: &mut Entry) {
        let (function, news) = (self.function.clone(), self.host.news.clone());
        let (context, end) = (entry.context.clone(), entry.end.clone());
        let started_at = Some(wall_clock());
        entry.started_at = started_at;
        entry.task = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let progress = run(function, &context).await;
            let _ = end.set(Observation { progress, started_at, finished_at: Some(wall_clock()) });
            news(context.attempt());
        })));
    }
}

async fn run(function: Function, context: &JobContext) -> Progress {
    let (stop, grace) = (&context.0.stop, context.0.work.spec.grace);
    let ended = |outcome, message| Progress::Ended {
        outcome,
        exit_code: None,
        message,
        signal: None,
        state: context.0.state.get().cloned(),
    };
    let work = AssertUnwindSafe(async { function(context.clone()).await }).catch_unwind();
    let out_of_grace = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    let message = tokio::select! {
        biased;
        result = work => match result {
            Ok(Ok(())) => return ended(Outcome::Succeeded, None),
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
    ended(outcome, message)
}

#[async_trait]
impl Executor for Handler {
    fn profile(&self) -> Profile {
        Profile::new(self.name.clone(), ExecutorKind::Local, Site::Node, Timing::Reported)
    }

    fn attach(&mut self, host: Host) {
        self.host = host;
    }

    async fn prepare(&self, attempt: AttemptId, work: Work) -> Result<Created, CouldNotAsk> {
        let context = JobContext::new(attempt, work, self.host.requests.clone());
        let entry = Entry { context, started_at: None, end: Arc::default(), task: None };
        // Not a counter: two nodes that race for an attempt must not have the same handle.
        let handle = Handle(format_smolstr!("{:016x}", rand::random::<u64>()));
        self.table().insert(handle.clone(), entry);
        Ok(Created::Execution(handle))
    }

    async fn start(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        let end = self.table().get_mut(handle).map(|entry| {
            if entry.task.is_none() && !entry.end.initialized() {
                self.spawn(entry);
            }
            entry.end.clone()
        });
        if let Some(end) = end {
            let _ = tokio::time::timeout(SHORT_JOB, end.wait()).await;
        }
        self.observe(handle).await
    }

    async fn list(&self) -> Result<Vec<(AttemptId, Handle)>, CouldNotAsk> {
        let listed = |(handle, entry): (&Handle, &Entry)| (entry.context.attempt(), handle.clone());
        Ok(self.table().iter().map(listed).collect())
    }

    async fn observe(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        Ok(self.table().get(handle).map_or(Progress::Missing.into(), Entry::observe))
    }

    async fn stop(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        if let Some(entry) = self.table().get(handle) {
            entry.context.0.stop.cancel();
            if entry.task.is_none() {
                let _ = entry.end.set(Progress::ended(Outcome::Stopped).into());
            }
        }
        self.observe(handle).await
    }

    async fn discard(&self, handle: &Handle) -> Result<(), CouldNotAsk> {
        let entry = self.table().remove(handle);
        if let Some(Entry { context, task: Some(task), end, .. }) = entry {
            context.0.stop.cancel();
            if !end.initialized() {
                task.abort();
                let _ = task.await;
            }
        }
        Ok(())
    }
}
