//! Real PostgreSQL and a real Kubernetes control plane, which each test starts on loopback.
#![cfg(target_os = "linux")]

#[path = "../../impl/tests/store_suite/cases/mod.rs"]
mod cases;
#[path = "../common/chaos.rs"]
mod chaos;
#[path = "../common/harness.rs"]
#[expect(dead_code, reason = "other tests use the rest")]
mod harness;
#[path = "../common/history.rs"]
mod history;
mod kubernetes;
mod pid_reuse;
mod postgres;
#[path = "../common/samples.rs"]
mod samples;

/// The path of a server's program.
fn installed(program: &str) -> std::path::PathBuf {
    let folders = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| path.exists());
    found.unwrap_or_else(|| panic!("{program} is not on the PATH; see tests/servers/install.sh"))
}
