//! Real nodes, real processes and real files, as a user has them.
#![cfg(target_os = "linux")]

mod api;
mod applications;
mod batch_system;
mod batches;
mod bench;
#[path = "../common/chaos.rs"]
mod chaos;
mod commands;
mod executor_suite;
mod formats;
#[path = "../common/harness.rs"]
mod harness;
mod histories;
#[path = "../common/history.rs"]
mod history;
mod job_files;
mod logs;
mod operations;
mod processes;
mod safety;
#[path = "../common/samples.rs"]
mod samples;
mod schedules;
mod sqlite_chaos;
mod why;
