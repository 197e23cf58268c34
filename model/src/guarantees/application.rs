//! What the guarantees say about an application and its jobs. Its driver is judged like any job.

use std::collections::BTreeMap;

use super::monitors::Broken;
use super::{Breach, ChildId, Event, Guarantee, Ledger};
use crate::lifecycle::Status;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Application {
    jobs: BTreeMap<ChildId, Member>,
    has_ended: bool,
    is_clean: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Member {
    status: Status,
    is_clean: bool,
    claimed_by: u32,
}

impl Application {
    pub fn note(&mut self, event: Event) {
        match event {
            Event::Claimed { child, by } => {
                let new = Member { status: Status::Queued, is_clean: false, claimed_by: by };
                self.jobs.entry(child).or_insert(new).claimed_by = by;
            }
            Event::ChildShown { child, status, is_clean, .. } => {
                self.jobs.entry(child).and_modify(|job| {
                    // Nobody can claim a success.
                    let claimed_by = if status == Status::Succeeded { 0 } else { job.claimed_by };
                    *job = Member { status, is_clean, claimed_by };
                });
            }
            Event::ApplicationEnded => self.has_ended = true,
            Event::ApplicationCleaned => self.is_clean = true,
            Event::Restarted => (self.has_ended, self.is_clean) = (false, false),
            _ => {}
        }
    }
}

pub(super) fn judge(
    guarantee: Guarantee,
    past: &Ledger,
    application: &Application,
    event: Event,
) -> Broken {
    use Guarantee::*;
    let (latest, mut jobs) = (past.latest(), application.jobs.values());
    let is_winding_up = past.has_ended() && !application.has_ended;
    match (guarantee, event) {
        (NoDoubleSubmission, Event::ChildEnrolled(id)) => {
            let job = application.jobs.get(&id)?;
            let was_restarted =
                (job.claimed_by..latest).any(|number| past.facts(number).restart_requested);
            let may_rerun =
                job.status.has_ended() && job.status != Status::Succeeded && was_restarted;
            (!may_rerun).then_some("one name gave the application's job a second run")
        }
        (NoLostStop, Event::ChildLaunched(_)) if past.is_stopped() => {
            Some("a job was launched after its application's stop was acknowledged")
        }
        (NoLostStop, Event::Quiet) if past.is_stopped() && !application.has_ended => {
            Some("the stop was acknowledged, and the application goes on")
        }
        (NoLostJob, Event::Quiet) if is_winding_up => {
            let is_awaited = |job: &Member| {
                job.status.has_ended() || job.claimed_by == latest && !past.lets_no_child_run()
            };
            let waits =
                jobs.clone().all(is_awaited) && jobs.any(|job| job.status == Status::Running);
            (!waits).then_some("the driver has ended, and the application never does")
        }
        (NoLostJob, Event::Quiet) => (application.has_ended && !application.is_clean)
            .then_some(Breach::APPLICATION_NEVER_CLEANED),
        (NoLostJob, Event::Removed) => {
            (!application.is_clean).then_some(Breach::APPLICATION_DELETED_DIRTY)
        }
        (TrueStatus, Event::ApplicationEnded) => (!past.has_ended()
            || jobs.any(|job| !job.status.has_ended()))
        .then_some("an application is shown ended before its driver and its jobs"),
        (RecoveryOrder, Event::Claimed { by, .. }) => past
            .facts(by)
            .shown_ended()
            .then_some("a driver that had ended submitted or claimed a job"),
        (RecoveryOrder, Event::ChildLaunched(id)) => {
            (application.jobs.get(&id)?.claimed_by != latest || past.lets_no_child_run())
                .then_some("a job was launched that no live driver had claimed")
        }
        (RecoveryOrder, Event::ChildShown { is_clean: true, .. }) if !application.has_ended => {
            Some("a result became clean before its application had ended")
        }
        (RecoveryOrder, Event::ApplicationCleaned) => {
            jobs.any(|job| !job.is_clean).then_some("an application became clean before its jobs")
        }
        _ => None,
    }
}
