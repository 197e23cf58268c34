//! Shows a job's output as it comes, and waits for its end.

use std::io::{self, ErrorKind, Write};

use jobproof_manager::http::Client;
use jobproof_manager::http::wire::{JobView, Piece};
use jobproof_manager::log::Stream;
use jobproof_manager::{AttemptId, Status};

use super::show;
use crate::output::{Exit, Failure, Output};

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
    fn write(self, piece: &Piece) -> Result<bool, Failure> {
        if piece.dropped > 0 {
            eprintln!(
                "jobproof: about {} of output were dropped here, to keep the log within its size",
                bytesize::ByteSize(piece.dropped)
            );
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

/// Passes on an attempt's log: up to its end if `waits`, and otherwise what there is now. Returns
/// `false` as soon as `take` does.
pub async fn read_log(
    client: &Client,
    attempt: AttemptId,
    waits: bool,
    mut take: impl FnMut(&Piece) -> Result<bool, Failure>,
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

pub async fn print_log(
    client: &Client,
    attempt: AttemptId,
    waits: bool,
    sink: Sink,
) -> Result<bool, Failure> {
    read_log(client, attempt, waits, |piece| sink.write(piece)).await
}

/// Shows the output of this attempt and of those that follow. Returns the job once it has ended,
/// or `None` if nobody reads any more.
pub async fn follow(
    client: &Client,
    mut attempt: AttemptId,
    sink: Sink,
) -> Result<Option<JobView>, Failure> {
    while print_log(client, attempt, true, sink).await? {
        let job = client.job(attempt.job).await?;
        if job.latest_id() == attempt {
            return Ok(Some(job));
        }
        let ended = &job.attempts[attempt.number as usize - 1];
        attempt.number += 1;
        eprintln!(
            "jobproof: attempt {} of job {} {}; attempt {} follows",
            ended.number,
            job.id,
            show::outcome(ended),
            attempt.number
        );
    }
    Ok(None)
}

/// What `--wait` does: shows the output, and exits as the job did.
pub async fn see_through(client: &Client, job: JobView, output: Output) -> Result<Exit, Failure> {
    let sink = if output.json { Sink::Stderr } else { Sink::Alike };
    let waiting = async {
        match follow(client, job.latest_id(), sink).await? {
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
            eprintln!("jobproof: job {} goes on; `jobproof stop {0}` stops it", job.id);
            return Ok(Exit::INTERRUPTED);
        }
    };
    if output.json {
        output.print(&ended, "");
    } else if ended.latest().status != Status::Succeeded {
        eprintln!("jobproof: {}", show::summary(&ended));
    }
    Ok(exit_of(&ended))
}

pub fn exit_of(job: &JobView) -> Exit {
    let attempt = job.latest();
    Exit(match attempt.status {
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
