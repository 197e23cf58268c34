//! Real nodes on real SQLite follow every kind of transition in the models, record for record.

use jobproof_checker::Check;
use jobproof_model::designs::{Design, Model, SHIPPED};
use jobproof_model::lifecycle::ExecutorKind::{self, Held};
use jobproof_sim::replay;
use jobproof_sim::scenario::Line;
use strum::VariantArray;

/// How many paths there were, or where the nodes first part from the model.
fn follow(
    model: Model,
    executor: ExecutorKind,
    (nodes, faults, attempts): (u8, u8, u8),
    by: &'static Design,
) -> Result<usize, String> {
    // The reductions of a family forget what real records keep.
    let reduce = matches!(model, Model::Job | Model::Schedule);
    let paths =
        Check { model, executor, nodes, faults, attempts, reduce, ..Check::new(&SHIPPED) }.tour();
    for path in &paths {
        let real = replay(&path.scenario, by);
        // A crash is about no job, and the model of a schedule keeps no record of its jobs.
        let differs = |(modelled, real): &(&Line, &Line)| {
            !modelled.step.job.is_empty()
                && !modelled.step.job.contains('@')
                && modelled.record != real.record
        };
        let parting = path.story.lines.iter().zip(&real.story.lines).find(differs);
        let is_broken = real.story.breaches.iter().any(|(breach, _)| !breach.is_unavoidable);
        if parting.is_some() || real.stuck.is_some() || is_broken {
            return Err(format!("{}{parting:?} {:?}\n{}", path.story, real.stuck, real.story));
        }
    }
    Ok(paths.len())
}

fn assert_followed(tours: impl IntoIterator<Item = (Model, ExecutorKind, (u8, u8, u8))>) {
    for (model, executor, bounds) in tours {
        let paths =
            follow(model, executor, bounds, &SHIPPED).unwrap_or_else(|parting| panic!("{parting}"));
        println!("{model} on {executor} within {bounds:?}: {paths} paths");
        assert!(paths > 50);
    }
}

#[test]
fn nodes_follow_the_models() {
    let jobs = [Held, ExecutorKind::Findable].map(|kind| (Model::Job, kind, (1, 1, 1)));
    let others =
        [Model::Schedule, Model::Batch, Model::Application].map(|model| (model, Held, (1, 0, 1)));
    assert_followed(jobs.into_iter().chain(others));
}

#[test]
#[ignore = "takes five minutes; .ci/run runs it"]
fn nodes_follow_the_models_at_wider_bounds() {
    let jobs = ExecutorKind::VARIANTS
        .iter()
        .flat_map(|&kind| [(2, 1, 1), (1, 1, 2)].map(|bounds| (Model::Job, kind, bounds)));
    let families = [Model::Batch, Model::Application]
        .into_iter()
        .flat_map(|model| [(1, 1, 1), (1, 0, 2)].map(|bounds| (model, Held, bounds)));
    assert_followed(jobs.chain(families).chain([(Model::Schedule, Held, (2, 1, 1))]));
}

#[test]
#[ignore = "a check of the check; .ci/run runs it"]
fn nodes_of_another_design_part_from_the_model() {
    let other = Design::named("discard-on-timeout").unwrap();
    assert!(follow(Model::Job, Held, (1, 1, 1), other).is_err());
}
