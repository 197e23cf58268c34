//! A job, as flags and a job file give it.

use std::path::PathBuf;
use std::time::Duration;

use jobproof_manager::command::Placement;
use jobproof_manager::definition::{BadDefinition, Definition};

use crate::output::Failure;
use crate::{toml_file, values};

#[derive(clap::Args, Default, PartialEq)]
pub struct JobFlags {
    /// A job file, in TOML. Flags are laid over it
    #[arg(long, value_name = "JOB.toml")]
    file: Option<PathBuf>,
    /// Fill the placeholder {{NAME}}
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair::<String>)]
    set: Vec<(String, String)>,
    /// A repeated key gives the first job, or is refused if the job differs
    #[arg(long)]
    key: Option<String>,
    /// A label for people
    #[arg(long = "name", id = "job_name", value_name = "NAME")]
    name: Option<String>,
    /// The pool whose slots it takes [default: default]
    #[arg(long)]
    pool: Option<String>,
    /// How many more attempts may follow a failure [default: 0]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Retry a lost attempt too, although it may have done its work
    #[arg(long)]
    retry_lost: bool,
    /// The command is a driver: inside it, `run --name N` submits job N once, however often it runs
    #[arg(long)]
    application: bool,
    /// The wait before the first retry, which then doubles [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    backoff: Option<Duration>,
    /// End an attempt that takes longer
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// The time from SIGTERM to SIGKILL [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    grace: Option<Duration>,
    /// The folder to run in [default: the current one]
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Add a variable to the node's environment
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair::<String>)]
    env: Vec<(String, String)>,
    /// An executor from a node's config file [default: process]
    #[arg(long, value_name = "NAME")]
    executor: Option<String>,
    /// The container image, for an executor on Kubernetes
    #[arg(long)]
    image: Option<String>,
    /// The Kubernetes namespace [default: the executor's first]
    #[arg(long)]
    namespace: Option<String>,
    /// What the container requests and is limited to, as in cpu=500m or memory=1Gi
    #[arg(long = "resource", value_name = "NAME=QUANTITY", value_parser = values::pair::<String>)]
    resources: Vec<(String, String)>,
    /// Text for a kind that a library's node has registered, in place of a command. It needs --executor
    #[arg(long)]
    input: Option<String>,
    #[arg(hide = true)]
    stray: Vec<String>,
    /// The program and its arguments. No shell reads them
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl JobFlags {
    /// The job to submit from the current folder.
    pub fn job(self, template: Option<String>) -> Result<Definition, Failure> {
        self.in_current_folder(template, |job| job.resolve().map(drop))
    }

    /// `None` if nothing at all is said of a job.
    pub fn for_schedule(self, template: Option<String>) -> Result<Option<Definition>, Failure> {
        if self.key.is_some() {
            return Err(Failure::bad_input("each instant gives its job a key, so leave --key out"));
        }
        if self != Self::default()
            && self.file.is_none()
            && self.command.is_empty()
            && self.input.is_none()
            && template.is_none()
        {
            return Err(Failure::bad_input(
                "a schedule's job is given whole; add its command after --, or --file",
            ));
        }
        let is_given = self != Self::default() || template.is_some();
        is_given
            .then(|| self.in_current_folder(template, |job| job.resolve_for_schedule().map(drop)))
            .transpose()
    }

    pub fn nothing_to_run() -> Failure {
        Failure::bad_input("there is nothing to run; give a command after --, or --file")
    }

    fn in_current_folder(
        self,
        template: Option<String>,
        check: fn(Definition) -> Result<(), BadDefinition>,
    ) -> Result<Definition, Failure> {
        let folder = std::env::current_dir().map_err(|error| {
            Failure::bad_input(format!("cannot tell the current folder: {error}"))
        })?;
        let base_dir = folder
            .into_string()
            .map_err(|_| Failure::bad_input("the current folder's name is not Unicode"))?;
        let outer = Definition { template, base_dir: Some(base_dir), ..Definition::default() };
        self.checked(outer, |job| match job.template {
            Some(_) => Ok(()),
            None => check(job.clone()),
        })
    }

    pub fn template(self) -> Result<Definition, Failure> {
        self.checked(Definition::default(), Definition::check_as_template)
    }

    /// The node checks it too, but cannot name the file.
    fn checked(
        self,
        outer: Definition,
        check: impl Fn(&Definition) -> Result<(), BadDefinition>,
    ) -> Result<Definition, Failure> {
        if let Some(word) = self.stray.first() {
            return Err(Failure::bad_input(format!(
                "unexpected {word:?}; a command comes after --, and a job file after --file"
            )));
        }
        let from_file = self.file.as_deref().map(toml_file::read::<Definition>).transpose()?;
        let has_placeholders = from_file.is_some() || !self.set.is_empty();
        let flags = Definition {
            key: self.key,
            name: self.name,
            values: has_placeholders.then(|| self.set.into_iter().collect()),
            command: Some(self.command).filter(|command| !command.is_empty()),
            input: self.input,
            cwd: self.cwd,
            env: self.env.into_iter().collect(),
            kubernetes: Placement {
                image: self.image,
                namespace: self.namespace,
                resources: self.resources.into_iter().collect(),
                spark: None,
            },
            executor: self.executor,
            pool: self.pool,
            retries: self.retries,
            retry_lost: self.retry_lost.then_some(true),
            application: self.application.then_some(true),
            backoff: self.backoff,
            timeout: self.timeout,
            grace: self.grace,
            template: outer.template,
            ..Definition::default()
        };
        if from_file.is_none()
            && flags.command.is_none()
            && flags.input.is_none()
            && flags.template.is_none()
        {
            return Err(Self::nothing_to_run());
        }
        let mut definition = flags.over(from_file.unwrap_or_default());
        definition.base_dir = definition.base_dir.or(outer.base_dir);
        check(&definition).map_err(|error| match &self.file {
            Some(path) => Failure::bad_input(format!("{}: {error}", path.display())),
            None => Failure::bad_input(error),
        })?;
        Ok(definition)
    }
}
