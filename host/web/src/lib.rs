//! This crate holds the HTTP client that plugins, downloads and the API's commands share.

use std::error::Error;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hermes_util::url::is_loopback;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};

/// Returns a client for this URL that follows no redirect.
pub fn client(url: &Url) -> Result<Client, String> {
    static LOCAL: OnceLock<Result<Client, String>> = OnceLock::new();
    static REMOTE: OnceLock<Result<Client, String>> = OnceLock::new();
    let build = |builder: ClientBuilder| {
        builder.redirect(Policy::none()).build().map_err(|error| cause(&error))
    };
    match url.scheme() == "http" && is_loopback(url.host_str().unwrap_or_default()) {
        // No proxy sees what stays on this machine, and no certificates have to be loaded for it.
        true => LOCAL.get_or_init(|| build(builder().no_proxy().tls_certs_only([]))).clone(),
        false => REMOTE.get_or_init(|| build(builder())).clone(),
    }
}

pub fn builder() -> ClientBuilder {
    install_tls();
    let agent = concat!("hermes-host/", env!("CARGO_PKG_VERSION"));
    Client::builder().user_agent(agent).connect_timeout(Duration::from_secs(10))
}

/// Installs the default TLS provider, but leaves an embedder's own choice in place.
pub fn install_tls() {
    _ = Arc::unwrap_or_clone(tls_provider()).install_default();
}

#[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
pub fn tls_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn tls_failure(error: &reqwest::Error) -> Option<&rustls::Error> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

pub fn is_untrusted(error: &reqwest::Error) -> bool {
    matches!(tls_failure(error), Some(rustls::Error::InvalidCertificate(_)))
}

pub fn is_refused(error: &reqwest::Error) -> bool {
    let mut causes = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

/// Returns the message of the innermost error, which says what really happened.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// The `source` of an I/O error skips the error that it wraps.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Error),
        None => error.source(),
    })
}
