//! Turns what users and the store see into events.

use jobproof_model::guarantees::Event;
use jobproof_model::lifecycle::{Job, StopResult};
use jobproof_model::protocol::{Answer, Task};

use super::{Log, Scene};

impl Scene {
    pub fn requested(&mut self, task: &Task, log: &mut Log) {
        match *task {
            Task::Stop { force, .. } => self.emit(Event::StopRequested { force }, log),
            Task::Restart { after, .. } => {
                self.emit(Event::RestartRequested { after: after.number }, log)
            }
            _ => {}
        }
    }

    pub fn answered(&mut self, task: &Task, answer: &Answer, log: &mut Log) {
        let event = match (task, answer) {
            (Task::Submit { .. }, Answer::Job(job)) => Event::Accepted { job: job.id },
            (_, Answer::Stop(StopResult::AlreadyEnded, job)) => {
                Event::StopTooLate { attempt: job.latest_id().number }
            }
            (_, Answer::Stop(_, job)) => {
                Event::StopAcknowledged { attempt: job.latest_id().number }
            }
            _ => return,
        };
        self.emit(event, log);
    }

    pub fn record_changed(&mut self, old: Option<&Job>, new: Option<&Job>, log: &mut Log) {
        let Some(job) = new else {
            return old.into_iter().for_each(|_| self.emit(Event::Removed, log));
        };
        if old.is_none() {
            self.emit(Event::Registered { kind: self.kind, retry_lost: job.spec.retry_lost }, log);
        }
        for (id, now) in job.numbered() {
            let (attempt, before) = (id.number, old.and_then(|old| old.attempt(id.number)));
            if now.launch.is_some() && before.is_none_or(|before| before.launch.is_none()) {
                self.emit(Event::Launched { attempt }, log);
            }
            if now.handle().is_some() && before.is_none_or(|before| before.handle().is_none()) {
                self.emit(Event::Named { attempt }, log);
            }
            let (status, times) = (now.status(), now.times);
            if before.is_none_or(|before| (before.status(), before.times) != (status, times)) {
                self.emit(Event::Status { attempt, status, times }, log);
            }
            if now.clean && before.is_none_or(|before| !before.clean) {
                self.emit(Event::Cleaned { attempt }, log);
            }
        }
    }
}
