//! Checks of the batch model, and of its power to fail.

use jobproof_checker::{Check, Landmark};
use jobproof_model::designs::{Design, Model, SHIPPED};
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::{Job, Status};
use jobproof_model::protocol::{Answer, Context, Next, Protocol, Rest, batch};
use jobproof_sim::replay;

fn batch(design: &'static Design, nodes: u8, faults: u8, attempts: u8) -> Check {
    Check { model: Model::Batch, nodes, faults, attempts, ..Check::new(design) }
}

#[test]
fn shipped_design_holds_and_reaches_every_landmark() {
    let reports = [batch(&SHIPPED, 2, 1, 1).run(), batch(&SHIPPED, 1, 0, 2).run()];
    assert!(
        reports
            .iter()
            .flat_map(|report| report.verdicts.values())
            .all(|&verdict| verdict == Verdict::Holds)
    );
    assert!(
        Landmark::of(Model::Batch).iter().all(|landmark| reports[1].reached.contains(landmark))
    );
    assert_eq!(reports.map(|report| report.states), [108453, 45417]);
}

#[test]
fn reduced_and_unreduced_checks_agree() {
    for design in ["jobproof", "stop-at-checkpoint", "unfenced-checkpoint"] {
        let check = batch(Design::named(design).unwrap(), 1, 0, 1);
        assert_eq!(
            check.run().verdicts,
            Check { reduce: false, ..check }.run().verdicts,
            "{design}"
        );
    }
}

/// The shipped design, except for what it makes of the children that it has read.
struct Misreader(fn(Job, Vec<Job>, &Context) -> Next);

impl Protocol for Misreader {
    fn gathered(&self, job: Job, children: Vec<Job>, cx: &Context) -> Next {
        self.0(job, children, cx)
    }
}

fn assert_caught(misreader: &'static Misreader, attempts: u8, guarantee: Guarantee) {
    let design = Box::leak(Box::new(Design { protocol: misreader, ..SHIPPED }));
    let found = batch(design, 2, 0, attempts).refute(guarantee).unwrap();
    let replayed = replay(&found.scenario, design);
    assert!(replayed.story.breaks(guarantee), "{}{replayed:?}", found.story);
}

#[test]
fn stop_that_is_never_passed_on_is_caught() {
    static IDLE: Misreader = Misreader(|job, children, cx| match job.status() {
        Status::Stopping => Next::Done(Answer::Rest(Rest::Troubled)),
        _ => batch::gathered(job, children, cx),
    });
    assert_caught(&IDLE, 1, Guarantee::NoLostStop);
}

#[test]
fn parent_that_ends_before_its_children_is_caught() {
    assert_caught(
        &Misreader(|job, _, cx| batch::gathered(job, Vec::new(), cx)),
        1,
        Guarantee::TrueStatus,
    );
}

#[test]
fn old_stop_that_reaches_the_children_of_a_restart_is_caught() {
    static STALE: Misreader = Misreader(|job, mut children, cx| {
        for attempt in children.iter_mut().flat_map(|child| child.attempts.last_mut()) {
            attempt.under = Some(cx.task.attempt());
        }
        batch::gathered(job, children, cx)
    });
    let design = Box::leak(Box::new(Design { protocol: &STALE, ..SHIPPED }));
    assert!(batch(design, 2, 0, 2).refute(Guarantee::TrueStatus).is_some());
}
