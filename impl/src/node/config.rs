//! What a node offers, and how often it does what.

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_model::lifecycle::{Name, Spec};
use jobproof_model::protocol::Profile;

/// A node's settings. The intervals decide when it acts, never whether that is safe.
#[derive(Clone, Debug)]
pub struct Config {
    /// The same at every start of this node, and shared with no other. An earlier incarnation with
    /// this name counts as silent at once.
    pub name: Name,
    /// Where people can reach it, for its heartbeats to say.
    pub address: Option<String>,
    /// What it can run. The builder adds one for each executor that it is given.
    pub executors: Vec<Profile>,
    /// How many jobs of each pool this node runs at once.
    pub pools: BTreeMap<Name, u32>,
    /// How long a clean job stays on record.
    pub retain: Duration,
    /// How often to look for queued jobs and stops, if no hint comes.
    pub poll_every: Duration,
    /// How often to look at a live execution, if its executor sends no news.
    pub observe_every: Duration,
    /// How often to look for attempts without a node, stray executions, and jobs past retention.
    pub patrol_every: Duration,
    /// How often to tell the store that this node is live. It must be under `silent_after`.
    pub heartbeat_every: Duration,
    /// How long after its last heartbeat the other nodes give up on this one.
    pub silent_after: Duration,
    /// How long a request keeps trying a store that fails.
    pub request_timeout: Duration,
    /// The longest pause between two tries of a store that fails.
    pub store_pause_max: Duration,
    /// The most requests in one batch, and the most jobs in one scan.
    pub batch_max: u32,
    /// The most batches that may wait for the store's answer at once.
    pub batches_in_flight_max: u32,
    /// The fewest requests that are worth a batch while another is in flight.
    pub overlap_min: u32,
}

impl Config {
    /// The size of the built-in pools and of each kind's pool, unless it is set.
    pub const DEFAULT_SLOTS: u32 = 16;

    /// The defaults: no executors, and the pools `default` and `applications`.
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            address: None,
            executors: Vec::new(),
            pools: [Spec::DEFAULT_POOL, Spec::APPLICATION_POOL]
                .map(|pool| (pool.into(), Self::DEFAULT_SLOTS))
                .into(),
            retain: Duration::from_hours(7 * 24),
            poll_every: Duration::from_secs(1),
            observe_every: Duration::from_secs(5),
            patrol_every: Duration::from_secs(10),
            heartbeat_every: Duration::from_secs(2),
            silent_after: Duration::from_secs(30),
            request_timeout: Duration::from_secs(10),
            store_pause_max: Duration::from_secs(1),
            batch_max: 1024,
            batches_in_flight_max: 4,
            overlap_min: 128,
        }
    }
}
