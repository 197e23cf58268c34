//! Design files: each choice can be checked, and choices combine.

use std::time::Duration;

use jobproof_checker::Check;
use jobproof_model::designs::{Choices, Design, Model, TEMPLATE};
use jobproof_model::guarantees::Guarantee::{self, *};
use jobproof_model::guarantees::Verdict;
use jobproof_model::lifecycle::ExecutorKind::{Findable, Held};
use jobproof_sim::{Scenario, Setup, StoreKind, replay, run};

fn broken(check: &Check) -> Vec<Guarantee> {
    let report = Check { time_limit: Some(Duration::from_mins(2)), ..check.clone() }.run();
    assert!(report.complete, "{:?}", check.design.choices);
    for (&guarantee, found) in &report.counterexamples {
        let saved: Scenario = found.scenario.to_string().parse().unwrap();
        let replayed = replay(&saved, saved.design().unwrap());
        assert!(replayed.story.breaks(guarantee), "{saved}{replayed:?}");
    }
    report
        .verdicts
        .into_iter()
        .filter(|(_, verdict)| *verdict == Verdict::Broken)
        .map(|(guarantee, _)| guarantee)
        .collect()
}

fn design(choices: Choices) -> &'static Design {
    Box::leak(Box::new(Design::of("test", choices)))
}

#[test]
fn template_is_the_shipped_design_and_explains_every_choice() {
    let template = Design::parse(TEMPLATE, "").unwrap();
    assert_eq!(template.choices, Some(Choices::default()));
    assert_eq!(broken(&Check::new(template)), []);
    for change in Choices::default().changes() {
        let explanation =
            TEMPLATE.split("\n\n").find(|part| part.contains(&format!("\n{} = ", change.decision)));
        assert!(
            explanation.is_some_and(|part| part.contains(&format!("#   {} ", change.choice))),
            "{change:?}"
        );
    }
}

#[test]
fn each_choice_that_has_no_built_in_design_breaks_what_it_should() {
    for (choice, executor, guarantee) in [
        ("submit_error = 'fail'", Findable, TrueStatus),
        ("submit_error = 'resubmit'", Findable, NoDoubleSubmission),
        ("not_found = 'resubmit'", Findable, NoDoubleSubmission),
        ("expired_lease = 'fail'", Held, TrueStatus),
        ("keys = 'while-live'", Held, NoDoubleSubmission),
        ("keys = 'none'", Held, NoDoubleSubmission),
        ("cleanup = 'before-result'", Held, NoLostJob),
        ("cleanup = 'never'", Held, NoLostJob),
    ] {
        let design = Design::parse(&format!("choices.{choice}"), "test").unwrap();
        let found = Check { executor, ..Check::new(design) }.refute(guarantee).expect(choice);
        assert!(replay(&found.scenario, design).story.breaks(guarantee), "{choice}");
    }
}

#[test]
fn every_pair_of_choices_can_be_checked_and_simulated() {
    let singles = Choices::default().changes();
    let pairs = singles.iter().flat_map(|one| {
        one.result.changes().into_iter().filter(|other| other.decision > one.decision)
    });
    for (seed, pair) in (0..).zip(pairs) {
        let design = design(pair.result);
        let executor = design.executors[seed as usize % design.executors.len()];
        run(
            Setup { executor: Some(executor), store: StoreKind::Memory, ..Setup::new(design) },
            seed,
        );
        if design.models[0] == Model::Job {
            broken(&Check { executor, nodes: 1, attempts: 1, ..Check::new(design) });
        }
    }
}

#[test]
fn reduced_and_unreduced_checks_agree_on_every_choice() {
    let changes = Choices::default().changes();
    for change in changes.iter().filter(|change| change.model == Model::Job) {
        let design = design(change.result);
        for &executor in design.executors {
            let check = Check { executor, nodes: 1, faults: 1, attempts: 1, ..Check::new(design) };
            let unreduced = Check { reduce: false, ..check.clone() };
            assert_eq!(check.run().verdicts, unreduced.run().verdicts, "{change:?} on {executor}");
        }
    }
}

#[test]
fn remedy_is_the_change_that_makes_the_guarantee_hold() {
    let remedies = |name, guarantee| {
        Check::new(Design::named(name).unwrap())
            .remedies(&[guarantee])
            .remove(&guarantee)
            .unwrap()
            .holds_with
    };
    assert_eq!(remedies("stop-in-memory", NoLostStop), [r#"stop = "record""#]);
    // Two flaws each break it, so no one change mends it.
    assert_eq!(remedies("register-then-submit", NoOrphan), [""; 0]);
}
