//! A schedule, the nodes that fire it and the user who edits it, and how one move changes them.

use jobproof_model::lifecycle::{
    ExecutorKind, Name, NodeId, Schedule, Timestamp, Version, WriteId,
};
use jobproof_model::protocol::{Call, Machine, Now, Reply, Stage, Step, StoreCall, Task, Write};
use jobproof_sim::scenario::{self, Action, Fate, Line, fired_name, snapshot};
use jobproof_sim::scene::{Log, Scene};

use crate::Check;
use crate::counterexample::KEY;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct World {
    pub policy: usize,
    pub record: Option<Schedule>,
    /// The jobs that have not ended, each with its key and its name. One that has ended is deleted
    /// at once, so its key protects nothing.
    pub live: Vec<(Name, Name)>,
    pub scene: Scene,
    /// One task for each node, and last the request, which reaches a node of its own.
    pub machines: Vec<Option<Machine>>,
    /// Calls that timed out and are still on their way, each with its node.
    pub late: Vec<(usize, Machine)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// A node begins a task, and reads the record, with its clock at this many milliseconds.
    Begin(usize, Task, u64),
    Call(usize, Fate),
    Land(usize),
    EndJob(usize),
    Crash(usize),
}

impl World {
    pub fn new(check: &Check, policy: usize) -> Self {
        let (machines, scene) =
            (vec![None; usize::from(check.nodes) + 1], Scene::new(ExecutorKind::Held));
        Self { policy, record: None, live: Vec::new(), scene, machines, late: Vec::new() }
    }

    pub fn request_node(&self) -> usize {
        self.machines.len() - 1
    }

    /// Returns whether the store was written.
    pub fn apply(&mut self, check: &Check, play: &Move, log: &mut Log) -> bool {
        let before = (self.record.as_ref().map(|record| record.version), self.live.len());
        match *play {
            Move::Begin(node, ref task, millis) => {
                self.scene.requested(task, log);
                let now =
                    Now { store: Timestamp::from_millis(millis.cast_signed()), ..Now::default() };
                let step = Machine::begin(
                    check.design.protocol,
                    task.clone(),
                    WriteId(node as u64),
                    (NodeId(1), &[]),
                    now,
                );
                self.keep(node, step, log);
                self.call(check, node, Fate::Applied, now, log);
            }
            Move::Call(node, fate) => self.call(check, node, fate, Now::default(), log),
            Move::Land(index) => {
                let (_, machine) = self.late.remove(index);
                self.perform(&machine, log);
            }
            Move::EndJob(index) => drop(self.live.remove(index)),
            Move::Crash(node) => self.machines[node] = None,
        }
        before != (self.record.as_ref().map(|record| record.version), self.live.len())
    }

    /// Applies the move, and tells it as lines of a story. A stop ends a job that is still queued.
    pub fn tell(&mut self, check: &Check, play: &Move, log: &mut Log) -> Vec<Line> {
        let calling = |machine: &Machine, node, fate| scenario::Step {
            fate,
            ..scenario::Step::calling(machine, node, KEY)
        };
        let steps = match *play {
            Move::Begin(node, ref task, clock) => {
                vec![scenario::Step { clock, ..scenario::Step::beginning(task, node, KEY) }]
            }
            Move::Call(node, fate) => {
                vec![calling(self.machines[node].as_ref().expect("it waits"), node, fate)]
            }
            Move::Land(index) => {
                vec![calling(&self.late[index].1, self.late[index].0, Fate::Lands)]
            }
            Move::EndJob(index) => [Action::Stop, Action::RecordStop]
                .map(|action| scenario::Step::new(action, Some(0), self.live[index].1.clone(), 1))
                .into(),
            Move::Crash(node) => vec![scenario::Step::new(Action::Crash, Some(node), "".into(), 1)],
        };
        self.apply(check, play, log);
        steps
            .into_iter()
            .map(|step| {
                Line::new(
                    step,
                    std::mem::take(&mut log.events),
                    snapshot::of_schedule(self.record.as_ref()),
                )
            })
            .collect()
    }

    /// All that can be asked of a version is whether it is still the stored one, and the times of
    /// a pause and of the adding are for people to read.
    pub fn make_finite(&mut self) {
        let current = self.record.as_ref().map(|record| record.version);
        let tidy = |schedule: &mut Schedule| {
            schedule.version = Version((Some(schedule.version) == current).into());
            if schedule.next.is_none_or(|next| schedule.fired_at <= next) {
                schedule.fired_at = Timestamp(0);
            }
            if schedule.owed_until <= schedule.cursor {
                schedule.owed_until = Timestamp(0);
            }
            schedule.paused_at = schedule.paused_at.map(|_| Timestamp(0));
        };
        self.record.iter_mut().for_each(tidy);
        for machine in
            self.machines.iter_mut().flatten().chain(self.late.iter_mut().map(|(_, late)| late))
        {
            let Stage::Scheduling(schedule, writes) = &mut machine.stage else { continue };
            tidy(schedule);
            for write in writes {
                match write {
                    Write::UpdateSchedule(schedule) | Write::DropSchedule(schedule) => {
                        tidy(schedule)
                    }
                    Write::Insert(job) => job.attempts[0].due = None,
                    _ => {}
                }
            }
        }
    }

    /// An optimisation: a fire that is bound to be refused goes on as a new one would.
    pub fn reduce(&mut self) {
        let is_doomed = |machine: &Machine| match &machine.stage {
            Stage::Scheduling(_, writes) => writes
                .iter()
                .filter_map(Write::schedule_check)
                .any(|(_, allows)| !allows(self.record.as_ref())),
            _ => false,
        };
        self.late.retain(|(_, late)| !is_doomed(late));
        for machine in &mut self.machines {
            machine.take_if(|machine| !machine.task.is_request() && is_doomed(machine));
        }
    }

    fn call(&mut self, check: &Check, node: usize, fate: Fate, now: Now, log: &mut Log) {
        let machine = self.machines[node].take().expect("only a waiting machine is moved");
        if fate == Fate::Late {
            self.late.push((node, machine.clone()));
        }
        let reply = fate.deliver(|| self.perform(&machine, log));
        let step = machine.step(check.design.protocol, reply, (NodeId(1), &[]), now);
        self.keep(node, step, log);
    }

    fn keep(&mut self, node: usize, step: Step, log: &mut Log) {
        match step {
            Step::Waiting(machine) => self.machines[node] = Some(machine),
            Step::Done(task, answer) => self.scene.answered(&task, &answer, log),
        }
    }

    fn perform(&mut self, machine: &Machine, log: &mut Log) -> Reply {
        let as_it_is = Reply::Schedule {
            record: self.record.clone().map(Box::new),
            has_live_job: !self.live.is_empty(),
        };
        let Call::Store(StoreCall::Commit(commit)) = machine.call() else { return as_it_is };
        for write in &commit.writes {
            if write.schedule_check().is_some_and(|(_, allows)| !allows(self.record.as_ref())) {
                return as_it_is;
            } else if let Write::Insert(job) = write
                && self.live.iter().any(|(key, _)| *key == job.key)
            {
                return Reply::Conflict(Some(job.clone()));
            }
        }
        for write in commit.writes {
            let new = match write {
                Write::AddSchedule(new) => Some(new),
                Write::UpdateSchedule(new) => {
                    Some(Schedule { version: Version(new.version.0 + 1), ..new })
                }
                Write::Insert(job) => {
                    self.scene.fired(self.record.as_ref(), &job, log);
                    self.live.extend(fired_name(&job).map(|name| (job.key, name)));
                    continue;
                }
                _ => None,
            };
            self.scene.schedule_changed(self.record.as_ref(), new.as_ref(), log);
            self.record = new;
        }
        Reply::Committed(Vec::new())
    }
}
