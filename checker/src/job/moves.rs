//! Everything that can happen next: to a call, to an execution, to a node, and at a user's hand.

use jobproof_model::lifecycle::{Attempt, Job, Status, Timestamp};
use jobproof_model::protocol::{Machine, Stage, Task};
use jobproof_sim::Fault;
use jobproof_sim::scenario::Fate;

use super::world::{Clocks, DEAD, Move, Rules, Slot, World};
use crate::counterexample::KEY;

/// The most requests under way at once.
const REQUESTS_MAX: usize = 2;

/// Times come from a tiny domain, in milliseconds. Attempt `n` is queued at `10(n - 1)`, starts 3
/// later, ends 6 later, and is polled at `10n`. A fault moves one reading across its neighbours.
const ATTEMPT_MILLIS: i64 = 10;
const STARTS: [Option<i64>; 4] = [Some(3), None, Some(-5), Some(9)];
const FINISHES: [Option<i64>; 3] = [Some(6), None, Some(1)];
const WALL_SKEWS: [i64; 2] = [-15, 5];

/// A move, and the fault that it spends, if any.
pub(crate) type Choice = (Move, Option<Fault>);

struct Choices<'a> {
    world: &'a World,
    rules: &'a Rules,
    may_fault: bool,
    found: Vec<Choice>,
}

impl World {
    /// Moves that spend no fault come first. `pinned` is the only machine that may move, if any.
    pub fn choices(&self, rules: &Rules, may_fault: bool, pinned: Option<Slot>) -> Vec<Choice> {
        let mut choices = Choices { world: self, rules, may_fault, found: Vec::with_capacity(32) };
        if let Some((slot, machine)) = self.busy().find(|(slot, _)| Some(*slot) == pinned) {
            choices.of_call(slot, machine);
        } else {
            let machines_of = |node: usize| &self.machines[2 * node..2 * node + 2];
            let is_like_the_last =
                |node| rules.is_anonymous && node > 0 && machines_of(node) == machines_of(node - 1);
            (0..self.machines.len() / 2)
                .filter(|&node| !is_like_the_last(node))
                .for_each(|node| choices.of_node(node));
            choices.of_executor();
        }
        choices.found.sort_by_key(|(_, fault)| fault.is_some());
        choices.found
    }

    /// What a node does unasked, again and again, apart from retention.
    pub fn duties(&self, rules: &Rules, node: usize) -> impl Iterator<Item = Task> {
        let attempts = self.record.iter().flat_map(Job::numbered).map(|(id, _)| Task::Drive(id));
        let listed = self.scene.executions.iter().filter(move |execution| {
            !self.scene.kind.is_one_shot() && execution.is_reachable_from(rules.node_id(node))
        });
        attempts.chain(listed.map(|execution| Task::Sweep(execution.listing())))
    }

    /// What a sound clock reads now.
    pub fn clocks(&self, is_overdue: bool) -> Clocks {
        let attempts = self.record.as_ref().map_or(0, |job| job.attempts.len());
        Clocks { wall: Timestamp::from_millis(ATTEMPT_MILLIS * attempts as i64), is_overdue }
    }

    /// What becomes of the machine's call if no fault strikes, and the time that it reports.
    pub fn sound_call(machine: &Machine) -> (Fate, Option<Timestamp>) {
        let fate = if matches!(machine.stage, Stage::CheckingNode(_, DEAD)) {
            Fate::Silent
        } else {
            Fate::Applied
        };
        let offset = if starts(machine) { STARTS[0] } else { None };
        (fate, reported(machine.task.attempt(), offset))
    }
}

fn starts(machine: &Machine) -> bool {
    matches!(machine.stage, Stage::Starting(..) | Stage::Submitting(_))
}

fn reported(attempt: u32, offset: Option<i64>) -> Option<Timestamp> {
    offset.map(|offset| Timestamp::from_millis(ATTEMPT_MILLIS * (i64::from(attempt) - 1) + offset))
}

impl Choices<'_> {
    fn add(&mut self, play: Move) {
        self.found.push((play, None));
    }

    fn add_fault(&mut self, fault: Fault, play: impl FnOnce() -> Move) {
        if self.may_fault && self.rules.check.fault_kinds.has(fault) {
            self.found.push((play(), Some(fault)));
        }
    }

    fn of_node(&mut self, node: usize) {
        let (world, rules) = (self.world, self.rules);
        for slot in [Slot::new(node, false), Slot::new(node, true)] {
            match &world.machines[slot.0] {
                Some(machine) => self.of_call(slot, machine),
                None if slot == Slot::new(node, true) => self.of_users(slot),
                None => {
                    for task in world.duties(rules, node).chain(self.retention()) {
                        self.with_clocks(slot, &task, true, |clocks| {
                            Move::Begin(slot, task.clone(), clocks)
                        });
                    }
                }
            }
        }
        self.add_fault(Fault::Crash, || Move::Crash(node));
    }

    /// A key is remembered only while its job is retained, so no submission may be under way.
    fn retention(&self) -> Option<Task> {
        let job =
            self.world.record.as_ref().filter(|job| job.is_clean() && self.world.is_accepted)?;
        let late = self.world.late.iter().map(|(_, late)| late);
        let mut under_way = self.world.busy().map(|(_, machine)| machine).chain(late);
        (!under_way.any(|machine| matches!(machine.stage, Stage::Registering(_))))
            .then_some(Task::Expire(job.id))
    }

    /// Users may ask for anything at any time, and ask again if they get no answer. Left out are
    /// restarts beyond the bound on attempts, and requests that could only be refused at once.
    fn of_users(&mut self, slot: Slot) {
        let (world, rules) = (self.world, self.rules);
        let requests =
            || world.busy().map(|(_, machine)| &machine.task).filter(|task| task.is_request());
        if requests().count() >= REQUESTS_MAX {
            return;
        }
        let (policy, spec) = &rules.policies[usize::from(world.policy)];
        let mut tasks = Vec::new();
        if !world.is_accepted {
            tasks.push(Task::Submit { key: KEY, spec: spec.clone() });
        }
        if let Some(job) = &world.record {
            let may_force = job.latest().launch.is_some() && !job.has_ended();
            for force in [false, true].into_iter().filter(|&force| may_force || !force) {
                let stop = Task::Stop { job: job.id, force };
                if requests().all(|task| *task != stop) {
                    tasks.push(stop);
                }
            }
            let may_restart =
                *policy == Default::default() && job.attempts.len() < rules.check.attempts.into();
            if may_restart
                && matches!(job.status(), Status::Failed | Status::Stopped | Status::Lost)
            {
                tasks.extend([Task::restart(job.latest_id()), Task::Abandon(job.id)]);
            }
        }
        for task in tasks {
            self.with_clocks(slot, &task, true, |clocks| Move::Begin(slot, task.clone(), clocks));
        }
    }

    fn of_call(&mut self, slot: Slot, machine: &Machine) {
        let (sound, at) = World::sound_call(machine);
        let clocks = self.world.clocks(false);
        let with_fate = |fate| Move::Call { slot, fate, clocks, at };
        let hears_record = matches!(machine.stage, Stage::Writing(..) | Stage::Registering(_));
        self.with_clocks(slot, &machine.task, hears_record, |clocks| Move::Call {
            slot,
            fate: sound,
            clocks,
            at,
        });

        self.add_fault(Fault::Dropped, || with_fate(Fate::Dropped));
        match &machine.stage {
            Stage::CheckingNode(..) => {
                return self.add_fault(Fault::Pause, || with_fate(Fate::Silent));
            }
            // A call that only looks is the same whether it is dropped, unanswered or late.
            Stage::Observing(..) | Stage::Finding(_) | Stage::FindingLast(_) => return,
            Stage::Preparing(job) => {
                let id = job.latest_id();
                if self.world.scene.executions.iter().any(|execution| execution.attempt == id) {
                    self.add(with_fate(Fate::Reused));
                }
                self.add_fault(Fault::Refusal, || with_fate(Fate::Refused));
            }
            Stage::Submitting(_) => self.add_fault(Fault::Refusal, || with_fate(Fate::Refused)),
            _ => {}
        }
        self.add_fault(Fault::ReplyLost, || with_fate(Fate::ReplyLost));
        self.add_fault(Fault::Late, || with_fate(Fate::Late));
        for &offset in STARTS[1..].iter().filter(|_| starts(machine)) {
            let at = reported(machine.task.attempt(), offset);
            self.add_fault(Fault::NonsenseTimes, || Move::Call { slot, fate: sound, clocks, at });
        }
    }

    /// Adds a step under every reading of the clocks that could change it. A deadline is judged
    /// when a record arrives, and only a step that leads to a write can keep a time.
    fn with_clocks(
        &mut self,
        slot: Slot,
        task: &Task,
        hears_record: bool,
        play: impl Fn(Clocks) -> Move,
    ) {
        let sound = self.world.clocks(false);
        self.add(play(sound));
        if hears_record && matches!(task, Task::Drive(_)) && self.may_seem_overdue(slot, task) {
            self.add(play(self.world.clocks(true)));
        }
        if !hears_record || task.is_request() {
            for skew in WALL_SKEWS {
                let wall = Timestamp::from_millis(sound.wall.as_millis() + skew);
                self.add_fault(Fault::ClockSkew, || play(Clocks { wall, ..sound }));
            }
        }
    }

    fn may_seem_overdue(&self, slot: Slot, task: &Task) -> bool {
        let world = self.world;
        // The record that the step will hear of is the stored one, or the one that it writes.
        let written = world.machines[slot.0].as_ref().and_then(|machine| machine.stage.job());
        let attempts =
            || world.record.iter().chain(written).filter_map(|job| job.attempt(task.attempt()));
        let has_deadline =
            |attempt: &Attempt| attempt.due.is_some() && attempt.launch.is_some() && !attempt.clean;

        let others = world.busy().filter(|(other, _)| *other != slot).map(|(_, machine)| machine);
        let mut under_way = others.chain(world.late.iter().map(|(_, machine)| machine));
        let must_wait = if !self.rules.check.fault_kinds.has(Fault::ClockSkew) {
            // With sound clocks, a deadline outlasts every call.
            under_way.next().is_some()
        } else {
            // The assumption behind `findable`: a late arrival comes while we still look.
            attempts().any(|attempt| attempt.status() == Status::Lost && has_deadline(attempt))
                && under_way.any(|other| {
                    matches!(other.stage, Stage::Submitting(_))
                        && other.task.attempt() == task.attempt()
                })
        };
        attempts().any(has_deadline) && !must_wait
    }

    fn of_executor(&mut self) {
        let world = self.world;
        for (index, (_, machine)) in world.late.iter().enumerate() {
            self.add(Move::Land { index, at: World::sound_call(machine).1 });
        }
        for (index, execution) in world.scene.executions.iter().enumerate() {
            for &outcome in execution.state.outcomes() {
                let end = |offset| Move::End {
                    index,
                    outcome,
                    at: reported(execution.attempt.number, offset),
                };
                self.add(end(FINISHES[0]));
                for &offset in &FINISHES[1..] {
                    self.add_fault(Fault::NonsenseTimes, || end(offset));
                }
            }
            self.add_fault(Fault::Vanish, || Move::Vanish(index));
        }
    }
}
