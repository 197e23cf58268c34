//! The small process that runs one command, outlives the node, and writes down what happened.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use jobproof_model::lifecycle::Outcome;
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Signal, WaitOptions, WaitStatus};
use smol_str::format_smolstr;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::folder::{End, Folder, KILL, Order, Report, Stage};
use super::{family, segments};
use crate::log::Stream;
use crate::wall_clock;

pub(super) const FLAG: &str = "--supervise-job";
const NEWS_PAUSE: Duration = Duration::from_millis(50);
const KILL_PAUSE: Duration = Duration::from_millis(20);
/// A killed supervisor must not be missed for the name that it shares with its node.
const NAME: &std::ffi::CStr = c"job-supervisor";
/// To SIGTERM a stopped process is to tell it nothing until it continues.
const POLITELY: [Signal; 2] = [Signal::TERM, Signal::CONT];

/// The program that a process executor starts for each execution.
#[derive(Clone, Debug)]
pub struct Supervisor(pub(super) PathBuf);

impl Supervisor {
    /// Makes this program its own supervisor. Call it first in `main`, before starting tokio: in a
    /// process that was started to supervise, it does that and never returns.
    pub fn this_program() -> Self {
        if std::env::args_os().nth(1).is_some_and(|argument| argument == FLAG) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let supervised = runtime.and_then(|runtime| runtime.block_on(supervise()));
            std::process::exit(supervised.is_err().into());
        }
        // This path still works after an upgrade has replaced the file.
        Self("/proc/self/exe".into())
    }

    /// Another program that calls [`Supervisor::this_program`], such as `jobproof`.
    pub fn program(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }
}

/// Runs in the execution's folder, with its FIFOs as standard input and output.
async fn supervise() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(NAME)?;
    let folder = Folder(".".into());
    let mut events = Events::listen()?;
    if !folder.choose(Stage::Started)? {
        return Ok(());
    }
    let news = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let started_at = Some(wall_clock());
    let report = match folder.order().and_then(|order| Run::start(&order, &folder)) {
        Ok(run) => {
            let _ = folder.add_report(&Report { started_at, end: None });
            tell(&news);
            Report { started_at, end: Some(run.see_through(&mut events, &news).await?) }
        }
        Err(error) => Report { started_at: None, end: Some(could_not_start(&error)) },
    };
    let file = loop {
        match folder.add_report(&report) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => break result?,
        }
    };
    tell(&news);
    file.sync_all()
}

/// If the FIFO is full, the node has news enough.
fn tell(mut news: &File) {
    let _ = news.write(b"!");
}

/// With the exit codes that a shell gives.
fn could_not_start(error: &io::Error) -> End {
    End {
        at: wall_clock(),
        outcome: Outcome::Failed,
        exit_code: if error.kind() == ErrorKind::NotFound { 127 } else { 126 },
        message: Some(format_smolstr!("could not start: {error}")),
        signal: None,
    }
}

struct Events {
    signals: Receiver,
    child_ended: tokio::signal::unix::Signal,
    terminated: [tokio::signal::unix::Signal; 4],
}

enum Event {
    ChildEnded,
    Terminate,
    Kill,
}

impl Events {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            signals: Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?,
            child_ended: signal(SignalKind::child())?,
            terminated: [
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
                signal(SignalKind::hangup())?,
                signal(SignalKind::quit())?,
            ],
        })
    }

    async fn next(&mut self) -> io::Result<Event> {
        let [terminate, interrupt, hangup, quit] = &mut self.terminated;
        // A stop that was sent before the command ended counts, whichever is noticed first.
        Ok(tokio::select! {
            biased;
            signal = self.signals.read_u8() => {
                if signal? == KILL { Event::Kill } else { Event::Terminate }
            }
            _ = terminate.recv() => Event::Terminate,
            _ = interrupt.recv() => Event::Terminate,
            _ = hangup.recv() => Event::Terminate,
            _ = quit.recv() => Event::Terminate,
            _ = self.child_ended.recv() => Event::ChildEnded,
        })
    }
}

/// A command that has started.
struct Run {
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
    fn start(order: &Order, folder: &Folder) -> io::Result<Self> {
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
        let child = command.spawn().map_err(|error| {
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
    async fn see_through(mut self, events: &mut Events, news: &File) -> io::Result<End> {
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
        Ok(Self { stream, receiver: Some(Receiver::from_owned_fd(end)?), buffer: vec![0; 1 << 16] })
    }

    /// After the end of the stream, this never completes.
    async fn read(&mut self) -> (Stream, Vec<u8>) {
        if let Some(receiver) = &mut self.receiver
            && let Ok(count @ 1..) = receiver.read(&mut self.buffer).await
        {
            return (self.stream, self.buffer[..count].to_vec());
        }
        self.receiver = None;
        std::future::pending().await
    }

    /// Takes what is there without waiting for the end, since a stranger may hold the pipe.
    fn drain(mut self, log: &mut segments::Writer) {
        let Some(Ok(end)) = self.receiver.map(Receiver::into_nonblocking_fd) else { return };
        let mut rest = File::from(end).take(1 << 20);
        while let Ok(count @ 1..) = rest.read(&mut self.buffer) {
            log.write(self.stream, &self.buffer[..count]);
        }
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
