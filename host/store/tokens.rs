//! The part of the store that keeps named tokens. Every host of one store honours the same ones.

use async_trait::async_trait;

use crate::model::token::{SecretDigest, Token};
use crate::util::error::Result;

#[async_trait]
pub trait Tokens: Send + Sync {
    /// False, with no change, if the name is taken.
    async fn add(&self, token: Token, digest: SecretDigest) -> Result<bool>;

    /// It answers from no cache, so that a revocation on another host counts at once.
    async fn find(&self, digest: SecretDigest) -> Result<Option<Token>>;

    /// In the order of their names.
    async fn list(&self) -> Result<Vec<Token>>;

    /// False if no token has the name.
    async fn revoke(&self, name: String) -> Result<bool>;
}
