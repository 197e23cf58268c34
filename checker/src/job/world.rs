//! A state of the model, and how one move changes it.

use std::sync::Arc;

use jobproof_model::designs::Choices;
use jobproof_model::lifecycle::{
    ExecutorKind, Job, JobId, NodeId, Outcome, Spec, Timestamp, Version, WriteId,
};
use jobproof_model::protocol::{
    Answer, Call, Machine, Now, Profile, Purpose, Reply, Stage, Step, StoreCall, Task, Write,
};
use jobproof_sim::scenario::{Fate, Policy};
use jobproof_sim::scene::{self, Log, Manner, Scene};

use crate::Check;
use crate::broken::Broken;

/// Every node that has crashed. None of them ever acts again, so they need not be told apart.
pub(crate) const DEAD: NodeId = NodeId(0);

/// What stays the same throughout a check.
pub(crate) struct Rules {
    pub check: Check,
    pub executors: [Profile; 1],
    /// Each initial state gives the job one of these.
    pub policies: Vec<(Policy, Arc<Spec>)>,
    /// No decision depends on which node is which, so all can have the same id.
    pub is_anonymous: bool,
}

impl Rules {
    pub fn new(check: Check) -> Self {
        let retries = u32::from(check.attempts) - 1;
        let mut policies = vec![
            Policy::default(),
            Policy { retries, timeout_ms: Some(1000), ..Policy::default() },
        ];
        policies.extend((retries > 0).then_some(Policy {
            retries,
            retry_lost: true,
            ..Policy::default()
        }));
        // A breadth-first search begins with the last, and the plainest job tells the best story.
        policies.reverse();
        let executors = [scene::profile(check.executor)];
        let is_local = check.executor == ExecutorKind::Local;
        Self {
            is_anonymous: check.reduce && !check.design.tells_nodes_apart && !is_local,
            policies: policies
                .into_iter()
                .map(|policy| (policy.clone(), Arc::new(policy.spec())))
                .collect(),
            executors,
            check,
        }
    }

    /// Whether the machine is writing something that it would not forget if the store refused it.
    pub fn insists(&self, machine: &Machine) -> bool {
        matches!(&machine.stage, Stage::Writing(_, purpose) if self.check.design.protocol.insists(&machine.task, purpose))
    }

    /// Whether what the executor tells the machine can lead to more than a version-checked write.
    pub fn acts_on_looks(&self, machine: &Machine) -> bool {
        let design = self.check.design;
        design.protocol.insists(&machine.task, &Purpose::Status)
            || design.choices.is_some_and(Choices::acts_on_looks)
    }

    pub fn node_id(&self, node: usize) -> NodeId {
        NodeId(if self.is_anonymous { 1 } else { node as u64 + 1 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct World {
    /// An index into [`Rules::policies`].
    pub policy: u8,
    pub record: Option<Job>,
    pub ids_given: u8,
    pub is_accepted: bool,
    pub scene: Scene,
    /// Two for each node: see [`Slot`].
    pub machines: Vec<Option<Machine>>,
    /// Calls that timed out and are still on their way, each with its node and its machine.
    pub late: Vec<(usize, Machine)>,
    /// What the last move broke.
    pub broken: Broken,
}

/// A place for a machine. Node `n` has slot `2n` for its own task, and `2n + 1` for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(pub usize);

impl Slot {
    pub fn new(node: usize, is_request: bool) -> Self {
        Self(2 * node + usize::from(is_request))
    }

    pub fn node(self) -> usize {
        self.0 / 2
    }

    pub fn is_request(self) -> bool {
        self.0 % 2 == 1
    }

    /// Unique, since a machine's id is erased from every record when it finishes.
    pub fn write_id(self) -> WriteId {
        WriteId(self.0 as u64 + 1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// A node begins a task, and makes its first read if it has one.
    Begin(Slot, Task, Clocks),
    /// A machine's call meets its fate, and the machine takes the reply.
    Call {
        slot: Slot,
        fate: Fate,
        clocks: Clocks,
        at: Option<Timestamp>,
    },
    Land {
        index: usize,
        at: Option<Timestamp>,
    },
    End {
        index: usize,
        outcome: Outcome,
        at: Option<Timestamp>,
    },
    Vanish(usize),
    Crash(usize),
}

/// What a node's clocks say during one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Clocks {
    pub wall: Timestamp,
    /// Every deadline seems to have passed. Otherwise none does.
    pub is_overdue: bool,
}

/// The one value that all deadlines are given. Only whether one seems due can matter.
pub(crate) const DEADLINE: Timestamp = Timestamp(1);

impl Clocks {
    fn now(self) -> Now {
        Now { wall: self.wall, store: if self.is_overdue { DEADLINE } else { Timestamp(0) } }
    }
}

impl World {
    pub fn new(rules: &Rules, policy: usize) -> Self {
        Self {
            policy: policy as u8,
            record: None,
            ids_given: 0,
            is_accepted: false,
            scene: Scene::new(rules.check.executor),
            machines: vec![None; 2 * usize::from(rules.check.nodes)],
            late: Vec::new(),
            broken: Broken::default(),
        }
    }

    pub fn busy(&self) -> impl Iterator<Item = (Slot, &Machine)> {
        self.machines
            .iter()
            .enumerate()
            .filter_map(|(slot, machine)| Some((Slot(slot), machine.as_ref()?)))
    }

    pub fn apply(&mut self, rules: &Rules, play: &Move, log: &mut Log) {
        match *play {
            Move::Begin(slot, ref task, clocks) => {
                self.scene.requested(task, log);
                let place = (rules.node_id(slot.node()), &rules.executors[..]);
                let protocol = rules.check.design.protocol;
                let step =
                    Machine::begin(protocol, task.clone(), slot.write_id(), place, clocks.now());
                self.keep(slot, step, log);
                if task.job().is_some() {
                    self.call(rules, slot, Fate::Applied, clocks, None, log);
                }
            }
            Move::Call { slot, fate, clocks, at } => self.call(rules, slot, fate, clocks, at, log),
            Move::Land { index, at } => {
                let (node, machine) = self.late.remove(index);
                self.perform(rules.node_id(node), &machine, Fate::Applied, at, log);
            }
            Move::End { index, outcome, at } => self.scene.end(index, outcome, at, log),
            Move::Vanish(index) => self.scene.vanish(index, log),
            Move::Crash(node) => self.crash(rules, node, log),
        }
        self.broken = Broken::by(log.breaches.iter().copied());
    }

    fn call(
        &mut self,
        rules: &Rules,
        slot: Slot,
        fate: Fate,
        clocks: Clocks,
        at: Option<Timestamp>,
        log: &mut Log,
    ) {
        let machine = self.machines[slot.0].take().expect("only a waiting machine is moved");
        let node = rules.node_id(slot.node());
        if fate == Fate::Late {
            self.late.push((slot.node(), machine.clone()));
        }
        let reply = fate.deliver(|| self.perform(node, &machine, fate, at, log));
        let step = machine.step(
            rules.check.design.protocol,
            reply,
            (node, &rules.executors),
            clocks.now(),
        );
        self.keep(slot, step, log);
    }

    fn keep(&mut self, slot: Slot, step: Step, log: &mut Log) {
        match step {
            Step::Waiting(machine) => self.machines[slot.0] = Some(machine),
            Step::Done(task, answer) => {
                self.is_accepted |=
                    matches!((&task, &answer), (Task::Submit { .. }, Answer::Job(_)));
                self.scene.answered(&task, &answer, log);
            }
        }
    }

    fn perform(
        &mut self,
        node: NodeId,
        machine: &Machine,
        fate: Fate,
        at: Option<Timestamp>,
        log: &mut Log,
    ) -> Reply {
        match machine.call() {
            Call::Executor(call) => {
                let manner =
                    Manner { at, refuses: fate == Fate::Refused, reuses: fate == Fate::Reused };
                self.scene.perform(node, &call, manner, log)
            }
            Call::Store(StoreCall::Read(id)) => {
                Reply::Record(self.record.clone().filter(|job| job.id == id))
            }
            Call::Store(
                StoreCall::ReadKeys(_) | StoreCall::Children { .. } | StoreCall::ReadSchedule(_),
            ) => unreachable!("the model has one record"),
            Call::Store(StoreCall::IsSilent(_)) => Reply::Silent(fate == Fate::Silent),
            Call::Store(StoreCall::Commit(mut commit)) => {
                assert!(
                    commit.guard.is_none() && commit.writes.len() == 1,
                    "the model has one record"
                );
                self.write(commit.writes.remove(0), log)
            }
        }
    }

    fn write(&mut self, write: Write, log: &mut Log) -> Reply {
        let current = self.record.as_ref().map(|job| (job.id, job.version));
        let (new, inserted) = match write {
            Write::Insert(job) if current.is_none() => {
                self.ids_given += 1;
                let id = JobId(self.ids_given.into());
                (Some(Job { id, version: Version::default(), ..job }), vec![id])
            }
            Write::Update(job) if current == Some((job.id, job.version)) => {
                (Some(Job { version: Version(job.version.0 + 1), ..job }), Vec::new())
            }
            Write::Delete(id, version) if current == Some((id, version)) => (None, Vec::new()),
            Write::Insert(_) => return Reply::Conflict(self.record.clone()),
            Write::Update(Job { id, .. }) | Write::Delete(id, _) => {
                return Reply::Conflict(self.record.clone().filter(|job| job.id == id));
            }
            _ => unreachable!("the model has no checkpoint and no schedule"),
        };
        self.scene.record_changed(self.record.as_ref(), new.as_ref(), log);
        self.record = new;
        Reply::Committed(inserted)
    }

    /// The node starts again at once, as a new incarnation that takes over the old one's id.
    fn crash(&mut self, rules: &Rules, node: usize, log: &mut Log) {
        self.machines[Slot::new(node, false).0] = None;
        self.machines[Slot::new(node, true).0] = None;
        if rules.is_anonymous {
            return;
        }
        let id = rules.node_id(node);
        self.scene.node_died(id, log);
        let is_local = self.scene.kind == ExecutorKind::Local;
        self.late.retain(|(from, late)| {
            *from != node || !is_local || matches!(late.call(), Call::Store(_))
        });
        self.rename_nodes(|other| if other == id { DEAD } else { other });
    }
}
