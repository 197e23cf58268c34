//! Batch jobs of commands.

use serde_json::{Value, json};

use crate::harness::{Home, Node, eventually};

/// Handles items 0 to 29 in chunks of 10. Until there is a file `go`, it dawdles at item 14 until it
/// is told to stop, and then finishes the chunk in hand.
const CHUNKS: &str = r#"
    trap 'told=1' TERM
    for ((item = ${JOBPROOF_CHECKPOINT:-0}; item < 30; item++)); do
        while [ $item = 14 -a ! -e go -a -z "$told" ]; do touch waiting$JOBPROOF_PARTITION; sleep 0.01; done
        echo $item >> items$JOBPROOF_PARTITION
        if (( item % 10 == 9 )); then (trap '' TERM; jobproof checkpoint $((item + 1))) || exit 1; fi
    done
"#;
const BATCHLET: &str = "touch waiting$JOBPROOF_PARTITION; [ -e go ] || sleep 600 && seq 0 29 >> items$JOBPROOF_PARTITION";

fn statuses(job: &Value) -> Vec<&str> {
    job["children"]
        .as_array()
        .unwrap()
        .iter()
        .chain([job])
        .map(|job| job["status"].as_str().unwrap())
        .collect()
}

fn start_on_a_stop_on_b_restart(script: &str, partitions: Option<usize>, restarts_on: &str) {
    let home = Home::new();
    let (mut a, mut b) = (home.serve("a", ""), home.serve("b", "--pool default=0"));
    home.write("work.sh", script);
    let partitioning = partitions.map_or_default(|count| format!("partitions = {count}"));
    home.write(
        "job.toml",
        format!(
            "[[steps]]\nname = 'before'\ncommand = ['sh', '-c', 'echo before >> others']\n\
         [[steps]]\nname = 'work'\ncommand = ['bash', 'work.sh']\n{partitioning}\n\
         [[steps]]\nname = 'after'\ncommand = ['sh', '-c', 'echo after >> others']"
        ),
    );
    let suffixes = partitions
        .map_or(vec![String::new()], |count| (0..count).map(|index| index.to_string()).collect());
    a.run("run --file job.toml").ok();
    eventually("the work", || {
        suffixes.iter().all(|suffix| home.path(format!("waiting{suffix}")).exists())
    });

    let answer = b.run("stop 1 --json").json();
    assert!(
        statuses(&answer["job"])[1..].iter().all(|status| status.starts_with("stop")),
        "{answer}"
    );
    let stopped = b.run("wait 1 --json").json();
    assert_eq!(
        statuses(&stopped),
        [vec!["succeeded"], vec!["stopped"; suffixes.len() + 1]].concat()
    );
    assert_eq!(
        stopped["children"][1]["checkpoint"],
        if script == CHUNKS { json!("20") } else { json!(null) }
    );
    assert_eq!(home.read("others"), "before\n");

    home.write("go", "");
    if restarts_on == "b" {
        eventually("the job is clean", || a.show("1")["clean"] == true);
        a.end(rustix::process::Signal::TERM);
        drop(b);
        b = home.serve("b", "");
    }
    let node: &Node = if restarts_on == "a" { &a } else { &b };
    let job = node.run("restart 1 --wait --json").json();
    assert_eq!(
        (&job["status"], &job["children"][1]["attempts"][1]["node"]),
        (&json!("succeeded"), &json!(restarts_on))
    );
    assert_eq!(home.read("others"), "before\nafter\n");
    for suffix in suffixes {
        assert_eq!(home.pids(&format!("items{suffix}"), 0), Vec::from_iter(0..30));
    }
}

#[test]
fn chunk_step_stops_on_another_node_and_restarts_on_either() {
    for (partitions, node) in [(None, "a"), (None, "b"), (Some(3), "a"), (Some(3), "b")] {
        start_on_a_stop_on_b_restart(CHUNKS, partitions, node);
    }
}

#[test]
fn batchlet_stops_on_another_node_and_restarts_on_either() {
    for (partitions, node) in [(None, "a"), (None, "b"), (Some(3), "a"), (Some(3), "b")] {
        start_on_a_stop_on_b_restart(BATCHLET, partitions, node);
    }
}

#[test]
fn only_the_failed_partition_reruns_under_the_first_plan() {
    let home = Home::new();
    let node = home.serve("a", "");
    home.write("job.toml", r#"
        [[steps]]
        name = "split"
        partitions = "{{n}}"
        command = ["sh", "-c", "echo $JOBPROOF_PARTITION/$JOBPROOF_PARTITIONS; [ $JOBPROOF_PARTITION$JOBPROOF_ATTEMPT != 11 ] || exit 5"]
        [[steps]]
        name = "report"
        command = ["echo", "{{format:-csv}}"]
    "#);
    let ran = node.run("run --wait --file job.toml --set n=3");
    assert_eq!(ran.out, "0/3\n1/3\n2/3\n");
    ran.fails(5, "partition 1 of step split failed");
    let tree = node.run("show 1").ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(tree.contains("split 3 partitions: 2 succeeded, 1 failed ├─ 0 2 succeeded 1 ├─ 1 3 failed 1 exit code 5 └─ 2 4 succeeded 1 report not begun"), "{tree}");
    assert_eq!(node.run("restart 1 --wait --set n=7 --set format=xml").ok(), "1/3\nxml");
    assert_eq!(node.run("logs 1 --attempt 1").ok(), "0/3\n1/3\n2/3");
    assert_eq!(node.run("list --json").json()["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn partitions_spread_over_the_live_nodes() {
    let home = Home::new();
    let (a, _b) = (home.serve("a", ""), home.serve("b", ""));
    home.write("job.toml", "[[steps]]\nname = 's'\npartitions = 4\ncommand = ['true']");
    // It is a matter of timing, so a node that is held up may leave its share to the other.
    eventually("an even spread", || {
        let job = a.run("run --wait --json --file job.toml").json();
        job["children"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|child| child["attempts"][0]["node"] == "b")
            .count()
            == 2
    });
}

#[test]
fn checkpoint_waits_out_a_restart_of_its_node_and_a_superseded_attempt_commits_nothing() {
    let home = Home::new();
    let mut node = home.serve("a", "");
    let wait_for = |file| format!("until [ -e {file} ]; do sleep 0.01; done");
    let script = format!(
        "trap '' TERM; echo 1 > up; {}; echo 1 > asking; jobproof checkpoint one; echo $? >> codes; {}; jobproof checkpoint two; echo $? >> codes",
        wait_for("first"),
        wait_for("second")
    );
    node.script("--grace 1h", &script);
    home.pids("up", 1);
    node.end(rustix::process::Signal::KILL);
    home.write("first", "");
    home.pids("asking", 1);
    node.revive();
    home.pids("codes", 1);
    node.run("stop 1 --force").ok();
    home.write("second", "");
    assert_eq!((home.pids("codes", 2), &node.show("1")["checkpoint"]), (vec![0, 1], &json!("one")));
    node.run("checkpoint x").fails(2, "only a running job");
}

#[test]
fn job_that_ends_because_its_checkpoint_says_so_is_stopped() {
    let home = Home::new();
    let (_a, b) = (home.serve("a", ""), home.serve("b", "--pool default=0"));
    home.write("job.toml", "[[steps]]\nname = 's'\npartitions = 4\ncommand = ['sh', '-c', \"trap '' TERM; echo 1 >> up; while jobproof checkpoint x; do :; done; exit 1\"]");
    b.run("run --file job.toml").ok();
    home.pids("up", 4);
    assert_eq!(statuses(&b.run("stop 1 --wait --json").json()["job"]), ["stopped"; 5]);
}

#[test]
fn bad_step_file_is_refused_before_anything_is_stored() {
    let home = Home::new();
    let node = home.serve("a", "");
    let step = "[[steps]]\nname = 'a'\ncommand = ['true']\n";
    for (text, words) in [
        ("steps = []".to_owned(), "the job has no steps"),
        (step.repeat(2), "the step a has the name of an earlier one"),
        (format!("{step}partitions = 0"), "the step a has zero partitions"),
        (format!("{step}partitions = -1"), "line 4"),
        (format!("{step}partitions = 4000000000"), "past the limit of 100000"),
        (format!("{step}partitons = 2"), "line 4: unknown field"),
        (format!("command = ['true']\n{step}"), "has both"),
        ("[[steps]]\nname = 'a'".to_owned(), "in the step \"a\": there is no `command`"),
    ] {
        home.write("job.toml", text);
        node.run("run --file job.toml").fails(2, words);
    }
    assert_eq!(node.run("list --json").json()["jobs"], json!([]));
}
