//! Accepts connections, and keeps idle or slow ones from using up what the runs need.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutWriter;

use super::problem::ProblemBody;

/// Serves connections, and never returns.
pub async fn serve(listener: TcpListener, app: Router) {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let places = Arc::new(Semaphore::new((descriptors / 3).clamp(1, MOST_CONNECTIONS) as usize));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(WRITE_TIME));
        let stream =
            TokioIo::new(ExplainedRefusals { stream: Box::pin(stream), unsent: Vec::new() });
        let service = TowerToHyperService::new(app.clone());
        tokio::spawn(async move {
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
            _ = http.serve_connection(stream, service).await;
            drop(place);
        });
    }
}

/// Hyper itself refuses a request that it cannot parse, with no body and no hook to give one. This
/// wrapper adds the API's own body on the way out.
struct ExplainedRefusals<S> {
    stream: Pin<Box<S>>,
    unsent: Vec<u8>,
}

/// Adds a body to a refusal of Hyper's. No other refusal of this server's has an empty body.
fn explained(written: &[u8]) -> Option<String> {
    let head =
        str::from_utf8(written.strip_prefix(b"HTTP/1.1 4")?.strip_suffix(b"\r\n\r\n")?).ok()?;
    let mut lines = head.split("\r\n");
    let status = lines.next().filter(|_| lines.any(|line| line == "content-length: 0"))?;
    let error = match status.get(..2)? {
        "14" => "the URL is too long. Shorten its query",
        "31" => "the headers are too large. Send fewer, or shorter ones",
        _ => "the request is not well-formed HTTP/1.1. Use a client such as curl, with http://",
    };
    let body = ProblemBody::new(StatusCode::BAD_REQUEST, error.into());
    let body = serde_json::json!(body).to_string();
    Some(format!(
        "HTTP/1.1 4{status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    ))
}

impl<S: AsyncRead> AsyncRead for ExplainedRefusals<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(context, buffer)
    }
}

impl<S: AsyncWrite> AsyncWrite for ExplainedRefusals<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Some(refusal) = explained(bytes) else {
            return self.stream.as_mut().poll_write(context, bytes);
        };
        self.unsent.extend(refusal.bytes());
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let Self { stream, unsent } = self.get_mut();
        while !unsent.is_empty() {
            let sent = ready!(stream.as_mut().poll_write(context, unsent))?;
            unsent.drain(..sent);
        }
        stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(context))?;
        self.stream.as_mut().poll_shutdown(context)
    }
}

const MOST_CONNECTIONS: u64 = 4096;
/// A client has this long from a connection's start, or its last response, to the end of the next
/// request's headers.
const HEADER_TIME: Duration = Duration::from_secs(10);
/// A client may go this long without reading.
const WRITE_TIME: Duration = Duration::from_secs(60);
