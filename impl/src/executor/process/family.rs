//! Finds and signals the processes of an execution, and never a stranger that was given a used pid.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::process::Command;

use procfs::process::{LimitValue, Process, Stat, all_processes};
use procfs::{ProcError, ProcResult};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal};

const MARK_VARIABLE: &str = "JOBPROOF_EXECUTION";

/// As much of a process as it takes to signal it.
#[derive(PartialEq)]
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
pub(super) fn descendants() -> ProcResult<Vec<Member>> {
    let root = std::process::id().cast_signed();
    // A list of children can skip one while another exits, but then a second walk differs.
    match (walk(root, listed_children), walk(root, listed_children)) {
        (Ok(first), Ok(second)) if first == second => Ok(first),
        _ => search_host(root),
    }
}

fn walk(
    root: i32,
    mut children_of: impl FnMut(i32) -> ProcResult<Vec<Member>>,
) -> ProcResult<Vec<Member>> {
    let (mut found, mut next) = (children_of(root)?, 0);
    while let Some(parent) = found.get(next) {
        found.extend(children_of(parent.pid)?);
        next += 1;
    }
    Ok(found)
}

/// Fails if a child has just gone, and on a kernel without `CONFIG_PROC_CHILDREN`.
fn listed_children(parent: i32) -> ProcResult<Vec<Member>> {
    let mut children = Vec::new();
    for thread in Process::new(parent)?.tasks()? {
        for pid in thread?.children()? {
            children.push(Process::new(pid.cast_signed())?.stat()?.into());
        }
    }
    Ok(children)
}

/// Reads every process, so that to stop many commands this way takes quadratic time.
fn search_host(root: i32) -> ProcResult<Vec<Member>> {
    let mut children: HashMap<i32, Vec<Member>> = HashMap::new();
    for stat in all_processes()?.filter_map(|process| process.ok()?.stat().ok()) {
        children.entry(stat.ppid).or_default().push(stat.into());
    }
    walk(root, |parent| Ok(children.remove(&parent).unwrap_or_default()))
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
    for process in all_processes().map_err(io::Error::other)? {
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

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    use super::*;

    #[test]
    fn both_searches_find_a_family_with_parents_first() {
        // Each shell prints its pid, and stays until the input ends.
        let script = r#"echo $$; sh -c 'echo $$; setsid sh -c "echo \$\$; read x"; :'; :"#;
        let mut command = Command::new("sh");
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = command.spawn().unwrap();
        let lines = BufReader::new(shell.stdout.take().unwrap()).lines();
        let family: Vec<i32> = lines.take(3).map(|line| line.unwrap().parse().unwrap()).collect();
        let pids = |found: Vec<Member>| found.iter().map(|member| member.pid).collect::<Vec<_>>();

        assert_eq!(pids(search_host(family[0]).unwrap()), family[1..]);
        let has_lists = std::fs::exists("/proc/thread-self/children").unwrap();
        let listed = walk(family[0], listed_children).ok().map(pids);
        assert_eq!(listed.as_deref(), has_lists.then_some(&family[1..]));
        assert!(pids(descendants().unwrap()).ends_with(&family));
        shell.wait().unwrap();
    }
}
