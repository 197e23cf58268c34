//! A kind of job: one trait implementation, registered with [`Builder::kind`](crate::Builder::kind).

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{HandlerResult, Job, JobContext, Manager, Spec};

/// Its jobs can be submitted at once, run by a schedule, or be the steps of a batch job. A node
/// takes only the kinds that it has.
///
/// ```
/// use jobproof_manager::{HandlerResult, JobContext, Kind, Manager, store::MemoryStore};
///
/// struct CountWords;
///
/// impl Kind for CountWords {
///     const NAME: &str = "count-words";
///     type Input = String;
///     type State = usize;
///
///     async fn run(&self, _job: &JobContext, text: String, words: &mut usize) -> HandlerResult {
///         *words = text.split_whitespace().count();
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> HandlerResult {
/// let manager = Manager::builder(MemoryStore::default()).kind(CountWords).start().await?;
/// let job = manager.submit(CountWords::spec(&"to be or not".to_owned())?).await?;
/// assert_eq!(CountWords::state(&manager.wait(job.id).await?)?, 4);
/// # Ok(()) }
/// ```
pub trait Kind: Send + Sync + 'static {
    /// The executor's name in its specs.
    const NAME: &str;
    /// A pool of its own, unless it names another, so that kinds do not hold each other up.
    const POOL: &str = Self::NAME;

    /// Stored as JSON.
    type Input: Serialize + DeserializeOwned + Send;
    /// What a job keeps of its work. It is committed with the attempt's result, whatever that is,
    /// and the next attempt begins with it. An attempt that is lost commits none.
    type State: Serialize + DeserializeOwned + Default + Send;

    /// Does the work of one attempt. What it leaves in `state` is committed with the result.
    fn run(
        &self,
        job: &JobContext,
        input: Self::Input,
        state: &mut Self::State,
    ) -> impl Future<Output = HandlerResult> + Send;

    /// Called once as the node starts, before it launches anything. An error fails the start.
    fn restore(&self, _manager: &Manager) -> impl Future<Output = HandlerResult> + Send {
        async { Ok(()) }
    }

    /// A job of this kind, in its pool. It fails if `input` cannot be written as JSON.
    fn spec(input: &Self::Input) -> serde_json::Result<Spec> {
        Ok(Spec { pool: Self::POOL.into(), ..Spec::new(Self::NAME, serde_json::to_string(input)?) })
    }

    /// The state that the job last ended with, or else the default.
    fn state(job: &Job) -> serde_json::Result<Self::State> {
        read(job.state().map(|state| state.as_str()))
    }
}

fn read<S: DeserializeOwned + Default>(json: Option<&str>) -> serde_json::Result<S> {
    json.map_or_else(|| Ok(S::default()), serde_json::from_str)
}

/// Hands the state over however the handler ends, even by a panic or by being dropped.
struct Keeper<'a, S: Serialize>(&'a JobContext, S);

impl<S: Serialize> Drop for Keeper<'_, S> {
    fn drop(&mut self) {
        match serde_json::to_string(&self.1) {
            Ok(json) => _ = self.0.0.state.set(json.into()),
            Err(error) => {
                tracing::error!(%error, job = %self.0.attempt().job, "the state cannot be written as JSON")
            }
        }
    }
}

pub(crate) async fn handle<K: Kind>(kind: Arc<K>, job: JobContext) -> HandlerResult {
    let input =
        job.input_as().map_err(|error| format!("the input does not suit {}: {error}", K::NAME))?;
    let mut keeper = Keeper(&job, read(job.0.work.state.as_deref())?);
    kind.run(&job, input, &mut keeper.1).await
}
