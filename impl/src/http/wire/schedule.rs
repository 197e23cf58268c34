//! The documents about schedules.

use std::time::Duration;

use jiff::Timestamp;
use jobproof_model::lifecycle::{Missed, Overlap, Rule, SkipReason, When};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::definition::Definition;

/// When a schedule fires. It has one of `cron`, `every`, `at` and `manual`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Times {
    /// An expression such as `30 2 * * mon-fri`, read in the time zone `tz`.
    pub cron: Option<String>,
    /// Counted from `start`, or else from the Unix epoch.
    #[serde(default, with = "humantime_serde")]
    #[schema(value_type = Option<String>, example = "15m")]
    pub every: Option<Duration>,
    /// Fires once, at this instant.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
    /// Never fires by itself, only when it is triggered.
    #[serde(default)]
    pub manual: bool,
    /// UTC unless given.
    pub tz: Option<String>,
    /// No instant is earlier than this, which is itself included.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub start: Option<Timestamp>,
    /// Not included.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub end: Option<Timestamp>,
}

impl Times {
    /// Whatever is left out is taken from `old`, if there is one.
    pub fn over(self, old: Option<&When>) -> Result<When, &'static str> {
        let rules = [
            self.cron.map(|text| Rule::Cron(text.into())),
            self.every.map(Rule::Every),
            self.at.map(|at| Rule::At(at.into())),
            self.manual.then_some(Rule::Manual),
        ];
        let when = match (&Vec::from_iter(rules.into_iter().flatten())[..], old.cloned()) {
            ([], Some(old)) => old,
            ([rule], Some(old)) => When { rule: rule.clone(), ..old },
            ([rule], None) => rule.clone().into(),
            _ => return Err("a schedule has exactly one of cron, every, at and manual"),
        };
        Ok(When {
            zone: self.tz.map_or(when.zone, Into::into),
            start: self.start.map(Into::into).or(when.start),
            end: self.end.map(Into::into).or(when.end),
            ..when
        })
    }
}

impl From<&When> for Times {
    fn from(when: &When) -> Self {
        let [start, end] = [when.start, when.end].map(|time| time.map(|time| time.to_jiff()));
        let rest = Self { tz: Some(when.zone.to_string()), start, end, ..Self::default() };
        match &when.rule {
            Rule::Cron(text) => Self { cron: Some(text.to_string()), ..rest },
            Rule::Every(interval) => Self { every: Some(*interval), ..rest },
            Rule::At(at) => Self { at: Some(at.to_jiff()), ..rest },
            Rule::Manual => Self { manual: true, ..rest },
        }
    }
}

/// A schedule to add, or changes to one. In a change, what is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleDefinition {
    /// When it fires.
    #[serde(flatten)]
    pub times: Times,
    /// `skip` (the default), `queue` or `allow`.
    #[schema(value_type = Option<String>)]
    pub overlap: Option<Overlap>,
    /// `"latest"` (the default), `"none"`, or `{"all": BOUND}`.
    #[schema(value_type = Option<Object>)]
    pub missed: Option<Missed>,
    /// It may use the placeholders `scheduled_at`, `scheduled_date` and `scheduled_time`.
    pub job: Option<Definition>,
}

/// A stored schedule, with an outline of the job that it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleView {
    /// Unique in the store. Its jobs show it as their `schedule`.
    pub name: String,
    /// When it fires.
    #[serde(flatten)]
    pub times: Times,
    /// What an instant does while an earlier job is live: `skip`, `queue` or `allow`.
    #[schema(value_type = String)]
    pub overlap: Overlap,
    /// Which of the instants that no node could fire get a job: `"latest"`, `"none"`, or
    /// `{"all": BOUND}`.
    #[schema(value_type = Object)]
    pub missed: Missed,
    /// It fires nothing by itself until it is resumed, and can still be triggered.
    pub paused: bool,
    /// The instant that is to fire next, unless it is paused or has none left.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next: Option<Timestamp>,
    /// The name of what runs its jobs.
    pub executor: String,
    /// The pool whose slots its jobs take.
    pub pool: String,
    /// The program and its arguments, or null if its job is not a command.
    pub command: Option<Vec<String>>,
    /// Latest first, and at most 1,000. Only a `GET` of one schedule has them.
    pub skips: Vec<SkipView>,
}

/// Instants in a row that gave no job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SkipView {
    /// The earliest of them.
    #[schema(value_type = String, format = DateTime)]
    pub first: Timestamp,
    /// The latest of them, which is `first` if there is only one.
    #[schema(value_type = String, format = DateTime)]
    pub last: Timestamp,
    /// `overlap`, `missed`, `paused`, `edited` or `backfilled`.
    #[schema(value_type = String)]
    pub reason: SkipReason,
}

/// One page of schedules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleList {
    /// At most 1,000, in the order of their names.
    pub schedules: Vec<ScheduleView>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}

/// Which page of schedules to list.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ScheduleQuery {
    /// Only those whose names follow this one: the `next` of the last page.
    pub after: Option<String>,
}

/// A range of at most 10,000 past instants. Each that has no job is given one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    /// Included.
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    /// Not included.
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
}
