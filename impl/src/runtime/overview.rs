//! How the whole store stands: its queues, its stops and its schedules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jobproof_model::lifecycle::{Job, JobId, Name, Status, Timestamp};
use tokio::time::Instant;

use super::{Manager, NodeInfo};
use crate::Error;
use crate::link::ask;
use crate::store::{Backlog, Request, Scan};

const PAGE: u32 = 256;
/// An overview is kept for this many times as long as it took, so watchers cost the store little.
const KEPT_FOR: u32 = 20;

#[derive(Debug)]
pub(crate) struct Overview {
    /// By the store's clock.
    pub at: Timestamp,
    pub nodes: Vec<NodeInfo>,
    pub backlogs: Vec<Backlog>,
    /// By pool, the attempts that have been launched and have not ended.
    pub in_use: BTreeMap<Name, u64>,
    /// When the oldest stop that has not been carried out was asked for.
    pub oldest_stop: Option<Timestamp>,
    /// The earliest instant of any schedule that has yet to be dealt with.
    pub oldest_instant: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct PoolLoad {
    /// Those of all live nodes.
    pub slots: u64,
    pub in_use: u64,
    pub queued: u64,
    pub oldest_due: Option<Timestamp>,
}

impl Overview {
    /// Those that a live node has, or that a job holds or waits for.
    pub fn pools(&self) -> BTreeMap<Name, PoolLoad> {
        let mut pools = BTreeMap::<Name, PoolLoad>::new();
        let live = self.nodes.iter().filter(|node| node.is_live);
        for (pool, &slots) in live.flat_map(|node| &node.offer.pools) {
            pools.entry(pool.clone()).or_default().slots += u64::from(slots);
        }
        for (pool, &in_use) in &self.in_use {
            pools.entry(pool.clone()).or_default().in_use = in_use;
        }
        for Backlog { lane, jobs, oldest_due } in &self.backlogs {
            let pool = lane.executor_and_pool().unwrap_or_default().1;
            let load = pools.entry(pool.into()).or_default();
            load.queued += jobs;
            load.oldest_due = load.oldest_due.into_iter().chain([*oldest_due]).min();
        }
        pools
    }
}

/// A value that is costly to read. Those who ask at the same time share one reading.
#[derive(Debug)]
pub(crate) struct Kept<T>(tokio::sync::Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(tokio::sync::Mutex::default())
    }
}

impl<T> Kept<T> {
    pub async fn get(&self, read: impl Future<Output = Result<T, Error>>) -> Result<Arc<T>, Error> {
        const KEPT_MAX: Duration = Duration::from_secs(10);
        let mut kept = self.0.lock().await;
        if let Some((_, value)) = kept.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return Ok(value.clone());
        }
        let began = Instant::now();
        let value = Arc::new(read.await?);
        *kept = Some((Instant::now() + KEPT_MAX.min(began.elapsed() * KEPT_FOR), value.clone()));
        Ok(value)
    }
}

impl Manager {
    pub(crate) async fn overview(&self) -> Result<Arc<Overview>, Error> {
        self.kept_overview().get(self.read_overview()).await
    }

    async fn read_overview(&self) -> Result<Overview, Error> {
        let (mut oldest_stop, mut in_use) = (None, BTreeMap::new());
        self.each_watched(|job| {
            let (spec, latest) = (&job.spec, job.latest());
            let stop = latest.stop.as_ref().filter(|_| job.status() == Status::Stopping);
            oldest_stop = oldest_stop.into_iter().chain(stop.map(|stop| stop.at)).min();
            if spec.steps.is_none() && latest.launch.is_some() && latest.end.is_none() {
                *in_use.entry(spec.pool.clone()).or_default() += 1;
            }
        })
        .await?;
        let due = ask!(self.link(), Request::Window(Duration::ZERO), Due);
        Ok(Overview {
            nodes: self.nodes().await?,
            backlogs: ask!(self.link(), Request::Backlogs, Backlogs),
            in_use,
            oldest_stop,
            oldest_instant: due.first().map(|(instant, _)| *instant),
            at: self.store_time(),
        })
    }

    /// Visits the jobs that have been launched and are not clean.
    pub(crate) async fn each_watched(&self, mut visit: impl FnMut(Job)) -> Result<(), Error> {
        let mut next = Some(JobId::default());
        while let Some(after) = next {
            let page = ask!(self.link(), Request::Scan(Scan::Watched { after, limit: PAGE }), Jobs);
            next = page.get(PAGE as usize - 1).map(|last| last.id);
            page.into_iter().for_each(&mut visit);
        }
        Ok(())
    }
}
