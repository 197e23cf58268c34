//! `why` names each thing that a job can wait for, and its advice works.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Home, Node, eventually};

#[track_caller]
fn await_cause(node: &Node, id: &str, cause: &str) -> Value {
    let why = || node.run(&format!("why {id} --json")).json();
    eventually(cause, || why()["cause"] == cause);
    why()
}

#[test]
fn queued_job_says_what_keeps_it_from_a_slot() {
    let home = Home::new();
    let node = home.serve("a", "--pool default=1");
    let retried = node.script("--retries 1 --backoff 1h", "exit 1");
    let why = await_cause(&node, &retried, "back-off");
    assert!(why["next"].as_str().unwrap().starts_with("attempt 2 is due at"), "{why}");
    await_cause(&node, &node.script("--executor nowhere", "true"), "no-executor");
    await_cause(&node, &node.script("--pool gpu", "true"), "no-pool");

    let hog = node.script("", "sleep 600");
    let why = await_cause(&node, &hog, "running");
    assert_eq!(why["since"], node.show(&hog)["started_at"]);
    let waiting = node.script("", "true");
    await_cause(&node, &waiting, "pool-full");
    assert!(
        node.run(&format!("why {waiting}")).ok().contains("pool default, where its executor has 1")
    );
    node.run(&format!("stop {hog}")).ok();
    await_cause(&node, &waiting, "ended");
    node.run("why 99").fails(1, "no such job");
}

#[test]
fn stop_that_is_ignored_and_host_that_is_gone_are_left_by_the_advice_given() {
    let home = Home::new();
    let (mut a, b) = (home.serve("a", ""), home.serve("b", "--pool default=0"));
    let id = b.script("--grace 1h", "trap '' TERM; echo $$ > pid; while :; do sleep 1; done");
    home.pids("pid", 1);
    b.run(&format!("stop {id}")).ok();
    await_cause(&b, &id, "stop-unconfirmed");
    a.end(Signal::TERM);
    let why = await_cause(&b, &id, "host-unreachable");
    assert!(why["waiting_for"].as_str().unwrap().contains("node a"), "{why}");
    let advice = why["next"].as_str().unwrap().split('`').nth(1).unwrap();
    b.run(advice.strip_prefix("jobproof ").unwrap()).ok();
    assert_eq!(await_cause(&b, &id, "ended")["status"], "lost");
}

#[test]
fn parent_waits_for_its_step_and_a_recovered_job_for_its_claim() {
    let home = Home::new();
    let node = home.serve("a", "");
    home.write("job.toml", "[[steps]]\nname = 'load'\ncommand = ['sleep', '600']");
    let batch = node.run("run --file job.toml").ok();
    assert_eq!(await_cause(&node, &batch, "children")["waiting_for"], "it waits for its step load");

    let driver = "[ $JOBPROOF_ATTEMPT = 2 ] && exec sleep 600
        jobproof run --name copy --pool gpu -- true > child; kill -9 $$";
    node.script("--application", driver);
    await_cause(&node, &home.pids("child", 1)[0].to_string(), "unclaimed");
}

#[test]
fn executor_that_cannot_prepare_is_not_taken_for_a_full_pool() {
    let home = Home::new();
    let node = home.serve("a", "");
    let (executions, aside) = (home.path("a/executions"), home.path("aside"));
    std::fs::rename(&executions, &aside).unwrap();
    home.write("a/executions", "not a folder");
    let id = node.script("", "true");
    let why = await_cause(&node, &id, "not-launched");
    assert!(why["waiting_for"].as_str().unwrap().contains("0 slots in use"), "{why}");

    std::fs::remove_file(&executions).unwrap();
    std::fs::rename(&aside, &executions).unwrap();
    node.await_status(&id, "succeeded");
}
