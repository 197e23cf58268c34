//! Explores every interleaving of the protocol machines that a node runs, within stated bounds.
//!
//! The model is one job, its users, its executor, the store and a few nodes. A node has one request
//! and one task of its own under way at a time. Safety is judged at every step and liveness over the
//! whole graph, both by the monitors that the simulator uses.

mod counterexample;
mod coverage;
mod liveness;
mod moves;
mod normalise;
mod prune;
mod search;
mod state;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

pub use counterexample::Counterexample;
pub use coverage::Landmark;
use jobproof_model::designs::Design;
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::ExecutorKind;
use jobproof_sim::{Fault, Faults};
use strum::VariantArray;

/// One model-checking run.
#[derive(Clone)]
pub struct Check {
    pub design: &'static Design,
    pub executor: ExecutorKind,
    pub nodes: u8,
    /// The most faults on any one path.
    pub faults: u8,
    pub attempts: u8,
    pub fault_kinds: Faults,
    /// Whether to merge states that differ only in names, or in what can no longer matter.
    pub reduce: bool,
    /// For exploring, and as long again for each counterexample.
    pub time_limit: Option<Duration>,
    pub threads: usize,
    /// Counts the states as they are explored, for a progress bar.
    pub progress: Arc<AtomicU64>,
}

/// What a check found.
#[derive(Clone, Debug)]
pub struct Report {
    /// Every state within the bounds was explored.
    pub complete: bool,
    pub states: usize,
    pub elapsed: Duration,
    pub verdicts: BTreeMap<Guarantee, Verdict>,
    /// A shortest one for each guarantee that broke, unless the time limit cut its search short.
    pub counterexamples: BTreeMap<Guarantee, Counterexample>,
    pub reached: Vec<Landmark>,
}

impl Check {
    /// With the design's own executor and bounds, on two nodes, and with every kind of fault.
    pub fn new(design: &'static Design) -> Self {
        Self {
            design,
            executor: design.executors[0],
            nodes: 2,
            faults: design.faults,
            attempts: design.attempts,
            fault_kinds: Faults::ALL,
            reduce: true,
            time_limit: None,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            progress: Arc::default(),
        }
    }

    /// The fault that stands for `fault` in the model. `None` if it cannot be switched on or off
    /// there: slowness is part of every interleaving, and there are no hints and no other jobs.
    pub fn stand_in(fault: Fault) -> Option<Fault> {
        use Fault::*;
        match fault {
            Partition | StoreBusy | StoreReadOnly | StoreDown | ExecutorDown => Some(Dropped),
            Outage => Some(Crash),
            Slow | Hang | LostHint | Flood => None,
            modelled => Some(modelled),
        }
    }

    /// Searches only for a shortest way to break this guarantee, which is quick if there is one.
    /// `None` proves nothing: only [`Check::run`] finds livelocks, and says whether it finished.
    pub fn refute(&self, guarantee: Guarantee) -> Option<Counterexample> {
        counterexample::shortest(self, guarantee, Verdict::Broken, Arc::default())
    }

    pub fn run(&self) -> Report {
        let began = Instant::now();
        let survey = search::survey(self);
        let shortest = |&guarantee: &Guarantee| {
            let (worst, livelocks) = (survey.broken.worst(guarantee)?, survey.livelocks.clone());
            Some((guarantee, counterexample::shortest(self, guarantee, worst, livelocks)?))
        };
        let counterexamples = Guarantee::VARIANTS.iter().filter_map(shortest).collect();
        let verdict = |&guarantee: &Guarantee| {
            (guarantee, Verdict::new(survey.broken.worst(guarantee), survey.complete))
        };
        Report {
            complete: survey.complete,
            states: survey.states,
            elapsed: began.elapsed(),
            verdicts: Guarantee::VARIANTS.iter().map(verdict).collect(),
            counterexamples,
            reached: survey.reached,
        }
    }
}
