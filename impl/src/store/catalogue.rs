//! What the requests about listings, logs and templates mean.

use jobproof_model::lifecycle::{AttemptId, JobId, Status};
use strum::VariantArray;

use super::tables::{Result, Tables};
use super::{Listing, Page, StoreError, TemplateChange, TemplateRefusal};
use crate::definition::template_source;
use crate::log::Chunk;

const PAGE_BYTES_MAX: usize = 2 << 20;

/// One indexed range for each status, so the cost follows the page and not the history.
fn listed_ids(tables: &mut impl Tables, listing: &Listing, limit: u32) -> Result<Vec<JobId>> {
    let before = listing.before.unwrap_or(JobId(u64::MAX));
    let mut ids = Vec::new();
    for &status in Status::VARIANTS {
        if listing.statuses.is_empty() || listing.statuses.contains(&status) {
            ids.extend(tables.newest(status, listing.source.as_deref(), before, limit)?);
        }
    }
    ids.sort_unstable_by(|a, b| b.cmp(a));
    Ok(ids)
}

pub(super) fn list(tables: &mut impl Tables, listing: &Listing) -> Result<Page> {
    let (mut jobs, mut bytes, mut last) = (Vec::new(), 0, None);
    for (count, id) in (0..).zip(listed_ids(tables, listing, listing.limit.saturating_add(1))?) {
        if count == listing.limit || bytes >= PAGE_BYTES_MAX {
            return Ok(Page { jobs, next: last });
        }
        last = Some(id);
        match tables.job(id) {
            Err(StoreError::Damaged(..)) => {}
            job => jobs.extend(job?.inspect(|job| bytes += job.spec.input_bytes())),
        }
    }
    Ok(Page { jobs, next: None })
}

pub(super) fn append_log(
    tables: &mut impl Tables,
    attempt: AttemptId,
    chunk: &Chunk,
    keep: u64,
) -> Result<u64> {
    let end = tables.log_end(attempt)?;
    if chunk.offset() < end {
        return Ok(end);
    }
    if tables.has_job(attempt.job)? {
        tables.put_chunk(attempt, chunk)?;
        tables.drop_chunks_ending_by(attempt, chunk.end().saturating_sub(keep))?;
    }
    Ok(chunk.end())
}

pub(super) fn read_log(
    tables: &mut impl Tables,
    attempt: AttemptId,
    mut from: u64,
) -> Result<Vec<Chunk>> {
    let (mut chunks, mut bytes) = (Vec::new(), 0);
    while bytes < Chunk::BYTES_MAX
        && let Some(chunk) = tables.chunk_from(attempt, from)?
    {
        (from, bytes) = (chunk.end(), bytes + chunk.as_bytes().len());
        chunks.push(chunk);
    }
    Ok(chunks)
}

pub(super) fn change_template(
    tables: &mut impl Tables,
    name: &str,
    change: &TemplateChange,
) -> Result<std::result::Result<(), TemplateRefusal>> {
    let text = match (change, tables.templates(Some(name))?.pop()) {
        (TemplateChange::Add(new), Some((_, old))) if *new != old => {
            return Ok(Err(TemplateRefusal::Exists));
        }
        (TemplateChange::Update(_) | TemplateChange::Drop, None) => {
            return Ok(Err(TemplateRefusal::Unknown));
        }
        (TemplateChange::Add(text) | TemplateChange::Update(text), _) => Some(text.as_str()),
        (TemplateChange::Drop, _) => {
            let statuses = Status::LIVE.into();
            let live =
                Listing { statuses, source: Some(template_source(name)), ..Listing::default() };
            if let Some(&job) = listed_ids(tables, &live, 1)?.first() {
                return Ok(Err(TemplateRefusal::InUse(job)));
            }
            None
        }
    };
    tables.set_template(name, text).map(Ok)
}
