//! Reads addresses, without reaching them.

use std::net::IpAddr;

use url::Url;

/// Takes the login out of an address, because a remote's address may hold a token.
pub fn without_login(value: &str) -> String {
    match Url::parse(value) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            _ = url.set_username("");
            _ = url.set_password(None);
            url.into()
        }
        _ => value.into(),
    }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
