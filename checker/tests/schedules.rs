//! Checks of the schedule model, and of its power to fail.

use jobproof_checker::{Check, Landmark};
use jobproof_model::designs::{Design, Model, SHIPPED};
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::{Job, Schedule};
use jobproof_model::protocol::{Answer, Context, Next, Protocol, Rest, schedule};
use jobproof_sim::replay;

#[test]
fn shipped_design_holds_and_reaches_every_landmark() {
    let report = Check { model: Model::Schedule, ..Check::new(&SHIPPED) }.run();
    assert_eq!(Vec::from_iter(report.verdicts), [(Guarantee::OneFirePerSlot, Verdict::Holds)]);
    assert_eq!(report.reached, Landmark::of(Model::Schedule));
}

#[test]
fn reduced_and_unreduced_checks_agree() {
    for design in ["jobproof", "cursor-in-memory"] {
        let check = Check {
            model: Model::Schedule,
            faults: 0,
            ..Check::new(Design::named(design).unwrap())
        };
        assert_eq!(
            check.run().verdicts,
            Check { reduce: false, ..check }.run().verdicts,
            "{design}"
        );
    }
}

/// The shipped design, except for how it fires.
struct Misfirer(fn(Schedule) -> Next);

impl Protocol for Misfirer {
    fn fire(&self, moved: Schedule, _: Job, _: &Context) -> Next {
        self.0(moved)
    }
}

#[test]
fn cursor_that_moves_with_no_job_is_caught_and_so_is_one_that_never_moves() {
    static BUGS: [Misfirer; 2] =
        [Misfirer(schedule::update), Misfirer(|_| Next::Done(Answer::Rest(Rest::Troubled)))];
    for protocol in &BUGS {
        let design = Box::leak(Box::new(Design { protocol, ..SHIPPED }));
        let found = Check { model: Model::Schedule, ..Check::new(design) }
            .refute(Guarantee::OneFirePerSlot)
            .unwrap();
        assert!(
            replay(&found.scenario, design).story.breaks(Guarantee::OneFirePerSlot),
            "{}",
            found.story
        );
    }
}
