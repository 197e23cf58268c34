//! What random runs show, of the shipped design and of the known-bad ones.

use jobproof_model::designs::{Design, SHIPPED};
use jobproof_sim::{Fault, Faults, Report, Scenario, Seeds, Setup, StoreKind, Swarm, replay, run};

fn swarm(setup: Setup, seeds: u64) -> Report {
    Swarm { setup, seeds: Seeds::Range(0..seeds), threads: 2 }.run(|| {})
}

#[test]
fn shipped_design_survives_every_kind_of_fault() {
    let report = swarm(Setup::new(&SHIPPED), 400);
    assert!(report.failures.is_empty(), "{:?}", report.failures);
    assert_eq!(report.totals.faults_fired.keys().copied().collect::<Faults>(), Faults::ALL);
    assert!(report.totals.steps / report.totals.runs >= 2000, "{:?}", report.totals);
}

#[test]
fn both_stores_give_the_same_events() {
    let on = |store| swarm(Setup { store, ..Setup::new(&SHIPPED) }, 20).hash;
    assert_eq!(on(StoreKind::Sqlite), on(StoreKind::Memory));
}

#[test]
fn fault_that_is_switched_off_never_fires() {
    for fault in Faults::ALL.iter() {
        let faults = [fault].into_iter().collect();
        let report = swarm(Setup { faults, store: StoreKind::Memory, ..Setup::new(&SHIPPED) }, 8);
        assert_eq!(Vec::from_iter(report.totals.faults_fired.into_keys()), [fault]);
    }
}

#[test]
fn each_known_bad_design_is_caught_and_its_failure_shrinks_to_a_scenario() {
    for design in Design::known_bad() {
        let (setup, mut report) = (Setup::new(design), Report::default());
        for guarantee in design.breaks {
            while !report.failures.contains_key(guarantee) {
                let seed = report.totals.runs;
                assert!(seed < 200, "{} escapes {guarantee}", design.name);
                report.add(seed, &run(setup, seed));
            }
            let shrunk = report.failures[guarantee].shrink(setup).expect("one job shows it");
            assert!(shrunk.steps.len() <= 25, "{shrunk}");
            let saved: Scenario = shrunk.to_string().parse().unwrap();
            assert_eq!(saved, shrunk);
            assert!(replay(&saved, design).story.breaks(*guarantee), "{saved}");
        }
    }
}

#[test]
fn register_then_submit_survives_the_crashes_that_it_was_made_for() {
    let under_crashes = |name| {
        swarm(
            Setup {
                faults: [Fault::Crash].into_iter().collect(),
                ..Setup::new(Design::named(name).unwrap())
            },
            40,
        )
    };
    let report = under_crashes("register-then-submit");
    assert!(
        report.failures.is_empty() && report.totals.faults_fired[&Fault::Crash] > 100,
        "{report:?}"
    );
    assert!(!under_crashes("submit-then-register").failures.is_empty());
}

#[test]
fn year_of_schedules_in_several_zones_gives_each_instant_one_job_or_one_skip() {
    for seed in 0..3 {
        let (outcome, instants) = jobproof_sim::year(&SHIPPED, seed);
        assert_eq!(outcome.breaches, []);
        let fires = outcome.totals.fires as usize;
        assert!(
            instants > 2000 && (instants / 2..instants).contains(&fires),
            "{fires} of {instants}"
        );
    }
    let (outcome, _) = jobproof_sim::year(Design::named("cursor-in-memory").unwrap(), 0);
    assert!(!outcome.breaches.is_empty());
}
