//! This module decides when a connection uses TLS, and with which certificates.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::authority::{Authorities, read_pem};
use super::options::{Options, SYSTEM};
use super::server::Server;
use super::verifier::{Trust, Verifier};
use hermes_web as web;

pub struct Tls {
    /// These modes are tried in order.
    modes: &'static [SslMode],
    checks_name: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
    /// If this is true, the server's certificate must be checked, even with no file to check it
    /// against.
    needs_authority: bool,
    root_file: Option<String>,
    revocation_file: Option<String>,
    revocation_folder: Option<String>,
    certificate_file: Option<String>,
    key_file: Option<String>,
}

impl Tls {
    pub fn new(options: &Options) -> Result<Self> {
        let mode = options.text("sslmode");
        let modes: &[SslMode] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Prefer],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            _ => bail!(
                "{} must be disable, allow, prefer, require, verify-ca or verify-full",
                options.name("sslmode")
            ),
        };
        // Anybody can get some certificate from a public authority.
        if options.text("sslrootcert") == SYSTEM && mode != "verify-full" {
            bail!("sslrootcert=system needs sslmode=verify-full");
        }
        let file = |key| options.get(key).map(String::from);
        Ok(Self {
            modes,
            checks_name: mode == "verify-full",
            versions: versions(options)?,
            sends_name: options.choice("sslsni", &["1", "0"])? == "1",
            needs_authority: mode.starts_with("verify-"),
            root_file: file("sslrootcert"),
            revocation_file: file("sslcrl"),
            revocation_folder: file("sslcrldir"),
            certificate_file: file("sslcert").filter(|_| options.text("sslcertmode") != "disable"),
            key_file: file("sslkey"),
        })
    }

    /// A socket on this machine never has TLS, whatever `sslmode` says.
    pub fn modes_for(&self, server: &Server) -> &'static [SslMode] {
        if server.is_socket() { &[SslMode::Disable] } else { self.modes }
    }

    pub fn connector_for(&self, server: &Server) -> Result<MakeRustlsConnect> {
        let is_used = self.modes_for(server) != [SslMode::Disable];
        if is_used && self.checks_name && !server.is_named {
            bail!("verify-full needs a host to check the certificate against, beside hostaddr");
        }
        let trust = if is_used { self.trust()? } else { Trust::Anybody };
        let verifier = Verifier::new(trust, self.checks_name.then(|| server.host.clone()));
        let builder = ClientConfig::builder_with_provider(web::tls_provider())
            .with_protocol_versions(&self.versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.certificate_file.as_deref().filter(|_| is_used) {
            Some(file) => {
                let own = SingleCertAndKey::from(self.own_certificate(file)?);
                builder.with_client_cert_resolver(Arc::new(own))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    /// With a root file, every mode checks who has signed the server's certificate.
    fn trust(&self) -> Result<Trust> {
        let (list, folder) = (self.revocation_file.as_deref(), self.revocation_folder.as_deref());
        match self.root_file.as_deref() {
            Some(file) if file != SYSTEM => Ok(Trust::File(Authorities::read(file, list, folder)?)),
            _ if list.or(folder).is_some() => {
                bail!("sslcrl and sslcrldir need a file of authorities. Name it with sslrootcert=")
            }
            Some(_) => {
                Ok(Trust::System(rustls_platform_verifier::Verifier::new(web::tls_provider())?))
            }
            None if self.needs_authority => bail!(
                "verify-ca needs the authority's certificate. Name its file with sslrootcert=, or \
                 put it in ~/.postgresql/root.crt"
            ),
            None => Ok(Trust::Anybody),
        }
    }

    fn own_certificate(&self, file: &str) -> Result<CertifiedKey> {
        let chain: Vec<CertificateDer> = read_pem("sslcert", file.as_ref())?;
        let path =
            self.key_file.as_deref().context("its sslcert has no key. Name that with sslkey=")?;
        let metadata = std::fs::metadata(path).context("its sslkey cannot be read")?;
        // A key that root owns may be shared with a group.
        let forbidden = if metadata.uid() == 0 { 0o037 } else { 0o077 };
        if !metadata.is_file() || metadata.mode() & forbidden != 0 {
            bail!("its sslkey must be a file that others cannot read. Run chmod 600 on {path}");
        }
        let bytes = std::fs::read(path).context("its sslkey cannot be read")?;
        let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or(bytes.try_into().ok());
        let key = key.and_then(|key| web::tls_provider().key_provider.load_private_key(key).ok());
        let key = key.context(
            "its sslkey holds no RSA, ECDSA or Ed25519 key that the host can use. If it is \
             encrypted, sslpassword cannot be honoured: decrypt it with `openssl pkey`",
        )?;
        Ok(CertifiedKey::new(chain, key))
    }
}

fn versions(options: &Options) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let minor = |key: &str, default: usize| {
        let Some(value) = options.get(key) else { return Ok(default) };
        let known = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
        let minor = known.iter().position(|name| name.eq_ignore_ascii_case(value));
        minor.with_context(|| format!("{} must be TLSv1.2 or TLSv1.3", options.name(key)))
    };
    let allowed = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let spoken =
        [(3, &TLS13), (2, &TLS12)].into_iter().filter(|(minor, _)| allowed.contains(minor));
    let versions: Vec<_> = spoken.map(|(_, version)| version).collect();
    if versions.is_empty() {
        bail!("{} leaves neither TLSv1.2 nor TLSv1.3", options.name("ssl_max_protocol_version"));
    }
    Ok(versions)
}
