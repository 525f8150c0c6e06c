//! Opens a connection that has been allowed: directly, or through the operator's own proxy.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use http_body_util::BodyExt;
use http_body_util::Empty;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::target::Target;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The connection carries bytes both ways, as for TLS.
    Tunnel,
    /// The connection carries one request in plain HTTP.
    Request,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    pub stream: Box<dyn Stream>,
    pub peer: Peer,
}

pub enum Peer {
    Target,
    /// A proxy wants a request's whole URL.
    Proxy {
        authorization: Option<HeaderValue>,
    },
}

pub async fn connect(
    upstreams: &Matcher,
    target: &Target,
    addresses: &[SocketAddr],
    purpose: Purpose,
) -> Result<Connection, String> {
    let scheme = if purpose == Purpose::Tunnel { "https" } else { "http" };
    let uri = format!("{scheme}://{}", target.authority()).parse::<Uri>().map_err(text)?;
    let is_local = addresses.iter().any(|address| address.ip().is_loopback());
    let Some(upstream) = upstreams.intercept(&uri).filter(|_| !is_local) else {
        return Ok(Connection { stream: Box::new(dial(addresses).await?), peer: Peer::Target });
    };
    let proxy = Target::of(upstream.uri()).filter(|_| upstream.uri().scheme_str() == Some("http"));
    let proxy = proxy
        .ok_or("the sandbox can use your own proxy only if its address starts with http://")?;
    let stream =
        dial(&proxy.resolve().await).await.map_err(|why| format!("your proxy {proxy}: {why}"))?;
    let authorization = upstream.basic_auth().cloned();
    if purpose == Purpose::Request {
        return Ok(Connection { stream: Box::new(stream), peer: Peer::Proxy { authorization } });
    }

    let mut request = Request::connect(target.authority()).header(HOST, target.authority());
    if let Some(authorization) = authorization {
        request = request.header(PROXY_AUTHORIZATION, authorization);
    }
    let response = send(stream, request.body(Empty::<Bytes>::new()).map_err(text)?).await?;
    if !response.status().is_success() {
        return Err(format!("your proxy {proxy} answered {}", response.status()));
    }
    let tunnel = hyper::upgrade::on(response).await.map_err(text)?;
    Ok(Connection { stream: Box::new(TokioIo::new(tunnel)), peer: Peer::Target })
}

/// Sends one request. The connection ends with the response's body.
pub async fn send<B>(
    stream: impl Stream + 'static,
    request: Request<B>,
) -> Result<Response<Incoming>, String>
where
    B: hyper::body::Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(text)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(text)
}

/// Removes the headers that are about one connection, and not about the message.
pub fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in [
        CONNECTION.as_str(),
        PROXY_AUTHORIZATION.as_str(),
        "proxy-connection",
        "keep-alive",
        "upgrade",
    ] {
        headers.remove(name);
    }
}

async fn dial(addresses: &[SocketAddr]) -> Result<TcpStream, String> {
    let mut why = "its name is not known".to_owned();
    for address in addresses {
        match tokio::time::timeout(CONNECT_TIME, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream).map_err(text),
            Ok(Err(error)) => why = error.to_string(),
            Err(_) => why = "it did not answer".into(),
        }
    }
    Err(why)
}

fn text(error: impl std::error::Error) -> String {
    error.to_string()
}

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// The proxy's replies have this body, wherever they come from.
pub type Body = UnsyncBoxBody<Bytes, BodyError>;
type BodyError = Box<dyn std::error::Error + Send + Sync>;

pub fn boxed(
    body: impl hyper::body::Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
) -> Body {
    body.map_err(Into::into).boxed_unsync()
}
