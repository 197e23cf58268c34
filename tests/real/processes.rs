//! What becomes of a job's processes when they are stopped, and when their node or supervisor dies.

use std::process::Stdio;

use jiff::Timestamp;
use rustix::process::Signal;

use crate::harness::{Home, Ran, eventually, is_alive, signal};

/// Four processes: the shell, a child, one in a session of its own, and one that double-forked,
/// cleared its environment and ignores SIGTERM. The supervisor comes last.
const FAMILY: &str = r#"
    sleep 600 & child=$!
    (ulimit -x unlimited; exec setsid sleep 600) & loner=$!
    (setsid env -i HOME=$HOME bash -c 'trap "" TERM; echo $$ > stubborn; exec sleep 600' &)
    until [ -s stubborn ]; do sleep 0.01; done
    echo $$ $child $loner $(cat stubborn) $PPID > pids
"#;

#[test]
fn stop_reaches_every_descendant_and_shows_only_when_all_are_gone() {
    let home = Home::new();
    let (_a, b) = (home.serve("a", ""), home.serve("b", "--pool default=0"));
    let id = b.script("--grace 1h", &format!("{FAMILY} wait"));
    let pids = home.pids("pids", 5);
    b.run(&format!("stop {id}")).ok();
    eventually("the polite ones end", || !pids[..3].iter().copied().any(is_alive));
    assert!(is_alive(pids[3]));
    assert_eq!(b.run(&format!("stop {id} --json")).json()["result"], "already-stopping");
    signal(pids[3], Signal::KILL);
    assert_eq!(b.run(&format!("wait {id}")).code, 123);
}

#[test]
fn stop_kills_after_the_grace_period() {
    let home = Home::new();
    let node = home.serve("a", "");
    let id = node.script("--grace 100ms", &format!("{FAMILY} wait"));
    let pids = home.pids("pids", 5);
    node.run(&format!("stop {id} --wait")).ok();
    assert!(!pids[..4].iter().copied().any(is_alive));
}

#[test]
fn what_a_command_leaves_behind_is_ended_before_it_succeeds() {
    let home = Home::new();
    let node = home.serve("a", "");
    let id = node.script("--grace 100ms", FAMILY);
    node.run(&format!("wait {id}")).ok();
    assert!(!home.pids("pids", 5)[..4].iter().copied().any(is_alive));
}

#[test]
fn killed_supervisor_leaves_nothing_running_and_the_attempt_is_lost() {
    for is_node_down in [false, true] {
        let home = Home::new();
        let mut node = home.serve("a", "");
        let id = node.script("", &format!("{FAMILY} wait"));
        let pids = home.pids("pids", 5);
        if is_node_down {
            node.end(Signal::KILL);
        }
        signal(pids[4], Signal::KILL);
        if is_node_down {
            node.revive();
        }
        assert_eq!(node.run(&format!("wait {id}")).code, 122);
        assert!(!pids.into_iter().any(is_alive));
    }
}

#[test]
fn lost_attempt_runs_again_only_with_retry_lost() {
    let home = Home::new();
    let node = home.serve("a", "");
    let script = "-- bash -c '[ $JOBPROOF_ATTEMPT = 2 ] || { kill -9 $PPID; sleep 600; }'";
    assert_eq!(node.run(&format!("run --wait --backoff 1ms --retries 3 {script}")).code, 122);
    assert_eq!(node.run(&format!("run --wait --backoff 1ms --retry-lost {script}")).code, 0);
}

#[test]
fn job_that_ends_while_every_node_is_down_has_its_real_times_and_exit_code() {
    let home = Home::new();
    let mut node = home.serve("a", "");
    let id = node.script("", "date +%s%N > began; echo $PPID > pid; until [ -e go ]; do sleep 0.01; done; echo bye; date +%s%N > ended; exit 9");
    let supervisor = home.pids("pid", 1)[0];
    node.end(Signal::KILL);
    home.write("go", "");
    eventually("the supervisor ends", || !is_alive(supervisor));
    let revived_at = Timestamp::now();
    node.revive();

    let job = node.await_status(&id, "failed");
    let shown = |name: &str| job[name].as_str().unwrap().parse::<Timestamp>().unwrap();
    let real = |name| Timestamp::from_nanosecond(home.read(name).trim().parse().unwrap()).unwrap();
    assert!(
        [
            shown("queued_at"),
            shown("started_at"),
            real("began"),
            real("ended"),
            shown("finished_at"),
            revived_at
        ]
        .is_sorted(),
        "{job}"
    );
    assert_eq!((job["exit_code"].as_i64(), &*node.run("logs 1").ok()), (Some(9), "bye"));
}

#[test]
fn supervisor_that_runs_a_second_command_carries_nothing_over_and_ends_when_idle() {
    let home = Home::new();
    let node = home.serve("a", "--pool default=1");
    let step = |name, env| {
        let script =
            "echo $PPID >> supervisors; echo $JOBPROOF_EXECUTION $(ulimit -x) $SECRET >> seen";
        format!("[[steps]]\nname = '{name}'\ncommand = ['bash', '-c', '{script}']\n{env}\n")
    };
    home.write(
        "job.toml",
        step("first", "env = { SECRET = 'x' }") + &step("rest", "partitions = 20"),
    );
    node.run("run --wait --file job.toml").ok();
    let mut supervisors = home.pids("supervisors", 21);
    supervisors.dedup();
    assert!(supervisors.len() < 21);
    let seen = home.read("seen");
    let marks = seen.lines().skip(1).map(|line| line.split_once(' ').unwrap());
    let own_marks = marks.filter(|(variable, limit)| variable == limit);
    assert_eq!(std::collections::BTreeSet::from_iter(own_marks).len(), 20, "{seen}");
    eventually("they end", || !supervisors.iter().any(|&pid| is_alive(pid)));
}

#[test]
fn sigterm_drains_the_node_and_a_waiting_client_rides_out_the_restart() {
    let home = Home::new();
    let mut node = home.serve("a", "");
    let script = "run --wait -- bash -c 'echo one; echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo two'";
    let client = node.command(script).stdout(Stdio::piped()).spawn().unwrap();
    let pid = home.pids("pid", 1)[0];
    assert_eq!(node.end(Signal::TERM), Some(0));
    assert!(is_alive(pid));
    node.revive();
    home.write("go", "");
    assert_eq!(Ran::from(client.wait_with_output().unwrap()).ok(), "one\ntwo");
}

#[test]
fn job_on_an_unreachable_host_says_so_and_a_forced_stop_lands_when_it_returns() {
    let home = Home::new();
    let (mut a, b) = (home.serve("a", ""), home.serve("b", "--pool default=0"));
    let id = b.script("", "echo $$ > pid; sleep 600");
    let pid = home.pids("pid", 1)[0];
    a.end(Signal::TERM);
    eventually("the reason", || b.run("show 1").ok().contains("its host is unreachable"));
    assert_eq!(b.run(&format!("stop {id} --force --json")).json()["job"]["status"], "lost");
    assert!(is_alive(pid));
    a.revive();
    eventually("the job is clean", || b.show(&id)["clean"] == true);
    assert!(!is_alive(pid) && a.executions().is_empty());
}
