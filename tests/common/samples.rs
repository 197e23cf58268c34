//! The samples of stored formats. Every store among them was given the same jobs.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::Home;

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name)
}

pub fn check_store(home: &Home, store: &str) {
    let node = home.serve("a", &format!("--store '{store}' --retain 1000y"));
    let each = |list: &Value, field: &str| -> Value {
        list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
    };
    let jobs = &node.run("list --json").json()["jobs"];
    assert_eq!(each(jobs, "key"), json!(["application", "batch", "large", "stopped", "retried"]));
    assert_eq!(
        each(jobs, "status"),
        json!(["succeeded", "succeeded", "queued", "stopped", "failed"])
    );

    let retried = node.show("1");
    assert_eq!(each(&retried["attempts"], "exit_code"), json!([3, 3]));
    assert_eq!((&retried["checkpoint"], &retried["backoff"]), (&json!("row-2"), &json!("1ms")));
    assert_eq!((&jobs[3]["grace"], &jobs[3]["backoff"]), (&json!("10s"), &json!("1s")));
    assert_eq!(node.run("logs 1").ok(), "hello");
    assert_eq!(jobs[2]["attempts"][0]["command"][1], "x".repeat(3000));
    assert_eq!(each(&node.show("4")["children"], "partition"), json!([0, 1]));
    assert_eq!(each(&node.show("7")["children"], "name"), json!(["child"]));
    assert!(node.run("schedule show nightly").ok().contains("Europe/Paris"));

    node.run("run --key retried -- true").fails(1, "job 1 has the key");
    assert_eq!(node.run("run --template greet --set who=Ada --wait").ok(), "Ada");
    assert_eq!(node.run("list --limit 1 --json").json()["jobs"][0]["id"], 9);
    assert_eq!(node.run("restart 2 --json").json()["attempts"][1]["origin"], "restart");
}
