//! The chaos test, with jobs of every kind, a proxy that loses and delays, and crashes of PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use jobproof_manager::Job;
use jobproof_manager::definition::{Count, Definition, StepDefinition};
use jobproof_model::guarantees::Guarantee;
use jobproof_sim::scene::instant_of;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::proxy::{Fate, Proxy};
use super::server::{Postgres, url_at};
use crate::chaos::{self, Arena, witnessed};
use crate::harness::{Home, Node};

/// Copies each write to a table that outlasts any node, inside the write's own transaction.
const WITNESS: &str = "
    SET search_path = jobproof;
    CREATE TABLE witness (at timestamptz, transaction xid8, id bigint, key text, attempts text, spec text);
    CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO witness VALUES (clock_timestamp(), pg_current_xact_id(), NEW.id, NEW.key, NEW.attempts, NEW.spec);
        RETURN NEW;
    END $$;
    CREATE TRIGGER copy AFTER INSERT OR UPDATE ON jobs FOR EACH ROW EXECUTE FUNCTION copy();";
const SCHEDULES: u32 = 5;

#[derive(Default)]
struct Trouble {
    is_on: AtomicBool,
    replies_lost: AtomicU32,
    requests_late: AtomicU32,
}

struct Database {
    server: Postgres,
    proxy: Proxy,
    trouble: Arc<Trouble>,
}

impl Database {
    fn start(sabotage: &str) -> Self {
        let (server, trouble) = (Postgres::start(), Arc::<Trouble>::default());
        super::reach(&server.url()).unwrap();
        server.sql(&[WITNESS, sabotage].concat());
        let (counts, mut rng) = (trouble.clone(), StdRng::seed_from_u64(1));
        let proxy = Proxy::start(server.port, move |bytes| {
            let writes_a_job = bytes.windows(9).any(|word| word == b"queued_at");
            let (count, fate) = match rng.random_range(0..100) {
                _ if !writes_a_job || !counts.is_on.load(Ordering::Relaxed) => {
                    return Fate::Delivered;
                }
                0..4 => (&counts.replies_lost, Fate::ReplyLost),
                4..8 => (
                    &counts.requests_late,
                    Fate::Late(Duration::from_millis(rng.random_range(1..2000))),
                ),
                _ => return Fate::Delivered,
            };
            count.fetch_add(1, Ordering::Relaxed);
            fate
        });
        Self { server, proxy, trouble }
    }
}

fn batch(command: Vec<String>) -> Definition {
    let step = |name: &str, partitions| StepDefinition {
        name: name.into(),
        command: Some(command.clone()),
        partitions,
        ..StepDefinition::default()
    };
    Definition {
        steps: Some(vec![step("a", Some(Count::Number(4))), step("b", None)]),
        ..Definition::default()
    }
}

fn application(command: Vec<String>) -> Definition {
    let driver =
        r#"for name in 0 1; do jobproof run --name $name --grace 20s --wait -- "$@"; done"#;
    let driver = ["bash", "-c", driver, "driver"].map(String::from).into_iter().chain(command);
    Definition { application: Some(true), ..chaos::single(witnessed(driver)) }
}

impl Arena for Database {
    fn flags(&self) -> String {
        format!("--store {} --pool default=48", url_at(self.proxy.port))
    }

    fn jobs(&self) -> Vec<fn(Vec<String>) -> Definition> {
        [vec![batch as fn(_) -> _; 8], vec![application; 4], vec![chaos::single; 36]].concat()
    }

    fn before_round(&mut self, round: usize, node: &Node) {
        let job = shell_words::join(witnessed(["true"]));
        for name in (0..SCHEDULES).filter(|_| round == 0) {
            node.run(&format!(
                "schedule add s{name} --every 1s --overlap allow --missed all -- {job}"
            ))
            .ok();
        }
        self.trouble.is_on.store(true, Ordering::Relaxed);
        if round % 20 == 10 {
            self.server.control("restart -m immediate");
        }
    }

    fn calm_down(&mut self, node: &Node) {
        (0..SCHEDULES).for_each(|name| drop(node.run(&format!("schedule pause s{name}")).ok()));
        self.trouble.is_on.store(false, Ordering::Relaxed);
    }

    fn dirty_jobs(&self) -> u32 {
        let sql = "SELECT count(*) FROM jobproof.jobs WHERE coalesce(is_dirty, lane IS DISTINCT FROM '!clean')";
        self.server.sql(sql)[0][0].parse().unwrap()
    }

    fn writes(&self) -> Vec<(i64, Job)> {
        let rows = self.server.sql(
            "SELECT (extract(epoch FROM min(at) OVER (PARTITION BY transaction)) * 1e6)::bigint, id, key, attempts, spec
             FROM jobproof.witness ORDER BY at",
        );
        let read = |row: Vec<String>| {
            (
                row[0].parse().unwrap(),
                chaos::record(row[1].parse().unwrap(), &row[2], &row[3], &row[4]),
            )
        };
        rows.into_iter().map(read).collect()
    }
}

#[test]
fn nothing_runs_twice_and_neither_a_job_nor_a_stop_is_lost() {
    let (home, mut database) = (Home::new(), Database::start(""));
    let aftermath = chaos::run(&home, &mut database, 64, Duration::from_mins(2));
    aftermath.assert_sound(&home, 5000);
    for name in 0..SCHEDULES {
        let source = Some(format!("schedule:s{name}").into());
        let fired = aftermath.jobs.values().filter(|job| job.spec.source == source);
        let instants = Vec::from_iter(fired.map(|job| instant_of(job).0));
        assert!(
            instants.len() > 10 && instants.windows(2).all(|pair| pair[1] - pair[0] == 1_000_000),
            "{instants:?}"
        );
    }
    let faults = [&database.trouble.replies_lost, &database.trouble.requests_late]
        .map(|count| count.load(Ordering::Relaxed));
    println!("replies lost, and requests that came late: {faults:?}");
    assert!(faults.iter().all(|&count| count >= 50), "{faults:?}");
}

#[test]
fn store_that_forgets_stops_is_caught() {
    let mut database = Database::start(
        "CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN OLD.version := NEW.version; RETURN OLD; END $$;
         CREATE TRIGGER forget BEFORE UPDATE ON jobs FOR EACH ROW WHEN (NEW.status = 'stopping') EXECUTE FUNCTION forget();",
    );
    chaos::run(&Home::new(), &mut database, 1, Duration::from_secs(2))
        .assert_broken(Guarantee::NoLostStop);
}
