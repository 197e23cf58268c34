//! What has to be true of a parent's end, given what became of its children.

use jobproof_model::lifecycle::{Attempt, Job, Origin, Reason, Status};

use crate::run::Simulation;

impl Simulation {
    pub(super) fn inspect_parent(&mut self, subject: usize, old: &Job, new: &Job) {
        let number = old.latest_id().number;
        let Some(attempt) = new.attempt(number) else { return };
        let children = || {
            let latest = self.world.children(subject).map(Job::latest);
            Vec::from_iter(latest.filter(|child| child.under == Some(number)))
        };
        let is_retried = new.attempt(number + 1).is_some_and(|next| next.origin == Origin::Retry);
        let reason = attempt.end.as_ref().and_then(|end| end.reason.as_ref());
        if is_retried && matches!(reason, Some(Reason::Step(_))) {
            // One that timed out may not have reached the children that an earlier attempt lost.
            let is_left_lost =
                |child: &&Attempt| attempt.timed_out_at.is_some() && child.status() == Status::Lost;
            let latest = self.world.children(subject).map(Job::latest);
            let is_right = may_retry(&Vec::from_iter(
                children().into_iter().chain(latest.filter(is_left_lost)),
            ));
            self.require(is_right, &new.key, "a retry ran a step again that a user had stopped");
        } else if new.spec.is_application
            && !old.has_ended()
            && new.has_ended()
            && attempt.status() == Status::Succeeded
        {
            let is_right = bears_out(attempt, new.status(), &children());
            self.require(is_right, &new.key, "an application's end belies that of its jobs");
        }
    }
}

/// If any child is lost, the parent ends as one of those does.
fn may_retry(children: &[&Attempt]) -> bool {
    let with = |status| children.iter().filter(move |child| child.status() == status);
    match with(Status::Lost).count() {
        0 => !with(Status::Failed).chain(with(Status::Stopped)).any(|child| child.has_users_stop()),
        _ => with(Status::Lost).any(|child| !child.has_users_stop()),
    }
}

/// With a driver that succeeded, it is `stopped` if a stop cost it a job, and only then.
fn bears_out(driver: &Attempt, status: Status, jobs: &[&Attempt]) -> bool {
    let Some(own) = &driver.stop else { return status == Status::Succeeded };
    let stops = jobs.iter().flat_map(|job| &job.stop);
    let mut of_claimed = stops.filter(|stop| stop.cause != Some(Reason::Unclaimed));
    match status {
        // A forced stop finds the jobs that an earlier one took over, and cannot tell them apart.
        Status::Stopped => own.forces_children || of_claimed.next().is_some(),
        // A user who forces an unclaimed job's stop makes it theirs, and its cause is gone.
        _ => of_claimed.all(|stop| stop.write != own.write || stop.forced_by.is_some()),
    }
}
