//! Copies logs from executors to the store, as part of looking at an execution.
//!
//! The end of an execution is passed on only once its whole log is stored. So whoever sees that an
//! attempt has ended can read all of it, through any node.

use std::sync::{Mutex, MutexGuard};

use jobproof_model::lifecycle::{AttemptId, Handle};
use jobproof_model::protocol::{ExecutorCall, Operation, Progress, Reply};
use rustc_hash::FxHashMap;

use crate::executor::{self, CouldNotAsk, Executor};
use crate::link::{Input, Link, ask};
use crate::log::Chunk;
use crate::store::Request;

pub(super) struct LogCopier {
    link: Link,
    keep: u64,
    /// How far the store has each live log. After a restart, the first append finds out.
    ends: Mutex<FxHashMap<AttemptId, u64>>,
}

impl LogCopier {
    pub fn new(link: Link, keep: u64) -> Self {
        Self { link, keep, ends: Mutex::default() }
    }

    pub async fn perform(
        &self,
        executor: &dyn Executor,
        call: ExecutorCall,
    ) -> Result<Reply, CouldNotAsk> {
        let attempt = call.attempt;
        let (Operation::Start(handle) | Operation::Observe(handle) | Operation::Stop(handle)) =
            call.operation.clone()
        else {
            return executor::perform(executor, call).await;
        };
        let is_stop = matches!(call.operation, Operation::Stop(_));
        let reply = executor::perform(executor, call).await?;
        if is_stop {
            self.link.tell(Input::StopDelivered(attempt));
        }
        match &reply {
            Reply::Seen(seen) if seen.progress.is_over() => {
                while self.copy_chunk(executor, attempt, &handle).await?.is_some() {}
                self.ends().remove(&attempt);
            }
            // One chunk at a time, so that a job which prints without end can still be stopped.
            Reply::Seen(seen) if seen.progress == Progress::Running => {
                match self.copy_chunk(executor, attempt, &handle).await {
                    Ok(Some(bytes)) if bytes > Chunk::BYTES_MAX / 4 => {
                        self.link.tell(Input::ExecutionChanged(attempt));
                    }
                    Ok(_) => {}
                    Err(error) => tracing::warn!(%error, "could not copy the log"),
                }
            }
            _ => {}
        }
        Ok(reply)
    }

    /// How many bytes further the store now has the log, or `None` if it had it all.
    async fn copy_chunk(
        &self,
        executor: &dyn Executor,
        attempt: AttemptId,
        handle: &Handle,
    ) -> Result<Option<usize>, CouldNotAsk> {
        let from = self.ends().get(&attempt).copied().unwrap_or_default();
        let Some(chunk) = executor.read_log(handle, from).await? else { return Ok(None) };
        let end = ask!(self.link, Request::AppendLog { attempt, chunk, keep: self.keep }, LogEnd);
        self.ends().insert(attempt, end);
        self.link.tell(Input::LogGrew(attempt.job));
        Ok(Some(usize::try_from(end.saturating_sub(from))?))
    }

    fn ends(&self) -> MutexGuard<'_, FxHashMap<AttemptId, u64>> {
        self.ends.lock().expect("nothing panics under this lock")
    }
}
