//! Steps the protocol machines, and acts on how each one finishes.

use std::ops::Deref;
use std::time::Duration;

use jobproof_model::backoff;
use jobproof_model::lifecycle::{AttemptId, Job, JobId, NodeId, Schedule, Site, Status, WriteId};
use jobproof_model::protocol::{
    Agenda, Answer, Call, Lane, Machine, Protocol, Purpose, Reply, Rest, Stage, Step, Task,
};

use super::batcher::Waiter;
use super::{Node, Output, Ticket};
use crate::store::{Request, StoreError};

const TROUBLE_PAUSE_FIRST: Duration = Duration::from_millis(50);
/// 2^64 divided by the golden ratio: multiplying by it spreads numbers evenly.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

impl<P: Deref<Target: Protocol>> Node<P> {
    /// `record` spares the machine its first read, if a scan has just made it.
    pub(super) fn begin_machine(&mut self, ticket: Ticket, task: Task, record: Option<Job>) {
        if self.store_time.is_none() {
            // Until the store has told the time, a deadline would mean nothing.
            return self.finish(ticket, task, Answer::Rest(Rest::Troubled));
        }
        // Each node counts up from a point of its own, far from every other's.
        let write = WriteId(self.id.0.wrapping_mul(SPREAD).wrapping_add(ticket.0));
        let (place, now) = ((self.id, &self.config.executors[..]), self.now());
        let step = match (Machine::begin(&*self.protocol, task, write, place, now), record) {
            (Step::Waiting(machine), Some(job)) => {
                machine.step(&*self.protocol, Reply::Record(Some(job)), place, now)
            }
            (step, _) => step,
        };
        self.carry_out(ticket, step, self.time.elapsed);
    }

    pub(super) fn step_machine(&mut self, ticket: Ticket, reply: Reply) {
        let Some(entry) = self.machines.remove(&ticket) else { return };
        let (machine, began) = *entry;
        if let Reply::Committed(inserted) = &reply {
            let own = machine.task.job().or(inserted.first().copied());
            let children = machine
                .stage
                .written()
                .map(|job| job.id)
                .filter(|&id| own != Some(id) && id != JobId::default());
            self.outputs.extend(own.into_iter().chain(children).map(Output::Changed));
            match self.next_to_launch(&machine.stage, inserted) {
                Some(job) => self.drive(job.latest_id(), job, true),
                None => machine.stage.written().for_each(|job| self.follow_up(job)),
            }
        } else if let Some((job, winner)) = self.launched_by_rival(&machine, &reply) {
            self.lost_race(job, winner);
        } else if let (Task::Drive(attempt), Reply::Record(Some(job))) = (&machine.task, &reply)
            && job.is_winding_up()
            && *attempt != job.latest_id()
        {
            // A job tells of its end to the driver that claimed it, and a later one waits for that.
            self.begin(Task::Drive(job.latest_id()));
        }
        let (place, now) = ((self.id, &self.config.executors[..]), self.now());
        let step = self.losses.watch_step(ticket, machine, reply, |machine, reply| {
            machine.step(&*self.protocol, reply, place, now)
        });
        self.carry_out(ticket, step, began);
    }

    pub(super) fn store_failed(&mut self, ticket: Ticket, error: StoreError) {
        let is_overdue = self.machines.get(&ticket).is_some_and(|entry| {
            let (machine, began) = &**entry;
            machine.task.is_request() && *began + self.config.request_timeout <= self.time.elapsed
        });
        if is_overdue {
            self.give_up(ticket, error);
        } else {
            self.step_machine(ticket, Reply::Unanswered);
        }
    }

    /// Dropping a machine is as safe as a crash.
    pub(super) fn give_up(&mut self, ticket: Ticket, error: StoreError) {
        self.losses.forget(ticket);
        match self.machines.remove(&ticket).map(|entry| entry.0.task) {
            Some(task) if task.is_request() => {
                self.outputs.push_back(Output::GaveUp(ticket, error))
            }
            Some(task) => self.finish(ticket, task, Answer::Rest(Rest::Troubled)),
            None => {}
        }
    }

    /// A job that has just been submitted, if a scan would find just that, and so can be spared.
    fn next_to_launch(&self, stage: &Stage, inserted: &[JobId]) -> Option<Job> {
        let Stage::Registering(job) = stage else { return None };
        let (id, is_queued) = (inserted[0], job.status() == Status::Queued);
        (is_queued && self.may_launch() && self.pools.would_take(id, job))
            .then(|| Job { id, ..job.clone() })
    }

    fn launched_by_rival<'a>(
        &self,
        machine: &Machine,
        reply: &'a Reply,
    ) -> Option<(&'a Job, NodeId)> {
        let (Stage::Writing(_, purpose) | Stage::Launching(_, purpose), Reply::Conflict(Some(job))) =
            (&machine.stage, reply)
        else {
            return None;
        };
        let launcher = job.attempt(machine.task.attempt())?.launch.as_ref()?.node;
        (matches!(purpose, Purpose::Handle(_) | Purpose::Intent) && launcher != self.id)
            .then_some((job, launcher))
    }

    /// A node gets no hint of its own writes, so it acts on them here.
    fn follow_up(&mut self, written: &Job) {
        if let Some(parent) = written.parent().filter(|_| written.has_ended()) {
            self.begin(Task::Drive(parent));
        }
        if written.is_winding_up() && self.watches.get(written.latest_id()).is_none() {
            self.begin(Task::Drive(written.latest_id()));
        }
        // An instant may be waiting its turn.
        if let Some(schedule) = Schedule::name_in(&written.spec).filter(|_| written.has_ended()) {
            self.wake_if_overdue(schedule);
        }
        match Agenda::of(written).lane {
            Some((lane, _)) if lane == Lane::CLEAN => {}
            Some((lane, _)) if lane == Lane::STOPPING => self.surveys.want(super::Survey::Stopping),
            Some((_, due)) if due > self.now().store => {
                self.duties.poll_by(self.time.elapsed + due.since(self.now().store))
            }
            Some((lane, _)) if lane == Lane::BATCHES => self.surveys.want(super::Survey::Batches),
            Some((lane, _)) => self.pools.wake(Some(&lane)),
            None => {}
        }
    }

    fn carry_out(&mut self, ticket: Ticket, step: Step, began: Duration) {
        match step {
            Step::Waiting(machine) => {
                match machine.call() {
                    Call::Store(call) => {
                        self.batcher.push(Waiter::Machine(ticket), Request::Call(call))
                    }
                    Call::Executor(call) => self.outputs.push_back(Output::Executor(ticket, call)),
                }
                self.machines.insert(ticket, Box::new((machine, began)));
            }
            Step::Done(task, answer) => self.finish(ticket, task, answer),
        }
    }

    fn finish(&mut self, ticket: Ticket, task: Task, answer: Answer) {
        match (task, answer) {
            (Task::Drive(attempt), Answer::Rest(rest)) => self.rest(attempt, rest),
            (Task::Fire(name), Answer::Rest(rest)) => self.fired(&name, rest),
            (task, answer) if task.is_request() => {
                if let Answer::Schedule(schedule) = &answer
                    && let Some(due) = schedule.due()
                {
                    self.set_alarm(&schedule.name, due);
                }
                self.outputs.push_back(Output::Answer(ticket, task, answer))
            }
            _ => {}
        }
    }

    /// Begins to drive an attempt from a record that a scan has just returned.
    pub(super) fn drive(&mut self, attempt: AttemptId, job: Job, takes_slot: bool) {
        let may_begin = self.watches.claim(attempt);
        let executor = self.config.executors.iter().find(|e| e.name == job.spec.executor);
        if let Some(watch) = self.watches.get_mut(attempt) {
            watch.pool = self.pools.of(&job);
            watch.version = job.version;
            watch.has_wind_up |= !may_begin && job.is_winding_up();
            watch.is_local |= takes_slot && executor.is_some_and(|e| e.site == Site::Node);
        }
        if may_begin {
            self.set_slot(attempt, takes_slot);
            let ticket = self.new_ticket();
            self.begin_machine(ticket, Task::Drive(attempt), Some(job));
        }
    }

    fn rest(&mut self, attempt: AttemptId, rest: Rest) {
        let (now, observe_every) = (self.now(), self.config.observe_every);
        let Some(watch) = self.watches.get_mut(attempt) else { return };
        let troubles = std::mem::take(&mut watch.troubles);
        let has_wind_up = std::mem::take(&mut watch.has_wind_up);
        let pause = match rest {
            Rest::Settled if has_wind_up => Duration::ZERO,
            Rest::Settled => {
                self.set_slot(attempt, false);
                return self.watches.forget(attempt);
            }
            Rest::Troubled => {
                watch.troubles = troubles + 1;
                backoff(TROUBLE_PAUSE_FIRST, troubles, observe_every)
            }
            Rest::Waiting { until, launcher } => {
                watch.launcher = launcher;
                watch.is_local &= launcher.is_none_or(|node| node == self.id);
                self.set_slot(attempt, launcher.is_some_and(|node| self.answers_for(node)));
                until.map_or(observe_every, |until| until.since(now.store).min(observe_every))
            }
        };
        self.watches.rest(attempt, self.time.elapsed, self.time.elapsed + pause);
    }

    pub(super) fn set_slot(&mut self, attempt: AttemptId, holds_slot: bool) {
        let Some(watch) = self.watches.get_mut(attempt) else { return };
        let Some(pool) = watch.pool else { return };
        match (std::mem::replace(&mut watch.holds_slot, holds_slot), holds_slot) {
            (false, true) => self.pools.occupy(pool),
            (true, false) => self.pools.release(pool),
            _ => {}
        }
    }
}
