//! The hot parts: a protocol step, a store commit, a simulator step, a checker state, and a job.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use jobproof_checker::Check;
use jobproof_manager::Manager;
use jobproof_manager::store::{Request, SqliteStore, Store};
use jobproof_model::designs::SHIPPED;
use jobproof_model::lifecycle::{ExecutorKind, NodeId, Spec, WriteId};
use jobproof_model::protocol::{
    Jobproof, Machine, Now, Reply, Stage, StoreCall, Task, Write, moves,
};
use jobproof_sim::scene::{EXECUTOR, handle, profile};
use jobproof_sim::{Setup, StoreKind};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn protocol(criterion: &mut Criterion) {
    let job = moves::new_job("key".into(), Arc::new(Spec::new(EXECUTOR, "")), Now::default());
    let machine = Machine {
        task: Task::Drive(job.latest_id()),
        write: WriteId(1),
        stage: Stage::Preparing(job),
    };
    let executors = [profile(ExecutorKind::Held)];
    criterion.bench_function("protocol/step", |bencher| {
        bencher.iter(|| {
            black_box(machine.clone()).step(
                &Jobproof,
                Reply::Handle(handle(1)),
                (NodeId(1), &executors),
                Now::default(),
            )
        });
    });
}

fn store(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("sqlite");
    for size in [1, 1000] {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut store = SqliteStore::open(folder.path().join("store")).expect("the store opens");
        let (spec, mut keys) = (Arc::new(Spec::new("noop", "")), 0u64..);
        let mut insert = || {
            let key = format!("{:012}", keys.next().unwrap_or_default());
            Request::Call(StoreCall::Commit(
                Write::Insert(moves::new_job(key.into(), spec.clone(), Now::default())).into(),
            ))
        };
        group.throughput(Throughput::Elements(size)).bench_function(
            format!("insert-{size}"),
            |bencher| {
                bencher.iter(|| {
                    store.execute((0..size).map(|_| insert()).collect()).expect("it commits")
                });
            },
        );
    }
}

fn verification(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("verification");
    for store in [StoreKind::Memory, StoreKind::Sqlite] {
        let setup = Setup { store, ..Setup::new(&SHIPPED) };
        let run = || (0..8).map(|seed| jobproof_sim::run(setup, seed).totals.steps).sum();
        group
            .throughput(Throughput::Elements(run()))
            .bench_function(format!("sim-{store}"), |bencher| bencher.iter(run));
    }
    let check = Check { attempts: 1, threads: 1, ..Check::new(&SHIPPED) };
    let run = || check.run().states as u64;
    group
        .throughput(Throughput::Elements(run()))
        .bench_function("check", |bencher| bencher.iter(run));
}

/// From the first submission until the store shows every job succeeded.
async fn bulk(jobs: u64) -> Duration {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let store = SqliteStore::open(folder.path().join("store")).expect("the store opens");
    let builder =
        Manager::builder(store).handler("noop", async |_| Ok(())).pool(Spec::DEFAULT_POOL, 1000);
    let manager = builder.start().await.expect("the node starts");
    let began = Instant::now();
    let submitted = manager.submit_all((0..jobs).map(|_| (None, Spec::new("noop", "")))).await;
    let last = submitted.into_iter().map(|job| job.expect("it is accepted").id).max();
    manager.wait(last.expect("there are jobs")).await.expect("it ends");
    // Jobs launch in order, and a shutdown waits for those that have launched.
    manager.shutdown().await;
    began.elapsed()
}

fn manager(criterion: &mut Criterion) {
    const JOBS: u64 = 20_000;
    let runtime = tokio::runtime::Runtime::new().expect("tokio starts");
    let mut group = criterion.benchmark_group("manager");
    group.sample_size(10).throughput(Throughput::Elements(JOBS)).bench_function(
        "bulk",
        |bencher| {
            bencher.iter_custom(|rounds| (0..rounds).map(|_| runtime.block_on(bulk(JOBS))).sum());
        },
    );
}

criterion_group!(benches, protocol, store, verification, manager);
criterion_main!(benches);
