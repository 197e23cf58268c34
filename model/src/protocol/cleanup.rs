//! From an ended attempt to a clean one, and from a clean job to none.

use super::moves::{self, write};
use super::step::rest;
use super::{Context, Execution, Next, Profile, Purpose, Rest, Stage};
use crate::lifecycle::{Attempt, ExecutorKind, Handle, Job, Status};

/// The result is stored, so the execution can go. Whatever a lost attempt turns out to be running
/// is stopped first.
pub(super) fn begin(mut job: Job, executor: &Profile, cx: &Context) -> Next {
    let attempt = cx.attempt(&job);
    Next::Call(match (attempt.handle().cloned(), executor.kind) {
        (Some(handle), _) if attempt.status() == Status::Lost => Stage::Stopping(job, handle),
        (Some(handle), _) => Stage::Discarding(job, handle),
        // The deadline is read before the look, so that the look covers all the time up to it.
        (None, ExecutorKind::Findable) if cx.is_due(attempt) => Stage::FindingLast(job),
        (None, ExecutorKind::Findable) if attempt.due.is_some() => Stage::Finding(job),
        // Whoever ended the attempt may not have this executor, so the search is timed from here.
        (None, ExecutorKind::Findable) => {
            cx.attempt_mut(&mut job).due = Some(cx.now.store + executor.look_for);
            return write(job, Purpose::Status);
        }
        (None, _) => return mark_clean(job, cx),
    })
}

pub(super) fn mark_clean(mut job: Job, cx: &Context) -> Next {
    moves::clean(cx.attempt_mut(&mut job), cx.now);
    write(job, Purpose::Clean)
}

/// Whether the attempt names `handle`, or may come to. Once false, it stays false.
pub(super) fn may_name(attempt: &Attempt, handle: &Handle) -> bool {
    match attempt.handle() {
        Some(named) => named == handle && !attempt.clean,
        None => attempt.end.is_none(),
    }
}

/// Only a read of the record can condemn an execution: a write that timed out may still land, and
/// two nodes may have been given the same handle.
pub(super) fn sweep(execution: &Execution, record: Option<&Job>) -> Next {
    match record.and_then(|job| job.attempt(execution.attempt.number)) {
        Some(attempt) if may_name(attempt, &execution.handle) => rest(Rest::Settled),
        _ => Next::Call(Stage::Dropping(execution.clone())),
    }
}

/// Retention deletes only clean jobs.
pub(super) fn expire(job: Job) -> Next {
    if job.is_clean() { Next::Call(Stage::Deleting(job)) } else { rest(Rest::Settled) }
}
