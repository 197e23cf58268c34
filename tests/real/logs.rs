//! What jobs print.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use crate::harness::{Home, eventually};

#[test]
fn log_can_be_followed_through_another_node_and_outlives_the_execution() {
    let home = Home::new();
    let (a, b) = (home.serve("a", ""), home.serve("b", "--pool default=0"));
    b.script("", "echo first; until [ -e go ]; do sleep 0.01; done; echo second >&2");
    let mut follower = b.command("logs 1 --follow").stdout(Stdio::piped()).spawn().unwrap();
    let (mut lines, mut text) = (BufReader::new(follower.stdout.take().unwrap()), String::new());
    lines.read_line(&mut text).unwrap();
    home.write("go", "");
    lines.read_to_string(&mut text).unwrap();
    assert_eq!((&*text, follower.wait().unwrap().success()), ("first\nsecond\n", true));
    eventually("the discard", || a.executions().is_empty());
    assert_eq!(b.run("logs 1 --json").json()["output"], "first\nsecond\n");
}

#[test]
fn bytes_come_through_unchanged() {
    let home = Home::new();
    let node = home.serve("a", "");
    let bytes =
        Vec::from_iter((0..5_000_000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8));
    home.write("noise", &bytes);
    assert!(node.command("run --wait -- cat noise").output().unwrap().stdout == bytes);
}

#[test]
fn long_log_keeps_its_end_and_says_what_it_dropped() {
    let home = Home::new();
    let node = home.serve("a", "--log-size 200KB");
    node.script("", "seq 3000000; touch printed; until [ -e go ]; do sleep 0.01; done");
    eventually("the output", || home.path("printed").exists());
    let files = std::fs::read_dir(&node.executions()[0]).unwrap();
    let on_disk: u64 = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
    home.write("go", "");
    node.run("wait 1").ok();
    let ran = node.run("logs 1");
    ran.fails(0, "were dropped");
    assert!(ran.out.ends_with("2999999\n3000000\n"));
    assert!(
        (190_000..500_000).contains(&ran.out.len()) && on_disk < 500_000,
        "{} and {on_disk}",
        ran.out.len()
    );
}
