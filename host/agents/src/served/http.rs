//! Serves the host's tools on a loopback port, for an agent whose protocol has no channel for them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::{Server, Servers};

/// A listener serves until it is dropped.
pub struct Listener {
    /// A server's name follows this address, whose path only the agent is told.
    pub base_url: String,
    _task: JoinSet<()>,
}

type Routes = BTreeMap<String, StreamableHttpService<Server, NeverSessionManager>>;

impl Listener {
    pub async fn start(servers: &Servers) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let key = uuid::Uuid::new_v4().simple();
        let base_url = format!("http://{}/{key}", listener.local_addr()?);
        let route = |server: Server| {
            let path = format!("/{key}/{}", server.name);
            let config = StreamableHttpServerConfig::default()
                .with_legacy_session_mode(false)
                .with_json_response(true);
            (path, StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), config))
        };
        let routes: Arc<Routes> = Arc::new(servers.0.values().cloned().map(route).collect());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(connections.spawn(serve(stream, routes.clone()))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { base_url, _task: task })
    }
}

async fn serve(stream: TcpStream, routes: Arc<Routes>) {
    _ = stream.set_nodelay(true);
    let answer = |request: Request<Incoming>| async {
        let Some(service) = routes.get(request.uri().path()) else {
            let mut refusal = Response::default();
            *refusal.status_mut() = StatusCode::NOT_FOUND;
            return Ok::<_, Infallible>(refusal);
        };
        Ok(service.handle(request).await)
    };
    _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)).await;
}

const ACCEPT_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);
