//! Wrong ways to get a job running.

use std::sync::Arc;
use std::time::Duration;

use crate::lifecycle::{Handle, Job, Name, Origin, Reason, Spec, Status};
use crate::protocol::moves::{self, because, write};
use crate::protocol::{Answer, Context, Next, Protocol, Purpose, Stage, Task, launch, track};

/// A crash between the two calls leaves an execution that nobody knows, and the user's retry
/// starts another.
pub struct SubmitThenRegister;

impl Protocol for SubmitThenRegister {
    fn register(&self, key: Name, spec: Arc<Spec>, cx: &Context) -> Next {
        Next::Call(Stage::Submitting(moves::new_job(key, spec, cx.now)))
    }

    fn submitted(&self, mut job: Job, handle: Handle, cx: &Context) -> Next {
        launch::put_handle(&mut job, handle.clone(), cx);
        match cx.task {
            Task::Submit { .. } => Next::Call(Stage::Registering(job)),
            _ => write(job, Purpose::Handle(handle)),
        }
    }
}

/// Stores the job with a placeholder, submits, and records the handle, all before it answers. That
/// survives a crash, but it takes a submit error and a "not found" as proof that nothing runs.
pub struct RegisterThenSubmit;

impl Protocol for RegisterThenSubmit {
    fn register(&self, key: Name, spec: Arc<Spec>, cx: &Context) -> Next {
        let mut job = moves::new_job(key, spec, cx.now);
        if let Some(executor) = cx.executor(&job) {
            launch::put_intent(&mut job, executor, cx);
        }
        Next::Call(Stage::Registering(job))
    }

    fn registered(&self, job: Job, _cx: &Context) -> Next {
        Next::Call(Stage::Submitting(job))
    }

    fn drive(&self, job: Job, cx: &Context) -> Next {
        match cx.task {
            Task::Submit { .. } => Next::Done(Answer::Job(job)),
            _ => track::drive(job, cx),
        }
    }

    fn submit_unanswered(&self, job: Job, _cx: &Context) -> Next {
        Next::Call(Stage::Deleting(job))
    }

    fn not_found(&self, mut job: Job, cx: &Context) -> Next {
        let status = if job.latest().stop.is_some() { Status::Stopped } else { Status::Failed };
        moves::end(&mut job, because(status, Reason::NeverFound), cx);
        write(job, Purpose::Status)
    }
}

/// A job belongs to the node that launched it. When that node's lease looks expired, the job is
/// run again, though its execution may be doing fine.
pub struct LeaseTakeover;

impl Protocol for LeaseTakeover {
    fn drive(&self, job: Job, cx: &Context) -> Next {
        let attempt = cx.attempt(&job);
        match attempt.launch.as_ref().map(|launch| launch.node) {
            Some(owner) if owner != cx.node && attempt.end.is_none() && attempt.stop.is_none() => {
                Next::Call(Stage::CheckingNode(job, owner))
            }
            _ => track::drive(job, cx),
        }
    }

    fn node_silent(&self, mut job: Job, cx: &Context) -> Next {
        if cx.attempt(&job).end.is_some() || cx.attempt(&job).stop.is_some() {
            return track::node_silent(job, cx);
        }
        moves::close(cx.attempt_mut(&mut job), because(Status::Lost, Reason::NodeSilent), cx.now);
        moves::add_attempt(&mut job, Origin::Retry, Duration::ZERO, cx.now);
        write(job, Purpose::Status)
    }
}

/// Takes a write that timed out for one that failed. If it landed, the record names an execution
/// that is gone.
pub struct DiscardOnTimeout;

impl Protocol for DiscardOnTimeout {
    fn write_unanswered(&self, tried: Job, purpose: Purpose, cx: &Context) -> Next {
        match purpose {
            Purpose::Handle(handle) => Next::Call(Stage::Dropping(cx.execution(&tried, handle))),
            _ => write(tried, purpose),
        }
    }
}
