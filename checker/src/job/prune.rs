//! Leaves out interleavings that cannot differ from ones that are kept. An optimisation: tests
//! compare the verdicts with and without it.
//!
//! It rests on one fact of the protocol's routing: a write that is refused is forgotten, and its
//! task goes on as if it had just read the record. So between a read and a call that only looks or
//! only writes, either the record stays the same, and the read might as well come later, or it
//! changes, and the call is wasted. Calls that act on an execution are never pruned while they can
//! still have an effect: those are the races that the check is for.

use jobproof_model::designs::Choices;
use jobproof_model::lifecycle::{AttemptId, Handle, Job};
use jobproof_model::protocol::{Execution, Machine, Purpose, Stage};
use jobproof_sim::scene::State;

use super::world::{Move, Rules, Slot, World};

impl World {
    /// The machine that has just read the record, if nothing is gained by letting others act before
    /// its next call.
    pub fn must_go_on(&self, rules: &Rules, after: &Move) -> Option<Slot> {
        let Move::Begin(slot, ..) = *after else { return None };
        let machine = self.machines[slot.0].as_ref().filter(|_| rules.check.reduce)?;
        let only_writes = matches!(machine.stage, Stage::Writing(..) | Stage::Deleting(_))
            && !rules.insists(machine);
        (only_writes || self.is_idling(machine, rules)).then_some(slot)
    }

    /// A machine whose next call has the same effect, and the same answer, whenever it is made. It
    /// may as well be made now: a request that is sent again, a lost race for a launch, or the
    /// clearing up of an execution whose attempt has ended too.
    pub fn hurried(&self, rules: &Rules) -> Option<Slot> {
        let record = self.record.as_ref().filter(|_| rules.check.reduce)?;
        // What such a stop is answered depends on what has become of the job by then.
        let has_landed = |machine: &Machine| {
            record.attempts.iter().flat_map(|a| &a.stop).any(|stop| stop.is_by(machine.write))
        };
        let can_be_hurried = |machine: &Machine| {
            let attempt = record
                .attempt(machine.task.attempt())
                .filter(|_| machine.task.job() == Some(record.id));
            let is_decided =
                attempt.is_some_and(|attempt| attempt.handle().is_some() || attempt.end.is_some());
            let is_spent = |handle: &Handle| {
                attempt.is_some_and(|attempt| attempt.end.is_some())
                    && matches!(self.state_of(handle), Some(State::Ended(_)))
                    && !rules.acts_on_looks(machine)
            };
            match &machine.stage {
                Stage::Registering(_) => {
                    !rules.check.design.choices.is_some_and(Choices::keys_expire)
                }
                Stage::Writing(job, purpose) if self.is_stale(job) && !rules.insists(machine) => {
                    match purpose {
                        Purpose::Request => !has_landed(machine),
                        _ => is_decided && !self.scene.kind.is_one_shot(),
                    }
                }
                Stage::Preparing(_) => is_decided,
                Stage::Discarding(job, handle) => self.is_stale(job) && is_spent(handle),
                Stage::Dropping(Execution { handle, .. }) => {
                    is_spent(handle)
                        || is_decided
                            && self.state_of(handle) == Some(State::Inert)
                            && attempt.and_then(|attempt| attempt.handle()) != Some(handle)
                }
                _ => false,
            }
        };
        self.busy().find(|(_, machine)| can_be_hurried(machine)).map(|(slot, _)| slot)
    }

    /// Ends the tasks that a fresh look at the record would do as well, and the late calls that can
    /// no longer have an effect.
    pub fn prune(&mut self, rules: &Rules) {
        self.blank_stale_copies(rules);
        let late = std::mem::take(&mut self.late);
        self.late = late
            .into_iter()
            .filter(|(_, machine)| !self.has_no_effect(machine, rules, true))
            .collect();
        for slot in 0..self.machines.len() {
            let Some(mut machine) = self.machines[slot].take() else { continue };
            if let Stage::Discarding(job, handle) = &machine.stage
                && self.is_stale(job)
            {
                // All that would follow is a write that is refused.
                let attempt = AttemptId { job: job.id, number: machine.task.attempt() };
                machine.stage = Stage::Dropping(Execution {
                    executor: job.spec.executor.clone(),
                    attempt,
                    handle: handle.clone(),
                });
            }
            if !self.is_idling(&machine, rules) && !self.has_twin(&machine, rules) {
                self.machines[slot] = Some(machine);
            }
        }
        self.forget_finished_machines();
    }

    /// Whether another node is about to make the same call, after which this one would have no effect.
    fn has_twin(&self, machine: &Machine, rules: &Rules) -> bool {
        let counts_once = match &machine.stage {
            Stage::Writing(_, Purpose::Status | Purpose::Clean) => !rules.insists(machine),
            Stage::Starting(..)
            | Stage::Stopping(..)
            | Stage::Discarding(..)
            | Stage::Dropping(_) => !rules.acts_on_looks(machine),
            _ => false,
        };
        counts_once
            && !machine.task.is_request()
            && rules.is_anonymous
            && self
                .busy()
                .any(|(_, other)| other.task == machine.task && other.stage == machine.stage)
    }

    fn is_idling(&self, machine: &Machine, rules: &Rules) -> bool {
        let carries_more_than_the_record = match &machine.stage {
            Stage::Writing(_, purpose) => {
                matches!(purpose, Purpose::Intent | Purpose::Handle(_) | Purpose::Refusal(_))
            }
            // It goes on to discard, and may have found its handle in the executor.
            Stage::Stopping(job, handle) => {
                let stored =
                    self.record.as_ref().and_then(|job| job.attempt(machine.task.attempt()));
                has_ended(job, machine)
                    && self.scene.find(handle).is_some()
                    && stored.is_none_or(|stored| {
                        stored.end.is_none() || stored.clean || stored.handle() != Some(handle)
                    })
            }
            _ => false,
        };
        !machine.task.is_request()
            && !carries_more_than_the_record
            && self.has_no_effect(machine, rules, false)
    }

    /// Whether the machine's call changes nothing, whenever it is made.
    fn has_no_effect(&self, machine: &Machine, rules: &Rules, is_late: bool) -> bool {
        let state = |handle| self.state_of(handle);
        match &machine.stage {
            Stage::Writing(job, _) | Stage::Deleting(job) => {
                self.is_stale(job) && (is_late || !rules.insists(machine))
            }
            _ if !is_late && rules.acts_on_looks(machine) => false,
            Stage::Observing(..)
            | Stage::CheckingNode(..)
            | Stage::Finding(_)
            | Stage::FindingLast(_) => true,
            Stage::Starting(_, handle) => state(handle) != Some(State::Inert),
            Stage::Stopping(_, handle) => {
                !matches!(state(handle), Some(State::Inert | State::Running))
            }
            Stage::Discarding(_, handle) | Stage::Dropping(Execution { handle, .. }) => {
                state(handle).is_none()
            }
            _ => false,
        }
    }

    fn state_of(&self, handle: &Handle) -> Option<State> {
        self.scene.find(handle).map(|index| self.scene.executions[index].state)
    }

    fn is_stale(&self, copy: &Job) -> bool {
        self.record.as_ref().is_none_or(|job| (job.id, job.version) != (copy.id, copy.version))
    }
}

/// Whether the machine's attempt has ended, by this copy of the record.
fn has_ended(copy: &Job, machine: &Machine) -> bool {
    copy.attempt(machine.task.attempt()).is_some_and(|attempt| attempt.end.is_some())
}
