//! What a batch job adds to the records: its steps, how far it has come, and its children's places.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::format_smolstr;

use super::{InvalidSpec, JobId, Name, Reason, Spec, Status, check_name};

/// One step of a batch job. It runs as one child job, or as one for each partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step {
    pub name: Name,
    /// What each child runs. It gets the batch job's values.
    pub work: Spec,
    pub partitions: Option<u32>,
    /// Whether a restart runs the step again although it had completed.
    pub allow_rerun: bool,
    /// How many attempts of the batch job may start the step.
    pub start_limit: Option<u32>,
}

impl Step {
    const COUNT_MAX: usize = 1000;
    const CHILDREN_MAX: u64 = 100_000;
    /// Each child has its own copy of its input and its values.
    const COPIED_BYTES_MAX: u64 = 256 << 20;

    pub fn new(name: impl Into<Name>, work: Spec) -> Self {
        Self { name: name.into(), work, partitions: None, allow_rerun: false, start_limit: None }
    }

    #[must_use]
    pub fn partitioned(self, partitions: u32) -> Self {
        Self { partitions: Some(partitions), ..self }
    }

    pub fn children(&self) -> u32 {
        self.partitions.unwrap_or(1)
    }
}

pub(super) fn check_steps(steps: &[Step], values_bytes: usize) -> Result<(), InvalidSpec> {
    let total = |each: &dyn Fn(&Step) -> usize| -> u64 {
        steps.iter().map(|step| u64::from(step.children()) * each(step) as u64).sum()
    };
    let past = |what, limit| Err(InvalidSpec::BatchTooLarge { what, limit });
    if steps.is_empty() {
        return Err(InvalidSpec::NoSteps);
    } else if steps.len() > Step::COUNT_MAX {
        return past("steps", Step::COUNT_MAX as u64);
    } else if total(&|_| 1) > Step::CHILDREN_MAX {
        return past("steps and partitions", Step::CHILDREN_MAX);
    } else if total(&|step| step.work.input.len() + values_bytes) > Step::COPIED_BYTES_MAX {
        return past("bytes of input, counted once for each partition", Step::COPIED_BYTES_MAX);
    }
    for (index, step) in steps.iter().enumerate() {
        check_name("step", &step.name)?;
        step.work
            .check()
            .map_err(|error| InvalidSpec::InStep(step.name.clone(), Box::new(error)))?;
        let fault = match step {
            _ if steps[..index].iter().any(|earlier| earlier.name == step.name) => {
                "has the name of an earlier one"
            }
            Step { partitions: Some(0), .. } => "has zero partitions",
            Step { start_limit: Some(0), .. } => {
                "has a start limit of zero; leave it out to have none"
            }
            _ if step.work.steps.is_some() || step.work.is_application => "has children of its own",
            _ => continue,
        };
        return Err(InvalidSpec::BadStep { step: step.name.clone(), fault });
    }
    Ok(())
}

/// How far an attempt of a batch job has come. Every step before `step` has completed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cursor {
    pub step: u32,
    /// How many of the step's children this attempt has queued, or has found to need no run.
    pub enrolled: u32,
}

/// How the step, or the partition, ended that kept a batch job from succeeding.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepEnd {
    pub name: Name,
    pub partition: Option<u32>,
    pub status: Status,
    pub cause: Option<Reason>,
}

impl fmt::Display for StepEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.partition.iter().try_for_each(|index| write!(f, "partition {index} of "))?;
        let verb = if self.status == Status::Failed { "" } else { "was " };
        write!(f, "step {} {verb}{}", self.name, self.status)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// Where a child stands in its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub parent: JobId,
    /// From 0.
    pub step: u32,
    pub partition: Option<Partition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Partition {
    /// From 0.
    pub index: u32,
    pub of: u32,
}

impl Place {
    /// No user's key begins with this.
    pub const KEY_MARK: char = '~';

    pub fn key(self, step: &str) -> Name {
        match self.partition {
            Some(Partition { index, .. }) => {
                format_smolstr!("{}{}/{step}/{index}", Self::KEY_MARK, self.parent)
            }
            None => format_smolstr!("{}{}/{step}", Self::KEY_MARK, self.parent),
        }
    }
}
