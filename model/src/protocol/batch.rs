//! The driver of a batch job: it queues the children of one step at a time, and ends after them.
//!
//! Children are queued in the same commit that moves the parent's cursor, so a stop or another
//! node's driver makes that commit fail whole. All else that the driver reads of a child is final,
//! until the parent's own next commit.

use std::sync::Arc;
use std::time::Duration;

use super::moves::{self, because, write};
use super::step::rest;
use super::{Context, Next, Purpose, Rank, Rest, Stage, Which, Write, cleanup, track};
use crate::lifecycle::{
    Attempt, Cursor, End, Job, Launch, Origin, Outcome, Partition, Place, Reason, Site, Spec,
    Status, Step, StepEnd, Stop, Target, Timing,
};

/// The most children in one commit.
pub const PAGE: u32 = 256;

pub(super) fn drive(mut job: Job, cx: &Context) -> Next {
    let attempt = cx.attempt(&job);
    let Some(cursor) = attempt.cursor().filter(|_| !attempt.clean) else {
        if attempt.end.is_some() {
            return rest(Rest::Settled);
        }
        launch(&mut job, cx);
        return begin_step(job, 0, cx);
    };
    let mut later = job.attempts.iter().skip(cx.task.attempt() as usize);
    match (&attempt.end, attempt.is_open()) {
        // The last attempt to be launched answers for all the children.
        (Some(_), _) if later.any(|later| later.launch.is_some()) => cleanup::mark_clean(job, cx),
        (Some(_), _) => Next::Call(Stage::Gathering(job, Which::Dirty, 1)),
        (None, false) => Next::Call(Stage::Gathering(job, Which::Step(cursor.step), PAGE)),
        (None, true) if cx.is_due(attempt) => moves::time_out(job, cx),
        (None, true) if cursor.enrolled < step_at(&job, cursor).children() => next_page(job, cx),
        (None, true) => Next::Call(Stage::Gathering(job, Which::Step(cursor.step), 1)),
    }
}

pub fn gathered(job: Job, children: Vec<Job>, cx: &Context) -> Next {
    let (attempt, cursor) = (cx.attempt(&job), cursor(&job, cx));
    if attempt.end.is_some() {
        return if children.is_empty() {
            cleanup::mark_clean(job, cx)
        } else {
            track::wait(&job, None, cx)
        };
    }
    if !attempt.is_open() {
        // This copy of the parent may be old, and the children those of a restart.
        let own = children.iter().filter(|child| child.latest().under == Some(cx.task.attempt()));
        let writes = cancellations(own, &stop_for_children(Some(attempt), cx), cx);
        if !writes.is_empty() {
            return Next::Call(Stage::Cancelling(job, writes));
        }
    }
    let is_whole = cursor.enrolled == step_at(&job, cursor).children();
    match children.first().map(|first| (Rank::of(first), first)) {
        Some((Rank::Launched | Rank::Queued | Rank::Stopping, _)) => {
            track::wait(&job, attempt.due.filter(|_| attempt.is_open()), cx)
        }
        Some((Rank::Succeeded, _)) if is_whole => begin_step(job, cursor.step + 1, cx),
        Some((Rank::Lost, child)) if child.latest().has_users_stop() => {
            end_for_good(job, ended_like(child, Status::Lost), cx)
        }
        Some((Rank::Lost, child)) => end(job, ended_like(child, Status::Lost), cx),
        Some((Rank::Halted, child)) if attempt.is_open() => {
            end_for_good(job, ended_like(child, Status::Failed), cx)
        }
        Some((_, child)) if attempt.is_open() => end(job, ended_like(child, Status::Failed), cx),
        _ => end_as_closed(job, cx),
    }
}

/// The stop that a closed attempt has for its children.
pub(super) fn stop_for_children(parent: Option<&Attempt>, cx: &Context) -> Stop {
    let users = parent.and_then(|parent| parent.stop.clone());
    users.unwrap_or(Stop { cause: Some(Reason::TimedOut), ..cx.stop() })
}

/// Passes a stop on to those of the children that still need it.
pub fn cancellations<'a>(
    children: impl Iterator<Item = &'a Job>,
    stop: &Stop,
    cx: &Context,
) -> Vec<Write> {
    let needs_it = |child: &&Job| {
        !child.has_ended() && (child.latest().stop.is_none() || stop.forces_children)
    };
    let cancelled = |child: &Job| {
        let mut child = child.clone();
        let latest = child.latest_mut();
        moves::stop(latest, stop.clone(), stop.forces_children, cx.now);
        Write::Update(child)
    };
    children.filter(needs_it).map(cancelled).collect()
}

fn launch(job: &mut Job, cx: &Context) {
    let due = job.spec.timeout.map(|timeout| cx.now.store + timeout);
    let attempt = cx.attempt_mut(job);
    attempt.due = due;
    attempt.times.started_at = Some(cx.now.wall.max(attempt.times.queued_at));
    attempt.launch = Some(Launch {
        node: cx.node,
        at: cx.now.wall,
        site: Site::Store,
        target: Target::Steps(Cursor::default()),
        seen_running: true,
        timing: Timing::Reported,
    });
}

/// Goes on to the first step from `first` that has to run. All before `first` have completed.
fn begin_step(mut job: Job, first: u32, cx: &Context) -> Next {
    let count = steps(&job).len() as u32;
    let step =
        (first..count).find(|&step| !History::of(&job, step, cx).is_complete).unwrap_or(count);
    set_cursor(&mut job, Cursor { step, enrolled: 0 }, cx);
    let Some(Step { name, start_limit, .. }) = steps(&job).get(step as usize).cloned() else {
        return end(job, End::from(Status::Succeeded), cx);
    };
    if !cx.attempt(&job).is_open() {
        end_as_closed(job, cx)
    } else if start_limit.is_some_and(|limit| History::of(&job, step, cx).starts >= limit) {
        end_for_good(job, because(Status::Failed, Reason::StartLimit(name)), cx)
    } else {
        next_page(job, cx)
    }
}

fn next_page(job: Job, cx: &Context) -> Next {
    let cursor = cursor(&job, cx);
    if History::of(&job, cursor.step, cx).starts == 0 {
        return enrol(job, &[], cx);
    }
    let keys = page(&job, cursor).map(|place| place.key(&step_at(&job, cursor).name)).collect();
    Next::Call(Stage::Recalling(job, keys))
}

/// Pages double in size, so the first children start at once and small checks cover paging.
fn page(job: &Job, cursor: Cursor) -> impl ExactSizeIterator<Item = Place> {
    let step = step_at(job, cursor);
    let end = step.children().min(cursor.enrolled + cursor.enrolled.clamp(1, PAGE));
    (cursor.enrolled..end).map(move |index| Place {
        parent: job.id,
        step: cursor.step,
        partition: step.partitions.map(|of| Partition { index, of }),
    })
}

/// Queues those of the next page of children that have to run. `known` are the ones that exist.
pub(super) fn enrol(mut job: Job, known: &[Job], cx: &Context) -> Next {
    let (number, cursor) = (cx.task.attempt(), cursor(&job, cx));
    let (step, history) = (step_at(&job, cursor), History::of(&job, cursor.step, cx));
    let has_to_run = |child: &Job| {
        let under = child.latest().under.unwrap_or_default();
        match child.status() {
            Status::Succeeded => under < history.round,
            _ if child.latest().has_users_stop() => under < history.last_restart,
            _ => true,
        }
    };
    let adopted = |mut child: Job| {
        let latest = child.latest_mut();
        (latest.under, latest.overlay) = (Some(number), job.values(number));
        child
    };
    let write_for = |place: Place| match known.iter().find(|child| child.spec.place == Some(place))
    {
        Some(child) => has_to_run(child).then(|| {
            let mut child = child.clone();
            moves::add_attempt(&mut child, Origin::Restart, Duration::ZERO, cx.now);
            Write::Update(adopted(child))
        }),
        None => {
            let retry_lost = step.work.retry_lost || job.spec.retry_lost;
            let spec = Spec {
                name: Some(step.name.clone()),
                place: Some(place),
                retry_lost,
                ..step.work.clone()
            };
            Some(Write::Insert(adopted(moves::new_job(
                place.key(&step.name),
                Arc::new(spec),
                cx.now,
            ))))
        }
    };
    let writes = page(&job, cursor).filter_map(write_for).collect();
    let enrolled = cursor.enrolled + page(&job, cursor).len() as u32;
    set_cursor(&mut job, Cursor { enrolled, ..cursor }, cx);
    Next::Call(Stage::Enrolling(job, writes))
}

/// What the attempts before the task's have done with a step.
#[derive(Default)]
struct History {
    is_complete: bool,
    starts: u32,
    /// The restart that last made it run again after it had completed. Earlier successes are void.
    round: u32,
    last_restart: u32,
}

impl History {
    fn of(job: &Job, step: u32, cx: &Context) -> Self {
        let mut history = Self::default();
        for (id, attempt) in job.numbered().take(cx.task.attempt() as usize) {
            if attempt.origin == Origin::Restart {
                history.last_restart = id.number;
                if history.is_complete && steps(job)[step as usize].allow_rerun {
                    (history.is_complete, history.round) = (false, id.number);
                }
            }
            if let Some(cursor) = attempt.cursor().filter(|_| id.number < cx.task.attempt()) {
                history.starts +=
                    u32::from(!history.is_complete && cursor > Cursor { step, enrolled: 0 });
                history.is_complete |= cursor.step > step;
            }
        }
        history
    }
}

fn ended_like(child: &Job, status: Status) -> End {
    let partition =
        child.spec.place.and_then(|place| place.partition).map(|partition| partition.index);
    let End { reason: cause, exit_code, .. } = child.latest().end.clone().unwrap_or(status.into());
    let name = child.spec.name.clone().unwrap_or_default();
    let reason = Reason::Step(Box::new(StepEnd { name, partition, status: child.status(), cause }));
    End { status, reason: Some(reason), exit_code, state: None }
}

fn end_as_closed(job: Job, cx: &Context) -> Next {
    let (status, reason) = track::interpret(Outcome::Stopped, cx.attempt(&job));
    end(job, End { reason, ..status.into() }, cx)
}

fn end(mut job: Job, end: End, cx: &Context) -> Next {
    moves::end(&mut job, end, cx);
    write(job, Purpose::Status)
}

/// With no retry, since that could only end in the same way.
fn end_for_good(mut job: Job, end: End, cx: &Context) -> Next {
    moves::close(cx.attempt_mut(&mut job), end, cx.now);
    write(job, Purpose::Status)
}

fn steps(job: &Job) -> &[Step] {
    job.spec.steps.as_deref().unwrap_or_default()
}

fn step_at(job: &Job, cursor: Cursor) -> &Step {
    &steps(job)[cursor.step as usize]
}

fn cursor(job: &Job, cx: &Context) -> Cursor {
    cx.attempt(job).cursor().unwrap_or_default()
}

fn set_cursor(job: &mut Job, cursor: Cursor, cx: &Context) {
    cx.attempt_mut(job).launch.iter_mut().for_each(|launch| launch.target = Target::Steps(cursor));
}
