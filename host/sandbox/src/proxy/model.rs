//! Carries the agent's request to its model, and puts the key in on the way.

use http::header::HOST;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

use super::Failure;
use super::upstream::{Body, boxed, drop_hop_headers};
use crate::agent::ModelRoute;
use crate::network::Network;
use hermes_web::{cause, is_untrusted};

pub async fn call(
    route: &ModelRoute,
    network: &Network,
    request: Request<Incoming>,
) -> Result<Response<Body>, Failure> {
    let origin = route.upstream.origin().ascii_serialization();
    let unreachable =
        |why: String| Failure::Unreachable(format!("Cannot reach the model at {origin}: {why}."));
    let (mut head, body) = request.into_parts();
    let rest =
        head.uri.path().trim_start_matches('/').strip_prefix(&route.name).unwrap_or_default();
    let mut url = route.upstream.clone();
    url.set_path(&format!("{}{rest}", route.upstream.path().trim_end_matches('/')));
    url.set_query(head.uri.query().or(route.upstream.query()));

    drop_hop_headers(&mut head.headers);
    head.headers.remove(HOST);
    for value in head.headers.values_mut() {
        for (placeholder, key) in &route.keys {
            if let Some(text) = value.to_str().ok().filter(|text| text.contains(placeholder)) {
                let key = key.text().await.map_err(unreachable)?;
                *value = HeaderValue::from_str(&text.replace(placeholder, &key))
                    .map_err(|_| unreachable("its key holds a line break".into()))?;
            }
        }
    }
    let body = Limited::new(body, LARGEST_REQUEST).collect().await;
    let body = body.map_err(|error| unreachable(error.to_string()))?.to_bytes();
    let request = route.client(network).map_err(unreachable)?.request(head.method, url);
    let reply = request.headers(head.headers).body(body).send().await;
    let mut response = Response::from(reply.map_err(|error| match is_untrusted(&error) {
        true => Failure::Untrusted(format!(
            "The certificate of the model at {origin} is not trusted: {}.",
            cause(&error)
        )),
        false => unreachable(cause(&error.without_url())),
    })?);
    drop_hop_headers(response.headers_mut());
    *response.version_mut() = head.version;
    Ok(response.map(boxed))
}

const LARGEST_REQUEST: usize = 128 << 20;
