//! Finds and signals the processes of an execution, and never a stranger that was given a used pid.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::process::Command;

use procfs::process::{LimitValue, Process, ProcessesIter, Stat, all_processes};
use procfs::{ProcError, ProcResult};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal};

const MARK_VARIABLE: &str = "JOBPROOF_EXECUTION";

/// As much of a process as it takes to signal it. A search holds one for each on the host.
pub(super) struct Member {
    pid: i32,
    pub pgrp: i32,
    starttime: u64,
}

impl From<Stat> for Member {
    fn from(Stat { pid, pgrp, starttime, .. }: Stat) -> Self {
        Self { pid, pgrp, starttime }
    }
}

/// Every process below this one, parents first. As a subreaper it loses none to `setsid` or to a
/// double fork.
pub(super) fn descendants() -> io::Result<Vec<Member>> {
    let mut children: HashMap<i32, Vec<Member>> = HashMap::new();
    for stat in processes()?.filter_map(|process| process.ok()?.stat().ok()) {
        children.entry(stat.ppid).or_default().push(stat.into());
    }
    let mut found = children.remove(&std::process::id().cast_signed()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(&parent.pid).into_iter().flatten());
        next += 1;
    }
    Ok(found)
}

/// Marks all that the command will start, for when the supervisor has been killed and they have a
/// new parent. A process would have to change both its environment and its soft limit on file
/// locks, which Linux no longer enforces, to lose the mark.
pub(super) fn mark(command: &mut Command, mark: u64) {
    command.env(MARK_VARIABLE, mark.to_string());
    set_soft_limit(Resource::Locks, Some(mark));
}

/// A supervisor may outlive the command that has inherited its mark.
pub(super) fn unmark_self() {
    set_soft_limit(Resource::Locks, rustix::process::getrlimit(Resource::Locks).maximum);
}

/// Does nothing if the hard limit is lower.
pub(super) fn set_soft_limit(resource: Resource, current: Option<u64>) {
    let _ = rustix::process::setrlimit(
        resource,
        Rlimit { current, ..rustix::process::getrlimit(resource) },
    );
}

/// The live processes that have this mark.
pub(super) fn marked(mark: u64) -> io::Result<Vec<Member>> {
    let (mut found, text) = (Vec::new(), mark.to_string());
    for process in processes()? {
        let Some(process) = if_visible(process)? else { continue };
        let limit = if_visible(process.limits())?.map(|limits| limits.max_file_locks.soft_limit);
        let variable = if_visible(process.environ())?
            .and_then(|mut all| all.remove(OsStr::new(MARK_VARIABLE)));
        if matches!(limit, Some(LimitValue::Value(value)) if value == mark)
            || variable.is_some_and(|value| value == *text)
        {
            found.extend(
                if_visible(process.stat())?
                    .filter(|stat| stat.state != 'Z' || stat.num_threads > 1)
                    .map(Member::from),
            );
        }
    }
    Ok(found)
}

/// Does nothing if the process has gone, or may not be signalled.
pub(super) fn signal(process: &Member, signals: &[Signal]) {
    let pid = Pid::from_raw(process.pid);
    let handle = pid.and_then(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok());
    // Read after the handle was taken, so the same start means the same process.
    let now = Process::new(process.pid).and_then(|process| process.stat());
    if let Some(handle) = handle.filter(|_| now.is_ok_and(|now| now.starttime == process.starttime))
    {
        signals.iter().for_each(|&signal| _ = rustix::process::pidfd_send_signal(&handle, signal));
    }
}

fn processes() -> io::Result<ProcessesIter> {
    all_processes().map_err(io::Error::other)
}

/// `None` for a process that has gone or is another user's. A lack of resources proves neither.
fn if_visible<T>(result: ProcResult<T>) -> io::Result<Option<T>> {
    match result {
        Err(ProcError::Io(error, _))
            if matches!(
                Errno::from_io_error(&error),
                Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)
            ) =>
        {
            Err(error)
        }
        result => Ok(result.ok()),
    }
}
