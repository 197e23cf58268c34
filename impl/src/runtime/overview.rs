//! How the whole store stands: its queues, its stops and its schedules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jobproof_model::lifecycle::{Job, JobId, Name, NodeId, Status, Timestamp};

use super::{Manager, NodeInfo};
use crate::Error;
use crate::link::ask;
use crate::store::{Backlog, Request, Scan};

const PAGE: u32 = 256;

#[derive(Debug)]
pub(crate) struct Overview {
    /// By the store's clock.
    pub at: Timestamp,
    pub nodes: Vec<NodeInfo>,
    pub backlogs: Vec<Backlog>,
    /// How many attempts have been launched and have not ended, by pool and by launcher.
    in_use: BTreeMap<(Name, NodeId), u64>,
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
    /// Leaves out the slots of live nodes that lack the executor.
    #[cfg(feature = "http")]
    pub fn slots_in_use_for(&self, executor: &str, pool: &str) -> u64 {
        let is_unable =
            |node: &&NodeInfo| node.is_live && node.offer.slots_for(executor, pool) == 0;
        let unable = Vec::from_iter(self.nodes.iter().filter(is_unable).map(|node| node.id));
        let counts =
            self.in_use.iter().filter(|((own, node), _)| own == pool && !unable.contains(node));
        counts.map(|(_, count)| count).sum()
    }

    /// Those that a live node has, or that a job holds or waits for.
    pub fn pools(&self) -> BTreeMap<Name, PoolLoad> {
        let mut pools = BTreeMap::<Name, PoolLoad>::new();
        let live = self.nodes.iter().filter(|node| node.is_live);
        for (pool, &slots) in live.flat_map(|node| &node.offer.pools) {
            pools.entry(pool.clone()).or_default().slots += u64::from(slots);
        }
        for ((pool, _), in_use) in &self.in_use {
            pools.entry(pool.clone()).or_default().in_use += in_use;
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
            let running = latest.launch.as_ref().filter(|_| latest.end.is_none());
            if let Some(launch) = running.filter(|_| spec.steps.is_none()) {
                *in_use.entry((spec.pool.clone(), launch.node)).or_default() += 1;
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
