//! A store that lasts as long as its process.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard};

use jobproof_model::lifecycle::{
    AttemptId, Checkpoint, Job, JobId, Name, NodeId, Schedule, Skip, Timestamp, Version,
};
use jobproof_model::protocol::{Agenda, Lane, Rank, Which};

use super::tables::{self, Result, Tables};
use super::{Backlog, Clock, Executed, Listing, NodeRecord, Request, Scan, Store};
use crate::credential::Identity;
use crate::log::Chunk;

/// Keeps jobs in memory. Its clones are connections to the same store.
#[derive(Clone)]
pub struct MemoryStore {
    shared: Arc<Mutex<Memory>>,
    clock: Clock,
    batches_seen: u64,
}

#[derive(Default)]
struct Memory {
    jobs: BTreeMap<JobId, Job>,
    keys: BTreeMap<Name, JobId>,
    lanes: BTreeMap<Lane, BTreeSet<(Timestamp, JobId)>>,
    watched: BTreeSet<JobId>,
    /// By parent.
    families: BTreeMap<JobId, Family>,
    nodes: BTreeMap<NodeId, NodeRecord>,
    /// Each chunk by its end.
    logs: BTreeMap<AttemptId, BTreeMap<u64, Chunk>>,
    templates: BTreeMap<Name, String>,
    /// Each with its skips, by their first instants.
    schedules: BTreeMap<Name, (Schedule, BTreeMap<Timestamp, Skip>)>,
    due: BTreeSet<(Timestamp, Name)>,
    /// The jobs that have a source and have not ended.
    live: BTreeSet<(Name, JobId)>,
    identity: Option<Identity>,
    last_beat: Timestamp,
    last_id: u64,
    batches_written: u64,
}

#[derive(Default)]
struct Family {
    by_step: BTreeSet<(u32, Rank, Reverse<JobId>)>,
    dirty: BTreeSet<JobId>,
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::with_clock(Arc::new(crate::wall_clock))
    }
}

impl MemoryStore {
    /// An empty store that reads its time from `clock`, and not from the system.
    pub fn with_clock(clock: Clock) -> Self {
        Self { shared: Arc::default(), clock, batches_seen: 0 }
    }
}

fn lock(shared: &Mutex<Memory>) -> MutexGuard<'_, Memory> {
    shared.lock().expect("no batch panics half way")
}

impl Store for MemoryStore {
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed> {
        let mut memory = lock(&self.shared);
        if batch.iter().any(Request::writes) {
            memory.batches_written += 1;
            self.batches_seen += 1;
        }
        tables::execute(&mut *memory, &batch, (self.clock)())
    }

    fn has_changed(&mut self) -> bool {
        let written = lock(&self.shared).batches_written;
        std::mem::replace(&mut self.batches_seen, written) != written
    }
}

impl Memory {
    fn put(&mut self, job: Job) {
        let Agenda { lane, watched, child } = Agenda::of(&job);
        if let Some(child) = child {
            let family = self.families.entry(child.parent).or_default();
            family.by_step.insert((child.step, child.rank, Reverse(job.id)));
            family.dirty.extend((!child.is_clean).then_some(job.id));
        }
        if let Some((lane, due)) = lane {
            self.lanes.entry(lane).or_default().insert((due, job.id));
        }
        self.live.extend(
            job.spec.source.clone().filter(|_| !job.has_ended()).map(|source| (source, job.id)),
        );
        if watched {
            self.watched.insert(job.id);
        }
        self.jobs.insert(job.id, job);
    }

    fn take(&mut self, id: JobId, version: Version) -> Option<Job> {
        self.jobs.get(&id).filter(|job| job.version == version)?;
        let job = self.jobs.remove(&id)?;
        let Agenda { lane, child, .. } = Agenda::of(&job);
        if let Some(child) = child
            && let Some(family) = self.families.get_mut(&child.parent)
        {
            family.by_step.remove(&(child.step, child.rank, Reverse(id)));
            family.dirty.remove(&id);
        }
        if let Some((lane, due)) = lane {
            self.lanes.entry(lane).or_default().remove(&(due, id));
        }
        self.watched.remove(&id);
        job.spec.source.clone().map(|source| self.live.remove(&(source, id)));
        Some(job)
    }

    /// Returns its skips.
    fn take_schedule(&mut self, name: &str) -> BTreeMap<Timestamp, Skip> {
        let Some((old, skips)) = self.schedules.remove(name) else { return BTreeMap::new() };
        old.due().map(|due| self.due.remove(&(due, old.name)));
        skips
    }

    fn records(&self, ids: impl Iterator<Item = JobId>, limit: u32) -> Vec<Job> {
        ids.take(limit as usize).map(|id| self.jobs[&id].clone()).collect()
    }
}

impl Tables for Memory {
    fn job(&mut self, id: JobId) -> Result<Option<Job>> {
        Ok(self.jobs.get(&id).cloned())
    }

    fn job_with_key(&mut self, key: &str) -> Result<Option<Job>> {
        Ok(self.keys.get(key).map(|id| self.jobs[id].clone()))
    }

    fn insert(&mut self, job: &Job) -> Result<Option<JobId>> {
        if self.keys.contains_key(&job.key) {
            return Ok(None);
        }
        self.last_id += 1;
        let id = JobId(self.last_id);
        self.keys.insert(job.key.clone(), id);
        self.put(Job { id, version: Version::default(), ..job.clone() });
        Ok(Some(id))
    }

    fn update(&mut self, job: &Job) -> Result<bool> {
        let Some(old) = self.take(job.id, job.version) else { return Ok(false) };
        let (attempts, abandoned_at) = (job.attempts.clone(), job.abandoned_at);
        self.put(Job { version: Version(old.version.0 + 1), attempts, abandoned_at, ..old });
        Ok(true)
    }

    fn delete(&mut self, id: JobId, version: Version) -> Result<bool> {
        let Some(job) = self.take(id, version) else { return Ok(false) };
        self.keys.remove(&job.key);
        job.numbered().for_each(|(attempt, _)| _ = self.logs.remove(&attempt));
        for (.., Reverse(child)) in self.families.remove(&id).unwrap_or_default().by_step {
            self.delete(child, self.jobs[&child].version)?;
        }
        Ok(true)
    }

    fn set_checkpoints(&mut self, id: JobId, checkpoints: Vec<Checkpoint>) -> Result<()> {
        self.jobs.entry(id).and_modify(|job| job.checkpoints = checkpoints);
        Ok(())
    }

    fn children(&mut self, parent: JobId, which: Which, limit: u32) -> Result<Vec<Job>> {
        let Some(family) = self.families.get(&parent) else { return Ok(Vec::new()) };
        Ok(match which {
            Which::Dirty => self.records(family.dirty.iter().rev().copied(), limit),
            Which::Step(step) => {
                let from = family.by_step.range((step, Rank::Launched, Reverse(JobId(u64::MAX)))..);
                self.records(from.take_while(|entry| entry.0 == step).map(|entry| entry.2.0), limit)
            }
        })
    }

    fn scan(&mut self, scan: &Scan, now: Timestamp) -> Result<Vec<Job>> {
        Ok(match scan {
            Scan::Lane { lane, age, after, share, limit } => {
                let from = after.map_or(Bound::Unbounded, Bound::Excluded);
                let entries = self.lanes.get(lane).into_iter();
                let ids = entries
                    .flat_map(|entries| entries.range((from, Bound::Unbounded)))
                    .take_while(|(due, _)| *due <= now - *age)
                    .map(|&(_, id)| id)
                    .filter(|&id| share.has(id.0));
                self.records(ids, *limit)
            }
            Scan::Watched { after, limit } => {
                let ids = self.watched.range((Bound::Excluded(after), Bound::Unbounded));
                self.records(ids.copied(), *limit)
            }
        })
    }

    fn last_beat(&mut self) -> Result<Timestamp> {
        Ok(self.last_beat)
    }

    fn set_last_beat(&mut self, time: Timestamp) -> Result<()> {
        self.last_beat = time;
        Ok(())
    }

    fn put_node(&mut self, node: &NodeRecord) -> Result<()> {
        self.nodes.insert(node.id, node.clone());
        Ok(())
    }

    fn has_node(&mut self, id: NodeId) -> Result<bool> {
        Ok(self.nodes.contains_key(&id))
    }

    fn forget_nodes_silent_before(&mut self, time: Timestamp) -> Result<()> {
        self.nodes.retain(|_, node| node.live_until >= time);
        Ok(())
    }

    fn nodes_live_after(&mut self, time: Timestamp) -> Result<Vec<NodeRecord>> {
        Ok(self.nodes.values().filter(|node| node.live_until > time).cloned().collect())
    }

    fn identify(&mut self, unless_known: &Identity) -> Result<Identity> {
        Ok(self.identity.get_or_insert_with(|| unless_known.clone()).clone())
    }

    fn schedule(&mut self, name: &str) -> Result<Option<Schedule>> {
        Ok(self.schedules.get(name).map(|(schedule, _)| schedule.clone()))
    }

    fn put_schedule(&mut self, schedule: &Schedule) -> Result<()> {
        let mut skips = self.take_schedule(&schedule.name);
        skips.extend(schedule.skip.map(|skip| (skip.first, skip)));
        self.due.extend(schedule.due().map(|due| (due, schedule.name.clone())));
        self.schedules.insert(schedule.name.clone(), (schedule.clone(), skips));
        Ok(())
    }

    fn drop_schedule(&mut self, name: &str) -> Result<()> {
        self.take_schedule(name);
        Ok(())
    }

    fn schedules_due_by(&mut self, time: Timestamp) -> Result<Vec<(Timestamp, Name)>> {
        Ok(self.due.iter().take_while(|(due, _)| *due <= time).cloned().collect())
    }

    fn schedules_after(&mut self, name: &str, limit: u32) -> Result<Vec<Schedule>> {
        let after = self.schedules.range::<str, _>((Bound::Excluded(name), Bound::Unbounded));
        Ok(after.take(limit as usize).map(|(_, (schedule, _))| schedule.clone()).collect())
    }

    fn skips(&mut self, schedule: &str, limit: u32) -> Result<Vec<Skip>> {
        let skips = self.schedules.get(schedule).into_iter().flat_map(|(_, skips)| skips.values());
        Ok(skips.rev().take(limit as usize).copied().collect())
    }

    fn forget_skips_before(&mut self, time: Timestamp) -> Result<()> {
        self.schedules
            .values_mut()
            .for_each(|(_, skips)| skips.retain(|_, skip| skip.last >= time));
        Ok(())
    }

    fn has_live_job(&mut self, source: &str) -> Result<bool> {
        Ok(self
            .live
            .range((Name::new(source), JobId(0))..)
            .next()
            .is_some_and(|(own, _)| own == source))
    }

    fn backlogs(&mut self, now: Timestamp) -> Result<Vec<Backlog>> {
        let backlog = |(lane, entries): (&Lane, &BTreeSet<(Timestamp, JobId)>)| {
            let due = || entries.range(..=(now, JobId(u64::MAX)));
            Some(Backlog {
                lane: lane.clone(),
                oldest_due: due().next()?.0,
                jobs: due().count() as u64,
            })
        };
        let queues = self.lanes.range((Bound::Excluded(Lane::STOPPING), Bound::Unbounded));
        Ok(queues.filter_map(backlog).collect())
    }

    fn has_job(&mut self, id: JobId) -> Result<bool> {
        Ok(self.jobs.contains_key(&id))
    }

    fn newest(&mut self, listing: &Listing, limit: u32) -> Result<Vec<JobId>> {
        let jobs = self.jobs.range(..listing.bound()).rev().filter(|(_, job)| {
            listing.wants(job.status())
                && job.spec.place.is_none()
                && (listing.source.is_none() || job.spec.source == listing.source)
        });
        Ok(jobs.map(|(&id, _)| id).take(limit as usize).collect())
    }

    fn log_end(&mut self, attempt: AttemptId) -> Result<u64> {
        Ok(self.logs.get(&attempt).and_then(|log| log.last_key_value()).map_or(0, |(&end, _)| end))
    }

    fn put_chunk(&mut self, attempt: AttemptId, chunk: &Chunk) -> Result<()> {
        self.logs.entry(attempt).or_default().insert(chunk.end(), chunk.clone());
        Ok(())
    }

    fn drop_chunks_ending_by(&mut self, attempt: AttemptId, offset: u64) -> Result<()> {
        self.logs.entry(attempt).and_modify(|log| *log = log.split_off(&(offset + 1)));
        Ok(())
    }

    fn chunk_from(&mut self, attempt: AttemptId, offset: u64) -> Result<Option<Chunk>> {
        let after = (Bound::Excluded(offset), Bound::Unbounded);
        Ok(self
            .logs
            .get(&attempt)
            .and_then(|log| log.range(after).next())
            .map(|(_, chunk)| chunk.clone()))
    }

    fn templates(&mut self, name: Option<&str>) -> Result<Vec<(Name, String)>> {
        let wanted = self.templates.iter().filter(|(own, _)| name.is_none_or(|name| name == *own));
        Ok(wanted.map(|(name, text)| (name.clone(), text.clone())).collect())
    }

    fn set_template(&mut self, name: &str, text: Option<&str>) -> Result<()> {
        match text {
            Some(text) => self.templates.insert(name.into(), text.into()),
            None => self.templates.remove(name),
        };
        Ok(())
    }
}
