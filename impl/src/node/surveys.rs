//! The scans that page through every job that needs something done, and takes no slot for it.

use std::time::Duration;

use jobproof_model::lifecycle::{Job, JobId, Timestamp};
use jobproof_model::protocol::{Agenda, Lane};

use super::Config;
use super::page::PageLimit;
use crate::store::{Scan, Share};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Survey {
    /// Stops to carry out.
    Stopping,
    /// Attempts whose node may be gone.
    Watched,
    /// Jobs past their retention time.
    Expired,
    /// Batch jobs to begin.
    Batches,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// Another pass is to follow the one under way, if any.
    wanted: bool,
    /// The limit of the scan that is in flight.
    asked_for: Option<u32>,
    limit: PageLimit,
    after: Option<(Timestamp, JobId)>,
    has_finished_once: bool,
}

#[derive(Default)]
pub(super) struct Surveys([Progress; 4]);

impl Surveys {
    pub fn want(&mut self, survey: Survey) {
        self.0[survey as usize].wanted = true;
    }

    pub fn has_finished_once(&self, survey: Survey) -> bool {
        self.0[survey as usize].has_finished_once
    }

    /// Asks for the next page of each pass that is wanted or under way.
    pub fn scan(&mut self, config: &Config, mut ask: impl FnMut(Survey, Scan)) {
        for survey in [Survey::Stopping, Survey::Watched, Survey::Expired, Survey::Batches] {
            let progress = &mut self.0[survey as usize];
            let (after, limit) = (progress.after, config.batch_max.min(progress.limit.0));
            if progress.asked_for.is_some()
                || after.is_none() && !std::mem::take(&mut progress.wanted)
            {
                continue;
            }
            progress.asked_for = Some(limit);
            let lane = |lane, age| Scan::Lane { lane, age, after, share: Share::ALL, limit };
            let scan = match survey {
                Survey::Stopping => lane(Lane::STOPPING, Duration::ZERO),
                Survey::Batches => lane(Lane::BATCHES, Duration::ZERO),
                Survey::Expired => lane(Lane::CLEAN, config.retain),
                Survey::Watched => Scan::Watched { after: after.unwrap_or_default().1, limit },
            };
            ask(survey, scan);
        }
    }

    /// Takes a page, or `None` if its scan failed.
    pub fn scanned(&mut self, survey: Survey, page: Option<&[Job]>) {
        let progress = &mut self.0[survey as usize];
        let limit = progress.asked_for.take().expect("only a scan in flight is answered");
        progress.limit.learn(page);
        let Some(page) = page else {
            progress.wanted |= progress.after.is_none();
            return;
        };
        let last = page.last().filter(|_| page.len() == limit as usize);
        let due = |job| Agenda::of(job).lane.map_or_default(|(_, due)| due);
        progress.after = last.map(|job| (due(job), job.id));
        progress.has_finished_once |= last.is_none();
    }
}
