//! The host makes a sandboxed agent's connections. This module has it make them as the bare agent
//! would: through the proxy in the agent's settings, and trusting the same certificates.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Certificate, Client, NoProxy, Proxy, Url};

use hermes_util::url::is_loopback;
use hermes_web::cause;

#[derive(Clone, Default)]
pub struct Network {
    https_proxy: Option<String>,
    http_proxy: Option<String>,
    no_proxy: String,
    /// The authorities in these files are trusted beside the system's.
    pub(super) certificates: Vec<PathBuf>,
}

impl Network {
    /// `own` are the variables in the agent's settings, which override the host's.
    pub fn of(own: &BTreeMap<String, String>) -> Self {
        let variable = |name: &str| {
            let names = [name.to_lowercase(), name.into()];
            let in_settings = names.iter().find_map(|name| own.get(name).cloned());
            let inherited = || names.iter().find_map(|name| std::env::var(name).ok());
            in_settings.or_else(inherited).filter(|value| !value.is_empty())
        };
        let certificates = [variable("NODE_EXTRA_CA_CERTS"), own.get("SSL_CERT_FILE").cloned()];
        let (https, http) = (variable("HTTPS_PROXY"), variable("HTTP_PROXY"));
        Self {
            https_proxy: https.clone().or(http.clone()),
            http_proxy: http.or(https),
            no_proxy: variable("NO_PROXY").unwrap_or_default(),
            certificates: certificates.into_iter().flatten().map(PathBuf::from).collect(),
        }
    }

    pub(super) fn upstreams(&self) -> Option<Matcher> {
        let (https, http) = (self.https_proxy.clone()?, self.http_proxy.clone()?);
        Some(Matcher::builder().https(https).http(http).no(self.no_proxy.clone()).build())
    }

    pub(super) fn client(&self, url: &Url) -> Result<Client, String> {
        let is_plain = url.scheme() == "http";
        if is_plain && is_loopback(url.host_str().unwrap_or_default()) {
            return hermes_web::client(url);
        }
        let mut builder = hermes_web::builder().redirect(reqwest::redirect::Policy::none());
        if let Some(address) = if is_plain { &self.http_proxy } else { &self.https_proxy } {
            let proxy = Proxy::all(address).map_err(|_| "its proxy's address is no URL")?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.no_proxy)));
        }
        // Node, too, goes on without a file that it cannot read.
        let files = self.certificates.iter().flat_map(std::fs::read);
        let extra = files.flat_map(|pem| Certificate::from_pem_bundle(&pem)).flatten();
        builder.tls_certs_merge(extra).build().map_err(|error| cause(&error))
    }
}
