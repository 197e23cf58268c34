//! Chunk steps: read some items, process them, write them, and then commit a checkpoint.
//!
//! A chunk that was written, but not yet checkpointed, is read and written again by the next
//! attempt. So a [`Writer`] has to make a repeat harmless, for example by writing under a key.

use std::error::Error;
use std::num::NonZeroUsize;

use jobproof_model::lifecycle::Counts;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{HandlerResult, JobContext};

type Cause = Box<dyn Error + Send + Sync>;

/// What went wrong with an item, and what may be done about it. `?` gives [`ItemError::Fatal`].
#[derive(Debug)]
pub enum ItemError {
    /// Fail the attempt.
    Fatal(Cause),
    /// Leave the item out, within the skip limit. From a writer, that is the whole chunk.
    Skip(Cause),
    /// Make the same call again, within the retry limit.
    Retry(Cause),
}

impl<E: Into<Cause>> From<E> for ItemError {
    fn from(cause: E) -> Self {
        Self::Fatal(cause.into())
    }
}

/// The source of a step's items, which can go on from a checkpoint.
pub trait Reader: Send {
    /// What one read gives to the [`Processor`].
    type Item: Send + Sync;
    /// Kept in the checkpoint, as JSON.
    type Position: Serialize + DeserializeOwned + Send;

    /// Goes to where an earlier attempt left off. It is called before any read, if at all.
    fn seek(&mut self, position: Self::Position) -> impl Future<Output = HandlerResult> + Send;

    /// `None` at the end. After a `Skip` the reader must be past the item, and after a `Retry` not.
    fn read(&mut self) -> impl Future<Output = Result<Option<Self::Item>, ItemError>> + Send;

    /// Where the next read will begin.
    fn position(&self) -> Self::Position;
}

/// Any `FnMut(&Item) -> Result<Option<Output>, ItemError>` is one.
pub trait Processor<Item>: Send {
    /// What the [`Writer`] is given.
    type Output: Send + Sync;

    /// `None` filters the item out.
    fn process(
        &mut self,
        item: &Item,
    ) -> impl Future<Output = Result<Option<Self::Output>, ItemError>> + Send;
}

impl<Item, Output: Send + Sync, F: FnMut(&Item) -> Result<Option<Output>, ItemError> + Send>
    Processor<Item> for F
{
    type Output = Output;

    fn process(
        &mut self,
        item: &Item,
    ) -> impl Future<Output = Result<Option<Output>, ItemError>> + Send {
        std::future::ready(self(item))
    }
}

/// Takes the outputs of one chunk at a time. It may be given the same ones again.
pub trait Writer<Item>: Send {
    /// Returns once the items are durable.
    fn write(&mut self, items: &[Item]) -> impl Future<Output = Result<(), ItemError>> + Send;
}

/// How a chunk step runs. The limits are for one attempt of one partition.
#[derive(Clone, Copy, Debug)]
pub struct Chunks {
    size: NonZeroUsize,
    skip_limit: u64,
    retry_limit: u64,
}

impl Default for Chunks {
    /// Chunks of 10, with no skips and no retries.
    fn default() -> Self {
        Self::of(10)
    }
}

impl Chunks {
    /// # Panics
    /// If `size` is zero.
    pub fn of(size: usize) -> Self {
        Self {
            size: NonZeroUsize::new(size).expect("a chunk has at least one item"),
            skip_limit: 0,
            retry_limit: 0,
        }
    }

    /// How many items may be left out.
    #[must_use]
    pub fn skip_limit(self, skip_limit: u64) -> Self {
        Self { skip_limit, ..self }
    }

    /// How many calls may be made again.
    #[must_use]
    pub fn retry_limit(self, retry_limit: u64) -> Self {
        Self { retry_limit, ..self }
    }

    /// The body of a handler. Under a stop it writes and checkpoints the items that it has read.
    pub async fn run<R: Reader, P: Processor<R::Item>>(
        self,
        job: &JobContext,
        mut reader: R,
        mut processor: P,
        mut writer: impl Writer<P::Output>,
    ) -> HandlerResult {
        let mut position = job.resume_point().map(String::from);
        if let Some(position) = &position {
            let position = serde_json::from_str(position)?;
            reader.seek(position).await?;
        }
        let mut tally = Tally { limits: self, counts: Counts::default(), retries: 0 };
        loop {
            let outcome = tally.chunk(job, &mut reader, &mut processor, &mut writer).await;
            // A chunk that failed is counted, and is no progress.
            if outcome.is_ok() {
                position = Some(serde_json::to_string(&reader.position())?);
            }
            let saved = job.save(position.clone(), Some(tally.counts)).await;
            let is_last = outcome?;
            saved?;
            if is_last {
                return Ok(());
            }
            job.check_stop()?;
        }
    }
}

struct Tally {
    limits: Chunks,
    counts: Counts,
    retries: u64,
}

/// Makes a call until it gives a value, or `None` if its `items` are skipped.
macro_rules! within_limits {
    ($tally:expr, $items:expr, $call:expr) => {
        loop {
            match $call.await {
                Ok(value) => break Some(value),
                Err(error) if $tally.tolerates_retry(&error) => {}
                Err(error) => break $tally.skip(error, $items).map(|()| None)?,
            }
        }
    };
}

impl Tally {
    /// Returns whether the reader has reached its end.
    async fn chunk<R: Reader, P: Processor<R::Item>>(
        &mut self,
        job: &JobContext,
        reader: &mut R,
        processor: &mut P,
        writer: &mut impl Writer<P::Output>,
    ) -> Result<bool, Cause> {
        let (mut outputs, mut read, mut is_last) = (Vec::new(), 0, false);
        while read < self.limits.size.get() && !is_last && job.check_stop().is_ok() {
            match within_limits!(self, 1, reader.read()) {
                Some(Some(item)) => {
                    (read, self.counts.read) = (read + 1, self.counts.read + 1);
                    outputs.extend(within_limits!(self, 1, processor.process(&item)).flatten());
                }
                at_end => is_last = at_end.is_some(),
            }
        }
        let count = outputs.len() as u64;
        if count > 0 && within_limits!(self, count, writer.write(&outputs)).is_some() {
            self.counts.written += count;
        }
        Ok(is_last)
    }

    fn tolerates_retry(&mut self, error: &ItemError) -> bool {
        let retries =
            matches!(error, ItemError::Retry(_)) && self.retries < self.limits.retry_limit;
        self.retries += u64::from(retries);
        retries
    }

    fn skip(&mut self, error: ItemError, items: u64) -> Result<(), Cause> {
        let Chunks { skip_limit, retry_limit, .. } = self.limits;
        match error {
            ItemError::Skip(cause) if self.counts.skipped + items <= skip_limit => {
                tracing::warn!(%cause, items, "skipped");
                self.counts.skipped += items;
                Ok(())
            }
            ItemError::Skip(cause) => {
                Err(format!("past the skip limit of {skip_limit}: {cause}").into())
            }
            ItemError::Retry(cause) => {
                Err(format!("past the retry limit of {retry_limit}: {cause}").into())
            }
            ItemError::Fatal(cause) => Err(cause),
        }
    }
}
