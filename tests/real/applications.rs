//! Applications whose drivers are shell scripts.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Home, eventually, signal};

fn each(job: &Value, field: &str) -> Value {
    job["children"].as_array().unwrap().iter().map(|child| child[field].clone()).collect()
}

#[test]
fn manuals_example_works_as_written() {
    let home = Home::new();
    let node = home.serve("a", "");
    let mut blocks = include_str!("../../docs/applications.md")
        .split("```sh\n")
        .skip(1)
        .filter_map(|block| block.split("```").next());
    home.write("pipeline.sh", blocks.next().unwrap());
    assert_eq!(
        node.run(blocks.next().unwrap().strip_prefix("jobproof ").unwrap()).ok(),
        "loading 42 rows\nall done"
    );
    assert_eq!(each(&node.show("1"), "status"), json!(["succeeded", "succeeded", "succeeded"]));
}

/// Holds at the point that the file `point` names, until there is a file `go`.
const AT: &str = "if [ $1 = $(cat point) -a ! -e go ]; then echo 1 > there; until [ -e go ]; do sleep 0.01; done; fi";
const THREE_JOBS: &str = r#"
    set -e
    echo $$ $PPID > driver
    for job in a b c; do
        sh at.sh before-$job
        out=$out$(jobproof run --name $job --wait -- sh -c "echo $job >> ran; sh at.sh during-$job; echo $job")
    done
    sh at.sh after
    echo $out > out
"#;

#[test]
fn script_that_is_killed_at_any_point_with_its_node_runs_each_job_once() {
    for point in ["before-a", "during-a", "before-b", "during-b", "before-c", "during-c", "after"] {
        for (victim, first_attempt) in [(0, "failed"), (1, "lost")] {
            let home = Home::new();
            let mut node = home.serve("a", "");
            [("at.sh", AT), ("driver.sh", THREE_JOBS), ("point", point)]
                .iter()
                .for_each(|(name, text)| home.write(name, text));
            node.run("run --application -- sh driver.sh").ok();
            home.pids("there", 1);
            node.end(Signal::KILL);
            signal(home.pids("driver", 2)[victim], Signal::KILL);
            node.revive();
            eventually("the failover", || node.show("1")["attempts"][1]["status"] == "running");
            home.write("go", "");
            let job = node.run("wait 1 --json").json();
            assert_eq!(
                json!([job["status"], job["attempts"][0]["status"]]),
                json!(["succeeded", first_attempt]),
                "{point}"
            );
            assert_eq!([home.read("ran"), home.read("out")], ["a\nb\nc\n", "abc\n"], "{point}");
        }
    }
}

#[test]
fn job_that_a_rerun_does_not_claim_fails_and_was_never_launched() {
    let home = Home::new();
    let node = home.serve("a", "");
    let script = "if [ $JOBPROOF_ATTEMPT = 1 ]; then jobproof run --name left --pool late -- touch launched; kill -9 $$; fi; \
        jobproof run --name right --wait -- true; until [ -e go ]; do sleep 0.01; done";
    node.script("--application", script);
    eventually("the other branch", || {
        each(&node.show("1"), "status") == json!(["suspended", "succeeded"])
    });
    let version = node.show("2")["version"].clone();
    let _late = home.serve("late", "--pool late=1");
    eventually("the barred launch", || node.show("2")["version"] != version);
    assert_eq!(each(&node.show("1"), "clean"), json!([false, false]));

    home.write("go", "");
    node.run("wait 1").ok();
    eventually("the cleaning", || node.show("1")["clean"] == true);
    let left = node.show("2");
    assert_eq!(
        json!([left["name"], left["status"], left["clean"], left["attempts"][0]["node"]]),
        json!(["left", "failed", true, null])
    );
    assert!(
        left["reason"].as_str().unwrap().contains("without claiming")
            && !home.path("launched").exists()
    );
}

#[test]
fn driver_that_fails_stops_its_jobs_and_a_restart_reruns_those_that_did_not_succeed() {
    let home = Home::new();
    let node = home.serve("a", "");
    let script = "jobproof run --name a --wait -- sh -c 'echo a >> ran'; jobproof run --name b -- sh -c '[ -e go ] || sleep 600; sleep 0.2; echo b >> ran'; [ -e go ]";
    node.script("--application", script);
    assert_eq!(each(&node.run("wait 1 --json").json(), "status"), json!(["succeeded", "stopped"]));
    home.write("go", "");
    node.run("restart 1 --wait").ok();
    assert_eq!(home.read("ran"), "a\nb\n");
}

#[test]
fn stop_reaches_the_jobs_at_once_and_leaves_the_application_restartable() {
    let home = Home::new();
    let node = home.serve("a", "");
    let script = "trap '' TERM; jobproof run --name a -- sh -c 'echo 1 > up; [ -e go ] || exec sleep 600'; until [ -e go ]; do sleep 0.01; done";
    node.script("--application --grace 1h", script);
    home.pids("up", 1);
    node.run("stop 1").ok();
    node.await_status("2", "stopped");
    home.write("go", "");
    assert_eq!(node.run("wait 1").code, 123);
    assert_eq!(each(&node.run("restart 1 --wait --json").json(), "status"), json!(["succeeded"]));
}

#[test]
fn rerun_gets_the_same_output_from_a_job_that_was_retried() {
    let home = Home::new();
    let node = home.serve("a", "");
    let script = "jobproof run --name a --wait --retries 1 --backoff 1ms -- sh -c 'echo $JOBPROOF_ATTEMPT; [ $JOBPROOF_ATTEMPT = 2 ]' > out$JOBPROOF_ATTEMPT; [ $JOBPROOF_ATTEMPT = 2 ] || kill -9 $$";
    node.run(&format!("wait {}", node.script("--application", script))).ok();
    assert_eq!([home.read("out1"), home.read("out2")], ["1\n2\n"; 2]);
}

#[test]
fn same_name_with_another_spec_is_refused_and_failovers_are_bounded() {
    let home = Home::new();
    let node = home.serve("a", "");
    let ran = node.run("run --application --wait -- sh -c 'jobproof run --name a -- echo $JOBPROOF_ATTEMPT; jobproof run -- true; kill -9 $$'");
    ran.fails(137, "job 2 has the name \"a\" and differs in: command");
    assert_eq!(ran.err.matches("a job has a name").count(), 4);
}
