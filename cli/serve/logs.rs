//! Where a node's own logs go, and in which form.

use std::io;

use anstream::{AutoStream, ColorChoice};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

#[derive(Clone, Copy, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Text,
    Json,
}

pub fn begin(format: Format) {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter.with_env_var("JOBPROOF_LOG").from_env_lossy())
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
}
