//! This part of the store keeps named tokens. Every host of one store honours the same ones.

use async_trait::async_trait;

use hermes_core::token::{SecretDigest, Token};
use hermes_util::error::Result;

#[async_trait]
pub trait Tokens: Send + Sync {
    /// Returns false, and changes nothing, if the name is taken.
    async fn add(&self, token: Token, digest: SecretDigest) -> Result<bool>;

    /// Looks the token up without any cache, so that a revocation on another host counts at once.
    async fn find(&self, digest: SecretDigest) -> Result<Option<Token>>;

    /// Returns the tokens in the order of their names.
    async fn list(&self) -> Result<Vec<Token>>;

    /// Returns false if no token has the name.
    async fn revoke(&self, name: String) -> Result<bool>;
}
