//! A node's settings: its flags, laid over its config file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use jobproof_manager::executor::{batch_system, kubernetes};
use jobproof_model::toml_text::{BadText, Toml};
use serde::Deserialize;
use toml::Spanned;
use toml::de::DeValue;

use crate::output::Failure;
use crate::store_name::StoreName;
use crate::{toml_file, values};

#[derive(clap::Args, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The folder for this node's executions, its token and its store [default: ~/.local/share/jobproof]
    #[arg(long, env = "JOBPROOF_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// An SQLite file, or a postgres:// URL [default: the last one, or a file in the data folder]
    #[arg(long, env = "JOBPROOF_STORE", hide_env_values = true, value_name = "PATH|URL")]
    pub store: Option<StoreName>,
    /// Port 0 takes any free port [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// How many jobs of a pool this node runs at once [default: default=16]
    #[arg(long = "pool", value_name = "NAME=SLOTS", value_parser = values::pair::<u32>)]
    #[serde(skip)]
    pool_flags: Vec<(String, u32)>,
    #[arg(skip)]
    #[serde(default)]
    pub pools: BTreeMap<String, u32>,
    /// How long an ended job, its key and its logs are kept [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    #[serde(default, with = "humantime_serde")]
    pub retain: Option<Duration>,
    /// How much of the end of each attempt's output is kept [default: 16MiB]
    #[arg(long, value_name = "SIZE")]
    pub log_size: Option<ByteSize>,
    /// The form of the node's own logs, on standard error [default: text, or json with --json]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<super::logs::Format>,
    /// The node's name, which no other node may have [default: the host's, with a suffix]
    #[arg(long)]
    pub name: Option<String>,
    /// Append what this node sees to a history, for `jobproof audit`
    #[arg(long, value_name = "FILE")]
    pub history: Option<PathBuf>,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Allow plain HTTP off loopback, because a proxy in front provides TLS
    #[arg(long)]
    #[serde(default)]
    pub behind_tls_proxy: bool,
    /// A TOML file with these settings, and named executors
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    #[arg(skip)]
    #[serde(skip)]
    pub executors: BTreeMap<String, ExecutorSettings>,
}

pub enum ExecutorSettings {
    Process(ProcessSettings),
    Kubernetes(kubernetes::Settings),
    Spark(kubernetes::Settings),
    Command(batch_system::Commands),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProcessSettings {
    /// Words to put before every command.
    #[serde(default)]
    pub wrapper: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

impl ExecutorSettings {
    /// Serde's own tagging would forget the line of each key.
    fn read(text: Toml, value: Spanned<DeValue>) -> Result<Self, BadText> {
        let untyped =
            text.bad(&value, "an executor needs a `type`: process, kubernetes, spark or command");
        let (span, DeValue::Table(mut table)) = (value.span(), value.into_inner()) else {
            return Err(untyped);
        };
        let kind = table.remove("type");
        let rest = Spanned::new(span, table);
        match kind.as_ref().and_then(|kind| kind.get_ref().as_str()) {
            Some("process") => text.convert(rest).map(Self::Process),
            Some("kubernetes") => text.convert(rest).map(Self::Kubernetes),
            Some("spark") => text.convert(rest).map(Self::Spark),
            Some("command") => text.convert(rest).map(Self::Command),
            _ => Err(untyped),
        }
    }

    /// A program with no `/` in its name is looked for on the `PATH`.
    fn anchor_paths(&mut self, folder: &Path) {
        match self {
            Self::Process(_) => {}
            Self::Kubernetes(settings) | Self::Spark(settings) => {
                settings.kubeconfig = settings.kubeconfig.take().map(|path| folder.join(path));
            }
            Self::Command(batch_system::Commands {
                submit, find, status, cancel, discard, ..
            }) => {
                let commands = [submit, status, cancel].into_iter().chain(find).chain(discard);
                for program in
                    commands.filter_map(|words| words.first_mut()).filter(|word| word.contains('/'))
                {
                    *program = folder.join(&program).display().to_string();
                }
            }
        }
    }
}

impl Settings {
    fn read(text: Toml) -> Result<Self, BadText> {
        let mut table = text.table()?;
        let executors = table.get_mut().remove("executors");
        let mut settings: Self = text.convert(table)?;
        if let Some(executors) = executors {
            let named = executors
                .get_ref()
                .as_table()
                .ok_or_else(|| text.bad(&executors, "expected a table of executors"))?;
            for (name, value) in named {
                settings.executors.insert(
                    name.get_ref().to_string(),
                    ExecutorSettings::read(text, value.clone())?,
                );
            }
        }
        Ok(settings)
    }

    /// A relative path in the file starts from the file's own folder.
    pub fn with_file(self) -> Result<Self, Failure> {
        let mut file: Self = self
            .config
            .as_deref()
            .map(|path| toml_file::read_with(path, Self::read))
            .transpose()?
            .unwrap_or_default();
        let folder = self.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let path = |flag: Option<PathBuf>, in_file: Option<PathBuf>| {
            flag.or(in_file.map(|path| folder.join(path)))
        };
        file.executors.values_mut().for_each(|executor| executor.anchor_paths(folder));
        Ok(Self {
            data: path(self.data, file.data),
            store: self.store.or(file.store.map(|store| store.starting_from(folder))),
            listen: self.listen.or(file.listen),
            pools: file.pools.into_iter().chain(self.pool_flags).collect(),
            retain: self.retain.or(file.retain),
            log_size: self.log_size.or(file.log_size),
            log_format: self.log_format.or(file.log_format),
            name: self.name.or(file.name),
            history: path(self.history, file.history),
            tls_cert: path(self.tls_cert, file.tls_cert),
            tls_key: path(self.tls_key, file.tls_key),
            behind_tls_proxy: self.behind_tls_proxy || file.behind_tls_proxy,
            executors: file.executors,
            ..Self::default()
        })
    }
}
