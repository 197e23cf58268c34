//! One command under a supervisor: its output, its signals, and the end of all that it started.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use jobproof_model::lifecycle::Outcome;
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Signal, WaitOptions, WaitStatus};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{Instant, sleep_until};

use super::folder::{End, Folder, Order};
use super::supervisor::{Event, Events};
use super::{family, segments};
use crate::log::Stream;
use crate::wall_clock;

const READ_BYTES: usize = 1 << 16;
const NEWS_PAUSE: Duration = Duration::from_millis(50);
const KILL_PAUSE: Duration = Duration::from_millis(20);
/// To SIGTERM a stopped process is to tell it nothing until it continues.
const POLITELY: [Signal; 2] = [Signal::TERM, Signal::CONT];

/// If the FIFO is full, the node has news enough.
pub(super) fn tell(mut news: &File) {
    let _ = news.write(b"!");
}

/// A command that has started.
pub(super) struct Run {
    /// The command's first process, which leads its process group.
    leader: Pid,
    status: Option<WaitStatus>,
    was_stopped: bool,
    is_terminating: bool,
    kill_at: Option<Instant>,
    grace: Duration,
    pipes: [Pipe; 2],
    log: segments::Writer,
}

struct Pipe {
    stream: Stream,
    /// `None` after its end.
    receiver: Option<Receiver>,
    buffer: Vec<u8>,
}

impl Run {
    pub fn start(order: &Order, folder: &Folder) -> io::Result<Self> {
        let about =
            |what: String| move |e: io::Error| io::Error::new(e.kind(), format!("{what}: {e}"));
        let (program, arguments) = order.command.split_first().ok_or(ErrorKind::InvalidInput)?;

        // The error of a spawn would not say whether it is the folder or the program that is missing.
        order
            .cwd
            .join(".")
            .metadata()
            .map_err(about(format!("the folder {}", order.cwd.display())))?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let pipes =
            [Pipe::new(Stream::Stdout, stdout.into())?, Pipe::new(Stream::Stderr, stderr.into())?];
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&order.cwd).envs(&order.env).process_group(0);
        command.stdin(Stdio::null()).stdout(stdout_end).stderr(stderr_end);
        // This program's allocator may have switched them off, and the command would inherit that.
        let _ = rustix::thread::disable_transparent_huge_pages(false);
        family::mark(&mut command, order.mark);
        family::set_soft_limit(Resource::Nofile, order.open_files_max);
        let child = command.spawn();
        family::unmark_self();
        let child = child.map_err(|error| {
            let is_there = error.kind() == ErrorKind::NotFound
                && program.contains('/')
                && order.cwd.join(program).is_file();
            let what = if is_there {
                "the interpreter on the #! line (which must not end in CRLF) of "
            } else {
                ""
            };
            about(format!("{what}{program:.200}"))(error)
        })?;
        Ok(Self {
            leader: Pid::from_child(&child),
            status: None,
            was_stopped: false,
            is_terminating: false,
            kill_at: None,
            grace: order.grace,
            pipes,
            log: segments::Writer::new(folder.clone(), order.log_bytes_max),
        })
    }

    /// Returns once the command and all its descendants are gone.
    pub async fn see_through(mut self, mut events: Events<'_>, news: &File) -> io::Result<End> {
        let mut tell_at = None;
        loop {
            let [stdout, stderr] = &mut self.pipes;
            let mut output = None;
            tokio::select! {
                read = stdout.read() => output = Some(read),
                read = stderr.read() => output = Some(read),
                event = events.next() => {
                    let event = event?;
                    self.was_stopped |= self.status.is_none() && !matches!(event, Event::ChildEnded);
                    if self.reap()? {
                        return Ok(self.end());
                    }
                    self.act_on(event);
                }
                () = until(self.kill_at) => self.kill(),
                () = until(tell_at) => {
                    tell_at = None;
                    tell(news);
                }
            }
            if let Some((stream, bytes)) = output {
                self.log.write(stream, &bytes);
                tell_at.get_or_insert(Instant::now() + NEWS_PAUSE);
            }
        }
    }

    /// Whether no process is left.
    fn reap(&mut self) -> io::Result<bool> {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader => {
                    _ = self.status.get_or_insert(status)
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return Ok(false),
                Err(Errno::CHILD) => return Ok(true),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn act_on(&mut self, event: Event) {
        // What the command leaves behind is ended too, or it would run with nothing to track it.
        if !self.is_terminating && (self.was_stopped || self.status.is_some()) {
            self.is_terminating = true;
            self.kill_at = Instant::now().checked_add(self.grace);
            self.signal_all(&POLITELY);
        }
        if matches!(event, Event::Kill) {
            self.kill();
        }
    }

    /// Again and again, since a process may fork between the search and the signal.
    fn kill(&mut self) {
        self.signal_all(&[Signal::KILL]);
        self.kill_at = Some(Instant::now() + KILL_PAUSE);
    }

    /// The group gets each signal at once, and the others parents first. Otherwise a shell might
    /// see its child die, carry on, and succeed.
    fn signal_all(&self, signals: &[Signal]) {
        // Searched first, so as to spare whatever the command starts in order to clean up.
        let descendants = family::descendants().unwrap_or_default();
        // Until the leader is reaped, no other group can have its number.
        let group = self.status.is_none().then_some(self.leader);
        for &signal in signals {
            group.map(|group| rustix::process::kill_process_group(group, signal));
        }
        let others = descendants.iter().filter(|process| Pid::from_raw(process.pgrp) != group);
        others.for_each(|process| family::signal(process, signals));
    }

    fn end(mut self) -> End {
        let at = wall_clock();
        for pipe in self.pipes {
            pipe.drain(&mut self.log);
        }
        let signal = self.status.and_then(WaitStatus::terminating_signal);
        let exit_code = self.status.and_then(WaitStatus::exit_status);
        let exit_code = exit_code.unwrap_or(128 + signal.unwrap_or_default());
        let outcome = match exit_code {
            0 => Outcome::Succeeded,
            _ if self.was_stopped => Outcome::Stopped,
            _ => Outcome::Failed,
        };
        End { at, outcome, exit_code, message: None, signal }
    }
}

impl Pipe {
    fn new(stream: Stream, end: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            stream,
            receiver: Some(Receiver::from_owned_fd(end)?),
            buffer: Vec::with_capacity(READ_BYTES),
        })
    }

    /// After the end of the stream, this never completes.
    async fn read(&mut self) -> (Stream, Vec<u8>) {
        if let Some(receiver) = &mut self.receiver
            && let Ok(1..) = receiver.read_buf(&mut self.buffer).await
        {
            return (self.stream, self.buffer.split_off(0));
        }
        self.receiver = None;
        std::future::pending().await
    }

    /// Takes what is there without waiting for the end, since a stranger may hold the pipe.
    fn drain(mut self, log: &mut segments::Writer) {
        let Some(Ok(end)) = self.receiver.map(Receiver::into_nonblocking_fd) else { return };
        let _ = File::from(end).take(1 << 20).read_to_end(&mut self.buffer);
        self.buffer.chunks(READ_BYTES).for_each(|bytes| log.write(self.stream, bytes));
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
