//! Kubernetes Jobs.

use std::time::{Duration, Instant};

use jobproof_manager::executor::kubernetes::Jobs;
use jobproof_manager::executor::{Executor, Host, suite};
use reqwest::{Method, StatusCode};
use rustix::process::Signal;
use serde_json::json;

use super::control_plane::{JOBS, PODS};
use super::proxy::{Stage, Trap};
use super::{Cluster, OnCluster};
use crate::harness::{Node, eventually};

fn submit(node: &Node, word: &str) -> String {
    node.run(&format!("run --executor k8s -- {word}")).ok()
}

fn is_about_one_job(call: &str) -> bool {
    call.contains("jp-") || call.contains("jobproof%2Fjob")
}

fn deliver(trap: &Trap) -> StatusCode {
    trap.release();
    eventually("it is delivered", || trap.stage() > Stage::Holding);
    let Stage::Delivered(status) = trap.stage() else { unreachable!() };
    status
}

#[test]
fn executor_takes_repeated_and_late_calls_in_every_order() {
    let cluster = Cluster::start();
    cluster.runtime.block_on(async {
        let mut executor = Jobs::connect("k8s", cluster.settings()).await.unwrap();
        executor.attach(Host::detached());
        assert_eq!(suite::run(&OnCluster(&cluster, executor), 4).await.unwrap(), 264);
    });
}

#[test]
fn pod_is_made_from_the_spec_and_its_times_exit_code_and_log_are_kept() {
    let cluster = Cluster::start();
    let extras =
        "spec = { serviceAccountName = 'worker', containers = [{ imagePullPolicy = 'Never' }] }";
    cluster.home.write("node.toml", cluster.home.read("node.toml") + extras);
    let node = cluster.serve("a");
    let flags =
        "--executor k8s --image app:1 --resource cpu=500m --env 'A=$(B)' --cwd /work --grace 7s";
    let id = node.run(&format!("run {flags} -- run '$(HOME)'")).ok();
    node.await_status(&id, "running");
    let pod = &cluster.list(PODS)[0]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(
        json!([
            container["image"],
            container["command"],
            container["env"][0],
            container["workingDir"],
            container["resources"]["limits"]
        ]),
        json!(["app:1", ["run", "$$(HOME)"], {"name": "A", "value": "$$(B)"}, "/work", {"cpu": "500m"}])
    );
    assert_eq!(
        json!([
            pod["terminationGracePeriodSeconds"],
            pod["serviceAccountName"],
            container["imagePullPolicy"]
        ]),
        json!([7, "worker", "Never"])
    );
    eventually("the log is live", || node.run(&format!("logs {id}")).ok() == "hello");
    std::thread::sleep(Duration::from_secs(2));
    let stopped = node.run(&format!("stop {id} --wait --json")).json();
    let finished_at =
        cluster.pods_of(&id)[0].finished_at.clone().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(
        stopped["job"]["finished_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap(),
        finished_at
    );
    assert_eq!(node.run(&format!("logs {id}")).ok(), "hello\ngoodbye");

    let failed = node.run("run --executor k8s --wait -- fail");
    assert_eq!((failed.code, failed.out.as_str()), (3, "hello\ngoodbye\n"));
    for (flags, reason) in [
        ("--namespace other", "namespaces are default"),
        ("--resource cpu=lots", "quantities must match"),
    ] {
        node.run(&format!("run --executor k8s {flags} --wait -- run")).fails(1, reason);
    }
    let waiting = submit(&node, "wait");
    eventually("it says why", || cluster.home.read("a.log").contains("cannot pull the image"));
    let stopped = &node.run(&format!("stop {waiting} --wait --json")).json()["job"];
    assert_eq!(json!([stopped["status"], stopped["started_at"]]), json!(["stopped", null]));
    cluster.await_none(JOBS);
}

#[test]
fn node_killed_after_each_call_in_turn_leaves_one_pod_at_most_and_none_after_a_stop() {
    let cluster = Cluster::start();
    let (mut node, mut kills) = (cluster.serve("a"), Vec::new());
    for (word, outcome) in [("succeed", "succeeded"), ("run", "stopped")] {
        for nth in 0.. {
            let mut calls = 0..;
            let trap =
                cluster.proxy.trap(move |call| is_about_one_job(call) && calls.next() == Some(nth));
            trap.release();
            let (id, mut is_killed) = (submit(&node, word), false);
            eventually("it is clean", || {
                if trap.stage() > Stage::Holding && !std::mem::replace(&mut is_killed, true) {
                    node.revive();
                }
                let job = node.show(&id);
                if word == "run" && job["status"] == "running" {
                    node.run(&format!("stop {id}")).ok();
                }
                job["clean"] == true
            });
            let job = node.show(&id);
            assert_eq!(
                (job["status"].as_str(), cluster.pods_of(&id).len()),
                (Some(outcome), 1),
                "{job}"
            );
            cluster.await_none(JOBS);
            if !is_killed {
                kills.push(nth);
                break;
            }
        }
    }
    println!("calls after which the node was killed: {kills:?}");
    assert!(kills[0] >= 4 && kills[1] >= 5, "{kills:?}");
}

#[test]
fn create_that_arrives_after_the_stop_runs_nothing_and_is_swept() {
    let cluster = Cluster::start();
    let (mut a, trap) = (
        cluster.serve("a"),
        cluster.proxy.trap(|call| call.starts_with("POST") && is_about_one_job(call)),
    );
    let id = submit(&a, "run");
    eventually("the create is held", || trap.stage() == Stage::Holding);
    a.end(Signal::KILL);
    let b = cluster.home.serve("b", "--config node.toml --pool default=0");
    assert_eq!(b.run(&format!("stop {id} --wait --json")).json()["job"]["status"], "stopped");
    assert_eq!(deliver(&trap), StatusCode::CREATED);
    cluster.await_none(JOBS);
    assert_eq!(cluster.pods_of(&id).len(), 0);
}

#[test]
fn start_that_arrives_after_the_discard_runs_nothing_even_under_the_same_name() {
    let cluster = Cluster::start();
    let (mut a, trap) =
        (cluster.serve("a"), cluster.proxy.trap(|call| call.contains("/metadata/generation")));
    let id = submit(&a, "run");
    eventually("the start is held", || trap.stage() == Stage::Holding);
    a.end(Signal::KILL);
    let create = cluster
        .proxy
        .calls
        .lock()
        .unwrap()
        .iter()
        .rfind(|call| call.starts_with("POST"))
        .cloned()
        .unwrap();
    let mut b = cluster.serve("b");
    assert_eq!(b.run(&format!("stop {id} --wait --json")).json()["job"]["status"], "stopped");
    cluster.await_none(JOBS);
    b.end(Signal::KILL);
    cluster.call(Method::POST, JOBS, create.splitn(3, ' ').last().unwrap());
    assert_eq!(deliver(&trap), StatusCode::UNPROCESSABLE_ENTITY);
    b.revive();
    cluster.await_none(JOBS);
    assert_eq!(cluster.pods_of(&id).len(), 0);
}

#[test]
fn deleted_job_is_lost_its_pod_is_ended_and_other_stores_are_left_alone() {
    let cluster = Cluster::start();
    let (a, stranger) =
        (cluster.serve("a"), cluster.home.serve("b", "--config node.toml --store other.db"));
    let id = submit(&a, "run");
    a.await_status(&id, "running");
    let name = cluster.list(JOBS)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    stranger.await_status(&submit(&stranger, "run"), "running");
    cluster.call(Method::DELETE, &format!("{JOBS}/{name}?propagationPolicy=Orphan"), "");
    a.await_status(&id, "lost");
    eventually("only the stranger's pod is left", || cluster.list(PODS).len() == 1);
    assert_eq!(
        (stranger.show(&id)["status"].as_str(), cluster.list(JOBS).len()),
        (Some("running"), 1)
    );
}

#[test]
fn thousand_live_jobs_cost_no_call_for_any_job_while_nothing_changes() {
    let cluster = Cluster::start();
    let job =
        "executor = 'k8s'\nsteps = [{ name = 's', command = ['{{word}}'], partitions = 500 }]";
    cluster.home.write("job.toml", job);
    let node = cluster.serve("a");
    let id = node.run("run --file job.toml --set word=run").ok();
    node.run("run --file job.toml --set word=wait").ok();
    let deadline = Instant::now() + Duration::from_mins(5);
    let running = || {
        node.show(&id)["children"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|child| child["status"] == "running")
            .count()
    };
    while cluster.pods.lock().unwrap().len() < 1000 || running() < 500 {
        assert!(Instant::now() < deadline, "{} run", running());
        std::thread::sleep(Duration::from_secs(1));
    }
    cluster.proxy.calls.lock().unwrap().clear();
    // Long enough for four looks at each.
    std::thread::sleep(Duration::from_secs(21));
    let calls = cluster.proxy.calls.lock().unwrap().clone();
    println!("calls in 21 s: {}", calls.len());
    assert!(calls.len() <= 5 && !calls.iter().any(|call| is_about_one_job(call)), "{calls:?}");
}

#[test]
fn pod_whose_host_went_away_is_lost_and_is_not_run_again() {
    let cluster = Cluster::start();
    let node = cluster.serve("a");
    let id = node.run("run --executor k8s --retries 1 -- wait").ok();
    eventually("it has a host", || cluster.home.read("a.log").contains("cannot pull the image"));
    let name = cluster.list(PODS)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let conditions =
        [json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"})];
    cluster.call(
        Method::PATCH,
        &format!("{PODS}/{name}/status"),
        json!({"status": {"phase": "Failed", "conditions": conditions}}),
    );
    assert_eq!(node.await_status(&id, "lost")["attempts"].as_array().unwrap().len(), 1);
}
