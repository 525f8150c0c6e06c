//! This module reads the authorities in `sslrootcert`, and decides whether they vouch for a
//! server's certificate.
//!
//! rustls makes the decision where it can. It refuses two kinds of certificate that OpenSSL takes,
//! and that the recipes in PostgreSQL's manual make: one of version 1, and one that is marked as an
//! authority. For those, the chain is followed here, and all that is not understood is refused.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, ServerName, SignatureVerificationAlgorithm,
    UnixTime,
};
use rustls::{CertificateError, RootCertStore};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{AnyRef, Decode, Encode};
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::{Certificate, Version};

use hermes_web as web;

#[derive(Debug)]
pub struct Authorities {
    /// The roots are the authorities that have signed themselves. As in libpq, a chain must end in
    /// one of them.
    roots: Vec<(CertificateDer<'static>, Certificate)>,
    intermediates: Vec<CertificateDer<'static>>,
    revocations: Vec<CertificateRevocationListDer<'static>>,
}

impl Authorities {
    pub fn read(file: &str, revocations: Option<&str>, folder: Option<&str>) -> Result<Self> {
        let (mut roots, mut intermediates) = (Vec::new(), Vec::new());
        for bytes in read_pem::<CertificateDer>("sslrootcert", file.as_ref())? {
            match Certificate::from_der(&bytes) {
                Ok(root) if root.tbs_certificate.subject == root.tbs_certificate.issuer => {
                    roots.push((bytes, root));
                }
                _ => intermediates.push(bytes),
            }
        }
        let mut lists = match revocations {
            Some(file) => read_pem("sslcrl", file.as_ref())?,
            None => Vec::new(),
        };
        for file in folder.map(hashed_lists).transpose()?.unwrap_or_default() {
            lists.extend(read_pem("sslcrldir", &file)?);
        }
        Ok(Self { roots, intermediates, revocations: lists })
    }

    /// Checks the server's chain, and leaves the check of the name to the caller.
    pub fn vouch_for(
        &self,
        server: &CertificateDer<'_>,
        sent_along: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<()> {
        let (bytes, roots): (Vec<_>, Vec<_>) =
            self.roots.iter().filter(|(_, root)| is_current(root, now)).cloned().unzip();
        ensure!(!roots.is_empty(), "the file has no root certificate that is valid now");
        let intermediates = [sent_along, &self.intermediates].concat();
        let certificate = Certificate::from_der(server)?;
        let is_authority = constraints(&certificate)?.is_some_and(|it| it.ca);
        if is_authority || certificate.tbs_certificate.version != Version::V3 {
            ensure!(
                self.revocations.is_empty(),
                "a revocation list cannot be honoured for a certificate that is of version 1, or is \
                 its own authority. Issue the server another"
            );
            let parsed = intermediates.iter().filter_map(|it| Certificate::from_der(it).ok());
            return follow_chain(&certificate, &Vec::from_iter(parsed), &roots, now);
        }

        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(bytes);
        let verifier =
            WebPkiServerVerifier::builder_with_provider(Arc::new(store), web::tls_provider())
                .with_crls(self.revocations.clone())
                .enforce_revocation_expiration()
                .build()?;
        match verifier.verify_server_cert(server, &intermediates, name, &[], now) {
            // rustls looks at the name last, once the chain has passed.
            Ok(_)
            | Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Returns all items of one kind in a file, which must have at least one. `key` is the keyword that
/// names the file.
pub fn read_pem<T: PemObject>(key: &str, file: &Path) -> Result<Vec<T>> {
    let items = T::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<T>, _>>);
    let items = items.map_err(|error| anyhow!("its {key} cannot be read ({error})"))?;
    ensure!(
        !items.is_empty(),
        "its {key} cannot be read: {} has nothing in PEM form",
        file.display()
    );
    Ok(items)
}

/// Says whether a certificate's key has made a signature, by one of these algorithms.
pub fn is_signed_with(
    signer: &Certificate,
    algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let mut for_this_key = algorithms.filter(|it| has_id(&key.algorithm, &it.public_key_alg_id()));
    key.subject_public_key.as_bytes().is_some_and(|key| {
        for_this_key.any(|it| it.verify_signature(key, message, signature).is_ok())
    })
}

fn follow_chain(
    server: &Certificate,
    intermediates: &[Certificate],
    roots: &[Certificate],
    now: UnixTime,
) -> Result<()> {
    let mut link = server;
    for authorities_below in 0..LONGEST_CHAIN {
        ensure!(is_current(link, now), "a certificate has expired, or is not valid yet");
        check_extensions(link)?;
        if roots.contains(link) {
            return Ok(());
        }
        let trusted = roots.iter().map(|root| (root, true));
        let mut candidates = trusted.chain(intermediates.iter().map(|other| (other, false)));
        let issuer = candidates.find(|(issuer, is_root)| {
            may_issue(issuer, *is_root, authorities_below).unwrap_or(false)
                && has_issued(issuer, link)
        });
        link = issuer.context("none of them has signed its certificate")?.0;
    }
    bail!("none of them has signed its certificate")
}

fn check_extensions(certificate: &Certificate) -> Result<()> {
    let fields = &certificate.tbs_certificate;
    let understood =
        [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    for extension in fields.extensions.iter().flatten() {
        let id = extension.extn_id;
        let binds = extension.critical || id == NameConstraints::OID;
        ensure!(
            !binds || understood.contains(&id),
            "a certificate's extension {id} cannot be honoured"
        );
    }
    let purposes = fields.get::<ExtendedKeyUsage>()?;
    let is_for_servers = purposes.is_none_or(|(_, all)| all.0.contains(&ID_KP_SERVER_AUTH));
    ensure!(is_for_servers, "a certificate is not meant for servers");
    Ok(())
}

fn may_issue(issuer: &Certificate, is_root: bool, authorities_below: u8) -> Result<bool> {
    let fields = &issuer.tbs_certificate;
    let is_authority = match constraints(issuer)? {
        Some(it) => it.ca && it.path_len_constraint.is_none_or(|most| authorities_below <= most),
        None => is_root && fields.version == Version::V1,
    };
    Ok(is_authority && fields.get::<KeyUsage>()?.is_none_or(|(_, usage)| usage.key_cert_sign()))
}

fn has_issued(issuer: &Certificate, certificate: &Certificate) -> bool {
    let fields = &certificate.tbs_certificate;
    let (Ok(message), Some(signature)) = (fields.to_der(), certificate.signature.as_bytes()) else {
        return false;
    };
    let all = web::tls_provider().signature_verification_algorithms.all;
    let named = all.iter().copied().filter(|it| has_id(&fields.signature, &it.signature_alg_id()));
    fields.issuer == issuer.tbs_certificate.subject
        && is_signed_with(issuer, named, &message, signature)
}

/// rustls gives an algorithm's identifier without the header of its sequence.
fn has_id(algorithm: &impl Encode, id: &[u8]) -> bool {
    algorithm.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|it| it.value() == id))
}

fn constraints(certificate: &Certificate) -> Result<Option<BasicConstraints>> {
    Ok(certificate.tbs_certificate.get()?.map(|(_, constraints)| constraints))
}

fn is_current(certificate: &Certificate, now: UnixTime) -> bool {
    let validity = certificate.tbs_certificate.validity;
    let [start, end] =
        [validity.not_before, validity.not_after].map(|it| it.to_unix_duration().as_secs());
    (start..=end).contains(&now.as_secs())
}

/// Returns the files to which `openssl rehash` gives names such as `1a2b3c4d.r0`.
fn hashed_lists(folder: &str) -> Result<Vec<PathBuf>> {
    let is_list = |path: &PathBuf| {
        let number = path.extension().and_then(|end| end.to_str()?.strip_prefix('r'));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let entries = std::fs::read_dir(folder).context("its sslcrldir cannot be read")?;
    let lists: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_list).collect();
    ensure!(!lists.is_empty(), "its sslcrldir has no revocation list. Run `openssl rehash` on it");
    Ok(lists)
}

const LONGEST_CHAIN: u8 = 8;
