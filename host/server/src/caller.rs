//! This module describes who has sent a request.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Serialize;
use utoipa::ToSchema;

use super::problem::Problem;
use hermes_core::token::{HOME_TOKEN, Role, SecretDigest, Token};
use hermes_store::Tokens;

/// A caller is known by the token that its request came with.
#[derive(Clone, Serialize, ToSchema)]
pub struct Caller {
    pub name: String,
    pub role: Role,
    /// The digest is `None` for the home's own token, which the store does not have.
    #[serde(skip)]
    digest: Option<SecretDigest>,
}

impl Caller {
    pub fn home() -> Self {
        Self { name: HOME_TOKEN.into(), role: Role::Admin, digest: None }
    }

    pub fn named(token: Token, digest: SecretDigest) -> Self {
        Self { name: token.name, role: token.role, digest: Some(digest) }
    }

    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// `owner` is the name of the token that submitted a task.
    pub fn check_owns(&self, owner: Option<&str>) -> Result<(), Problem> {
        if self.is_admin() || owner == Some(&self.name) {
            return Ok(());
        }
        Err(self.forbid("it did not submit that task"))
    }

    /// One token's keys can neither block nor find another's tasks.
    pub fn own_key(&self, key: String) -> String {
        match self.digest {
            // No header can hold a newline.
            Some(_) => format!("{}\n{key}", self.name),
            None => key,
        }
    }

    /// Returns once the token is revoked, or the store cannot confirm that it is still valid.
    pub async fn revocation(&self, tokens: &dyn Tokens) {
        let Some(digest) = &self.digest else { return std::future::pending().await };
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            if !matches!(tokens.find(digest.clone()).await, Ok(Some(_))) {
                return;
            }
        }
    }

    pub fn forbid(&self, cause: &str) -> Problem {
        let Self { name, role, .. } = self;
        let cure = "Use a token whose role allows it; `hermes-host token create` makes one";
        let text = format!("the token {name} has the role {role}, and {cause}. {cure}");
        Problem::new(StatusCode::FORBIDDEN, text)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(no_token)
    }
}

pub fn no_token() -> Problem {
    let cure = "Send `Authorization: Bearer TOKEN`, with the contents of the file `token` in the \
                host's home, or a token from `hermes-host token create`";
    Problem::new(
        StatusCode::UNAUTHORIZED,
        format!("the token is missing or wrong, or revoked. {cure}"),
    )
}

const CHECK_EVERY: Duration = Duration::from_secs(1);
