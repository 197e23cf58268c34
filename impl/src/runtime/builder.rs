//! Puts a node together from a store, executors and settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jobproof_model::lifecycle::{Name, NodeId, check_name};
use jobproof_model::protocol::Jobproof;
use smol_str::ToSmolStr;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::Manager;
use super::event_loop::EventLoop;
use super::historian::Historian;
use super::log_copier::LogCopier;
use super::store_threads::StoreThreads;
use super::vitals::Monitor;
use crate::Error;
use crate::credential::Identity;
use crate::executor::handler::{Handler, HandlerResult};
use crate::executor::{Executor, Host};
use crate::link::{Input, Link};
use crate::node::{Config, Node};
use crate::store::{Request, Response, Store};
use crate::{JobContext, Kind, kind};

type Restorer = Box<dyn FnOnce(Manager) -> BoxFuture<'static, HandlerResult> + Send>;

/// The settings of a [`Manager`] that has yet to start.
///
/// ```
/// use std::time::Duration;
///
/// use jobproof_manager::{Manager, store::MemoryStore};
///
/// # #[tokio::main] async fn main() -> Result<(), jobproof_manager::Error> {
/// let manager = Manager::builder(MemoryStore::default())
///     .handler("report", async |_| Ok(()))
///     .pool("reports", 2)
///     .retain(Duration::from_hours(1))
///     .configure(|config| config.name = "reporter".into())
///     .start()
///     .await?;
/// assert!(manager.metrics().await.contains(r#"jobproof_pool_slots{pool="reports"} 2"#));
/// # Ok(()) }
/// ```
#[must_use]
pub struct Builder {
    id: NodeId,
    config: Config,
    store: Box<dyn Store>,
    executors: Vec<Box<dyn Executor>>,
    restorers: Vec<(&'static str, Restorer)>,
    log_bytes_max: u64,
    history: Option<Box<dyn std::io::Write + Send>>,
}

impl Builder {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        let id = NodeId(rand::random());
        Self {
            id,
            config: Config::new(id.to_smolstr()),
            store,
            executors: Vec::new(),
            restorers: Vec::new(),
            log_bytes_max: Host::LOG_BYTES_DEFAULT,
            history: None,
        }
    }

    /// Runs jobs of this kind. Its pool gets 16 slots, unless [`Builder::pool`] sets it.
    pub fn kind<K: Kind>(mut self, kind: K) -> Self {
        let kind = Arc::new(kind);
        let restored = kind.clone();
        self.restorers.push((
            K::NAME,
            Box::new(|manager| async move { restored.restore(&manager).await }.boxed()),
        ));
        self.config.pools.entry(K::POOL.into()).or_insert(Config::DEFAULT_SLOTS);
        self.handler(K::NAME, move |job| kind::handle(kind.clone(), job))
    }

    /// Runs the jobs whose spec names `name` as its executor, by calling `function`.
    pub fn handler<F, R>(self, name: impl Into<Name>, function: F) -> Self
    where
        F: Fn(JobContext) -> R + Send + Sync + 'static,
        R: Future<Output = HandlerResult> + Send + 'static,
    {
        self.executor(Handler::new(name, function))
    }

    /// A handler that need not watch for a stop: it is dropped at its next `await`, with no grace.
    pub fn batchlet<F, R>(self, name: impl Into<Name>, function: F) -> Self
    where
        F: Fn(JobContext) -> R + Send + Sync + 'static,
        R: Future<Output = HandlerResult> + Send + 'static,
    {
        self.handler(name, move |job| {
            let work = function(job.clone());
            async move {
                tokio::select! {
                    biased;
                    result = work => result,
                    stopped = job.stopped() => Err(stopped.into()),
                }
            }
        })
    }

    /// Runs the jobs whose spec names this executor. Two with the same name fail the start.
    pub fn executor(mut self, executor: impl Executor) -> Self {
        self.executors.push(Box::new(executor));
        self
    }

    /// Runs up to `slots` jobs of this pool at once. The pool `default` has 16 unless set here.
    pub fn pool(mut self, name: impl Into<Name>, slots: u32) -> Self {
        self.config.pools.insert(name.into(), slots);
        self
    }

    /// Deletes jobs, and forgets their keys, once they have been clean for this long: 7 days
    /// unless set. Among nodes that share a store, the shortest time wins.
    pub fn retain(mut self, duration: Duration) -> Self {
        self.config.retain = duration;
        self
    }

    /// Keeps about this much of the end of each attempt's log: 16 MiB unless set.
    pub fn log_size(mut self, bytes: u64) -> Self {
        self.log_bytes_max = bytes;
        self
    }

    /// Where people can reach this node, for [`Manager::nodes`] to show.
    pub fn address(mut self, address: impl Into<String>) -> Self {
        self.config.address = Some(address.into());
        self
    }

    /// Writes what this node sees, as lines that `jobproof audit` reads. The node waits for each write.
    pub fn history(mut self, sink: impl std::io::Write + Send + 'static) -> Self {
        self.history = Some(Box::new(sink));
        self
    }

    /// Changes any other setting.
    pub fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }

    /// Starts the node on the current tokio runtime, and returns once it has reached the store.
    pub async fn start(self) -> Result<Manager, Error> {
        let Self { id, mut config, store, executors: unnamed, restorers, log_bytes_max, history } =
            self;
        let (store, identity) = identify(store).await?;
        let (inputs, inbox) = mpsc::unbounded_channel();
        let link = Link(inputs);
        let informer = link.clone();
        let news = Arc::new(move |attempt| informer.tell(Input::ExecutionChanged(attempt)));
        let host = Host { news, requests: link.clone(), store: identity.clone(), log_bytes_max };
        let mut executors = BTreeMap::new();
        for mut executor in unnamed {
            executor.attach(host.clone());
            let profile = executor.profile();
            if executors.insert(profile.name.clone(), Arc::from(executor)).is_some() {
                return Err(Error::Config(format!("two executors are named {:?}", profile.name)));
            }
            config.executors.push(profile);
        }
        check(&config, log_bytes_max)?;

        let span = tracing::info_span!("node", node = %config.name);
        let monitor = Monitor::new();
        let batches = StoreThreads::spawn(store, config.batches_in_flight_max, &link, &monitor)?;
        let historian = history.map(|sink| Historian::new(sink, config.executors.clone()));
        let mut node = Node::new(&Jobproof, id, config.clone());
        node.hold(true);
        let logs = LogCopier::new(link.clone(), log_bytes_max);
        let event_loop = EventLoop::new(node, executors, batches, logs, historian, monitor.clone());
        let task = tokio::spawn(event_loop.run(inbox).instrument(span));
        let manager = Manager::new(id, identity, config, link.clone(), monitor, task);
        manager.reach_store().await?;
        for (name, restore) in restorers {
            let failed =
                |error| Error::Config(format!("the kind {name} could not be restored: {error}"));
            restore(manager.clone()).await.map_err(failed)?;
        }
        link.tell(Input::Release);
        Ok(manager)
    }
}

async fn identify(mut store: Box<dyn Store>) -> Result<(Box<dyn Store>, Identity), Error> {
    let asking = tokio::task::spawn_blocking(move || {
        match store.execute(vec![Request::Identify(Identity::random())])?.responses.pop() {
            Some(Response::Identity(identity)) => Ok((store, identity)),
            other => unreachable!("the store gave its identity as {other:?}"),
        }
    });
    asking.await.unwrap_or(Err(Error::ShutDown))
}

fn check(config: &Config, log_bytes_max: u64) -> Result<(), Error> {
    config.executors.iter().try_for_each(|executor| check_name("executor", &executor.name))?;
    config.pools.keys().try_for_each(|pool| check_name("pool", pool))?;
    let intervals =
        [config.poll_every, config.observe_every, config.patrol_every, config.heartbeat_every];
    let fault = if intervals.contains(&Duration::ZERO) {
        "the poll, observe, patrol and heartbeat intervals must be above zero"
    } else if config.silent_after <= config.heartbeat_every {
        "silent_after must be longer than heartbeat_every"
    } else if config.batch_max == 0 || config.batches_in_flight_max == 0 {
        "batch_max and batches_in_flight_max must be above zero"
    } else if log_bytes_max < 1024 {
        "the log size must be at least 1 KiB"
    } else {
        return Ok(());
    };
    Err(Error::Config(fault.to_owned()))
}
