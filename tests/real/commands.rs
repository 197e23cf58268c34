//! The commands that run jobs, and their exit codes.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Home, JOBPROOF, Ran, eventually};

#[test]
fn readme_session_works_as_written() {
    let readme = include_str!("../../README.md");
    let session = readme.split("```sh\n").find(|block| block.contains("jobproof serve &")).unwrap();
    let session =
        session.split("```").next().unwrap().lines().filter(|line| !line.starts_with("cargo"));
    let script = Vec::from_iter(session)
        .join("\n")
        .replace("serve &", "serve --listen 127.0.0.1:0 >/dev/null 2>&1 &");
    let home = Home::new();
    let script = format!("set -e; jobproof() {{ {JOBPROOF} \"$@\"; }}; \n{script}");
    home.write("session.sh", script);
    let out = std::fs::File::create(home.path("out")).unwrap();
    let status = home.program("bash").arg("session.sh").stdout(out).status().unwrap();
    let out = home.read("out");
    assert!(status.success() && out.contains("hello") && out.contains("stop requested"), "{out}");
}

#[test]
fn wait_passes_on_both_streams_and_the_exit_code() {
    let home = Home::new();
    let node = home.serve("a", "");
    let ran = node.run("run --wait --env 'WHO=a b' -- sh -c 'echo $WHO $JOBPROOF_JOB.$JOBPROOF_ATTEMPT; pwd; echo oh >&2; exit 7'");
    assert_eq!(ran.out, format!("a b 1.1\n{}\n", home.path("").canonicalize().unwrap().display()));
    ran.fails(7, "oh\njobproof: job 1 failed with exit code 7");
    assert_eq!(node.run("wait 1").code, 7);

    let ran = node.run("run --wait --json -- echo hi");
    assert_eq!((ran.json()["status"].as_str(), &*ran.err), (Some("succeeded"), "hi\n"));
}

#[test]
fn wait_has_codes_for_timeouts_stops_losses_and_its_own_errors() {
    let home = Home::new();
    let node = home.serve("a", "");
    node.run("run --wait --timeout 50ms -- sleep 600").fails(124, "timed out");
    for (flag, code) in [("", 123), ("--force", 122)] {
        let id = node.script("", "sleep 600");
        node.await_status(&id, "running");
        assert_eq!(node.run(&format!("stop {id} {flag} --json")).json()["result"], "accepted");
        assert_eq!(node.run(&format!("wait {id}")).code, code);
        assert_eq!(node.run(&format!("stop {id} --json")).json()["result"], "already-ended");
    }
    node.run("wait 99").fails(125, "no such job");
    node.run("show 99").fails(1, "no such job");
    node.run("run --wait --retries many -- true").fails(125, "--retries");
    node.run("run --retries many -- true").fails(2, "--retries");
    home.run("list --patience 0s --data nowhere").fails(3, "no node is running");
}

#[test]
fn command_that_cannot_start_fails_with_the_reason() {
    let home = Home::new();
    let node = home.serve("a", "");
    home.write("plain", "echo");
    node.run("run --wait -- no-such-program")
        .fails(127, "could not start: no-such-program: No such file");
    node.run("run --wait -- ./plain").fails(126, "Permission denied");
    node.run("run --wait --cwd gone -- true").fails(127, "the folder");
    assert_eq!(node.show("1")["started_at"], json!(null));
}

#[test]
fn repeated_key_gives_the_first_job_or_names_the_difference() {
    let home = Home::new();
    let node = home.serve("a", "");
    for _ in 0..2 {
        assert_eq!(node.run("run --wait --key ../k -- sh -c 'echo ran | tee -a ran'").ok(), "ran");
    }
    assert_eq!(home.read("ran"), "ran\n");
    node.run("run --key ../k --retries 1 -- true")
        .fails(1, "job 1 has the key \"../k\" and differs in: command, retries");
}

#[test]
fn retries_back_off_and_a_restart_renews_them_until_the_job_is_abandoned() {
    let home = Home::new();
    let node = home.serve("a", "");
    let ran =
        node.run("run --wait --retries 2 --backoff 40ms -- sh -c 'echo $JOBPROOF_ATTEMPT; false'");
    assert_eq!((ran.code, &*ran.out), (1, "1\n2\n3\n"));
    let attempts = &node.show("1")["attempts"];
    let time = |index: usize, name: &str| {
        attempts[index][name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    assert!(time(2, "started_at").duration_since(time(1, "finished_at")).as_millis() >= 75);

    assert_eq!(node.run("restart 1 --wait").out, "4\n5\n6\n");
    assert_eq!(node.run("logs 1 --attempt 2").ok(), "2");
    node.run("abandon 1").ok();
    node.run("restart 1").fails(1, "abandoned");
}

#[test]
fn list_filters_and_pages() {
    let home = Home::new();
    let node = home.serve("a", "");
    for program in ["true", "false", "true", "false", "true"] {
        node.run(&format!("run --wait -- {program}"));
    }
    let page = |flags: &str| {
        let list = node.run(&format!("list --json {flags}")).json();
        json!([
            Vec::from_iter(list["jobs"].as_array().unwrap().iter().map(|job| &job["id"])),
            list["next"]
        ])
    };
    assert_eq!(page("--limit 2"), json!([[5, 4], 4]));
    assert_eq!(page("--limit 3 --before 4"), json!([[3, 2, 1], null]));
    assert_eq!(page("--status FAILED"), json!([[4, 2], null]));
    assert_eq!(page("--status failed,succeeded --before 3"), json!([[2, 1], null]));
}

#[test]
fn timeline_names_the_node_that_ran_the_job_and_the_one_that_took_the_stop() {
    let home = Home::new();
    let (_a, b) = (home.serve("a", ""), home.serve("b", "--pool default=0"));
    let id = b.script("--name 'naïve'", "sleep 600 # \x1b[2J");
    b.await_status(&id, "running");
    assert_eq!(b.run(&format!("stop {id} --wait")).ok(), "accepted: job 1 was stopped");
    let timeline = b.show(&id)["timeline"]
        .as_array()
        .unwrap()
        .iter()
        .map(|h| json!([h["what"], h["node"]]))
        .collect::<Vec<_>>();
    assert_eq!(
        json!(timeline),
        json!([
            ["queued", null],
            ["launched", "a"],
            ["started", "a"],
            ["stop requested", "b"],
            ["stopped", "a"]
        ])
    );
    let text = b.run("show 1").ok();
    assert!(text.contains("naïve") && text.contains(r"\u{1b}[2J"), "{text}");
    assert_eq!(b.run("nodes").ok().matches("live").count(), 2);
}

#[test]
fn job_that_no_node_can_run_says_so_and_has_no_output_or_handle() {
    let home = Home::new();
    let node = home.serve("a", "");
    node.run("run --pool gpu -- true").fails(0, "has slots in the pool gpu");
    node.run("run --executor cloud -- true").fails(0, "no live node has the executor cloud");
    assert_eq!(node.run("logs 1").ok(), "");
    assert_eq!(node.show("1")["attempts"][0]["handle"], json!(null));
    let _gpu = home.serve("gpu", "--pool gpu=1");
    node.run("wait 1").ok();
}

#[test]
fn config_file_names_executors_and_retention_frees_the_key() {
    let home = Home::new();
    home.write("node.toml", "retain = '1ms'\n[pools]\nslow = 1\n[executors.nice]\ntype = 'process'\nwrapper = ['nice', '-n', '7']\nenv = { A = 'b' }\n");
    let mut node = home.serve("a", "--config node.toml --retain 1h");
    let ran = node.run("run --wait --key k --pool slow --executor nice -- sh -c 'echo $A $(($(nice) - $(cut -d\" \" -f19 /proc/$PPID/stat)))'");
    assert_eq!(ran.ok(), "b 7");
    eventually("clean", || node.show("1")["clean"] == true);
    assert_eq!(node.end(Signal::TERM), Some(0));

    let node = home.serve("a", "--config node.toml");
    eventually("deleted", || node.run("show 1").code == 1);
    assert_eq!(node.run("run --key k -- true").ok(), "2");

    home.write("bad.toml", "listen = '127.0.0.1:0'\n\nretian = '1d'\n");
    home.run("serve --config bad.toml").fails(2, "bad.toml, line 3: unknown field `retian`");
}

#[test]
fn client_with_only_a_url_finds_the_token_of_its_own_users_node() {
    let home = Home::new();
    let node = home.serve("a", "");
    home.run(&format!("list --server {}", node.url)).ok();
    let stranger = Home::new();
    stranger.run(&format!("list --patience 0s --server {}", node.url)).fails(3, "JOBPROOF_TOKEN");
    let mut guess = stranger.command(&format!("list --server {}", node.url));
    Ran::from(guess.env("JOBPROOF_TOKEN", "guess").output().unwrap())
        .fails(1, "not this node's token");
}
