//! Gives a node the executors that its settings name.

use std::collections::BTreeMap;

use jobproof_manager::Builder;
use jobproof_manager::lifecycle::check_name;

use super::settings::{ExecutorSettings, ExecutorType};
use crate::data_folder::DataFolder;
use crate::output::Failure;

pub fn add(
    mut builder: Builder,
    mut executors: BTreeMap<String, ExecutorSettings>,
    data: &DataFolder,
) -> Result<Builder, Failure> {
    if cfg!(target_os = "linux") {
        executors.entry(jobproof_manager::command::Command::DEFAULT_EXECUTOR.into()).or_default();
    } else {
        tracing::warn!("commands run only on Linux, so this node takes requests and runs none");
    }
    for (name, settings) in executors {
        check_name("executor", &name).map_err(Failure::bad_input)?;
        builder = match settings.kind {
            ExecutorType::Process => add_process(builder, &name, settings, data)?,
        };
    }
    Ok(builder)
}

#[cfg(target_os = "linux")]
fn add_process(
    builder: Builder,
    name: &str,
    settings: ExecutorSettings,
    data: &DataFolder,
) -> Result<Builder, Failure> {
    use std::path::Path;

    use jobproof_manager::executor::process::{ProcessExecutor, Supervisor};

    let folder = data.executions(name);
    let executor = ProcessExecutor::open(name, &folder, Supervisor::this_program())
        .map_err(|error| Failure::bad_input(format!("cannot use {}: {error}", folder.display())))?;
    // A job can call `jobproof`, wherever that is installed.
    let mut env = BTreeMap::new();
    let own = std::env::current_exe().ok();
    if let (Ok(path), Some(own)) = (std::env::var("PATH"), own.as_deref().and_then(Path::parent)) {
        env.insert("PATH".to_owned(), format!("{path}:{}", own.display()));
    }
    env.extend(settings.env);
    env.insert(crate::jobs::NODE_FOLDER.to_owned(), data.0.display().to_string());
    Ok(builder.executor(executor.wrapper(settings.wrapper).env(env)))
}

#[cfg(not(target_os = "linux"))]
fn add_process(
    _: Builder,
    name: &str,
    _: ExecutorSettings,
    _: &DataFolder,
) -> Result<Builder, Failure> {
    Err(Failure::bad_input(format!("the executor {name} runs processes, which needs Linux")))
}
