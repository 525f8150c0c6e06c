//! Judges a server's certificate as libpq does. That differs from a browser's way: the authority and
//! the name are checked separately, and the name may stand in the certificate's subject.

use std::net::IpAddr;

use anyhow::{Result, bail};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::authority::{Authorities, is_signed_with};
use hermes_web as web;

#[derive(Debug)]
pub struct Verifier {
    trust: Trust,
    /// The certificate must have this name, if one is given.
    host: Option<String>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub enum Trust {
    /// The connection is encrypted, but nothing says to whom.
    Anybody,
    File(Authorities),
    /// The system's verifier always checks the name too.
    System(rustls_platform_verifier::Verifier),
}

impl Verifier {
    pub fn new(trust: Trust, host: Option<String>) -> Self {
        Self { trust, host, algorithms: web::tls_provider().signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let refusal = |why: String| rustls::Error::General(why);
        match &self.trust {
            Trust::Anybody => {}
            Trust::System(system) => {
                let verdict =
                    system.verify_server_cert(certificate, intermediates, name, ocsp_response, now);
                verdict.map_err(|error| {
                    refusal(format!(
                        "{error}. If its authority is private, name that with sslrootcert="
                    ))
                })?;
            }
            Trust::File(authorities) => {
                authorities.vouch_for(certificate, intermediates, name, now).map_err(|error| {
                    refusal(format!(
                        "the authorities in sslrootcert do not vouch for the server: {error:#}"
                    ))
                })?;
                if let Some(host) = &self.host {
                    check_name(&parse(certificate)?, host).map_err(|it| refusal(it.to_string()))?;
                }
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    // The two handshake checks take the key out of the certificate themselves. The checks of rustls
    // refuse a certificate of version 1, which is what the recipe in PostgreSQL's manual makes.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let of_scheme = self.algorithms.mapping.iter().filter(|(it, _)| *it == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter().copied());
        match is_signed_with(&parse(certificate)?, algorithms, message, signed.signature()) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(certificate: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)
}

/// The common name counts only if there is no alternative name of the host's own kind.
fn check_name(certificate: &Certificate, host: &str) -> Result<()> {
    let (mut names, mut addresses) = (Vec::new(), Vec::new());
    let alternatives = certificate.tbs_certificate.get::<SubjectAltName>()?;
    for alternative in alternatives.into_iter().flat_map(|(_, all)| all.0) {
        match alternative {
            GeneralName::DnsName(name) => names.push(name.to_string()),
            GeneralName::IpAddress(bytes) => addresses.push(ip_address(bytes.as_bytes())),
            _ => {}
        }
    }
    let address = host.parse::<IpAddr>().ok();
    let has_own_kind = if address.is_some() { !addresses.is_empty() } else { !names.is_empty() };
    if !has_own_kind {
        let mut parts = certificate.tbs_certificate.subject.0.iter().flat_map(|it| it.0.iter());
        let common_name = parts.find(|part| part.oid == COMMON_NAME);
        names.extend(common_name.map(|part| String::from_utf8_lossy(part.value.value()).into()));
    }
    if names.iter().any(|name| fits(name, host))
        || (address.is_some() && addresses.contains(&address))
    {
        return Ok(());
    }
    names.extend(addresses.iter().flatten().map(IpAddr::to_string));
    bail!(
        "the server's certificate is for {names:?}, and not for this host. Connect by such a name, \
         or use sslmode=verify-ca"
    )
}

fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    let as_v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    as_v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// A leading star stands for exactly one label.
fn fits(name: &str, host: &str) -> bool {
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}
