//! Finds the node that a command is for, and the token to show it.

use std::path::PathBuf;
use std::time::Duration;

use jobproof_manager::http::{Client, ClientError, Code, Endpoint};
use url::{Host, Url};

use crate::data_folder::DataFolder;
use crate::output::{Exit, Failure};
use crate::values;

/// Tells a job which data folder has the current address of its node.
pub const NODE_FOLDER: &str = "JOBPROOF_NODE_FOLDER";
const CREDENTIAL: &str = "JOBPROOF_CREDENTIAL";
const URL_DEFAULT: &str = "http://127.0.0.1:7420";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Reaching a node")]
pub struct Connection {
    /// The node's URL [default: that of the node in the data folder, or http://127.0.0.1:7420]
    #[arg(long, global = true, env = "JOBPROOF_SERVER", value_name = "URL", value_parser = url)]
    server: Option<Url>,
    /// The node's data folder, which has its address and its token
    #[arg(long, global = true, env = "JOBPROOF_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Trust these certificate authorities, in PEM, and not the system's
    #[arg(long, global = true, env = "JOBPROOF_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// How long to keep trying a node that does not answer [default: 2s, or 30s once reached]
    #[arg(long, global = true, env = "JOBPROOF_PATIENCE", value_name = "DURATION", value_parser = values::duration)]
    patience: Option<Duration>,
}

fn url(text: &str) -> Result<Url, String> {
    let url =
        if text.contains("://") { text.parse() } else { format!("http://{text}").parse::<Url>() };
    match url.map_err(|error| error.to_string())? {
        url if !["http", "https"].contains(&url.scheme()) => {
            Err("it must begin with http:// or https://".into())
        }
        url => Ok(url),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn is_inside_job() -> bool {
    variable(CREDENTIAL).is_some()
}

impl Connection {
    pub fn client(self) -> Result<Client, Failure> {
        let authorities = self.ca_cert.as_deref().map(values::read_text).transpose()?;
        let credential = variable(CREDENTIAL);
        // A job outlives its node, so it waits for the next one.
        let patience = self.patience.or(credential.as_ref().map(|_| Duration::MAX));
        let locate = move || match &credential {
            Some(credential) => self.locate_from_job(credential.clone()),
            None => self.locate(),
        };
        let client = Client::locating(locate, authorities.as_deref().map(str::as_bytes))?;
        Ok(match patience {
            Some(patience) => client.patience(patience),
            None => client,
        })
    }

    /// Inside a job no other token is used, even one that could be found.
    fn locate_from_job(&self, token: String) -> Result<Endpoint, String> {
        let url = match (&self.server, variable(NODE_FOLDER)) {
            (Some(url), _) => url.to_string(),
            (None, Some(folder)) => live_url(&DataFolder(folder.into()))?,
            (None, None) => URL_DEFAULT.into(),
        };
        Ok(Endpoint { url, token })
    }

    fn locate(&self) -> Result<Endpoint, String> {
        let is_up = |folder: &DataFolder| folder.live_address().is_some();
        let folder = match (&self.data, &self.server) {
            (Some(path), _) => Some(DataFolder(path.clone())),
            (None, Some(url)) => folder_behind(url),
            (None, None) => DataFolder::of_user()
                .ok()
                .filter(is_up)
                .or_else(|| folder_behind(&url(URL_DEFAULT).ok()?)),
        };
        let url = match (&self.server, &folder) {
            // Another user may have the same port on another loopback address.
            (Some(url), Some(folder)) if self.data.is_none() && url.scheme() == "http" => {
                live_url(folder)?
            }
            (Some(url), _) => url.as_str().trim_end_matches('/').to_owned(),
            (None, Some(folder)) => live_url(folder)?,
            (None, None) => URL_DEFAULT.into(),
        };
        let token = match (variable("JOBPROOF_TOKEN"), folder) {
            (Some(token), _) => token,
            (None, Some(folder)) => folder.read("token").map_err(|error| {
                format!(
                    "cannot read the token in {}: {error}; set JOBPROOF_TOKEN",
                    folder.0.display()
                )
            })?,
            (None, None) => {
                return Err(format!(
                    "no node of yours is known at {url}; start one with `jobproof serve`, or give --data or JOBPROOF_TOKEN"
                ));
            }
        };
        Ok(Endpoint { url, token })
    }
}

fn live_url(folder: &DataFolder) -> Result<String, String> {
    let down =
        || format!("no node is running in {}; start one with `jobproof serve`", folder.0.display());
    folder.live_address().map(|(url, _)| url).ok_or_else(down)
}

/// The data folder of this user's node at `url`, if that is on this host and is up.
fn folder_behind(url: &Url) -> Option<DataFolder> {
    let is_local = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
        Host::Ipv6(address) => address.is_loopback() || address.is_unspecified(),
    };
    let port = url.port_or_known_default().filter(|_| is_local)?;
    DataFolder::for_port(port)
        .filter(|folder| folder.live_address().is_some_and(|(_, ports)| ports.contains(&port)))
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let (exit, code, advice) = match &error {
            ClientError::Refused(refusal)
                if matches!(refusal.code, Code::BadRequest | Code::TooLarge) =>
            {
                (Exit::BAD_INPUT, refusal.code.into(), String::new())
            }
            ClientError::Refused(refusal) => (Exit::NO, refusal.code.into(), String::new()),
            ClientError::Unreachable(_) => (Exit::NO_VERDICT, "unreachable", String::new()),
            ClientError::Unanswered { key, .. } => {
                let with =
                    key.as_ref().map(|key| format!(" with --key {}", shell_words::quote(key)));
                (
                    Exit::NO_VERDICT,
                    "unanswered",
                    format!("; it is safe to send it again{}", with.unwrap_or_default()),
                )
            }
        };
        Self { exit, code, message: format!("{error}{advice}") }
    }
}
