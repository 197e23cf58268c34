//! Finds and signals the processes of an execution, and never a stranger that was given a used pid.

use std::collections::HashMap;
use std::io;

use procfs::process::{LimitValue, Process, Stat, all_processes};
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal};

/// Every process below this one, parents first. As a subreaper it loses none to `setsid` or to a
/// double fork.
pub(super) fn descendants() -> io::Result<Vec<Stat>> {
    let mut children: HashMap<i32, Vec<Stat>> = HashMap::new();
    for stat in processes()?.filter_map(|process| process.stat().ok()) {
        children.entry(stat.ppid).or_default().push(stat);
    }
    let mut found = children.remove(&std::process::id().cast_signed()).unwrap_or_default();
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children.remove(&parent.pid).into_iter().flatten());
        next += 1;
    }
    Ok(found)
}

/// Marks this process and all that it will start, for when it has been killed and they have a new
/// parent. The mark is the soft limit on file locks: Linux no longer enforces that limit, and a
/// process inherits it whatever becomes of its session or its environment.
pub(super) fn mark(mark: u64) -> io::Result<()> {
    let maximum = rustix::process::getrlimit(Resource::Locks).maximum;
    Ok(rustix::process::setrlimit(Resource::Locks, Rlimit { current: Some(mark), maximum })?)
}

/// The live processes that have this mark.
pub(super) fn marked(mark: u64) -> io::Result<Vec<Stat>> {
    let has_mark = |process: &Process| {
        let limit = process.limits().map(|limits| limits.max_file_locks.soft_limit);
        matches!(limit, Ok(LimitValue::Value(value)) if value == mark)
    };
    let stats = processes()?.filter(has_mark).filter_map(|process| process.stat().ok());
    Ok(stats.filter(|stat| stat.state != 'Z' || stat.num_threads > 1).collect())
}

/// Does nothing if the process has gone, or may not be signalled.
pub(super) fn signal(process: &Stat, signals: &[Signal]) {
    let pid = Pid::from_raw(process.pid);
    let handle = pid.and_then(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok());
    // Read after the handle was taken, so the same start means the same process.
    let now = Process::new(process.pid).and_then(|process| process.stat());
    if let Some(handle) = handle.filter(|_| now.is_ok_and(|now| now.starttime == process.starttime))
    {
        signals.iter().for_each(|&signal| _ = rustix::process::pidfd_send_signal(&handle, signal));
    }
}

fn processes() -> io::Result<impl Iterator<Item = Process>> {
    Ok(all_processes().map_err(io::Error::other)?.flatten())
}
