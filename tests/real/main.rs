//! Real nodes, real processes and real files, as a user has them.
#![cfg(target_os = "linux")]

mod api;
mod applications;
mod batches;
mod chaos;
mod commands;
mod executor_suite;
mod harness;
mod job_files;
mod logs;
mod processes;
mod safety;
mod schedules;
