//! Which landmarks a world of one job shows.

use jobproof_model::lifecycle::{Attempt, Origin, Reason, Status, Target};
use jobproof_model::protocol::{Machine, Purpose, Stage, Task};

use super::world::World;
use crate::Landmark;

impl Landmark {
    pub(super) fn is_in(self, world: &World) -> bool {
        let shows = |status| world.record.as_ref().is_some_and(|job| job.status() == status);
        let stored = || world.record.iter().flat_map(|job| &job.attempts);
        let doing =
            |test: &dyn Fn(&Machine) -> bool| world.busy().any(|(_, machine)| test(machine));
        // Reasons are erased from the stored record, so they are seen on their way to it.
        let ending = |test: &dyn Fn(&Reason) -> bool| {
            let reason = |attempt: &Attempt| {
                attempt.end.as_ref().and_then(|end| end.reason.as_ref()).is_some_and(test)
            };
            doing(
                &|machine| matches!(&machine.stage, Stage::Writing(job, _) if job.attempts.iter().any(reason)),
            )
        };
        match self {
            Self::Queued => shows(Status::Queued),
            Self::Starting => shows(Status::Starting),
            Self::Running => shows(Status::Running),
            Self::Stopping => shows(Status::Stopping),
            Self::Succeeded => shows(Status::Succeeded),
            Self::Failed => shows(Status::Failed),
            Self::Stopped => shows(Status::Stopped),
            Self::Lost => shows(Status::Lost),
            Self::Abandoned => shows(Status::Abandoned),
            Self::Retried => {
                stored().any(|a| a.origin == Origin::Retry && a.status() == Status::Succeeded)
            }
            Self::Restarted => {
                stored().any(|a| a.origin == Origin::Restart && a.status() == Status::Succeeded)
            }
            Self::TimedOut => ending(&|reason| *reason == Reason::TimedOut),
            Self::Refused => ending(&|reason| matches!(reason, Reason::Refused(_))),
            Self::StoppedBeforeLaunch => ending(&|reason| *reason == Reason::StoppedBeforeLaunch),
            Self::Forced => ending(&|reason| *reason == Reason::Forced),
            Self::Vanished => ending(&|reason| *reason == Reason::Vanished),
            Self::LostToSilence => {
                ending(&|reason| matches!(reason, Reason::NeverFound | Reason::NodeSilent))
            }
            Self::LostAttemptStopped => {
                shows(Status::Lost)
                    && doing(&|m| matches!(&m.stage, Stage::Stopping(job, _) if job.has_ended()))
            }
            Self::LateCall => !world.late.is_empty(),
            Self::LoserDiscarded => {
                doing(&|m| matches!((&m.task, &m.stage), (Task::Drive(_), Stage::Dropping(_))))
            }
            Self::StraySwept => {
                doing(&|m| matches!((&m.task, &m.stage), (Task::Sweep(_), Stage::Dropping(_))))
            }
            Self::IntentAdopted => doing(&|machine| {
                let is_anothers = |attempt: &Attempt| {
                    attempt.launch.as_ref().is_some_and(
                        |l| matches!(l.target, Target::Intent(by) if by != machine.write),
                    )
                };
                matches!(machine.stage, Stage::Writing(_, Purpose::Handle(_)))
                    && stored().nth(machine.task.attempt() as usize - 1).is_some_and(is_anothers)
            }),
            Self::LateArrivalSought => {
                doing(&|machine| matches!(machine.stage, Stage::FindingLast(_)))
            }
            Self::SilentNodeChecked => {
                doing(&|machine| matches!(machine.stage, Stage::CheckingNode(..)))
            }
            Self::Expired => world.is_accepted && world.record.is_none(),
            _ => false,
        }
    }
}
