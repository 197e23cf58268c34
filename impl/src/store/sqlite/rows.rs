//! The SQL. It stores records and compares indexed columns, and decides nothing.

use jobproof_model::lifecycle::{
    AttemptId, Checkpoint, Job, JobId, Name, NodeId, Schedule, Skip, Status, Timestamp, Version,
};
use jobproof_model::protocol::{Lane, Which};
use rusqlite::{Connection, Params, Row, params};

use super::columns::{number, place, read_job, read_node, read_schedule, text};
use crate::credential::Identity;
use crate::log::Chunk;
use crate::store::columns::{Indexed, at_most, json, parse_skip};
use crate::store::tables::{Result, Tables};
use crate::store::{Backlog, Listing, NodeRecord, Scan, StoreError};

const SMALL_SPEC_BYTES_MAX: usize = 2000;

macro_rules! select_jobs {
    ($rest:literal) => {
        concat!(
            "SELECT id, version, key, abandoned_at, attempts,
             coalesce(spec, (SELECT text FROM large_specs WHERE job = id), ''), checkpoints FROM jobs ",
            $rest
        )
    };
}

/// The tables, inside a transaction.
pub(super) struct Rows<'a> {
    connection: &'a Connection,
    /// Known once this transaction has tried an insert.
    last_id: Option<i64>,
}

impl<'a> Rows<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, last_id: None }
    }

    /// To be called before the transaction commits.
    pub fn finish(self) -> Result<()> {
        self.last_id
            .map_or(Ok(()), |id| self.change("UPDATE store SET last_job_id = ?", [id]).map(drop))
    }

    fn change(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)? > 0)
    }

    fn number(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.connection.prepare_cached(sql)?.query_one(params, |row| row.get(0))?)
    }

    /// The first `limit` records that can be read. SQLite finds rows only as they are asked for.
    fn first_jobs(&self, sql: &str, params: impl Params, limit: u32) -> Result<Vec<Job>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let readable = statement.query_and_then(params, read_job)?.filter(|job| match job {
            Err(damage @ StoreError::Damaged(..)) => {
                tracing::warn!(%damage, "passing over a job");
                false
            }
            _ => true,
        });
        readable.take(limit as usize).collect()
    }

    fn select<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }
}

impl Tables for Rows<'_> {
    fn job(&mut self, id: JobId) -> Result<Option<Job>> {
        Ok(self.select(select_jobs!("WHERE id = ?"), [id.0.cast_signed()], read_job)?.pop())
    }

    fn job_with_key(&mut self, key: &str) -> Result<Option<Job>> {
        Ok(self.select(select_jobs!("WHERE key = ?"), [key], read_job)?.pop())
    }

    fn insert(&mut self, job: &Job) -> Result<Option<JobId>> {
        let Indexed { lane, due, watched, status, parent, step, rank, is_dirty } = Indexed::of(job);
        let last_id = match self.last_id {
            Some(id) => id,
            None => self.number("SELECT last_job_id FROM store", [])?,
        };
        let spec = json(&job.spec);
        let is_small = spec.len() <= SMALL_SPEC_BYTES_MAX;
        let is_new = self.change(
            "INSERT OR IGNORE INTO jobs
             (id, version, key, lane, due, watched, status, source, parent, step, rank, is_dirty,
              abandoned_at, attempts, spec)
             VALUES (?, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                last_id + 1,
                job.key.as_str(),
                lane.as_deref(),
                due,
                watched,
                status,
                job.spec.source.as_deref(),
                parent,
                step,
                rank,
                is_dirty,
                job.abandoned_at.map(|at| at.0),
                json(&job.attempts),
                is_small.then_some(&spec),
            ],
        )?;
        if is_new && !is_small {
            self.change("INSERT INTO large_specs VALUES (?, ?)", (last_id + 1, spec))?;
        }
        self.last_id = Some(last_id + i64::from(is_new));
        Ok(is_new.then(|| JobId(last_id.cast_unsigned() + 1)))
    }

    fn update(&mut self, job: &Job) -> Result<bool> {
        let Indexed { lane, due, watched, status, rank, is_dirty, .. } = Indexed::of(job);
        // OR FAIL spares SQLite a statement journal: any error rolls the whole batch back. And it
        // opens every index on a column that is set, so a job with no parent sets fewer.
        macro_rules! update {
            ($more:literal) => {
                concat!(
                    "UPDATE OR FAIL jobs SET version = ?10 + 1, lane = ?1, due = ?2, watched = ?3,",
                    $more,
                    "status = ?4, abandoned_at = ?7, attempts = ?8 WHERE id = ?9 AND version = ?10"
                )
            };
        }
        self.change(
            if rank.is_some() { update!("rank = ?5, is_dirty = ?6,") } else { update!("") },
            params![
                lane.as_deref(),
                due,
                watched,
                status,
                rank,
                is_dirty,
                job.abandoned_at.map(|at| at.0),
                json(&job.attempts),
                job.id.0.cast_signed(),
                job.version.0.cast_signed(),
            ],
        )
    }

    fn delete(&mut self, id: JobId, version: Version) -> Result<bool> {
        let record = [id.0.cast_signed(), version.0.cast_signed()];
        let is_deleted = self.change("DELETE FROM jobs WHERE id = ? AND version = ?", record)?;
        if is_deleted {
            self.change("DELETE FROM logs WHERE job IN (SELECT ?1 UNION ALL SELECT id FROM jobs WHERE parent = ?1)", [record[0]])?;
            self.change("DELETE FROM jobs WHERE parent = ?", [record[0]])?;
        }
        Ok(is_deleted)
    }

    fn set_checkpoints(&mut self, id: JobId, checkpoints: Vec<Checkpoint>) -> Result<()> {
        self.change(
            "UPDATE jobs SET checkpoints = ? WHERE id = ?",
            (json(&checkpoints), id.0.cast_signed()),
        )
        .map(drop)
    }

    fn children(&mut self, parent: JobId, which: Which, limit: u32) -> Result<Vec<Job>> {
        let parent = parent.0.cast_signed();
        match which {
            Which::Step(step) => self.select(
                select_jobs!(
                    "INDEXED BY jobs_by_parent WHERE parent = ? AND step = ?
                              ORDER BY rank, id DESC LIMIT +?"
                ),
                (parent, step, limit),
                read_job,
            ),
            Which::Dirty => self.select(
                select_jobs!(
                    "INDEXED BY jobs_dirty_by_parent WHERE is_dirty AND parent = ?
                              ORDER BY id DESC LIMIT +?"
                ),
                (parent, limit),
                read_job,
            ),
        }
    }

    fn scan(&mut self, scan: &Scan, now: Timestamp) -> Result<Vec<Job>> {
        match scan {
            Scan::Lane { lane, age, after: None, share, limit } => self.first_jobs(
                select_jobs!(
                    "INDEXED BY jobs_by_lane WHERE lane = ? AND due <= ? AND id % ? = ?
                     ORDER BY due, id"
                ),
                params![lane.0.as_str(), (now - *age).0, share.of, share.index],
                *limit,
            ),
            Scan::Lane { lane, age, after: Some((due, id)), share, limit } => {
                // Two ranges, since SQLite cannot seek to a row value that ends in the rowid.
                let mut jobs = Vec::new();
                let (lane, id, due_max) = (lane.0.as_str(), id.0.cast_signed(), (now - *age).0);
                if due.0 <= due_max {
                    jobs = self.first_jobs(
                        select_jobs!(
                            "INDEXED BY jobs_by_lane WHERE lane = ? AND due = ? AND id > ?
                             AND id % ? = ? ORDER BY id"
                        ),
                        params![lane, due.0, id, share.of, share.index],
                        *limit,
                    )?;
                }
                jobs.extend(self.first_jobs(
                    select_jobs!(
                        "INDEXED BY jobs_by_lane WHERE lane = ? AND due > ? AND due <= ?
                         AND id % ? = ? ORDER BY due, id"
                    ),
                    params![lane, due.0, due_max, share.of, share.index],
                    limit - jobs.len() as u32,
                )?);
                Ok(jobs)
            }
            Scan::Watched { after, limit } => self.first_jobs(
                select_jobs!("INDEXED BY jobs_watched WHERE watched AND id > ? ORDER BY id"),
                [after.0.cast_signed()],
                *limit,
            ),
        }
    }

    fn last_beat(&mut self) -> Result<Timestamp> {
        self.number("SELECT last_beat FROM store", []).map(Timestamp)
    }

    fn set_last_beat(&mut self, time: Timestamp) -> Result<()> {
        self.change("UPDATE store SET last_beat = ?", [time.0]).map(drop)
    }

    fn put_node(&mut self, node: &NodeRecord) -> Result<()> {
        let NodeRecord { id, name, about, seen_at, live_until } = node;
        self.change(
            "REPLACE INTO nodes (id, name, about, seen_at, live_until) VALUES (?, ?, ?, ?, ?)",
            params![id.0.cast_signed(), name.as_str(), about.as_str(), seen_at.0, live_until.0],
        )
        .map(drop)
    }

    fn has_node(&mut self, id: NodeId) -> Result<bool> {
        Ok(self.number("SELECT count(*) FROM nodes WHERE id = ?", [id.0.cast_signed()])? > 0)
    }

    fn forget_nodes_silent_before(&mut self, time: Timestamp) -> Result<()> {
        self.change("DELETE FROM nodes WHERE live_until < ?", [time.0]).map(drop)
    }

    fn nodes_live_after(&mut self, time: Timestamp) -> Result<Vec<NodeRecord>> {
        let sql = "SELECT id, name, seen_at, live_until, about FROM nodes WHERE live_until > ?";
        let mut nodes = self.select(sql, [time.0], read_node)?;
        nodes.sort_by_key(|node| node.id);
        Ok(nodes)
    }

    fn identify(&mut self, unless_known: &Identity) -> Result<Identity> {
        let Identity { id, secret } = unless_known;
        self.change(
            "UPDATE store SET id = ?, secret = ? WHERE id IS NULL",
            params![id.cast_signed(), secret],
        )?;
        let read = |row: &Row| Ok(Identity { id: number(row, 0)?, secret: row.get(1)? });
        self.connection.query_row_and_then("SELECT id, secret FROM store", [], read)
    }

    fn schedule(&mut self, name: &str) -> Result<Option<Schedule>> {
        Ok(self
            .select("SELECT name, record FROM schedules WHERE name = ?", [name], read_schedule)?
            .pop())
    }

    fn put_schedule(&mut self, schedule: &Schedule) -> Result<()> {
        let name = schedule.name.as_str();
        if let Some(Skip { first, last, reason }) = schedule.skip {
            self.change(
                "REPLACE INTO skips VALUES (?, ?, ?, ?)",
                (name, first.0, last.0, <&str>::from(reason)),
            )?;
        }
        let row = (name, schedule.due().map(|due| due.0), json(schedule));
        if !self.change(
            "UPDATE OR FAIL schedules SET due = ?2, record = ?3 WHERE name = ?1",
            row.clone(),
        )? {
            self.change("INSERT INTO schedules VALUES (?, ?, ?)", row)?;
        }
        Ok(())
    }

    fn drop_schedule(&mut self, name: &str) -> Result<()> {
        self.change("DELETE FROM skips WHERE schedule = ?", [name])?;
        self.change("DELETE FROM schedules WHERE name = ?", [name]).map(drop)
    }

    fn schedules_due_by(&mut self, time: Timestamp) -> Result<Vec<(Timestamp, Name)>> {
        let read = |row: &Row| Ok((Timestamp(row.get(0)?), Name::new(text(row, 1)?)));
        self.select(
            "SELECT due, name FROM schedules WHERE due <= ? ORDER BY due, name",
            [time.0],
            read,
        )
    }

    fn schedules_after(&mut self, name: &str, limit: u32) -> Result<Vec<Schedule>> {
        let sql = "SELECT name, record FROM schedules WHERE name > ? ORDER BY name LIMIT ?";
        self.select(sql, (name, limit), read_schedule)
    }

    fn skips(&mut self, schedule: &str, limit: u32) -> Result<Vec<Skip>> {
        let read = |row: &Row| parse_skip(row.get(0)?, row.get(1)?, text(row, 2)?);
        let sql =
            "SELECT first, last, reason FROM skips WHERE schedule = ? ORDER BY first DESC LIMIT ?";
        self.select(sql, (schedule, limit), read)
    }

    fn forget_skips_before(&mut self, time: Timestamp) -> Result<()> {
        self.change("DELETE FROM skips WHERE last < ?", [time.0]).map(drop)
    }

    fn has_live_job(&mut self, source: &str) -> Result<bool> {
        let sql =
            "SELECT EXISTS (SELECT 1 FROM jobs WHERE source = ? AND status IN (?, ?, ?, ?, ?))";
        let [a, b, c, d, e] = Status::LIVE.map(<&str>::from);
        Ok(self.number(sql, [source, a, b, c, d, e])? > 0)
    }

    fn backlogs(&mut self, now: Timestamp) -> Result<Vec<Backlog>> {
        let sql = "SELECT lane, count(*), min(due) FROM jobs INDEXED BY jobs_by_lane
                   WHERE lane > ? AND due <= ? GROUP BY lane ORDER BY lane";
        self.select(sql, (Lane::STOPPING.0.as_str(), now.0), |row| {
            let (lane, oldest_due) = (Lane(text(row, 0)?.into()), Timestamp(row.get(2)?));
            Ok(Backlog { lane, jobs: number(row, 1)?, oldest_due })
        })
    }

    fn has_job(&mut self, id: JobId) -> Result<bool> {
        Ok(self.number("SELECT count(*) FROM jobs WHERE id = ?", [id.0.cast_signed()])? > 0)
    }

    /// The cost follows the limit and the number of watched jobs, but not the history.
    fn newest(&mut self, listing: &Listing, limit: u32) -> Result<Vec<JobId>> {
        let (source, before) = (listing.source.as_deref(), at_most(listing.bound().0));
        let read: fn(&Row) -> Result<JobId> = |row| number(row, 0).map(JobId);
        let (mut ids, sql) = match source {
            Some(_) => (
                Vec::new(),
                "SELECT id FROM jobs INDEXED BY jobs_by_source
                 WHERE source = ?1 AND status = ?2 AND id < ?3 ORDER BY id DESC LIMIT ?4",
            ),
            None => (
                self.select(
                    "SELECT id FROM jobs INDEXED BY jobs_watched
                     WHERE watched AND parent IS NULL AND id < ?
                       AND status IN (SELECT value FROM json_each(?))
                     ORDER BY id DESC LIMIT ?",
                    (before, json(&Vec::from_iter(listing.wanted_statuses())), limit),
                    read,
                )?,
                "SELECT id FROM jobs INDEXED BY jobs_by_status
                 WHERE parent IS NULL AND NOT watched AND status = ?2 AND id < ?3
                 ORDER BY id DESC LIMIT ?4",
            ),
        };
        for status in listing.wanted_statuses() {
            ids.extend(self.select(sql, (source, status, before, limit), read)?);
        }
        Ok(ids)
    }

    fn log_end(&mut self, attempt: AttemptId) -> Result<u64> {
        let sql = "SELECT coalesce(max(until), 0) FROM logs WHERE job = ? AND attempt = ?";
        self.number(sql, (attempt.job.0.cast_signed(), attempt.number)).map(i64::cast_unsigned)
    }

    fn put_chunk(&mut self, attempt: AttemptId, chunk: &Chunk) -> Result<()> {
        let (job, number, until) = place(attempt, chunk.end());
        self.change("INSERT INTO logs VALUES (?, ?, ?, ?)", (job, number, until, chunk.as_bytes()))
            .map(drop)
    }

    fn drop_chunks_ending_by(&mut self, attempt: AttemptId, offset: u64) -> Result<()> {
        let sql = "DELETE FROM logs WHERE job = ? AND attempt = ? AND until <= ?";
        self.change(sql, place(attempt, offset)).map(drop)
    }

    fn chunk_from(&mut self, attempt: AttemptId, offset: u64) -> Result<Option<Chunk>> {
        let sql = "SELECT until - length(frames), frames FROM logs
                   WHERE job = ? AND attempt = ? AND until > ? ORDER BY until LIMIT 1";
        let read = |row: &Row| Ok(Chunk::from_bytes(number(row, 0)?, row.get(1)?));
        Ok(self.select(sql, place(attempt, offset), read)?.pop().flatten())
    }

    fn templates(&mut self, name: Option<&str>) -> Result<Vec<(Name, String)>> {
        let read = |row: &Row| Ok((Name::new(text(row, 0)?), row.get(1)?));
        match name {
            Some(name) => {
                self.select("SELECT name, text FROM templates WHERE name = ?", [name], read)
            }
            None => self.select("SELECT name, text FROM templates ORDER BY name", [], read),
        }
    }

    fn set_template(&mut self, name: &str, text: Option<&str>) -> Result<()> {
        match text {
            Some(text) => self.change("REPLACE INTO templates VALUES (?, ?)", [name, text]),
            None => self.change("DELETE FROM templates WHERE name = ?", [name]),
        }
        .map(drop)
    }
}
