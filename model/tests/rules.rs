//! Each rule about checkpoints, children, applications and schedules, with a history that breaks it and nothing else.

use jobproof_model::guarantees::Event::{self, *};
use jobproof_model::guarantees::{ChildId, Ledger};
use jobproof_model::lifecycle::{ExecutorKind, Status as Shown, Times, Timestamp};

const FIRST: ChildId = ChildId { step: 0, partition: 0 };
const SECOND: ChildId = ChildId { step: 1, partition: 0 };
const REGISTERED: Event = Registered { kind: ExecutorKind::Held, retry_lost: false };

fn shows(attempt: u32, status: Shown) -> Event {
    Status { attempt, status, times: Times::default() }
}

fn child(status: Shown) -> Event {
    ChildShown { child: FIRST, status, has_users_stop: status == Shown::Stopped, is_clean: false }
}

#[track_caller]
fn assert_last_breaks(opening: &[Event], events: &[Event], words: &str) {
    let (mut ledger, mut breaches) = (Ledger::default(), Vec::new());
    for &event in opening.iter().chain(events) {
        assert_eq!(breaches, []);
        ledger.record(event, &mut breaches);
    }
    assert!(breaches.iter().any(|breach| breach.how.contains(words)), "{breaches:?}");
}

#[test]
fn each_rule_about_children_can_be_broken() {
    let planned = Planned { children: 1, allow_rerun: false };
    let opening = [REGISTERED, planned, planned, shows(1, Shown::Running), ChildEnrolled(FIRST)];
    let retried = |was, ended| {
        vec![child(was), shows(1, ended), shows(2, Shown::Running), ChildEnrolled(FIRST)]
    };
    let stopped = [StopRequested { force: false }, StopAcknowledged { attempt: 1 }];
    for (events, words) in [
        (retried(Shown::Lost, Shown::Lost), "nobody accepted its loss"),
        (retried(Shown::Stopped, Shown::Failed), "a step that had been stopped"),
        (retried(Shown::Succeeded, Shown::Failed), "had completed ran again"),
        (vec![ChildEnrolled(FIRST)], "before it had ended"),
        ([&stopped[..], &[ChildLaunched(FIRST)]].concat(), "after the stop was acknowledged"),
        ([&stopped[..], &[child(Shown::Running), Quiet]].concat(), "the job goes on"),
        (vec![ChildEnrolled(SECOND), ChildLaunched(SECOND)], "before the last had completed"),
        (vec![shows(1, Shown::Failed)], "ended before its steps"),
        (vec![child(Shown::Succeeded), shows(1, Shown::Succeeded)], "not what happened"),
        (vec![child(Shown::Lost), shows(1, Shown::Failed)], "not what happened"),
        (vec![child(Shown::Failed), shows(1, Shown::Lost)], "though no step is"),
        (
            vec![child(Shown::Failed), shows(1, Shown::Failed), ChildEnrolled(SECOND)],
            "after its job was shown ended",
        ),
        (vec![child(Shown::Succeeded), Quiet], "never ends"),
        (vec![Removed], "before it was clean"),
    ] {
        assert_last_breaks(&opening, &events, words);
    }
}

#[test]
fn rerun_that_a_restart_leaves_out_is_caught() {
    let planned = Planned { children: 1, allow_rerun: true };
    let opening = [
        REGISTERED,
        planned,
        planned,
        shows(1, Shown::Running),
        ChildEnrolled(FIRST),
        child(Shown::Succeeded),
    ];
    assert_last_breaks(
        &opening,
        &[ChildEnrolled(SECOND), Restarted, ChildLaunched(SECOND)],
        "before the last had completed",
    );
}

#[test]
fn each_rule_about_applications_can_be_broken() {
    let claim = |by| Claimed { child: FIRST, by };
    let opening =
        [REGISTERED, IsApplication, shows(1, Shown::Starting), ChildEnrolled(FIRST), claim(1)];
    let (failed, done) = (shows(1, Shown::Failed), child(Shown::Succeeded));
    let clean = ChildShown {
        child: FIRST,
        status: Shown::Succeeded,
        has_users_stop: false,
        is_clean: true,
    };
    let stopped = [StopRequested { force: false }, StopAcknowledged { attempt: 1 }];
    for (events, words) in [
        (vec![done, ChildEnrolled(FIRST)], "a second run"),
        ([&stopped[..], &[ChildLaunched(FIRST)]].concat(), "application's stop"),
        ([&stopped[..], &[Quiet]].concat(), "the application goes on"),
        (
            vec![child(Shown::Running), failed, Cleaned { attempt: 1 }, Quiet],
            "the application never does",
        ),
        (
            vec![done, failed, Cleaned { attempt: 1 }, ApplicationEnded, Quiet],
            "application is never cleaned",
        ),
        (vec![Removed], "application was deleted"),
        (vec![failed, ApplicationEnded], "before its driver and its jobs"),
        (vec![failed, claim(1)], "a driver that had ended"),
        (vec![failed, shows(2, Shown::Starting), ChildLaunched(FIRST)], "no live driver"),
        (vec![clean], "before its application had ended"),
        (vec![done, failed, ApplicationEnded, ApplicationCleaned], "clean before its jobs"),
    ] {
        assert_last_breaks(&opening, &events, words);
    }
}

#[test]
fn each_rule_about_instants_can_be_broken() {
    let (at, next) = (Timestamp, |time| Some(Timestamp(time)));
    let fired = |time| Fired { instant: at(time), next: next(time + 1) };
    let skipped = |first, last| Skipped { first: at(first), last: at(last), next: next(last + 1) };
    for (events, words) in [
        (vec![fired(1), fired(1)], "twice"),
        (vec![fired(1), skipped(1, 2)], "twice"),
        (vec![skipped(1, 2), skipped(1, 3), fired(3)], "twice"),
        (vec![fired(2)], "neither a job nor a skip"),
        (vec![skipped(1, 3), skipped(1, 2)], "cut short"),
        (vec![Timetabled { from: at(1), next: None }], "an edit lost"),
        (vec![Paused, fired(1)], "after a pause"),
        (vec![PauseRequested, PauseAcknowledged], "not recorded"),
        (vec![Paused, Unpaused], "nobody asked"),
        (vec![Quiet], "never fires"),
    ] {
        assert_last_breaks(&[Added { next: next(1) }], &events, words);
    }
}

#[test]
fn each_rule_about_checkpoints_can_be_broken() {
    let commits = |position| CheckpointCommitted { attempt: 1, position };
    let opening = [REGISTERED, shows(1, Shown::Starting), commits(1), commits(2)];
    let (failed, starts) = (shows(1, Shown::Failed), ExecutionStarted { attempt: 2, at: None });
    for (events, words) in [
        (vec![failed, commits(3)], "had ended committed"),
        (vec![commits(1)], "replaced a newer one"),
        (vec![CheckpointAcknowledged { position: 3 }], "not committed"),
        (vec![failed, starts], "did not resume"),
        (vec![failed, Resumed { position: 1 }, starts], "did not resume"),
    ] {
        assert_last_breaks(&opening, &events, words);
    }
}
