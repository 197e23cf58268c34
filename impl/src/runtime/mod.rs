//! The thin tokio loop that performs a node's calls, and the handle that programs use.

mod builder;
mod event_loop;
mod manager;
mod store_thread;

pub use builder::Builder;
use jobproof_model::lifecycle::{InvalidSpec, Refusal};
pub use manager::Manager;

use crate::store::StoreError;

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
    /// The request may have taken effect. Sending it again is safe, if a submission has a key.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
    /// The request may have taken effect. Sending it to another node is safe in the same way.
    #[error("the node has shut down")]
    ShutDown,
    #[error("{0}")]
    Config(String),
}
