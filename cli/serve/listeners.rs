//! Where a node listens. It runs commands, so off loopback nothing may travel in the clear.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};

use jobproof_manager::http::{Api, Tls};

use super::Settings;
use crate::output::Failure;

const ADDRESS_DEFAULT: &str = "127.0.0.1:7420";

pub struct Listeners {
    main: TcpListener,
    tls: Option<Tls>,
    /// For the node's own jobs, unless the main one is plain and on loopback.
    local: Option<TcpListener>,
    pub url: String,
    pub local_url: String,
    pub ports: Vec<u16>,
}

impl Listeners {
    pub async fn bind(settings: &Settings) -> Result<Self, Failure> {
        let tls = match (&settings.tls_cert, &settings.tls_key) {
            (None, None) => None,
            (Some(chain), Some(key)) => {
                Some(Tls::from_pem_files(chain, key).await.map_err(|error| {
                    Failure::bad_input(format!(
                        "cannot use {} and {}: {error}",
                        chain.display(),
                        key.display()
                    ))
                })?)
            }
            _ => return Err(Failure::bad_input("TLS needs both --tls-cert and --tls-key")),
        };
        let wanted = settings.listen.as_deref().unwrap_or(ADDRESS_DEFAULT);
        let cannot = |error: io::Error| {
            let message = format!(
                "cannot listen on {wanted}: {error}; --listen takes an address such as 127.0.0.1:7421"
            );
            if error.kind() == io::ErrorKind::AddrInUse {
                Failure::refused("in-use", message)
            } else {
                Failure::bad_input(message)
            }
        };
        let addresses: Vec<SocketAddr> = wanted.to_socket_addrs().map_err(cannot)?.collect();
        let is_loopback = addresses.iter().all(|address| address.ip().is_loopback());
        if !is_loopback && tls.is_none() && !settings.behind_tls_proxy {
            return Err(Failure::bad_input(format!(
                "{wanted} is not loopback, and the token would travel in the clear; give --tls-cert and --tls-key, or --behind-tls-proxy"
            )));
        }
        let main = TcpListener::bind(&addresses[..]).map_err(cannot)?;
        let local =
            (tls.is_some() || !is_loopback).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let local = local.transpose().map_err(cannot)?;
        let address = main.local_addr().map_err(cannot)?;
        let local_address = local.as_ref().unwrap_or(&main).local_addr().map_err(cannot)?;
        let mut ports = vec![address.port(), local_address.port()];
        ports.dedup();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        Ok(Self { main, tls, local, url, local_url: format!("http://{local_address}"), ports })
    }

    /// Returns once the API has been closed.
    pub async fn serve(self, api: &Api) -> io::Result<()> {
        let local = async {
            match self.local {
                Some(local) => api.serve(local, None).await,
                None => Ok(()),
            }
        };
        tokio::try_join!(api.serve(self.main, self.tls), local).map(drop)
    }
}
