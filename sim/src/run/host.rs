//! The machines that nodes run on: their clocks, their crashes, and their nodes' inputs and outputs.

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_manager::node::{Config, Node, Output, Receipt, Ticket, Time};
use jobproof_manager::store::{Executed, Response, StoreError};
use jobproof_model::lifecycle::{AttemptId, NodeId, Timestamp};
use jobproof_model::protocol::{Answer, Execution, Protocol, Reply, Task};
use smol_str::ToSmolStr;

use super::{Happening, Message, Simulation, users};
use crate::Fault;
use crate::scenario::{Action, NodeName, Step};
use crate::scene::profile;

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
    requests: BTreeMap<Ticket, Task>,
    tick_at: Option<u64>,
}

pub(crate) enum Input {
    Request(Task),
    Store(Receipt, Result<Executed, StoreError>),
    Executor(Ticket, Reply),
    Listed(Vec<Execution>),
    StoreChanged,
    ExecutionChanged(AttemptId),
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
            tick_at: None,
        }
    }

    pub fn is(&self, address: Address) -> bool {
        self.node.as_ref().is_some_and(|node| node.id() == address.node)
    }

    pub fn node(&mut self) -> &mut SimulatedNode {
        self.node.as_mut().expect("only a node that is up is addressed")
    }

    pub fn begin(&mut self, task: Task) -> Ticket {
        let ticket = self.node().begin(task.clone());
        if task.is_request() {
            self.requests.insert(ticket, task);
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
        for host in 0..self.between(2..=4) as usize {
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
                executors: vec![profile(self.world.kind)],
                ..Config::new(if keeps_names { NodeName(host).to_smolstr() } else { "".into() })
            };
            config.pools = users::POOLS.map(|pool| (pool.into(), self.one_of(&[2, 8, 64]))).into();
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
        (self.hosts[host].tick_at, self.hosts[host].paused_until) = (None, 0);
    }

    /// Returns the requests that die with the node.
    pub fn kill_node(&mut self, host: usize) -> impl Iterator<Item = Task> + use<> {
        if let Some(node) = self.hosts[host].node.take() {
            self.world.node_died(node.id());
        }
        std::mem::take(&mut self.hosts[host].requests).into_values()
    }

    pub(super) fn boot(&mut self, host: usize) {
        if self.hosts[host].node.is_none() {
            self.start_node(host);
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
        let host = &mut self.hosts[host];
        match input {
            Input::Request(task) => {
                self.totals.steps += 1;
                self.world.requested(&task);
                host.begin(task);
            }
            Input::Store(receipt, executed) => {
                let responses = executed.iter().flat_map(|executed| &executed.responses);
                let scans =
                    responses.filter(|r| matches!(r, Response::Jobs(jobs) if !jobs.is_empty()));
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
        }
    }

    /// The node's next call. Its answers go straight to their users.
    pub fn next_call(&mut self, host: usize) -> Option<Message> {
        while let Some(output) = self.hosts[host].node().next_output() {
            match output {
                Output::Executor(ticket, call) => return Some(Message::Executor(ticket, call)),
                Output::List(_) => return Some(Message::List),
                Output::Answer(ticket, answer) => {
                    let task =
                        self.hosts[host].requests.remove(&ticket).expect("it was asked once");
                    self.world.answered(&task, &answer);
                    if matches!(answer, Answer::Rest(_)) {
                        self.maybe_ask_again(task);
                    }
                }
                Output::GaveUp(ticket, _) => {
                    let task = self.hosts[host].requests.remove(&ticket);
                    self.maybe_ask_again(task.expect("it was asked once"));
                }
                Output::Queried(..) | Output::Changed(_) => {}
            }
        }
        self.hosts[host].node().next_batch().map(Message::Store)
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
