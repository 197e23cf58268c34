//! The record of a schedule: what it runs, and a cursor that every instant has to pass.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::{ToSmolStr, format_smolstr};

use super::{InvalidSpec, Name, Place, Spec, Timestamp, Timetable, Version, When, WriteId};

/// Changed only by version-checked writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schedule {
    pub name: Name,
    /// Tells it from an earlier schedule with the same name.
    pub added_by: WriteId,
    pub version: Version,
    pub plan: Arc<Plan>,
    pub added_at: Timestamp,
    /// Every instant since it was added, up to and including this time, has a job or a skip.
    pub cursor: Timestamp,
    /// The first instant after the cursor.
    pub next: Option<Timestamp>,
    /// The instants up to this time are each to get a job, in turn.
    pub owed_until: Timestamp,
    /// When its last job was inserted.
    pub fired_at: Timestamp,
    pub paused_at: Option<Timestamp>,
    /// The latest, for as long as it may grow. The store keeps each for longer.
    pub skip: Option<Skip>,
}

/// What a schedule runs, when, and what it does when it cannot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Plan {
    pub when: When,
    pub job: Spec,
    pub overlap: Overlap,
    pub missed: Missed,
}

/// What becomes of an instant while a job of the schedule has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Overlap {
    #[default]
    Skip,
    /// It waits its turn, among at most [`Plan::QUEUE_MAX`].
    Queue,
    Allow,
}

/// What becomes of the instants that passed while no node could fire them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Missed {
    #[default]
    Latest,
    /// Up to this many of the latest, oldest first.
    All(u32),
    None,
}

/// Instants in a row that gave no job, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Skip {
    pub first: Timestamp,
    pub last: Timestamp,
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SkipReason {
    Overlap,
    Missed,
    Paused,
    /// It was due, and had not fired, when the schedule was given other times.
    Edited,
    /// A backfill had given it a job already.
    Backfilled,
}

impl Plan {
    pub const QUEUE_MAX: u32 = 100;
    pub const MISSED_MAX: u32 = 10_000;
    /// The values that each job is given: its instant in RFC 3339, and its local date and time.
    pub const VALUES: [&str; 3] = ["scheduled_at", "scheduled_date", "scheduled_time"];

    /// With the default policies.
    pub fn new(when: impl Into<When>, job: Spec) -> Self {
        Self { when: when.into(), job, overlap: Overlap::default(), missed: Missed::default() }
    }

    pub fn check(&self) -> Result<(), InvalidSpec> {
        self.when.timetable()?;
        match self.missed {
            Missed::All(bound) if !(1..=Self::MISSED_MAX).contains(&bound) => {
                Err(InvalidSpec::MissedBound)
            }
            _ => self.job.check(),
        }
    }
}

impl Schedule {
    const SOURCE: &str = "schedule:";

    /// The [`Spec::source`] of the jobs of the schedule with this name.
    pub fn source(name: &str) -> Name {
        Name::from_iter([Self::SOURCE, name])
    }

    /// The schedule that a job came from.
    pub fn name_in(spec: &Spec) -> Option<&str> {
        spec.source.as_ref()?.strip_prefix(Self::SOURCE)
    }

    /// When a node next has to look at it.
    pub fn due(&self) -> Option<Timestamp> {
        self.next.filter(|_| self.paused_at.is_none())
    }

    /// The key and the spec of the job for an instant.
    pub fn job_at(&self, instant: Timestamp, timetable: &Timetable) -> (Name, Spec) {
        let (at, local) = (instant.to_jiff(), timetable.local(instant));
        let texts = [at.to_string(), local.date().to_string(), format!("{:.0}", local.time())];
        let mut spec = Spec { source: Some(Self::source(&self.name)), ..self.plan.job.clone() };
        let mut name = spec.name.as_ref().unwrap_or(&self.name).to_string();
        for (value, text) in Plan::VALUES.into_iter().zip(texts) {
            name = name.replace(&format!("{{{{{value}}}}}"), &text);
            spec.values.insert(value.into(), text);
        }
        spec.name = Some(name.to_smolstr());
        (format_smolstr!("{}{}@{at}", Place::KEY_MARK, self.name), spec)
    }
}
