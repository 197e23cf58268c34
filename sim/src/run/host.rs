//! The machines that nodes run on: their clocks, their crashes, and their nodes' inputs and outputs.

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_manager::node::{Config, Node, Output, Receipt, Ticket, Time};
use jobproof_manager::store::{Executed, Response, StoreError};
use jobproof_model::lifecycle::{AttemptId, NodeId, Timestamp};
use jobproof_model::protocol::{Answer, Execution, Protocol, Reply, Task};
use smol_str::ToSmolStr;

use super::conduct::NodeNotes;
use super::{Happening, Message, Simulation, users};
use crate::scenario::{Action, NodeName, Step};
use crate::scene::profile;
use crate::{Fault, Landmark};

/// Longer than the part of a run in which users act.
const SELDOM: Duration = Duration::from_secs(13);

pub(crate) type SimulatedNode = Node<&'static dyn Protocol>;

/// One incarnation of the node on one host.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub host: usize,
    pub node: NodeId,
}

pub(crate) struct Host {
    pub config: Config,
    /// `None` while it is down.
    pub node: Option<SimulatedNode>,
    pub paused_until: u64,
    pub cut_from_store_until: u64,
    pub cut_from_executor_until: u64,
    pub wall_offset: i64,
    /// In thousandths of true time.
    pub clock_rate: u64,
    /// Each with when it came.
    pub(super) requests: BTreeMap<Ticket, (Task, u64)>,
    pub(super) notes: NodeNotes,
    has_said_farewell: bool,
    tick_at: Option<u64>,
}

pub(crate) enum Input {
    Request(Task),
    Store(Receipt, Result<Executed, StoreError>),
    Executor(Ticket, Reply),
    Listed(Vec<Execution>),
    StoreChanged,
    ExecutionChanged(AttemptId),
    Release,
    Drain,
}

impl Host {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            node: None,
            paused_until: 0,
            cut_from_store_until: 0,
            cut_from_executor_until: 0,
            wall_offset: 0,
            clock_rate: 1000,
            requests: BTreeMap::new(),
            notes: NodeNotes::default(),
            has_said_farewell: false,
            tick_at: None,
        }
    }

    pub fn is(&self, address: Address) -> bool {
        self.node.as_ref().is_some_and(|node| node.id() == address.node)
    }

    pub fn node(&mut self) -> &mut SimulatedNode {
        self.node.as_mut().expect("only a node that is up is addressed")
    }

    pub fn begin(&mut self, task: Task, now: u64) -> Ticket {
        let ticket = self.node().begin(task.clone());
        if task.is_request() {
            self.requests.insert(ticket, (task, now));
        }
        ticket
    }

    pub(super) fn read_clocks(&mut self, now: u64) {
        let elapsed = now * self.clock_rate / 1000;
        let wall = Timestamp::from_millis(elapsed.cast_signed() + self.wall_offset);
        self.node().set_time(Time { elapsed: Duration::from_millis(elapsed), wall });
    }
}

impl Simulation {
    pub(super) fn draw_hosts(&mut self) {
        let retain = Duration::from_millis(self.one_of(&[100, 3_000, 1_000_000]));
        let keeps_names = self.chance(0.5);
        let is_fair = self.conduct.is_fair;
        for host in 0..self.between(if is_fair { 1..=3 } else { 2..=4 }) as usize {
            let mut millis = |range| Duration::from_millis(self.between(range));
            let mut config = Config {
                retain,
                poll_every: millis(200..=1_000),
                observe_every: millis(300..=1_500),
                patrol_every: millis(1_000..=3_000),
                heartbeat_every: Duration::from_millis(700),
                silent_after: Duration::from_millis(2_500),
                request_timeout: millis(10..=2_000),
                batch_max: self.one_of(&[1, 4, 64, 1024, 1024]),
                batches_in_flight_max: self.one_of(&[1, 1, 4]),
                overlap_min: [0, 0, 3][host % 3],
                executors: vec![profile(self.world.kind)],
                ..Config::new(if keeps_names { NodeName(host).to_smolstr() } else { "".into() })
            };
            config.pools = users::POOLS.map(|pool| (pool.into(), self.one_of(&[2, 8, 64]))).into();
            if is_fair {
                (config.poll_every, config.observe_every) = (SELDOM, SELDOM);
                (config.patrol_every, config.batch_max) = (SELDOM, config.batch_max.max(4));
            }
            self.hosts.push(Host::new(config));
            self.skew_clock(host);
            self.after(0, Happening::Boot(host));
        }
    }

    pub fn address(&self, host: usize) -> Option<Address> {
        self.hosts[host].node.as_ref().map(|node| Address { host, node: node.id() })
    }

    /// Starts a new incarnation. One with no name of its own is named by its id, as in a program.
    pub fn start_node(&mut self, host: usize) {
        self.incarnations += 1;
        let (id, mut config) = (NodeId(self.incarnations), self.hosts[host].config.clone());
        if config.name.is_empty() {
            config.name = id.to_smolstr();
        }
        self.hosts[host].node = Some(Node::new(self.design.protocol, id, config));
        let Host { tick_at, paused_until, notes, has_said_farewell, .. } = &mut self.hosts[host];
        (*tick_at, *paused_until, *notes, *has_said_farewell) = Default::default();
    }

    /// Returns the requests that die with the node.
    pub fn kill_node(&mut self, host: usize) -> impl Iterator<Item = Task> + use<> {
        if let Some(node) = self.hosts[host].node.take() {
            self.world.node_died(node.id());
        }
        std::mem::take(&mut self.hosts[host].requests).into_values().map(|(task, _)| task)
    }

    pub(super) fn boot(&mut self, host: usize) {
        if self.hosts[host].node.is_none() {
            self.start_node(host);
            if let Some(address) =
                self.address(host).filter(|_| !self.conduct.is_fair && self.chance(0.3))
            {
                self.hosts[host].node().hold(true);
                self.hosts[host].notes.barred_since = Some(self.now);
                self.after(300, Happening::Input(address, Input::Release));
            }
            self.tick(host);
        }
    }

    pub(super) fn crash(&mut self, host: usize, down_for: u64) {
        self.trace(|_| Step::new(Action::Crash, Some(host), "".into(), 1));
        for task in self.kill_node(host) {
            self.maybe_ask_again(task);
        }
        self.after(down_for, Happening::Boot(host));
    }

    pub fn tick(&mut self, host: usize) {
        let now = self.now;
        self.hosts[host].tick_at.take_if(|at| *at <= now);
        self.hosts[host].read_clocks(now);
        self.hosts[host].node().tick();
        self.send_calls(host);
    }

    pub(super) fn feed(&mut self, host: usize, input: Input) {
        self.hosts[host].read_clocks(self.now);
        self.hand_over(host, input);
        self.trace_beginnings(host);
        self.send_calls(host);
    }

    /// Gives a node its input, by the clocks that it last read.
    pub fn hand_over(&mut self, host: usize, input: Input) {
        match &input {
            Input::Store(receipt, executed) => {
                self.inspect_reply(host, receipt.machines(), executed)
            }
            Input::Listed(_) => self.inspect_list(host, true),
            _ => {}
        }
        let host = &mut self.hosts[host];
        match input {
            Input::Request(task) => {
                self.totals.steps += 1;
                self.world.requested(&task);
                host.begin(task, self.now);
            }
            Input::Store(receipt, executed) => {
                let responses = executed.iter().flat_map(|executed| &executed.responses);
                let scans =
                    responses.filter(|r| matches!(r, Response::Jobs(jobs) if !jobs.is_empty()));
                let has_checked_node = executed
                    .iter()
                    .flat_map(|executed| &executed.responses)
                    .any(|r| matches!(r, Response::Reply(Reply::Silent(_))));
                self.totals.reached.extend(has_checked_node.then_some(Landmark::SilentNodeChecked));
                self.totals.steps += (receipt.machines().flatten().count() + scans.count()) as u64;
                host.node().store_replied(receipt, executed);
            }
            Input::Executor(ticket, reply) => {
                self.totals.steps += 1;
                host.node().executor_replied(ticket, reply);
            }
            Input::Listed(executions) => host.node().listed(executions),
            Input::StoreChanged => host.node().store_changed(),
            Input::ExecutionChanged(attempt) => host.node().execution_changed(attempt),
            Input::Release => {
                host.node().hold(false);
                host.notes.barred_since.take_if(|_| !host.notes.is_draining);
            }
            Input::Drain => {
                host.node().drain();
                host.notes.is_draining = true;
                host.notes.barred_since.get_or_insert(self.now);
            }
        }
    }

    /// The node's next call. Its answers go straight to their users.
    pub fn next_call(&mut self, host: usize) -> Option<Message> {
        while let Some(output) = self.hosts[host].node().next_output() {
            match output {
                Output::Executor(ticket, call) => {
                    self.inspect_call(host, ticket, &call);
                    return Some(Message::Executor(ticket, call));
                }
                Output::List(_) => {
                    self.inspect_list(host, false);
                    return Some(Message::List);
                }
                Output::Answer(ticket, task, answer) => {
                    self.hosts[host].requests.remove(&ticket).expect("it was asked once");
                    self.inspect_answer(&task, &answer);
                    self.world.answered(&task, &answer);
                    if matches!(answer, Answer::Rest(_)) {
                        self.maybe_ask_again(task);
                    }
                }
                Output::GaveUp(ticket, _) => {
                    let (task, asked_at) =
                        self.hosts[host].requests.remove(&ticket).expect("it was asked once");
                    self.inspect_giving_up(host, &task, asked_at);
                    self.maybe_ask_again(task);
                }
                // Its only query is its farewell.
                Output::Queried(..) => self
                    .address(host)
                    .into_iter()
                    .for_each(|node| self.after(0, Happening::Kill(node))),
                Output::Changed(job) => _ = self.hosts[host].notes.untold.remove(&job),
            }
        }
        self.inspect_rest(host);
        let own = &mut self.hosts[host];
        if own.node().is_drained() && !std::mem::replace(&mut own.has_said_farewell, true) {
            let farewell = own.node().farewell();
            own.node().query(farewell);
        }
        own.node().next_batch().inspect(|batch| self.inspect_batch(host, batch)).map(Message::Store)
    }

    fn send_calls(&mut self, host: usize) {
        let address = self.address(host).expect("it has just had an input");
        while let Some(message) = self.next_call(host) {
            let delay = self.between(0..=3) + self.slowness();
            self.after(delay, Happening::Call(address, message));
        }
        let Host { clock_rate, tick_at, .. } = self.hosts[host];
        let due = self.hosts[host].node().next_tick().as_micros() as u64;
        let due = (due.div_ceil(1000) * 1000).div_ceil(clock_rate).max(self.now);
        if tick_at.is_none_or(|at| due < at) {
            self.hosts[host].tick_at = Some(due);
            self.after(due - self.now, Happening::Tick(address));
        }
    }

    /// Sends a hint to a node, if it is up and the hint is not lost.
    pub(super) fn hint(&mut self, host: usize, input: Input) {
        if let Some(address) = self.address(host).filter(|_| !self.strikes(Fault::LostHint)) {
            let delay = self.between(0..=10);
            self.after(delay, Happening::Input(address, input));
        }
    }
}
