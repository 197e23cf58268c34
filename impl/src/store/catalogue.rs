//! What the requests about listings, logs and templates mean.

use jobproof_model::lifecycle::{AttemptId, JobId, Spec, Status};
use strum::VariantArray;

use super::tables::{Result, Tables};
use super::{Listing, Page, StoreError, TemplateChange, TemplateRefusal};
use crate::log::Chunk;

const PAGE_BYTES_MAX: usize = 2 << 20;

fn listed_ids(tables: &mut impl Tables, listing: &Listing, limit: u32) -> Result<Vec<JobId>> {
    let mut ids = tables.newest(listing, limit)?;
    ids.sort_unstable_by(|a, b| b.cmp(a));
    Ok(ids)
}

impl Listing {
    pub(super) fn wants(&self, status: Status) -> bool {
        self.statuses.is_empty() || self.statuses.contains(&status)
    }

    pub(super) fn wanted_statuses(&self) -> impl Iterator<Item = &'static str> {
        Status::VARIANTS.iter().filter(|&&status| self.wants(status)).map(<&str>::from)
    }

    /// Every job that matches has a smaller id.
    pub(super) fn bound(&self) -> JobId {
        self.before.unwrap_or(JobId(u64::MAX))
    }
}

/// Takes candidates until the page is full, and returns its [`Page::next`]. `take` gives a
/// candidate's id and size.
pub(super) fn paginate<T>(
    listing: &Listing,
    newest: Vec<T>,
    mut take: impl FnMut(T) -> Result<(JobId, usize)>,
) -> Result<Option<JobId>> {
    let (mut bytes, mut last) = (0, None);
    for (count, candidate) in (0..).zip(newest) {
        if count == listing.limit || bytes >= PAGE_BYTES_MAX {
            return Ok(last);
        }
        let (id, size) = take(candidate)?;
        (bytes, last) = (bytes + size, Some(id));
    }
    Ok(None)
}

pub(super) fn list(tables: &mut impl Tables, listing: &Listing) -> Result<Page> {
    let (mut jobs, ids) =
        (Vec::new(), listed_ids(tables, listing, listing.limit.saturating_add(1))?);
    let next = paginate(listing, ids, |id| {
        let job = match tables.job(id) {
            Err(StoreError::Damaged(..)) => None,
            job => job?,
        };
        let bytes = job.as_ref().map_or(0, |job| job.spec.input_bytes());
        jobs.extend(job);
        Ok((id, bytes))
    })?;
    Ok(Page { jobs, next })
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
    let old = tables.templates(Some(name))?.pop().map(|(_, text)| text);
    let user = listed_ids(tables, &users_of(name), 1)?.first().copied();
    match change.text_after(old.as_deref(), user) {
        Ok(text) => tables.set_template(name, text).map(Ok),
        Err(refusal) => Ok(Err(refusal)),
    }
}

/// The live jobs that were made from a template.
pub(super) fn users_of(template: &str) -> Listing {
    let (statuses, source) = (Status::LIVE.into(), Some(Spec::template_source(template)));
    Listing { statuses, source, ..Listing::default() }
}

impl TemplateChange {
    /// `None` if the template is to go. `user` is a live job that was made from it.
    pub(super) fn text_after(
        &self,
        old: Option<&str>,
        user: Option<JobId>,
    ) -> std::result::Result<Option<&str>, TemplateRefusal> {
        match (self, old, user) {
            (Self::Add(new), Some(old), _) if new != old => Err(TemplateRefusal::Exists),
            (Self::Update(_) | Self::Drop, None, _) => Err(TemplateRefusal::Unknown),
            (Self::Add(text) | Self::Update(text), ..) => Ok(Some(text)),
            (Self::Drop, _, Some(job)) => Err(TemplateRefusal::InUse(job)),
            (Self::Drop, _, None) => Ok(None),
        }
    }
}
