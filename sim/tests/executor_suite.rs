//! The simulated executors pass the suite that the real ones pass, and broken ones do not.

use std::sync::Mutex;

use jobproof_manager::executor::suite::{self, Behaviour, Subject, Truth};
use jobproof_manager::executor::{CouldNotAsk, Created, Executor, async_trait};
use jobproof_model::guarantees::Event;
use jobproof_model::lifecycle::{
    AttemptId, ExecutorKind, Handle, JobId, NodeId, Outcome, Spec, Timestamp,
};
use jobproof_model::protocol::{
    ExecutorCall, Observation, Operation, Profile, Progress, Reply, Work,
};
use jobproof_sim::scene::{self, EXECUTOR, Log, Manner, Scene, State};
use strum::VariantArray;

#[derive(Clone, Copy, PartialEq)]
enum Bug {
    LateStartRuns,
    StopEndsNothing,
}

struct Simulated {
    kind: ExecutorKind,
    reuses: bool,
    bug: Option<Bug>,
    /// A scene for each job, with its behaviour. Handles are counted across them.
    jobs: Mutex<Vec<(Scene, Log, String)>>,
}

impl Simulated {
    fn perform(&self, job: JobId, operation: Operation) -> Reply {
        let (mut jobs, at) = (self.jobs.lock().unwrap(), Some(Timestamp(1)));
        if let Operation::Prepare(work) | Operation::Submit(work) = &operation
            && jobs.len() < job.0 as usize
        {
            let scene = Scene { handles_minted: job.0 as u32 * 100, ..Scene::new(self.kind) };
            jobs.push((scene, Log::default(), work.spec.input.clone()));
        }
        let (scene, log, behaviour) = &mut jobs[job.0 as usize - 1];
        match (self.bug, &operation, scene.executions.first_mut()) {
            (Some(Bug::LateStartRuns), Operation::Start(_), Some(stopped)) if !stopped.runs() => {
                stopped.state = State::Inert
            }
            (Some(Bug::StopEndsNothing), Operation::Stop(_), Some(live)) if live.runs() => {
                return Reply::Seen(Progress::ended(Outcome::Stopped).into());
            }
            _ => {}
        }
        let call =
            ExecutorCall { executor: EXECUTOR, attempt: AttemptId { job, number: 1 }, operation };
        let reply = scene.perform(
            NodeId(1),
            &call,
            Manner { at, refuses: false, reuses: self.reuses },
            log,
        );
        for index in 0..scene.executions.len() {
            match (scene.executions[index].state, behaviour.as_str()) {
                (State::Stopping, _) => scene.end(index, Outcome::Stopped, at, log),
                (_, "Succeeds") => scene.end(index, Outcome::Succeeded, at, log),
                (_, "Fails") => scene.end(index, Outcome::Failed, at, log),
                _ => {}
            }
        }
        reply
    }

    fn handle(&self, attempt: AttemptId, operation: Operation) -> Option<Handle> {
        match self.perform(attempt.job, operation) {
            Reply::Handle(handle) => Some(handle),
            _ => None,
        }
    }

    fn on(
        &self,
        handle: &Handle,
        operation: fn(Handle) -> Operation,
    ) -> Result<Observation, CouldNotAsk> {
        match self.perform(JobId(handle.0.parse::<u64>()? / 100), operation(handle.clone())) {
            Reply::Seen(seen) => Ok(seen),
            _ => Ok(Progress::Missing.into()),
        }
    }
}

#[async_trait]
impl Executor for Simulated {
    fn profile(&self) -> Profile {
        scene::profile(self.kind)
    }

    async fn prepare(&self, attempt: AttemptId, work: Work) -> Result<Created, CouldNotAsk> {
        Ok(Created::Execution(self.handle(attempt, Operation::Prepare(work)).unwrap()))
    }

    async fn submit(&self, attempt: AttemptId, work: Work) -> Result<Created, CouldNotAsk> {
        Ok(Created::Execution(self.handle(attempt, Operation::Submit(work)).unwrap()))
    }

    async fn find(&self, attempt: AttemptId) -> Result<Option<Handle>, CouldNotAsk> {
        Ok(self.handle(attempt, Operation::Find))
    }

    async fn list(&self) -> Result<Vec<(AttemptId, Handle)>, CouldNotAsk> {
        let jobs = self.jobs.lock().unwrap();
        Ok(jobs
            .iter()
            .flat_map(|job| &job.0.executions)
            .map(|e| (e.attempt, e.handle.clone()))
            .collect())
    }

    async fn start(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        self.on(handle, Operation::Start)
    }

    async fn observe(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        self.on(handle, Operation::Observe)
    }

    async fn stop(&self, handle: &Handle) -> Result<Observation, CouldNotAsk> {
        self.on(handle, Operation::Stop)
    }

    async fn discard(&self, handle: &Handle) -> Result<(), CouldNotAsk> {
        self.on(handle, Operation::Discard).map(drop)
    }
}

#[async_trait]
impl Subject for Simulated {
    fn executor(&self) -> &dyn Executor {
        self
    }

    fn spec(&self, _: AttemptId, behaviour: Behaviour) -> Spec {
        Spec::new(EXECUTOR, format!("{behaviour:?}"))
    }

    async fn truth(&self, attempt: AttemptId) -> Truth {
        let (scene, log, _) = &self.jobs.lock().unwrap()[attempt.job.0 as usize - 1];
        let starts =
            log.events.iter().filter(|event| matches!(event, Event::ExecutionStarted { .. }));
        Truth {
            starts: starts.count() as u32,
            is_running: scene.executions.iter().any(|e| e.runs()),
        }
    }
}

#[tokio::test]
async fn every_kind_of_simulated_executor_passes() {
    for &kind in ExecutorKind::VARIANTS {
        for reuses in [false, true] {
            let subject = Simulated { kind, reuses, bug: None, jobs: Mutex::default() };
            assert!(suite::run(&subject, 4).await.unwrap() >= 20);
        }
    }
}

#[tokio::test]
async fn planted_bugs_fail_the_suite() {
    for (bug, words) in [
        (Bug::LateStartRuns, "started 2 times"),
        (Bug::StopEndsNothing, "shown ended while it runs"),
    ] {
        let subject = Simulated {
            kind: ExecutorKind::Held,
            reuses: false,
            bug: Some(bug),
            jobs: Mutex::default(),
        };
        let violation = suite::run(&subject, 3).await.unwrap_err().to_string();
        assert!(violation.contains(words), "{violation}");
    }
}
