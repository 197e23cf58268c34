//! What a request means, for any store that runs one batch at a time.

use jobproof_model::lifecycle::{
    AttemptId, Checkpoint, Job, JobId, Name, NodeId, Schedule, Skip, Timestamp, Version,
};
use jobproof_model::protocol::{Commit, Reply, StoreCall, Which, Write};

use super::{
    Backlog, Executed, Heartbeat, Listing, NodeRecord, Request, Response, Scan, StoreError,
    catalogue,
};
use crate::credential::Identity;
use crate::log::Chunk;

pub(super) type Result<T> = std::result::Result<T, StoreError>;

/// Single-row operations, on tables that nobody else changes meanwhile.
pub(super) trait Tables {
    fn job(&mut self, id: JobId) -> Result<Option<Job>>;
    fn job_with_key(&mut self, key: &str) -> Result<Option<Job>>;
    /// `None` if the key is taken.
    fn insert(&mut self, job: &Job) -> Result<Option<JobId>>;
    /// `false` if the record does not have the job's version.
    fn update(&mut self, job: &Job) -> Result<bool>;
    fn set_checkpoints(&mut self, id: JobId, checkpoints: Vec<Checkpoint>) -> Result<()>;
    /// Takes the job's children, and all their logs, with it.
    fn delete(&mut self, id: JobId, version: Version) -> Result<bool>;
    /// A child that cannot be read is an error, since its parent must not go on without it.
    fn children(&mut self, parent: JobId, which: Which, limit: u32) -> Result<Vec<Job>>;
    fn scan(&mut self, scan: &Scan, now: Timestamp) -> Result<Vec<Job>>;
    /// The time of the last heartbeat of any node.
    fn last_beat(&mut self) -> Result<Timestamp>;
    fn set_last_beat(&mut self, time: Timestamp) -> Result<()>;
    fn put_node(&mut self, node: &NodeRecord) -> Result<()>;
    fn has_node(&mut self, id: NodeId) -> Result<bool>;
    fn forget_nodes_silent_before(&mut self, time: Timestamp) -> Result<()>;
    /// In the order of their ids.
    fn nodes_live_after(&mut self, time: Timestamp) -> Result<Vec<NodeRecord>>;
    fn identify(&mut self, unless_known: &Identity) -> Result<Identity>;

    fn schedule(&mut self, name: &str) -> Result<Option<Schedule>>;
    /// Keeps its skip too.
    fn put_schedule(&mut self, schedule: &Schedule) -> Result<()>;
    /// Takes its skips with it.
    fn drop_schedule(&mut self, name: &str) -> Result<()>;
    fn schedules_due_by(&mut self, time: Timestamp) -> Result<Vec<(Timestamp, Name)>>;
    fn schedules_after(&mut self, name: &str, limit: u32) -> Result<Vec<Schedule>>;
    fn skips(&mut self, schedule: &str, limit: u32) -> Result<Vec<Skip>>;
    fn forget_skips_before(&mut self, time: Timestamp) -> Result<()>;
    /// Whether a job with this source has not ended.
    fn has_live_job(&mut self, source: &str) -> Result<bool>;

    fn backlogs(&mut self, now: Timestamp) -> Result<Vec<Backlog>>;
    fn has_job(&mut self, id: JobId) -> Result<bool>;
    /// Jobs that match, in any order. The newest `limit` of them are among these.
    fn newest(&mut self, listing: &Listing, limit: u32) -> Result<Vec<JobId>>;
    fn log_end(&mut self, attempt: AttemptId) -> Result<u64>;
    fn put_chunk(&mut self, attempt: AttemptId, chunk: &Chunk) -> Result<()>;
    fn drop_chunks_ending_by(&mut self, attempt: AttemptId, offset: u64) -> Result<()>;
    /// The first chunk that ends after the offset.
    fn chunk_from(&mut self, attempt: AttemptId, offset: u64) -> Result<Option<Chunk>>;
    fn templates(&mut self, name: Option<&str>) -> Result<Vec<(Name, String)>>;
    fn set_template(&mut self, name: &str, text: Option<&str>) -> Result<()>;
}

pub(super) fn execute(
    tables: &mut impl Tables,
    batch: &[Request],
    now: Timestamp,
) -> Result<Executed> {
    let responses = batch.iter().map(|request| match answer(tables, request, now) {
        Err(damage @ StoreError::Damaged(..)) => Ok(Response::Damaged(damage)),
        answer => answer,
    });
    Ok(Executed { now, responses: responses.collect::<Result<_>>()? })
}

fn answer(tables: &mut impl Tables, request: &Request, now: Timestamp) -> Result<Response> {
    Ok(match request {
        Request::Call(StoreCall::Read(id)) => Response::Reply(Reply::Record(tables.job(*id)?)),
        Request::Call(StoreCall::ReadKeys(keys)) => {
            let found = keys.iter().filter_map(|key| tables.job_with_key(key).transpose());
            Response::Reply(Reply::Jobs(found.collect::<Result<_>>()?))
        }
        &Request::Call(StoreCall::Children { parent, which, limit }) => {
            Response::Reply(Reply::Jobs(tables.children(parent, which, limit)?))
        }
        Request::Call(StoreCall::Commit(writes)) => Response::Reply(commit(tables, writes)?),
        Request::Call(StoreCall::IsSilent(node)) => {
            Response::Reply(Reply::Silent(is_silent(tables, *node)?))
        }
        Request::Scan(scan) => Response::Jobs(tables.scan(scan, now)?),
        Request::Heartbeat(heartbeat) => {
            beat(tables, heartbeat, now)?;
            Response::Nodes(tables.nodes_live_after(now)?)
        }
        Request::Call(StoreCall::ReadSchedule(name)) => {
            let record = tables.schedule(name)?;
            Response::Reply(schedule_reply(tables, record)?)
        }
        Request::Window(window) => Response::Due(tables.schedules_due_by(now + *window)?),
        Request::Schedules { after, limit } => {
            Response::Schedules(tables.schedules_after(after, *limit)?)
        }
        Request::Skips { schedule, limit } => Response::Skips(tables.skips(schedule, *limit)?),
        Request::Nodes => Response::Nodes(tables.nodes_live_after(Timestamp::MIN)?),
        Request::Identify(identity) => Response::Identity(tables.identify(identity)?),

        Request::Backlogs => Response::Backlogs(tables.backlogs(now)?),
        Request::List(listing) => Response::Page(catalogue::list(tables, listing)?),
        Request::AppendLog { attempt, chunk, keep } => {
            Response::LogEnd(catalogue::append_log(tables, *attempt, chunk, *keep)?)
        }
        Request::ReadLog { attempt, from } => {
            Response::Log(catalogue::read_log(tables, *attempt, *from)?)
        }
        Request::Templates(name) => Response::Templates(tables.templates(name.as_deref())?),
        Request::ChangeTemplate(name, change) => {
            Response::TemplateChanged(catalogue::change_template(tables, name, change)?)
        }
    })
}

fn is_silent(tables: &mut impl Tables, node: NodeId) -> Result<bool> {
    let last_beat = tables.last_beat()?;
    Ok(tables.nodes_live_after(last_beat)?.iter().all(|live| live.id != node))
}

fn beat(tables: &mut impl Tables, heartbeat: &Heartbeat, now: Timestamp) -> Result<()> {
    let Heartbeat { node: id, name, about, live_for, forget_after } = heartbeat.clone();
    let (last_beat, is_first) = (tables.last_beat()?, !tables.has_node(id)?);
    let outage = now.since(last_beat).saturating_sub(live_for / 2);
    for other in tables.nodes_live_after(last_beat.min(now))? {
        let is_superseded = is_first && other.name == name;
        let live_until = if is_superseded { now } else { other.live_until + outage };
        if live_until != other.live_until {
            tables.put_node(&NodeRecord { live_until, ..other })?;
        }
    }
    tables.forget_nodes_silent_before(now - forget_after)?;
    tables.forget_skips_before(now - forget_after)?;
    tables.put_node(&NodeRecord { id, name, about, seen_at: now, live_until: now + live_for })?;
    tables.set_last_beat(now)
}

fn commit(tables: &mut impl Tables, commit: &Commit) -> Result<Reply> {
    if let Some(guard) = commit.guard {
        let record = tables.job(guard.attempt().job)?;
        if !guard.holds(record.as_ref()) {
            return Ok(Reply::Barred(record));
        }
    }
    // A write to a job checks itself, but a later one's conflict must be known before it is made.
    if commit.writes.len() > 1 || commit.writes.iter().any(|write| write.schedule_check().is_some())
    {
        for write in &commit.writes {
            if let Some(conflict) = obstacle(tables, write)? {
                return Ok(conflict);
            }
        }
    }
    let mut inserted = Vec::new();
    for (index, write) in commit.writes.iter().enumerate() {
        let is_applied = match write {
            Write::Insert(job) => tables.insert(job)?.inspect(|&id| inserted.push(id)).is_some(),
            Write::Update(job) => tables.update(job)?,
            Write::Delete(id, version) => tables.delete(*id, *version)?,
            Write::Checkpoint(id, next) => {
                let checkpoints = tables.job(*id)?.and_then(|job| job.checkpoints_with(next));
                checkpoints.map(|all| tables.set_checkpoints(*id, all)).transpose()?.is_some()
            }
            Write::AddSchedule(new) => tables.put_schedule(new).map(|()| true)?,
            Write::UpdateSchedule(new) => tables
                .put_schedule(&Schedule { version: Version(new.version.0 + 1), ..new.clone() })
                .map(|()| true)?,
            Write::DropSchedule(old) => tables.drop_schedule(&old.name).map(|()| true)?,
        };
        if !is_applied {
            let conflict = obstacle(tables, write)?.filter(|_| index == 0);
            return conflict
                .ok_or_else(|| StoreError::Failed("a commit names one record twice".into()));
        }
    }
    Ok(Reply::Committed(inserted))
}

fn obstacle(tables: &mut impl Tables, write: &Write) -> Result<Option<Reply>> {
    match write {
        Write::Insert(job) => Ok(tables.job_with_key(&job.key)?.map(Some).map(Reply::Conflict)),
        Write::Update(job) => conflict_with(tables, job.id, job.version),
        Write::Delete(id, version) => conflict_with(tables, *id, *version),
        Write::Checkpoint(id, next) => {
            let record = tables.job(*id)?;
            let is_next = record.as_ref().is_some_and(|job| job.checkpoints_with(next).is_some());
            Ok((!is_next).then_some(Reply::Conflict(record)))
        }
        _ => {
            let Some((name, allows)) = write.schedule_check() else { return Ok(None) };
            let record = tables.schedule(name)?;
            if allows(record.as_ref()) {
                Ok(None)
            } else {
                schedule_reply(tables, record).map(Some)
            }
        }
    }
}

fn schedule_reply(tables: &mut impl Tables, record: Option<Schedule>) -> Result<Reply> {
    let has_live_job = match &record {
        Some(schedule) => tables.has_live_job(&Schedule::source(&schedule.name))?,
        None => false,
    };
    Ok(Reply::Schedule { record: record.map(Box::new), has_live_job })
}

fn conflict_with(tables: &mut impl Tables, id: JobId, version: Version) -> Result<Option<Reply>> {
    let record = tables.job(id)?;
    let is_current = record.as_ref().is_some_and(|job| job.version == version);
    Ok((!is_current).then_some(Reply::Conflict(record)))
}
