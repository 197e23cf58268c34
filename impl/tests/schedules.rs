//! Kinds and schedules in the library, on a store whose clock the test moves.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};
use std::time::Duration;

use jobproof_manager::lifecycle::{Missed, Overlap, Schedule};
use jobproof_manager::store::{Listing, SqliteStore};
use jobproof_manager::{
    HandlerResult, Job, JobContext, Kind, Manager, Plan, Rule, Spec, Status, Timestamp,
};

const HOUR: Duration = Duration::from_hours(1);

/// Its node has no executor, so each job stays live until the test ends it.
struct Bench {
    manager: Manager,
    minutes: Arc<AtomicI64>,
}

impl Bench {
    async fn hourly(overlap: Overlap, missed: Missed) -> Self {
        let minutes = Arc::new(AtomicI64::new(1));
        let reading = minutes.clone();
        let clock =
            Arc::new(move || Timestamp::from_millis(reading.load(Ordering::Relaxed) * 60_000));
        let builder =
            Manager::builder(SqliteStore::in_memory(clock).unwrap()).retain(Duration::MAX);
        let manager = builder
            .configure(|config| config.poll_every = Duration::from_millis(2))
            .start()
            .await
            .unwrap();
        manager
            .add_schedule(
                "s",
                Plan { overlap, missed, ..Plan::new(Rule::Every(HOUR), Spec::new("none", "")) },
            )
            .await
            .unwrap();
        Self { manager, minutes }
    }

    async fn jobs(&self) -> Vec<Job> {
        let listing = Listing { source: Some(Schedule::source("s")), ..Listing::default() };
        self.manager.list(listing).await.unwrap().jobs
    }

    /// The hours that have a job, and then the skips.
    async fn story(&self) -> String {
        let hour = |time: Timestamp| time.as_millis() / 3_600_000;
        let jobs =
            self.jobs().await.into_iter().rev().map(|job| {
                job.spec.values["scheduled_time"][..2].parse::<u8>().unwrap().to_string()
            });
        let skips = self.manager.skips("s", 9).await.unwrap().into_iter().rev();
        Vec::from_iter(jobs.chain(
            skips.map(|skip| format!("{}:{}-{}", skip.reason, hour(skip.first), hour(skip.last))),
        ))
        .join(" ")
    }

    async fn at(&self, minutes: i64, expected: &str) {
        self.minutes.store(minutes, Ordering::Relaxed);
        for _ in 0..5_000 {
            if self.story().await == expected {
                return;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        assert_eq!(self.story().await, expected);
    }

    async fn end_job(&self) {
        self.manager.stop(self.jobs().await[0].id).await.unwrap();
    }
}

#[tokio::test]
async fn by_default_only_the_latest_missed_instant_fires_and_none_overlaps() {
    let bench = Bench::hourly(Overlap::default(), Missed::default()).await;
    bench.at(210, "3 missed:1-2").await;
    bench.at(240, "3 missed:1-2 overlap:4-4").await;
    bench.at(300, "3 missed:1-2 overlap:4-5").await;
    bench.end_job().await;
    bench.at(360, "3 6 missed:1-2 overlap:4-5").await;
}

#[tokio::test]
async fn job_that_looks_live_after_an_outage_does_not_cost_the_latest_instant() {
    let bench = Bench::hourly(Overlap::Skip, Missed::Latest).await;
    bench.at(60, "1").await;
    bench.at(210, "1 missed:2-2").await;
    bench.end_job().await;
    bench.at(210, "1 3 missed:2-2").await;
}

#[tokio::test]
async fn missed_instants_fire_in_turn_up_to_the_bound() {
    let bench = Bench::hourly(Overlap::Skip, Missed::All(2)).await;
    bench.at(270, "3 missed:1-2").await;
    bench.end_job().await;
    bench.at(270, "3 4 missed:1-2").await;
}

#[tokio::test]
async fn late_instant_does_not_fire_if_none_that_is_missed_may() {
    let bench = Bench::hourly(Overlap::Allow, Missed::None).await;
    bench.at(121, "missed:1-2").await;
    bench.at(180, "3 missed:1-2").await;
    bench.at(240, "3 4 missed:1-2").await;
}

#[tokio::test]
async fn queued_instants_each_get_their_turn() {
    let bench = Bench::hourly(Overlap::Queue, Missed::Latest).await;
    bench.at(60, "1").await;
    for hour in [2, 3] {
        bench.at(i64::from(hour) * 60, "1").await;
        while bench.manager.schedule("s").await.unwrap().owed_until < Timestamp(0) + hour * HOUR {}
    }
    for expected in ["1 2", "1 2 3"] {
        bench.end_job().await;
        bench.at(190, expected).await;
    }
}

#[tokio::test]
async fn pause_is_one_skip_and_a_backfill_fills_only_what_has_no_job() {
    let bench = Bench::hourly(Overlap::Allow, Missed::Latest).await;
    bench.at(60, "1").await;
    bench.manager.pause_schedule("s").await.unwrap();
    bench.at(250, "1").await;
    bench.manager.resume_schedule("s").await.unwrap();
    for (hours, count) in [(4, 2), (4, 0), (6, 2)] {
        let jobs =
            bench.manager.backfill("s", Timestamp(1), Timestamp(0) + hours * HOUR).await.unwrap();
        assert_eq!(jobs.len(), count);
    }
    bench.at(300, "1 2 3 4 5 paused:2-4 backfilled:5-5").await;
}

/// Adds its input to its state, and fails until that has reached what was restored.
#[derive(Default)]
struct Adder(AtomicU32);

impl Kind for Adder {
    const NAME: &str = "add";
    type Input = u32;
    type State = u32;

    async fn restore(&self, manager: &Manager) -> HandlerResult {
        let queued =
            manager.submit(Spec { retries: 9, backoff: Duration::ZERO, ..Self::spec(&2)? }).await?;
        tokio::time::sleep(Duration::from_millis(20)).await;
        assert_eq!(manager.job(queued.id).await?.status(), Status::Queued);
        self.0.store(6, Ordering::Relaxed);
        Ok(())
    }

    async fn run(&self, _: &JobContext, input: u32, sum: &mut u32) -> HandlerResult {
        *sum += input;
        assert!(*sum >= self.0.load(Ordering::Relaxed), "not yet");
        Ok(())
    }
}

#[tokio::test]
async fn kind_is_restored_first_and_its_state_goes_with_every_result() {
    let manager = Manager::builder(jobproof_manager::store::MemoryStore::default())
        .kind(Adder::default())
        .start()
        .await
        .unwrap();
    let job = manager.wait(jobproof_manager::JobId(1)).await.unwrap();
    let ends = job
        .attempts
        .iter()
        .map(|attempt| attempt.end.clone().unwrap())
        .map(|end| format!("{} {}", end.status, end.state.unwrap()));
    assert_eq!(Vec::from_iter(ends), ["failed 2", "failed 4", "succeeded 6"]);
    assert_eq!((Adder::state(&job).unwrap(), &*job.spec.pool), (6, "add"));

    manager
        .add_schedule("by-hand", Plan::new(Rule::Manual, Adder::spec(&7).unwrap()))
        .await
        .unwrap();
    let trigger = || manager.trigger("by-hand", Some("once".into()));
    let first = manager.wait(trigger().await.unwrap().id).await.unwrap();
    tokio::time::sleep(Duration::from_millis(2)).await;
    assert_eq!((Adder::state(&first).unwrap(), trigger().await.unwrap().id), (7, first.id));
}

#[tokio::test]
async fn schedule_that_is_added_inside_the_window_fires_without_a_poll() {
    let builder = Manager::builder(jobproof_manager::store::MemoryStore::default());
    let manager = builder.configure(|config| config.poll_every = HOUR).start().await.unwrap();
    let plan = Plan {
        overlap: Overlap::Allow,
        ..Plan::new(Rule::Every(Duration::from_millis(20)), Spec::new("none", ""))
    };
    manager.add_schedule("s", plan).await.unwrap();
    let thrice = async {
        while manager.list(Listing::default()).await.unwrap().jobs.len() < 3 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), thrice).await.unwrap();
}
