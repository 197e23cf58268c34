//! Three real nodes on one SQLite file are killed and frozen while users run and stop real jobs.
//! Each job appends to a file of its own, and those files are the truth.

mod history;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use history::{History, Sighting, TICK};
use jobproof_manager::definition::Definition;
use jobproof_manager::http::{Client, Endpoint};
use jobproof_manager::store::SqliteStore;
use jobproof_manager::{Status, StopResult};
use jobproof_model::guarantees::{Breach, Event, Guarantee};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use crate::harness::{Home, Node, eventually, signal};

const JOB: &str = r#"
    trap 'echo stopped $EPOCHREALTIME >> $0; kill $(jobs -p); exit 1' TERM
    echo started $EPOCHREALTIME >> $0
    sleep $1 & wait
    trap '' TERM
    echo succeeded $EPOCHREALTIME >> $0
"#;
const JOBS_A_ROUND: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum Plan {
    LetFinish,
    /// It would run forever.
    StopWhileRunning,
    /// The stop races the launch, or the end.
    StopSoon,
}

struct Story {
    key: String,
    plan: Plan,
    events: Vec<(i64, Event)>,
    stop: Option<StopResult>,
}

/// One user's dealings with one job. The client sends each request again, to any node, until it
/// has an answer.
async fn use_job(client: Client, file: PathBuf, plan: Plan, pause: Duration) -> Story {
    let now = || jiff::Timestamp::now().as_microsecond();
    let key = file.file_name().unwrap().to_str().unwrap().to_owned();
    let seconds = if plan == Plan::StopWhileRunning { 600.0 } else { pause.as_secs_f32() * 2.0 };
    let definition = Definition {
        key: Some(key.clone()),
        command: Some(
            ["bash", "-c", JOB, file.to_str().unwrap(), &seconds.to_string()]
                .map(String::from)
                .into(),
        ),
        grace: Some(Duration::from_secs(2)),
        ..Definition::default()
    };
    let mut story = Story { key, plan, events: Vec::new(), stop: None };
    let (first, second) = tokio::join!(client.submit(&definition), client.submit(&definition));
    let ids = [first.unwrap().id, second.unwrap().id];
    story.events.extend(ids.map(|job| (now(), Event::Accepted { job })));
    if plan == Plan::LetFinish {
        return story;
    }
    while plan == Plan::StopWhileRunning && !file.exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    tokio::time::sleep(if plan == Plan::StopSoon { pause / 8 } else { pause }).await;
    story.events.push((now() - TICK, Event::StopRequested { force: false }));
    let answer = client.stop(ids[0], false).await.unwrap();
    let event = match answer.result {
        StopResult::AlreadyEnded => Event::StopTooLate { attempt: 1 },
        _ => Event::StopAcknowledged { attempt: 1 },
    };
    story.events.push((now() + TICK, event));
    Story { stop: Some(answer.result), ..story }
}

struct Aftermath {
    home: Home,
    stories: Vec<Story>,
    statuses: Vec<String>,
    breaches: Vec<(String, Breach)>,
    kills_with_live_jobs: usize,
    executions_left: usize,
}

/// `sabotage` is SQL for the store, and `config` is for the nodes.
fn run(rounds: usize, sabotage: &str, config: &str, settling_time: Duration) -> Aftermath {
    let home = Home::new();
    drop(SqliteStore::open(home.path("jobs.db")).unwrap());
    let store = rusqlite::Connection::open(home.path("jobs.db")).unwrap();
    store.execute_batch(&[history::WITNESS, sabotage].concat()).unwrap();
    home.write("node.toml", config);
    let mut nodes = ["a", "b", "c"].map(|name| home.serve(name, "--config node.toml"));
    let endpoint = |node: &Node| Endpoint { url: node.url.clone(), token: node.token() };
    let endpoints = Arc::new(Mutex::new(nodes.each_ref().map(endpoint)));
    let known = endpoints.clone();
    let client =
        Client::locating(move || Ok(known.lock().unwrap()[rand::random_range(0..3)].clone()), None);
    let client = client.unwrap().patience(Duration::from_secs(120));

    let (runtime, mut rng) = (tokio::runtime::Runtime::new().unwrap(), StdRng::seed_from_u64(1));
    let (mut users, mut kills_with_live_jobs) = (Vec::new(), 0);
    let has_live_job =
        |node: &Node| node.executions().iter().any(|folder| folder.join("started").exists());
    for round in 0..rounds {
        for index in 0..JOBS_A_ROUND {
            let plan = [Plan::StopWhileRunning, Plan::LetFinish, Plan::StopSoon, Plan::LetFinish]
                [index % 4];
            let (file, pause) =
                (home.path(format!("job-{round}-{index}")), rng.random_range(0..300));
            users.push(runtime.spawn(use_job(
                client.clone(),
                file,
                plan,
                Duration::from_millis(pause),
            )));
        }
        let first = rng.random_range(0..3);
        let mut victim = None;
        eventually("a live job", || {
            victim = (first..first + 3)
                .map(|index| index % 3)
                .find(|&index| has_live_job(&nodes[index]));
            victim.is_some()
        });
        let victim = victim.unwrap();
        std::thread::sleep(Duration::from_millis(rng.random_range(0..30)));
        let frozen = (round % 4 == 0).then(|| nodes[(victim + 1) % 3].pid());
        frozen.inspect(|&pid| signal(pid, Signal::STOP));
        nodes[victim].end(Signal::KILL);
        kills_with_live_jobs += usize::from(has_live_job(&nodes[victim]));
        std::thread::sleep(Duration::from_millis(rng.random_range(0..200)));
        frozen.inspect(|&pid| signal(pid, Signal::CONT));
        nodes[victim].revive();
        endpoints.lock().unwrap()[victim] = endpoint(&nodes[victim]);
    }
    let stories: Vec<Story> =
        users.into_iter().map(|user| runtime.block_on(user).unwrap()).collect();

    let dirty = "SELECT count(*) FROM jobs WHERE lane IS NOT '!clean'";
    let executions = || nodes.iter().map(|node| node.executions().len()).sum::<usize>();
    let deadline = Instant::now() + settling_time;
    while Instant::now() < deadline
        && store.query_one(dirty, [], |row| row.get::<_, u32>(0)).unwrap() as usize + executions()
            > 0
    {
        std::thread::sleep(Duration::from_millis(20));
    }
    let executions_left = executions();
    drop(nodes);

    let mut history = History::new();
    for story in &stories {
        let events = story.events.iter().map(|&(at, event)| (at, Sighting::Event(event)));
        history.insert(story.key.clone(), events.collect());
    }
    history::add_records(&mut history, &store);
    history::add_files(&mut history, &home);
    let status = |story: &Story| {
        store
            .query_one("SELECT status FROM jobs WHERE key = ?", [&story.key], |row| row.get(0))
            .unwrap()
    };
    let statuses = stories.iter().map(status).collect();
    Aftermath {
        stories,
        statuses,
        breaches: history::judge(history),
        kills_with_live_jobs,
        executions_left,
        home,
    }
}

#[test]
fn no_job_runs_twice_no_stop_is_lost_and_no_process_is_left() {
    let aftermath = run(60, "", "", Duration::from_secs(60));
    let Aftermath { home, stories, statuses, .. } = &aftermath;
    assert_eq!(aftermath.breaches, []);
    let mut stops_on_running_jobs = 0;
    for (story, status) in stories.iter().zip(statuses) {
        let file = home.read(&story.key);
        let words = Vec::from_iter(file.lines().filter_map(|line| line.split(' ').next()));
        match (story.plan, status.parse().unwrap()) {
            (Plan::LetFinish | Plan::StopSoon, Status::Succeeded) => {
                assert_eq!(words, ["started", "succeeded"])
            }
            (Plan::StopWhileRunning, Status::Stopped) => {
                assert_eq!(words, ["started", "stopped"]);
                stops_on_running_jobs += usize::from(story.stop == Some(StopResult::Accepted));
            }
            (Plan::StopSoon, Status::Stopped) => assert!(!words.contains(&"succeeded")),
            _ => panic!("{} is {status}, with {words:?}", story.key),
        }
    }
    let counts = [stories.len(), aftermath.kills_with_live_jobs, stops_on_running_jobs];
    println!("jobs, kills with live jobs, and stops on running jobs: {counts:?}");
    assert!(counts.iter().zip([500, 50, 100]).all(|(&count, least)| count >= least), "{counts:?}");
    assert_eq!(aftermath.executions_left, 0);
    eventually("no process is left", || home.processes().is_empty());
}

fn assert_broken(aftermath: Aftermath, guarantee: Guarantee) {
    assert!(
        aftermath.breaches.iter().any(|(_, breach)| breach.guarantee == guarantee),
        "{:?}",
        aftermath.breaches
    );
}

#[test]
fn executor_that_runs_a_job_twice_is_caught() {
    let twice =
        r#"executors.process = { type = "process", wrapper = ["sh", "-c", '"$@" && "$@"', "sh"] }"#;
    assert_broken(run(2, "", twice, Duration::from_secs(5)), Guarantee::NoDoubleSubmission);
}

#[test]
fn store_that_forgets_stops_is_caught() {
    let forgetful = "CREATE TRIGGER forget AFTER UPDATE ON jobs WHEN NEW.status = 'stopping' BEGIN
        UPDATE jobs SET attempts = OLD.attempts, status = OLD.status, lane = OLD.lane WHERE id = NEW.id;
    END;";
    assert_broken(run(2, forgetful, "", Duration::from_secs(2)), Guarantee::NoLostStop);
}
