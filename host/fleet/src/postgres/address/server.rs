//! This module reads the servers that `host`, `hostaddr` and `port` list.

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use tokio_postgres::Config;

use super::options::Options;

pub struct Server {
    /// The host is a name, an address or a socket's folder. It is `hostaddr` if only that is given.
    pub host: String,
    /// This is true if `host` has been given, so that there is a name to check a certificate
    /// against.
    pub is_named: bool,
    /// The connection goes to this address, in place of looking `host` up.
    address: Option<IpAddr>,
    pub port: u16,
}

impl Server {
    pub fn all(options: &Options) -> Result<Vec<Self>> {
        let list = |key| options.get(key).map(|it| it.split(',').collect::<Vec<_>>());
        let [hosts, addresses, ports] =
            ["host", "hostaddr", "port"].map(|key| list(key).unwrap_or_default());
        let count = hosts.len().max(addresses.len()).max(1);
        if [&hosts, &addresses].iter().any(|list| ![0, count].contains(&list.len())) {
            bail!(
                "{} and {} must list as many servers",
                options.name("host"),
                options.name("hostaddr")
            );
        }
        if ![0, 1, count].contains(&ports.len()) {
            bail!("{} must be one port, or one for each host", options.name("port"));
        }

        let mut servers = Vec::new();
        for index in 0..count {
            let [host, address, port] =
                [hosts.get(index), addresses.get(index), ports.get(index).or(ports.first())]
                    .map(|item| item.copied().filter(|text| !text.is_empty()));
            let port =
                port.map_or(Some(5432), |text| text.trim().parse().ok().filter(|it| *it > 0));
            let port = port.with_context(|| {
                format!(
                    "{} must be from 1 to 65535, and signs in a password need % escapes",
                    options.name("port")
                )
            })?;
            let names = host.or(address).map_or(SOCKET_FOLDERS.into(), |name| vec![name]);
            let address = address.map(str::parse).transpose().ok();
            let address = address
                .with_context(|| format!("{} must be an IP address", options.name("hostaddr")))?;
            let is_named = host.is_some();
            servers.extend(names.iter().map(|&name| Self {
                host: name.into(),
                is_named,
                address,
                port,
            }));
        }
        Ok(servers)
    }

    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.host.starts_with('/')
    }

    pub fn name_in_password_file(&self) -> &str {
        if SOCKET_FOLDERS.contains(&self.host.as_str()) { "localhost" } else { &self.host }
    }

    pub fn apply_to(&self, config: &mut Config) {
        config.host(&self.host).port(self.port);
        if let Some(address) = self.address {
            config.hostaddr(address);
        }
    }
}

/// Debian's and Homebrew's servers listen in these folders. libpq has the one or the other built
/// in.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
