//! What a monitoring system asks of a [`Manager`].

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jobproof_model::lifecycle::Timestamp;
use jobproof_model::protocol::StoreCall;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::time::timeout;

use super::overview::Overview;
use super::vitals::Monitor;
use super::{Manager, Vitals};
use crate::store::Request;

const ANSWER_TIME: Duration = Duration::from_secs(3);
const HEARTBEATS_MISSED_MAX: u32 = 3;

/// Why a node is not healthy. It holds none of the store's own words, so anybody may be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Stall {
    /// No write has reached the store for this many seconds.
    #[error("the node has committed nothing for {0} s, not even a heartbeat")]
    NoCommit(u64),
    /// A read of the store failed, or took more than 3 s.
    #[error("the node cannot read its store")]
    NoRead,
}

impl Manager {
    /// Fails within 3 s if the node's loop or its store has stalled, or the store takes no writes.
    pub async fn health(&self) -> Result<(), Stall> {
        let silence = self.monitor().since_last_commit();
        if silence > (self.config().heartbeat_every * HEARTBEATS_MISSED_MAX).max(ANSWER_TIME) {
            return Err(Stall::NoCommit(silence.as_secs()));
        }
        timeout(ANSWER_TIME, self.reach_store())
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(Stall::NoRead)
    }

    /// This node's counts since its start. It does not ask the store.
    pub fn vitals(&self) -> Vitals {
        Vitals { commits: self.monitor().commits.get(), conflicts: self.monitor().conflicts.get() }
    }

    /// In the OpenMetrics text format, which Prometheus reads. While the store does not answer,
    /// it leaves out those that are about the whole store.
    pub async fn metrics(&self) -> String {
        let mut registry = Registry::with_prefix("jobproof");
        let overview = timeout(ANSWER_TIME, self.overview()).await.ok().and_then(Result::ok);
        let is_up = ConstGauge::new(i64::from(overview.is_some()));
        registry.register("store_up", "Whether the store answered for these metrics", is_up);
        register_node(&mut registry, self.monitor().clone());
        overview.inspect(|overview| register_store(&mut registry, overview));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("a string takes any text");
        text
    }

    pub(super) async fn reach_store(&self) -> Result<(), crate::Error> {
        self.link().query(Request::Call(StoreCall::IsSilent(self.id()))).await.map(drop)
    }
}

fn register_node(registry: &mut Registry, node: Monitor) {
    registry.register("commits", "Commits that the store answered", node.commits);
    registry.register("conflicts", "Commits that lost to another's", node.conflicts);
    registry.register("store_failures", "Batches that got no answer", node.store_failures);
    registry.register("attempts_lost", "Attempts that it recorded as lost", node.attempts_lost);
    registry.register("commit_seconds", "The time of a batch that writes", node.commit_seconds);
    registry.register("read_seconds", "The time of a batch that only reads", node.read_seconds);
    let skew = node.clock_skew_seconds;
    registry.register("clock_skew_seconds", "How far its clock is ahead of the store's", skew);
}

fn register_store(registry: &mut Registry, overview: &Overview) {
    type ByPool = Family<[(&'static str, String); 1], Gauge<f64, AtomicU64>>;
    let age = |time: Option<Timestamp>| time.map_or(0.0, |at| overview.at.since(at).as_secs_f64());
    let [slots, in_use, depth, oldest]: [ByPool; 4] = Default::default();
    for (pool, load) in overview.pools() {
        let label = [("pool", pool.into())];
        slots.get_or_create(&label).set(load.slots as f64);
        in_use.get_or_create(&label).set(load.in_use as f64);
        depth.get_or_create(&label).set(load.queued as f64);
        oldest.get_or_create(&label).set(age(load.oldest_due));
    }
    registry.register("pool_slots", "The slots of all live nodes", slots);
    registry.register("pool_slots_in_use", "Launched jobs that have not ended", in_use);
    registry.register("queue_depth", "Jobs that are due and wait for a slot", depth);
    registry.register("queue_oldest_seconds", "How long the oldest of them has been due", oldest);
    let stop = ConstGauge::new(age(overview.oldest_stop));
    registry.register("stop_oldest_seconds", "The age of the oldest stop that is pending", stop);
    let lag = ConstGauge::new(age(overview.oldest_instant));
    registry.register("schedule_lag_seconds", "How overdue the most overdue schedule is", lag);
}
