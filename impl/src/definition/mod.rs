//! A job as people write it: in a job file, a template, or a request.

mod step;

use std::collections::BTreeMap;
use std::time::Duration;

use jobproof_model::lifecycle::{InvalidSpec, Name, Plan, Spec, Values};
use serde::{Deserialize, Serialize};
pub use step::{Count, StepDefinition};

use crate::command::{BadCommand, Command, Placement};
use crate::placeholders::{Filler, Unfilled, escape};

/// What a template shows in place of a value that may be a secret.
pub const HIDDEN: &str = "(hidden)";

/// A job with a `command`, `steps`, or an `input` for a handler; or one that a `template` completes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// A repeated key gives the first job.
    pub key: Option<String>,
    /// A label for people.
    pub name: Option<String>,
    /// A stored definition that gives whatever this one leaves out.
    pub template: Option<String>,
    /// Fills the placeholders. Without this or a template, `{{` means nothing.
    pub values: Option<BTreeMap<String, String>>,
    /// The program and its arguments. No shell reads them.
    pub command: Option<Vec<String>>,
    /// The folder that the command runs in.
    pub cwd: Option<String>,
    /// Where a relative or missing `cwd` starts from. The command line sends its own folder.
    pub base_dir: Option<String>,
    /// Variables that are added to the command's environment.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Where and in what the command runs, if its executor is for Kubernetes.
    #[serde(default, skip_serializing_if = "Placement::is_empty")]
    pub kubernetes: Placement,
    /// Text for a handler, in place of a command. It has no placeholders.
    pub input: Option<String>,
    /// What runs the job: `process` unless given. A job with an `input` has to name one.
    pub executor: Option<String>,
    /// Whose slots it takes. Unless given: `default`, `applications` for a driver, or its kind's.
    pub pool: Option<String>,
    /// How many more attempts may follow a failure: at most 1,000, and none by default.
    pub retries: Option<u32>,
    /// Whether a lost attempt is retried too. It gives one retry, unless `retries` is set.
    pub retry_lost: Option<bool>,
    /// The wait before the first retry: 1 s unless given. It doubles each time, up to an hour.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>, example = "1s"))]
    pub backoff: Option<Duration>,
    /// How long an attempt may take, counted from its launch. No limit unless given.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>, example = "2h"))]
    pub timeout: Option<Duration>,
    /// How long an execution gets to end by itself after it is told to stop: 10 s unless given.
    #[serde(default, with = "humantime_serde")]
    #[cfg_attr(feature = "http", schema(value_type = Option<String>, example = "10s"))]
    pub grace: Option<Duration>,
    /// Its command is a driver, which submits named jobs and can be run again to recover them.
    pub application: Option<bool>,
    /// True unless given.
    pub restartable: Option<bool>,
    /// Makes it a batch job, which runs these in order and has no `command` of its own.
    pub steps: Option<Vec<StepDefinition>>,
}

/// Why a definition gives no job.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadDefinition {
    /// Its fields do not fit together, for this reason.
    #[error("{0}")]
    Shape(&'static str),
    /// The step with this name has this fault.
    #[error("in the step {0:?}: {1}")]
    InStep(String, Box<Self>),
    /// Its command cannot be run.
    #[error(transparent)]
    Command(#[from] BadCommand),
    /// Its placeholders and its values do not match.
    #[error(transparent)]
    Unfilled(#[from] Unfilled),
    /// The spec that it gives breaks a rule or a limit.
    #[error(transparent)]
    Spec(#[from] InvalidSpec),
}

impl Definition {
    /// This definition, with whatever it leaves out taken from `base`.
    #[must_use]
    pub fn over(self, base: Self) -> Self {
        let merged = |under: BTreeMap<_, _>, over| under.into_iter().chain(over).collect();
        Self {
            key: self.key.or(base.key),
            name: self.name.or(base.name),
            template: self.template.or(base.template),
            values: match (base.values, self.values) {
                (Some(under), Some(over)) => Some(merged(under, over)),
                (under, over) => over.or(under),
            },
            command: self.command.or(base.command),
            cwd: self.cwd.or(base.cwd),
            base_dir: self.base_dir.or(base.base_dir),
            env: merged(base.env, self.env),
            kubernetes: self.kubernetes.over(base.kubernetes),
            input: self.input.or(base.input),
            executor: self.executor.or(base.executor),
            pool: self.pool.or(base.pool),
            retries: self.retries.or(base.retries),
            retry_lost: self.retry_lost.or(base.retry_lost),
            backoff: self.backoff.or(base.backoff),
            timeout: self.timeout.or(base.timeout),
            grace: self.grace.or(base.grace),
            restartable: self.restartable.or(base.restartable),
            steps: self.steps.or(base.steps),
            application: self.application.or(base.application),
        }
    }

    /// The job's key, if it has one, and its spec. Its template must have been laid under it.
    pub fn resolve(self) -> Result<(Option<Name>, Spec), BadDefinition> {
        self.resolve_leaving(&[])
    }

    /// What a schedule is to run. Each instant gives the job its key, and fills in its own values.
    pub fn resolve_for_schedule(mut self) -> Result<Spec, BadDefinition> {
        let mut values = self.values.get_or_insert_default().iter();
        if values.any(|(name, value)| {
            Plan::VALUES.contains(&name.as_str()) || value.contains("{{scheduled_")
        }) {
            return Err(BadDefinition::Shape(
                "a value can neither be nor hold a scheduled_ placeholder; write that in the job itself",
            ));
        }
        self.resolve_leaving(&Plan::VALUES).map(|(_, spec)| spec)
    }

    fn resolve_leaving(self, open: &[&str]) -> Result<(Option<Name>, Spec), BadDefinition> {
        let values = self.values();
        let themselves = open.iter().map(|&name| (name.into(), format!("{{{{{name}}}}}")));
        let all = values.clone().into_iter().chain(themselves).collect();
        let mut filler = Filler::new(&all);
        let (key, spec) = self.fill(&mut filler)?;
        filler.check_complete()?;
        filler.check_used(&values)?;
        let spec = Spec { values, ..spec };
        spec.check()?;
        Ok((key, spec))
    }

    /// Checks all that does not depend on the values, which come later.
    pub fn check_as_template(&self) -> Result<(), BadDefinition> {
        if self.template.is_some() {
            return Err(BadDefinition::Shape("a template cannot name another template"));
        }
        let values = self.values();
        let mut filler = Filler::new(&values);
        let mut open = self.clone();
        open.values.get_or_insert_default();
        let (_, spec) = open.fill(&mut filler)?;
        filler.check_used(&values)?;
        Ok(Spec { name: None, values, ..spec }.check()?)
    }

    /// The values of its variables, and the values that may fill them.
    pub fn secrets(&mut self) -> impl Iterator<Item = &mut String> {
        let of_steps = self.steps.iter_mut().flatten().map(|step| &mut step.env);
        of_steps.chain([&mut self.env]).chain(&mut self.values).flat_map(BTreeMap::values_mut)
    }

    fn has_placeholders(&self) -> bool {
        self.values.is_some() || self.template.is_some()
    }

    fn values(&self) -> Values {
        self.values.iter().flatten().map(|(name, value)| (name.into(), value.clone())).collect()
    }

    fn fill(mut self, filler: &mut Filler) -> Result<(Option<Name>, Spec), BadDefinition> {
        if self.secrets().any(|secret| secret == HIDDEN) {
            return Err(BadDefinition::Shape(
                "a value reads \"(hidden)\", as `template show` prints it; put the real one back",
            ));
        }
        let steps = self.steps.take().map(|steps| {
            steps.into_iter().map(|step| step.fill(&self, filler)).collect::<Result<Vec<_>, _>>()
        });
        if !self.has_placeholders() {
            let singles = [&mut self.key, &mut self.name, &mut self.cwd].into_iter().flatten();
            let texts =
                singles.chain(self.command.iter_mut().flatten()).chain(self.env.values_mut());
            texts.chain(self.kubernetes.texts()).for_each(|text| *text = escape(text));
        }
        let plain = match steps {
            Some(_) if self.command.is_some() || self.input.is_some() => {
                return Err(BadDefinition::Shape(
                    "a job has a `command` or `steps`, and this has both",
                ));
            }
            Some(steps) => Spec::batch(steps?),
            None => self.take_work(filler)?,
        };
        let plain = if self.application == Some(true) { plain.into_application() } else { plain };
        let mut label = |text: Option<String>| text.map(|text| filler.fill(&text)).transpose();
        let (key, name) = (label(self.key)?, label(self.name)?);
        let retry_lost = self.retry_lost.unwrap_or_default();
        let spec = Spec {
            name: name.map(Name::from),
            source: self.template.as_deref().map(Spec::template_source),
            pool: self.pool.map_or(plain.pool, Name::from),
            retries: self.retries.unwrap_or(retry_lost.into()),
            retry_lost,
            backoff: self.backoff.unwrap_or(plain.backoff),
            timeout: self.timeout,
            grace: self.grace.unwrap_or(plain.grace),
            restartable: self.restartable.unwrap_or(plain.restartable),
            ..plain
        };
        Ok((key.map(Name::from), spec))
    }

    /// A spec that says what to run, and has defaults for the rest.
    fn take_work(&mut self, filler: &mut Filler) -> Result<Spec, BadDefinition> {
        let (cwd, env) = (self.cwd.take(), std::mem::take(&mut self.env));
        let kubernetes = std::mem::take(&mut self.kubernetes);
        let fault = match (self.command.take(), self.input.take(), self.executor.as_deref()) {
            (Some(command), None, executor) => {
                // A job with a folder of its own is the same job from whichever folder it is sent.
                let is_absolute =
                    cwd.as_ref().is_some_and(|cwd| cwd.starts_with('/')) || !kubernetes.is_empty();
                let base_dir = self.base_dir.take().filter(|_| !is_absolute).map(Into::into);
                let command = Command { command, base_dir, cwd, env, kubernetes };
                let filled = command.fill(filler)?;
                if executor.is_none() {
                    filled.outside_kubernetes()?;
                }
                return Ok(command.to_spec(executor.unwrap_or(Command::DEFAULT_EXECUTOR)));
            }
            (None, Some(_), _) if cwd.is_some() || !env.is_empty() || !kubernetes.is_empty() => {
                "`cwd`, `env` and `kubernetes` are for a job with a `command`"
            }
            (None, Some(input), Some(executor)) => return Ok(Spec::new(executor, input)),
            (None, Some(_), None) => "a job with an `input` needs an `executor` to take it",
            (Some(_), Some(_), _) => "a job has a `command` or an `input`, and this has both",
            (None, None, _) => "there is no `command`",
        };
        Err(BadDefinition::Shape(fault))
    }
}

/// Checks the values that a restart lays over those of the last attempt.
pub(crate) fn check_overlay(
    spec: &Spec,
    mut values: Values,
    overlay: &Values,
) -> Result<(), BadDefinition> {
    let works = spec
        .steps
        .as_ref()
        .map_or(vec![spec], |steps| steps.iter().map(|step| &step.work).collect());
    let new: Values =
        overlay.clone().into_iter().filter(|(name, _)| !values.contains_key(name)).collect();
    values.extend(overlay.clone());
    jobproof_model::lifecycle::check_values(&values)?;
    let (mut filler, mut has_handler) = (Filler::new(&values), false);
    for work in works {
        match Command::of(work) {
            Ok(command) => drop(command.fill(&mut filler)?),
            Err(_) => has_handler = true,
        }
    }
    // A handler may read any value.
    if has_handler { Ok(()) } else { Ok(filler.check_used(&new)?) }
}

/// The parts in which two specs differ, by the names that a definition gives them.
pub fn differences(a: &Spec, b: &Spec) -> Vec<&'static str> {
    let work = match (Command::of(a), Command::of(b)) {
        (Ok(a), Ok(b)) => vec![
            ("command", a.command != b.command),
            ("cwd", (a.base_dir, a.cwd) != (b.base_dir, b.cwd)),
            ("env", a.env != b.env),
            ("kubernetes", a.kubernetes != b.kubernetes),
        ],
        _ => vec![("input", a.input != b.input)],
    };
    let rest = [
        ("name", a.name != b.name),
        ("template", a.source != b.source),
        ("values", a.values != b.values),
        ("executor", a.executor != b.executor),
        ("pool", a.pool != b.pool),
        ("retries", a.retries != b.retries),
        ("retry_lost", a.retry_lost != b.retry_lost),
        ("backoff", a.backoff != b.backoff),
        ("timeout", a.timeout != b.timeout),
        ("grace", a.grace != b.grace),
        ("restartable", a.restartable != b.restartable),
        ("application", a.is_application != b.is_application),
        ("steps", a.steps != b.steps),
    ];
    work.into_iter().chain(rest).filter_map(|(part, differs)| differs.then_some(part)).collect()
}
