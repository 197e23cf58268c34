//! Where a node's own logs go, and in which form.

use std::io;

use anstream::{AutoStream, ColorChoice};
use tracing::Level;

use crate::output::Failure;

#[derive(Clone, Copy, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Text,
    Json,
}

pub fn begin(format: Format) -> Result<(), Failure> {
    let word = std::env::var("JOBPROOF_LOG").ok().filter(|word| !word.is_empty());
    let level = word.map_or(Ok(Level::INFO), |word| word.parse()).map_err(|_| {
        Failure::bad_input("JOBPROOF_LOG must be error, warn, info, debug or trace")
    })?;
    let logs = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(io::stderr)
        .with_target(false)
        // A closed standard error must not take the node down.
        .log_internal_errors(false);
    match format {
        Format::Text => {
            logs.with_ansi(AutoStream::choice(&io::stderr()) != ColorChoice::Never).init()
        }
        Format::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
