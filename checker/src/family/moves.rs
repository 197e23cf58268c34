//! Everything that can happen next to a parent and its children.

use jobproof_model::designs::Model;
use jobproof_model::lifecycle::{Job, Outcome, Status};
use jobproof_model::protocol::{Call, Machine, Purpose, Stage, StoreCall, Task};
use jobproof_sim::Fault;
use jobproof_sim::scenario::{Fate, enlist};
use jobproof_sim::scene::{State, checkpoint};

use super::world::{Move, World, member_of};
use super::{Rules, Theme};

/// The most checkpoints of the first attempt. Two can pass each other.
const CHECKPOINTS_MAX: u64 = 2;

/// A move, and the fault that it spends, if any.
pub(super) type Choice = (Move, Option<Fault>);

impl World {
    pub fn choices(&self, rules: &Rules) -> Vec<Choice> {
        let mut found = Vec::new();
        let first_idle = self.machines.iter().position(Option::is_none);
        for (node, machine) in self.machines.iter().enumerate() {
            let begin = |(task, is_overdue)| (Move::Begin { node, task, is_overdue }, None);
            match machine {
                Some(_) => found.extend(self.choices_of_call(node)),
                None if node == self.request_node() => {
                    found.extend(self.requests(rules).into_iter().map(|task| begin((task, false))))
                }
                None if Some(node) == first_idle || !rules.check.reduce => {
                    let expiry = self
                        .root()
                        .filter(|root| root.is_clean())
                        .map(|root| (Task::Expire(root.id), false));
                    found.extend(self.duties().chain(expiry).map(begin));
                }
                None => {}
            }
        }
        found.extend((0..self.late.len()).map(|index| (Move::Land(index), None)));
        for (member, scene) in self.members.iter().map(|member| &member.scene).enumerate() {
            for (index, execution) in scene.executions.iter().enumerate() {
                let end = |outcome| Move::End { member, index, outcome };
                let outcomes: &[Outcome] = match execution.state {
                    // A driver that is stopped from outside has been killed, and fails over.
                    State::Running
                        if member == 0
                            && execution.attempt.number < rules.check.attempts.into() =>
                    {
                        &[Outcome::Succeeded, Outcome::Failed, Outcome::Stopped]
                    }
                    // How an application's job ends is of no concern to the application, so one of them only succeeds.
                    State::Running if member > 1 && rules.check.model == Model::Application => {
                        &[Outcome::Succeeded]
                    }
                    State::Stopping if rules.check.model == Model::Application => {
                        &[Outcome::Stopped]
                    }
                    state => state.outcomes(),
                };
                found.extend(outcomes.iter().map(|&outcome| (end(Some(outcome)), None)));
                found.extend(
                    (execution.runs()
                        && (member > 0 || execution.attempt.number < rules.check.attempts.into()))
                    .then(|| (end(None), Some(Fault::Vanish))),
                );
            }
        }
        found
    }

    pub fn choices_of_call(&self, node: usize) -> Vec<Choice> {
        let Some(machine) = &self.machines[node] else { return Vec::new() };
        let mut found = vec![(self.sound_call(node), None)];
        if node != self.request_node() {
            found.push((Move::Crash(node), Some(Fault::Crash)));
        }
        let call = machine.call();
        if matches!(call, Call::Store(StoreCall::Commit(_)))
            || matches!(machine.stage, Stage::Starting(..))
        {
            found.push((Move::Call(node, Fate::Late), Some(Fault::Late)));
        }
        if matches!(call, Call::Store(StoreCall::Commit(_)) | Call::Executor(_)) {
            found.push((Move::Call(node, Fate::ReplyLost), Some(Fault::ReplyLost)));
        }
        found.push((Move::Call(node, Fate::Dropped), Some(Fault::Dropped)));
        found
    }

    pub fn sound_call(&self, node: usize) -> Move {
        let reuses = matches!(&self.machines[node], Some(Machine { stage: Stage::Preparing(job), .. })
            if self.members[member_of(job.id)].scene.ranked(job.latest_id().number, 1).is_some());
        Move::Call(node, if reuses { Fate::Reused } else { Fate::Applied })
    }

    /// What a node does unasked, apart from retention: each with whether its deadline seems due.
    pub fn duties(&self) -> impl Iterator<Item = (Task, bool)> {
        let dirty = self.records().flat_map(Job::numbered).filter(|(id, attempt)| {
            !attempt.clean
                || self.root().is_some_and(|root| root.is_winding_up() && root.latest_id() == *id)
        });
        let drives = dirty.flat_map(|(id, attempt)| {
            let has_deadline = attempt.launch.is_some() && attempt.due.is_some();
            [Some((Task::Drive(id), false)), has_deadline.then_some((Task::Drive(id), true))]
        });
        let executions = self.members.iter().flat_map(|member| &member.scene.executions);
        let inert = executions.filter(|execution| execution.state == State::Inert);
        drives.flatten().chain(inert.map(|execution| (Task::Sweep(execution.listing()), false)))
    }

    fn requests(&self, rules: &Rules) -> Vec<Task> {
        let (Some(root), theme) = (self.root(), rules.policies[self.policy].theme) else {
            return Vec::new();
        };
        let stop =
            |job: &Job, force| (!job.has_ended()).then_some(Task::Stop { job: job.id, force });
        let is_last = root.attempts.len() >= rules.check.attempts.into();
        let may_stop = theme != Theme::Retries && (theme != Theme::Application || is_last);
        let mut tasks = Vec::from_iter(stop(root, false).filter(|_| may_stop));
        match theme {
            Theme::Retries => {
                tasks.extend(self.records().nth(2).and_then(|child| stop(child, false)))
            }
            Theme::Timeouts => {}
            Theme::Application => {
                // The second job is asked for only once there is a first. A design that removes
                // jobs gets room for one more.
                let numbers = 1..=self.members.len().min(2) as u32;
                let drivers = self.members[0]
                    .scene
                    .executions
                    .iter()
                    .filter(|e| e.runs() && self.members.len() < 4);
                tasks.extend(drivers.flat_map(|driver| {
                    numbers.clone().map(|number| enlist(driver.attempt, number))
                }));
            }
            Theme::Restarts => tasks.extend(stop(root, true).filter(|_| is_last)),
            Theme::Checkpoints => {
                tasks.extend(stop(root, true));
                for execution in self
                    .members
                    .iter()
                    .flat_map(|member| &member.scene.executions)
                    .filter(|e| e.runs())
                {
                    let (job, attempt) = (execution.attempt.job, execution.attempt.number);
                    let last = self
                        .record(job)
                        .and_then(|job| job.checkpoint_of(attempt))
                        .map_or(0, |last| last.number);
                    let most = if attempt == 1 { CHECKPOINTS_MAX } else { 1 };
                    tasks.extend(
                        (last < most).then(|| Task::Checkpoint(job, checkpoint(attempt, last + 1))),
                    );
                }
            }
        }
        let may_restart =
            matches!(theme, Theme::Restarts | Theme::Checkpoints | Theme::Application) && !is_last;
        if may_restart && matches!(root.status(), Status::Failed | Status::Stopped | Status::Lost) {
            tasks.push(Task::restart(root.latest_id()));
        }
        tasks
    }

    /// Whether others may act before the node's next call. They may where a decision about one
    /// record rests on a read of another, and between a child's launch and its start. Elsewhere a
    /// stale read only gets a write refused, which is the business of the model of one job. So is
    /// a race between two nodes for one attempt, of which only one is held up here.
    pub fn pauses(&self, node: usize) -> bool {
        let Some(machine) = &self.machines[node] else { return true };
        let may_pause = match &machine.stage {
            Stage::Starting(..) | Stage::Enrolling(..) | Stage::Cancelling(..) => true,
            Stage::Enlisting(..) => return true,
            Stage::Gathering(job, ..) => {
                job.spec.steps.is_some() && !job.latest().is_open() && !job.has_ended()
            }
            Stage::Writing(job, Purpose::Status) => {
                job.spec.steps.is_some() || job.spec.is_application && job.has_ended()
            }
            _ => false,
        };
        may_pause
            && !machine.task.is_request()
            && self.machines.iter().flatten().filter(|other| other.task == machine.task).count()
                == 1
    }
}
