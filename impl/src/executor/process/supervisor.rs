//! The small process that runs a command, outlives the node, and writes down what happened.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use jobproof_model::lifecycle::Outcome;
use smol_str::format_smolstr;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::folder::{End, Folder, KILL, Report, Stage, if_there};
use super::run::{Run, tell};
use crate::wall_clock;

pub(super) const FLAG: &str = "--supervise-job";
/// A killed supervisor must not be missed for the name that it shares with its node.
const NAME: &std::ffi::CStr = c"job-supervisor";

/// The program that a process executor starts to run its commands.
#[derive(Clone, Debug)]
pub struct Supervisor(pub(super) PathBuf);

impl Supervisor {
    /// Makes this program its own supervisor. Call it first in `main`, before starting tokio: in a
    /// process that was started to supervise, it does that and never returns.
    pub fn this_program() -> Self {
        if std::env::args_os().nth(1).is_some_and(|argument| argument == FLAG) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let supervised = runtime.and_then(|runtime| runtime.block_on(serve()));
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

/// Takes one execution's folder at a time from the socket that is its standard input. It answers
/// with one byte when the command has started or never will, and with another when it is free.
async fn serve() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(NAME)?;
    let mut signals = Signals::listen()?;
    let line = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    line.set_nonblocking(true)?;
    let mut line = BufReader::new(UnixStream::from_std(line)?);
    // A signal that was meant for one command must not reach the next.
    while !signals.was_terminated {
        let mut path = Vec::new();
        tokio::select! {
            biased;
            () = signals.termination() => break,
            read = line.read_until(0, &mut path) => read.map(drop)?,
        }
        let Some(path) = path.strip_suffix(b"\0") else { break };
        supervise(OsStr::from_bytes(path), &mut signals, line.get_mut()).await?;
        line.write_u8(b'f').await?;
    }
    Ok(())
}

/// The node may be gone at any point, so a failure to answer it changes nothing.
async fn supervise(path: &OsStr, signals: &mut Signals, line: &mut UnixStream) -> io::Result<()> {
    let folder = Folder(".".into());
    // Its FIFOs are open before the choice, so whoever sees `started` can tell whether it lives.
    let ends = if_there(std::env::set_current_dir(path).and_then(|()| folder.supervisor_ends()))?;
    let (orders, news) = match ends {
        Some((orders, news)) if folder.choose(Stage::Started)? => (orders, news),
        _ => return line.write_u8(b's').await,
    };
    let events = Events { orders: Receiver::from_file(orders)?, signals };
    let started_at = Some(wall_clock());
    let run = folder.order().and_then(|order| Run::start(&order, &folder));
    if run.is_ok() {
        let _ = folder.add_report(&Report { started_at, end: None });
        tell(&news);
    }
    let _ = line.write_u8(b's').await;
    let report = match run {
        Ok(run) => Report { started_at, end: Some(run.see_through(events, &news).await?) },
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
    drop(news);
    file.sync_all()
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

struct Signals {
    child_ended: Signal,
    terminated: [Signal; 4],
    was_terminated: bool,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            child_ended: signal(SignalKind::child())?,
            terminated: [
                signal(SignalKind::terminate())?,
                signal(SignalKind::interrupt())?,
                signal(SignalKind::hangup())?,
                signal(SignalKind::quit())?,
            ],
            was_terminated: false,
        })
    }

    async fn termination(&mut self) {
        while !matches!(self.next().await, Event::Terminate) {}
    }

    async fn next(&mut self) -> Event {
        let [terminate, interrupt, hangup, quit] = &mut self.terminated;
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
            _ = quit.recv() => {}
            _ = self.child_ended.recv() => return Event::ChildEnded,
        }
        self.was_terminated = true;
        Event::Terminate
    }
}

/// What can happen to one command.
pub(super) struct Events<'a> {
    orders: Receiver,
    signals: &'a mut Signals,
}

pub(super) enum Event {
    ChildEnded,
    Terminate,
    Kill,
}

impl Events<'_> {
    pub async fn next(&mut self) -> io::Result<Event> {
        // A stop that was sent before the command ended counts, whichever is noticed first.
        Ok(tokio::select! {
            biased;
            order = self.orders.read_u8() => {
                if order? == KILL { Event::Kill } else { Event::Terminate }
            }
            event = self.signals.next() => event,
        })
    }
}
