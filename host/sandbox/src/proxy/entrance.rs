//! Serves the ports on which the host listens inside one sandboxed process's network.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use super::target::Target;
use super::upstream::{self, Connection, Peer, Purpose, drop_hop_headers};
use super::upstream::{Body, boxed};
use super::{Failure, Proxy, model};
use crate::News;
use crate::agent::AgentAccess;
use crate::interior::Interior;
use crate::layout::PROXY_PORT;
use hermes_config::Host;

#[derive(Clone)]
pub struct Entrance {
    pub proxy: Arc<Proxy>,
    pub agent: Option<Arc<AgentAccess>>,
    pub interior: Arc<Interior>,
}

/// A visit is one connection from inside.
struct Visit {
    entrance: Entrance,
    client: SocketAddr,
    server: SocketAddr,
    is_agents: OnceCell<bool>,
    /// The connection turns into this tunnel once a CONNECT has been answered.
    tunnel: Mutex<Option<(OnUpgrade, Connection)>>,
}

impl Entrance {
    /// Dropping the future ends every connection.
    pub async fn serve(self, listener: TcpListener) {
        let mut visits = JoinSet::new();
        while let Ok(place) = self.proxy.connections.clone().acquire_owned().await {
            let (Ok((stream, client)), Ok(server)) =
                (listener.accept().await, listener.local_addr())
            else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (is_agents, tunnel) = Default::default();
            let visit = Visit { entrance: self.clone(), client, server, is_agents, tunnel };
            visits.spawn(async move {
                visit.serve(stream).await;
                drop(place);
            });
            while visits.try_join_next().is_some() {}
        }
    }
}

impl Visit {
    async fn serve(&self, mut stream: TcpStream) {
        _ = stream.set_nodelay(true);
        if self.server.port() != PROXY_PORT {
            let target = Target { host: Host::Address(self.server.ip()), port: self.server.port() };
            if let Ok(mut outside) = self.connect(&target, Purpose::Tunnel).await {
                _ = copy_bidirectional(&mut stream, &mut outside.stream).await;
            }
            return;
        }
        let service = hyper::service::service_fn(|request| async {
            Ok::<_, Infallible>(self.answer(request).await.unwrap_or_else(explain))
        });
        let http = hyper::server::conn::http1::Builder::new();
        _ = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
        let tunnel = self.tunnel.lock().take();
        if let Some((upgrade, mut outside)) = tunnel
            && let Ok(inside) = upgrade.await
        {
            _ = copy_bidirectional(&mut TokioIo::new(inside), &mut outside.stream).await;
        }
    }

    async fn answer(&self, mut request: Request<Incoming>) -> Result<Response<Body>, Failure> {
        if request.uri().authority().is_none() {
            return self.call_model(request).await;
        }
        let is_tunnel = request.method() == Method::CONNECT;
        let target = Target::of(request.uri())
            .filter(|_| is_tunnel || request.uri().scheme_str() == Some("http"));
        let target = target.ok_or_else(|| Failure::Refused(USAGE.into()))?;
        if is_tunnel {
            let outside = self.connect(&target, Purpose::Tunnel).await?;
            *self.tunnel.lock() = Some((hyper::upgrade::on(&mut request), outside));
            return Ok(Response::default());
        }
        let outside = self.connect(&target, Purpose::Request).await?;
        let forwarded = forward(request, &target, outside).await;
        forwarded.map_err(|why| Failure::Unreachable(format!("Cannot reach {target}: {why}.")))
    }

    async fn call_model(&self, request: Request<Incoming>) -> Result<Response<Body>, Failure> {
        let name = request.uri().path().split('/').nth(1);
        let mut routes = self.entrance.agent.iter().flat_map(|access| &access.models);
        let route = routes.find(|route| Some(&*route.name) == name);
        let route = route.ok_or_else(|| Failure::Refused(USAGE.into()))?;
        if !self.is_agents().await {
            return Err(Failure::Refused(
                "Only the agent may call the model, and not its commands.".into(),
            ));
        }
        let response = model::call(route, request).await.map_err(Failure::Unreachable)?;
        if let Some(target) =
            route.upstream.origin().ascii_serialization().parse().ok().as_ref().and_then(Target::of)
        {
            self.entrance.proxy.tell(News::Reached { host: target.to_string() });
        }
        Ok(response)
    }

    async fn connect(&self, target: &Target, purpose: Purpose) -> Result<Connection, Failure> {
        let mut own = self.entrance.agent.iter().flat_map(|access| &access.hosts);
        let is_for_agent = own.any(|rule| rule.covers(&target.host, target.port));
        self.entrance.proxy.connect(target, purpose, is_for_agent && self.is_agents().await).await
    }

    async fn is_agents(&self) -> bool {
        let (interior, client, server) = (self.entrance.interior.clone(), self.client, self.server);
        let look = || async move {
            tokio::task::spawn_blocking(move || interior.is_agents(client, server))
                .await
                .unwrap_or(false)
        };
        *self.is_agents.get_or_init(look).await
    }
}

async fn forward(
    mut request: Request<Incoming>,
    target: &Target,
    outside: Connection,
) -> Result<Response<Body>, String> {
    let host = if target.port == 80 { target.host.to_string() } else { target.authority() };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
    drop_hop_headers(request.headers_mut());
    // The request must not name another site than the one that was allowed.
    request
        .headers_mut()
        .insert(HOST, HeaderValue::from_str(&host).map_err(|error| error.to_string())?);
    let uri = match outside.peer {
        Peer::Target => path,
        Peer::Proxy { authorization } => {
            request.headers_mut().extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
            format!("http://{host}{path}")
        }
    };
    *request.uri_mut() = uri.parse::<Uri>().map_err(|error| error.to_string())?;
    let mut response = upstream::send(outside.stream, request).await?;
    drop_hop_headers(response.headers_mut());
    Ok(response.map(boxed))
}

/// Clients show no body for a refused CONNECT, but many show its status line.
fn explain(failure: Failure) -> Response<Body> {
    let (status, why) = match failure {
        Failure::Refused(why) => (StatusCode::FORBIDDEN, why),
        Failure::Unreachable(why) => (StatusCode::BAD_GATEWAY, why),
    };
    let mut response = Response::new(boxed(Full::from(format!("{why}\n"))));
    *response.status_mut() = status;
    if let Ok(phrase) = ReasonPhrase::try_from(why) {
        response.extensions_mut().insert(phrase);
    }
    response
}

const USAGE: &str = "This is the sandbox's proxy. It takes CONNECT, and requests for http:// URLs.";
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
