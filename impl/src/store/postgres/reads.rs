//! The requests that read jobs.

use jobproof_model::lifecycle::{Job, JobId, Name, Timestamp};
use jobproof_model::protocol::{Lane, Reply, Which};
use postgres_types::FromSql;
use tokio_postgres::Row;

use super::session::Session;
use super::statements::Sql;
use super::{Result, micros, name};
use crate::store::columns::{Stored, at_most};
use crate::store::{Backlog, Listing, Page, Response, Scan, catalogue};

#[derive(FromSql)]
#[postgres(name = "job_record")]
pub(super) struct JobRecord {
    id: i64,
    version: i64,
    key: String,
    abandoned_at: Option<i64>,
    attempts: String,
    spec: String,
    checkpoints: Option<String>,
}

impl JobRecord {
    pub fn parse(self) -> Result<Job> {
        let Self { id, version, key, abandoned_at, attempts, spec, checkpoints } = &self;
        let (id, version, abandoned_at, checkpoints) =
            (*id, *version, *abandoned_at, checkpoints.as_deref());
        Stored { id, version, key, abandoned_at, attempts, spec, checkpoints }.parse()
    }
}

fn job_in(row: &Row) -> Result<Option<Job>> {
    row.try_get::<_, Option<JobRecord>>(0)?.map(JobRecord::parse).transpose()
}

fn all_jobs(rows: &[Row]) -> Result<Vec<Job>> {
    rows.iter().filter_map(|row| job_in(row).transpose()).collect()
}

fn readable_jobs(rows: &[Row]) -> impl Iterator<Item = Job> {
    let passed_over = |damage: &_| tracing::warn!(%damage, "passing over a job");
    rows.iter().filter_map(move |row| job_in(row).inspect_err(passed_over).ok()?)
}

async fn rows_with_ids(session: &Session, ids: &[JobId]) -> Result<Vec<Row>> {
    session.query(Sql::Jobs, &[&Vec::from_iter(ids.iter().map(|id| id.0.cast_signed()))]).await
}

pub(super) async fn by_id(session: &Session, ids: &[JobId]) -> Result<Vec<Response>> {
    let answer =
        |row| job_in(row).map(Reply::Record).map_or_else(Response::Damaged, Response::Reply);
    Ok(rows_with_ids(session, ids).await?.iter().map(answer).collect())
}

pub(super) async fn by_key(session: &Session, keys: &[Name]) -> Result<Vec<Job>> {
    let keys = Vec::from_iter(keys.iter().map(|key| name(key)));
    all_jobs(&session.query(Sql::JobsWithKeys, &[&keys]).await?)
}

pub(super) async fn children(
    session: &Session,
    parent: JobId,
    which: Which,
    limit: u32,
) -> Result<Vec<Job>> {
    let (parent, limit) = (parent.0.cast_signed(), i64::from(limit));
    all_jobs(&match which {
        Which::Step(step) => {
            session.query(Sql::ChildrenOfStep, &[&parent, &i64::from(step), &limit]).await?
        }
        Which::Dirty => session.query(Sql::DirtyChildren, &[&parent, &limit]).await?,
    })
}

/// A record that cannot be read must not use up the limit, or it would hide those behind it.
pub(super) async fn scan(session: &Session, scan: &Scan, time: Option<i64>) -> Result<Vec<Job>> {
    let (Scan::Lane { limit, .. } | Scan::Watched { limit, .. }) = *scan;
    let mut asked = i64::from(limit);
    loop {
        let rows = match scan {
            Scan::Lane { lane, age, after, share, .. } => {
                let (due, id) = after.unwrap_or((Timestamp::MIN, JobId(0)));
                let (lane, id, age) = (lane.0.as_str(), at_most(id.0), micros(*age));
                let (of, index) = (i64::from(share.of), i64::from(share.index));
                session
                    .query(Sql::Lane, &[&time, &lane, &due.0, &id, &age, &of, &index, &asked])
                    .await?
            }
            Scan::Watched { after, .. } => {
                session.query(Sql::Watched, &[&at_most(after.0), &asked]).await?
            }
        };
        let jobs = Vec::from_iter(readable_jobs(&rows).take(limit as usize));
        if jobs.len() == limit as usize || (rows.len() as i64) < asked {
            return Ok(jobs);
        }
        asked *= 2;
    }
}

pub(super) async fn backlogs(session: &Session, time: Option<i64>) -> Result<Vec<Backlog>> {
    let read = |row: &Row| Backlog {
        lane: Lane(row.get::<_, &str>(0).into()),
        jobs: row.get::<_, i64>(1).cast_unsigned(),
        oldest_due: Timestamp(row.get(2)),
    };
    let rows = session.query(Sql::Backlogs, &[&time, &Lane::STOPPING.0.as_str()]).await?;
    Ok(rows.iter().map(read).collect())
}

/// The ids that a listing chooses, highest first, each with the size of its spec.
pub(super) async fn newest(
    session: &Session,
    listing: &Listing,
    limit: u32,
) -> Result<Vec<(JobId, usize)>> {
    let statuses = Vec::from_iter(listing.wanted_statuses());
    let (before, limit) = (at_most(listing.bound().0), i64::from(limit));
    let rows = match &listing.source {
        Some(source) => {
            session.query(Sql::NewestOfSource, &[&statuses, &before, &limit, &name(source)]).await?
        }
        None => session.query(Sql::Newest, &[&statuses, &before, &limit]).await?,
    };
    let read =
        |row: &Row| (JobId(row.get::<_, i64>(0).cast_unsigned()), row.get::<_, i32>(1) as usize);
    let mut newest = Vec::from_iter(rows.iter().map(read));
    newest.sort_unstable_by(|a, b| b.cmp(a));
    Ok(newest)
}

pub(super) async fn list(session: &Session, listing: &Listing) -> Result<Page> {
    let newest = newest(session, listing, listing.limit.saturating_add(1)).await?;
    let mut ids = Vec::new();
    let next = catalogue::paginate(listing, newest, |(id, bytes)| {
        ids.push(id);
        Ok((id, bytes))
    })?;
    Ok(Page { jobs: readable_jobs(&rows_with_ids(session, &ids).await?).collect(), next })
}
