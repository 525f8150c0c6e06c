//! Sends an adapter's HTTP requests, to granted origins only. Secrets are put in on the way out,
//! and taken out on the way back.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use regex::bytes::{NoExpand, Regex};
use reqwest::Url;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::canned::CannedService;

/// An adapter has these capabilities, and a pattern never does.
pub struct AdapterCapabilities {
    pub storage: Arc<dyn hermes_core::plugin_data::PluginData>,
    pub network: Network,
}

pub const HEADER_BYTES: usize = 16 << 10;

pub struct Network {
    origins: Vec<String>,
    secrets: Vec<Secret>,
    body_bytes: usize,
    canned: Option<Arc<CannedService>>,
}

struct Secret {
    name: String,
    placeholder: String,
    value: String,
}

impl Network {
    pub fn new(origins: &[String], secrets: Vec<(String, String)>, body_bytes: usize) -> Self {
        // The placeholder is random, so that no text from elsewhere can be made to turn into a
        // secret.
        let secret = |(name, value)| Secret {
            name,
            value,
            placeholder: format!("secret-{}", uuid::Uuid::new_v4().simple()),
        };
        let origins = origins.iter().filter_map(|it| hermes_config::origin(it).ok()).collect();
        Self {
            origins,
            secrets: secrets.into_iter().map(secret).collect(),
            body_bytes,
            canned: None,
        }
    }

    /// Makes a network on which no request leaves the process, and every secret is a placeholder.
    pub fn canned(service: Arc<CannedService>, body_bytes: usize) -> Self {
        Self { canned: Some(service), ..Self::new(&[], Vec::new(), body_bytes) }
    }

    pub fn placeholder(&self, name: &str) -> Option<String> {
        if self.canned.is_some() {
            return Some(format!("secret-{name}"));
        }
        self.secrets
            .iter()
            .find(|secret| secret.name == name)
            .map(|secret| secret.placeholder.clone())
    }

    async fn send(&self, request: Request<WasiBody>) -> Result<Response<WasiBody>, Error> {
        if let Some(service) = &self.canned {
            return service.answer(request, self.body_bytes).await;
        }
        let (mut head, body) = request.into_parts();
        let mut url =
            Url::parse(&head.uri.to_string()).map_err(|_| Error::HttpRequestUriInvalid)?;
        let secrets = self.secrets_for(&url).ok_or(Error::HttpRequestDenied)?;
        let reveal = |text: &str| {
            secrets
                .iter()
                .fold(text.to_owned(), |text, it| text.replace(&it.placeholder, &it.value))
        };
        url.set_path(&reveal(url.path()));
        url.set_query(url.query().map(reveal).as_deref());
        // A compressed or partial reply would slip past the search for secrets.
        for name in [HOST, ACCEPT_ENCODING, CONTENT_LENGTH, http::header::RANGE] {
            head.headers.remove(name);
        }
        for value in head.headers.values_mut() {
            let revealed = reveal(&String::from_utf8_lossy(value.as_bytes()));
            *value = HeaderValue::from_bytes(revealed.as_bytes())
                .map_err(|_| Error::HttpRequestDenied)?;
        }
        let body = Limited::new(body, self.body_bytes)
            .collect()
            .await
            .map_err(|_| Error::HttpRequestBodySize(None))?;

        let client = hermes_web::client(&url).map_err(|_| Error::TlsProtocolError)?;
        let reply = client
            .request(head.method, url)
            .headers(head.headers)
            .body(body.to_bytes())
            .send()
            .await
            .map_err(failure)?;
        let (mut head, body) = Response::from(reply).into_parts();
        let body = Limited::new(body, self.body_bytes).collect().await.map_err(|error| {
            match error.downcast::<reqwest::Error>() {
                Ok(error) => failure(*error),
                Err(_) => Error::HttpResponseBodySize(None),
            }
        })?;
        head.headers.remove(CONTENT_LENGTH);
        head.headers.remove(TRANSFER_ENCODING);
        for value in head.headers.values_mut() {
            *value = HeaderValue::from_bytes(&self.conceal(value.as_bytes()))
                .map_err(|_| Error::HttpResponseIncomplete)?;
        }
        let body = Full::new(Bytes::from(self.conceal(&body.to_bytes())));
        Ok(Response::from_parts(head, body.map_err(|never| match never {}).boxed_unsync()))
    }

    /// Returns the secrets that may go to a URL, or `None` if it is not granted. Anybody may own a
    /// host under a wildcard, so those get none.
    fn secrets_for(&self, url: &Url) -> Option<&[Secret]> {
        let origin = url.origin().ascii_serialization();
        let covers = |granted: &String| {
            let parts = granted.split_once("*.");
            parts.is_some_and(|(scheme, rest)| {
                origin.starts_with(scheme) && origin.ends_with(&format!(".{rest}"))
            })
        };
        match self.origins.contains(&origin) && !origin.contains('*') {
            true => Some(&self.secrets),
            false => self.origins.iter().any(covers).then_some(&[]),
        }
    }

    /// Hides the secrets in a reply. Servers quote a bad key or the requested path, either as it is
    /// or escaped for a URL or for JSON.
    fn conceal(&self, bytes: &[u8]) -> Vec<u8> {
        let forms = |byte: u8| match byte.is_ascii_alphanumeric() {
            true => char::from(byte).to_string(),
            false => format!(r"(?:\\?\x{byte:02x}|(?i:%{byte:02x}|\\u00{byte:02x}))"),
        };
        self.secrets.iter().fold(bytes.into(), |bytes, secret| {
            match Regex::new(&format!(
                "(?-u){}",
                secret.value.bytes().map(forms).collect::<String>()
            )) {
                Ok(value) => {
                    value.replace_all(&bytes, NoExpand(secret.placeholder.as_bytes())).into_owned()
                }
                Err(_) => Vec::new(),
            }
        })
    }
}

/// The client's own errors hold the URL, and so perhaps a secret. Only their kind is passed on.
fn failure(error: reqwest::Error) -> Error {
    match hermes_web::tls_failure(&error) {
        Some(rustls::Error::InvalidCertificate(_)) => Error::TlsCertificateError,
        Some(_) => Error::TlsProtocolError,
        None if error.is_dns() => Error::DnsError { rcode: None, info_code: None },
        None if error.is_timeout() => Error::ConnectionTimeout,
        None if hermes_web::is_refused(&error) => Error::ConnectionRefused,
        None => Error::ConnectionTerminated,
    }
}

/// The hooks govern one call's use of `wasi:http`.
pub struct Hooks {
    pub capabilities: Option<Arc<AdapterCapabilities>>,
    /// Bodies are held outside the guest's memory budget, so their number is bounded.
    requests_left: usize,
}

impl Hooks {
    pub fn new(capabilities: Option<Arc<AdapterCapabilities>>) -> Self {
        Self { capabilities, requests_left: REQUESTS_IN_A_CALL }
    }
}

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let capabilities = self.capabilities.clone().filter(|_| self.requests_left > 0);
        self.requests_left = self.requests_left.saturating_sub(1);
        Box::new(async move {
            let response =
                capabilities.ok_or(Error::HttpRequestDenied)?.network.send(request).await?;
            Ok((response, Box::new(async { Ok(()) }) as Pending<()>))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        HEADER_BYTES
    }
}

const REQUESTS_IN_A_CALL: usize = 32;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_its_subdomains_and_gives_them_no_secret() {
        let origins = ["https://api.a.test", "https://*.logs.test"].map(String::from);
        let network = Network::new(&origins, vec![("token".into(), "value".into())], 0);
        let secrets = |url: &str| network.secrets_for(&url.parse().unwrap()).map(<[_]>::len);
        assert_eq!(secrets("https://api.a.test/x"), Some(1));
        assert_eq!(secrets("https://a.b.logs.test/x"), Some(0));
        for url in [
            "https://logs.test", "https://xlogs.test", "http://a.logs.test",
            "https://a.logs.test:8",
        ] {
            assert_eq!(secrets(url), None, "{url}");
        }
    }
}
