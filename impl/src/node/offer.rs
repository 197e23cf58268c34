//! What a node says of itself in its heartbeats.

use std::collections::BTreeMap;

use jobproof_model::lifecycle::{Name, Site};
use serde::{Deserialize, Serialize};

use super::Config;
use crate::store::NodeRecord;

/// What a node can do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// How far its clock is ahead of the store's, in milliseconds. No decision depends on it.
    pub clock_skew_ms: i64,
    /// Where people can reach it.
    pub address: Option<String>,
    /// Each with its slots.
    pub pools: BTreeMap<Name, u32>,
    /// Each with the place where its executions live.
    pub executors: BTreeMap<Name, Site>,
}

impl Offer {
    pub(super) fn new(config: &Config, clock_skew_ms: i64) -> Self {
        let executors = config.executors.iter().map(|e| (e.name.clone(), e.site.clone())).collect();
        Self {
            clock_skew_ms,
            address: config.address.clone(),
            pools: config.pools.clone(),
            executors,
        }
    }

    /// One that cannot be read offers nothing.
    pub(crate) fn of(node: &NodeRecord) -> Self {
        serde_json::from_str(&node.about).unwrap_or_default()
    }

    pub(super) fn to_text(&self) -> Name {
        serde_json::to_string(self).expect("an offer is plain data").into()
    }

    /// How many such jobs it runs at once.
    pub fn slots_for(&self, executor: &str, pool: &str) -> u32 {
        self.pools.get(pool).copied().filter(|_| self.executors.contains_key(executor)).unwrap_or(0)
    }
}
