//! What a history can tell, by the kinds of line that it has.

use std::collections::BTreeMap;

use jobproof_model::guarantees::history::{Kind, Line};
use jobproof_model::guarantees::{Breach, Event, Guarantee, Verdict};
use jobproof_model::lifecycle::{Name, Status};
use serde::Serialize;
use strum::VariantArray;

use super::subject::{Sighting, Subject};

const EXAMPLES_MAX: usize = 3;
const ABOUT_CLEANING: [&str; 5] = [
    Breach::NEVER_CLEANED,
    Breach::DELETED_DIRTY,
    Breach::STEP_DELETED_DIRTY,
    Breach::APPLICATION_NEVER_CLEANED,
    Breach::APPLICATION_DELETED_DIRTY,
];

#[derive(Clone, Debug, Serialize)]
pub struct Violation {
    pub guarantee: Guarantee,
    pub how: &'static str,
    /// The one at which it became certain.
    pub line: usize,
    /// By job.
    pub lines: BTreeMap<Name, Vec<Sighting>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Kinds {
    seen: u64,
    has_shown_times: bool,
    has_true_times: bool,
}

impl Kinds {
    pub fn add(&mut self, line: &Line) {
        self.seen |= 1 << line.event as u32;
        self.has_shown_times |= line.queued_at.and(line.started_at).is_some();
        self.has_true_times |= line.event == Kind::ExecutionStarted && line.at.is_some();
    }

    fn missing(self, kinds: &[Kind]) -> Vec<Kind> {
        kinds.iter().copied().filter(|&kind| self.seen >> kind as u32 & 1 == 0).collect()
    }
}

/// Without these the guarantee cannot be seen to hold.
fn needed_to_hold(guarantee: Guarantee) -> &'static [Kind] {
    use Kind::*;
    match guarantee {
        Guarantee::NoDoubleSubmission => &[Accepted, ExecutionStarted],
        Guarantee::NoLostStop => &[Launched, StopAcknowledged, ExecutionStarted, Quiet],
        Guarantee::NoOrphan => &[Status, ExecutionStarted, Quiet],
        Guarantee::NoLostJob => &[Accepted, Status, Cleaned, Quiet],
        Guarantee::TrueStatus | Guarantee::TrueTimes => &[Status, ExecutionStarted, ExecutionEnded],
        Guarantee::SafeCheckpoint => &[CheckpointCommitted, Status, ExecutionStarted],
        Guarantee::OneFirePerSlot => &[ScheduleAdded, Fired, Quiet],
        Guarantee::RecoveryOrder => &[Claimed, ChildLaunched],
    }
}

/// A breach may only be a gap in a history that has no line at all of one of these kinds.
fn needed_to_break(breach: Breach, event: Event) -> &'static [Kind] {
    use Kind::*;
    match (breach.guarantee, event) {
        (Guarantee::NoOrphan, _) => &[Accepted],
        (Guarantee::NoLostJob, _) if ABOUT_CLEANING.contains(&breach.how) => &[Cleaned],
        (Guarantee::NoLostJob, Event::Quiet)
        | (Guarantee::NoLostStop, Event::StopTooLate { .. }) => &[Status],
        (Guarantee::TrueStatus, Event::Status { status, .. })
            if breach.how == Breach::UNTRUE_STATUS =>
        {
            match status {
                self::Status::Stopped => &[ExecutionStarted, StopAcknowledged],
                _ => &[ExecutionStarted],
            }
        }
        (Guarantee::SafeCheckpoint, Event::ExecutionStarted { .. }) => &[Resumed],
        (Guarantee::SafeCheckpoint, Event::CheckpointAcknowledged { .. }) => &[CheckpointCommitted],
        _ => &[],
    }
}

/// Whether the monitor has taken what the history leaves out for something wrong.
fn is_gap(breach: Breach, event: Event, subject: &Subject) -> bool {
    let Event::Status { status, times, .. } = event else { return false };
    match breach.guarantee {
        Guarantee::TrueTimes if breach.how == Breach::UNTRUE_TIMES => {
            times.started_at.is_none() || status.has_ended() && times.finished_at.is_none()
        }
        Guarantee::TrueStatus if breach.how == Breach::UNTRUE_STATUS => subject.only_has_children(),
        _ => false,
    }
}

/// By each breach, and what that needs.
#[derive(Default)]
pub(super) struct Findings(BTreeMap<(Breach, &'static [Kind]), Tally>);

/// How often it came, and the first few.
type Tally = (u64, Vec<Violation>);

type Conclusion =
    (BTreeMap<Guarantee, Verdict>, BTreeMap<Guarantee, Vec<Kind>>, Vec<Violation>, u64);

impl Findings {
    pub fn add(&mut self, breach: Breach, event: Event, line: usize, subjects: &[&Subject]) {
        if is_gap(breach, event, subjects[0]) {
            return;
        }
        let (count, examples) = self.0.entry((breach, needed_to_break(breach, event))).or_default();
        *count += 1;
        if examples.len() < EXAMPLES_MAX {
            let lines = subjects
                .iter()
                .map(|subject| (subject.name.clone(), subject.sightings.clone()))
                .collect();
            examples.push(Violation { guarantee: breach.guarantee, how: breach.how, line, lines });
        }
    }

    pub fn conclude(self, mut kinds: Kinds, ends_quiet: bool) -> Conclusion {
        let (mut worst, mut violations, mut total) = (BTreeMap::new(), Vec::new(), 0);
        let mut missing = BTreeMap::<_, Vec<Kind>>::new();
        for ((breach, needs), (count, examples)) in self.0 {
            if !kinds.missing(needs).is_empty() {
                missing.entry(breach.guarantee).or_default().extend(kinds.missing(needs));
            } else if breach.is_unavoidable {
                worst.entry(breach.guarantee).or_insert(Verdict::NotPromised);
            } else {
                worst.insert(breach.guarantee, Verdict::Broken);
                violations.extend(examples);
                total += count;
            }
        }
        violations.sort_by_key(|violation| violation.line);
        kinds.seen &= !(u64::from(!ends_quiet) << Kind::Quiet as u32);
        let mut verdicts = BTreeMap::new();
        for &guarantee in Guarantee::VARIANTS {
            let lacks = missing.entry(guarantee).or_default();
            lacks.extend(kinds.missing(needed_to_hold(guarantee)));
            lacks.sort();
            lacks.dedup();
            let can_tell = lacks.is_empty()
                && (guarantee != Guarantee::TrueTimes
                    || kinds.has_shown_times && kinds.has_true_times);
            verdicts.insert(guarantee, Verdict::new(worst.get(&guarantee).copied(), can_tell));
        }
        missing.retain(|guarantee, _| verdicts[guarantee] == Verdict::Undecided);
        (verdicts, missing, violations, total)
    }
}
