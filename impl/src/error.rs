//! The errors of the library.

use jobproof_model::lifecycle::{InvalidSpec, Refusal};

use crate::definition::BadDefinition;
use crate::store::{StoreError, TemplateRefusal};

/// Why a request has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing was changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing was changed.
    #[error(transparent)]
    Invalid(#[from] InvalidSpec),
    /// Nothing was changed.
    #[error(transparent)]
    Definition(#[from] BadDefinition),
    /// Nothing was changed.
    #[error(transparent)]
    Template(#[from] TemplateRefusal),
    /// The request may have taken effect. Sending it again is safe, if a submission has a key.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
    /// The request may have taken effect. Sending it to another node is safe in the same way.
    #[error("the node has shut down")]
    ShutDown,
    /// The node could not start as it was set up, for this reason.
    #[error("{0}")]
    Config(String),
}
