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
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::JoinSet;

use super::target::Target;
use super::upstream::{self, Connection, Peer, Purpose, drop_hop_headers};
use super::upstream::{Body, boxed};
use super::{Failure, Proxy, crypt, model};
use crate::News;
use crate::agent::AgentAccess;
use crate::interior::Interior;
use crate::layout::{PROXY_PORT, UNTRUSTED_STATUS};
use hermes_config::Host;

#[derive(Clone)]
pub struct Entrance {
    pub proxy: Arc<Proxy>,
    pub agent: Option<Arc<AgentAccess>>,
    pub interior: Arc<Interior>,
    /// All entrances of one process share these, so that it cannot use up the host's descriptors.
    pub places: Arc<Semaphore>,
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
    pub fn places() -> Arc<Semaphore> {
        Arc::new(Semaphore::new(MOST_CONNECTIONS))
    }

    /// Dropping the future ends every connection.
    pub async fn serve(self, listener: TcpListener) {
        let mut visits = JoinSet::new();
        loop {
            let (Ok((stream, client)), Ok(server)) =
                (listener.accept().await, listener.local_addr())
            else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (is_agents, tunnel) = Default::default();
            let visit = Visit { entrance: self.clone(), client, server, is_agents, tunnel };
            let place = self.places.clone().try_acquire_owned().ok();
            // The agent's commands must not cut it off from its model.
            if place.is_none() && !(self.agent.is_some() && visit.is_agents().await) {
                _ = tokio::time::timeout(TIME_TO_TURN_AWAY, visit.turn_away(stream)).await;
                continue;
            }
            visits.spawn(async move {
                visit.serve(stream).await;
                drop(place);
            });
            while visits.try_join_next().is_some() {}
        }
    }
}

impl Visit {
    /// Closes a connection that is past the limit. The proxy's own port says why first.
    async fn turn_away(&self, stream: TcpStream) {
        let why = format!(
            "The sandbox allows {MOST_CONNECTIONS} connections at once, and that many are open. \
             Close some, or use a smaller pool."
        );
        let why = self.entrance.proxy.refuse(&self.server.to_string(), why);
        if self.server.port() == PROXY_PORT {
            let refuse = |_| async { Ok::<_, Infallible>(explain(Failure::Busy(why.clone()))) };
            let mut http = hyper::server::conn::http1::Builder::new();
            let service = hyper::service::service_fn(refuse);
            _ = http.keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
        }
    }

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
            let path = request.uri().path().to_owned();
            let Some(route) = path.strip_prefix("/git-crypt/") else {
                return self.call_model(request).await;
            };
            let keys = &self.entrance.proxy.crypt_keys;
            return crypt::convert(keys, route, request).await.map_err(Failure::Refused);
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
        let access = self.entrance.agent.as_ref().ok_or_else(|| Failure::Refused(USAGE.into()))?;
        let route = access.models.iter().find(|route| Some(&*route.name) == name);
        let route = route.ok_or_else(|| Failure::Refused(USAGE.into()))?;
        if !self.is_agents().await {
            return Err(Failure::Refused(
                "Only the agent may call the model, and not its commands.".into(),
            ));
        }
        let response = model::call(route, &access.network, request).await?;
        if let Some(target) =
            route.upstream.origin().ascii_serialization().parse().ok().as_ref().and_then(Target::of)
            && !route.is_inward
        {
            self.entrance.proxy.tell(News::Reached { host: target.to_string() });
        }
        Ok(response)
    }

    async fn connect(&self, target: &Target, purpose: Purpose) -> Result<Connection, Failure> {
        let mut own = self.entrance.agent.iter().flat_map(|access| &access.hosts);
        let is_for_agent = own.any(|rule| rule.covers(&target.host, target.port));
        let is_agents_own = is_for_agent && self.is_agents().await;
        let upstreams = self.entrance.agent.as_ref().and_then(|it| it.network.upstreams());
        self.entrance.proxy.connect(target, purpose, is_agents_own, upstreams.as_ref()).await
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
        Failure::Untrusted(why) => {
            (StatusCode::from_u16(UNTRUSTED_STATUS).unwrap_or_default(), why)
        }
        Failure::Busy(why) => (StatusCode::SERVICE_UNAVAILABLE, why),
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
const MOST_CONNECTIONS: usize = 256;
const TIME_TO_TURN_AWAY: Duration = Duration::from_millis(100);
