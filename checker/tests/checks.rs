//! Small model checks, and checks of the checker.

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_checker::{Check, Landmark};
use jobproof_model::designs::{Design, Model, SHIPPED};
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::ExecutorKind::{self, Blind, Findable, Held, Local};
use jobproof_model::lifecycle::{Job, Status, StopResult};
use jobproof_model::protocol::{
    Answer, Context, Next, Protocol, Purpose, Rest, Stage, moves, requests, track,
};
use jobproof_sim::{Fault, Faults, replay};
use strum::VariantArray;

fn shipped(executor: ExecutorKind, faults: u8, attempts: u8) -> Check {
    Check { executor, faults, attempts, ..Check::new(&SHIPPED) }
}

fn not_holding(verdicts: &BTreeMap<Guarantee, Verdict>) -> Vec<(Guarantee, Verdict)> {
    verdicts
        .iter()
        .map(|(&guarantee, &verdict)| (guarantee, verdict))
        .filter(|(_, verdict)| *verdict != Verdict::Holds)
        .collect()
}

#[test]
fn state_counts_are_as_pinned() {
    let counts = |kind| {
        [(1, 1), (0, 2)].map(|(faults, attempts)| shipped(kind, faults, attempts).run().states)
    };
    assert_eq!(
        [Held, Findable, Blind, Local].map(counts),
        [[3727, 4951], [7182, 28871], [3789, 9794], [3445, 2239]]
    );
}

#[test]
fn shipped_design_holds_what_each_kind_promises_and_reaches_every_landmark() {
    for &kind in ExecutorKind::VARIANTS {
        let (faulty, repeated) = (shipped(kind, 2, 1).run(), shipped(kind, 0, 2).run());
        let unpromised = [Guarantee::NoLostStop, Guarantee::NoOrphan]
            .map(|guarantee| (guarantee, Verdict::NotPromised));
        assert_eq!(
            not_holding(&faulty.verdicts),
            unpromised[..if kind == Blind { 2 } else { 0 }],
            "{kind}"
        );
        assert_eq!(not_holding(&repeated.verdicts), [], "{kind}");
        for (&guarantee, found) in &faulty.counterexamples {
            assert!(
                replay(&found.scenario, &SHIPPED).story.breaks(guarantee),
                "{}",
                found.scenario
            );
        }
        for landmark in Landmark::of(Model::Job) {
            let is_reached =
                faulty.reached.contains(landmark) || repeated.reached.contains(landmark);
            assert_eq!(is_reached, landmark.applies_to(kind), "{landmark} with {kind}");
        }
    }
}

fn bad_for_jobs() -> impl Iterator<Item = Check> {
    Design::known_bad().map(Check::new).filter(|check| check.model == Model::Job)
}

fn unreduced(check: &Check) -> Check {
    Check { reduce: false, ..check.clone() }
}

/// Bounds are nodes, faults, attempts and kinds of fault. Returns the designs that broke nothing.
fn assert_agreement(bounds: &[(u8, u8, u8, Faults)]) -> Vec<&'static str> {
    let shipped = ExecutorKind::VARIANTS.iter().map(|&kind| shipped(kind, 1, 2));
    let mut unbroken: Vec<_> = bad_for_jobs().map(|check| check.design.name).collect();
    for base in bad_for_jobs().chain(shipped) {
        for &(nodes, faults, attempts, fault_kinds) in bounds {
            let check = Check { nodes, faults, attempts, fault_kinds, ..base.clone() };
            let (reduced, unreduced) = (check.run(), unreduced(&check).run());
            let name = format!("{} on {} with {nodes} nodes", check.design.name, check.executor);
            assert!(reduced.states < unreduced.states, "{name}");
            assert_eq!(reduced.verdicts, unreduced.verdicts, "{name}");
            if reduced.verdicts.values().any(|&verdict| verdict == Verdict::Broken) {
                unbroken.retain(|&name| name != check.design.name);
            }
        }
    }
    unbroken
}

#[test]
fn reduced_and_unreduced_checks_agree_on_every_design() {
    assert_agreement(&[(1, 1, 1, Faults::ALL), (1, 0, 2, Faults::NONE)]);
}

#[test]
#[ignore = "takes five minutes; .ci/run runs it"]
fn reduced_and_unreduced_checks_agree_at_wider_bounds() {
    let only = |faults: &[Fault]| faults.iter().copied().collect();
    let unbroken = assert_agreement(&[
        (2, 0, 1, Faults::NONE),
        (1, 1, 2, only(&[Fault::ReplyLost])),
        (1, 2, 1, only(&[Fault::Late, Fault::Crash])),
    ]);
    assert_eq!(unbroken, [""; 0]);
}

#[test]
fn reduction_makes_no_counterexample_longer() {
    for check in bad_for_jobs() {
        for &guarantee in check.design.breaks {
            let length = |check: &Check| check.refute(guarantee).unwrap().scenario.steps.len();
            assert_eq!(length(&check), length(&unreduced(&check)), "{}", check.design.name);
        }
    }
}

#[test]
fn each_known_bad_design_breaks_its_guarantees_here_and_on_real_nodes() {
    for design in Design::known_bad() {
        let report = Check::new(design).run();
        for guarantee in design.breaks {
            assert_eq!(
                report.verdicts[guarantee],
                Verdict::Broken,
                "{} and {guarantee}",
                design.name
            );
        }
        for (&guarantee, found) in &report.counterexamples {
            let replayed = replay(&found.scenario, design);
            assert!(
                replayed.stuck.is_none() && replayed.story.breaks(guarantee),
                "{}{replayed:?}",
                found.scenario
            );
        }
    }
}

#[test]
fn register_then_submit_survives_the_crash_that_it_was_made_for() {
    let under = |name, fault| {
        Check {
            fault_kinds: [fault].into_iter().collect(),
            ..Check::new(Design::named(name).unwrap())
        }
        .run()
    };
    let report = under("register-then-submit", Fault::Crash);
    assert_eq!(not_holding(&report.verdicts), []);
    assert!(report.reached.contains(&Landmark::IntentAdopted));
    assert_eq!(
        under("submit-then-register", Fault::Crash).verdicts[&Guarantee::NoOrphan],
        Verdict::Broken
    );
    assert_eq!(
        under("register-then-submit", Fault::ReplyLost).verdicts[&Guarantee::NoOrphan],
        Verdict::Broken
    );
}

#[test]
fn check_that_is_cut_short_decides_nothing() {
    for threads in [1, 2] {
        let report = Check {
            nodes: 4,
            time_limit: Some(Duration::from_millis(50)),
            threads,
            ..shipped(Held, 4, 4)
        }
        .run();
        assert!(
            !report.complete
                && report.verdicts.values().all(|&verdict| verdict == Verdict::Undecided)
        );
    }
}

/// The shipped design, except for what it does with a job that is being stopped.
struct Dawdler(fn(Job, &Context) -> Next);

impl Protocol for Dawdler {
    fn drive(&self, job: Job, cx: &Context) -> Next {
        if job.status() == Status::Stopping { self.0(job, cx) } else { track::drive(job, cx) }
    }
}

fn assert_stop_is_lost(dawdler: &'static Dawdler) {
    let design = Box::leak(Box::new(Design { protocol: dawdler, ..SHIPPED }));
    let report = Check { faults: 0, attempts: 1, ..Check::new(design) }.run();
    assert_eq!(report.verdicts[&Guarantee::NoLostStop], Verdict::Broken);
    assert!(
        report.counterexamples[&Guarantee::NoLostStop].story.to_string().contains("runs forever")
    );
}

#[test]
fn livelock_of_endless_writes_is_caught() {
    assert_stop_is_lost(&Dawdler(|job, _| moves::write(job, Purpose::Status)));
}

#[test]
fn livelock_of_a_task_that_never_finishes_is_caught() {
    assert_stop_is_lost(&Dawdler(|job, _| Next::Call(Stage::Reading(job.id))));
}

#[test]
fn endless_polling_that_achieves_nothing_is_caught() {
    assert_stop_is_lost(&Dawdler(|_, _| Next::Done(Answer::Rest(Rest::Troubled))));
}

#[test]
fn stop_that_a_blind_executor_could_have_carried_out_has_no_excuse() {
    let design = Design::named("stop-in-memory").unwrap();
    let report = Check { executor: Blind, ..Check::new(design) }.run();
    assert_eq!(report.verdicts[&Guarantee::NoLostStop], Verdict::Broken);
}

/// Having found its own write, a stop is acknowledged for whichever attempt is now the latest.
struct Overclaimer;

impl Protocol for Overclaimer {
    fn stop(&self, job: Job, force: bool, cx: &Context) -> Next {
        match requests::stop(job.clone(), force, cx) {
            Next::Done(Answer::Stop(StopResult::Accepted, _)) => {
                Next::Done(Answer::Stop(StopResult::Accepted, job))
            }
            next => next,
        }
    }
}

#[test]
fn reduction_keeps_the_restart_between_a_stop_and_its_repeat() {
    let design = Box::leak(Box::new(Design { protocol: &Overclaimer, ..SHIPPED }));
    let fault_kinds = [Fault::ReplyLost].into_iter().collect();
    let report = Check { fault_kinds, ..Check::new(design) }.run();
    assert_eq!(report.verdicts[&Guarantee::NoLostStop], Verdict::Broken);
}
