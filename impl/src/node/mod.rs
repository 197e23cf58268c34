//! One node: many protocol machines, with pools, timers, batching and back-off, and no I/O.
//!
//! The caller passes in the time and performs every effect. After any input, it should:
//!
//! 1. perform each [`Node::next_output`], and send each [`Node::next_batch`] to the store;
//! 2. pass each reply back, exactly once, even if that is to say that none came;
//! 3. call [`Node::tick`] no later than [`Node::next_tick`].

mod alarms;
mod batcher;
mod config;
mod duties;
mod losses;
mod machines;
mod offer;
mod page;
mod pools;
mod queue;
mod surveys;
mod watches;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use alarms::Alarms;
pub use batcher::{Batch, Receipt};
use batcher::{Batcher, Waiter};
pub use config::Config;
use duties::Duties;
use jobproof_model::lifecycle::{AttemptId, JobId, Name, NodeId, Timestamp};
use jobproof_model::protocol::{Answer, ExecutorCall, Machine, Now, Protocol, Reply, Task};
use losses::Losses;
pub use offer::Offer;
use pools::Pools;
use surveys::{Survey, Surveys};
use watches::Watches;

use crate::store::{Executed, Request, Response, StoreError};

/// Names a task or a query for as long as it is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// A reading of the node's two clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// Since the node started, by a clock that does not jump.
    pub elapsed: Duration,
    /// The time of day, which may jump, and may differ from the store's.
    pub wall: Timestamp,
}

/// Something for the caller to do.
#[derive(Debug)]
pub enum Output {
    /// Call the executor, and pass its reply to [`Node::executor_replied`].
    Executor(Ticket, ExecutorCall),
    /// List this executor's executions, and pass them to [`Node::listed`].
    List(Name),
    /// The answer to a user's request.
    Answer(Ticket, Task, Answer),
    /// A user's request was given up on, and may or may not have taken effect.
    GaveUp(Ticket, StoreError),
    /// The answer to a [`Node::query`].
    Queried(Ticket, Result<Response, StoreError>),
    /// This node has changed the job's record.
    Changed(JobId),
}

/// A job manager with no I/O of its own. `P` points to its protocol.
pub struct Node<P> {
    protocol: P,
    id: NodeId,
    config: Config,
    time: Time,
    /// The store's time in the last reply, and when that came.
    store_time: Option<(Timestamp, Duration)>,
    last_ticket: u64,
    /// Each with the time at which its task began.
    machines: BTreeMap<Ticket, Box<(Machine, Duration)>>,
    batcher: Batcher,
    pools: Pools,
    surveys: Surveys,
    watches: Watches,
    duties: Duties,
    alarms: Alarms,
    losses: Losses,
    outputs: VecDeque<Output>,
    is_held: bool,
    is_draining: bool,
}

impl<P: std::ops::Deref<Target: Protocol>> Node<P> {
    /// `id` must be new at every start. Its first batch carries its first heartbeat.
    pub fn new(protocol: P, id: NodeId, config: Config) -> Self {
        let mut node = Self {
            protocol,
            id,
            time: Time::default(),
            store_time: None,
            last_ticket: 0,
            machines: BTreeMap::new(),
            batcher: Batcher::default(),
            pools: Pools::new(&config),
            surveys: Surveys::default(),
            watches: Watches::default(),
            duties: Duties::default(),
            alarms: Alarms::new(),
            losses: Losses::default(),
            is_held: false,
            outputs: VecDeque::new(),
            is_draining: false,
            config,
        };
        node.send_heartbeat();
        node
    }

    /// That of this incarnation, as it was given to [`Node::new`].
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Sets the time for the inputs that follow.
    pub fn set_time(&mut self, time: Time) {
        self.time = time;
    }

    /// The time as this node's machines see it.
    pub fn now(&self) -> Now {
        let (store, read_at) = self.store_time.unwrap_or_default();
        let elapsed = self.time.elapsed;
        let store = store + elapsed.saturating_sub(read_at) - read_at.saturating_sub(elapsed);
        Now { wall: self.time.wall, store }
    }

    /// How far this node's clock is ahead of the store's, once the store has told the time.
    pub fn clock_skew_ms(&self) -> Option<i64> {
        let Now { wall, store } = self.now();
        self.store_time.map(|_| wall.as_millis() - store.as_millis())
    }

    /// How many attempts this node has recorded as lost.
    pub fn attempts_lost(&self) -> u64 {
        self.losses.recorded
    }

    /// Begins a task. A user's request is answered by an [`Output::Answer`].
    pub fn begin(&mut self, task: Task) -> Ticket {
        let ticket = self.new_ticket();
        if !matches!(task, Task::Drive(attempt) if !self.watches.claim(attempt)) {
            self.begin_machine(ticket, task, None);
        }
        ticket
    }

    /// Sends a request along with the next batch. It is answered by an [`Output::Queried`].
    pub fn query(&mut self, request: Request) -> Ticket {
        let ticket = self.new_ticket();
        self.batcher.push(Waiter::Query(ticket), request);
        ticket
    }

    /// A hint that somebody else has written to the store.
    pub fn store_changed(&mut self) {
        self.pools.wake(None);
        self.alarms.hint();
        self.surveys.want(Survey::Stopping);
        self.surveys.want(Survey::Batches);
    }

    /// A hint that the execution of this attempt has started, printed or ended.
    pub fn execution_changed(&mut self, attempt: AttemptId) {
        if self.watches.get(attempt).is_some() {
            self.begin(Task::Drive(attempt));
        }
    }

    /// Takes the reply to an [`Output::Executor`], exactly once.
    pub fn executor_replied(&mut self, ticket: Ticket, reply: Reply) {
        self.step_machine(ticket, reply);
    }

    /// Takes the answers to a [`Batch`]. After an error, the node pauses before its next one.
    pub fn store_replied(&mut self, receipt: Receipt, executed: Result<Executed, StoreError>) {
        match executed {
            Ok(Executed { now, responses }) => {
                self.batcher.succeeded();
                self.store_time = Some((now, self.time.elapsed));
                for (waiter, response) in receipt.0.into_iter().zip(responses) {
                    self.deliver(waiter, Ok(response));
                }
            }
            Err(error) => {
                self.batcher.failed(self.time.elapsed, self.config.store_pause_max);
                for waiter in receipt.0 {
                    self.deliver(waiter, Err(error.clone()));
                }
            }
        }
    }

    /// The oldest thing left to do. Call it until it gives `None`.
    pub fn next_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// `None` if nothing waits to be sent, or if it has to wait for a batch in flight or a pause.
    pub fn next_batch(&mut self) -> Option<Batch> {
        let backlog = if self.may_launch() { self.pools.room_for_backlog() } else { 0 };
        if !self.batcher.may_send(backlog, &self.config) {
            return None;
        }
        // Scans go last, so that they see the writes of their own batch.
        self.send_scans();
        self.batcher.take(self.config.batch_max)
    }

    /// A node that is held takes requests, and launches nothing yet.
    pub fn hold(&mut self, is_held: bool) {
        self.is_held = is_held;
    }

    /// What an earlier incarnation left running takes its slots first.
    fn may_launch(&self) -> bool {
        !self.is_held && !self.is_draining && self.surveys.has_finished_once(Survey::Watched)
    }

    /// Launches nothing more from now on.
    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    /// Whether the node can end now without losing an outcome or leaving a step half done.
    pub fn is_drained(&self) -> bool {
        self.is_draining && self.machines.is_empty() && !self.watches.any_local()
    }

    /// The tasks under way, oldest first.
    pub fn machines(&self) -> impl Iterator<Item = (Ticket, &Machine)> {
        self.machines.iter().map(|(&ticket, entry)| (ticket, &entry.0))
    }

    /// `None` unless the ticket names a task that is under way.
    pub fn machine(&self, ticket: Ticket) -> Option<&Machine> {
        self.machines.get(&ticket).map(|entry| &entry.0)
    }

    fn new_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket(self.last_ticket)
    }

    fn deliver(&mut self, waiter: Waiter, response: Result<Response, StoreError>) {
        match (waiter, response) {
            (Waiter::Query(ticket), Ok(Response::Damaged(damage))) => {
                self.outputs.push_back(Output::Queried(ticket, Err(damage)));
            }
            (Waiter::Query(ticket), response) => {
                self.outputs.push_back(Output::Queried(ticket, response));
            }
            (Waiter::Machine(ticket), Ok(Response::Reply(reply))) => {
                self.step_machine(ticket, reply)
            }
            (Waiter::Machine(ticket), Ok(Response::Damaged(damage))) => {
                self.give_up(ticket, damage)
            }
            (Waiter::Machine(ticket), Err(error)) => self.store_failed(ticket, error),
            (Waiter::Machine(_), Ok(other)) => unreachable!("a call was answered with {other:?}"),
            (Waiter::Heartbeat, Ok(Response::Nodes(live))) => self.heard_back(Some(live)),
            (Waiter::Heartbeat, _) => self.heard_back(None),
            (Waiter::Window, Ok(Response::Due(due))) => self.fetched(Some(due)),
            (Waiter::Window, _) => self.fetched(None),
            (Waiter::Queue(queue), Ok(Response::Jobs(jobs))) => self.launch(queue, Some(jobs)),
            (Waiter::Queue(queue), _) => self.launch(queue, None),
            (Waiter::Survey(survey), Ok(Response::Jobs(jobs))) => self.surveyed(survey, jobs),
            (Waiter::Survey(survey), _) => self.surveys.scanned(survey, None),
        }
    }
}
