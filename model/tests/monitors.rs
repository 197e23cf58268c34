//! Each way to break a guarantee is caught, and the honest history beside it is not.

use jobproof_model::guarantees::Event::{self, *};
use jobproof_model::guarantees::{Guarantee, Ledger};
use jobproof_model::lifecycle::{ExecutorKind, JobId, Outcome, Status as Shown, Times, Timestamp};

const ACCEPTED: Event = Accepted { job: JobId(1) };
const STOP: Event = StopRequested { force: false };

fn registered(kind: ExecutorKind) -> Event {
    Registered { kind, retry_lost: false }
}

fn shows(attempt: u32, status: Shown) -> Event {
    Status { attempt, status, times: Times::default() }
}

fn starts(attempt: u32) -> Event {
    ExecutionStarted { attempt, at: None }
}

fn ends(outcome: Outcome) -> Event {
    ExecutionEnded { attempt: 1, outcome, at: None }
}

fn broken_by(events: &[Event]) -> Vec<Guarantee> {
    let (mut ledger, mut breaches) = (Ledger::default(), Vec::new());
    events.iter().for_each(|&event| ledger.record(event, &mut breaches));
    breaches.iter().map(|breach| breach.guarantee).collect()
}

fn after_launch(events: &[Event]) -> Vec<Guarantee> {
    let launch = [
        registered(ExecutorKind::Held),
        shows(1, Shown::Queued),
        ACCEPTED,
        Launched { attempt: 1 },
        shows(1, Shown::Starting),
    ];
    broken_by(&[&launch, events].concat())
}

fn while_running(events: &[Event]) -> Vec<Guarantee> {
    after_launch(&[&[starts(1), shows(1, Shown::Running)], events].concat())
}

fn after_stop(events: &[Event]) -> Vec<Guarantee> {
    while_running(
        &[&[STOP, shows(1, Shown::Stopping), StopAcknowledged { attempt: 1 }], events].concat(),
    )
}

#[test]
fn honest_histories_break_nothing() {
    let success = [
        ends(Outcome::Succeeded),
        shows(1, Shown::Succeeded),
        Cleaned { attempt: 1 },
        Quiet,
        Removed,
    ];
    assert_eq!(while_running(&success), []);
    assert_eq!(after_stop(&success), []);
    assert_eq!(while_running(&[ACCEPTED, Quiet]), []);
}

#[test]
fn second_job_or_second_execution_is_a_double_submission() {
    assert_eq!(while_running(&[Accepted { job: JobId(2) }]), [Guarantee::NoDoubleSubmission]);
    assert_eq!(while_running(&[starts(1)]), [Guarantee::NoDoubleSubmission]);
    assert_eq!(while_running(&[starts(2)]), [Guarantee::NoDoubleSubmission]);
    let after = |outcome, status| while_running(&[ends(outcome), shows(1, status), starts(2)]);
    assert_eq!(after(Outcome::Succeeded, Shown::Succeeded), [Guarantee::NoDoubleSubmission]);
    assert_eq!(after(Outcome::Failed, Shown::Failed), []);
}

#[test]
fn lost_attempt_may_be_followed_only_once_its_loss_is_accepted() {
    let lost = [ExecutionVanished { attempt: 1, was_running: true }, shows(1, Shown::Lost)];
    assert_eq!(while_running(&[&lost[..], &[starts(2)]].concat()), [Guarantee::NoDoubleSubmission]);
    assert_eq!(
        while_running(&[&lost[..], &[RestartRequested { after: 1 }, starts(2)]].concat()),
        []
    );
}

#[test]
fn stop_holds_until_a_restart_is_requested() {
    assert_eq!(after_stop(&[Launched { attempt: 2 }]), [Guarantee::NoLostStop]);
    assert_eq!(after_stop(&[RestartRequested { after: 1 }, Launched { attempt: 2 }]), []);
    assert!(after_stop(&[Quiet]).contains(&Guarantee::NoLostStop));
}

#[test]
fn stop_is_told_the_truth_about_whether_the_job_had_ended() {
    let ended = [ends(Outcome::Succeeded), shows(1, Shown::Succeeded), STOP];
    assert_eq!(
        while_running(&[&ended[..], &[StopAcknowledged { attempt: 1 }]].concat()),
        [Guarantee::NoLostStop]
    );
    assert_eq!(while_running(&[&ended[..], &[StopTooLate { attempt: 1 }]].concat()), []);
    assert_eq!(while_running(&[STOP, StopTooLate { attempt: 1 }]), [Guarantee::NoLostStop]);
}

#[test]
fn execution_with_no_live_job_is_an_orphan() {
    assert_eq!(broken_by(&[starts(1), Quiet]), [Guarantee::NoOrphan]);
    let forced =
        [StopRequested { force: true }, shows(1, Shown::Lost), Cleaned { attempt: 1 }, Quiet];
    assert_eq!(while_running(&forced), [Guarantee::NoOrphan]);
}

#[test]
fn job_that_is_dropped_stuck_or_left_dirty_is_lost() {
    let failed = [ends(Outcome::Failed), shows(1, Shown::Failed)];
    for broken in [
        broken_by(&[ACCEPTED]),
        while_running(&[Removed]),
        while_running(&[shows(1, Shown::Lost)]),
        after_launch(&[Quiet]),
        while_running(&[&failed[..], &[Quiet]].concat()),
        while_running(
            &[&failed[..], &[Created { attempt: 1 }, Cleaned { attempt: 1 }, Quiet]].concat(),
        ),
    ] {
        assert_eq!(broken, [Guarantee::NoLostJob]);
    }
    let blind = [registered(ExecutorKind::Blind), shows(1, Shown::Starting), shows(1, Shown::Lost)];
    assert_eq!(broken_by(&blind), []);
    assert_eq!(
        broken_by(&[blind[0], Named { attempt: 1 }, blind[1], blind[2]]),
        [Guarantee::NoLostJob]
    );
}

#[test]
fn stop_covers_an_earlier_attempt_that_still_runs() {
    let forced = [StopRequested { force: true }, shows(1, Shown::Lost), Cleaned { attempt: 1 }];
    let next = [shows(2, Shown::Stopped), Cleaned { attempt: 2 }, StopAcknowledged { attempt: 2 }];
    assert_eq!(
        while_running(&[&forced[..], &next, &[Quiet]].concat()),
        [Guarantee::NoLostStop, Guarantee::NoOrphan]
    );
}

#[test]
fn only_a_blind_execution_that_was_never_named_is_excused() {
    let is_excused = |kind, named: &[Event]| {
        let mut ledger = Ledger::default();
        let stopped = [shows(1, Shown::Stopping), starts(1), StopAcknowledged { attempt: 1 }];
        for &event in [&[registered(kind)], named, &stopped].concat().iter() {
            ledger.record(event, &mut Vec::new());
        }
        ledger.judge(Quiet).find(|b| b.guarantee == Guarantee::NoLostStop).unwrap().is_unavoidable
    };
    assert!(is_excused(ExecutorKind::Blind, &[]));
    assert!(!is_excused(ExecutorKind::Blind, &[Named { attempt: 1 }]));
    assert!(!is_excused(ExecutorKind::Findable, &[]));
}

#[test]
fn status_must_be_what_happened() {
    for broken in [
        while_running(&[shows(1, Shown::Failed)]),
        while_running(&[ends(Outcome::Failed), shows(1, Shown::Succeeded)]),
        while_running(&[ends(Outcome::Succeeded), shows(1, Shown::Failed)]),
        while_running(&[
            ends(Outcome::Stopped),
            shows(1, Shown::Stopping),
            shows(1, Shown::Stopped),
        ]),
        after_stop(&[ends(Outcome::Succeeded), shows(1, Shown::Stopped)]),
        after_stop(&[shows(1, Shown::Running)]),
        after_launch(&[shows(1, Shown::Running)]),
        after_launch(&[shows(1, Shown::Failed), starts(1)]),
        after_launch(&[shows(1, Shown::Failed), shows(1, Shown::Failed)]),
    ] {
        assert_eq!(broken, [Guarantee::TrueStatus]);
    }
}

#[test]
fn times_are_in_order_and_are_the_executors_when_those_are() {
    let judge = |[started, finished]: [i64; 2], shown: [i64; 3]| {
        let at = |time| Some(Timestamp(time));
        let times = Times {
            queued_at: Timestamp(shown[0]),
            started_at: at(shown[1]),
            finished_at: at(shown[2]),
        };
        after_launch(&[
            ExecutionStarted { attempt: 1, at: at(started) },
            ExecutionEnded { attempt: 1, outcome: Outcome::Succeeded, at: at(finished) },
            Status { attempt: 1, status: Shown::Succeeded, times },
        ])
    };
    assert_eq!(judge([2, 3], [1, 2, 3]), []);
    assert_eq!(judge([0, 3], [1, 1, 3]), []);
    assert_eq!(judge([2, 3], [1, 2, 4]), [Guarantee::TrueTimes]);
    assert_eq!(judge([3, 2], [1, 3, 2]), [Guarantee::TrueTimes]);
    assert_eq!(judge([0, 3], [1, 0, 3]), [Guarantee::TrueTimes]);
}
