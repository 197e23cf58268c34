//! Merges worlds that differ only in numbers, or in details that nothing will look at again.

use jobproof_model::lifecycle::{End, Job, Status, Times, Version, WriteId};
use jobproof_model::protocol::{Machine, Purpose, Stage, Write};
use jobproof_sim::scene::State;

use super::world::{DEADLINE, Member, World, member_of};

const CURRENT: Version = Version(1);
const STALE: Version = Version(0);

impl World {
    /// Part of the model. All that can be asked of a version is whether it is still the stored one.
    pub fn make_finite(&mut self) {
        let versions: Vec<_> =
            self.members.iter().map(|member| Some(member.record.as_ref()?.version)).collect();
        let has_request = self.machines[self.request_node()].is_some();
        self.each_job(|job| {
            job.version =
                if versions[member_of(job.id)] == Some(job.version) { CURRENT } else { STALE };
            for attempt in &mut job.attempts {
                attempt.due = attempt.due.map(|_| DEADLINE);
                for stop in attempt.stop.iter_mut().filter(|_| !has_request) {
                    (stop.write, stop.forced_by) = (WriteId::default(), None);
                }
            }
        });
    }

    /// An optimisation: tests compare the verdicts with and without it.
    pub fn reduce(&mut self) {
        let late = std::mem::take(&mut self.late);
        self.late = late.into_iter().filter(|(_, machine)| !self.is_doomed(machine)).collect();
        for node in 0..self.request_node() {
            // Its task would go on as if it had just read the record. A launch has a handle to drop.
            let is_idle = |machine: &Machine| {
                self.is_doomed(machine)
                    && !matches!(
                        machine.stage,
                        Stage::Launching(..) | Stage::Writing(_, Purpose::Handle(_))
                    )
            };
            if self.machines[node].as_ref().is_some_and(is_idle) {
                self.machines[node] = None;
            }
        }
        if self.machines[self.request_node()].is_some() {
            return;
        }
        for member in &mut self.members {
            // A parent's requests also bear on its children, until they have all ended.
            if member.record.as_ref().is_none_or(|job| job.spec.place.is_some() || job.has_ended())
            {
                member.scene.ledger.forget_stop_requests();
            }
            member.scene.ledger.forget_clean_details();
            let child = member.record.iter().filter(|job| job.spec.place.is_some());
            for number in child.flat_map(|job| 1..job.latest_id().number) {
                member.scene.ledger.forget_attempt(number);
            }
        }
        let clean = |member: &Member| {
            member.record.iter().flat_map(|job| &job.attempts).map(|a| a.clean).collect()
        };
        let stored: Vec<Vec<bool>> = self.members.iter().map(clean).collect();
        self.each_job(|job| {
            let (clean, is_child) = (&stored[member_of(job.id)], job.spec.place.is_some());
            let count = clean.len();
            for (number, (attempt, _)) in (1..)
                .zip(job.attempts.iter_mut().zip(clean))
                .filter(|(_, (attempt, is_clean))| attempt.clean && **is_clean)
            {
                attempt.end = attempt.end.take().map(|end| End { reason: None, ..end });
                attempt.times = Times::default();
                attempt.launch.take_if(|_| is_child);
                if attempt.hold.is_some() && is_child && attempt.status() == Status::Succeeded {
                    (attempt.under, attempt.stop) = (Some(1), None);
                }
                if number < count && attempt.status() != Status::Succeeded {
                    attempt.end = Some(End::from(Status::Failed));
                    (attempt.stop, attempt.timed_out_at) = (None, None);
                }
            }
        });
    }

    /// Whether the machine's call changes nothing, whenever it is made.
    fn is_doomed(&self, machine: &Machine) -> bool {
        match &machine.stage {
            Stage::Starting(job, handle) => {
                let scene = &self.members[member_of(job.id)].scene;
                scene.find(handle).is_none_or(|index| scene.executions[index].state != State::Inert)
            }
            // All that can follow is a write to the parent, unless it has a stop to pass on.
            Stage::Gathering(job, ..) | Stage::Recalling(job, _) => {
                job.version == STALE
                    && job
                        .attempt(machine.task.attempt())
                        .is_some_and(|a| a.is_open() || a.end.is_some())
            }
            stage => stage.written().any(|job| job.id.0 > 0 && job.version == STALE),
        }
    }

    /// Visits the stored records, and every copy of one.
    fn each_job(&mut self, mut visit: impl FnMut(&mut Job)) {
        self.members.iter_mut().flat_map(|member| &mut member.record).for_each(&mut visit);
        for machine in
            self.machines.iter_mut().flatten().chain(self.late.iter_mut().map(|(_, late)| late))
        {
            machine.stage.job_mut().into_iter().for_each(&mut visit);
            if let Stage::Enrolling(_, writes)
            | Stage::Cancelling(_, writes)
            | Stage::Enlisting(_, writes) = &mut machine.stage
            {
                for write in writes {
                    if let Write::Update(job) = write {
                        visit(job);
                    }
                }
            }
        }
    }
}
