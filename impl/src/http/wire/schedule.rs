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
    pub cron: Option<String>,
    /// Counted from `start`, or else from the Unix epoch.
    #[serde(default, with = "humantime_serde")]
    #[schema(value_type = Option<String>, example = "15m")]
    pub every: Option<Duration>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
    #[serde(default)]
    pub manual: bool,
    /// UTC unless given.
    pub tz: Option<String>,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleDefinition {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleView {
    pub name: String,
    #[serde(flatten)]
    pub times: Times,
    #[schema(value_type = String)]
    pub overlap: Overlap,
    #[schema(value_type = Object)]
    pub missed: Missed,
    pub paused: bool,
    /// The instant that is to fire next, unless it is paused or has none left.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next: Option<Timestamp>,
    pub executor: String,
    pub pool: String,
    pub command: Option<Vec<String>>,
    /// Latest first, and at most 1,000. Only a `GET` of one schedule has them.
    pub skips: Vec<SkipView>,
}

/// Instants in a row that gave no job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SkipView {
    #[schema(value_type = String, format = DateTime)]
    pub first: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub last: Timestamp,
    /// `overlap`, `missed`, `paused`, `edited` or `backfilled`.
    #[schema(value_type = String)]
    pub reason: SkipReason,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleList {
    pub schedules: Vec<ScheduleView>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ScheduleQuery {
    pub after: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    /// Not included.
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
}
