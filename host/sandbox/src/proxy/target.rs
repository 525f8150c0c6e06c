//! This module describes where a connection is to go.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::Uri;

use hermes_config::Host;

#[derive(Clone, Debug)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    pub fn of(uri: &Uri) -> Option<Self> {
        let usual = if uri.scheme_str() == Some("http") { 80 } else { 443 };
        Some(Self { host: Host::parse(uri.host()?)?, port: uri.port_u16().unwrap_or(usual) })
    }

    /// Returns the target's addresses, or none if the name is unknown here. An upstream proxy may
    /// still know the name.
    pub async fn resolve(&self) -> Vec<SocketAddr> {
        match &self.host {
            Host::Address(address) => vec![SocketAddr::new(*address, self.port)],
            Host::Name(name) => tokio::net::lookup_host((name.as_str(), self.port))
                .await
                .into_iter()
                .flatten()
                .collect(),
        }
    }

    /// Returns the host with its port, whichever port that is.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

/// A target is shown as a list of hosts would name it.
impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            80 | 443 => write!(out, "{}", self.host),
            _ => write!(out, "{}", self.authority()),
        }
    }
}

/// Says whether an address lies on the internet, and not on this machine or its networks.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_special = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18..20, ..]
            );
            !(is_special
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local())
        }
        IpAddr::V6(address) => {
            let inner =
                |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
            match address.segments() {
                // NAT64 and 6to4 carry an IPv4 address.
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    is_public(inner(high, low).into())
                }
                [first, ..] => (0x2000..0x4000).contains(&first),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_private_in_any_of_its_forms() {
        let private = "0.0.0.0 127.8.8.8 10.1.1.1 172.31.0.1 192.168.0.1 169.254.1.1 100.64.0.1 \
                       224.0.0.1 :: ::1 ::ffff:10.0.0.1 fd00::1 fe80::1 64:ff9b::7f00:1 2002:a00:1::";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["203.0.113.7", "::ffff:203.0.113.7", "2001:db8::1", "64:ff9b::cb00:7107"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
