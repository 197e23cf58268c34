//! The instants at which a schedule falls due.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use croner::JobType;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};

use super::{Name, Timestamp};

/// Built in, so that no file is read and every node has the same.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// A century of changes of offset. What does not fire by then never does.
const TRANSITIONS_MAX: u32 = 200;

/// When a schedule falls due, as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct When {
    pub rule: Rule,
    /// For a cron rule, and for the date and the time that a job is told.
    pub zone: Name,
    /// No instant is earlier.
    pub start: Option<Timestamp>,
    /// Every instant is earlier.
    pub end: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// Never by itself.
    Manual,
    At(Timestamp),
    /// Counted from the start, or else from the Unix epoch.
    Every(Duration),
    Cron(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTimetable {
    #[error("the cron expression {0:?} cannot be read: {1}")]
    Cron(String, String),
    #[error("there is no time zone {0:?}; name one like Europe/Berlin or UTC")]
    Zone(String),
    #[error("the interval must be a whole number of milliseconds, and not zero")]
    Interval,
    #[error("the end must be after the start")]
    EndBeforeStart,
}

impl From<Rule> for When {
    fn from(rule: Rule) -> Self {
        Self { rule, zone: Name::new_inline("UTC"), start: None, end: None }
    }
}

/// A [`When`] that has been checked, and is ready to give its instants.
pub struct Timetable<'a> {
    when: &'a When,
    zone: TimeZone,
    cron: Option<croner::Cron>,
}

impl When {
    const EXPRESSION_BYTES_MAX: usize = 1024;

    pub fn timetable(&self) -> Result<Timetable<'_>, BadTimetable> {
        let start_of = |text: &str| text.chars().take(64).collect::<String>();
        let zone = ZONES.get(&self.zone).ok().filter(|zone| !zone.is_unknown());
        let zone = zone.ok_or_else(|| BadTimetable::Zone(start_of(&self.zone)))?;
        if self.start.zip(self.end).is_some_and(|(start, end)| end <= start) {
            return Err(BadTimetable::EndBeforeStart);
        }
        let cron = match &self.rule {
            Rule::Every(interval)
                if interval.is_zero() || interval.subsec_nanos() % 1_000_000 > 0 =>
            {
                return Err(BadTimetable::Interval);
            }
            Rule::Cron(text) if text.len() > Self::EXPRESSION_BYTES_MAX => {
                return Err(BadTimetable::Cron(
                    start_of(text),
                    format!("it is past the limit of {} bytes", Self::EXPRESSION_BYTES_MAX),
                ));
            }
            Rule::Cron(text) => {
                let parser =
                    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
                Some(
                    parser
                        .parse(text)
                        .map_err(|error| BadTimetable::Cron(start_of(text), error.to_string()))?,
                )
            }
            _ => None,
        };
        Ok(Timetable { when: self, zone, cron })
    }
}

impl Timetable<'_> {
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let When { rule, start, end, .. } = self.when;
        let time = start.map_or(time, |start| time.max(start - Duration::from_micros(1)));
        let next = match rule {
            Rule::Manual => None,
            Rule::At(at) => Some(*at).filter(|&at| at > time),
            Rule::Every(interval) => {
                let (origin, step) =
                    (start.unwrap_or_default().0, i64::try_from(interval.as_micros()).ok()?);
                let count = time.0.checked_sub(origin)?.div_euclid(step) + 1;
                count.checked_mul(step)?.checked_add(origin).map(Timestamp)
            }
            Rule::Cron(_) => self.next_of_cron(time.to_jiff()).map(Timestamp::from),
        };
        next.filter(|&next| next < end.unwrap_or(jiff::Timestamp::MAX.into()))
    }

    pub fn instants_after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_after(time), |&last| self.next_after(last))
    }

    /// The last `count` instants that are after `after` and not after `until`, oldest first. The
    /// search widens backwards, so a long outage costs no more than a short one.
    pub fn last(&self, count: usize, after: Timestamp, until: Timestamp) -> VecDeque<Timestamp> {
        let until = self.when.end.map_or(until, |end| end.min(until));
        let mut span = match self.when.rule {
            Rule::Every(interval) => interval,
            _ => Duration::from_mins(1),
        };
        loop {
            let from = after.max(until - span);
            let mut found: VecDeque<_> =
                self.instants_after(from).take_while(|&instant| instant <= until).collect();
            if found.len() >= count || from == after {
                return found.split_off(found.len().saturating_sub(count));
            }
            span = span.saturating_mul(2);
        }
    }

    pub fn local(&self, instant: Timestamp) -> jiff::ZonedDateTime {
        instant.to_jiff().to_zoned_datetime(self.zone.clone())
    }

    /// An expression with `*` or `/` in its time of day follows real time, and keeps its pace. A
    /// fixed time fires once a day: just after a gap, and in the first pass of a repeated hour.
    fn next_of_cron(&self, time: jiff::Timestamp) -> Option<jiff::Timestamp> {
        let cron = self.cron.as_ref()?;
        let whole =
            jiff::Timestamp::from_second(time.as_microsecond().div_euclid(1_000_000)).ok()?;
        if cron.determine_job_type() != JobType::FixedTime {
            // One stretch of constant offset at a time. The crate would try a gap second by second.
            let (mut from, mut is_included) = (whole, false);
            for _ in 0..TRANSITIONS_MAX {
                let offset = self.zone.to_offset(from);
                let local =
                    cron.find_next_occurrence(&offset.to_datetime(from), is_included).ok()?;
                let next = offset.to_timestamp(local).ok()?;
                match self.zone.following(from).next().map(|change| change.timestamp()) {
                    Some(change) if change <= next => (from, is_included) = (change, true),
                    _ => return Some(next),
                }
            }
            return None;
        }
        // The crate would drop a time whose gap ends on a day that the expression does not name.
        let mut local = self.zone.to_datetime(whole);
        loop {
            local = cron.find_next_occurrence(&local, false).ok()?;
            let readings = self.zone.to_ambiguous_timestamp(local);
            let next = match (readings.offset(), readings.earlier().ok()?) {
                (AmbiguousOffset::Gap { .. }, before) => {
                    self.zone.following(before).next()?.timestamp()
                }
                (_, first) => first,
            };
            if next > time {
                return Some(next);
            }
        }
    }
}
