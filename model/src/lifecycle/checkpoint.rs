//! The progress that an attempt has committed.
//!
//! Checkpoints lie beside the versioned part of a record. If each moved the version, a job that
//! commits quickly could make a stop lose its race again and again.

use serde::{Deserialize, Serialize};

use super::{Job, Status};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkpoint {
    pub attempt: u32,
    /// Counts the attempt's checkpoints from 1, so that a late one cannot replace a newer one.
    pub number: u64,
    /// Where the next attempt is to begin.
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
}

/// The items that one attempt of a chunk step has dealt with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counts {
    pub read: u64,
    pub written: u64,
    pub skipped: u64,
}

impl Checkpoint {
    pub const BYTES_MAX: usize = 64 << 10;

    /// Whether a program could be given this value in its environment.
    pub fn can_hold(value: &str) -> bool {
        value.len() <= Self::BYTES_MAX && !value.contains('\0')
    }
}

impl Job {
    /// The last that this attempt committed.
    pub fn checkpoint_of(&self, attempt: u32) -> Option<&Checkpoint> {
        self.checkpoints.iter().rfind(|checkpoint| checkpoint.attempt == attempt)
    }

    /// Where the latest attempt goes on from. A rerun after a success begins afresh.
    pub fn resume_point(&self) -> Option<&str> {
        let last = self.checkpoints.last()?;
        let mut since = self.attempts.iter().skip(last.attempt as usize - 1);
        last.value.as_deref().filter(|_| since.all(|attempt| attempt.status() != Status::Succeeded))
    }

    /// The checkpoints once `next` is committed. `None` unless it is its attempt's next.
    pub fn checkpoints_with(&self, next: &Checkpoint) -> Option<Vec<Checkpoint>> {
        let last = self.checkpoint_of(next.attempt).map_or(0, |last| last.number);
        let others = self.checkpoints.iter().filter(|other| other.attempt != next.attempt);
        let counts_only = others.map(|other| Checkpoint { value: None, ..*other });
        (next.number == last + 1).then(|| counts_only.chain([next.clone()]).collect())
    }
}
