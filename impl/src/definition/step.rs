//! A step as people write it.

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_model::lifecycle::Step;
use serde::{Deserialize, Serialize};

use super::{BadDefinition, Definition};
use crate::command::Placement;
use crate::placeholders::Filler;

/// It takes its `cwd`, `env`, `kubernetes`, `executor`, `pool`, `backoff` and `grace` from the job,
/// unless it has its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct StepDefinition {
    /// Tells it from the job's other steps.
    pub name: String,
    /// The program and its arguments. No shell reads them.
    pub command: Option<Vec<String>>,
    /// Text for a handler, in place of a command. It has no placeholders.
    pub input: Option<String>,
    /// Splits the step into this many jobs, which may run at the same time.
    pub partitions: Option<Count>,
    /// Whether a restart runs the step again although it had completed.
    #[serde(default)]
    pub allow_rerun: bool,
    /// How many attempts of the job may start the step.
    pub start_limit: Option<u32>,
    /// The folder that the command runs in.
    pub cwd: Option<String>,
    /// Variables for the command, laid over the job's.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Laid over the job's, unless the step names a different executor.
    #[serde(default, skip_serializing_if = "Placement::is_empty")]
    pub kubernetes: Placement,
    /// What runs the step: the job's unless given.
    pub executor: Option<String>,
    /// Whose slots the step takes: the job's unless given.
    pub pool: Option<String>,
    /// For each partition.
    pub retries: Option<u32>,
    /// Whether a lost attempt is retried too. It gives one retry, unless `retries` is set.
    pub retry_lost: Option<bool>,
    /// The wait before the first retry: the job's unless given.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>))]
    pub backoff: Option<Duration>,
    /// For each attempt of each partition, counted from its launch. No limit unless given.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>))]
    pub timeout: Option<Duration>,
    /// How long an execution gets to end after it is told to stop: the job's unless given.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>))]
    pub grace: Option<Duration>,
}

/// A number, or a placeholder that is filled once, when the job is submitted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[serde(untagged, expecting = "expected a number from 1 up, or a placeholder")]
pub enum Count {
    /// From 1 up.
    Number(u32),
    /// Text such as `{{shards}}`, which has to fill to a number.
    Placeholder(String),
}

impl StepDefinition {
    pub(super) fn fill(self, job: &Definition, filler: &mut Filler) -> Result<Step, BadDefinition> {
        let in_step =
            |error| BadDefinition::InStep(self.name.chars().take(64).collect(), Box::new(error));
        let partitions = match self.partitions {
            Some(Count::Placeholder(text)) => {
                match filler.fill(&text).map_err(|e| in_step(e.into()))?.trim().parse() {
                    Ok(number) => Some(number),
                    // The missing values are reported together, later.
                    Err(_) if filler.check_complete().is_err() => Some(1),
                    Err(_) => {
                        return Err(in_step(BadDefinition::Shape("`partitions` is not a number")));
                    }
                }
            }
            Some(Count::Number(number)) => Some(number),
            None => None,
        };
        let is_command = self.command.is_some();
        let takes_placement =
            is_command && (self.executor.is_none() || self.executor == job.executor);
        let own = Definition {
            command: self.command,
            input: self.input,
            cwd: self.cwd,
            env: self.env,
            kubernetes: self.kubernetes,
            executor: self.executor,
            pool: self.pool,
            retries: self.retries,
            retry_lost: self.retry_lost,
            backoff: self.backoff,
            timeout: self.timeout,
            grace: self.grace,
            ..Definition::default()
        };
        let inherited = Definition {
            values: job.has_placeholders().then(BTreeMap::new),
            cwd: job.cwd.clone().filter(|_| is_command),
            base_dir: job.base_dir.clone(),
            env: if is_command { job.env.clone() } else { BTreeMap::new() },
            kubernetes: if takes_placement { job.kubernetes.clone() } else { Placement::default() },
            executor: job.executor.clone(),
            pool: job.pool.clone(),
            backoff: job.backoff,
            grace: job.grace,
            ..Definition::default()
        };
        let (_, work) = own.over(inherited).fill(filler).map_err(in_step)?;
        Ok(Step {
            name: self.name.into(),
            work,
            partitions,
            allow_rerun: self.allow_rerun,
            start_limit: self.start_limit,
        })
    }
}
