//! One monitor for each guarantee. Each sees the ledger as it was before the event, and says how
//! the event breaks its guarantee, if it does.

use super::{Breach, Event, Guarantee, Ledger};
use crate::lifecycle::{ExecutorKind, Outcome, Status};

pub(super) type Broken = Option<&'static str>;

pub(super) fn judge(guarantee: Guarantee, past: &Ledger, event: Event) -> Broken {
    match guarantee {
        Guarantee::NoDoubleSubmission => no_double_submission(past, event),
        Guarantee::NoLostStop => no_lost_stop(past, event),
        Guarantee::NoOrphan => no_orphan(past, event),
        Guarantee::NoLostJob => no_lost_job(past, event),
        Guarantee::TrueStatus => true_status(past, event),
        Guarantee::TrueTimes => true_times(past, event),
        Guarantee::SafeCheckpoint => safe_checkpoint(past, event),
        // It is all about applications, which have their rules in one place.
        Guarantee::RecoveryOrder => None,
        Guarantee::OneFirePerSlot => past.slots.as_ref()?.judge(event),
    }
}

/// One key gives one job. An attempt starts at most one execution. A new attempt begins only when
/// the last is known to have ended without success, or its loss was explicitly accepted.
fn no_double_submission(past: &Ledger, event: Event) -> Broken {
    match event {
        Event::Accepted { job } => {
            past.accepted.is_some_and(|first| first != job).then_some("one key gave two jobs")
        }
        Event::ExecutionStarted { attempt, .. } if past.facts(attempt).started => {
            Some("one attempt started a second execution")
        }
        Event::ExecutionStarted { attempt, .. } if attempt > 1 => (!past.may_follow(attempt - 1))
            .then_some("a new attempt ran, though the last was not known to have failed"),
        _ => None,
    }
}

/// After a stop is acknowledged, nothing is launched until a restart is requested, and all that
/// the job started ends. If the job ended first, the caller is told so.
fn no_lost_stop(past: &Ledger, event: Event) -> Broken {
    match event {
        Event::Launched { attempt } => past
            .is_under_stop(attempt)
            .then_some("an attempt was launched after the stop was acknowledged"),
        Event::StopAcknowledged { attempt } => {
            let facts = past.facts(attempt);
            let ended_by_itself = matches!(facts.shown, Some(Status::Succeeded | Status::Failed));
            // An application outlasts its driver.
            (ended_by_itself && !facts.shown_stopping && past.application.is_none())
                .then_some("a stop was accepted for a job that had ended")
        }
        Event::StopTooLate { attempt } => (!past.facts(attempt).shown_ended())
            .then_some("a stop was told that the job had ended, and it had not"),
        Event::Quiet => runaways(Guarantee::NoLostStop, past)
            .next()
            .map(|_| "the stop was acknowledged, and the execution runs forever"),
        _ => None,
    }
}

/// Once faults end, everything that runs is tracked by a job that has not ended.
fn no_orphan(past: &Ledger, event: Event) -> Broken {
    (event == Event::Quiet && runaways(Guarantee::NoOrphan, past).next().is_some())
        .then_some("an execution runs forever, and no live job tracks it")
}

/// The attempts that still run, and that the guarantee says must not.
fn runaways(guarantee: Guarantee, past: &Ledger) -> impl Iterator<Item = u32> {
    past.running().filter(move |&attempt| match guarantee {
        Guarantee::NoLostStop => past.has_to_stop(attempt),
        _ => !past.tracks(attempt),
    })
}

/// Nobody can stop or track what a `blind` executor accepted without saying so. That is the only
/// excuse for a breach.
pub(super) fn is_unavoidable(guarantee: Guarantee, past: &Ledger, event: Event) -> bool {
    matches!((guarantee, event), (Guarantee::NoLostStop | Guarantee::NoOrphan, Event::Quiet))
        && past.kind == Some(ExecutorKind::Blind)
        && runaways(guarantee, past)
            .all(|attempt| past.is_unnamed(attempt) && past.facts(attempt).shown.is_some())
}

/// An acknowledged job stays on record; once faults end it ends and is cleaned. It is `lost` only
/// where the executor, or its kind, left the outcome unknown.
fn no_lost_job(past: &Ledger, event: Event) -> Broken {
    let all_clean = || (1..=past.latest()).all(|attempt| past.facts(attempt).clean);
    match event {
        Event::Accepted { .. } => (!past.on_record && (past.latest() == 0 || !all_clean()))
            .then_some("a job was acknowledged, and is not on record"),
        Event::Removed => {
            (past.accepted.is_some() && !all_clean()).then_some(Breach::DELETED_DIRTY)
        }
        Event::Status { status: Status::Lost, .. } if let Some(family) = &past.family => {
            (!family.shows(Status::Lost)).then_some("a job is shown lost, though no step is")
        }
        Event::Status { attempt, status: Status::Lost, .. } => {
            let is_up_to_kind = past.kind == Some(ExecutorKind::Local) || past.is_unnamed(attempt);
            (!is_up_to_kind && !past.force_requested && !past.facts(attempt).vanished)
                .then_some("an attempt is shown lost, though the executor lost nothing")
        }
        // Its application's monitors judge whether it may stay so.
        Event::Quiet if past.facts(past.latest()).shown == Some(Status::Suspended) => None,
        Event::Quiet => {
            let latest = past.facts(past.latest());
            let has_work = latest.running > 0
                || past.family.as_ref().is_some_and(|f| f.shows(Status::Running));
            let is_running = has_work && latest.shown == Some(Status::Running);
            let due_clean = past.latest() - u32::from(is_running);
            if past.on_record && !is_running && !latest.shown_ended() {
                Some("the job never ends")
            } else if past.on_record && (1..=due_clean).any(|number| !past.facts(number).clean) {
                Some(Breach::NEVER_CLEANED)
            } else {
                (1..)
                    .zip(&past.attempts)
                    .any(|(number, facts)| {
                        facts.existing > facts.running && !past.is_unnamed(number)
                    })
                    .then_some("an execution is never discarded")
            }
        }
        _ => None,
    }
}

/// `succeeded`, `failed` and `stopped` are shown only when they are so, and nothing of the attempt
/// runs or can still start. An attempt makes only legal moves.
fn true_status(past: &Ledger, event: Event) -> Broken {
    match event {
        Event::Status { attempt, status, .. } => {
            let facts = past.facts(attempt);
            let never_ran = !facts.started;
            let is_so = match status {
                _ if let Some(family) = &past.family => {
                    family.bears_out(attempt, status)
                        && (status != Status::Stopped || past.stop_requested)
                }
                Status::Succeeded => facts.outcome == Some(Outcome::Succeeded),
                Status::Failed => match facts.outcome {
                    Some(outcome) => outcome != Outcome::Succeeded,
                    None => never_ran,
                },
                Status::Stopped => {
                    past.stop_requested && (never_ran || facts.outcome == Some(Outcome::Stopped))
                }
                Status::Running => facts.started,
                _ => true,
            };
            // A batch job has no execution to wait for.
            let is_legal = |last: Status| {
                last.may_become(status)
                    || past.family.is_some() && (last, status) == (Status::Queued, Status::Running)
            };
            if facts.shown.is_some_and(|last| last.has_ended() || !is_legal(last)) {
                Some("an attempt made a move that the lifecycle does not allow")
            } else if is_outcome(Some(status)) && facts.running > 0 {
                Some("an attempt is shown ended while it runs")
            } else {
                (!is_so).then_some(Breach::UNTRUE_STATUS)
            }
        }
        Event::ExecutionStarted { attempt, .. } => is_outcome(past.facts(attempt).shown)
            .then_some("an execution started after its attempt was shown ended"),
        _ => None,
    }
}

/// queued <= started <= finished. Consistent times from the executor are the ones shown.
fn true_times(past: &Ledger, event: Event) -> Broken {
    let Event::Status { attempt, status, times } = event else { return None };
    let shown = [times.started_at, times.finished_at];
    let facts = past.facts(attempt);
    let reported = match status {
        Status::Running => [facts.started_at, None],
        _ if is_outcome(Some(status)) => [facts.started_at, facts.finished_at],
        _ => [None, None],
    };
    let in_order =
        |later: [_; 2]| [Some(times.queued_at)].iter().chain(&later).flatten().is_sorted();
    if !in_order(shown) {
        Some("the times shown are out of order")
    } else {
        let differs =
            reported.iter().zip(shown).any(|(&real, shown)| real.is_some() && real != shown);
        (in_order(reported) && differs).then_some(Breach::UNTRUE_TIMES)
    }
}

/// Only the latest attempt commits checkpoints, and the next one resumes from the last of them.
fn safe_checkpoint(past: &Ledger, event: Event) -> Broken {
    match event {
        Event::CheckpointCommitted { attempt, .. } if past.facts(attempt).shown_ended() => {
            Some("an attempt that had ended committed a checkpoint")
        }
        Event::CheckpointCommitted { position, .. } => {
            (position <= past.checkpoint_highest).then_some("a checkpoint replaced a newer one")
        }
        Event::CheckpointAcknowledged { position } => (position > past.checkpoint_highest)
            .then_some("a checkpoint was acknowledged, and not committed"),
        Event::ExecutionStarted { attempt, .. } if !past.facts(attempt).shown_ended() => {
            (past.resumed != past.checkpoint)
                .then_some("an attempt did not resume from the last checkpoint")
        }
        _ => None,
    }
}

/// Whether the status claims to know how the attempt ended.
fn is_outcome(status: Option<Status>) -> bool {
    matches!(status, Some(Status::Succeeded | Status::Failed | Status::Stopped))
}
