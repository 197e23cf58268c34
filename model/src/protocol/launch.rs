//! From a queued attempt to a recorded handle.
//!
//! The store and the executor share no transaction, and a call that timed out may yet take effect.
//! So a held execution is prepared, recorded, and only then started. A one-shot executor is called
//! only by the machine whose own intent is in the record, and only once.

use super::moves::{self, because, write};
use super::{Context, Next, Profile, Protocol, Purpose, Stage, application, batch, cleanup, track};
use crate::lifecycle::{Attempt, ExecutorKind, Handle, Job, Launch, Name, Reason, Status, Target};

pub(super) fn begin(mut job: Job, executor: &Profile, cx: &Context) -> Next {
    if executor.kind.is_one_shot() {
        put_intent(&mut job, executor, cx);
        write_launch(job, Purpose::Intent)
    } else {
        Next::Call(Stage::Preparing(job))
    }
}

/// Puts this machine's intent in its copy of the record.
pub fn put_intent(job: &mut Job, executor: &Profile, cx: &Context) {
    let attempt = cx.attempt_mut(job);
    attempt.launch = Some(launch(Target::Intent(cx.write), executor, cx));
    attempt.due = Some(cx.now.store + executor.intent_grace);
}

/// Puts the handle in this machine's copy of the record, and starts the attempt's timeout.
pub fn put_handle(job: &mut Job, handle: Handle, cx: &Context) {
    let executor = cx.executor(job).expect("only a node with the executor gets a handle from it");
    let due = job.spec.timeout.map(|timeout| cx.now.store + timeout);
    let attempt = cx.attempt_mut(job);
    attempt.due = due;
    match &mut attempt.launch {
        Some(intent) => intent.target = Target::Handle(handle),
        None => attempt.launch = Some(launch(Target::Handle(handle), executor, cx)),
    }
}

fn launch(target: Target, executor: &Profile, cx: &Context) -> Launch {
    let (site, timing) = (executor.site.clone(), executor.timing);
    Launch { node: cx.node, at: cx.now.wall, site, target, seen_running: false, timing }
}

pub(super) fn record_handle(mut job: Job, handle: Handle, cx: &Context) -> Next {
    let record = if cx.attempt(&job).launch.is_none() { write_launch } else { write };
    put_handle(&mut job, handle.clone(), cx);
    record(job, Purpose::Handle(handle))
}

/// A stop of a parent is one write too. It either comes before a child's launch, and bars it, or
/// after, and the parent passes it on.
fn write_launch(job: Job, purpose: Purpose) -> Next {
    match job.parent() {
        Some(_) => Next::Call(Stage::Launching(job, purpose)),
        None => write(job, purpose),
    }
}

/// The parent will never allow this attempt, so it ends here. If an earlier try at the launch did
/// land, this write is refused, and the machine carries on from that launch.
pub fn barred(mut tried: Job, purpose: Purpose, parent: Option<Job>, cx: &Context) -> Next {
    if cx.attempt(&tried).hold.is_some() {
        return application::suspend(tried, purpose, cx);
    }
    let closed = parent.as_ref().zip(tried.parent()).and_then(|(job, id)| job.attempt(id.number));
    let stop = batch::stop_for_children(closed, cx);
    let attempt = cx.attempt_mut(&mut tried);
    attempt.launch = None;
    moves::stop(attempt, stop, false, cx.now);
    write(tried, purpose)
}

/// The version has moved since this machine tried to record its intent.
pub(super) fn intent_written<P: Protocol + ?Sized>(
    protocol: &P,
    mut job: Job,
    cx: &Context,
) -> Next {
    let attempt = cx.attempt(&job);
    let is_own = has_own_intent(attempt, cx);
    match attempt.status() {
        Status::Starting if is_own => Next::Call(Stage::Submitting(job)),
        // Nobody else may submit, so nothing can start.
        Status::Stopping if is_own => {
            let end = moves::stopped_before_launch(attempt);
            moves::end(&mut job, end, cx);
            write(job, Purpose::Status)
        }
        _ => protocol.drive(job, cx),
    }
}

fn has_own_intent(attempt: &Attempt, cx: &Context) -> bool {
    attempt.launch.as_ref().is_some_and(|launch| launch.target == Target::Intent(cx.write))
}

/// The version has moved since this machine tried to record `handle`.
pub(super) fn handle_written<P: Protocol + ?Sized>(
    protocol: &P,
    job: Job,
    handle: Handle,
    cx: &Context,
) -> Next {
    let attempt = cx.attempt(&job);
    if attempt.handle() == Some(&handle) {
        protocol.drive(job, cx)
    } else if cleanup::may_name(attempt, &handle) {
        record_handle(job, handle, cx)
    } else {
        Next::Call(Stage::Dropping(cx.execution(&job, handle)))
    }
}

/// Only a definite refusal is `failed`.
pub(super) fn refused(mut job: Job, why: Name, cx: &Context) -> Next {
    let is_submitted = cx.attempt(&job).launch.is_some();
    moves::end(&mut job, because(Status::Failed, Reason::Refused(why.clone())), cx);
    write(job, if is_submitted { Purpose::Refusal(why) } else { Purpose::Status })
}

/// The version has moved since this machine tried to record a refusal. If a stop moved it, the
/// refusal still has to be told, or the attempt would end `lost`.
pub(super) fn refusal_written<P: Protocol + ?Sized>(
    protocol: &P,
    job: Job,
    why: Name,
    cx: &Context,
) -> Next {
    match cx.attempt(&job) {
        live if live.end.is_none() && has_own_intent(live, cx) => refused(job, why, cx),
        _ => protocol.drive(job, cx),
    }
}

/// An intent has no handle yet. Once its grace period has passed, any node settles it.
pub(super) fn settle_intent(job: Job, executor: &Profile, cx: &Context) -> Next {
    let attempt = cx.attempt(&job);
    match (cx.is_due(attempt), executor.kind) {
        (false, _) => track::wait(&job, attempt.due, cx),
        (true, ExecutorKind::Findable) => Next::Call(Stage::Finding(job)),
        (true, _) => never_found(job, cx),
    }
}

/// A live attempt adopts what was found. A lost one stops it.
pub(super) fn found(job: Job, handle: Handle, cx: &Context) -> Next {
    match cx.attempt(&job).end {
        None => record_handle(job, handle, cx),
        Some(_) => Next::Call(Stage::Stopping(job, handle)),
    }
}

/// Finding nothing proves nothing: the submit may still be on its way.
pub(super) fn never_found(mut job: Job, cx: &Context) -> Next {
    moves::end(&mut job, because(Status::Lost, Reason::NeverFound), cx);
    write(job, Purpose::Status)
}
