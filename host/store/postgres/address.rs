//! The database's URL, and how a connection to it is secured. No message here quotes the URL.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::util::error::{Error, Result};
use crate::util::files::expand_tilde;
use crate::util::redact::Redactor;
use crate::util::web;

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Address {
    /// From here on the redactor hides the URL and its password.
    pub fn parse(url: &str, redactor: &Redactor) -> Result<Self> {
        let url = url.trim();
        redactor.hide(url.into());
        if !["postgresql://", "postgres://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(refusal("it is no PostgreSQL URL"));
        }
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        // The client library leaves these two keys to its caller.
        let (own, others): (Vec<_>, Vec<_>) = query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let mut config: Config = format!("{start}?{}", others.join("&"))
            .parse()
            .map_err(|error| refusal(&web::cause(&error)))?;
        if let Some(password) = config.get_password() {
            redactor.hide(String::from_utf8_lossy(password).into());
        }
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            find_local_server(&mut config);
        }
        config.application_name("hermes-host").keepalives_idle(Duration::from_secs(10));

        let own =
            Url::parse(&format!("query:?{}", own.join("&"))).map_err(|_| refusal("its query"))?;
        let value = |key| own.query_pairs().find(|(name, _)| name == key).map(|(_, it)| it);
        let authority = value("sslrootcert").filter(|file| file != "system");
        let mode = match value("sslmode").as_deref() {
            Some("disable") => SslMode::Disable,
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            None if authority.is_some() => SslMode::Require,
            None if is_on_this_machine(&config) => SslMode::Disable,
            None | Some("allow" | "prefer") => SslMode::Prefer,
            Some(_) => return Err(refusal("its sslmode must be disable, prefer or verify-full")),
        };
        config.ssl_mode(mode);
        let tls =
            tls(mode, authority.as_deref()).map_err(|error| refusal(&format!("{error:#}")))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}

/// For a URL with no host, such as `postgresql:///hermes`. It looks where `createdb` and `psql` do.
fn find_local_server(config: &mut Config) {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    for host in variable("PGHOST").map_or(SOCKET_FOLDERS.map(String::from).into(), |it| vec![it]) {
        config.host(host);
    }
    if let Some(port) = variable("PGPORT").and_then(|it| it.parse().ok())
        && config.get_ports().is_empty()
    {
        config.port(port);
    }
    if let Some(user) = variable("PGUSER").filter(|_| config.get_user().is_none()) {
        config.user(user);
    }
}

/// Wherever TLS is used, the server's certificate is checked.
fn tls(mode: SslMode, authority: Option<&str>) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(web::tls_provider())
        .with_safe_default_protocol_versions()?;
    let mut roots = RootCertStore::empty();
    match authority {
        Some(file) => {
            let unreadable = |error| anyhow::anyhow!("its sslrootcert cannot be read ({error})");
            let all = CertificateDer::pem_file_iter(expand_tilde(file.as_ref()));
            for certificate in all.map_err(unreadable)? {
                roots.add(certificate.map_err(unreadable)?)?;
            }
        }
        None if mode == SslMode::Disable => {}
        None => return Ok(builder.with_platform_verifier()?.with_no_client_auth()),
    }
    Ok(builder.with_root_certificates(Arc::new(roots)).with_no_client_auth())
}

fn is_on_this_machine(config: &Config) -> bool {
    config.get_hostaddrs().iter().all(|address| address.is_loopback())
        && config.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => web::is_loopback(name),
            Host::Unix(_) => true,
        })
}

fn refusal(cause: &str) -> Error {
    Error::Usage(format!(
        "the fleet's database cannot be used: {cause}. Write its URL like \
         postgresql://USER:PASSWORD@HOST/NAME, with a % escape for each sign in the password"
    ))
}

/// Where Debian's and Homebrew's servers listen.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
