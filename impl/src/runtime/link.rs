//! The way into a node's loop from any task.

use jobproof_model::lifecycle::JobId;
use jobproof_model::protocol::{Answer, Task};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::Error;
use super::event_loop::{Input, Replier};
use crate::store::{Request, Response};

/// Each input is sent at once, and not when its reply is first awaited.
#[derive(Clone, Debug)]
pub(super) struct Link(pub UnboundedSender<Input>);

/// Awaits a query, and takes the one kind of response that the store gives to it.
macro_rules! ask {
    ($link:expr, $request:expr, $response:ident) => {
        match $link.query($request).await? {
            $crate::store::Response::$response(answer) => answer,
            other => unreachable!("the store gave the wrong kind of answer: {other:?}"),
        }
    };
}
pub(super) use ask;

impl Link {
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
