//! Which landmarks a world of a parent and its children shows.

use jobproof_model::lifecycle::{Cursor, Job, Origin, Status};
use jobproof_model::protocol::{Machine, Purpose, Stage, Task};

use super::world::World;
use crate::Landmark;

impl World {
    pub fn shows(&self, landmark: Landmark) -> bool {
        let Some(root) = self.root() else { return landmark == Landmark::Expired };
        let (status, latest) = (root.status(), root.latest());
        let some_child = |test: &dyn Fn(&Job) -> bool| self.records().skip(1).any(test);
        let doing = |test: &dyn Fn(&Machine) -> bool| self.machines.iter().flatten().any(test);
        match landmark {
            Landmark::Succeeded => status == Status::Succeeded,
            Landmark::Failed => status == Status::Failed,
            Landmark::Stopped => status == Status::Stopped,
            Landmark::Lost => status == Status::Lost,
            Landmark::Retried => status == Status::Succeeded && latest.origin == Origin::Retry,
            Landmark::Restarted => status == Status::Succeeded && latest.origin == Origin::Restart,
            Landmark::TimedOut => status == Status::Failed && latest.timed_out_at.is_some(),
            Landmark::StoppedBetweenSteps => {
                status == Status::Stopped
                    && latest.cursor() == Some(Cursor { step: 1, enrolled: 0 })
            }
            Landmark::StepSkipped => {
                status == Status::Succeeded
                    && some_child(&|child| child.parent() != Some(root.latest_id()))
            }
            Landmark::StepRerun => some_child(&|child| {
                child.attempts.len() > 1 && child.attempts[0].status() == Status::Succeeded
            }),
            Landmark::Resumed => self
                .members
                .iter()
                .flat_map(|m| &m.scene.executions)
                .any(|e| e.resumes_from.is_some()),
            Landmark::LaunchBarred => doing(
                &|m| matches!(&m.stage, Stage::Writing(job, Purpose::Handle(_)) if job.has_ended()),
            ),
            Landmark::SupersededCheckpoint => doing(
                &|m| matches!(m.task, Task::Checkpoint(id, _) if self.record(id).is_some_and(Job::has_ended)),
            ),
            Landmark::FailedOver => {
                status == Status::Succeeded && latest.origin == Origin::Failover
            }
            Landmark::Suspended => some_child(&|child| child.status() == Status::Suspended),
            Landmark::Claimed => doing(&|m| {
                m.task.is_request()
                    && m.stage.written().any(|job| {
                        job.id.0 > 1 && job.attempts.len() == 1 && job.latest().under > Some(1)
                    })
            }),
            Landmark::Unclaimed => some_child(&|child| {
                child.status() == Status::Failed
                    && child.latest().stop.as_ref().is_some_and(|stop| stop.cause.is_some())
            }),
            Landmark::SupersededDriver => doing(&|m| {
                matches!(m.stage, Stage::Enlisting(..))
                    && root.attempt(m.task.attempt()).is_some_and(|driver| driver.end.is_some())
            }),
            _ => false,
        }
    }
}
