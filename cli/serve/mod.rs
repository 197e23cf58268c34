//! `jobproof serve`: one node, with its API.

mod executors;
mod listeners;
mod logs;
mod settings;

use std::io::{self, ErrorKind};
use std::time::Duration;

use jobproof_manager::Manager;
use jobproof_manager::http::Api;
use jobproof_manager::lifecycle::check_name;
use listeners::Listeners;
use serde_json::json;
pub use settings::Settings;

use crate::data_folder::DataFolder;
use crate::output::{Exit, Failure, Output};
use crate::signals::termination;

/// Ending a node is as safe as a crash, so a store that fails cannot hold it up for longer.
const DRAIN_TIME: Duration = Duration::from_secs(10);

pub fn run(settings: Settings, output: Output) -> Result<Exit, Failure> {
    let settings = settings.with_file()?;
    let usual = if output.json { logs::Format::Json } else { logs::Format::Text };
    logs::begin(settings.log_format.unwrap_or(usual))?;
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::bad_input)?;
    let served = runtime.block_on(serve(settings, output));
    runtime.shutdown_background();
    served
}

async fn serve(settings: Settings, output: Output) -> Result<Exit, Failure> {
    let terminated = termination().map_err(Failure::bad_input)?;
    let data = match &settings.data {
        Some(path) => DataFolder(std::path::absolute(path).map_err(Failure::bad_input)?),
        None => DataFolder::of_user().map_err(Failure::bad_input)?,
    };
    let unusable = |error: io::Error| {
        let message = format!("cannot use the data folder {}: {error}", data.0.display());
        if error.kind() == ErrorKind::WouldBlock {
            Failure::refused("in-use", message)
        } else {
            Failure::bad_input(message)
        }
    };
    let _lock = data.hold().map_err(unusable)?;
    let listeners = Listeners::bind(&settings).await?;
    let token = match std::env::var_os("JOBPROOF_TOKEN") {
        Some(token) => token.to_string_lossy().into_owned(),
        None => {
            data.kept("token", || format!("{:032x}", rand::random::<u128>())).map_err(unusable)?
        }
    };
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Failure::bad_input(
            "the token must be visible ASCII, with no spaces, and not empty",
        ));
    }
    let name =
        settings.name.clone().map_or_else(|| data.kept("name", new_name), Ok).map_err(unusable)?;
    let manager = start(settings, &data, &name, &listeners.url).await?;

    data.announce(&listeners.local_url, &listeners.ports).map_err(unusable)?;
    let url = &listeners.url;
    output.print(
        &json!({"url": url, "name": name, "data": data.0.display().to_string()}),
        format!("listening on {url}"),
    );
    let api = Api::new(manager.clone(), &token);
    let closing = async {
        terminated.await;
        tracing::info!("draining; running jobs go on, and are adopted at the next start");
        api.close();
        Ok(())
    };
    let served = tokio::try_join!(listeners.serve(&api), closing);
    let _ = tokio::time::timeout(DRAIN_TIME, manager.shutdown()).await;
    served.map(|_| Exit::DONE).map_err(|error| Failure::refused("serve-failed", error))
}

async fn start(
    settings: Settings,
    data: &DataFolder,
    name: &str,
    url: &str,
) -> Result<Manager, Failure> {
    check_name("node's name", name).map_err(Failure::bad_input)?;
    let (opened, store) = settings.store.clone().unwrap_or_else(|| data.store()).open()?;
    let mut builder = Manager::builder(opened).address(url).configure(|config| {
        config.name = name.into();
        config.pools.extend(settings.pools.iter().map(|(pool, &slots)| (pool.into(), slots)));
        config.retain = settings.retain.unwrap_or(config.retain);
    });
    if let Some(size) = settings.log_size {
        builder = builder.log_size(size.as_u64());
    }
    if let Some(path) = &settings.history {
        let file = std::fs::File::options().create(true).append(true).open(path);
        builder = builder.history(file.map_err(|error| {
            Failure::bad_input(format!("cannot write {}: {error}", path.display()))
        })?);
    }
    let builder = executors::add(builder, settings.executors, data).await?;
    let manager = builder.start().await.map_err(Failure::bad_input)?;
    let remembered = settings.store.iter().try_for_each(|store| data.remember_store(store));
    remembered.map_err(|error| Failure::bad_input(format!("cannot note the store: {error}")))?;
    tracing::info!(data = %data.0.display(), store, "opened");
    Ok(manager)
}

fn new_name() -> String {
    let host = gethostname::gethostname();
    let letters = host
        .to_string_lossy()
        .split('.')
        .next()
        .unwrap_or_default()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = format!("{letters:.40}-{:06x}", rand::random::<u32>() >> 8);
    name.trim_start_matches('-').to_owned()
}
