//! PostgreSQL as the store.

mod chaos;
mod proxy;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use jobproof_manager::store::{Clock, PostgresStore, Request, Response, Store};
use jobproof_manager::{Job, Spec};
use jobproof_model::protocol::{Now, Reply, StoreCall, Write, moves};
use proxy::{Fate, Proxy};
use server::{PASSWORD, Postgres, url_at};

use crate::cases::{self, Maker};
use crate::harness::{Home, eventually};

impl Maker for Postgres {
    fn with_clock(&self, clock: Clock) -> Box<dyn Store> {
        Box::new(PostgresStore::new(&self.fresh_url()).unwrap().with_clock(clock))
    }

    fn pair(&self) -> [Box<dyn Store>; 2] {
        let url = self.fresh_url();
        [(); 2].map(|()| Box::new(PostgresStore::new(&url).unwrap()) as _)
    }
}

cases::suite!(Postgres::start());

fn reach(url: &str) -> Result<PostgresStore, String> {
    let mut store = PostgresStore::new(url).map_err(|error| error.to_string())?;
    store.execute(vec![Request::Nodes]).map(|_| store).map_err(|error| error.to_string())
}

fn new_job(key: &str, input: &str) -> Job {
    moves::new_job(key.into(), Arc::new(Spec::new("e", input)), Now::default())
}

fn insert(key: &str, input: &str) -> Request {
    Request::Call(StoreCall::Commit(Write::Insert(new_job(key, input)).into()))
}

#[test]
fn nodes_that_start_together_create_the_schema_once() {
    let server = Postgres::start();
    for _ in 0..5 {
        let (url, barrier) = (server.fresh_url(), std::sync::Barrier::new(8));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (barrier.wait(), reach(&url).unwrap()));
            }
        });
    }
    assert_eq!(server.sql("SELECT format FROM s4.store"), [["1"]]);
}

#[test]
fn batch_of_commits_and_reads_is_one_round_trip_and_one_transaction() {
    let (server, withholds) = (Postgres::start(), Arc::new(AtomicBool::new(false)));
    let is_on = withholds.clone();
    let proxy = Proxy::start(server.port, move |_| {
        if is_on.load(Ordering::SeqCst) { Fate::ReplyLost } else { Fate::Delivered }
    });
    let mut store = reach(&url_at(proxy.port)).unwrap();
    store.execute(vec![insert("first", "")]).unwrap();
    withholds.store(true, Ordering::SeqCst);
    let inserts = (0..10).map(|key| insert(&key.to_string(), ""));
    assert!(store.execute(inserts.chain([Request::Nodes]).collect()).is_err());
    let landed =
        "SELECT count(*), count(DISTINCT xmin::text) FROM jobproof.jobs WHERE key <> 'first'";
    eventually("they land, with no reply", || server.sql(landed) == [["10", "1"]]);
}

#[test]
fn node_that_freezes_mid_commit_holds_nobody_up() {
    let server = Postgres::start();
    let mut other = reach(&server.url()).unwrap();
    // The refusals carry more than the sockets can hold.
    let large = |key: u8| insert(&format!("large-{key}"), &"x".repeat(1 << 20));
    other.execute((0..30).map(large).collect()).unwrap();
    for withheld in [0, 5, 15, 60, 100, 140, 200] {
        let (key, frozen) = (format!("contested-{withheld}"), Arc::new(AtomicUsize::new(0)));
        let count = frozen.clone();
        let proxy = Proxy::start(server.port, move |bytes| {
            match bytes.windows(9).any(|word| word == b"contested") {
                true => (count.fetch_add(1, Ordering::SeqCst), Fate::Frozen { withheld }).1,
                false => Fate::Delivered,
            }
        });
        let mut store = reach(&url_at(proxy.port)).unwrap();
        store.execute(vec![large(0)]).unwrap();
        let batch = (0..30)
            .map(|key| insert(&format!("large-{key}"), ""))
            .chain([insert(&key, "")])
            .collect();
        std::thread::spawn(move || store.execute(batch));
        eventually("it has frozen", || frozen.load(Ordering::SeqCst) > 0);
        std::thread::sleep(std::time::Duration::from_millis(100));
        let answer = other.execute(vec![insert(&key, "")]).unwrap().responses.remove(0);
        let has_landed = matches!(answer, Response::Reply(Reply::Conflict(_)));
        assert!(has_landed || withheld > 0, "{answer:?}");
    }
}

#[test]
fn restart_read_only_spell_and_cut_connection_are_ridden_out() {
    let (server, home) = (Postgres::start(), Home::new());
    let node = home.serve("a", &format!("--store {}", server.url()));
    let cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'jobproof'";
    let read_only = |value| server.set("default_transaction_read_only", value);
    let spells: [(&dyn Fn(), &dyn Fn()); 3] = [
        (&|| server.control("stop -m immediate"), &|| server.control("start")),
        (&|| read_only("on"), &|| read_only("off")),
        (&|| drop(server.sql(cut)), &|| drop(server.sql(cut))),
    ];
    for (index, (begin, end)) in spells.into_iter().enumerate() {
        let id = node.script(
            "",
            &format!("echo $$ >> {index}; until [ -e go-{index} ]; do sleep 0.01; done; echo done"),
        );
        node.await_status(&id, "running");
        begin();
        home.write(&format!("go-{index}"), "");
        std::thread::sleep(std::time::Duration::from_secs(1));
        end();
        assert_eq!(node.run(&format!("wait {id} --json")).json()["status"], "succeeded");
        assert_eq!(
            (node.run(&format!("logs {id}")).ok(), home.pids(&index.to_string(), 1).len()),
            ("done".into(), 1)
        );
    }
    let log = home.read("a.log");
    assert!(log.contains("Connection refused") && log.contains("does not allow writes"), "{log}");
    assert!(!log.contains(PASSWORD));
}

#[test]
fn wrong_url_gives_an_error_that_says_what_is_wrong_and_hides_the_password() {
    let (server, home) = (Postgres::start(), Home::new());
    let url = server.url();
    reach(&format!("{url}?schema=newer")).unwrap();
    server.sql(&format!("UPDATE newer.store SET format = 2; CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'; CREATE TABLE public.t ()"));
    for (url, complaint) in [
        (url_at(1), "Connection refused"),
        (url.replace("admin:", "admin:not-"), "password authentication failed"),
        (url.replace("admin:", "guest:"), "permission denied for database postgres"),
        (format!("{url}x"), "database \"postgresx\" does not exist"),
        (format!("{url}?sslmode=require"), "server does not support TLS"),
        (format!("{url}?colour=red"), "unknown option `colour`"),
        (format!("{url}?schema=newer"), "upgrade jobproof"),
        (format!("{url}?schema=public"), "another program"),
        (url.replace("postgres://", "mysql://"), "must begin with postgres://"),
        (format!("'host=db password={PASSWORD}'"), "must begin with postgres://"),
    ] {
        let ran = home.run(&format!("serve --listen 127.0.0.1:0 --store {url}"));
        ran.fails(2, complaint);
        assert!(!ran.err.contains(PASSWORD), "{ran:?}");
    }
}

#[test]
fn sslmode_decides_how_far_the_certificate_is_checked() {
    let server = Postgres::start();
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".into()]).unwrap());
    let (root, stranger) =
        (server.write("own.pem", &own.cert.pem()), server.write("other.pem", &other.cert.pem()));
    server.set("ssl_cert_file", &root);
    server.set("ssl_key_file", &server.write("key.pem", &own.signing_key.serialize_pem()));
    server.set("ssl", "on");
    server.control("restart");
    let is_encrypted =
        "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name";
    for (index, (host, query, expected)) in [
        ("127.0.0.1", "sslmode=disable".into(), Some("f")),
        ("127.0.0.1", "sslmode=prefer".into(), Some("t")),
        ("127.0.0.1", "sslmode=require".into(), Some("t")),
        ("127.0.0.1", format!("sslmode=require&sslrootcert={stranger}"), None),
        ("127.0.0.1", format!("sslmode=verify-ca&sslrootcert={root}"), Some("t")),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={root}"), None),
        ("localhost", format!("sslmode=verify-full&sslrootcert={root}"), Some("t")),
        ("localhost", "sslmode=verify-full".into(), None),
    ]
    .into_iter()
    .enumerate()
    {
        let url = format!(
            "{}?{query}&application_name=n{index}",
            server.url().replace("127.0.0.1", host)
        );
        match (reach(&url), expected) {
            (Ok(_store), Some(ssl)) => {
                assert_eq!(server.sql(&format!("{is_encrypted} = 'n{index}'")), [[ssl]])
            }
            (Err(error), None) => assert!(error.contains("certificate"), "{error}"),
            (reached, _) => panic!("{query}: {:?}", reached.err()),
        }
    }
}

#[test]
fn silent_host_does_not_keep_the_node_from_the_next() {
    let (server, silent) = (Postgres::start(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = server.url().replace('@', &format!("@{},", silent.local_addr().unwrap()));
    assert_eq!(reach(&url).err(), None);
}

#[test]
fn dead_rows_that_pile_up_break_nothing_and_a_running_job_makes_none() {
    let (server, home) = (Postgres::start(), Home::new());
    server.set("autovacuum", "off");
    let node = home.serve("a", &format!("--store {}", server.url()));
    let resident = node.script("", "sleep 600");
    node.await_status(&resident, "running");
    let version = || server.sql(&format!("SELECT xmin FROM jobproof.jobs WHERE id = {resident}"));
    let before = version();
    home.write("job.toml", "steps = [{ name = 's', command = ['sh', '-c', 'echo $JOBPROOF_PARTITION >> ran'], partitions = 1000 }]");
    node.run("run --file job.toml --wait").ok();
    let mut partitions = home.pids("ran", 1000);
    partitions.sort();
    assert_eq!((partitions, version()), ((0..1000).collect(), before));
}

#[test]
fn bench_runs_each_job_once_over_many_nodes_and_connections_and_drops_its_schema() {
    let (server, home) = (Postgres::start(), Home::new());
    let url = server.fresh_url();
    reach(&url).unwrap();
    for workload in
        ["bulk --nodes 3 --jobs 20000", "single --jobs 500", "start --jobs 5", "stop --jobs 5"]
    {
        let said = home.run(&format!("bench {workload} --store '{url}'")).ok();
        assert!(said.ends_with("jobs ran once"), "{said}");
    }
    assert_eq!(server.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'jobs'"), [["1"]]);
}

#[test]
fn store_of_format_1_opens_whole() {
    let server = Postgres::start();
    server.sql(&std::fs::read_to_string(crate::samples::sample("postgres-1.sql")).unwrap());
    crate::samples::check_store(&Home::new(), &server.url());
}

#[test]
fn jobs_that_are_submitted_together_get_their_ids_in_order() {
    let server = Postgres::start();
    let ids = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let builder =
            jobproof_manager::Manager::builder(PostgresStore::new(&server.fresh_url()).unwrap());
        let jobs = (0..10_000).map(|_| (None, Spec::new("e", "")));
        builder.start().await.unwrap().submit_all(jobs).await
    });
    assert!(ids.into_iter().map(|job| job.unwrap().id).is_sorted());
}
