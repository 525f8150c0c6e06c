//! Whoever can submit a task can run commands as this user, so every request is checked here first.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::caller::{Caller, no_token};
use super::problem::Problem;
use super::roles::role_of;
use hermes_config::Home;
use hermes_core::token::{Role, SECRET_PREFIX, SecretDigest, random_secret};
use hermes_store::Tokens;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::{read_or_empty, write_atomically};
use hermes_util::plain_text::{USUAL_LIMIT, decode_text};

pub const LARGEST_BODY: usize = 2 << 20;

pub struct Guard {
    pub token: String,
    named: Arc<dyn Tokens>,
    allowed_hosts: Vec<String>,
    loopback_only: bool,
}

impl Guard {
    pub fn new(
        home: &Home,
        named: Arc<dyn Tokens>,
        allowed_hosts: Vec<String>,
        loopback_only: bool,
    ) -> Result<Self> {
        let path = home.token();
        let saved = decode_text(&read_or_empty(&path)?, USUAL_LIMIT);
        let mut token = saved.map_err(|fault| fault.in_file(&path))?.trim().to_owned();
        if token.is_empty() {
            token = random_secret();
            write_atomically(&path, token.as_bytes()).at(&path)?;
        }
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Config(format!(
                "{} must hold one word in ASCII. Delete it for a new token",
                path.display()
            )));
        }
        Ok(Self { token, named, allowed_hosts, loopback_only })
    }

    /// Leaves the caller in the request's extensions.
    async fn admit(&self, request: &mut Parts) -> Result<(), Problem> {
        let value =
            |name: HeaderName| request.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = value(header::HOST).unwrap_or_default();
        if !self.is_ours(host) {
            let cure = "Use the address that `serve` printed, or add the name to allowed-hosts under [serve]";
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("the Host header names another site. {cure}"),
            ));
        }
        if value(header::ORIGIN)
            .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, site)| site != host))
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "the Origin header names another site",
            ));
        }
        let path = request.uri.path();
        if path != "/healthz" && !super::page::is_asset(path) {
            let caller = self.identify(value(header::AUTHORIZATION).unwrap_or_default()).await?;
            // With no route, all that follows is a 404.
            if let Some(route) = request.extensions.get::<MatchedPath>() {
                let (method, route) = (request.method.as_str(), route.as_str());
                let needed = role_of(method, route).unwrap_or(Role::Admin);
                if caller.role < needed {
                    return Err(caller.forbid(&format!("{method} {route} takes the role {needed}")));
                }
            }
            request.extensions.insert(caller);
        }
        match value(header::CONTENT_LENGTH).and_then(|length| length.parse::<usize>().ok()) {
            Some(length) if length > LARGEST_BODY => Err(too_large()),
            _ => Ok(()),
        }
    }

    async fn identify(&self, authorization: &str) -> Result<Caller, Problem> {
        let given = authorization.split_once(' ');
        let (_, secret) =
            given.filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer")).ok_or_else(no_token)?;
        if secret.as_bytes().ct_eq(self.token.as_bytes()).into() {
            return Ok(Caller::home());
        }
        if !secret.starts_with(SECRET_PREFIX) {
            return Err(no_token());
        }
        let digest = SecretDigest::of(secret);
        // The sender may be a stranger, who is not to learn the store's path.
        let found = self.named.find(digest.clone()).await.map_err(|error| {
            tracing::warn!("cannot check a token: {error}");
            let text = "the host cannot check named tokens now. Try again, or see its log";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, text)
        })?;
        Ok(Caller::named(found.ok_or_else(no_token)?, digest))
    }

    /// A name could be made to point here by a web page's own DNS; an address cannot.
    fn is_ours(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().to_lowercase();
        hermes_util::url::is_loopback(&name)
            || (!self.loopback_only && name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok())
            || self.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(&name))
    }
}

pub fn too_large() -> Problem {
    let cure = "Put the material in a file in the task's folder";
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over {LARGEST_BODY} bytes. {cure}"),
    )
}

pub async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let mut response = match guard.admit(&mut head).await {
        Ok(()) => next.run(Request::from_parts(head, body)).await,
        Err(problem) => problem.into_response(),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let always = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(
        always
            .into_iter()
            .chain(challenge)
            .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
