//! A parent with its children, the nodes that drive them, and how one move changes all that.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jobproof_model::guarantees::{Breach, Event};
use jobproof_model::lifecycle::{
    ExecutorKind, Job, JobId, Name, NodeId, Outcome, Timestamp, Version, WriteId,
};
use jobproof_model::protocol::{
    Agenda, Call, Commit, Machine, Now, Reply, Step, StoreCall, Task, Which, Write,
};
use jobproof_sim::scenario::{self, Action, Fate, Line, child_name, snapshot};
use jobproof_sim::scene::{Log, Manner, Scene};

use super::Rules;
use crate::counterexample::{KEY, OVERDUE_MILLIS};

/// The one value that all deadlines are given. Only whether one seems due can matter.
pub(super) const DEADLINE: Timestamp = Timestamp(1);
/// The write id of the request that is under way. All others are the default.
pub(super) const REQUEST: WriteId = WriteId(1);
/// No decision about a `held` execution depends on which node is which.
const NODE: NodeId = NodeId(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Member {
    pub record: Option<Job>,
    pub scene: Scene,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct World {
    pub policy: usize,
    /// In the order of their ids, so the parent is first.
    pub members: Vec<Member>,
    /// One task for each node, and last the request, which reaches a node of its own.
    pub machines: Vec<Option<Machine>>,
    /// Calls that timed out and are still on their way, each with its node.
    pub late: Vec<(usize, Machine)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// A node begins a task, and makes its first read if it has one.
    Begin {
        node: usize,
        task: Task,
        is_overdue: bool,
    },
    Call(usize, Fate),
    Land(usize),
    /// Of a member's execution. With no outcome, it vanishes.
    End {
        member: usize,
        index: usize,
        outcome: Option<Outcome>,
    },
    Crash(usize),
}

/// What a move brought about.
#[derive(Default)]
pub(crate) struct Effects {
    pub breaches: Vec<Breach>,
    /// Each with its member.
    pub events: Vec<(usize, Event)>,
    pub has_written: bool,
    /// Those that a story has given the children, which outlast their records.
    pub names: BTreeMap<JobId, Name>,
}

pub(super) fn member_of(id: JobId) -> usize {
    id.0 as usize - 1
}

impl World {
    pub fn new(rules: &Rules, policy: usize) -> Self {
        let machines = vec![None; usize::from(rules.check.nodes) + 1];
        Self { policy, members: Vec::new(), machines, late: Vec::new() }
    }

    pub fn request_node(&self) -> usize {
        self.machines.len() - 1
    }

    pub fn root(&self) -> Option<&Job> {
        self.members.first()?.record.as_ref()
    }

    pub fn records(&self) -> impl Iterator<Item = &Job> {
        self.members.iter().flat_map(|member| &member.record)
    }

    pub fn apply(&mut self, rules: &Rules, play: &Move, effects: &mut Effects) {
        match *play {
            Move::Begin { node, ref task, is_overdue } => {
                if let Some(id) = task.job() {
                    self.watch(member_of(id), effects, |scene, log| scene.requested(task, log));
                }
                let write = if task.is_request() { REQUEST } else { WriteId::default() };
                let now = Now {
                    store: if is_overdue { DEADLINE } else { Timestamp(0) },
                    ..Now::default()
                };
                let protocol = rules.check.design.protocol;
                self.keep(
                    node,
                    Machine::begin(protocol, task.clone(), write, (NODE, &rules.executors), now),
                    effects,
                );
                if !matches!(task, Task::Submit { .. } | Task::Checkpoint(..)) {
                    self.call(rules, node, Fate::Applied, now, effects);
                }
            }
            Move::Call(node, fate) => self.call(rules, node, fate, Now::default(), effects),
            Move::Land(index) => {
                let (_, machine) = self.late.remove(index);
                self.perform(&machine, effects);
            }
            Move::End { member, index, outcome } => {
                self.watch(member, effects, |scene, log| match outcome {
                    Some(outcome) => scene.end(index, outcome, None, log),
                    None => scene.vanish(index, log),
                })
            }
            Move::Crash(node) => self.machines[node] = None,
        }
    }

    /// Applies the move, and tells it as a line of a story.
    pub fn tell(&mut self, rules: &Rules, play: &Move, effects: &mut Effects) -> Line {
        let children = self.records().filter(|job| job.spec.place.is_some());
        effects.names.extend(children.map(|child| (child.id, child_name(&KEY, child))));
        let names = effects.names.clone();
        let name = |job: Option<JobId>| job.and_then(|id| names.get(&id).cloned()).unwrap_or(KEY);
        let calling = |machine: &Machine, node, fate| scenario::Step {
            fate,
            ..scenario::Step::calling(machine, node, name(machine.task.job()))
        };
        let step = match *play {
            Move::Begin { node, ref task, is_overdue } => scenario::Step {
                // A retry's deadline is later than that of the attempt before.
                clock: u64::from(is_overdue) * u64::from(task.attempt()) * OVERDUE_MILLIS,
                ..scenario::Step::beginning(task, node, name(task.job()))
            },
            Move::Call(node, fate) => {
                calling(self.machines[node].as_ref().expect("it waits"), node, fate)
            }
            Move::Land(index) => calling(&self.late[index].1, self.late[index].0, Fate::Lands),
            Move::End { member, index, outcome } => {
                let attempt = self.members[member].scene.executions[index].attempt;
                let action = if outcome.is_some() { Action::End } else { Action::Vanish };
                scenario::Step {
                    outcome,
                    ..scenario::Step::new(action, None, name(Some(attempt.job)), attempt.number)
                }
            }
            Move::Crash(node) => scenario::Step::new(Action::Crash, Some(node), "".into(), 1),
        };
        self.apply(rules, play, effects);
        let is_known = |id| id == JobId(1) || names.contains_key(&id);
        let is_own = |member: usize| {
            Some(JobId(member as u64 + 1))
                .filter(|&id| is_known(id))
                .is_some_and(|id| name(Some(id)) == step.job)
        };
        let events =
            effects.events.drain(..).filter_map(|(member, event)| is_own(member).then_some(event));
        let events = events.collect();
        let record = self.records().filter(|job| is_own(member_of(job.id))).last();
        Line::new(step, events, snapshot::of_job(record))
    }

    fn watch<T>(
        &mut self,
        member: usize,
        effects: &mut Effects,
        act: impl FnOnce(&mut Scene, &mut Log) -> T,
    ) -> T {
        let mut log = Log::default();
        let result = act(&mut self.members[member].scene, &mut log);
        effects.breaches.extend(log.breaches);
        effects.events.extend(log.events.into_iter().map(|event| (member, event)));
        result
    }

    fn call(&mut self, rules: &Rules, node: usize, fate: Fate, now: Now, effects: &mut Effects) {
        let machine = self.machines[node].take().expect("only a waiting machine is moved");
        if fate == Fate::Late {
            self.late.push((node, machine.clone()));
        }
        let reply = fate.deliver(|| self.perform(&machine, effects));
        let step = machine.step(rules.check.design.protocol, reply, (NODE, &rules.executors), now);
        self.keep(node, step, effects);
    }

    fn keep(&mut self, node: usize, step: Step, effects: &mut Effects) {
        match step {
            Step::Waiting(machine) => self.machines[node] = Some(machine),
            Step::Done(task, answer) => {
                self.watch(task.job().map_or(0, member_of), effects, |scene, log| {
                    scene.answered(&task, &answer, log)
                });
            }
        }
    }

    fn perform(&mut self, machine: &Machine, effects: &mut Effects) -> Reply {
        match machine.call() {
            Call::Executor(call) => {
                self.watch(member_of(call.attempt.job), effects, |scene, log| {
                    // An execution is named by its attempt, so a second prepare gives the same one.
                    scene.handles_minted = call.attempt.number;
                    let reply = scene.perform(
                        NODE,
                        &call,
                        Manner { reuses: true, ..Manner::default() },
                        log,
                    );
                    scene.handles_minted = 0;
                    reply
                })
            }
            Call::Store(StoreCall::Read(id)) => Reply::Record(self.record(id).cloned()),
            Call::Store(StoreCall::ReadKeys(keys)) => {
                Reply::Jobs(self.records().filter(|job| keys.contains(&job.key)).cloned().collect())
            }
            Call::Store(StoreCall::Children { which, limit, .. }) => {
                let place = |job| match (Agenda::of(job).child?, which) {
                    (child, Which::Step(step)) => {
                        (child.step == step).then_some((Some(child.rank), Reverse(job.id), job))
                    }
                    (child, Which::Dirty) => {
                        (!child.is_clean).then_some((None, Reverse(job.id), job))
                    }
                };
                let mut children: Vec<_> = self.records().filter_map(place).collect();
                children.sort_by_key(|&(rank, id, _)| (rank, id));
                Reply::Jobs(
                    children
                        .into_iter()
                        .take(limit as usize)
                        .map(|(.., job)| job.clone())
                        .collect(),
                )
            }
            Call::Store(call @ (StoreCall::IsSilent(_) | StoreCall::ReadSchedule(_))) => {
                unreachable!("the model has no {call:?}")
            }
            Call::Store(StoreCall::Commit(commit)) => self.commit(commit, effects),
        }
    }

    pub fn record(&self, id: JobId) -> Option<&Job> {
        self.members[member_of(id)].record.as_ref()
    }

    fn commit(&mut self, Commit { guard, writes }: Commit, effects: &mut Effects) -> Reply {
        if let Some(guard) = guard
            && !guard.holds(self.record(guard.attempt().job))
        {
            return Reply::Barred(self.record(guard.attempt().job).cloned());
        }
        let unless = |id, is_fit: &dyn Fn(&Job) -> bool| {
            Some(self.record(id)).filter(|job| !job.is_some_and(is_fit))
        };
        let obstacle = writes.iter().find_map(|write| match write {
            Write::Insert(new) => self.records().find(|job| job.key == new.key).map(Some),
            &Write::Update(Job { id, version, .. }) | &Write::Delete(id, version) => {
                unless(id, &|job| job.version == version)
            }
            Write::Checkpoint(id, next) => unless(*id, &|job| job.checkpoints_with(next).is_some()),
            _ => None,
        });
        if let Some(record) = obstacle {
            return Reply::Conflict(record.cloned());
        }
        let known = self.members.len() as u64;
        writes.into_iter().for_each(|write| self.write(write, effects));
        effects.has_written = true;
        Reply::Committed((known + 1..=self.members.len() as u64).map(JobId).collect())
    }

    fn write(&mut self, write: Write, effects: &mut Effects) {
        let stored = |id| self.record(id).expect("the commit has been checked");
        let new = match write {
            Write::Insert(job) => {
                self.members.push(Member { record: None, scene: Scene::new(ExecutorKind::Held) });
                Job { id: JobId(self.members.len() as u64), ..job }
            }
            Write::Update(job) => Job {
                version: Version(job.version.0 + 1),
                checkpoints: stored(job.id).checkpoints.clone(),
                ..job
            },
            Write::Checkpoint(id, next) => Job {
                checkpoints: stored(id).checkpoints_with(&next).unwrap_or_default(),
                ..stored(id).clone()
            },
            Write::Delete(id, _) => {
                for member in
                    (0..self.members.len()).filter(|&member| [0, member].contains(&member_of(id)))
                {
                    let old = self.members[member].record.take();
                    self.watch(member, effects, |scene, log| {
                        scene.record_changed(old.as_ref(), None, log)
                    });
                }
                return;
            }
            _ => unreachable!("the model has no schedule"),
        };
        let member = member_of(new.id);
        let old = self.members[member].record.take();
        if let Ok([parent, child]) = self.members.get_disjoint_mut([0, member]) {
            child.scene.ledger.inherit_requests(&parent.scene.ledger);
            self.watch(0, effects, |scene, log| scene.child_changed(old.as_ref(), &new, log));
        }
        self.watch(member, effects, |scene, log| {
            scene.record_changed(old.as_ref(), Some(&new), log)
        });
        self.members[member].record = Some(new);
    }
}
