//! Runs git-crypt for the git inside, so that the repository's key never enters the sandbox.

use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;

use super::upstream::{Body, boxed};
use hermes_git::{CryptKey, Direction};

/// `route` is the key's number and the direction, as in `0/clean`.
pub async fn convert(
    keys: &[CryptKey],
    route: &str,
    request: Request<Incoming>,
) -> Result<Response<Body>, String> {
    let chosen = route.split_once('/').and_then(|(number, direction)| {
        Some((keys.get(number.parse::<usize>().ok()?)?, Direction::named(direction)?))
    });
    let (key, direction) = chosen.ok_or("The repository has no such key.")?;
    let content = Limited::new(request.into_body(), LARGEST_FILE).collect().await;
    let content = content.map_err(|_| "An encrypted file may have at most 128 MiB.")?.to_bytes();
    let converted = key.convert(direction, &content).await.map_err(|error| error.to_string())?;
    Ok(Response::new(boxed(Full::from(converted))))
}

const LARGEST_FILE: usize = 128 << 20;
