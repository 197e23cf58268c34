//! What jobproof does and what it promises, with no I/O and no clock.
//!
//! A reviewer has to trust [`lifecycle`] and [`guarantees`]. The [`protocol`] is checked against
//! them, and the [`designs`] show that the checks can fail.

mod backoff;
#[cfg(feature = "evidence")]
pub mod designs;
pub mod guarantees;
pub mod lifecycle;
pub mod protocol;
#[cfg(feature = "evidence")]
pub mod toml_text;

pub use backoff::backoff;
