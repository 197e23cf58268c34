//! `jobproof verify`: the whole case for the shipped design, made afresh on this machine.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use jobproof_checker::{Check, Counterexample, Landmark, Report};
use jobproof_model::designs::{Design, SHIPPED};
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::ExecutorKind;
use jobproof_sim::{Fault, Seeds, Setup, Swarm, replay};
use serde::Serialize;
use serde_json::json;
use strum::VariantArray;

use super::{check, cores, sim};
use crate::output::{Exit, Output, count, progress, table};

/// How much to verify.
struct Plan<'a> {
    shipped: &'static Design,
    known_bad: Vec<&'static Design>,
    /// Nodes, faults and attempts. Each kind of executor is checked at each.
    bounds: &'a [(u8, u8, u8)],
    seeds: u64,
}

/// How many seeds the simulator gets to catch a known-bad design.
const SEEDS_TO_CATCH: u64 = 200;

struct Findings {
    kinds: Vec<KindFindings>,
    simulated: (jobproof_sim::Report, Duration),
    catches: Vec<Catch>,
    /// Why the verification fails. Empty if it passes.
    problems: Vec<String>,
}

struct KindFindings {
    kind: ExecutorKind,
    checks: Vec<(Check, Report)>,
    can_end_lost: bool,
}

/// How one guarantee of one known-bad design was found broken.
#[derive(Serialize)]
struct Catch {
    design: &'static str,
    guarantee: Guarantee,
    /// The length of the checker's counterexample.
    steps: Option<usize>,
    replays: bool,
    /// The first seed in which the simulator found it.
    seed: Option<u64>,
}

pub fn run(output: Output) -> Exit {
    let began = Instant::now();
    let known_bad = Design::known_bad().collect();
    let findings =
        verify(&Plan { shipped: &SHIPPED, known_bad, bounds: &[(2, 1, 2), (2, 2, 1)], seeds: 300 });
    output.print(&findings.document(began.elapsed()), findings.describe(began.elapsed()));
    findings.exit()
}

fn verify(plan: &Plan) -> Findings {
    let parts = plan.shipped.executors.len() + 1 + plan.known_bad.len();
    let bar = progress(Some(parts as u64), "parts");
    let kinds = plan
        .shipped
        .executors
        .iter()
        .map(|&kind| part(&bar, kind, || check_kind(plan, kind)))
        .collect();
    let simulated = part(&bar, "simulator", || {
        let (began, setup) = (Instant::now(), Setup::new(plan.shipped));
        (
            Swarm { setup, seeds: Seeds::Range(0..plan.seeds), threads: cores() }.run(|| {}),
            began.elapsed(),
        )
    });
    let catches = plan
        .known_bad
        .iter()
        .flat_map(|design| part(&bar, design.name, || catch(design)))
        .collect();
    let mut findings = Findings { kinds, simulated, catches, problems: Vec::new() };
    findings.problems = findings.find_problems(plan.shipped);
    findings
}

fn part<T>(bar: &ProgressBar, name: impl ToString, work: impl FnOnce() -> T) -> T {
    bar.set_message(name.to_string());
    let result = work();
    bar.inc(1);
    result
}

fn check_kind(plan: &Plan, kind: ExecutorKind) -> KindFindings {
    let base = Check { executor: kind, ..Check::new(plan.shipped) };
    let run = |&(nodes, faults, attempts): &(u8, u8, u8)| {
        let check = Check { nodes, faults, attempts, ..base.clone() };
        let report = check.run();
        (check, report)
    };
    let crashes = Check {
        faults: 2,
        attempts: 1,
        fault_kinds: [Fault::Crash].into_iter().collect(),
        ..base.clone()
    };
    let can_end_lost = crashes.run().reached.contains(&Landmark::LostToSilence);
    KindFindings { kind, checks: plan.bounds.iter().map(run).collect(), can_end_lost }
}

fn catch(design: &'static Design) -> Vec<Catch> {
    let mut simulated = jobproof_sim::Report::default();
    for seed in 0..SEEDS_TO_CATCH {
        if design.breaks.iter().any(|guarantee| !simulated.failures.contains_key(guarantee)) {
            simulated.add(seed, &jobproof_sim::run(Setup::new(design), seed));
        }
    }
    let catch = |&guarantee: &Guarantee| {
        let found = Check::new(design).refute(guarantee);
        Catch {
            design: design.name,
            guarantee,
            steps: found.as_ref().map(|found| found.scenario.steps.len()),
            replays: found
                .is_some_and(|found| replay(&found.scenario, design).story.breaks(guarantee)),
            seed: simulated.failures.get(&guarantee).map(|failure| failure.seed),
        }
    };
    design.breaks.iter().map(catch).collect()
}

impl KindFindings {
    /// The worst at any of the bounds.
    fn verdict(&self, guarantee: Guarantee) -> Verdict {
        let mut verdicts = self.checks.iter().map(|(_, report)| report.verdicts[&guarantee]);
        verdicts.find(|&verdict| verdict != Verdict::Holds).unwrap_or(Verdict::Holds)
    }

    fn counterexample(&self, guarantee: Guarantee) -> Option<&Counterexample> {
        self.checks.iter().find_map(|(_, report)| report.counterexamples.get(&guarantee))
    }

    fn missed(&self) -> impl Iterator<Item = Landmark> {
        let is_reached =
            |landmark| self.checks.iter().any(|(_, report)| report.reached.contains(landmark));
        Landmark::VARIANTS
            .iter()
            .filter(move |landmark| landmark.applies_to(self.kind) && !is_reached(landmark))
            .copied()
    }
}

impl Findings {
    fn exit(&self) -> Exit {
        if self.problems.is_empty() { Exit::DONE } else { Exit::NO }
    }

    fn find_problems(&self, shipped: &'static Design) -> Vec<String> {
        let mut problems = Vec::new();
        for findings @ KindFindings { kind, .. } in &self.kinds {
            for &guarantee in Guarantee::VARIANTS {
                if matches!(findings.verdict(guarantee), Verdict::Broken | Verdict::Undecided) {
                    problems.push(format!("{guarantee} does not hold on a {kind} executor"));
                }
            }
            problems.extend(
                findings
                    .missed()
                    .map(|landmark| format!("the {kind} model never reaches {landmark}")),
            );
        }
        for (guarantee, failure) in &self.simulated.0.failures {
            problems.push(format!(
                "a run breaks {guarantee}: {}",
                sim::command_to_repeat(&Setup::new(shipped), failure.seed)
            ));
        }
        for Catch { design, guarantee, steps, replays, seed } in &self.catches {
            let layers = [
                (steps.is_some(), "the checker"),
                (*replays, "a replay"),
                (seed.is_some(), "the simulator"),
            ];
            let missed = layers.into_iter().filter(|(is_caught, _)| !is_caught);
            problems.extend(missed.map(|(_, layer)| {
                format!("{design} breaks {guarantee}, and {layer} does not show it")
            }));
        }
        problems
    }

    fn document(&self, elapsed: Duration) -> serde_json::Value {
        let kind = |findings: &KindFindings| {
            let verdicts: BTreeMap<_, _> =
                Guarantee::VARIANTS.iter().map(|&g| (g, findings.verdict(g))).collect();
            let checks: Vec<_> = findings
                .checks
                .iter()
                .map(|(check, report)| check::document(check, report))
                .collect();
            (
                findings.kind,
                json!({"guarantees": verdicts, "can_end_lost": findings.can_end_lost, "checks": checks}),
            )
        };
        json!({
            "verified": self.problems.is_empty(),
            "problems": self.problems,
            "seconds": elapsed.as_secs_f64(),
            "executors": self.kinds.iter().map(kind).collect::<BTreeMap<_, _>>(),
            "sim": sim::document(&self.simulated.0, self.simulated.1),
            "known_bad": self.catches,
        })
    }

    fn describe(&self, elapsed: Duration) -> String {
        let bounds: Vec<String> =
            self.kinds[0].checks.iter().map(|(check, _)| check::bounds(check)).collect();
        let mut text = format!(
            "Every interleaving of one job, with {}:\n\n{}\n",
            bounds.join("; and with "),
            self.guarantee_table()
        );
        for findings in &self.kinds {
            for (guarantee, found) in
                Guarantee::VARIANTS.iter().filter_map(|&g| Some((g, findings.counterexample(g)?)))
            {
                text += &format!(
                    "\nHow {guarantee} breaks on a {} executor:\n{}",
                    findings.kind, found.story
                );
            }
        }
        text += &format!(
            "\nReal nodes on real SQLite, under seeded faults:\n{}\n",
            sim::summary(&self.simulated.0, self.simulated.1)
        );
        text += &format!(
            "\nKnown-bad designs, each of which has to be caught:\n\n{}\n\n",
            self.catch_table()
        );
        text.extend(self.problems.iter().map(|problem| format!("FAILED: {problem}\n")));
        let verdict = if self.problems.is_empty() { "Verified" } else { "Not verified" };
        text + &format!("{verdict}, in {:.1} s.", elapsed.as_secs_f64())
    }

    fn guarantee_table(&self) -> String {
        let row = |label: &dyn ToString, cell: &dyn Fn(&KindFindings) -> String| {
            std::iter::once(format!("  {}", label.to_string()))
                .chain(self.kinds.iter().map(cell))
                .collect::<Vec<_>>()
        };
        let verdict = |findings: &KindFindings, guarantee| match findings.verdict(guarantee) {
            Verdict::NotPromised => "cannot hold".to_owned(),
            verdict => verdict.to_string(),
        };
        let states = |findings: &KindFindings| {
            count(findings.checks.iter().map(|(_, report)| report.states as u64).sum())
        };
        let mut rows = vec![row(&"executor kind", &|findings| findings.kind.to_string())];
        rows.extend(
            Guarantee::VARIANTS
                .iter()
                .map(|&guarantee| row(&guarantee, &|findings| verdict(findings, guarantee))),
        );
        rows.push(row(&"lost after a crash", &|findings| {
            if findings.can_end_lost { "possible" } else { "never" }.to_owned()
        }));
        rows.push(row(&"states", &|findings| states(findings).to_string()));
        table(rows)
    }

    fn catch_table(&self) -> String {
        let or_escaped = |caught: Option<String>| caught.unwrap_or_else(|| "ESCAPED".to_owned());
        let header = ["  design", "breaks", "counterexample", "on real nodes", "simulator"]
            .map(str::to_owned);
        table(std::iter::once(header).chain(self.catches.iter().map(|catch| {
            [
                format!("  {}", catch.design),
                catch.guarantee.to_string(),
                or_escaped(catch.steps.map(|steps| format!("{steps} steps"))),
                or_escaped(catch.replays.then(|| "replays".to_owned())),
                or_escaped(catch.seed.map(|seed| format!("seed {seed}"))),
            ]
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELD: &[ExecutorKind] = &[ExecutorKind::Held];

    fn problems(shipped: Design, known_bad: Design) -> Vec<String> {
        let (shipped, known_bad) = (Box::leak(Box::new(shipped)), Box::leak(Box::new(known_bad)));
        let findings = verify(&Plan {
            shipped,
            known_bad: vec![known_bad],
            bounds: &[(2, 1, 1), (1, 0, 2)],
            seeds: 4,
        });
        assert_eq!(
            findings.exit(),
            if findings.problems.is_empty() { Exit::DONE } else { Exit::NO }
        );
        findings.problems
    }

    fn bad() -> Design {
        *Design::named("poll-timestamps").unwrap()
    }

    #[test]
    fn sound_design_with_its_bad_one_caught_passes() {
        assert_eq!(problems(Design { executors: HELD, ..SHIPPED }, bad()), [""; 0]);
    }

    #[test]
    fn flaw_in_the_shipped_design_fails_in_the_checker_and_the_simulator() {
        let problems =
            problems(Design { executors: HELD, protocol: bad().protocol, ..SHIPPED }, bad());
        assert_eq!(problems[0], "true-times does not hold on a held executor");
        assert!(problems[1].starts_with("a run breaks true-times"), "{problems:?}");
    }

    #[test]
    fn bad_design_that_escapes_fails() {
        let problems = problems(
            Design { executors: HELD, ..SHIPPED },
            Design { protocol: SHIPPED.protocol, ..bad() },
        );
        assert_eq!(problems.len(), 3, "{problems:?}");
        assert_eq!(
            problems[0],
            "poll-timestamps breaks true-times, and the checker does not show it"
        );
    }
}
