//! Counts the attempts that this node records as lost.

use jobproof_model::lifecycle::{Job, Status};
use jobproof_model::protocol::{Machine, Reply, Step};
use rustc_hash::FxHashSet;

use super::Ticket;

#[derive(Default)]
pub(super) struct Losses {
    /// The machines that are writing a loss. Of nodes that race to do so, only the winner counts it.
    writing: FxHashSet<Ticket>,
    pub recorded: u64,
}

fn lost_in(job: &Job) -> usize {
    job.attempts.iter().filter(|attempt| attempt.status() == Status::Lost).count()
}

impl Losses {
    pub fn forget(&mut self, ticket: Ticket) {
        self.writing.remove(&ticket);
    }

    pub fn watch_step(
        &mut self,
        ticket: Ticket,
        machine: Machine,
        reply: Reply,
        step: impl FnOnce(Machine, Reply) -> Step,
    ) -> Step {
        if reply != Reply::Unanswered && self.writing.remove(&ticket) {
            self.recorded += u64::from(matches!(reply, Reply::Committed(_)));
        }
        let known = match &reply {
            Reply::Record(record) | Reply::Conflict(record) => record.as_ref(),
            _ => machine.stage.job(),
        };
        let lost_before = known.map(lost_in);
        let step = step(machine, reply);
        if let Step::Waiting(next) = &step
            && next.stage.job().map(lost_in) > lost_before
        {
            self.writing.insert(ticket);
        }
        step
    }
}
