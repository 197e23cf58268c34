//! Feeds a node its inputs and the time, and performs its outputs. It decides nothing.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jobproof_model::lifecycle::{AttemptId, JobId, Name};
use jobproof_model::protocol::{Answer, Call, Execution, Jobproof, Machine, Reply};
use rustc_hash::FxHashMap;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::time::Instant;

use super::historian::Historian;
use super::log_copier::LogCopier;
use super::store_threads::StoreThreads;
use super::vitals::Monitor;
use crate::Error;
use crate::executor::{CouldNotAsk, Executor};
use crate::link::{Input, Replier};
use crate::node::{Node, Output, Ticket, Time};
use crate::store::{Response, StoreError};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a subscriber trusts the hints before it looks for itself.
const SUBSCRIPTION: Duration = Duration::from_secs(1);
const INPUTS_AT_ONCE: usize = 4096;

pub(super) struct EventLoop {
    node: Node<&'static Jobproof>,
    executors: BTreeMap<Name, Arc<dyn Executor>>,
    batches: StoreThreads,
    logs: Arc<LogCopier>,
    started: Instant,
    /// Polled by the loop itself, since a task for each costs more than most calls do.
    calls: FuturesUnordered<BoxFuture<'static, Input>>,
    /// The replies to calls that had nothing to wait for.
    prompt_replies: Vec<Input>,
    requests: FxHashMap<Ticket, Replier<Answer>>,
    queries: FxHashMap<Ticket, Replier<Response>>,
    subscribers: FxHashMap<JobId, Vec<oneshot::Sender<()>>>,
    stop_waiters: FxHashMap<AttemptId, Vec<oneshot::Sender<()>>>,
    drainers: Vec<oneshot::Sender<()>>,
    store_error: Option<StoreError>,
    historian: Option<Historian>,
    monitor: Monitor,
}

impl EventLoop {
    pub fn new(
        node: Node<&'static Jobproof>,
        executors: BTreeMap<Name, Arc<dyn Executor>>,
        batches: StoreThreads,
        logs: LogCopier,
        historian: Option<Historian>,
        monitor: Monitor,
    ) -> Self {
        Self {
            node,
            executors,
            batches,
            logs: Arc::new(logs),
            started: Instant::now(),
            calls: FuturesUnordered::new(),
            prompt_replies: Vec::new(),
            requests: FxHashMap::default(),
            queries: FxHashMap::default(),
            subscribers: FxHashMap::default(),
            stop_waiters: FxHashMap::default(),
            drainers: Vec::new(),
            store_error: None,
            historian,
            monitor,
        }
    }

    pub async fn run(mut self, mut inbox: UnboundedReceiver<Input>) {
        tracing::info!(id = %self.node.id(), "started");
        let mut inputs = Vec::new();
        let mut farewell: Option<oneshot::Receiver<_>> = None;
        let mut subscriptions_end = Instant::now();
        let mut timer = pin!(tokio::time::sleep_until(subscriptions_end));
        loop {
            if subscriptions_end <= Instant::now() {
                subscriptions_end = Instant::now() + SUBSCRIPTION;
                self.note_clock_skew();
                self.subscribers.clear();
                self.stop_waiters
                    .retain(|_, waiters| waiters.iter().any(|waiter| !waiter.is_closed()));
            }
            self.node.set_time(Time { elapsed: self.started.elapsed(), wall: crate::wall_clock() });
            inputs.drain(..).for_each(|input| self.take(input));
            self.node.tick();
            if farewell.is_none() && self.node.is_drained() {
                let (replier, reply) = oneshot::channel();
                self.take(Input::Query(self.node.farewell(), replier));
                farewell = Some(reply);
            }
            self.perform();
            if farewell.as_mut().is_some_and(|reply| reply.try_recv().is_ok()) {
                return tracing::info!("shut down");
            }
            let next_tick = subscriptions_end.min(self.started + self.node.next_tick());
            if timer.deadline() != next_tick {
                timer.as_mut().reset(next_tick);
            }
            inputs.append(&mut self.prompt_replies);
            poll_fn(|cx| {
                let _ = inbox.poll_recv_many(cx, &mut inputs, INPUTS_AT_ONCE);
                while let Poll::Ready(Some(reply)) = self.calls.poll_next_unpin(cx) {
                    inputs.push(reply);
                }
                if inputs.is_empty() { timer.as_mut().poll(cx) } else { Poll::Ready(()) }
            })
            .await;
        }
    }

    fn take(&mut self, input: Input) {
        self.tell_historian(&input);
        match input {
            Input::Request(_, replier) if self.node.is_drained() => drop(replier),
            Input::Request(task, replier) => {
                drop(self.requests.insert(self.node.begin(task), replier))
            }
            Input::Query(request, replier) => {
                drop(self.queries.insert(self.node.query(request), replier))
            }
            Input::Subscribe(job, subscriber) => {
                self.subscribers.entry(job).or_default().push(subscriber)
            }
            Input::Drain(drainer) => {
                self.drainers.push(drainer);
                self.node.drain();
            }
            Input::StoreReplied(receipt, executed) => {
                self.note_store_health(executed.as_ref().err());
                let lost = self.node.attempts_lost();
                self.node.store_replied(receipt, executed);
                self.monitor.attempts_lost.inc_by(self.node.attempts_lost() - lost);
            }
            Input::StoreChanged => {
                self.subscribers.clear();
                self.node.store_changed();
            }
            Input::ExecutorReplied(ticket, reply) => self.node.executor_replied(ticket, reply),
            Input::Listed(executions) => self.node.listed(executions),
            Input::ExecutionChanged(attempt) => self.node.execution_changed(attempt),
            Input::AwaitStop(attempt, waiter) => {
                self.stop_waiters.entry(attempt).or_default().push(waiter);
                self.node.store_changed();
                self.node.execution_changed(attempt);
            }
            Input::StopDelivered(attempt) => drop(self.stop_waiters.remove(&attempt)),
            Input::Release => self.node.hold(false),
            Input::LogGrew(job) => drop(self.subscribers.remove(&job)),
        }
    }

    fn tell_historian(&mut self, input: &Input) {
        let Some(historian) = &mut self.historian else { return };
        match input {
            Input::StoreReplied(receipt, Ok(executed)) => {
                for (ticket, response) in receipt.machines().zip(&executed.responses) {
                    if let (Some(machine), Response::Reply(reply)) =
                        (ticket.and_then(|ticket| self.node.machine(ticket)), response)
                    {
                        historian.store_replied(machine, reply);
                    }
                }
            }
            Input::ExecutorReplied(ticket, reply)
                if let Some(Call::Executor(call)) =
                    self.node.machine(*ticket).map(Machine::call) =>
            {
                historian.executor_replied(&call, reply);
            }
            _ => {}
        }
    }

    fn note_clock_skew(&mut self) {
        if let Some(skew) = self.node.clock_skew_ms() {
            self.monitor.clock_skew_seconds.set(skew as f64 / 1e3);
        }
    }

    fn note_store_health(&mut self, error: Option<&StoreError>) {
        match (error, &self.store_error) {
            (Some(error), last) if last.as_ref() != Some(error) => {
                tracing::warn!(%error, "the store fails; trying again");
            }
            (None, Some(_)) => tracing::info!("the store works again"),
            _ => {}
        }
        self.store_error = error.cloned();
    }

    fn perform(&mut self) {
        self.historian.iter_mut().for_each(Historian::flush);
        while let Some(batch) = self.node.next_batch() {
            self.batches.send(batch);
        }
        while let Some(output) = self.node.next_output() {
            match output {
                Output::Executor(ticket, call) => {
                    let (executor, logs) =
                        (self.executors[&call.executor].clone(), self.logs.clone());
                    let about = (call.executor.clone(), Some(call.attempt.job));
                    self.ask(
                        async move { logs.perform(&*executor, call).await },
                        move |reply| {
                            Input::ExecutorReplied(ticket, reply.unwrap_or(Reply::Unanswered))
                        },
                        about,
                    );
                }
                Output::List(name) => {
                    let executor = self.executors[&name].clone();
                    let about = (name.clone(), None);
                    let named = move |(attempt, handle)| Execution {
                        executor: name.clone(),
                        attempt,
                        handle,
                    };
                    self.ask(
                        async move { executor.list().await },
                        move |listed| {
                            Input::Listed(listed.into_iter().flatten().map(named).collect())
                        },
                        about,
                    );
                }
                Output::Answer(ticket, task, answer) => {
                    if let Some(historian) = &mut self.historian {
                        historian.answered(&task, &answer);
                        historian.flush();
                    }
                    let answer = match answer {
                        Answer::Refused(refusal) => Err(refusal.into()),
                        Answer::Rest(_) => Err(Error::ShutDown),
                        answer => Ok(answer),
                    };
                    reply(self.requests.remove(&ticket), answer);
                }
                Output::GaveUp(ticket, error) => {
                    reply(self.requests.remove(&ticket), Err(error.into()));
                }
                Output::Queried(ticket, response) => {
                    let response = response.map_err(Error::Store);
                    reply(self.queries.remove(&ticket), response);
                }
                Output::Changed(job) => {
                    tracing::debug!(%job, "record written");
                    self.subscribers.remove(&job);
                }
            }
        }
    }

    /// Makes an executor call, and always comes back with an input: an error, a panic and a
    /// timeout all mean "could not ask".
    fn ask<T: Send>(
        &mut self,
        call: impl Future<Output = Result<T, CouldNotAsk>> + Send + 'static,
        input: impl FnOnce(Option<T>) -> Input + Send + 'static,
        (executor, job): (Name, Option<JobId>),
    ) {
        let asking = async move {
            let answer = tokio::time::timeout(CALL_TIMEOUT, AssertUnwindSafe(call).catch_unwind())
                .await
                .unwrap_or_else(|_| Ok(Err("the call timed out".into())))
                .unwrap_or_else(|_| Err("the call panicked".into()))
                .inspect_err(|error| {
                    let job = job.map(|job| job.0);
                    tracing::warn!(%executor, job, %error, "could not ask the executor");
                });
            input(answer.ok())
        };
        // With tokio's budget, each round would poll every call and let only a few of them on.
        let mut call = unconstrained(asking).boxed();
        match call.as_mut().now_or_never() {
            Some(reply) => self.prompt_replies.push(reply),
            None => self.calls.push(call),
        }
    }
}

/// The caller may have stopped waiting.
fn reply<T>(replier: Option<Replier<T>>, answer: Result<T, Error>) {
    if let Some(replier) = replier {
        let _ = replier.send(answer);
    }
}
