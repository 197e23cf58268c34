//! What an operator meets: metrics, health, logs, passes, colour and completions.

use rustix::process::Signal;
use serde_json::Value;

use crate::api::{fetch, send};
use crate::harness::{Home, Node, Ran, eventually, signal};

/// The value on the line that begins with this name and these labels.
fn metric(node: &Node, name: &str) -> Option<f64> {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let text = runtime.block_on(async {
        fetch(node, &node.token(), "GET /metrics").send().await.unwrap().text().await.unwrap()
    });
    text.lines().find_map(|line| line.strip_prefix(&format!("jobproof_{name} "))?.parse().ok())
}

fn status(node: &Node, token: &str, line: &str, body: &str) -> u16 {
    tokio::runtime::Runtime::new().unwrap().block_on(send(node, token, line, body)).0
}

#[test]
fn metrics_follow_the_queues_the_stops_the_schedules_and_the_losses() {
    let home = Home::new();
    let node = home.serve("a", "");
    let gauges = ["stop_oldest_seconds", "schedule_lag_seconds", "attempts_lost_total"];
    assert_eq!(gauges.map(|name| metric(&node, name)), [Some(0.0); 3]);

    (0..3).for_each(|_| drop(node.script("--pool gpu", "true")));
    let stubborn =
        node.script("--grace 1h", "trap '' TERM; echo $PPID > pid; while :; do sleep 1; done");
    let supervisor = home.pids("pid", 1)[0];
    node.run(&format!("stop {stubborn}")).ok();
    node.run("schedule add slow --every 1s --overlap queue -- sleep 600").ok();
    eventually("the depth", || metric(&node, r#"queue_depth{pool="gpu"}"#) == Some(3.0));
    assert_eq!(metric(&node, r#"pool_slots{pool="default"}"#), Some(16.0));
    for name in [r#"queue_oldest_seconds{pool="gpu"}"#, gauges[0], gauges[1], "commit_seconds_sum"]
    {
        eventually(name, || metric(&node, name) > Some(0.0));
    }
    assert!(metric(&node, "clock_skew_seconds").unwrap().abs() < 60.0);

    signal(supervisor, Signal::KILL);
    eventually("the loss is cleaned up", || node.show(&stubborn)["clean"] == true);
    assert_eq!(metric(&node, gauges[2]), Some(1.0));
    eventually("no stop is pending", || metric(&node, gauges[0]) == Some(0.0));
}

#[test]
fn health_fails_while_the_store_takes_no_write_and_recovers() {
    let home = Home::new();
    let node = home.serve("a", "");
    let lock = rusqlite::Connection::open(home.path("jobs.db")).unwrap();
    lock.execute_batch("BEGIN IMMEDIATE").unwrap();
    eventually("it fails", || status(&node, "", "GET /health", "") == 503);
    assert_eq!(metric(&node, "store_up"), Some(0.0));
    drop(lock);
    eventually("it recovers", || status(&node, "", "GET /health", "") == 200);
}

#[test]
fn pass_reads_and_stops_and_cannot_choose_what_runs() {
    let home = Home::new();
    let node = home.serve("a", "");
    node.script("--pool gpu", "true");
    let link = node.run("ui").ok();
    let pass = link.strip_prefix(&format!("{}/#pass=", node.url)).unwrap();
    for (line, body, expected) in [
        ("GET /v1/jobs", "", 200),
        ("POST /v1/jobs/1/stop", "", 200),
        ("POST /v1/jobs/1/restart", r#"{"after": 1, "values": {"a": "b"}}"#, 403),
        ("POST /v1/jobs/1/restart", r#"{"after": 1}"#, 200),
        ("POST /v1/jobs", r#"{"command": ["true"]}"#, 403),
        ("POST /v1/templates/t", r#"{"command": ["true"]}"#, 403),
        ("PATCH /v1/schedules/s", "", 403),
        ("POST /v1/schedules/s", "", 403),
        ("POST /v1/passes", "", 403),
    ] {
        assert_eq!(status(&node, pass, line, body), expected, "{line} {body}");
    }
}

#[test]
fn log_has_one_json_document_a_line_if_asked() {
    let home = Home::new();
    for (name, flags, is_json) in
        [("a", "--log-format json", true), ("b", "--log-format text", false)]
    {
        home.serve(name, flags).end(Signal::TERM);
        let log = home.read(&format!("{name}.log"));
        let parsed = Vec::from_iter(log.lines().flat_map(serde_json::from_str::<Value>));
        assert_eq!(parsed.len(), if is_json { log.lines().count() } else { 0 }, "{log}");
        assert_eq!(parsed.iter().any(|line| line["message"] == "shut down"), is_json, "{log}");
        assert!(!log.contains('\x1b'));
    }
    let mistyped = home.command("serve").env("JOBPROOF_LOG", "warning").output().unwrap();
    Ran::from(mistyped).fails(2, "JOBPROOF_LOG must be");
}

#[test]
fn colour_stays_out_of_pipes_and_yields_to_no_color() {
    let home = Home::new();
    let node = home.serve("a", "");
    node.run("run --wait -- true").ok();
    let list = |variables: &[&str]| {
        let mut command = node.command("list");
        Ran::from(command.envs(variables.iter().map(|name| (name, "1"))).output().unwrap()).ok()
    };
    let (piped, forced) = (list(&[]), list(&["CLICOLOR_FORCE"]));
    assert_eq!(
        forced.replace("\x1b[32msucceeded\x1b[0m", "SUCCEEDED"),
        piped.replace("succeeded", "SUCCEEDED")
    );
    assert_eq!(list(&["CLICOLOR_FORCE", "NO_COLOR"]), piped);
}

#[test]
fn bash_completes_a_command_and_its_flags() {
    let home = Home::new();
    home.write("completions", home.run("completions bash").ok());
    let script = "source completions; COMP_WORDS=(jobproof stop --for); COMP_CWORD=2
        _jobproof jobproof --for stop; echo $COMPREPLY";
    assert_eq!(
        Ran::from(home.program("bash").args(["-c", script]).output().unwrap()).ok(),
        "--force"
    );
}
