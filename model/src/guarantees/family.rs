//! What the guarantees say about a batch job and its children.
//!
//! Each child is a job with a ledger of its own, which judges whether what it shows is true. So
//! here the statuses of the children can be taken at their word.

use std::collections::BTreeMap;

use super::monitors::Broken;
use super::{Breach, ChildId, Event, Guarantee, Ledger};
use crate::lifecycle::Status;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Family {
    /// For each step: how many children it has, and whether it allows a rerun.
    steps: Vec<(u32, bool)>,
    children: BTreeMap<ChildId, Child>,
    /// The step of the last child to be enrolled.
    reached: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Child {
    status: Status,
    has_users_stop: bool,
    is_clean: bool,
    /// The parent's attempt when the child was last enrolled.
    under: u32,
    /// Its step has completed, and a restart has asked for it again.
    is_void: bool,
}

impl Family {
    pub fn note(&mut self, event: Event, under: u32) {
        match event {
            Event::Planned { children, allow_rerun } => self.steps.push((children, allow_rerun)),
            Event::ChildEnrolled(id) => {
                let child = Child {
                    status: Status::Queued,
                    has_users_stop: false,
                    is_clean: false,
                    under,
                    is_void: false,
                };
                self.children.insert(id, child);
                self.reached = id.step;
            }
            Event::Restarted => {
                for (id, child) in &mut self.children {
                    child.is_void |= id.step < self.reached && self.steps[id.step as usize].1;
                }
            }
            Event::ChildShown { child, status, has_users_stop, is_clean } => {
                self.children.entry(child).and_modify(|child| {
                    *child = Child { status, has_users_stop, is_clean, ..*child }
                });
            }
            _ => {}
        }
    }

    pub fn has_step(&self, step: u32) -> bool {
        (step as usize) < self.steps.len()
    }

    pub fn shows(&self, status: Status) -> bool {
        self.children.values().any(|child| child.status == status)
    }

    /// Whether the parent's attempt has a right to this status.
    pub fn bears_out(&self, attempt: u32, status: Status) -> bool {
        let hides_loss = |child: &Child| child.status == Status::Lost && child.under == attempt;
        match status {
            Status::Succeeded => self.has_completed(self.steps.len()),
            Status::Failed | Status::Stopped => !self.children.values().any(hides_loss),
            _ => true,
        }
    }

    /// Whether every child of the first `steps` steps has succeeded.
    fn has_completed(&self, steps: usize) -> bool {
        let has_succeeded = |(id, child): &(&ChildId, &Child)| {
            (id.step as usize) < steps && child.status == Status::Succeeded && !child.is_void
        };
        let planned: u64 =
            self.steps[..steps].iter().map(|&(children, _)| u64::from(children)).sum();
        self.children.iter().filter(has_succeeded).count() == planned as usize
    }
}

pub(super) fn judge(guarantee: Guarantee, past: &Ledger, family: &Family, event: Event) -> Broken {
    use Guarantee::*;
    let is_under_stop = past.is_stopped();
    // A child that is about to run again, unless a restart was requested since it last ran.
    let unbidden = |id| {
        let child = family.children.get(&id)?;
        (child.under..past.latest())
            .all(|number| !past.facts(number).restart_requested)
            .then_some(child)
    };
    let shown = |id| family.children.get(&id).map(|child| child.status);
    match (guarantee, event) {
        (NoDoubleSubmission, Event::ChildEnrolled(id)) => match shown(id)? {
            Status::Lost if !past.retry_lost => {
                unbidden(id).map(|_| "a lost step ran again, though nobody accepted its loss")
            }
            status => {
                (!status.has_ended()).then_some("a step was queued again before it had ended")
            }
        },
        (NoLostStop, Event::ChildLaunched(_)) if is_under_stop => {
            Some("a step was launched after the stop was acknowledged")
        }
        (NoLostStop, Event::ChildEnrolled(id)) => unbidden(id)
            .filter(|child| child.has_users_stop)
            .map(|_| "a retry ran a step that had been stopped"),
        (NoLostStop, Event::Quiet) if is_under_stop && !past.has_ended() => {
            Some("the stop was acknowledged, and the job goes on")
        }
        (NoLostJob, Event::Removed) => family
            .children
            .values()
            .any(|child| !child.is_clean)
            .then_some(Breach::STEP_DELETED_DIRTY),
        (TrueStatus, Event::Status { status, .. }) if status.has_ended() => family
            .children
            .values()
            .any(|child| !child.status.has_ended())
            .then_some("a job is shown ended before its steps"),
        (TrueStatus, Event::ChildEnrolled(_)) if past.has_ended() => {
            Some("a step was queued after its job was shown ended")
        }
        (SafeCheckpoint, Event::ChildEnrolled(id)) if shown(id) == Some(Status::Succeeded) => {
            let (_, allow_rerun) = family.steps[id.step as usize];
            (!allow_rerun || unbidden(id).is_some())
                .then_some("a step that had completed ran again")
        }
        (SafeCheckpoint, Event::ChildLaunched(id)) => (!family.has_completed(id.step as usize))
            .then_some("a step was launched before the last had completed"),
        _ => None,
    }
}
