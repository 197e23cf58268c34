//! Carries calls to the store and the executor, and decides the fate of each.

use jobproof_manager::node::{Batch, Ticket};
use jobproof_manager::store::{Request, StoreError};
use jobproof_model::lifecycle::{ExecutorKind, NodeId, Timestamp};
use jobproof_model::protocol::{ExecutorCall, Operation, StoreCall};

use super::host::{Address, Input};
use super::{Happening, Simulation};
use crate::scenario::{Fate, Step};
use crate::scene::Manner;
use crate::{Fault, Landmark};

pub(crate) enum Message {
    Store(Batch),
    Executor(Ticket, ExecutorCall),
    List,
}

/// A call that its caller has given up on, and that is still on its way.
pub(crate) struct Late {
    pub call: LateCall,
    /// The steps that it stands for, if they are being written down.
    pub steps: Vec<Step>,
}

pub(crate) enum LateCall {
    Store(Vec<Request>),
    Executor(NodeId, ExecutorCall),
}

impl Simulation {
    /// Gives a call its fate. Returns what its caller hears, and the call itself if it is late.
    pub fn settle(
        &mut self,
        from: NodeId,
        message: Message,
        fate: Fate,
        at: Option<Timestamp>,
    ) -> (Input, Option<LateCall>) {
        let (input, unapplied) = match message {
            Message::Store(Batch { requests, receipt }) => {
                let (executed, unapplied) = match fate.is_applied() {
                    true => (Some(self.world.execute(requests)), None),
                    false => (None, Some(LateCall::Store(requests))),
                };
                let executed = executed.filter(|_| fate.is_heard());
                let executed =
                    executed.ok_or_else(|| StoreError::Failed("an injected fault".to_owned()));
                (Input::Store(receipt, executed), unapplied)
            }
            Message::Executor(ticket, call) => {
                let manner =
                    Manner { at, refuses: fate == Fate::Refused, reuses: fate == Fate::Reused };
                let reply = fate.deliver(|| self.world.perform(from, &call, manner));
                (Input::Executor(ticket, reply), Some(LateCall::Executor(from, call)))
            }
            Message::List if fate.is_heard() => (Input::Listed(self.world.list(from)), None),
            Message::List => (Input::Listed(Vec::new()), None),
        };
        (input, unapplied.filter(|_| fate == Fate::Late))
    }

    /// A late call takes effect, unless it was to a `local` executor whose node has died.
    pub fn apply_late(&mut self, call: LateCall, at: Option<Timestamp>) {
        match call {
            LateCall::Store(requests) => drop(self.world.execute(requests)),
            LateCall::Executor(node, call) => {
                let is_up =
                    (0..self.hosts.len()).any(|host| self.hosts[host].is(Address { host, node }));
                if is_up || self.world.kind != ExecutorKind::Local {
                    self.world.perform(node, &call, Manner { at, ..Manner::default() });
                }
            }
        }
    }

    pub(super) fn call(&mut self, from: Address, message: Message) {
        let writes =
            matches!(&message, Message::Store(batch) if batch.requests.iter().any(is_commit));
        let crashes = self.strikes(Fault::Crash);
        let fate = match crashes {
            true => self.one_of(&[Fate::Dropped, Fate::ReplyLost]),
            false => self.draw_fate(from.host, &message, writes),
        };
        let at = self.reported_time();
        let steps = self.steps_of(from.host, &message, fate, at);
        let stopped = match &message {
            Message::Executor(_, call) => self.subject_stopped_by(call),
            _ => None,
        };
        let (input, late) = self.settle(from.node, message, fate, at);
        self.inspect_changes();
        stopped.into_iter().for_each(|subject| self.obey_stops(subject));
        self.trace_call(&steps, &input);
        if let Some(call) = late {
            let longest = self.one_of(&[20, 4_000]);
            let delay = self.between(1..=longest);
            self.send_late(delay, Late { call, steps: steps.into_iter().flatten().collect() });
        }
        if writes {
            (0..self.hosts.len()).filter(|&host| host != from.host).for_each(|host| {
                self.hint(host, Input::StoreChanged);
            });
        }
        if crashes {
            let down_for = self.between(0..=2_000);
            return self.crash(from.host, down_for);
        }
        match self.slowness() {
            0 => self.feed(from.host, input),
            delay => self.after(delay, Happening::Input(from, input)),
        }
    }

    pub fn send_late(&mut self, delay: u64, late: Late) {
        self.late_calls += 1;
        self.after(delay, Happening::Land(late));
    }

    pub(super) fn land(&mut self, Late { call, steps }: Late) {
        self.late_calls -= 1;
        self.totals.reached.insert(Landmark::LateCall);
        let at = self.reported_time();
        for step in steps.into_iter().filter(|step| step.action.is_call()) {
            self.trace(|_| Step { fate: Fate::Lands, at: at.map(Timestamp::as_millis), ..step });
        }
        let stopped = match &call {
            LateCall::Executor(_, call) => self.subject_stopped_by(call),
            LateCall::Store(_) => None,
        };
        self.apply_late(call, at);
        stopped.into_iter().for_each(|subject| self.obey_stops(subject));
    }

    fn subject_stopped_by(&self, call: &ExecutorCall) -> Option<usize> {
        self.world
            .subject_with_id(call.attempt.job)
            .filter(|_| matches!(call.operation, Operation::Stop(_)))
    }

    fn draw_fate(&mut self, host: usize, message: &Message, writes: bool) -> Fate {
        let (now, weather, host) = (self.now, &self.weather, &self.hosts[host]);
        let is_cut_off = match message {
            Message::Store(_) => {
                now < host.cut_from_store_until.max(weather.store_down_until)
                    || writes && now < weather.store_read_only_until
            }
            _ => now < host.cut_from_executor_until.max(weather.executor_down_until),
        };
        let operation = match message {
            Message::Executor(_, call) => Some(&call.operation),
            _ => None,
        };
        let prepares = matches!(operation, Some(Operation::Prepare(_)));
        let creates = prepares || matches!(operation, Some(Operation::Submit(_)));
        if is_cut_off || self.strikes(Fault::Dropped) || writes && self.strikes(Fault::StoreBusy) {
            Fate::Dropped
        } else if self.strikes(Fault::ReplyLost) {
            Fate::ReplyLost
        } else if self.strikes(Fault::Late) {
            Fate::Late
        } else if creates && self.strikes(Fault::Refusal) {
            Fate::Refused
        } else if prepares && self.weather.reuses_handles {
            Fate::Reused
        } else {
            Fate::Applied
        }
    }
}

fn is_commit(request: &Request) -> bool {
    matches!(request, Request::Call(StoreCall::Commit(_)))
}
