//! The way into a node's loop from any task.

use std::sync::Arc;

use jobproof_model::lifecycle::{AttemptId, InvalidSpec, Job, JobId, Refusal, Spec};
use jobproof_model::protocol::{Answer, Execution, Reply, StoreCall, Task};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::Error;
use crate::node::{Receipt, Ticket};
use crate::store::{Executed, Request, Response, StoreError};

pub(crate) type Replier<T> = oneshot::Sender<Result<T, Error>>;

pub(crate) enum Input {
    Request(Task, Replier<Answer>),
    Query(Request, Replier<Response>),
    /// Fires by being dropped, when the job may have changed.
    Subscribe(JobId, oneshot::Sender<()>),
    /// Fires by being dropped, when the loop ends.
    Drain(oneshot::Sender<()>),
    StoreReplied(Receipt, Result<Executed, StoreError>),
    StoreChanged,
    ExecutorReplied(Ticket, Reply),
    Listed(Vec<Execution>),
    ExecutionChanged(AttemptId),
    LogGrew(JobId),
    /// Fires by being dropped, once the attempt's execution has been told to stop.
    AwaitStop(AttemptId, oneshot::Sender<()>),
    StopDelivered(AttemptId),
    /// The node may begin to launch jobs.
    Release,
}

/// Each input is sent at once, and not when its reply is first awaited.
#[derive(Clone, Debug)]
pub(crate) struct Link(pub UnboundedSender<Input>);

/// Awaits a query, and takes the one kind of response that the store gives to it.
macro_rules! ask {
    ($link:expr, $request:expr, $response:ident) => {
        match $link.query($request).await? {
            $crate::store::Response::$response(answer) => answer,
            other => unreachable!("the store gave the wrong kind of answer: {other:?}"),
        }
    };
}
pub(crate) use ask;

impl Link {
    /// One to a node that has shut down.
    pub fn nowhere() -> Self {
        Self(tokio::sync::mpsc::unbounded_channel().0)
    }

    pub async fn job(&self, id: JobId) -> Result<Job, Error> {
        match ask!(self, Request::Call(StoreCall::Read(id)), Reply) {
            Reply::Record(Some(job)) => Ok(job),
            _ => Err(Refusal::NoSuchJob.into()),
        }
    }

    pub async fn enlist(&self, driver: AttemptId, spec: Arc<Spec>) -> Result<Job, Error> {
        spec.check()?;
        if spec.is_application || spec.steps.is_some() {
            return Err(InvalidSpec::Nested.into());
        }
        self.request(Task::Enlist(driver, spec)).await.map(job_in)
    }

    /// Reads again whenever the job may have changed, until the result is wanted.
    pub async fn watch<T, R: Future<Output = Result<T, Error>>>(
        &self,
        job: JobId,
        read: impl Fn() -> R,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<T, Error> {
        loop {
            let changed = self.subscribe(job);
            match read().await {
                Ok(seen) if !is_wanted(&seen) => {}
                Err(Error::Store(StoreError::Failed(_))) => {}
                result => return result,
            }
            changed.await;
        }
    }

    /// Once the loop has ended, there is nobody to tell.
    pub fn tell(&self, input: Input) {
        let _ = self.0.send(input);
    }

    pub fn request(&self, task: Task) -> impl Future<Output = Result<Answer, Error>> + use<> {
        self.send(|replier| Input::Request(task, replier))
    }

    pub fn query(&self, request: Request) -> impl Future<Output = Result<Response, Error>> + use<> {
        self.send(|replier| Input::Query(request, replier))
    }

    /// Completes when the job or its log may have changed.
    pub fn subscribe(&self, job: JobId) -> impl Future<Output = ()> + use<> {
        let (subscriber, changed) = oneshot::channel();
        self.tell(Input::Subscribe(job, subscriber));
        async { _ = changed.await }
    }

    fn send<T, F: FnOnce(Replier<T>) -> Input>(
        &self,
        input: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F> {
        let (replier, reply) = oneshot::channel();
        self.tell(input(replier));
        async { reply.await.unwrap_or(Err(Error::ShutDown)) }
    }
}

pub(crate) fn job_in(answer: Answer) -> Job {
    match answer {
        Answer::Job(job) => job,
        other => unreachable!("a request for a job was answered with {other:?}"),
    }
}
