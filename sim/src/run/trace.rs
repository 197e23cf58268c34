//! Writes a run down as the steps of a scenario.

use std::collections::BTreeSet;

use jobproof_manager::node::Ticket;
use jobproof_manager::store::Response;
use jobproof_model::lifecycle::{NodeId, Timestamp};
use jobproof_model::protocol::{Machine, Reply, Stage, Task};

use super::host::Input;
use super::{Message, Simulation};
use crate::scenario::{Action, Fate, Step};

#[derive(Default)]
pub(super) struct Trace {
    pub steps: Vec<Step>,
    /// The machines whose beginning has been written down.
    begun: BTreeSet<(NodeId, Ticket)>,
}

impl Simulation {
    pub(super) fn trace(&mut self, step: impl FnOnce(&Self) -> Step) {
        if self.trace.is_some() {
            let step = step(self);
            self.trace.iter_mut().for_each(|trace| trace.steps.push(step.clone()));
        }
    }

    /// For each request in the message, the step that it stands for. Scans and heartbeats have none.
    pub(super) fn steps_of(
        &mut self,
        host: usize,
        message: &Message,
        fate: Fate,
        at: Option<Timestamp>,
    ) -> Vec<Option<Step>> {
        if self.trace.is_none() {
            return Vec::new();
        }
        self.hosts[host].read_clocks(self.now);
        let tickets: Vec<Option<Ticket>> = match message {
            Message::Store(batch) => batch.receipt.machines().collect(),
            Message::Executor(ticket, _) => vec![Some(*ticket)],
            Message::List => Vec::new(),
        };
        let step = |ticket: Option<Ticket>| {
            let (ticket, node) = (ticket?, self.hosts[host].node.as_ref()?);
            let machine = node.machine(ticket)?;
            let step = self.timed(
                host,
                Step::calling(machine, host, self.world.key_of(&machine.task)),
                machine,
            );
            let at = at.filter(|_| {
                matches!(step.action, Action::Start | Action::Execute | Action::Discard)
            });
            // A task begins with its first read that is answered.
            if !step.action.is_call() {
                (fate == Fate::Applied).then_some(())?;
                self.trace.as_mut()?.begun.insert((node.id(), ticket));
            }
            Some(Step { fate, at: at.map(Timestamp::as_millis), ..step })
        };
        tickets.into_iter().map(step).collect()
    }

    pub(super) fn trace_call(&mut self, steps: &[Option<Step>], heard: &Input) {
        for (index, step) in steps.iter().enumerate() {
            let Some(step) = step else { continue };
            let is_silent = matches!(heard, Input::Store(_, Ok(executed))
                if executed.responses[index] == Response::Reply(Reply::Silent(true)));
            self.trace(|_| Step {
                fate: if is_silent { Fate::Silent } else { step.fate },
                ..step.clone()
            });
        }
    }

    /// Writes down the tasks that began with no read of their own: from a scan, or a submission.
    pub(super) fn trace_beginnings(&mut self, host: usize) {
        let Some(mut trace) = self.trace.take() else { return };
        for node in self.hosts[host].node.iter() {
            for (ticket, machine) in node.machines() {
                if !matches!(machine.stage, Stage::Reading(_) | Stage::ReadingSchedule(_))
                    && trace.begun.insert((node.id(), ticket))
                {
                    let step =
                        Step::beginning(&machine.task, host, self.world.key_of(&machine.task));
                    trace.steps.push(self.timed(host, step, machine));
                }
            }
        }
        self.trace = Some(trace);
    }

    pub(super) fn step_on_execution(&self, action: Action, subject: usize, index: usize) -> Step {
        let subject = &self.world.subjects[subject];
        let attempt = subject.scene.executions[index].attempt.number;
        Step {
            execution: subject.scene.rank(index),
            ..Step::new(action, None, subject.key.clone(), attempt)
        }
    }

    fn timed(&self, host: usize, mut step: Step, machine: &Machine) -> Step {
        let now = self.hosts[host].node.as_ref().map_or_default(|node| node.now());
        (step.clock, step.wall) =
            (now.store.as_millis().max(0).cast_unsigned(), now.wall.as_millis());
        if let (Action::Sweep, Task::Sweep(swept)) = (step.action, &machine.task) {
            let scene = self
                .world
                .subject_with_id(swept.attempt.job)
                .map(|at| &self.world.subjects[at].scene);
            step.execution =
                scene.and_then(|scene| Some(scene.rank(scene.find(&swept.handle)?))).unwrap_or(1);
        }
        step
    }
}
