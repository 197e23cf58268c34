//! Shows a job's output as it comes, and waits for its end.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Write};

use jobproof_manager::http::Client;
use jobproof_manager::http::wire::{JobView, Piece};
use jobproof_manager::lifecycle::Origin;
use jobproof_manager::log::Stream;
use jobproof_manager::{AttemptId, Status};

use super::show;
use crate::output::{Exit, Failure, Output, remark};

/// Where the two streams of a job go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sink {
    /// Each to this program's stream of the same name.
    Alike,
    Stdout,
    Stderr,
}

impl Sink {
    /// Whether anybody still reads.
    pub fn write(self, piece: &Piece) -> Result<bool, Failure> {
        if piece.dropped > 0 {
            remark(format!(
                "about {} of output were dropped here, to keep the log within its size",
                bytesize::ByteSize(piece.dropped)
            ));
        }
        let written = match (self, piece.stream) {
            (Self::Stdout, _) | (Self::Alike, Stream::Stdout) => {
                io::stdout().write_all(&piece.base64).and_then(|()| io::stdout().flush())
            }
            _ => io::stderr().write_all(&piece.base64),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
            Err(error) => {
                Err(Failure::bad_input(format!("cannot write the job's output: {error}")))
            }
            Ok(()) => Ok(true),
        }
    }
}

/// Says whether it wants more.
type Taker<'a> = &'a mut dyn FnMut(&Piece) -> Result<bool, Failure>;

/// Passes on an attempt's output: up to its end if `waits`, and otherwise what there is now. That
/// of a batch job is its children's, one after another. Returns `false` as soon as `take` does.
pub async fn read_output(
    client: &Client,
    job: &JobView,
    number: u32,
    waits: bool,
    take: Taker<'_>,
) -> Result<bool, Failure> {
    let index = (number as usize).wrapping_sub(1);
    if job.steps.is_empty() || index >= job.attempts.len() {
        return read_log(client, AttemptId { job: job.id, number }, waits, take).await;
    }
    let (mut step, mut seen) = (0, HashSet::new());
    loop {
        let (job, known) = (client.job_from_step(job.id, step).await?, seen.len());
        for child in &job.children {
            for own in child.attempts.iter().filter(|own| own.parent_attempt == Some(number)) {
                let attempt = AttemptId { job: child.id, number: own.number };
                if seen.insert(attempt) && !read_log(client, attempt, waits, take).await? {
                    return Ok(false);
                }
            }
        }
        if job.attempts[index].status.has_ended() || !waits {
            return Ok(true);
        } else if seen.len() == known {
            client.poll(job.id, Some(job.version), Some(u32::MAX)).await?;
        }
        let latest =
            job.children.iter().rfind(|child| child.latest().parent_attempt == Some(number));
        let place = latest.and_then(|child| {
            job.steps.iter().position(|step| Some(&step.name) == child.name.as_ref())
        });
        step = place.map_or(step, |place| place as u32);
    }
}

async fn read_log(
    client: &Client,
    attempt: AttemptId,
    waits: bool,
    take: Taker<'_>,
) -> Result<bool, Failure> {
    let mut from = 0;
    loop {
        let page = client.log(attempt, from, waits).await?;
        for piece in &page.pieces {
            if !take(piece)? {
                return Ok(false);
            }
        }
        if page.complete || page.pieces.is_empty() && !waits {
            return Ok(true);
        }
        from = page.next;
    }
}

/// Shows the output of this attempt and of those that follow. Returns the job once it has ended,
/// or `None` if nobody reads any more.
pub async fn follow(
    client: &Client,
    mut job: JobView,
    number: u32,
    sink: Sink,
) -> Result<Option<JobView>, Failure> {
    let mut attempt = AttemptId { job: job.id, number };
    while read_output(client, &job, attempt.number, true, &mut |piece| sink.write(piece)).await? {
        job = client.job(attempt.job).await?;
        // An application ends only after its jobs.
        if job.latest_id() == attempt && !job.status.has_ended() {
            job = client.wait(job.id).await?;
        }
        if job.latest_id() == attempt {
            return Ok(Some(job));
        }
        let ended = &job.attempts[attempt.number as usize - 1];
        attempt.number += 1;
        remark(format!(
            "attempt {} of job {} {}; attempt {} follows",
            ended.number,
            job.id,
            show::outcome(ended),
            attempt.number
        ));
    }
    Ok(None)
}

/// What `--wait` does: shows the output, and exits as the job did.
pub async fn see_through(client: &Client, job: JobView, output: Output) -> Result<Exit, Failure> {
    let sink = if output.json { Sink::Stderr } else { Sink::Alike };
    // Whoever asks again for the same job gets the same output, retries and all.
    let first = job
        .attempts
        .iter()
        .rfind(|attempt| attempt.origin == Origin::Restart)
        .map_or(1, |attempt| attempt.number);
    let waiting = async {
        match follow(client, job.clone(), first, sink).await? {
            Some(ended) => Ok(ended),
            None => Ok(client.wait(job.id).await?),
        }
    };
    let left = |failure: Failure| Failure {
        message: format!(
            "{}; job {} goes on, and `jobproof wait {1}` waits for it",
            failure.message, job.id
        ),
        ..failure
    };
    let ended = tokio::select! {
        ended = waiting => ended.map_err(left)?,
        _ = tokio::signal::ctrl_c() => {
            remark(format!("job {} goes on; `jobproof stop {0}` stops it", job.id));
            return Ok(Exit::INTERRUPTED);
        }
    };
    if output.json {
        output.print(&ended, "");
    } else if exit_of(&ended) != Exit::DONE {
        remark(show::summary(&ended));
    }
    for child in
        ended.children.iter().filter(|child| ended.application && exit_of(child) != Exit::DONE)
    {
        remark(show::summary(child));
    }
    Ok(exit_of(&ended))
}

pub fn exit_of(job: &JobView) -> Exit {
    let attempt = job.latest();
    Exit(match attempt.status {
        _ if job.status == Status::Stopped => 123,
        Status::Succeeded => 0,
        Status::Lost => 122,
        Status::Stopped => 123,
        _ if attempt.timed_out => 124,
        _ => attempt
            .exit_code
            .and_then(|code| u8::try_from(code).ok())
            .filter(|&code| code > 0)
            .unwrap_or(1),
    })
}
