//! How late schedules fire, what they cost while idle, and how well pools keep apart: on an SQLite
//! file with its default durability. These are distributions, so it prints its own figures.

use std::time::{Duration, Instant, UNIX_EPOCH};

use jobproof_manager::lifecycle::When;
use jobproof_manager::store::SqliteStore;
use jobproof_manager::{Manager, Plan, Rule, Spec, Timestamp};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;

const SCHEDULES: u32 = 100_000;
const EACH_SECOND: u32 = 1_000;

fn now() -> Timestamp {
    Timestamp::default() + UNIX_EPOCH.elapsed().unwrap()
}

/// Its handler `note` tells when it started, and for which instant.
async fn node(
    folder: &tempfile::TempDir,
) -> (Manager, UnboundedReceiver<(Timestamp, Option<Timestamp>)>) {
    let (sender, starts) = unbounded_channel();
    let builder = Manager::builder(SqliteStore::open(folder.path().join("jobs.db")).unwrap())
        .pool("default", 1024)
        .pool("full", 4);
    let builder =
        builder.batchlet("endless", |_| std::future::pending()).handler("note", move |job| {
            let instant =
                job.values().get("scheduled_at").and_then(|at| at.parse::<jiff::Timestamp>().ok());
            let _ = sender.send((now(), instant.map(Into::into)));
            async { Ok(()) }
        });
    (builder.start().await.unwrap(), starts)
}

fn percentiles(mut times: Vec<Duration>) -> String {
    times.sort();
    format!(
        "median {:.2?}, 99th percentile {:.2?}",
        times[times.len() / 2],
        times[times.len() * 99 / 100]
    )
}

/// In hundredths of a second, as Linux counts it.
fn cpu_ticks() -> u64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
}

/// So many schedules share each instant.
async fn lateness(together: u32) {
    let folder = tempfile::tempdir().unwrap();
    let ((manager, mut starts), mut adding) = (node(&folder).await, JoinSet::new());
    let (first, gap) = (now() + Duration::from_secs(12), Duration::from_secs(1) / EACH_SECOND);
    for index in 0..SCHEDULES {
        let start = Some(first + gap * (index / together * together));
        let plan =
            Plan::new(When { start, ..Rule::Every(gap * SCHEDULES).into() }, Spec::new("note", ""));
        let (manager, name) =
            (manager.clone(), format!("{:08x}", index.wrapping_mul(2_654_435_761)));
        adding.spawn(async move { manager.add_schedule(&name, plan).await.map(drop).unwrap() });
    }
    adding.join_all().await;
    let (began, before) = (Instant::now(), cpu_ticks());
    tokio::time::sleep(first.since(now()).saturating_sub(Duration::from_secs(2))).await;
    let share = (cpu_ticks() - before) as f64 / began.elapsed().as_secs_f64();
    println!("{SCHEDULES} schedules, none due: {share:.2}% of a core");
    let mut late = Vec::new();
    while late.len() < 10 * EACH_SECOND as usize
        && let Some((started, instant)) = starts.recv().await
    {
        late.extend(instant.map(|instant| started.since(instant)));
    }
    println!(
        "{EACH_SECOND} a second, {together} at a time, from instant to handler: {}",
        percentiles(late)
    );
}

async fn isolation() {
    let folder = tempfile::tempdir().unwrap();
    let (manager, mut starts) = node(&folder).await;
    for backlog in [0, 100_000] {
        manager
            .submit_all(
                (0..backlog)
                    .map(|_| (None, Spec { pool: "full".into(), ..Spec::new("endless", "") })),
            )
            .await;
        let mut waits = Vec::new();
        for _ in 0..500 {
            let began = now();
            let job = manager.submit(Spec::new("note", "")).await.unwrap();
            waits.extend(starts.recv().await.map(|(started, _)| started.since(began)));
            manager.wait(job.id).await.unwrap();
        }
        println!(
            "from submit to handler, with {backlog} jobs in a full pool: {}",
            percentiles(waits)
        );
    }
}

#[tokio::main]
async fn main() {
    lateness(1).await;
    lateness(EACH_SECOND).await;
    isolation().await;
}
