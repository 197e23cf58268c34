//! What a node keeps to itself, and what it does when its store or its disk fails.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use rustix::process::{Pid, Resource, Rlimit, Signal};

use crate::harness::{Home, JOBPROOF, Ran, eventually};

fn assert_private(path: &Path) {
    let Ok(metadata) = path.metadata() else { return };
    assert_eq!(metadata.permissions().mode() & 0o077, 0, "{}", path.display());
    if metadata.is_dir() {
        path.read_dir().unwrap().for_each(|entry| assert_private(&entry.unwrap().path()));
    }
}

#[test]
fn files_are_for_their_owner_alone() {
    let home = Home::new();
    home.write("jobs.db", "");
    let node = home.serve("a", "");
    node.script("", "echo secret; sleep 600");
    eventually("the log", || node.run("logs 1").ok() == "secret");
    for name in ["a", "jobs.db", "jobs.db-wal", "jobs.db-shm"] {
        assert!(home.path(name).exists());
        assert_private(&home.path(name));
    }
}

#[test]
fn job_gets_no_secret_of_the_node_and_shows_none_of_its_own() {
    let home = Home::new();
    let node = home.serve_with("a", "", |command| {
        command
            .env("JOBPROOF_TOKEN", "node-secret")
            .env("PGPASSWORD", "node-secret")
            .env("JOBPROOF_LOG", "trace");
    });
    let run = |line: &str| {
        Ran::from(node.command(line).env("JOBPROOF_TOKEN", "node-secret").output().unwrap()).ok()
    };
    let seen = run("run --wait --env PASS=job-secret -- sh -c 'env; cat /proc/$PPID/environ'");
    assert!(seen.contains("PASS=job-secret") && !seen.contains("node-secret"), "{seen}");
    let shown =
        ["show 1", "show 1 --json", "list", "list --json"].map(run).concat() + &home.read("a.log");
    assert!(shown.contains("PASS") && !shown.contains("-secret"), "{shown}");
}

#[test]
fn credential_reaches_only_its_own_job_and_only_while_its_attempt_is_live() {
    let home = Home::new();
    let node = home.serve("a", "");
    node.run("run --wait -- true").ok();
    let script = "echo $JOBPROOF_CREDENTIAL > credential; jobproof show $JOBPROOF_JOB > own; \
        for line in 'show 1' list 'run -- true'; do jobproof $line; done 2> denied; echo 1 > done; sleep 600";
    node.script(&format!("--env JOBPROOF_TOKEN={}", node.token()), script);
    home.pids("done", 1);
    assert!(home.read("own").starts_with("job 2 is"));
    assert_eq!(home.read("denied").lines().filter(|line| line.contains(" only ")).count(), 3);

    let credential = home.read("credential").trim().to_owned();
    let show_with = |credential: &str| {
        let mut command = home.command(&format!("show 2 --server {}", node.url));
        Ran::from(command.env("JOBPROOF_CREDENTIAL", credential).output().unwrap())
    };
    show_with(&credential).ok();
    node.run("stop 2 --wait").ok();
    node.run("restart 2").ok();
    show_with(&credential).fails(1, "live attempt");
    show_with(&credential.replacen("2.1.", "2.2.", 1)).fails(1, "live attempt");
}

#[test]
fn two_nodes_cannot_hold_one_data_folder() {
    let home = Home::new();
    let node = home.serve("a", "");
    home.run("serve --data a --listen 127.0.0.1:0").fails(1, "another node holds it");
    node.run("run --wait -- true").ok();
}

#[test]
fn node_keeps_to_the_store_that_it_was_last_given() {
    let home = Home::new();
    home.serve("a", "").run("run --wait -- true").ok();
    let mut node = home
        .command("serve --data a --listen 127.0.0.1:0")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    home.run("show 1 --data a --patience 30s").ok();
    node.kill().and_then(|()| node.wait()).unwrap();
}

#[test]
fn plain_http_off_loopback_is_refused() {
    Home::new().run("serve --listen 0.0.0.0:0").fails(2, "--behind-tls-proxy");
}

#[test]
fn tls_is_served_and_checked_and_jobs_still_reach_their_node() {
    let home = Home::new();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    home.write("cert.pem", made.cert.pem());
    home.write("key.pem", made.signing_key.serialize_pem());
    home.write(
        "other.pem",
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap().cert.pem(),
    );
    let node = home.serve("a", "--tls-cert cert.pem --tls-key key.pem");
    assert!(node.url.starts_with("https://"));
    home.run(&format!("list --patience 0s --server {} --ca-cert other.pem", node.url))
        .fails(3, "certificate");
    let ran = home
        .run(&format!("run --wait --server {} --ca-cert cert.pem -- jobproof show 1", node.url));
    assert!(ran.ok().starts_with("job 1 is"));
}

#[test]
fn newer_execution_folder_and_escaping_name_are_refused() {
    let home = Home::new();
    home.serve("a", "").end(Signal::TERM);
    home.write("a/executions/process/site.json", r#"{"format": 2, "id": "x"}"#);
    home.run("serve --data a --listen 127.0.0.1:0").fails(2, "it has format 2");
    home.write("node.toml", "[executors.'..']\ntype = 'process'");
    home.run("serve --data b --listen 127.0.0.1:0 --config node.toml").fails(2, "not begin with");
}

#[test]
fn locked_store_gives_an_error_and_sending_again_makes_one_job() {
    let home = Home::new();
    let node = home.serve("a", "");
    let lock = rusqlite::Connection::open(home.path("jobs.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    let line = "run --patience 0s --key k -- sh -c 'echo ran >> ran'";
    node.run(line).fails(3, "database is locked; it is safe to send it again with --key k");
    drop(lock);
    assert_eq!(node.run(line).ok(), "1");
    node.run("wait 1").ok();
    assert_eq!(home.read("ran"), "ran\n");
}

/// A limit on the size of files stands in for a full disk, which takes privileges to arrange.
#[test]
fn full_disk_gives_an_error_and_loses_nothing_that_was_acknowledged() {
    let home = Home::new();
    let mut serve = home.program("bash");
    serve.args([
        "-c",
        "trap '' XFSZ; exec $0 serve --data a --listen 127.0.0.1:0 > up 2> /dev/null",
        JOBPROOF,
    ]);
    let mut node = serve.spawn().unwrap();
    eventually("the node", || !home.read("up").is_empty());
    let limit = |current| {
        rustix::process::prlimit(
            Some(Pid::from_child(&node)),
            Resource::Fsize,
            Rlimit { current, maximum: None },
        )
        .unwrap()
    };
    home.run("run --data a -- bash -c 'echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo done; exit 4'").ok();
    home.pids("pid", 1);

    limit(Some(1));
    home.write("go", "");
    home.run("run --data a --patience 0s -- true").fails(3, "the store failed");
    limit(None);
    assert_eq!(home.run("wait 1 --data a").code, 4);
    assert_eq!(home.run("logs 1 --data a").ok(), "done");
    node.kill().and_then(|()| node.wait()).unwrap();
}
