//! What each released format left on disk still opens whole. The samples are never changed.

use std::assert_matches;
use std::fs;
use std::path::{Path, PathBuf};

use jobproof_manager::executor::process::{ProcessExecutor, Supervisor};
use jobproof_manager::executor::{Executor, Handle, Host, Outcome, Progress};
use rustix::fs::{CWD, Mode};

use crate::harness::{Home, JOBPROOF};
use crate::samples::{check_store, sample};

fn copy(from: &Path, to: PathBuf) {
    if from.is_dir() {
        fs::create_dir_all(&to).unwrap();
        fs::read_dir(from)
            .unwrap()
            .flatten()
            .for_each(|entry| copy(&entry.path(), to.join(entry.file_name())));
    } else {
        fs::copy(from, to).unwrap();
    }
}

#[test]
fn sqlite_store_of_format_1_opens_whole() {
    let home = Home::new();
    copy(&sample("sqlite-1.db"), home.path("jobs.db"));
    check_store(&home, "jobs.db");
}

#[test]
fn scenario_of_format_1_replays() {
    let ran = Home::new().run(&format!("replay --json '{}'", sample("scenario-1.toml").display()));
    assert_eq!(ran.json()["guarantees"]["no-double-submission"], "broken");
}

#[tokio::test]
async fn execution_folders_of_format_1_give_their_outcome_and_log_or_start() {
    let (home, mut host) = (Home::new(), Host::detached());
    host.store.id = 1;
    copy(&sample("executions-1"), home.path("e"));
    let [ended, prepared] = ["1-1-1000000000000001", "2-1-1000000000000002"].map(|name| {
        // Git cannot hold a FIFO.
        for fifo in ["signals", "news"] {
            let path = home.path("e").join(&*host.store.name()).join(name).join(fifo);
            rustix::fs::mkfifoat(CWD, path, Mode::RWXU).unwrap();
        }
        Handle(name.into())
    });
    let mut executor =
        ProcessExecutor::open("p", home.path("e"), Supervisor::program(JOBPROOF)).unwrap();
    executor.attach(host);
    assert_eq!(executor.list().await.unwrap().len(), 2);

    for handle in [ended, prepared] {
        let mut seen = executor.start(&handle).await.unwrap();
        while !seen.progress.is_over() {
            seen = executor.observe(&handle).await.unwrap();
        }
        assert_matches!(
            seen.progress,
            Progress::Ended { outcome: Outcome::Failed, exit_code: Some(3), .. }
        );
        assert!(seen.started_at.is_some() && seen.started_at <= seen.finished_at);
        let log = executor.read_log(&handle, 0).await.unwrap().unwrap();
        assert_eq!(Vec::from_iter(log.pieces().map(|(_, bytes)| bytes)), [b"hello\n"]);
    }
}
