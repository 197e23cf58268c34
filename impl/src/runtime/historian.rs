//! Writes what a node sees as a history, for `jobproof audit`.
//!
//! Each record and each observation is told whole. So a crash leaves no gap that the next line
//! does not fill, and the audit passes over what is told twice.

use jobproof_model::guarantees::Event;
use jobproof_model::guarantees::history::{Id, Line};
use jobproof_model::lifecycle::{Job, JobId, Origin, Outcome, Reason, StopResult};
use jobproof_model::protocol::{
    Answer, ExecutorCall, Machine, Operation, Profile, Progress, Reply, Stage, Task,
};
use smol_str::ToSmolStr;

pub(super) struct Historian {
    sink: Box<dyn std::io::Write + Send>,
    executors: Vec<Profile>,
    text: Vec<u8>,
}

impl Historian {
    pub fn new(sink: Box<dyn std::io::Write + Send>, executors: Vec<Profile>) -> Self {
        Self { sink, executors, text: Vec::new() }
    }

    /// To be called before the node acts on anything that has been told.
    pub fn flush(&mut self) {
        if let Err(error) = self.sink.write_all(&self.text) {
            tracing::warn!(%error, "the history has a gap");
        }
        self.text.clear();
    }

    fn add(&mut self, line: Line) {
        let _ = serde_json::to_writer(&mut self.text, &line);
        self.text.push(b'\n');
    }

    fn tell(&mut self, job: JobId, event: Event) {
        self.add(Line::of(job.to_smolstr(), event));
    }

    pub fn store_replied(&mut self, machine: &Machine, reply: &Reply) {
        match (reply, &machine.stage) {
            (Reply::Committed(_), Stage::Deleting(job)) if job.spec.steps.is_none() => {
                self.tell(job.id, Event::Removed)
            }
            (Reply::Committed(ids), stage) => {
                let mut ids = ids.iter().copied();
                for job in stage.written() {
                    let id = Some(job.id).filter(|id| id.0 > 0).or_else(|| ids.next());
                    self.record(id.unwrap_or_default(), job);
                }
            }
            (Reply::Record(Some(job)) | Reply::Conflict(Some(job)), _) => self.record(job.id, job),
            _ => {}
        }
    }

    /// A batch job runs nothing itself, so only its steps are told of.
    fn record(&mut self, id: JobId, job: &Job) {
        if job.spec.steps.is_some() {
            return;
        }
        let executor = self.executors.iter().find(|executor| executor.name == job.spec.executor);
        let retry_lost = Some(job.spec.retry_lost || job.spec.is_application);
        let registered = Line::of(
            id.to_smolstr(),
            Event::Registered { kind: crate::executor::ExecutorKind::Local, retry_lost: false },
        );
        self.add(Line {
            executor: executor.map(|executor| executor.kind),
            retry_lost,
            ..registered
        });
        for (attempt, told) in (1..).zip(&job.attempts) {
            let is_untroubled = told.launch.is_some() && told.stop.is_none() && told.end.is_none();
            let reason = told.end.as_ref().and_then(|end| end.reason.as_ref());
            let events = [
                (told.origin == Origin::Restart).then(|| Event::Revived { after: attempt - 1 }),
                told.stop
                    .as_ref()
                    .map(|_| Event::StopRequested { force: reason == Some(&Reason::Forced) }),
                is_untroubled.then_some(Event::Launched { attempt }),
                told.handle().map(|_| Event::Named { attempt }),
                matches!(reason, Some(Reason::Vanished | Reason::NodeSilent))
                    .then_some(Event::ExecutionVanished { attempt, was_running: true }),
                Some(Event::Status { attempt, status: told.status(), times: told.times }),
                told.clean.then_some(Event::Cleaned { attempt }),
            ];
            events.into_iter().flatten().for_each(|event| self.tell(id, event));
        }
    }

    pub fn executor_replied(&mut self, call: &ExecutorCall, reply: &Reply) {
        let (Operation::Start(handle)
        | Operation::Observe(handle)
        | Operation::Stop(handle)
        | Operation::Discard(handle)) = &call.operation
        else {
            return;
        };
        let attempt = call.attempt.number;
        let (start, end) = match reply {
            Reply::Seen(seen) => {
                let start = Event::ExecutionStarted { attempt, at: seen.started_at };
                match seen.progress {
                    Progress::Running => (Some(start), None),
                    Progress::Ended { outcome, .. } => (
                        (seen.started_at.is_some() || outcome != Outcome::Stopped).then_some(start),
                        Some(Event::ExecutionEnded { attempt, outcome, at: seen.finished_at }),
                    ),
                    Progress::Missing => {
                        (None, Some(Event::ExecutionVanished { attempt, was_running: true }))
                    }
                    Progress::Pending => (None, None),
                }
            }
            Reply::Discarded => {
                (None, Some(Event::ExecutionEnded { attempt, outcome: Outcome::Stopped, at: None }))
            }
            _ => (None, None),
        };
        for event in start.into_iter().chain(end) {
            self.add(Line {
                execution: Some(Id(handle.0.clone())),
                ..Line::of(call.attempt.job.to_smolstr(), event)
            });
        }
    }

    pub fn answered(&mut self, task: &Task, answer: &Answer) {
        match (task, answer) {
            (_, Answer::Job(job) | Answer::Stop(_, job)) if job.spec.steps.is_some() => {}
            (Task::Submit { key, .. }, Answer::Job(job)) => {
                self.add(Line {
                    key: Some(Id(key.clone())),
                    ..Line::of(job.id.to_smolstr(), Event::Accepted { job: job.id })
                });
            }
            // An application outlasts its driver.
            (_, Answer::Stop(StopResult::Accepted, job))
                if !job.spec.is_application || job.latest().end.is_none() =>
            {
                self.tell(job.id, Event::StopAcknowledged { attempt: job.latest_id().number });
            }
            _ => {}
        }
    }
}
