//! The input of a job that runs a program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jobproof_model::lifecycle::{Name, Spec, Values};
use serde::{Deserialize, Serialize};

use crate::placeholders::{Filler, Unfilled, escape};

/// A program with its arguments. No shell reads them.
///
/// The arguments, `cwd` and the values of `env` may hold [placeholders](crate::placeholders),
/// which each attempt fills from its own values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// The program first, and then its arguments.
    pub command: Vec<String>,
    /// Where a relative or missing `cwd` starts from. Without it, from the node's own folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_dir: Option<PathBuf>,
    /// The folder to run in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Added to the node's environment.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Unless this is empty, the job needs an executor for Kubernetes.
    #[serde(default, skip_serializing_if = "Placement::is_empty")]
    pub kubernetes: Placement,
}

/// Where and in what a command runs on Kubernetes. What it leaves out is up to the executor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Placement {
    /// The container image. The executor's unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// One of those that the executor allows: its first unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Quantities such as `cpu = "500m"`. Each is both the request and the limit.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, String>,
    /// Fields of a SparkApplication's `spec`. They have no placeholders.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "http", schema(value_type = Option<Object>))]
    pub spark: Option<serde_json::Map<String, serde_json::Value>>,
}

impl Placement {
    /// Whether it leaves everything up to the executor.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// This placement, with whatever it leaves out taken from `base`.
    #[must_use]
    pub fn over(self, base: Self) -> Self {
        Self {
            image: self.image.or(base.image),
            namespace: self.namespace.or(base.namespace),
            resources: base.resources.into_iter().chain(self.resources).collect(),
            spark: self.spark.or(base.spark),
        }
    }

    /// Those that may hold placeholders.
    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.image.iter_mut().chain(&mut self.namespace).chain(self.resources.values_mut())
    }
}

/// Why a command cannot be run. It never quotes an environment value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCommand {
    /// The input is not the JSON of a [`Command`].
    #[error("the job's input is not a command")]
    Unreadable,
    /// It names no program.
    #[error("the command is empty")]
    Empty,
    /// A word, the folder or a variable's value holds a NUL character.
    #[error("the command holds a NUL character, which no program can be given")]
    Nul,
    /// This variable's name is empty, or holds `=` or NUL.
    #[error("{0:?} cannot be the name of an environment variable")]
    EnvName(String),
    /// The value of the variable with this name has a malformed placeholder.
    #[error(
        "the environment variable {0} has a malformed placeholder; write \\{{{{ for a literal {{{{"
    )]
    EnvPlaceholder(String),
    /// It has a [`Placement`], and its executor is not for Kubernetes.
    #[error("an image, a namespace or resources need an executor for Kubernetes; name one")]
    NeedsKubernetes,
    /// Its placeholders cannot be filled.
    #[error(transparent)]
    Unfilled(#[from] Unfilled),
}

impl Command {
    /// The executor that `jobproof serve` always has.
    pub const DEFAULT_EXECUTOR: &str = "process";

    /// A command in which `{{` means nothing.
    pub fn literal(command: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let command = command.into_iter().map(|word| escape(word.as_ref())).collect();
        Self { command, ..Self::default() }
    }

    /// A job that runs this command.
    ///
    /// # Panics
    /// If `base_dir` is not Unicode.
    pub fn to_spec(&self, executor: impl Into<Name>) -> Spec {
        Spec::new(executor, serde_json::to_string(self).expect("the folder's name is Unicode"))
    }

    /// Reads a job's input, leaving its placeholders unfilled.
    pub fn of(spec: &Spec) -> Result<Self, BadCommand> {
        serde_json::from_str(&spec.input).map_err(|_| BadCommand::Unreadable)
    }

    /// What an attempt with these values really runs.
    pub fn filled(&self, values: &Values) -> Result<Self, BadCommand> {
        let mut filler = Filler::new(values);
        let filled = self.fill(&mut filler)?;
        filler.check_complete()?;
        if filled.command[0].is_empty() { Err(BadCommand::Empty) } else { Ok(filled) }
    }

    pub(crate) fn fill(&self, filler: &mut Filler) -> Result<Self, BadCommand> {
        let mut env = BTreeMap::new();
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(BadCommand::EnvName(name.clone()));
            }
            let value = filler.fill(value).map_err(|unfilled| match unfilled {
                Unfilled::Malformed(_) => BadCommand::EnvPlaceholder(name.clone()),
                other => other.into(),
            })?;
            env.insert(name.clone(), value);
        }
        let command: Vec<String> =
            self.command.iter().map(|word| filler.fill(word)).collect::<Result<_, _>>()?;
        let cwd = self.cwd.as_deref().map(|cwd| filler.fill(cwd)).transpose()?;
        let mut kubernetes = self.kubernetes.clone();
        for text in kubernetes.texts() {
            *text = filler.fill(text)?;
        }
        if command.is_empty() {
            Err(BadCommand::Empty)
        } else if command.iter().chain(&cwd).chain(env.values()).any(|text| text.contains('\0')) {
            Err(BadCommand::Nul)
        } else {
            Ok(Self { command, base_dir: self.base_dir.clone(), cwd, env, kubernetes })
        }
    }

    /// A job that asks for an image must not run bare on a host.
    pub fn outside_kubernetes(self) -> Result<Self, BadCommand> {
        if self.kubernetes.is_empty() { Ok(self) } else { Err(BadCommand::NeedsKubernetes) }
    }

    /// The folder that a filled command runs in, unless that is the node's own.
    pub fn folder(&self) -> Option<PathBuf> {
        match (&self.base_dir, &self.cwd) {
            (base, Some(cwd)) => Some(base.as_deref().unwrap_or(Path::new("")).join(cwd)),
            (base, None) => base.clone(),
        }
    }
}
