//! This module defines the API's named tokens. Only a digest of each secret is ever stored.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::event::now_rfc3339;
use super::parameters::check_label;

/// This name is recorded for the home's `token` file.
pub const HOME_TOKEN: &str = "home";

/// The redactor, and a scanner for leaks, can tell a named token's secret by this prefix.
pub const SECRET_PREFIX: &str = "hht_";

/// A role says what a token may do. Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Submit,
    Admin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub created_at: String,
}

/// A secret has too many random bits to be guessed from its digest, so a fast hash will do.
#[derive(Clone, Debug)]
pub struct SecretDigest(pub String);

impl Token {
    pub fn new(name: &str, role: Role) -> Result<Self, String> {
        check_label("token", name)?;
        if name.eq_ignore_ascii_case(HOME_TOKEN) {
            return Err(format!("`{HOME_TOKEN}` names the home's `token` file. Pick another name"));
        }
        Ok(Self { name: name.into(), role, created_at: now_rfc3339() })
    }
}

impl SecretDigest {
    pub fn of(secret: &str) -> Self {
        Self(hex::encode(Sha256::digest(secret)))
    }
}

/// Returns 64 hexadecimal digits from the system's generator.
pub fn random_secret() -> String {
    [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat()
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
