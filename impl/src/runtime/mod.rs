//! The thin tokio loop that performs a node's calls, and the handle that programs use.

mod builder;
mod catalogue;
mod event_loop;
mod historian;
pub(crate) mod kept;
mod log_copier;
mod manager;
mod metrics;
pub(crate) mod overview;
mod schedules;
mod store_threads;
mod vitals;

pub use builder::Builder;
pub use catalogue::{LogRead, NodeInfo};
pub use manager::Manager;
pub use metrics::Stall;
pub use vitals::Vitals;
