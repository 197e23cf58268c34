//! The JSON API, its client, and the web page. `GET /openapi.json` describes it.

mod auth;
mod client;
mod directory;
mod error;
mod extract;
mod jobs;
mod operations;
mod page;
mod pass;
mod schedules;
mod server;
mod templates;
mod timeline;
mod why;
pub mod wire;

pub use client::{Client, ClientError, Endpoint};
pub use error::{ApiError, Code};
pub use server::{Api, Tls};

type Answer<T> = Result<axum::Json<T>, ApiError>;

/// A request's body. The spec in it has a lower limit, but JSON may have escaped some of it.
pub const BODY_BYTES_MAX: usize = 4 << 20;

/// The header that gives a submission its key, if its definition has none.
const IDEMPOTENCY_KEY: &str = "idempotency-key";
