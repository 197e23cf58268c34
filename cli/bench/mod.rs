//! `jobproof bench`: times real nodes, through the public API, on tables of its own.

pub mod client;
mod rig;
mod scratch;
mod slowed;
mod tally;
mod workloads;

use std::time::Duration;

use bytesize::ByteSize;
use clap::{ValueEnum, value_parser};
use jobproof_manager::Spec;
use rig::Rig;
use scratch::Scratch;
use serde::Serialize;

use crate::output::{Exit, Failure, Output, count};
use crate::signals::termination;
use crate::store_name::StoreName;
use crate::values;

#[derive(clap::Args)]
pub struct Arguments {
    workload: Workload,
    /// Work beside this SQLite file, or in this PostgreSQL database. What is there is left alone
    /// [default: SQLite in the current folder]
    #[arg(long, value_name = "PATH|URL")]
    store: Option<StoreName>,
    /// [default: 100000 for bulk, 10000 for single, 200 for start and stop, 500 for process]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000_000))]
    jobs: Option<u32>,
    /// How many clients submit at once, in `single`
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u32).range(1..=10_000))]
    clients: u32,
    /// How clients reach the store
    #[arg(long, default_value = "library")]
    via: Via,
    /// How many nodes run the jobs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=16))]
    nodes: u32,
    /// Of each node [default: 8 for process, every job for stop, and otherwise 4096]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// The size of each job's input
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = payload)]
    payload: usize,
    /// First run this many jobs to their end, untimed
    #[arg(long, value_name = "N", default_value_t = 0)]
    history: u32,
    /// Delete jobs this long after their end [default: keep them all]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    retain: Option<Duration>,
    /// Add this to every commit, as a slow disk or a distant database would
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = values::duration)]
    commit_delay: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Workload {
    /// Jobs that do nothing are submitted in batches, and then worked
    Bulk,
    /// Each client submits one job at a time, and waits until it is durable
    Single,
    /// On an idle node, from a submission until its handler starts
    Start,
    /// From a stop in another process until the handler notices
    Stop,
    /// Runs of `true`, each under a supervisor
    Process,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Via {
    /// Through a node of their own, which runs no jobs; on SQLite, through the one that does
    Library,
    /// Through the API of a node that runs jobs
    Http,
}

impl Arguments {
    fn jobs(&self) -> u32 {
        self.jobs.unwrap_or(match self.workload {
            Workload::Bulk => 100_000,
            Workload::Single => 10_000,
            Workload::Start | Workload::Stop => 200,
            Workload::Process => 500,
        })
    }

    fn slots(&self) -> u32 {
        self.slots.unwrap_or(match self.workload {
            Workload::Process => 8,
            Workload::Stop => self.jobs(),
            _ => 4096,
        })
    }
}

fn payload(text: &str) -> Result<usize, String> {
    let ByteSize(bytes) = text.parse()?;
    let bytes = usize::try_from(bytes).ok().filter(|&bytes| bytes <= Spec::INPUT_BYTES_MAX);
    bytes.ok_or_else(|| format!("the limit is {} bytes", Spec::INPUT_BYTES_MAX))
}

#[derive(Serialize)]
struct Report {
    workload: Workload,
    jobs: u32,
    #[serde(flatten)]
    figures: Figures,
    /// Those of the nodes that ran the jobs.
    commits: u64,
    conflicts: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Figures {
    Throughput {
        jobs_per_s: u64,
        /// The rate at which each tenth of the jobs ran.
        jobs_per_s_by_tenth: Vec<u64>,
        submitted_per_s: u64,
    },
    Latency {
        p50_ms: f64,
        p99_ms: f64,
    },
}

pub fn run(arguments: Arguments, output: Output) -> Result<Exit, Failure> {
    if arguments.workload == Workload::Stop
        && arguments.slots().saturating_mul(arguments.nodes) < arguments.jobs()
    {
        return Err(Failure::bad_input("`stop` runs all its jobs at once, so each needs a slot"));
    }
    let scratch = Scratch::beside(arguments.store.as_ref())?;
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::bad_input)?;
    let report = runtime.block_on(async {
        let terminated = termination().map_err(failed)?;
        tokio::select! {
            report = measure(&arguments, &scratch) => report.map(Some),
            () = terminated => Ok(None),
        }
    });
    drop(runtime);
    let removed = scratch.remove();
    let Some(report) = report.and_then(|report| removed.map(|()| report))? else {
        return Ok(Exit::INTERRUPTED);
    };
    let figures = match &report.figures {
        Figures::Throughput { jobs_per_s, .. } => format!("{} jobs/s", count(*jobs_per_s)),
        Figures::Latency { p50_ms, p99_ms } => {
            format!("median {p50_ms:.2} ms, 99th percentile {p99_ms:.2} ms")
        }
    };
    let jobs = count(report.jobs.into());
    output.print(&report, format!("{figures}; each of {jobs} jobs ran once"));
    Ok(Exit::DONE)
}

async fn measure(arguments: &Arguments, scratch: &Scratch) -> Result<Report, Failure> {
    if arguments.history > 0 {
        workloads::bulk(&mut Rig::new(arguments, scratch, arguments.history)).await?;
    }
    let mut rig = Rig::new(arguments, scratch, arguments.jobs());
    let figures = match arguments.workload {
        Workload::Bulk => workloads::bulk(&mut rig).await?,
        Workload::Process => workloads::process(&mut rig).await?,
        Workload::Single => workloads::single(&mut rig).await?,
        Workload::Start => workloads::start(&mut rig).await?,
        Workload::Stop => workloads::stop(&mut rig).await?,
    };
    let (commits, conflicts) = rig.commits_and_conflicts();
    Ok(Report { workload: arguments.workload, jobs: arguments.jobs(), figures, commits, conflicts })
}

fn failed(why: impl std::fmt::Display) -> Failure {
    Failure::refused("bench-failed", why)
}
