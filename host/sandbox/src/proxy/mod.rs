//! This module is a sandbox's only way out: an HTTP proxy that decides host by host.

mod entrance;
mod model;
mod target;
mod upstream;

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::entrance::Entrance;
use self::target::{Target, is_public};
use self::upstream::{Connection, Purpose};
use super::agent::AgentAccess;
use super::layout::PROXY_PORT;
use super::{News, Overseer};
use hermes_config::{Host, HostRule, SandboxAccess};

pub struct Proxy {
    hosts: Vec<HostRule>,
    overseer: Arc<dyn Overseer>,
    /// These are the operator's own proxies.
    upstreams: Matcher,
    answers: Mutex<HashMap<String, Shared<BoxFuture<'static, bool>>>>,
    told: Mutex<HashSet<News>>,
    /// This limit keeps one run from using up the host's descriptors.
    connections: Arc<Semaphore>,
    closed: CancellationToken,
}

/// A failure says in a sentence why there is no connection.
enum Failure {
    Refused(String),
    Unreachable(String),
}

impl Proxy {
    pub fn new(access: &SandboxAccess, overseer: Arc<dyn Overseer>) -> Arc<Self> {
        Arc::new(Self {
            hosts: [&access.hosts[..], &access.more_hosts].concat(),
            overseer,
            upstreams: Matcher::from_env(),
            answers: Mutex::default(),
            told: Mutex::default(),
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            closed: CancellationToken::new(),
        })
    }

    /// Withdraws the open questions.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Returns the ports to listen on inside: the proxy's, and each listed port of the machine's
    /// loopback. Clients bypass a proxy for loopback, as they must to reach a dev server.
    pub fn ports(&self, agent: Option<&AgentAccess>) -> Vec<u16> {
        let rules = self.hosts.iter().chain(agent.iter().flat_map(|access| &access.hosts));
        let loopback = Host::Address(Ipv4Addr::LOCALHOST.into());
        let listed = rules.filter(|rule| rule.host() == Some(&loopback)).filter_map(HostRule::port);
        let mut ports = vec![PROXY_PORT];
        for port in listed.filter(|port| *port >= FIRST_FREE_PORT).take(MOST_PORTS) {
            if !ports.contains(&port) {
                ports.push(port);
            }
        }
        ports
    }

    /// `is_agents_own` says that the agent asks, for a host that its runner or the operator named.
    async fn connect(
        &self,
        target: &Target,
        purpose: Purpose,
        is_agents_own: bool,
    ) -> Result<Connection, Failure> {
        let addresses = match is_agents_own {
            true => target.resolve().await,
            false => self.admit(target).await.map_err(|why| self.refuse(target, why))?,
        };
        let connection = upstream::connect(&self.upstreams, target, &addresses, purpose).await;
        let connection = connection
            .map_err(|why| Failure::Unreachable(format!("Cannot reach {target}: {why}.")))?;
        self.tell(News::Reached { host: target.to_string() });
        Ok(connection)
    }

    /// Returns the addresses that may be used. A name is resolved only after it is allowed, since a
    /// query carries data too. It is resolved just once, so that it cannot change after the check.
    async fn admit(&self, target: &Target) -> Result<Vec<SocketAddr>, String> {
        if let Host::Address(address) = target.host {
            self.check_address(target, SocketAddr::new(address, target.port))?;
        }
        let is_listed = self.hosts.iter().any(|rule| rule.covers(&target.host, target.port));
        if !is_listed && !self.ask(target).await {
            return Err(format!("The sandbox does not allow {target}. {}", cure(target)));
        }
        let (mut usable, mut refusal) = (Vec::new(), None);
        for address in target.resolve().await {
            match self.check_address(target, address) {
                Ok(()) => usable.push(address),
                Err(why) => refusal = refusal.or(Some(why)),
            }
        }
        refusal.filter(|_| usable.is_empty()).map_or(Ok(usable), Err)
    }

    fn check_address(&self, target: &Target, address: SocketAddr) -> Result<(), String> {
        let exact = Target { host: Host::Address(address.ip().to_canonical()), port: target.port };
        let names_it =
            |rule: &HostRule| rule.host().is_some() && rule.covers(&exact.host, exact.port);
        if is_public(address.ip()) || self.hosts.iter().any(names_it) {
            return Ok(());
        }
        Err(format!(
            "The sandbox does not allow {target}, whose address is private. {}",
            cure(&exact)
        ))
    }

    /// The question stays open when the client gives up, so that its next try gets the answer.
    async fn ask(&self, target: &Target) -> bool {
        let answer = {
            let (mut answers, host) = (self.answers.lock(), target.to_string());
            if answers.len() >= MOST_QUESTIONS && !answers.contains_key(&host) {
                return false;
            }
            let put = |host: &String| {
                let (overseer, closed, host) =
                    (self.overseer.clone(), self.closed.clone(), host.clone());
                let asking =
                    async move { closed.run_until_cancelled(overseer.allows(&host)).await };
                tokio::spawn(asking).map(|answer| matches!(answer, Ok(Some(true)))).boxed().shared()
            };
            answers.entry(host).or_insert_with_key(put).clone()
        };
        answer.await
    }

    fn refuse(&self, target: &Target, why: String) -> Failure {
        self.tell(News::Refused { host: target.to_string(), why: why.clone() });
        Failure::Refused(why)
    }

    fn tell(&self, news: News) {
        let is_new = {
            let mut told = self.told.lock();
            let is_flood = matches!(news, News::Refused { .. }) && told.len() >= MOST_REFUSALS_TOLD;
            !is_flood && told.insert(news.clone())
        };
        if is_new {
            self.overseer.hear(news);
        }
    }
}

fn cure(target: &Target) -> String {
    format!("To allow it, add \"{target}\" to more-hosts under [sandbox-access] in config.toml.")
}

const MOST_CONNECTIONS: usize = 256;
const MOST_QUESTIONS: usize = 20;
const MOST_REFUSALS_TOLD: usize = 200;
const MOST_PORTS: usize = 200;
/// Listening on a lower port needs a capability.
const FIRST_FREE_PORT: u16 = 1024;
