//! Schedules, on many nodes with no leader.
//!
//! Firing is one commit: it moves the cursor past an instant, and inserts that instant's job. A
//! pause, a drop or another node's fire makes the whole of it fail.

use std::sync::Arc;
use std::time::Duration;

use super::requests::refuse;
use super::step::rest;
use super::{Answer, Context, Edit, Next, Protocol, Rest, Stage, Task, Write, moves};
use crate::lifecycle::{
    Missed, Name, Overlap, Plan, Refusal, Rule, Schedule, Skip, SkipReason, Timestamp, Timetable,
    Version,
};

/// An instant that no node looked at for longer than this came in an outage. A job that is live on
/// record may have ended in it too, so that is no reason to skip the instant.
const PROMPT: Duration = Duration::from_secs(1);
/// How late an instant may fire without counting as missed.
const ON_TIME: Duration = Duration::from_secs(10);

pub(super) fn read<P: Protocol + ?Sized>(
    protocol: &P,
    record: Option<Schedule>,
    has_live_job: bool,
    cx: &Context,
) -> Next {
    let next = match (cx.task, record) {
        (Task::Edit(name, Edit::Add(plan)), None) => add(name, plan, cx),
        (Task::Edit(_, change), Some(schedule)) => edit(schedule, change, cx),
        (Task::Edit(..), None) => Some(refuse(Refusal::NoSuchSchedule)),
        (_, Some(schedule)) => fire(protocol, schedule, has_live_job, cx),
        (_, None) => Some(rest(Rest::Settled)),
    };
    // The schedule names a zone that only a newer version knows.
    next.unwrap_or(rest(Rest::Troubled))
}

pub fn written(schedule: Schedule, cx: &Context) -> Next {
    match cx.task {
        Task::Edit(..) => Next::Done(Answer::Schedule(schedule)),
        _ => rest_until(schedule.due()),
    }
}

/// The version has moved, perhaps by this machine's own earlier try.
pub(super) fn refused<P: Protocol + ?Sized>(
    protocol: &P,
    tried: Schedule,
    record: Option<Schedule>,
    has_live_job: bool,
    cx: &Context,
) -> Next {
    let is_gone = record.as_ref().is_none_or(|record| record.added_by != tried.added_by);
    match cx.task {
        Task::Edit(_, Edit::Drop) if is_gone => Next::Done(Answer::Schedule(tried)),
        _ => read(protocol, record, has_live_job, cx),
    }
}

/// The instant at the cursor has a job already. If this commit had a skip to record too, that is
/// recorded alone, and the instant comes up again.
pub(super) fn backfilled(mut tried: Schedule) -> Next {
    let instant = tried.cursor;
    match tried.skip {
        Some(skip) => (tried.cursor, tried.next) = (skip.last, Some(instant)),
        None => {
            tried.skip =
                Some(Skip { first: instant, last: instant, reason: SkipReason::Backfilled })
        }
    }
    update(tried)
}

fn add(name: &Name, plan: &Arc<Plan>, cx: &Context) -> Option<Next> {
    let (now, next) = (cx.now.store, plan.when.timetable().ok()?.next_after(cx.now.store));
    if next.is_none() && plan.when.rule != Rule::Manual {
        return Some(refuse(Refusal::NeverFires));
    }
    let schedule = Schedule {
        name: name.clone(),
        added_by: cx.write,
        version: Version::default(),
        plan: plan.clone(),
        added_at: now,
        cursor: now,
        next,
        owed_until: now,
        fired_at: now,
        paused_at: None,
        skip: None,
    };
    Some(Next::Call(Stage::Scheduling(schedule.clone(), vec![Write::AddSchedule(schedule)])))
}

fn edit(mut schedule: Schedule, change: &Edit, cx: &Context) -> Option<Next> {
    let (now, old, is_paused) = (cx.now.store, schedule.plan.clone(), schedule.paused_at.is_some());
    let done = |schedule| Some(Next::Done(Answer::Schedule(schedule)));
    match change {
        Edit::Add(plan) | Edit::Update(plan) if *plan == old => return done(schedule),
        Edit::Pause | Edit::Resume if is_paused == (*change == Edit::Pause) => {
            return done(schedule);
        }
        Edit::Add(_) => return Some(refuse(Refusal::ScheduleExists)),
        Edit::Drop => {
            return Some(Next::Call(Stage::Scheduling(
                schedule.clone(),
                vec![Write::DropSchedule(schedule)],
            )));
        }
        Edit::Pause => schedule.paused_at = Some(now),
        Edit::Resume => {
            skip_all_but(0, &mut schedule, &old.when.timetable().ok()?, now, SkipReason::Paused);
            schedule.paused_at = None;
        }
        Edit::Update(plan) if plan.when == old.when => schedule.plan = plan.clone(),
        Edit::Update(plan) => {
            let reason = if is_paused { SkipReason::Paused } else { SkipReason::Edited };
            skip_all_but(0, &mut schedule, &old.when.timetable().ok()?, now, reason);
            schedule.cursor = schedule.cursor.max(now);
            (schedule.plan, schedule.owed_until) = (plan.clone(), schedule.cursor);
            schedule.next = plan.when.timetable().ok()?.next_after(schedule.cursor);
            if schedule.next.is_none() && plan.when.rule != Rule::Manual {
                return Some(refuse(Refusal::NeverFires));
            }
        }
    }
    Some(update(schedule))
}

fn fire<P: Protocol + ?Sized>(
    protocol: &P,
    stored: Schedule,
    has_live_job: bool,
    cx: &Context,
) -> Option<Next> {
    let now = cx.now.store;
    let Some(first) = stored.due().filter(|&first| first <= now) else {
        return Some(rest_until(stored.due()));
    };
    let (plan, timetable) = (&stored.plan, stored.plan.when.timetable().ok()?);
    let (mut schedule, is_owed) = (stored.clone(), first <= stored.owed_until);
    let latest = *timetable.last(1, stored.cursor, now).back()?;
    let is_prompt = now <= first.max(stored.fired_at) + PROMPT;
    let verdict = match (plan.overlap, plan.missed) {
        (Overlap::Queue, _) if has_live_job && (is_prompt || is_owed) => {
            (latest > stored.owed_until).then_some((Plan::QUEUE_MAX, SkipReason::Overlap))
        }
        _ if is_owed => None,
        (Overlap::Skip, _) if has_live_job && is_prompt => Some((0, SkipReason::Overlap)),
        (_, Missed::All(bound)) => Some((bound, SkipReason::Missed)),
        (_, Missed::None) if latest + ON_TIME < now => Some((0, SkipReason::Missed)),
        _ => Some((1, SkipReason::Missed)),
    };
    let mut has_skipped = false;
    if let Some((keep, reason)) = verdict {
        // A catch-up that is under way may be longer than a queue.
        let keep = if let Missed::All(bound) = plan.missed
            && keep > 0
        {
            keep.max(bound)
        } else {
            keep
        };
        has_skipped = skip_all_but(keep, &mut schedule, &timetable, now, reason);
        schedule.owed_until = latest;
    }
    let may_fire = |&next: &Timestamp| {
        next <= schedule.owed_until && (!has_live_job || plan.overlap == Overlap::Allow)
    };
    Some(match schedule.next.filter(may_fire) {
        Some(instant) => {
            (schedule.cursor, schedule.next) = (instant, timetable.next_after(instant));
            schedule.fired_at = now;
            schedule.skip.take_if(|_| !has_skipped);
            let (key, spec) = schedule.job_at(instant, &timetable);
            protocol.fire(schedule, moves::new_job(key, Arc::new(spec), cx.now), cx)
        }
        None if schedule != stored => update(schedule),
        // The end of the live job is news too.
        None => rest_until(timetable.next_after(now)),
    })
}

/// Moves the cursor past the instants that are due by `now`, but for the last `keep`. Returns
/// whether there were any, which then are in the schedule's skip.
fn skip_all_but(
    keep: u32,
    schedule: &mut Schedule,
    timetable: &Timetable,
    now: Timestamp,
    reason: SkipReason,
) -> bool {
    let due = timetable.last(keep as usize + 1, schedule.cursor, now);
    let (Some(first), Some(&last)) =
        (schedule.next, due.front().filter(|_| due.len() > keep as usize))
    else {
        return false;
    };
    let open = schedule.skip.filter(|open| open.reason == reason && open.last == schedule.cursor);
    schedule.skip = Some(Skip { first: open.map_or(first, |open| open.first), last, reason });
    (schedule.cursor, schedule.next) = (last, timetable.next_after(last));
    true
}

pub fn update(schedule: Schedule) -> Next {
    Next::Call(Stage::Scheduling(schedule.clone(), vec![Write::UpdateSchedule(schedule)]))
}

fn rest_until(until: Option<Timestamp>) -> Next {
    rest(until.map_or(Rest::Settled, |until| Rest::Waiting { until: Some(until), launcher: None }))
}
