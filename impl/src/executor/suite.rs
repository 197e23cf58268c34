//! One suite for every executor: repeated and late calls, in every order.
//!
//! Implement [`Subject`] for your executor, and call [`run`] from a test.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jobproof_model::lifecycle::{JobId, Spec};
use tokio::time::Instant;

use super::{
    AttemptId, CouldNotAsk, Created, Executor, ExecutorKind, Handle, Observation, Outcome,
    Progress, Timing, Work, async_trait,
};

/// How long an effect may take to show.
const PATIENCE: Duration = Duration::from_secs(20);
const TRIALS_AT_ONCE: usize = 32;

/// An executor, and a way to see what it really does.
#[async_trait]
pub trait Subject: Sync {
    /// It has been [attached](Executor::attach), for example to [`super::Host::detached`].
    fn executor(&self) -> &dyn Executor;

    /// A job that behaves so, and leaves a trace for [`Subject::truth`].
    fn spec(&self, attempt: AttemptId, behaviour: Behaviour) -> Spec;

    /// What has really run for the attempt, seen without the executor's help.
    async fn truth(&self, attempt: AttemptId) -> Truth;
}

/// What a job of the suite does once it is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// It ends by itself, with success.
    Succeeds,
    /// It ends by itself, with a failure.
    Fails,
    /// It never ends by itself.
    RunsUntilStopped,
}

/// What an attempt has really done, whatever its executor says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truth {
    /// How many times its work has begun.
    pub starts: u32,
    /// Whether its work is going on at this moment.
    pub is_running: bool,
}

/// One step of a sequence that the suite tries on an execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Another [`Executor::prepare`] for the same attempt.
    Prepare,
    /// Two of [`Executor::start`] at once, as from two nodes.
    Start,
    /// [`Executor::find`], which has to give the handle until it is discarded.
    Find,
    /// [`Executor::stop`], after which nothing may start.
    Stop,
    /// [`Executor::discard`], which also ends every sequence.
    Discard,
}

/// How an executor broke its contract.
#[derive(Debug, thiserror::Error)]
#[error("for a job that {behaviour:?}, after {calls:?}: {broken}")]
pub struct Violation {
    /// That of the job which showed the fault.
    pub behaviour: Behaviour,
    /// Those that followed the first prepare, or the submit.
    pub calls: Vec<Call>,
    /// The rule that did not hold, or the executor's own error.
    pub broken: CouldNotAsk,
}

/// Tries every sequence of `length` calls on a job that runs until it is stopped, and every call
/// on one that has succeeded or failed. Returns how many sequences that was.
pub async fn run(subject: &impl Subject, length: u32) -> Result<usize, Violation> {
    let calls: &[Call] = match subject.executor().profile().kind {
        ExecutorKind::Held | ExecutorKind::Local => {
            &[Call::Prepare, Call::Start, Call::Stop, Call::Discard]
        }
        ExecutorKind::Findable => &[Call::Find, Call::Stop, Call::Discard],
        ExecutorKind::Blind => &[Call::Stop, Call::Discard],
    };
    let extended = |sequences: Vec<Vec<Call>>| -> Vec<Vec<Call>> {
        let with_each =
            |head: Vec<Call>| calls.iter().map(move |&call| [&head[..], &[call]].concat());
        sequences.into_iter().flat_map(with_each).collect()
    };
    let endless = (0..length).fold(vec![Vec::new()], |sequences, _| extended(sequences));
    let start = Vec::from_iter(calls.iter().copied().filter(|&call| call == Call::Start));
    let finite = extended(vec![start]);
    let cases = [
        (Behaviour::Succeeds, &finite),
        (Behaviour::Fails, &finite),
        (Behaviour::RunsUntilStopped, &endless),
    ];

    let scripts =
        cases.iter().flat_map(|&(behaviour, all)| all.iter().map(move |calls| (behaviour, calls)));
    let playing = (1..).zip(scripts).map(|(job, (behaviour, calls))| async move {
        let mut trial = Trial::new(subject, AttemptId { job: JobId(job), number: 1 }, behaviour);
        trial.play(calls).await.map_err(|broken| trial.violation(broken))?;
        Ok(trial)
    });
    let trials: Vec<_> = stream::iter(playing).buffered(TRIALS_AT_ONCE).try_collect().await?;
    // A start that should have done nothing has now had time to show.
    for trial in &trials {
        trial.expect_truth().await.map_err(|broken| trial.violation(broken))?;
    }
    Ok(trials.len())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Inert,
    Running,
    Ended(Outcome),
    Discarded,
}

/// One execution, and what has to be true of it.
struct Trial<'a, S> {
    subject: &'a S,
    attempt: AttemptId,
    behaviour: Behaviour,
    calls: Vec<Call>,
    state: State,
    starts: u32,
}

fn require(holds: bool, otherwise: &str) -> Result<(), CouldNotAsk> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl<'a, S: Subject> Trial<'a, S> {
    fn new(subject: &'a S, attempt: AttemptId, behaviour: Behaviour) -> Self {
        Self { subject, attempt, behaviour, calls: Vec::new(), state: State::Inert, starts: 0 }
    }

    fn violation(&self, broken: CouldNotAsk) -> Violation {
        Violation { behaviour: self.behaviour, calls: self.calls.clone(), broken }
    }

    async fn play(&mut self, calls: &[Call]) -> Result<(), CouldNotAsk> {
        let handle = self.create().await?;
        if self.subject.executor().profile().kind.is_one_shot() {
            self.note_start();
        }
        self.expect(&handle).await?;
        for &call in calls.iter().chain([&Call::Discard]) {
            self.calls.push(call);
            self.call(call, &handle).await?;
            self.expect(&handle).await?;
        }
        Ok(())
    }

    async fn create(&self) -> Result<Handle, CouldNotAsk> {
        let executor = self.subject.executor();
        let spec = Arc::new(self.subject.spec(self.attempt, self.behaviour));
        let work = Work {
            key: format!("suite-{}", self.attempt.job).into(),
            values: spec.values.clone(),
            checkpoint: None,
            state: None,
            spec,
        };
        let created = match executor.profile().kind.is_one_shot() {
            true => executor.submit(self.attempt, work).await?,
            false => executor.prepare(self.attempt, work).await?,
        };
        match created {
            Created::Execution(handle) => Ok(handle),
            Created::Refused(why) => Err(format!("it was refused: {why}").into()),
        }
    }

    fn note_start(&mut self) {
        self.starts = 1;
        self.state = match self.behaviour {
            Behaviour::Succeeds => State::Ended(Outcome::Succeeded),
            Behaviour::Fails => State::Ended(Outcome::Failed),
            Behaviour::RunsUntilStopped => State::Running,
        };
    }

    async fn call(&mut self, call: Call, handle: &Handle) -> Result<(), CouldNotAsk> {
        let executor = self.subject.executor();
        match call {
            Call::Prepare => match self.create().await? {
                same if same == *handle => {
                    require(
                        self.state != State::Discarded,
                        "a discarded handle was given out again",
                    )?;
                }
                other => {
                    let is_inert = executor.observe(&other).await?.progress == Progress::Pending;
                    executor.discard(&other).await?;
                    require(is_inert, "a second execution is not inert")?;
                }
            },
            Call::Start => {
                // Two at once, as from two nodes. The loser may not be able to say what happened.
                let (first, second) = tokio::join!(executor.start(handle), executor.start(handle));
                first.or(second)?;
                if self.state == State::Inert {
                    self.note_start();
                }
            }
            Call::Find => {
                let found = executor.find(self.attempt).await?;
                let expected = (self.state != State::Discarded).then_some(handle);
                require(found.as_ref() == expected, "find gave the wrong answer")?;
            }
            Call::Stop => {
                let seen = executor.stop(handle).await?;
                self.check_honest(&seen).await?;
                if matches!(self.state, State::Inert | State::Running) {
                    self.state = State::Ended(Outcome::Stopped);
                }
            }
            Call::Discard => {
                executor.discard(handle).await?;
                self.state = State::Discarded;
            }
        }
        Ok(())
    }

    /// Waits for the executor to show the state that the calls so far must lead to.
    async fn expect(&self, handle: &Handle) -> Result<(), CouldNotAsk> {
        let (executor, deadline) = (self.subject.executor(), Instant::now() + PATIENCE);
        let seen = loop {
            let seen = executor.observe(handle).await?;
            self.check_honest(&seen).await?;
            let shown = match seen.progress {
                Progress::Pending => State::Inert,
                Progress::Running => State::Running,
                Progress::Ended { outcome, .. } => State::Ended(outcome),
                Progress::Missing => State::Discarded,
            };
            if shown == self.state {
                break seen;
            }
            pause(deadline, || format!("it is shown {shown:?}, not {:?}", self.state)).await?;
        };
        let profile = executor.profile();
        if profile.timing == Timing::Reported
            && matches!(self.state, State::Ended(_))
            && self.starts > 0
        {
            let is_timed = seen.started_at.is_some() && seen.started_at <= seen.finished_at;
            require(is_timed, "it claims to report times, and they are missing or out of order")?;
        }
        if !profile.kind.is_one_shot() {
            let is_listed = executor.list().await?.contains(&(self.attempt, handle.clone()));
            require(is_listed == (self.state != State::Discarded), "the list is wrong")?;
        }
        self.expect_truth().await
    }

    async fn check_honest(&self, seen: &Observation) -> Result<(), CouldNotAsk> {
        let has_ended = matches!(seen.progress, Progress::Ended { .. });
        let is_running = self.subject.truth(self.attempt).await.is_running;
        require(!(has_ended && is_running), "it is shown ended while it runs")
    }

    async fn expect_truth(&self) -> Result<(), CouldNotAsk> {
        let expected = Truth { starts: self.starts, is_running: self.state == State::Running };
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.subject.truth(self.attempt).await {
                truth if truth == expected => return Ok(()),
                truth if truth.starts > expected.starts => {
                    return Err(
                        format!("it started {} times, not {}", truth.starts, self.starts).into()
                    );
                }
                truth => {
                    pause(deadline, || format!("in truth {truth:?}, not {expected:?}")).await?
                }
            }
        }
    }
}

async fn pause(deadline: Instant, complaint: impl FnOnce() -> String) -> Result<(), CouldNotAsk> {
    tokio::time::sleep(Duration::from_millis(10)).await;
    if Instant::now() < deadline { Ok(()) } else { Err(complaint().into()) }
}
