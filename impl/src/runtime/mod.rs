//! The thin tokio loop that performs a node's calls, and the handle that programs use.

mod builder;
mod catalogue;
mod event_loop;
mod historian;
mod link;
mod log_copier;
mod manager;
mod metrics;
pub(crate) mod overview;
mod schedules;
mod store_threads;
mod vitals;

pub use builder::Builder;
pub use catalogue::{LogRead, NodeInfo, Offer};
use jobproof_model::lifecycle::{InvalidSpec, Refusal};
pub(crate) use link::Link;
pub use manager::Manager;
pub use metrics::Stall;
pub use vitals::Vitals;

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
    #[error("{0}")]
    Config(String),
}
