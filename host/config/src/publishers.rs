//! Defines `[publishers]`, which names the keys whose signatures the operator trusts.

use std::collections::BTreeMap;

use serde::Deserialize;
use ssh_key::{Algorithm, Fingerprint, HashAlg, PublicKey};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Publishers(BTreeMap<String, Key>);

impl Publishers {
    pub fn name_of(&self, fingerprint: &str) -> Option<&str> {
        self.0.iter().find(|(_, key)| key.0 == fingerprint).map(|(name, _)| name.as_str())
    }
}

/// A key is written as a public key or as its fingerprint, and is kept as the fingerprint.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Key(String);

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = PublicKey::from_openssh(text.trim()).ok();
        let key = key.filter(|key| key.algorithm() == Algorithm::Ed25519);
        let fingerprint = key.map(|key| key.fingerprint(HashAlg::Sha256));
        let fingerprint =
            fingerprint.or(text.trim().parse().ok().filter(|it: &Fingerprint| it.is_sha256()));
        fingerprint.map(|it| Self(it.to_string())).ok_or(
            "this is no Ed25519 key. Give the line of its .pub file, as in \"ssh-ed25519 AAAA…\", \
             or its fingerprint, as in \"SHA256:…\"",
        )
    }
}
