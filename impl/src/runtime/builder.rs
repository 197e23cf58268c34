//! Puts a node together from a store, executors and settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jobproof_model::lifecycle::{Name, NodeId, check_name};
use jobproof_model::protocol::Jobproof;
use smol_str::ToSmolStr;
use tokio::sync::mpsc;
use tracing::Instrument;

use super::event_loop::{EventLoop, Input};
use super::{Error, Manager, store_thread};
use crate::executor::Executor;
use crate::executor::handler::{Handler, HandlerResult, JobContext};
use crate::node::{Config, Node};
use crate::store::Store;

/// The settings of a [`Manager`] that has yet to start.
#[must_use]
pub struct Builder {
    id: NodeId,
    config: Config,
    store: Box<dyn Store>,
    executors: Vec<Box<dyn Executor>>,
}

impl Builder {
    pub(super) fn new(store: Box<dyn Store>) -> Self {
        let id = NodeId(rand::random());
        Self { id, config: Config::new(id.to_smolstr()), store, executors: Vec::new() }
    }

    /// Runs the jobs whose spec names `name` as its executor, by calling `function`.
    pub fn handler<F, R>(self, name: impl Into<Name>, function: F) -> Self
    where
        F: Fn(JobContext) -> R + Send + Sync + 'static,
        R: Future<Output = HandlerResult> + Send + 'static,
    {
        self.executor(Handler::new(name, function))
    }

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

    /// Changes any other setting.
    pub fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.config);
        self
    }

    /// Starts the node on the current tokio runtime, and returns once it has reached the store.
    pub async fn start(self) -> Result<Manager, Error> {
        let Self { id, mut config, store, executors: unnamed } = self;
        let (inputs, inbox) = mpsc::unbounded_channel();
        let mut executors = BTreeMap::new();
        for mut executor in unnamed {
            let inputs = inputs.clone();
            executor.send_news_to(Arc::new(move |attempt| {
                let _ = inputs.send(Input::ExecutionChanged(attempt));
            }));
            let profile = executor.profile();
            if executors.insert(profile.name.clone(), Arc::from(executor)).is_some() {
                return Err(Error::Config(format!("two executors are named {:?}", profile.name)));
            }
            config.executors.push(profile);
        }
        check(&config)?;

        let span = tracing::info_span!("node", name = %config.name);
        let batches = store_thread::spawn(store, inputs.clone())?;
        let node = Node::new(&Jobproof, id, config);
        let event_loop = EventLoop::new(node, executors, batches, inputs.clone());
        let task = tokio::spawn(event_loop.run(inbox).instrument(span));
        let manager = Manager::new(id, inputs, task);
        manager.reach_store().await?;
        Ok(manager)
    }
}

fn check(config: &Config) -> Result<(), Error> {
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
    } else {
        return Ok(());
    };
    Err(Error::Config(fault.to_owned()))
}
