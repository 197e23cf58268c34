//! Batch jobs and applications of handlers that do nothing, on an SQLite file with its default durability.

use std::time::{Duration, Instant};

use criterion::{
    BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main,
};
use jobproof_manager::chunk::{Chunks, ItemError, Reader, Writer};
use jobproof_manager::store::SqliteStore;
use jobproof_manager::{HandlerResult, JobContext, Manager, Spec, Status, Step};

const ITEMS: u64 = 100_000;

struct Numbers(u64);

impl Reader for Numbers {
    type Item = u64;
    type Position = u64;

    async fn seek(&mut self, position: u64) -> HandlerResult {
        self.0 = position;
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<u64>, ItemError> {
        self.0 += 1;
        Ok((self.0 <= ITEMS).then_some(self.0))
    }

    fn position(&self) -> u64 {
        self.0
    }
}

struct Nowhere;

impl Writer<u64> for Nowhere {
    async fn write(&mut self, _items: &[u64]) -> Result<(), ItemError> {
        Ok(())
    }
}

/// From the submission to the end; or for an endless step, from a stop once all of it is queued.
async fn time(step: Step) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    let chunks = async |job: JobContext| {
        Chunks::of(100).run(&job, Numbers(0), |item: &u64| Ok(Some(*item)), Nowhere).await
    };
    let manager = Manager::builder(SqliteStore::open(folder.path().join("jobs.db")).unwrap())
        .handler("chunks", chunks)
        .handler("nothing", async |_| Ok(()))
        .batchlet("endless", |_| std::future::pending());
    let manager = manager.start().await.unwrap();
    let (mut began, mut expected) = (Instant::now(), Status::Succeeded);
    let id = manager.submit(Spec::batch([step.clone()])).await.unwrap().id;
    if step.work.executor == "endless" {
        let is_queued = |job: &jobproof_manager::Job| {
            job.latest().cursor().is_some_and(|at| at.enrolled == step.children())
        };
        manager.wait_until(id, is_queued).await.unwrap();
        (began, expected) = (Instant::now(), Status::Stopped);
        manager.stop(id).await.unwrap();
    }
    assert_eq!(manager.wait(id).await.unwrap().status(), expected);
    began.elapsed()
}

/// From a restart to the end, for an application that had submitted so many jobs and then failed.
async fn recovery(jobs: u32) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    let driver = move |driver: JobContext| async move {
        for name in 0..jobs {
            driver.run(name.to_string(), Spec::new("nothing", "")).await?;
        }
        if driver.attempt().number == 1 { Err("once".into()) } else { Ok(()) }
    };
    let manager = Manager::builder(SqliteStore::open(folder.path().join("jobs.db")).unwrap());
    let manager = manager
        .handler("nothing", async |_| Ok(()))
        .handler("driver", driver)
        .start()
        .await
        .unwrap();
    let id = manager.submit(Spec::new("driver", "").into_application()).await.unwrap().id;
    let (failed, began) = (manager.wait(id).await.unwrap(), Instant::now());
    manager.restart(failed.latest_id()).await.unwrap();
    assert_eq!(
        manager.wait_until(id, jobproof_manager::Job::is_clean).await.unwrap().status(),
        Status::Succeeded
    );
    began.elapsed()
}

fn batches(criterion: &mut Criterion) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut group = criterion.benchmark_group("batch");
    group
        .sample_size(10)
        .sampling_mode(SamplingMode::Flat)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_secs(1));
    let partitioned = ["nothing", "endless"]
        .into_iter()
        .flat_map(|handler| [2_500, 10_000].map(|count| (handler, Some(count))));
    for (handler, partitions) in partitioned.chain([("chunks", None)]) {
        let (step, size) = (
            Step { partitions, ..Step::new("step", Spec::new(handler, "")) },
            partitions.map_or(ITEMS, u64::from),
        );
        group.throughput(Throughput::Elements(size)).bench_function(
            BenchmarkId::new(handler, size),
            |bencher| {
                bencher.iter_custom(|runs| {
                    (0..runs).map(|_| runtime.block_on(time(step.clone()))).sum()
                });
            },
        );
    }
}

/// Setting an application up takes far longer than recovering it, so each is timed once.
fn applications(_: &mut Criterion) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for jobs in [2_500, 10_000] {
        println!("application/recovery/{jobs}: {:.2?}", runtime.block_on(recovery(jobs)));
    }
}

criterion_group!(benches, batches, applications);
criterion_main!(benches);
