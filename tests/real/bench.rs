//! `bench` does its workloads whole, and leaves nothing behind. No test judges its figures.

use crate::harness::Home;

#[test]
fn every_workload_runs_its_jobs_beside_the_store_and_leaves_that_alone() {
    let home = Home::new();
    home.write("jobs.db", "mine");
    for (workload, figure, commits_a_job) in [
        ("bulk --nodes 2 --history 10", "jobs_per_s", 2),
        ("single", "jobs_per_s", 3),
        ("single --via http --payload 10KB", "jobs_per_s", 3),
        ("start", "p50_ms", 3),
        ("stop", "p99_ms", 3),
        ("process", "jobs_per_s", 4),
    ] {
        let report = home.run(&format!("bench {workload} --store jobs.db --jobs 20 --json")).json();
        assert!(report[figure].as_f64() > Some(0.0), "{workload}: {report}");
        assert!(report["commits"].as_u64() >= Some(20 * commits_a_job), "{workload}: {report}");
    }
    assert_eq!(std::fs::read_dir(home.path("")).unwrap().count(), 1);
    assert_eq!(home.read("jobs.db"), "mine");
}

#[test]
fn bench_that_cannot_work_is_refused_with_the_cause() {
    let home = Home::new();
    home.run("bench stop --jobs 10 --slots 2").fails(2, "each needs a slot");
    home.run("bench bulk --payload 2MiB").fails(2, "the limit is");
    home.run("bench bulk --store nowhere/jobs.db").fails(2, "cannot make a folder");
}
