//! Follows the log of a pod. A stop deletes the pod, so its log has to be read while it runs.
//!
//! Each line is a frame, so that every node which reads the log gives it the same offsets.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::{AsyncBufReadExt, AsyncReadExt};
use kube::Client;
use kube::api::LogParams;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::access::{code, words};
use crate::executor::{AttemptId, CouldNotAsk, Host};
use crate::log::{Chunk, Stream};

const LINE_BYTES_MAX: u64 = 16 << 10;
/// How long the stream may take to end after its pod has.
const STREAM_END: Duration = Duration::from_secs(2);
const REOPEN_PAUSE: Duration = Duration::from_secs(2);
const READ_TIME: Duration = Duration::from_secs(20);
/// How long the result waits for a log that cannot be read.
const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub(super) struct Source {
    pub client: Client,
    pub host: Host,
    pub attempt: AttemptId,
    pub namespace: String,
    pub pod: String,
    pub container: &'static str,
}

/// The end of one pod's log that the store may not have yet.
pub(super) struct Tail {
    source: Source,
    lines: Arc<Mutex<Lines>>,
    reading: tokio::sync::Mutex<Reading>,
}

#[derive(Default)]
struct Lines {
    frames: VecDeque<Chunk>,
    end: u64,
    last: Option<Place>,
}

/// The time of a piece of the log, and its number among those with that time.
type Place = (jiff::Timestamp, u32);

enum Reading {
    Following(AbortOnDropHandle<()>),
    /// Since this time.
    Finishing(Instant),
    Whole,
}

fn lock(lines: &Mutex<Lines>) -> MutexGuard<'_, Lines> {
    lines.lock().expect("nothing panics under this lock")
}

impl Tail {
    /// A stream that the API server refuses is not asked for again: the log is read at the end.
    pub fn open(source: Source, is_running: bool) -> Self {
        let lines = Arc::<Mutex<Lines>>::default();
        let (from, into) = (source.clone(), lines.clone());
        let reading = match is_running {
            true => Reading::Following(AbortOnDropHandle::new(tokio::spawn(async move {
                while read(&from, &into, true).await.is_err_and(|error| code(&error).is_none()) {
                    tokio::time::sleep(REOPEN_PAUSE).await;
                }
            }))),
            false => Reading::Finishing(Instant::now()),
        };
        Self { source, lines, reading: reading.into() }
    }

    /// For a pod that has ended. Nothing tells a stream's end from its break, so it is read again.
    pub async fn finish(&self) -> Result<(), CouldNotAsk> {
        let mut reading = self.reading.lock().await;
        if let Reading::Following(stream) = &mut *reading {
            _ = tokio::time::timeout(STREAM_END, stream).await;
            *reading = Reading::Finishing(Instant::now());
        }
        let Reading::Finishing(since) = *reading else { return Ok(()) };
        let failure =
            match tokio::time::timeout(READ_TIME, read(&self.source, &self.lines, false)).await {
                // With these two the pod is gone, or never ran.
                Ok(Err(error)) if !matches!(code(&error), Some(400 | 404)) => Some(words(&error)),
                Ok(_) => None,
                Err(elapsed) => Some(elapsed.to_string()),
            };
        match failure {
            Some(why) if since.elapsed() < PATIENCE => {
                return Err(format!("cannot read the pod's log: {why}").into());
            }
            Some(why) => tracing::warn!(why, "giving up on the rest of the pod's log"),
            None => {}
        }
        *reading = Reading::Whole;
        Ok(())
    }

    pub fn chunk_from(&self, from: u64) -> Option<Chunk> {
        let frames = &mut lock(&self.lines).frames;
        while frames.pop_front_if(|frame| frame.offset() < from).is_some() {}
        let mut bytes = Vec::new();
        for frame in frames.iter() {
            bytes.extend(frame.as_bytes());
            if bytes.len() >= Chunk::BYTES_MAX {
                break;
            }
        }
        Chunk::from_bytes(frames.front()?.offset(), bytes)
    }
}

/// Adds the lines that are new. Their times tell which those are, even if the log has been rotated.
async fn read(source: &Source, lines: &Mutex<Lines>, follow: bool) -> kube::Result<()> {
    let container = Some(source.container.into());
    let parameters = LogParams { container, follow, timestamps: true, ..LogParams::default() };
    let pods = kube::core::Request::new(format!("/api/v1/namespaces/{}/pods", source.namespace));
    let request = pods.logs(&source.pod, &parameters).map_err(kube::Error::BuildRequest)?;
    let mut stream = pin!(source.client.request_stream(request).await?);
    let (mut known, mut place, mut piece) = (lock(lines).last, Place::default(), Vec::new());
    loop {
        let begins_line = piece.last().is_none_or(|&byte| byte == b'\n');
        piece.clear();
        let mut bounded = (&mut stream).take(LINE_BYTES_MAX);
        if bounded.read_until(b'\n', &mut piece).await.map_err(kube::Error::ReadEvents)? == 0 {
            return Ok(());
        }
        let (time, text) = stamped(&piece).filter(|_| begins_line).unwrap_or((place.0, &piece));
        place = (time, if time == place.0 { place.1 + 1 } else { 1 });
        known.take_if(|known| place > *known);
        if known.is_none() {
            lock(lines).push(source, place, text);
        }
    }
}

fn stamped(line: &[u8]) -> Option<(jiff::Timestamp, &[u8])> {
    let space = line.iter().position(|&byte| byte == b' ')?;
    Some((str::from_utf8(&line[..space]).ok()?.parse().ok()?, &line[space + 1..]))
}

impl Lines {
    fn push(&mut self, source: &Source, place: Place, text: &[u8]) {
        if self.frames.is_empty() {
            (source.host.news)(source.attempt);
        }
        let frame = Chunk::frame(self.end, Stream::Stdout, text);
        (self.end, self.last) = (frame.end(), Some(place));
        self.frames.push_back(frame);
        let kept_from = self.end.saturating_sub(source.host.log_bytes_max);
        while self.frames.pop_front_if(|frame| frame.end() <= kept_from).is_some() {}
    }
}
