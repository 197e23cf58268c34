//! Checks of the application model.

use std::time::Duration;

use jobproof_checker::{Check, Landmark};
use jobproof_model::designs::{Design, Model, SHIPPED};
use jobproof_model::guarantees::Verdict;

fn application(design: &'static Design, nodes: u8, faults: u8, attempts: u8) -> Check {
    Check { model: Model::Application, nodes, faults, attempts, ..Check::new(design) }
}

fn assert_holds(check: &Check) {
    let report = check.run();
    assert!(
        report.verdicts.values().all(|&verdict| verdict == Verdict::Holds),
        "{:?}",
        report.verdicts
    );
    assert!(Landmark::of(check.model).iter().all(|landmark| report.reached.contains(landmark)));
}

#[test]
fn shipped_design_holds_and_reaches_every_landmark() {
    assert_holds(&application(&SHIPPED, 1, 0, 2));
}

#[test]
fn reduced_and_unreduced_checks_agree() {
    let check =
        Check { time_limit: Some(Duration::from_mins(2)), ..application(&SHIPPED, 1, 0, 1) };
    assert_eq!(check.run().verdicts, Check { reduce: false, ..check }.run().verdicts);
}
