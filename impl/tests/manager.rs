//! The library as a program uses it: tokio, handlers, and nodes that share a store.

use std::assert_matches;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jobproof_manager::lifecycle::{InvalidSpec, Reason};
use jobproof_manager::store::{Executed, MemoryStore, Request, SqliteStore, Store, StoreError};
use jobproof_manager::{Builder, Error, Job, JobId, Manager, Refusal, Spec, Status, StopResult};
use tokio::sync::Semaphore;

/// A node whose handlers do what their names say.
fn node(store: impl Store) -> Builder {
    Manager::builder(store)
        .handler("succeed", async |_| Ok(()))
        .handler("fail", async |job| Err(job.input().into()))
        .handler("panic", async |job| panic!("{}", job.input()))
        .handler("obey", async |job| Err(job.stopped().await.into()))
        .handler("ignore", async |_| std::future::pending().await)
}

async fn alone() -> Manager {
    node(MemoryStore::default()).start().await.unwrap()
}

async fn run(manager: &Manager, spec: Spec) -> Job {
    manager.wait(manager.submit(spec).await.unwrap().id).await.unwrap()
}

async fn running(manager: &Manager, spec: Spec) -> JobId {
    let id = manager.submit(spec).await.unwrap().id;
    manager.wait_until(id, |job| job.status() == Status::Running).await.unwrap().id
}

fn reason(job: &Job) -> String {
    job.latest()
        .end
        .as_ref()
        .and_then(|end| end.reason.as_ref())
        .map(Reason::to_string)
        .unwrap_or_default()
}

fn statuses(job: &Job) -> Vec<Status> {
    job.attempts.iter().map(|attempt| attempt.status()).collect()
}

#[tokio::test]
async fn stop_through_another_node_ends_the_handler_and_either_can_restart_it() {
    let folder = tempfile::tempdir().unwrap();
    let open = || SqliteStore::open(folder.path().join("store")).unwrap();
    let _worker = node(open()).start().await.unwrap();
    let other = Manager::builder(open()).start().await.unwrap();
    let id = running(&other, Spec::new("obey", "")).await;
    assert_eq!(other.stop(id).await.unwrap().0, StopResult::Accepted);
    let job = other.wait(id).await.unwrap();
    assert_eq!((job.status(), job.is_clean()), (Status::Stopped, true));
    assert_eq!(other.stop(id).await.unwrap().0, StopResult::AlreadyEnded);

    let (first, second) =
        tokio::join!(other.restart(job.latest_id()), other.restart(job.latest_id()));
    assert_eq!((first.unwrap().attempts.len(), second.unwrap().attempts.len()), (2, 2));
    other.wait_until(id, |job| job.status() == Status::Running).await.unwrap();
}

#[tokio::test]
async fn error_or_panic_is_a_failure_with_its_words_and_is_retried() {
    let manager = alone().await;
    let job = run(
        &manager,
        Spec { retries: 2, backoff: Duration::from_millis(1), ..Spec::new("fail", "no disk") },
    )
    .await;
    assert_eq!((statuses(&job), reason(&job)), (vec![Status::Failed; 3], "no disk".to_owned()));
    assert_eq!(
        reason(&run(&manager, Spec::new("panic", "oops")).await),
        "the handler panicked: oops"
    );
}

#[tokio::test]
async fn handler_that_ignores_its_timeout_is_dropped_after_its_grace() {
    let brief = Duration::from_millis(10);
    let job =
        run(&alone().await, Spec { timeout: Some(brief), grace: brief, ..Spec::new("ignore", "") })
            .await;
    assert_eq!((job.status(), reason(&job)), (Status::Failed, "timed out".to_owned()));
}

#[tokio::test]
async fn repeated_key_gives_the_first_job_unless_the_spec_differs() {
    let manager = alone().await;
    let first = manager.submit_with_key("k", Spec::new("succeed", "a")).await.unwrap();
    assert_eq!(manager.submit_with_key("k", Spec::new("succeed", "a")).await.unwrap().id, first.id);
    assert_eq!(
        manager.submit_with_key("k", Spec::new("succeed", "b")).await,
        Err(Refusal::KeyInUse.into())
    );
}

#[tokio::test]
async fn bad_job_in_a_bulk_fails_alone() {
    let jobs = [
        (None, Spec::new("a b", "")),
        (Some("".into()), Spec::new("succeed", "")),
        (None, Spec::new("succeed", "")),
    ];
    let results = alone().await.submit_all(jobs).await;
    assert_matches!(
        results[..],
        [
            Err(Error::Invalid(InvalidSpec::BadName { .. })),
            Err(Error::Invalid(InvalidSpec::BadText { .. })),
            Ok(_)
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn three_nodes_run_each_job_of_a_bulk_exactly_once() {
    const JOBS: usize = 5000;
    let folder = tempfile::tempdir().unwrap();
    let runs: Arc<Mutex<Vec<usize>>> = Arc::default();
    let mut managers = Vec::new();
    for _ in 0..3 {
        let runs = runs.clone();
        let builder = Manager::builder(SqliteStore::open(folder.path().join("store")).unwrap())
            .handler("count", move |job| {
                runs.lock().unwrap().push(job.input().parse().unwrap());
                async { Ok(()) }
            });
        managers.push(builder.pool("default", 64).start().await.unwrap());
    }
    for job in
        managers[0].submit_all((0..JOBS).map(|n| (None, Spec::new("count", n.to_string())))).await
    {
        assert_eq!(managers[1].wait(job.unwrap().id).await.unwrap().status(), Status::Succeeded);
    }
    let mut runs = runs.lock().unwrap();
    runs.sort();
    assert_eq!(*runs, Vec::from_iter(0..JOBS));
}

#[tokio::test]
async fn full_pool_runs_no_more_than_its_slots_and_delays_no_other() {
    let manager = node(MemoryStore::default()).pool("small", 2).start().await.unwrap();
    let blocked = || Spec { pool: "small".into(), ..Spec::new("obey", "") };
    let first = running(&manager, blocked()).await;
    running(&manager, blocked()).await;
    let third = manager.submit(blocked()).await.unwrap().id;
    assert_eq!(run(&manager, Spec::new("succeed", "")).await.status(), Status::Succeeded);
    assert_eq!(manager.job(third).await.unwrap().status(), Status::Queued);
    manager.stop(first).await.unwrap();
    manager.wait_until(third, |job| job.status() == Status::Running).await.unwrap();
}

#[tokio::test]
async fn job_of_a_dead_node_is_lost_and_runs_again_only_if_it_opted_in() {
    let store = MemoryStore::default();
    let named = || node(store.clone()).configure(|config| config.name = "a".into()).start();
    let doomed = named().await.unwrap();
    let spec = Spec { retries: 1, backoff: Duration::ZERO, ..Spec::new("ignore", "") };
    let careful = running(&doomed, spec.clone()).await;
    let daring = running(&doomed, Spec { retry_lost: true, ..spec }).await;
    drop(doomed);

    let successor = named().await.unwrap();
    assert_eq!(statuses(&successor.wait(careful).await.unwrap()), [Status::Lost]);
    successor
        .wait_until(daring, |job| statuses(job) == [Status::Lost, Status::Running])
        .await
        .unwrap();
}

#[tokio::test]
async fn forced_stop_is_lost_at_once_and_still_ends_the_handler() {
    let manager = alone().await;
    let id = running(&manager, Spec::new("obey", "")).await;
    assert_eq!(manager.force_stop(id).await.unwrap().1.status(), Status::Lost);
    manager.wait_until(id, Job::is_clean).await.unwrap();
    assert_eq!(manager.abandon(id).await.unwrap().status(), Status::Abandoned);
}

#[tokio::test]
async fn shutdown_finishes_what_runs_and_launches_nothing_more() {
    let (store, gate) = (MemoryStore::default(), Arc::new(Semaphore::new(0)));
    let permits = gate.clone();
    let gated = move |_| permits.clone().acquire_owned();
    let builder = Manager::builder(store.clone()).handler("gated", move |job| {
        let permit = gated(job);
        async { Ok(permit.await.map(drop)?) }
    });
    let manager = builder.pool("default", 1).start().await.unwrap();
    let first = running(&manager, Spec::new("gated", "")).await;
    let second = manager.submit(Spec::new("gated", "")).await.unwrap().id;
    tokio::join!(manager.shutdown(), async { gate.add_permits(2) });
    assert_eq!(manager.job(first).await, Err(Error::ShutDown));

    let reader = Manager::builder(store).start().await.unwrap();
    assert_eq!(reader.job(first).await.unwrap().status(), Status::Succeeded);
    assert_eq!(reader.job(second).await.unwrap().status(), Status::Queued);
}

#[tokio::test]
async fn retention_deletes_a_clean_job_and_frees_its_key() {
    let builder = node(MemoryStore::default()).retain(Duration::ZERO);
    let manager = builder
        .configure(|config| config.patrol_every = Duration::from_millis(5))
        .start()
        .await
        .unwrap();
    let live = running(&manager, Spec::new("obey", "")).await;
    let first = manager.submit_with_key("k", Spec::new("succeed", "")).await.unwrap().id;
    assert_eq!(manager.wait_until(first, |_| false).await, Err(Refusal::NoSuchJob.into()));
    assert!(manager.submit_with_key("k", Spec::new("succeed", "")).await.unwrap().id > first);
    assert_eq!(manager.job(live).await.unwrap().status(), Status::Running);
}

/// Applies every batch, and while it is broken, reports each as failed.
struct Flaky(MemoryStore, Arc<AtomicBool>);

impl Store for Flaky {
    fn execute(&mut self, batch: Vec<Request>) -> Result<Executed, StoreError> {
        let executed = self.0.execute(batch);
        if self.1.load(SeqCst) {
            Err(StoreError::Failed("the disk is full".into()))
        } else {
            executed
        }
    }

    fn has_changed(&mut self) -> bool {
        self.0.has_changed()
    }
}

#[tokio::test]
async fn failing_store_gives_its_error_and_sending_again_runs_the_job_once() {
    let (is_broken, runs) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU32::new(0)));
    let counter = runs.clone();
    let builder = Manager::builder(Flaky(MemoryStore::default(), is_broken.clone())).handler(
        "count",
        move |_| {
            counter.fetch_add(1, SeqCst);
            async { Ok(()) }
        },
    );
    let manager = builder
        .configure(|config| config.request_timeout = Duration::from_millis(20))
        .start()
        .await
        .unwrap();
    is_broken.store(true, SeqCst);
    let error = manager.submit_with_key("k", Spec::new("count", "")).await.unwrap_err();
    assert_eq!(error.to_string(), "the store failed: the disk is full");
    is_broken.store(false, SeqCst);
    let id = manager.submit_with_key("k", Spec::new("count", "")).await.unwrap().id;
    assert_eq!(
        (manager.wait(id).await.unwrap().status(), runs.load(SeqCst)),
        (Status::Succeeded, 1)
    );
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused() {
    let twice = node(MemoryStore::default()).handler("fail", async |_| Ok(()));
    assert_eq!(twice.start().await.unwrap_err().to_string(), "two executors are named \"fail\"");
    assert_matches!(
        node(MemoryStore::default()).pool("a/b", 1).start().await,
        Err(Error::Invalid(_))
    );
}

#[tokio::test]
async fn record_that_cannot_be_read_costs_only_its_own_job() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let client = Manager::builder(SqliteStore::open(&path).unwrap()).start().await.unwrap();
    let damaged = client.submit(Spec::new("succeed", "")).await.unwrap().id;
    let damage = "UPDATE jobs SET attempts = '[{'";
    rusqlite::Connection::open(&path).unwrap().execute(damage, []).unwrap();

    let worker = node(SqliteStore::open(&path).unwrap()).pool("default", 1).start().await.unwrap();
    assert_eq!(run(&worker, Spec::new("succeed", "")).await.status(), Status::Succeeded);
    for error in [worker.wait(damaged).await.unwrap_err(), worker.stop(damaged).await.unwrap_err()]
    {
        assert!(error.to_string().contains("the record of job 1 cannot be read"), "{error}");
    }
}

#[tokio::test]
async fn node_whose_clock_is_five_minutes_slow_keeps_its_jobs_and_shows_its_skew() {
    let ahead = || {
        jobproof_manager::Timestamp::default()
            + std::time::UNIX_EPOCH.elapsed().unwrap()
            + Duration::from_mins(5)
    };
    let store = MemoryStore::with_clock(Arc::new(ahead));
    let start = async || {
        let quick = |config: &mut jobproof_manager::node::Config| {
            (config.heartbeat_every, config.patrol_every) =
                (Duration::from_millis(20), Duration::from_millis(20))
        };
        node(store.clone()).configure(quick).start().await.unwrap()
    };
    let (a, b) = (start().await, start().await);
    let id = running(&a, Spec::new("obey", "")).await;
    let is_shown =
        async || {
            b.nodes().await.unwrap().iter().all(|node| {
                node.is_live && (-305_000..-295_000).contains(&node.offer.clock_skew_ms)
            })
        };
    let shown = async {
        while !is_shown().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), shown).await.unwrap();
    assert_eq!(b.job(id).await.unwrap().status(), Status::Running);
}
