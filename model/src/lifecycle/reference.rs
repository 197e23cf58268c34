//! The lifecycle of one job as its user sees it, with no nodes, no store and no faults.
//!
//! This is the oracle of the property tests, so it shares no code with the protocol.

use super::{Outcome, Refusal, Spec, Status, StopResult};

/// The statuses that a job must go through, given what its user and its executions do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    retries: u32,
    retry_lost: bool,
    restartable: bool,
    earlier: Vec<Status>,
    latest: Status,
    /// The attempts that a restart followed.
    restarted: Vec<u32>,
    retries_left: u32,
    timed_out: bool,
    abandoned: bool,
}

impl Reference {
    pub fn submit(spec: &Spec) -> Self {
        Self {
            retries: spec.retries,
            retry_lost: spec.retry_lost,
            restartable: spec.restartable,
            earlier: Vec::new(),
            latest: Status::Queued,
            restarted: Vec::new(),
            retries_left: spec.retries,
            timed_out: false,
            abandoned: false,
        }
    }

    pub fn status(&self) -> Status {
        if self.abandoned { Status::Abandoned } else { self.latest }
    }

    /// The status of each attempt, oldest first.
    pub fn attempts(&self) -> Vec<Status> {
        self.earlier.iter().copied().chain([self.latest]).collect()
    }

    /// A node has a free slot, and the back-off has passed.
    pub fn launch(&mut self) {
        if self.latest == Status::Queued {
            self.latest = Status::Running;
        }
    }

    /// The latest attempt has run for longer than its timeout.
    pub fn time_out(&mut self) {
        self.timed_out |= self.latest == Status::Running;
    }

    /// The execution of the latest attempt ends. `None` means that its outcome cannot be known.
    pub fn finish(&mut self, outcome: Option<Outcome>) {
        let stopping = self.latest == Status::Stopping;
        if !stopping && self.latest != Status::Running {
            return;
        }
        self.latest = match outcome {
            Some(Outcome::Succeeded) => Status::Succeeded,
            Some(Outcome::Stopped) if stopping && !self.timed_out => Status::Stopped,
            Some(Outcome::Stopped | Outcome::Failed) => Status::Failed,
            None => Status::Lost,
        };
        let retried =
            self.latest == Status::Failed || self.latest == Status::Lost && self.retry_lost;
        if retried && !stopping && self.retries_left > 0 {
            self.add_attempt(self.retries_left - 1);
        }
    }

    pub fn stop(&mut self, force: bool) -> StopResult {
        let (next, result) = match self.latest {
            ended if ended.has_ended() => (ended, StopResult::AlreadyEnded),
            Status::Queued => (Status::Stopped, StopResult::Accepted),
            _ if force => (Status::Lost, StopResult::Accepted),
            Status::Stopping => (Status::Stopping, StopResult::AlreadyStopping),
            _ => (Status::Stopping, StopResult::Accepted),
        };
        self.latest = next;
        result
    }

    /// Restarts the job after attempt `after`. Repeating a restart that worked changes nothing.
    pub fn restart(&mut self, after: u32) -> Result<(), Refusal> {
        match self.status() {
            _ if !self.restartable => Err(Refusal::NotRestartable),
            _ if self.restarted.contains(&after) => Ok(()),
            _ if after as usize != self.earlier.len() + 1 => Err(Refusal::NotLatest),
            Status::Failed | Status::Stopped | Status::Lost => {
                self.restarted.push(after);
                self.add_attempt(self.retries);
                Ok(())
            }
            Status::Succeeded => Err(Refusal::Succeeded),
            Status::Abandoned => Err(Refusal::Abandoned),
            _ => Err(Refusal::NotEnded),
        }
    }

    pub fn abandon(&mut self) -> Result<(), Refusal> {
        self.abandoned = self.latest.has_ended();
        if self.abandoned { Ok(()) } else { Err(Refusal::NotEnded) }
    }

    fn add_attempt(&mut self, retries_left: u32) {
        self.earlier.push(self.latest);
        self.latest = Status::Queued;
        self.retries_left = retries_left;
        self.timed_out = false;
    }
}
