//! A counterexample, a shrunk failure and a regression test are all one thing: a scenario.
//!
//! Its steps name nodes, jobs and calls, so it survives changes to the code that a seed would not.

mod file;
mod step;
mod story;

use std::collections::BTreeMap;
use std::time::Duration;

pub use file::BadScenario;
use jobproof_model::guarantees::Guarantee;
use jobproof_model::lifecycle::{ExecutorKind, Name, Spec};
use serde::{Deserialize, Serialize};
pub use step::{Action, Fate, NodeName, Step};
pub use story::{Line, Story};

use crate::scene::EXECUTOR;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scenario {
    pub design: Name,
    pub executor: ExecutorKind,
    pub nodes: u8,
    /// The guarantees that it is known to break. None, for a regression test.
    pub breaks: Vec<Guarantee>,
    /// By key. A job that is not listed has the default policy.
    pub jobs: BTreeMap<Name, Policy>,
    pub steps: Vec<Step>,
}

/// The parts of a spec that the lifecycle depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub retries: u32,
    pub retry_lost: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u32>,
}

impl Policy {
    pub fn spec(self) -> Spec {
        Spec {
            retries: self.retries,
            retry_lost: self.retry_lost,
            timeout: self.timeout_ms.map(|millis| Duration::from_millis(millis.into())),
            backoff: Duration::from_millis(20),
            ..Spec::new(EXECUTOR, "")
        }
    }
}
