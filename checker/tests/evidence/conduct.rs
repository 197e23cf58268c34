//! Simulated nodes keep every guarantee and every rule of conduct.

use std::ops::Range;

use jobproof_model::designs::SHIPPED;
use jobproof_sim::{Fault, Faults, Landmark, Setup, StoreKind, Totals, run};

fn totals(store: StoreKind, seeds: impl Iterator<Item = u64>) -> Totals {
    let mut totals = Totals::default();
    for seed in seeds {
        let outcome = run(Setup { store, ..Setup::new(&SHIPPED) }, seed);
        assert_eq!((outcome.breaches, outcome.lapse), (vec![], None), "seed {seed}");
        totals += &outcome.totals;
    }
    totals
}

fn fair(runs: Range<u64>) -> impl Iterator<Item = u64> {
    runs.map(|run| 5 * run + 4)
}

#[test]
fn nodes_on_sqlite_keep_their_promises() {
    assert!(totals(StoreKind::Sqlite, 1000..1010).jobs_ended > 1000);
}

#[test]
fn nodes_that_have_no_faults_are_prompt_and_thrifty() {
    let Totals { calls, writes, .. } = totals(StoreKind::Memory, fair(100..180));
    assert!(calls < 7 * writes, "{calls} calls for {writes} writes");
}

#[test]
fn swarm_reaches_every_fault_status_and_path_of_recovery() {
    let totals = totals(StoreKind::Memory, 0..200);
    assert_eq!(totals.faults_fired.into_keys().collect::<Faults>(), Faults::ALL);
    assert_eq!(Vec::from_iter(totals.reached), Vec::from_iter(Landmark::simulated()));
}

/// A change to the calls that a node makes moves these seeds off their case. To find new ones, take
/// `has_wind_up` out of the node, and simulate until it lapses.
#[test]
fn application_that_is_stopped_between_two_drivers_ends_promptly() {
    let seeds = [1799093939644, 1799094018129];
    assert!(totals(StoreKind::Memory, seeds.into_iter()).reached.contains(&Landmark::Suspended));
}

/// It times out before it has queued them again, with another child that a user has stopped.
#[test]
fn batch_job_that_ends_as_the_children_that_an_earlier_attempt_lost_may_be_retried() {
    assert!(totals(StoreKind::Memory, [757].into_iter()).reached.contains(&Landmark::TimedOut));
}

#[test]
fn run_is_not_judged_before_a_frozen_node_has_taken_its_requests() {
    let totals = totals(StoreKind::Memory, [1799183942195].into_iter());
    assert!(totals.faults_fired.contains_key(&Fault::Pause));
}
