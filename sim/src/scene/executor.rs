//! The simulated executor, of any kind. It is the source of truth for what ran, and when.

use jobproof_model::guarantees::Event;
use jobproof_model::lifecycle::{AttemptId, ExecutorKind, Handle, NodeId, Outcome, Timestamp};
use jobproof_model::protocol::{self, ExecutorCall, Observation, Operation, Progress, Reply, Work};

use super::{EXECUTOR, Log, Scene};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Execution {
    pub attempt: AttemptId,
    pub state: State,
    /// The node that a `local` execution lives in.
    pub host: Option<NodeId>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub resumes_from: Option<u64>,
    pub handle: Handle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Inert,
    Running,
    /// Told to stop. It still runs, and may yet succeed or fail.
    Stopping,
    Ended(Outcome),
}

impl State {
    /// The ways in which an execution can end by itself from here.
    pub fn outcomes(self) -> &'static [Outcome] {
        match self {
            Self::Running => &[Outcome::Succeeded, Outcome::Failed],
            Self::Stopping => &[Outcome::Stopped, Outcome::Succeeded, Outcome::Failed],
            Self::Inert | Self::Ended(_) => &[],
        }
    }
}

/// The choices that the executor has in answering a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    /// The time that it will report for whatever the call does.
    pub at: Option<Timestamp>,
    pub refuses: bool,
    /// A prepare returns the attempt's existing execution, as one that is named by attempt does.
    pub reuses: bool,
}

/// The handle of a job's `number`th execution.
pub fn handle(number: u32) -> Handle {
    Handle(number.format_into(&mut std::fmt::NumBuffer::new()).into())
}

impl Execution {
    pub fn runs(&self) -> bool {
        matches!(self.state, State::Running | State::Stopping)
    }

    pub fn is_reachable_from(&self, node: NodeId) -> bool {
        self.host.is_none_or(|host| host == node)
    }

    pub fn listing(&self) -> protocol::Execution {
        protocol::Execution {
            executor: EXECUTOR,
            attempt: self.attempt,
            handle: self.handle.clone(),
        }
    }
}

impl Scene {
    /// The index of the execution with this handle.
    pub fn find(&self, handle: &Handle) -> Option<usize> {
        self.executions.iter().position(|execution| execution.handle == *handle)
    }

    /// The execution's place among those of its attempt, from 1. Scenarios name it by this.
    pub fn rank(&self, index: usize) -> u32 {
        let attempt = self.executions[index].attempt.number;
        self.executions[..=index].iter().filter(|e| e.attempt.number == attempt).count() as u32
    }

    /// The index of the execution that has this rank in this attempt.
    pub fn ranked(&self, attempt: u32, rank: u32) -> Option<usize> {
        (0..self.executions.len())
            .find(|&at| self.executions[at].attempt.number == attempt && self.rank(at) == rank)
    }

    pub fn perform(
        &mut self,
        node: NodeId,
        call: &ExecutorCall,
        manner: Manner,
        log: &mut Log,
    ) -> Reply {
        let reach =
            |handle| self.find(handle).filter(|&at| self.executions[at].is_reachable_from(node));
        let existing =
            self.executions.iter().find(|e| e.attempt == call.attempt && e.is_reachable_from(node));
        let existing = existing.map(|execution| Reply::Handle(execution.handle.clone()));
        match &call.operation {
            Operation::Prepare(_) | Operation::Submit(_) if manner.refuses => {
                Reply::Refused("the executor refused it".into())
            }
            Operation::Prepare(work) => existing
                .filter(|_| manner.reuses)
                .unwrap_or_else(|| Reply::Handle(self.create(node, call.attempt, work, log))),
            Operation::Submit(work) => {
                let handle = self.create(node, call.attempt, work, log);
                self.start(self.executions.len() - 1, manner.at, log);
                Reply::Handle(handle)
            }
            Operation::Find if self.kind == ExecutorKind::Findable => {
                existing.unwrap_or(Reply::NotFound)
            }
            Operation::Find => Reply::Unanswered,
            Operation::Start(handle) => {
                let found = reach(handle).inspect(|&index| self.start(index, manner.at, log));
                self.observe(found)
            }
            Operation::Observe(handle) => self.observe(reach(handle)),
            Operation::Stop(handle) => {
                let found = reach(handle).inspect(|&index| {
                    let state = &mut self.executions[index].state;
                    *state = match *state {
                        State::Inert => State::Ended(Outcome::Stopped),
                        State::Running => State::Stopping,
                        unchanged => unchanged,
                    };
                });
                self.observe(found)
            }
            Operation::Discard(handle) => {
                if let Some(index) = reach(handle) {
                    self.end(index, Outcome::Stopped, manner.at, log);
                    self.remove(index, log);
                }
                Reply::Discarded
            }
        }
    }

    /// The execution ends, if it runs.
    pub fn end(&mut self, index: usize, outcome: Outcome, at: Option<Timestamp>, log: &mut Log) {
        let execution = &mut self.executions[index];
        if execution.runs() {
            (execution.state, execution.finished_at) = (State::Ended(outcome), at);
            let attempt = execution.attempt.number;
            self.emit(Event::ExecutionEnded { attempt, outcome, at }, log);
        }
    }

    /// The execution is killed and forgotten.
    pub fn vanish(&mut self, index: usize, log: &mut Log) {
        let execution = &self.executions[index];
        let (attempt, was_running) = (execution.attempt.number, execution.runs());
        self.emit(Event::ExecutionVanished { attempt, was_running }, log);
        self.remove(index, log);
    }

    /// A node takes its `local` executions with it.
    pub fn node_died(&mut self, node: NodeId, log: &mut Log) {
        while let Some(index) = self.executions.iter().position(|e| e.host == Some(node)) {
            self.vanish(index, log);
        }
    }

    fn create(&mut self, node: NodeId, attempt: AttemptId, work: &Work, log: &mut Log) -> Handle {
        self.emit(Event::Created { attempt: attempt.number }, log);
        self.handles_minted += 1;
        let handle = handle(self.handles_minted);
        self.executions.push(Execution {
            attempt,
            state: State::Inert,
            host: (self.kind == ExecutorKind::Local).then_some(node),
            started_at: None,
            finished_at: None,
            resumes_from: work.checkpoint.as_ref().and_then(|value| value.parse().ok()),
            handle: handle.clone(),
        });
        handle
    }

    fn start(&mut self, index: usize, at: Option<Timestamp>, log: &mut Log) {
        let execution = &mut self.executions[index];
        if execution.state == State::Inert {
            (execution.state, execution.started_at) = (State::Running, at);
            let attempt = execution.attempt.number;
            if let Some(position) = execution.resumes_from {
                self.emit(Event::Resumed { position }, log);
            }
            self.emit(Event::ExecutionStarted { attempt, at }, log);
        }
    }

    fn observe(&self, index: Option<usize>) -> Reply {
        Reply::Seen(index.map_or(Progress::Missing.into(), |index| {
            let Execution { state, started_at, finished_at, .. } = self.executions[index];
            let progress = match state {
                State::Inert => Progress::Pending,
                State::Running | State::Stopping => Progress::Running,
                State::Ended(outcome) => Progress::ended(outcome),
            };
            Observation { progress, started_at, finished_at }
        }))
    }

    fn remove(&mut self, index: usize, log: &mut Log) {
        let attempt = self.executions.remove(index).attempt.number;
        self.emit(Event::Discarded { attempt }, log);
    }
}
