//! A job manager that never submits a job twice and never loses a stop.
//!
//! Start at [`Manager`]. It runs a [`node::Node`] on tokio, against one [`store::Store`] and any
//! number of [`executor::Executor`]s. Managers that share a store share its jobs.
//!
//! ```
//! use jobproof_manager::{Manager, Spec, Status, store::MemoryStore};
//!
//! # #[tokio::main] async fn main() -> Result<(), jobproof_manager::Error> {
//! let manager = Manager::builder(MemoryStore::default())
//!     .handler("greet", async |job| {
//!         println!("Hello, {}", job.input());
//!         Ok(())
//!     })
//!     .start()
//!     .await?;
//! let job = manager.submit_with_key("greet-ada", Spec::new("greet", "Ada")).await?;
//! assert_eq!(manager.wait(job.id).await?.status(), Status::Succeeded);
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

pub mod chunk;
pub mod command;
pub mod credential;
pub mod definition;
mod error;
pub mod executor;
#[cfg(feature = "http")]
pub mod http;
mod kind;
mod link;
pub mod log;
pub mod node;
pub mod placeholders;
mod runtime;
pub mod store;

pub use error::Error;
pub use executor::context::{JobContext, Stopped};
pub use executor::handler::HandlerResult;
pub use jobproof_model::lifecycle::{
    self, AttemptId, Job, JobId, Plan, Refusal, Rule, Spec, Status, Step, StopResult, Timestamp,
    Values,
};
pub use kind::Kind;
pub use node::Offer;
pub use runtime::{Builder, LogRead, Manager, NodeInfo, Stall, Vitals};

/// This machine's clock. Simulated code never calls it.
fn wall_clock() -> Timestamp {
    Timestamp::default() + std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// An error's words, followed by those of each cause that they leave out.
#[cfg(any(feature = "kubernetes", feature = "postgres"))]
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes =
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |words, cause| {
        if words.contains(&cause) { words } else { format!("{words}: {cause}") }
    })
}
