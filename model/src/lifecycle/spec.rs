//! What a user asks to run, and the kinds of executor that can run it.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use super::batch::check_steps;
use super::{BadTimetable, Checkpoint, Name, Place, Plan, Step};

/// Named parameters of a job. An executor may fill placeholders from them.
pub type Values = BTreeMap<Name, String>;

/// What to run, where, and what to do when it goes wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    /// A label for people. It need not be unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    /// What the job was made from, such as a template or a schedule. Jobs can be listed by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
    pub executor: Name,
    pub pool: Name,
    /// Passed to the executor as it is.
    pub input: String,
    /// Those of the first attempt. A restart may lay others over them.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// How many more attempts may follow a failure. A restart renews them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retries: u32,
    /// Whether a lost attempt is retried too, although it may have done its work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retry_lost: bool,
    /// The wait before the first retry. It doubles with each further one, up to an hour.
    #[serde(default = "seconds::<1>", skip_serializing_if = "is_seconds::<1>")]
    pub backoff: Duration,
    /// How long an attempt may take, counted from its launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// How long an execution gets to end by itself after it is told to stop.
    #[serde(default = "seconds::<10>", skip_serializing_if = "is_seconds::<10>")]
    pub grace: Duration,
    #[serde(default = "yes", skip_serializing_if = "is_yes")]
    pub restartable: bool,
    /// A batch job runs these in order, and has no execution of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Step>>,
    /// Its execution is a driver, which submits named jobs and can be run again to recover them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_application: bool,
    /// Only a parent gives a job one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

/// The checker hashes a spec with every copy of a record. Within one of its worlds, the name is
/// enough to tell any two specs apart that a key does not.
impl Hash for Spec {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

// A stored spec leaves out these usual values, so they are part of the store's format.
fn seconds<const COUNT: u64>() -> Duration {
    Duration::from_secs(COUNT)
}

fn is_seconds<const COUNT: u64>(value: &Duration) -> bool {
    *value == seconds::<COUNT>()
}

fn is_zero(value: &u32) -> bool {
    *value == 0
}

fn yes() -> bool {
    true
}

fn is_yes(value: &bool) -> bool {
    *value
}

impl Spec {
    pub const DEFAULT_POOL: &str = "default";
    /// Drivers have a pool of their own, or they could fill the slots that their jobs wait for.
    pub const APPLICATION_POOL: &str = "applications";
    /// How often a driver that was killed or lost runs again, until a restart.
    pub const FAILOVERS_MAX: usize = 3;
    pub const INPUT_BYTES_MAX: usize = 1 << 20;
    pub const RETRIES_MAX: u32 = 1000;

    /// A job for the named executor or handler: in the default pool, with no retries and no
    /// timeout.
    pub fn new(executor: impl Into<Name>, input: impl Into<String>) -> Self {
        Self {
            name: None,
            source: None,
            executor: executor.into(),
            pool: Name::new_inline(Self::DEFAULT_POOL),
            input: input.into(),
            values: Values::new(),
            retries: 0,
            retry_lost: false,
            backoff: Duration::from_secs(1),
            timeout: None,
            grace: Duration::from_secs(10),
            restartable: true,
            steps: None,
            is_application: false,
            place: None,
        }
    }

    /// A batch job. Its retries and its timeout are for the whole; each step has its own too.
    pub fn batch(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: Some(steps.into_iter().collect()), ..Self::new("steps", "") }
    }

    /// Makes this job the driver of an application.
    #[must_use]
    pub fn into_application(self) -> Self {
        Self { is_application: true, pool: Self::APPLICATION_POOL.into(), ..self }
    }

    /// The [`Spec::source`] of the jobs that are made from this template.
    pub fn template_source(template: &str) -> Name {
        Name::from_iter([TEMPLATE_SOURCE, template])
    }

    /// The template that the job was made from.
    pub fn template(&self) -> Option<&str> {
        self.source.as_ref()?.strip_prefix(TEMPLATE_SOURCE)
    }

    /// Its own, and those of its steps.
    pub fn input_bytes(&self) -> usize {
        self.input.len()
            + self.steps.iter().flatten().map(|step| step.work.input.len()).sum::<usize>()
    }

    /// Refuses a spec that is past a limit, or that could not mean what its author wants.
    pub fn check(&self) -> Result<(), InvalidSpec> {
        check_name("executor", &self.executor)?;
        check_name("pool", &self.pool)?;
        self.name.iter().try_for_each(|name| check_text("name", name))?;
        self.source.iter().try_for_each(|source| check_text("source", source))?;
        check_values(&self.values)?;
        self.steps.iter().try_for_each(|steps| check_steps(steps, size_of_values(&self.values)))?;
        if self.input_bytes() > Self::INPUT_BYTES_MAX {
            Err(InvalidSpec::InputTooLarge(self.input_bytes()))
        } else if self.retries > Self::RETRIES_MAX {
            Err(InvalidSpec::TooManyRetries(self.retries))
        } else if self.retry_lost && self.retries == 0 {
            Err(InvalidSpec::RetryLostWithoutRetries)
        } else if self.timeout == Some(Duration::ZERO) {
            Err(InvalidSpec::ZeroTimeout)
        } else if self.place.is_some() {
            Err(InvalidSpec::Placed)
        } else if self.is_application && self.steps.is_some() {
            Err(InvalidSpec::Nested)
        } else {
            Ok(())
        }
    }
}

const TEMPLATE_SOURCE: &str = "template:";
const NAME_BYTES_MAX: usize = 64;
const TEXT_BYTES_MAX: usize = 256;
const VALUES_BYTES_MAX: usize = 64 << 10;

/// Checks the name of something that is configured, such as a pool or an executor. It is safe as
/// the name of a file.
pub fn check_name(field: &'static str, name: &str) -> Result<(), InvalidSpec> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let begins_well = !name.starts_with(['.', '-']);
    if (1..=NAME_BYTES_MAX).contains(&name.len()) && name.bytes().all(is_allowed) && begins_well {
        Ok(())
    } else {
        Err(InvalidSpec::BadName { field, start: name.chars().take(NAME_BYTES_MAX).collect() })
    }
}

pub fn check_values(values: &Values) -> Result<(), InvalidSpec> {
    values.keys().try_for_each(|name| check_name("name of a value", name))?;
    match size_of_values(values) {
        bytes if bytes > VALUES_BYTES_MAX => Err(InvalidSpec::ValuesTooLarge(bytes)),
        _ => Ok(()),
    }
}

fn size_of_values(values: &Values) -> usize {
    values.iter().map(|(name, value)| name.len() + value.len()).sum()
}

/// Checks the key that makes a submission safe to repeat.
pub fn check_key(key: &str) -> Result<(), InvalidSpec> {
    if key.starts_with(Place::KEY_MARK) {
        Err(InvalidSpec::ReservedKey)
    } else {
        check_text("key", key)
    }
}

fn check_text(field: &'static str, text: &str) -> Result<(), InvalidSpec> {
    if (1..=TEXT_BYTES_MAX).contains(&text.len()) && !text.contains(char::is_control) {
        Ok(())
    } else {
        Err(InvalidSpec::BadText { field, start: text.chars().take(NAME_BYTES_MAX).collect() })
    }
}

/// Why a spec, a key or a name cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSpec {
    #[error(
        "the {field} {start:?} must be 1 to {NAME_BYTES_MAX} letters, digits, '-', '_' or '.', and not begin with '-' or '.'"
    )]
    BadName { field: &'static str, start: String },
    #[error("the {field} {start:?} must be 1 to {TEXT_BYTES_MAX} bytes, with no control character")]
    BadText { field: &'static str, start: String },
    #[error("the input has {0} bytes, and the limit is {max}", max = Spec::INPUT_BYTES_MAX)]
    InputTooLarge(usize),
    #[error("the values have {0} bytes, and the limit is {VALUES_BYTES_MAX}")]
    ValuesTooLarge(usize),
    #[error("{0} retries were asked for, and the limit is {max}", max = Spec::RETRIES_MAX)]
    TooManyRetries(u32),
    #[error("retrying a lost attempt takes a retry, and the job has none; give it retries")]
    RetryLostWithoutRetries,
    #[error("the timeout is zero; leave it out to have none")]
    ZeroTimeout,
    #[error("a key cannot begin with '{}', which marks those that jobproof makes", Place::KEY_MARK)]
    ReservedKey,
    #[error("the spec has a place in a parent, which only that parent can give")]
    Placed,
    #[error("an application has no steps, and its jobs can be neither applications nor batch jobs")]
    Nested,
    #[error("the job has no steps")]
    NoSteps,
    #[error("in the step {0}: {1}")]
    InStep(Name, Box<Self>),
    #[error("the step {step} {fault}")]
    BadStep { step: Name, fault: &'static str },
    #[error("the job is past the limit of {limit} {what}")]
    BatchTooLarge { what: &'static str, limit: u64 },
    #[error("a checkpoint has at most {} bytes, and no NUL character", Checkpoint::BYTES_MAX)]
    BadCheckpoint,
    #[error(transparent)]
    Timetable(#[from] BadTimetable),
    #[error("the bound on missed instants must be 1 to {}", Plan::MISSED_MAX)]
    MissedBound,
    #[error("{0}")]
    Backfill(&'static str),
}

/// What an executor can do, which decides what can be guaranteed.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    strum::IntoStaticStr
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum ExecutorKind {
    /// Prepares an execution that is inert until started.
    Held,
    /// Has a one-shot submit, and can look an attempt up.
    Findable,
    /// Has a one-shot submit, and cannot look anything up.
    Blind,
    /// Runs inside the node: prepared like `Held`, but dies with the node.
    Local,
}

impl ExecutorKind {
    pub fn is_one_shot(self) -> bool {
        matches!(self, Self::Findable | Self::Blind)
    }
}

/// Where an attempt's start and finish come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timing {
    /// The executor reports them, so an ended attempt with no start never ran.
    #[default]
    Reported,
    /// They are those of the polls, so an ended attempt with no start may have run between two.
    Polled,
}

impl Timing {
    pub fn is_reported(&self) -> bool {
        *self == Self::Reported
    }
}
