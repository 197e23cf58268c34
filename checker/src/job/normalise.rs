//! Merges states that differ only in names, or in details that nothing will look at again.
//!
//! [`World::make_finite`] is part of the model. [`World::normalise`] is an optimisation, and tests
//! compare the verdicts with and without it.

use std::hash::BuildHasher;
use std::mem::discriminant;
use std::sync::Arc;

use jobproof_model::lifecycle::{
    Attempt, AttemptId, End, Handle, Job, NodeId, Spec, Status, Target, Timestamp, Version, WriteId,
};
use jobproof_model::protocol::{
    self, Call, ExecutorCall, Machine, Operation, Purpose, Stage, Task,
};
use jobproof_sim::scene::{self, Execution};
use rustc_hash::FxBuildHasher;

use super::world::{DEAD, DEADLINE, Rules, Slot, World};

const CURRENT: Version = Version(1);
const STALE: Version = Version(0);
const FINISHED: WriteId = WriteId(0);

impl World {
    /// Gives all deadlines one value, and erases what is recorded only for people to read, and the
    /// ids of machines that have finished.
    pub fn make_finite(&mut self) {
        self.each_attempt(|attempt| {
            attempt.due = attempt.due.map(|_| DEADLINE);
            attempt.timed_out_at = attempt.timed_out_at.map(|_| Timestamp(0));
            if let Some(launch) = &mut attempt.launch {
                launch.at = Timestamp(0);
            }
            if let Some(stop) = &mut attempt.stop {
                (stop.at, stop.node) = (Timestamp(0), DEAD);
            }
        });
        self.each_job(|job| job.abandoned_at = job.abandoned_at.map(|_| Timestamp(0)));
        self.forget_finished_machines();
    }

    /// Changes only names and dead details, so every step that was possible still is.
    pub fn normalise(&mut self, rules: &Rules, may_fault: bool) {
        self.blank_stale_copies(rules);
        self.blank_late_calls();
        self.forget_judged_details();
        self.forget_the_past();
        self.sort_nodes(rules, may_fault);
        self.normalise_handles();
    }

    /// Threads that count references to one spec wait for each other at every copy of a record.
    pub fn with_own_spec(&self) -> Self {
        let (mut world, mut own) = (self.clone(), None);
        world.each_job(|job| {
            job.spec = own.get_or_insert_with(|| Arc::new(Spec::clone(&job.spec))).clone();
        });
        world
    }

    pub fn forget_finished_machines(&mut self) {
        let busy = self.busy().fold(0u64, |ids, (slot, _)| ids | 1 << slot.write_id().0);
        self.rename_writes(|write| if busy >> write.0 & 1 == 1 { write } else { FINISHED });
    }

    /// All that can be asked of a version is whether it is still the stored one.
    fn normalise_versions(&mut self) {
        let current = self.record.as_ref().map(|job| (job.id, job.version));
        self.each_job(|job| {
            job.version = if Some((job.id, job.version)) == current { CURRENT } else { STALE }
        });
    }

    /// A stale copy can no longer be written, so all that counts of it is the machine's own attempt.
    pub fn blank_stale_copies(&mut self, rules: &Rules) {
        self.normalise_versions();
        self.each_machine(|machine| {
            let (insists, acts_on_looks) = (rules.insists(machine), rules.acts_on_looks(machine));
            match &mut machine.stage {
                Stage::Writing(job @ Job { version: STALE, .. }, _) if !insists => {
                    job.attempts = Vec::new();
                }
                Stage::Starting(job, _) | Stage::Stopping(job, _)
                    if job.version == STALE && !acts_on_looks && !machine.task.is_request() =>
                {
                    job.attempts.truncate(machine.task.attempt() as usize);
                    job.abandoned_at = None;
                }
                _ => {}
            }
        });
    }

    /// Nobody hears the answer to a late call, so all that counts of its machine is the call.
    fn blank_late_calls(&mut self) {
        for (_, machine) in &mut self.late {
            if let Call::Executor(ExecutorCall { executor, attempt, operation }) = machine.call() {
                machine.task = Task::Drive(attempt);
                machine.write = FINISHED;
                if let Operation::Discard(handle) = operation {
                    machine.stage =
                        Stage::Dropping(protocol::Execution { executor, attempt, handle });
                } else if let Some(job) = machine.stage.job_mut() {
                    (job.version, job.attempts, job.abandoned_at) = (STALE, Vec::new(), None);
                }
            }
        }
    }

    /// An earlier attempt that is clean, and that nothing refers to, might as well have failed.
    fn forget_the_past(&mut self) {
        let machines =
            || self.machines.iter().flatten().chain(self.late.iter().map(|(_, late)| late));
        let is_stopping = machines().any(|machine| matches!(machine.task, Task::Stop { .. }));
        let is_referred_to = |id: AttemptId| {
            let is_dirty = |job: &Job| job.attempt(id.number).is_some_and(|attempt| !attempt.clean);
            self.scene.executions.iter().any(|execution| execution.attempt.number == id.number)
                || machines().any(|machine| {
                    !machine.task.is_request() && machine.task.attempt() == id.number
                        || machine.stage.job().is_some_and(is_dirty)
                })
        };
        let earlier =
            self.record.iter().flat_map(|job| job.numbered().take(job.attempts.len() - 1));
        let past = earlier.take_while(|(id, attempt)| attempt.clean && !is_referred_to(*id)).count()
            as u32;
        if is_stopping {
            return;
        }
        self.scene.ledger.forget_stop_requests();
        for number in 1..=past {
            if !self.scene.ledger.forget_attempt(number) {
                return;
            }
            self.each_job(|job| {
                if let Some(attempt) = job.attempts.get_mut(number as usize - 1) {
                    attempt.end = Some(End::from(Status::Failed));
                    (attempt.launch, attempt.stop) = (None, None);
                }
            });
        }
    }

    /// Once the stored attempt has ended, its times and its reason have been judged for good.
    fn forget_judged_details(&mut self) {
        let Some(record) = &self.record else { return };
        let (id, count) = (record.id, record.attempts.len());
        let ended = record.attempts.iter().take_while(|attempt| attempt.end.is_some()).count();
        self.each_job(|job| {
            for (index, attempt) in job.attempts.iter_mut().enumerate().take(ended) {
                if let Some(end) = attempt.end.as_mut().filter(|_| job.id == id) {
                    (end.reason, attempt.timed_out_at) = (None, None);
                    (attempt.times.started_at, attempt.times.finished_at) = (None, None);
                    attempt.launch.iter_mut().for_each(|launch| launch.seen_running = false);
                    if index + 1 < count {
                        attempt.times.queued_at = Timestamp(0);
                    }
                }
            }
        });
        for execution in &mut self.scene.executions {
            if execution.attempt.job == id && execution.attempt.number as usize <= ended {
                (execution.started_at, execution.finished_at) = (None, None);
            }
        }
    }

    /// Puts the nodes in an order that does not depend on their names. Among anonymous nodes, only a
    /// crash tells which request shares a node with which task.
    fn sort_nodes(&mut self, rules: &Rules, may_fault: bool) {
        let is_paired = may_fault || !rules.is_anonymous;
        let order_of = |is_request: bool| {
            let mut order = Vec::from_iter(0..self.machines.len() / 2);
            order.sort_by_cached_key(|&node| match is_paired {
                true => Some(self.signature(rules, node)),
                false => self.machines[Slot::new(node, is_request).0].as_ref().map(shape),
            });
            order
        };
        let orders = [false, true].map(order_of);
        let place_of = |slot: Slot| {
            orders[usize::from(slot.is_request())]
                .iter()
                .take_while(|&&node| node != slot.node())
                .count()
        };
        let place_of_node = |node: usize| place_of(Slot::new(node, false));
        for (node, _) in &mut self.late {
            *node = if rules.is_anonymous { 0 } else { place_of_node(*node) };
        }
        self.late.sort_by_cached_key(|(node, late)| (*node, shape(late)));
        if orders.iter().all(|order| order.is_sorted()) {
            return;
        }
        let moved = |slot: Slot| Slot::new(place_of(slot), slot.is_request());
        let mut machines = vec![None; self.machines.len()];
        for (slot, machine) in self.machines.drain(..).enumerate() {
            machines[moved(Slot(slot)).0] = machine;
        }
        self.machines = machines;
        self.rename_writes(|write| {
            (write.0 as usize).checked_sub(1).map_or(FINISHED, |slot| moved(Slot(slot)).write_id())
        });
        if !rules.is_anonymous {
            self.rename_nodes(|id| {
                (id.0 as usize)
                    .checked_sub(1)
                    .map_or(DEAD, |node| rules.node_id(place_of_node(node)))
            });
        }
    }

    fn signature(&self, rules: &Rules, node: usize) -> u64 {
        let id = rules.node_id(node);
        let launched = |job: &Job| {
            job.attempts.iter().fold(0u8, |bits, a| {
                bits << 1 | u8::from(a.launch.as_ref().is_some_and(|l| l.node == id))
            })
        };
        let shape = |is_request| self.machines[Slot::new(node, is_request).0].as_ref().map(shape);
        let hosted =
            self.scene.executions.iter().filter(|execution| execution.host == Some(id)).count();
        FxBuildHasher.hash_one((
            shape(false),
            shape(true),
            self.record.as_ref().map(launched),
            hosted,
        ))
    }

    /// Numbers the handles in the order in which the record, the machines and the executor name them.
    fn normalise_handles(&mut self) {
        let mut seen: Vec<Handle> = Vec::with_capacity(8);
        let mut rename = |handle: &mut Handle| {
            let index = seen.iter().position(|known| known == handle).unwrap_or_else(|| {
                seen.push(handle.clone());
                seen.len() - 1
            });
            *handle = scene::handle(index as u32 + 1);
        };
        self.each_attempt(|attempt| {
            if let Some(Target::Handle(handle)) =
                attempt.launch.as_mut().map(|launch| &mut launch.target)
            {
                rename(handle);
            }
        });
        self.each_machine(|machine| {
            if let Task::Sweep(execution) = &mut machine.task {
                rename(&mut execution.handle);
            }
            match &mut machine.stage {
                Stage::Writing(_, Purpose::Handle(handle))
                | Stage::Starting(_, handle)
                | Stage::Observing(_, handle)
                | Stage::Stopping(_, handle)
                | Stage::Discarding(_, handle) => rename(handle),
                Stage::Dropping(execution) => rename(&mut execution.handle),
                _ => {}
            }
        });
        self.scene.executions.sort();
        self.scene.executions.iter_mut().for_each(|execution| rename(&mut execution.handle));
        self.scene.executions.sort();
        self.scene.handles_minted = seen.len() as u32;
    }

    pub fn rename_nodes(&mut self, rename: impl Fn(NodeId) -> NodeId) {
        self.each_attempt(|attempt| {
            attempt.launch.iter_mut().for_each(|launch| launch.node = rename(launch.node))
        });
        self.each_machine(|machine| {
            if let Stage::CheckingNode(_, node) = &mut machine.stage {
                *node = rename(*node);
            }
        });
        self.scene
            .executions
            .iter_mut()
            .for_each(|Execution { host, .. }| *host = host.map(&rename));
    }

    fn rename_writes(&mut self, rename: impl Fn(WriteId) -> WriteId) {
        self.each_machine(|machine| machine.write = rename(machine.write));
        self.each_attempt(|attempt| {
            if let Some(Target::Intent(write)) =
                attempt.launch.as_mut().map(|launch| &mut launch.target)
            {
                *write = rename(*write);
            }
            if let Some(stop) = &mut attempt.stop {
                stop.write = rename(stop.write);
                stop.forced_by = stop.forced_by.map(&rename).filter(|&write| write != FINISHED);
            }
        });
    }

    fn each_machine(&mut self, visit: impl FnMut(&mut Machine)) {
        let late = self.late.iter_mut().map(|(_, machine)| machine);
        self.machines.iter_mut().flatten().chain(late).for_each(visit);
    }

    /// Visits the stored record, and then every copy of it.
    fn each_job(&mut self, mut visit: impl FnMut(&mut Job)) {
        self.record.iter_mut().for_each(&mut visit);
        self.each_machine(|machine| machine.stage.job_mut().into_iter().for_each(&mut visit));
    }

    fn each_attempt(&mut self, mut visit: impl FnMut(&mut Attempt)) {
        self.each_job(|job| job.attempts.iter_mut().for_each(&mut visit));
    }
}

/// Tells most machines apart, by what does not depend on names.
fn shape(machine: &Machine) -> u64 {
    let record = machine.stage.job().map(|job| {
        let shapes = job.attempts.iter().map(|a| (a.status(), a.times, a.clean, a.timed_out_at));
        (job.version, shapes.fold(0, |hash, shape| FxBuildHasher.hash_one((hash, shape))))
    });
    let purpose = match &machine.stage {
        Stage::Writing(_, purpose) => Some(discriminant(purpose)),
        _ => None,
    };
    let task = (discriminant(&machine.task), machine.task.attempt());
    FxBuildHasher.hash_one((task, discriminant(&machine.stage), purpose, record))
}
