//! Wrong ways to run a job in steps.

use crate::lifecycle::{AttemptId, Job, StopResult};
use crate::protocol::{
    Answer, Context, Guard, Next, Protocol, Stage, Task, Which, batch, requests,
};

/// A stop is written to the steps that are live. Between two steps there is none, so it is
/// acknowledged and then forgotten.
pub struct StopAtCheckpoint;

impl Protocol for StopAtCheckpoint {
    fn stop(&self, job: Job, force: bool, cx: &Context) -> Next {
        match job.latest().cursor().filter(|_| !job.has_ended()) {
            Some(cursor) => {
                Next::Call(Stage::Gathering(job, Which::Step(cursor.step), batch::PAGE))
            }
            None => requests::stop(job, force, cx),
        }
    }

    fn gathered(&self, job: Job, children: Vec<Job>, cx: &Context) -> Next {
        if !matches!(cx.task, Task::Stop { .. }) {
            return batch::gathered(job, children, cx);
        }
        match batch::cancellations(children.iter(), &cx.stop(), cx) {
            none if none.is_empty() => Next::Done(Answer::Stop(StopResult::Accepted, job)),
            writes => Next::Call(Stage::Cancelling(job, writes)),
        }
    }
}

/// Any attempt may commit a checkpoint, even one that has been given up on and replaced.
pub struct UnfencedCheckpoint;

impl Protocol for UnfencedCheckpoint {
    fn checkpoint_fence(&self, _attempt: AttemptId) -> Option<Guard> {
        None
    }
}
