//! Says how an entry in a list of hosts is written, and what it covers.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use hermes_util::text::one_line;

/// A rule is one entry of a list of hosts: `example.com`, `*.example.com`, `10.0.0.5:5432` or `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    names: Names,
    /// Without a port, the rule covers ports 80 and 443.
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Names {
    Any,
    Below(String),
    One(Host),
}

/// A host has one spelling, which is a name in lower-case ASCII or an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl HostRule {
    /// Returns the rule for just this URL's host and port.
    pub fn for_url(url: &str) -> Option<Self> {
        let url = url::Url::parse(url.trim()).ok()?;
        let host =
            url.host_str().map(|host| if host == "localhost" { "127.0.0.1" } else { host })?;
        format!("{host}:{}", url.port_or_known_default()?).parse().ok()
    }

    pub fn covers(&self, host: &Host, port: u16) -> bool {
        let covers_host = match (&self.names, host) {
            (Names::Any, _) => true,
            (Names::One(listed), _) => listed == host,
            (Names::Below(domain), Host::Name(name)) => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            (Names::Below(_), Host::Address(_)) => false,
        };
        covers_host && self.port.map_or(matches!(port, 80 | 443), |listed| listed == port)
    }

    /// Returns the host, if the rule names only one.
    pub fn host(&self) -> Option<&Host> {
        match &self.names {
            Names::One(host) => Some(host),
            Names::Any | Names::Below(_) => None,
        }
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }
}

/// Parsing also takes an origin, such as `https://example.com`, which is how a manifest names a
/// host.
impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = || {
            format!(
                "{:?} is not a host. Write it like example.com, *.example.com or 127.0.0.1:8080",
                one_line(text, 100)
            )
        };
        let bare = text.trim();
        let origin = bare.strip_prefix("https://").or_else(|| bare.strip_prefix("http://"));
        let bare = origin.map_or(bare, |origin| origin.trim_end_matches('/'));
        let (names, port) = match bare.rsplit_once(':') {
            Some((names, port)) if !bare.ends_with(']') => {
                (names, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(refuse)?))
            }
            _ => (bare, None),
        };
        let names = match names.strip_prefix("*.").map(Host::parse) {
            _ if names == "*" => Names::Any,
            Some(Some(Host::Name(domain))) => Names::Below(domain),
            Some(_) => return Err(refuse()),
            None => Names::One(Host::parse(names).ok_or_else(refuse)?),
        };
        Ok(Self { names, port })
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.names {
            Names::Any => write!(out, "*")?,
            Names::Below(domain) => write!(out, "*.{domain}")?,
            Names::One(host) => write!(out, "{host}")?,
        }
        self.port.map_or(Ok(()), |port| write!(out, ":{port}"))
    }
}

impl Host {
    /// Reads a host as a URL has it, so that `0x7f.1` is the address that a resolver makes of it.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(address) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return Some(Self::Address(IpAddr::V6(address.parse().ok()?).to_canonical()));
        }
        if !text.chars().all(|letter| letter.is_alphanumeric() || "-._".contains(letter)) {
            return None;
        }
        let url = url::Url::parse(&format!("http://{text}/")).ok()?;
        let host = url.host_str()?.trim_end_matches('.');
        match host.parse() {
            Ok(address) => Some(Self::Address(address)),
            Err(_) if host.len() > LONGEST_NAME || host.split('.').any(str::is_empty) => None,
            Err(_) => Some(Self::Name(host.into())),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(out, "{name}"),
            Self::Address(IpAddr::V4(address)) => write!(out, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(out, "[{address}]"),
        }
    }
}

const LONGEST_NAME: usize = 253;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_its_own_hosts_and_ports_and_no_others() {
        for (rule, host, port, is_covered) in [
            ("example.test", "EXAMPLE.test.", 443, true),
            ("example.test", "example.test", 80, true),
            ("example.test", "example.test", 22, false),
            ("example.test", "a.example.test", 443, false),
            ("*.example.test", "a.b.example.test", 443, true),
            ("*.example.test", "example.test", 443, false),
            ("*.example.test", "badexample.test", 443, false),
            ("https://example.test:8443/", "example.test", 8443, true),
            ("example.test:8443", "example.test", 443, false),
            ("bücher.test", "xn--bcher-kva.test", 443, true),
            ("127.0.0.1:81", "0x7f.1", 81, true),
            ("127.0.0.1:81", "[::ffff:127.0.0.1]", 81, true),
            ("[::1]", "[0:0::1]", 80, true),
            ("*", "example.test", 443, true),
            ("*", "example.test", 25, false),
        ] {
            let parsed: HostRule = rule.parse().unwrap();
            assert_eq!(parsed.to_string().parse(), Ok(parsed.clone()));
            assert_eq!(
                parsed.covers(&Host::parse(host).unwrap(), port),
                is_covered,
                "{rule} {host}"
            );
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in ["", ".", "a b", "a/b", "a@b", "a:0", "a:x", "a*b", "*.", "*.1.2.3.4", "::1"] {
            assert!(text.parse::<HostRule>().unwrap_err().contains("not a host"), "{text}");
        }
    }
}
