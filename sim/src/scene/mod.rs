//! All that surrounds one job, outside the nodes and the store: its executions, and its judge.
//!
//! The checker keeps one scene in each state, and the simulator one for each job. So both play the
//! same executor, and report the same events to the same monitors.

mod executor;
mod witness;

use std::time::Duration;

pub use executor::{Execution, Manner, State, handle};
use jobproof_model::guarantees::{Breach, Event, Ledger};
use jobproof_model::lifecycle::{ExecutorKind, Name, Site, Timing};
use jobproof_model::protocol::Profile;
pub use witness::{checkpoint, instant_of};

/// The name of the one executor that simulated nodes have.
pub const EXECUTOR: Name = Name::new_inline("simulated");

/// The executor, as a node is told of it.
pub fn profile(kind: ExecutorKind) -> Profile {
    let site = if kind == ExecutorKind::Local { Site::Node } else { Site::Named(EXECUTOR) };
    Profile {
        intent_grace: Duration::from_secs(1),
        // Longer than any chain of simulated delays: the assumption behind `findable`.
        look_for: Duration::from_secs(30),
        ..Profile::new(EXECUTOR, kind, site, Timing::Reported)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scene {
    pub kind: ExecutorKind,
    pub ledger: Ledger,
    /// Those that have not been discarded, and have not vanished.
    pub executions: Vec<Execution>,
    pub handles_minted: u32,
}

/// What happened, and what that broke.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub events: Vec<Event>,
    pub breaches: Vec<Breach>,
}

impl Scene {
    pub fn new(kind: ExecutorKind) -> Self {
        Self { kind, ledger: Ledger::default(), executions: Vec::new(), handles_minted: 0 }
    }

    pub fn emit(&mut self, event: Event, log: &mut Log) {
        self.ledger.record(event, &mut log.breaches);
        log.events.push(event);
    }
}
