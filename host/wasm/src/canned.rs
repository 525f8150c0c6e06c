//! Answers a plugin's HTTP requests from a list, for an author's cases.

use std::collections::VecDeque;

use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use wasmtime_wasi_http::{Error, WasiBody};

/// An exchange is one request that a case expects, and the reply to it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Exchange {
    /// This gives the method and the URL, as in `GET https://example.org/a`.
    request: String,
    /// The request's headers and body must hold each of these texts.
    #[serde(default)]
    request_has: Vec<String>,
    status: Option<u16>,
    /// Anything but text is sent as JSON.
    #[serde(default)]
    body: Value,
}

pub struct CannedService {
    expected: Mutex<VecDeque<Exchange>>,
    /// Each surprise is what was expected, and what came in its place.
    surprises: Mutex<Vec<(String, String)>>,
}

impl CannedService {
    pub fn new(expected: Vec<Exchange>) -> Self {
        Self { expected: Mutex::new(expected.into()), surprises: Mutex::default() }
    }

    /// Returns each way in which the requests so far differ from the list.
    pub fn surprises(&self) -> Vec<(String, String)> {
        let expected = self.expected.lock();
        let missing = expected.iter().map(|it| (it.request.clone(), "no request".into()));
        self.surprises.lock().iter().cloned().chain(missing).collect()
    }

    pub(super) async fn answer(
        &self,
        request: Request<WasiBody>,
        most_bytes: usize,
    ) -> Result<Response<WasiBody>, Error> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, most_bytes).collect().await;
        let body = body.map_err(|_| Error::HttpRequestBodySize(None))?.to_bytes();
        let line = format!("{} {}", head.method, head.uri);
        let headers = head.headers.iter().map(|(name, value)| {
            format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()))
        });
        let content = headers.collect::<String>() + &String::from_utf8_lossy(&body);

        let (next, mut surprises) = (self.expected.lock().pop_front(), self.surprises.lock());
        let wanted = next.as_ref().map_or("no request", |it| &it.request).to_owned();
        let Some(exchange) = next.filter(|it| it.request == line) else {
            surprises.push((wanted, line));
            return Err(Error::ConnectionRefused);
        };
        let lacking = exchange.request_has.iter().filter(|part| !content.contains(*part));
        surprises.extend(lacking.map(|part| (format!("{line} with {part:?}"), content.clone())));
        let text = match exchange.body {
            Value::String(text) => text,
            Value::Null => String::new(),
            json => json.to_string(),
        };
        let body = Full::from(text).map_err(|never| match never {}).boxed_unsync();
        let reply = Response::builder().status(exchange.status.unwrap_or(200)).body(body);
        reply.map_err(|_| Error::HttpResponseIncomplete)
    }
}
