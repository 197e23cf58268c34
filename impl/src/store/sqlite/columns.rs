//! Records, to and from the columns of a row.

use std::sync::Arc;

use jobproof_model::lifecycle::{
    AttemptId, Job, JobId, Name, NodeId, Schedule, Timestamp, Version,
};
use rusqlite::Row;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::tables::Result;
use crate::store::{NodeRecord, StoreError};

/// A bound that a user gave, which may be past what SQLite can count.
pub(super) fn at_most(bound: u64) -> i64 {
    bound.try_into().unwrap_or(i64::MAX)
}

pub(super) fn place(attempt: AttemptId, offset: u64) -> (i64, u32, i64) {
    (attempt.job.0.cast_signed(), attempt.number, at_most(offset))
}

pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records are plain data")
}

pub(super) fn read_job(row: &Row) -> Result<Job> {
    let id = JobId(number(row, 0)?);
    Ok(Job {
        id,
        version: Version(number(row, 1)?),
        key: Name::new(text(row, 2)?),
        abandoned_at: row.get::<_, Option<i64>>(3)?.map(Timestamp),
        attempts: parse(id, text(row, 4)?)?,
        spec: Arc::new(parse(id, text(row, 5)?)?),
        checkpoints: row
            .get::<_, Option<String>>(6)?
            .map_or(Ok(Vec::new()), |all| parse(id, &all))?,
    })
}

pub(super) fn read_node(row: &Row) -> Result<NodeRecord> {
    Ok(NodeRecord {
        id: NodeId(number(row, 0)?),
        name: Name::new(text(row, 1)?),
        seen_at: Timestamp(row.get(2)?),
        live_until: Timestamp(row.get(3)?),
        about: Name::new(text(row, 4)?),
    })
}

pub(super) fn number(row: &Row, column: usize) -> Result<u64> {
    Ok(row.get::<_, i64>(column)?.cast_unsigned())
}

pub(super) fn text<'a>(row: &'a Row, column: usize) -> Result<&'a str> {
    row.get_ref(column)?.as_str().map_err(|error| StoreError::Failed(error.to_string()))
}

pub(super) fn parse<T: DeserializeOwned>(id: JobId, json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| StoreError::Damaged(format!("job {id}"), error.to_string()))
}

pub(super) fn read_schedule(row: &Row) -> Result<Schedule> {
    let name = text(row, 0)?;
    serde_json::from_str(text(row, 1)?)
        .map_err(|error| StoreError::Damaged(format!("schedule {name}"), error.to_string()))
}
