//! What each workload does, and what of that is timed.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant, SystemTime};

use jobproof_manager::{JobContext, JobId, Manager, Spec, Status};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::sleep;

use super::client::Order;
use super::rig::{HANDLER, Rig, input};
use super::tally::rate;
use super::{Figures, failed};
use crate::output::Failure;

const BATCH: u32 = 5000;
const BATCH_BYTES: u32 = 16 << 20;
const WARM_UPS: u32 = 10;
/// Any further jobs are stopped together, untimed.
const STOPS_TIMED_MAX: usize = 200;

pub async fn bulk(rig: &mut Rig<'_>) -> Result<Figures, Failure> {
    let (submitter, payload) = (rig.bystander().await?, rig.arguments.payload);
    let began = Instant::now();
    submit_all(&submitter, rig.jobs, |job| Spec::new(HANDLER, input(job, payload))).await?;
    let submitted = Instant::now();
    submitter.shutdown().await;
    rig.start_handlers(async |_| Ok(())).await?;
    throughput(rig, began, submitted, submitted).await
}

pub async fn single(rig: &mut Rig<'_>) -> Result<Figures, Failure> {
    rig.start_handlers(async |_| Ok(())).await?;
    let mut client = rig.client().await?;
    let (clients, payload) = (rig.arguments.clients, rig.arguments.payload);
    let began = Instant::now();
    client.send(Order::Submit { first: 0, jobs: rig.jobs, clients, payload }).await?;
    throughput(rig, began, Instant::now(), began).await
}

#[cfg(target_os = "linux")]
pub async fn process(rig: &mut Rig<'_>) -> Result<Figures, Failure> {
    use jobproof_manager::command::Command;
    use jobproof_manager::executor::process::{ProcessExecutor, Supervisor};

    let folder = rig.scratch.folder.path().join("executions");
    rig.start_nodes(|builder| {
        let executor = ProcessExecutor::open(HANDLER, &folder, Supervisor::this_program());
        Ok(builder.executor(executor.map_err(failed)?))
    })
    .await?;
    let spec = Command::literal(["/bin/true"]).to_spec(HANDLER);
    let began = Instant::now();
    let ids = submit_all(&rig.workers[0], rig.jobs, |_| spec.clone()).await?;
    let submitted = began.elapsed();
    rig.unless_stalled(rig.workers[0].wait(*ids.end())).await?.map_err(failed)?;
    rig.settle().await?;
    let time = began.elapsed();
    // `true` leaves no trace of its own, so this is the one count that is taken from the records.
    for (number, id) in (0..).zip(ids.start().0..=ids.end().0) {
        let job = rig.workers[0].job(JobId(id)).await.map_err(failed)?;
        let runs = job.attempts.iter().filter(|attempt| attempt.times.started_at.is_some());
        runs.for_each(|_| rig.tally.count(number));
    }
    rig.conclude(Status::Succeeded).await?;
    Ok(Figures::Throughput {
        jobs_per_s: rate(rig.jobs, time),
        jobs_per_s_by_tenth: Vec::new(),
        submitted_per_s: rate(rig.jobs, submitted),
    })
}

#[cfg(not(target_os = "linux"))]
pub async fn process(_: &mut Rig<'_>) -> Result<Figures, Failure> {
    Err(Failure::bad_input("commands run on Linux only"))
}

pub async fn start(rig: &mut Rig<'_>) -> Result<Figures, Failure> {
    let (starts, mut started) = unbounded_channel();
    rig.start_handlers(move |_| {
        std::future::ready(starts.send(SystemTime::now()).map_err(Into::into))
    })
    .await?;
    let (mut client, mut waits) = (rig.client().await?, Vec::new());
    for first in 0..rig.jobs {
        pause().await;
        let order = Order::Submit { first, jobs: 1, clients: 1, payload: rig.arguments.payload };
        let began = client.send(order).await?;
        waits.extend(
            rig.unless_stalled(started.recv())
                .await?
                .and_then(|start| start.duration_since(began).ok()),
        );
    }
    rig.settle().await?;
    rig.conclude(Status::Succeeded).await?;
    latency(waits.split_off(WARM_UPS.min(rig.jobs / 2) as usize))
}

pub async fn stop(rig: &mut Rig<'_>) -> Result<Figures, Failure> {
    let (notices, mut noticed) = unbounded_channel();
    rig.start_handlers(move |job: JobContext| {
        let notices = notices.clone();
        async move {
            let stopped = job.stopped().await;
            notices.send(SystemTime::now())?;
            Err(stopped.into())
        }
    })
    .await?;
    let (mut client, mut waits, payload) = (rig.client().await?, Vec::new(), rig.arguments.payload);
    let spec = |job| Spec::new(HANDLER, input(job, payload));
    let ids = submit_all(&rig.workers[0], rig.jobs, spec).await?;
    rig.unless_stalled(rig.tally.all_ran()).await?;
    for job in (ids.start().0..=ids.end().0).map(JobId) {
        if waits.len() < STOPS_TIMED_MAX {
            pause().await;
            let began = client.send(Order::Stop(job)).await?;
            waits.extend(
                rig.unless_stalled(noticed.recv())
                    .await?
                    .and_then(|at| at.duration_since(began).ok()),
            );
        } else {
            client.send(Order::Stop(job)).await?;
        }
    }
    rig.settle().await?;
    rig.conclude(Status::Stopped).await?;
    latency(waits)
}

/// Returns their ids, which follow each other since nobody else submits.
async fn submit_all(
    node: &Manager,
    jobs: u32,
    spec: impl Fn(u32) -> Spec,
) -> Result<RangeInclusive<JobId>, Failure> {
    let (mut lowest, mut highest) = (JobId(u64::MAX), Default::default());
    let size = BATCH.min(BATCH_BYTES / spec(0).input.len() as u32);
    for first in (0..jobs).step_by(size as usize) {
        let batch = (first..jobs.min(first + size)).map(|job| (None, spec(job)));
        for job in node.submit_all(batch).await {
            let id = job.map_err(failed)?.id;
            (lowest, highest) = (lowest.min(id), id.max(highest));
        }
    }
    Ok(lowest..=highest)
}

/// Long enough for the nodes to fall idle, and out of step with any timer of theirs.
async fn pause() {
    sleep(Duration::from_micros(rand::random_range(10_000..30_000))).await;
}

async fn throughput(
    rig: &Rig<'_>,
    began: Instant,
    submitted: Instant,
    worked_from: Instant,
) -> Result<Figures, Failure> {
    rig.unless_stalled(rig.tally.all_ran()).await?;
    rig.settle().await?;
    let time = began.elapsed();
    rig.conclude(Status::Succeeded).await?;
    Ok(Figures::Throughput {
        jobs_per_s: rate(rig.jobs, time),
        jobs_per_s_by_tenth: rig.tally.rates_by_tenth(worked_from),
        submitted_per_s: rate(rig.jobs, submitted - began),
    })
}

fn latency(mut waits: Vec<Duration>) -> Result<Figures, Failure> {
    waits.sort();
    let percentile = |rank: usize| {
        let wait = waits.get((waits.len() * rank).div_ceil(100).saturating_sub(1));
        wait.map(|wait| wait.as_micros() as f64 / 1e3).ok_or_else(|| failed("the clock went back"))
    };
    Ok(Figures::Latency { p50_ms: percentile(50)?, p99_ms: percentile(99)? })
}
