//! This module gives memory and channel plugins their traits, and all plugins that reach a service
//! their storage, secrets and HTTP.
//!
//! Implement [`About`](crate::About) and [`Memory`] or [`Channel`], and name the type in
//! [`export_memory!`](crate::export_memory) or [`export_channel!`](crate::export_channel). A channel
//! that takes answers adds [`Approver`] and [`export_approver!`](crate::export_approver). One that
//! takes tasks adds [`Inbox`] and [`export_inbox!`](crate::export_inbox).

pub use approving::exports::hermes::plugin::approver::{Answer, Guest as Approver, Question};
pub use channelling::exports::hermes::plugin::channel::Guest as Channel;
pub use reaching::hermes::plugin::secrets::placeholder;
pub use reaching::hermes::plugin::storage;
use reaching::wasi::http::outgoing_handler;
use reaching::wasi::http::types::{Fields, Method, OutgoingBody, OutgoingRequest, Scheme};
use reaching::wasi::io::streams::StreamError;
pub use receiving::exports::hermes::plugin::inbox::{Guest as Inbox, Message, Receipt};
pub use remembering::exports::hermes::plugin::memory::Guest as Memory;

pub use self::types::Event;
use crate::{Manifest, Value};

/// Makes the manifest of any plugin but a pattern, from its `Cargo.toml` and what it needs.
#[macro_export]
macro_rules! adapter_manifest {
    (origins: $origins:expr, secrets: $secrets:expr) => {
        $crate::adapter::manifest(
            [env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION")],
            &$origins,
            &$secrets,
        )
    };
}

#[doc(hidden)]
pub fn manifest(about: [&str; 3], origins: &[&str], secrets: &[&str]) -> Manifest {
    let ([name, version, description], owned) =
        (about.map(String::from), |all: &[&str]| all.iter().map(|&it| it.into()).collect());
    Manifest {
        name,
        version,
        description,
        tools: Vec::new(),
        max_cost_usd: None,
        http_origins: owned(origins),
        secrets: owned(secrets),
        extra: Vec::new(),
    }
}

impl Event {
    /// Parses the event's payload.
    pub fn fields(&self) -> Value {
        serde_json::from_str(&self.payload).unwrap_or_default()
    }
}

pub struct Reply {
    pub status: u16,
    /// The body is `null` if it is empty, or not JSON.
    pub body: Value,
    /// This is the same body as text.
    pub text: String,
    /// The `Retry-After` header asks for this many seconds.
    pub retry_after: Option<u64>,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// Says whether the `Link` header names a next page.
    pub fn has_next_page(&self) -> bool {
        self.header("link").is_some_and(|links| links.contains("rel=\"next\""))
    }
}

/// Posts JSON to a granted origin.
pub fn post_json(url: &str, headers: &[(&str, &str)], body: &Value) -> Result<Reply, String> {
    request("POST", url, headers, Some(body))
}

/// Makes text fit to stand as one part of a URL's path, or as a value in its query.
pub fn url_part(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

/// Sends a request to a granted origin. A [`placeholder`] may stand in the URL's path or query, or
/// in a header.
pub fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: Option<&Value>,
) -> Result<Reply, String> {
    let (scheme, rest) = url.split_once("://").ok_or("the address must start with https://")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let headers = body.map(|_| &("content-type", "application/json")).into_iter().chain(headers);
    let headers: Vec<_> =
        headers.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
    let request = OutgoingRequest::new(
        Fields::from_list(&headers).map_err(|error| format!("a header is refused: {error}"))?,
    );
    request
        .set_method(&Method::Other(method.into()))
        .and(request.set_scheme(Some(if scheme == "http" {
            &Scheme::Http
        } else {
            &Scheme::Https
        })))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some(if path.is_empty() { "/" } else { path })))
        .map_err(|()| format!("the address at {authority} is not valid"))?;

    let failed = |error: &dyn std::fmt::Debug| match format!("{error:?}") {
        text if text.contains("Denied") => {
            format!("{scheme}://{authority} is not granted. Use `plugin grant NAME --origin`")
        }
        text => format!("no reply from {authority}: {}", text.replace("ErrorCode::", "")),
    };
    let outgoing = request.body().map_err(|error| failed(&error))?;
    let pending = outgoing_handler::handle(request, None).map_err(|error| failed(&error))?;
    // If the request has failed already, its reply says why.
    if let Some((body, stream)) = body.zip(outgoing.write().ok()) {
        _ = body
            .to_string()
            .as_bytes()
            .chunks(4096)
            .try_for_each(|chunk| stream.blocking_write_and_flush(chunk));
    }
    _ = OutgoingBody::finish(outgoing, None);
    pending.subscribe().block();
    let response = pending
        .get()
        .and_then(Result::ok)
        .ok_or_else(|| failed(&"none"))?
        .map_err(|error| failed(&error))?;

    let incoming = response.consume().map_err(|error| failed(&error))?;
    let (stream, mut bytes) = (incoming.stream().map_err(|error| failed(&error))?, Vec::new());
    loop {
        match stream.blocking_read(64 << 10) {
            Ok(chunk) => bytes.extend(chunk),
            Err(StreamError::Closed) => break,
            Err(error) => return Err(failed(&error)),
        }
    }
    let readable = |(name, value): (String, Vec<u8>)| {
        (name.to_lowercase(), String::from_utf8_lossy(&value).into_owned())
    };
    let reply = Reply {
        status: response.status(),
        body: serde_json::from_slice(&bytes).unwrap_or_default(),
        text: String::from_utf8_lossy(&bytes).into(),
        retry_after: None,
        headers: response.headers().entries().into_iter().map(readable).collect(),
    };
    Ok(Reply { retry_after: reply.header("retry-after").and_then(|it| it.parse().ok()), ..reply })
}

/// Remembers that a service has asked for a pause.
pub fn pause_for(key: &str, seconds: u64) {
    _ = storage::set(
        key,
        now().saturating_add(seconds.saturating_mul(1000)).to_string().as_bytes(),
    );
}

/// Returns an error until the pause under this key is over.
pub fn check_pause(key: &str) -> Result<(), String> {
    let until: Option<u64> =
        storage::get(key).and_then(|bytes| String::from_utf8(bytes).ok()?.parse().ok());
    match until.and_then(|until| until.checked_sub(now())) {
        Some(left) => Err(format!(
            "the service asked for a pause (429); {} s of it are left",
            left.div_ceil(1000)
        )),
        None => Ok(()),
    }
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

#[doc(hidden)]
pub mod reaching {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-reaching; world reaching {
            import hermes:plugin/secrets@1.2.0;
            import hermes:plugin/storage@1.2.0;
            import wasi:http/outgoing-handler@0.2.12;
        }",
        world: "hermes:sdk-reaching/reaching",
        generate_all,
    });
}

use crate::bindings::hermes::plugin::types;

#[doc(hidden)]
pub mod remembering {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-remembering; world remembering { export hermes:plugin/memory@1.2.0; }",
        world: "hermes:sdk-remembering/remembering",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_memory_world",
    });
}

/// Exports a type that implements [`About`](crate::About) and [`Memory`].
#[macro_export]
macro_rules! export_memory {
    ($plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::describing::export_about_world!($plugin with_types_in $crate::describing);
        #[cfg(target_arch = "wasm32")]
        $crate::adapter::remembering::export_memory_world!($plugin with_types_in $crate::adapter::remembering);
    };
}

#[doc(hidden)]
pub mod channelling {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-channelling; world channelling { export hermes:plugin/channel@1.2.0; }",
        world: "hermes:sdk-channelling/channelling",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_channel_world",
    });
}

/// Exports a type that implements [`About`](crate::About) and [`Channel`].
#[macro_export]
macro_rules! export_channel {
    ($plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::describing::export_about_world!($plugin with_types_in $crate::describing);
        #[cfg(target_arch = "wasm32")]
        $crate::adapter::channelling::export_channel_world!($plugin with_types_in $crate::adapter::channelling);
    };
}

#[doc(hidden)]
pub mod approving {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-approving; world approving { export hermes:plugin/approver@1.2.0; }",
        world: "hermes:sdk-approving/approving",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_approver_world",
    });
}

/// Exports a type that implements [`Approver`].
#[macro_export]
macro_rules! export_approver {
    ($plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::adapter::approving::export_approver_world!($plugin with_types_in $crate::adapter::approving);
    };
}

#[doc(hidden)]
pub mod receiving {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package hermes:sdk-receiving; world receiving { export hermes:plugin/inbox@1.2.0; }",
        world: "hermes:sdk-receiving/receiving",
        with: { "hermes:plugin/types@1.2.0": crate::bindings::hermes::plugin::types },
        pub_export_macro: true,
        export_macro_name: "export_inbox_world",
    });
}

/// Exports a type that implements [`Inbox`].
#[macro_export]
macro_rules! export_inbox {
    ($plugin:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::adapter::receiving::export_inbox_world!($plugin with_types_in $crate::adapter::receiving);
    };
}
