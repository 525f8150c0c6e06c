//! This module is a sandbox's only way out: an HTTP proxy that decides host by host.

mod crypt;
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
use tokio_util::sync::CancellationToken;

pub use self::entrance::Entrance;
use self::target::{Target, is_public};
use self::upstream::{Connection, Purpose};
use super::agent::AgentAccess;
use super::layout::PROXY_PORT;
use super::toolchains::Mirror;
use super::{News, Overseer, Policy};
use hermes_config::{Host, HostRule};
use hermes_git::CryptKey;

pub struct Proxy {
    hosts: Vec<HostRule>,
    /// The user's own settings name these hosts, so they may have private addresses.
    mirrors: Vec<HostRule>,
    crypt_keys: Vec<CryptKey>,
    overseer: Arc<dyn Overseer>,
    /// These are the operator's own proxies.
    upstreams: Matcher,
    answers: Mutex<HashMap<String, Shared<BoxFuture<'static, bool>>>>,
    told: Mutex<HashSet<News>>,
    /// This counts the refusals so far, and gives the number of the last for each reason.
    refusals: Mutex<(usize, HashMap<String, usize>)>,
    closed: CancellationToken,
}

/// A failure says in a sentence why there is no connection.
enum Failure {
    Refused(String),
    Unreachable(String),
    /// The model's certificate is not trusted, which no waiting cures.
    Untrusted(String),
    Busy(String),
}

impl Proxy {
    pub fn new(policy: &Policy, mirrors: &[Mirror], crypt_keys: Vec<CryptKey>) -> Arc<Self> {
        let access = &policy.access;
        // An operator who spells out the hosts has the last word.
        let mirrors = mirrors.iter().filter(|_| access.has_usual_hosts());
        Arc::new(Self {
            hosts: [&access.hosts[..], &access.more_hosts].concat(),
            mirrors: mirrors.filter_map(|it| HostRule::for_url(it.url.as_str())).collect(),
            crypt_keys,
            overseer: policy.overseer.clone(),
            upstreams: Matcher::from_env(),
            answers: Mutex::default(),
            told: Mutex::default(),
            refusals: Mutex::default(),
            closed: CancellationToken::new(),
        })
    }

    /// Returns the number of refusals so far, and the reasons for those after the first `count`.
    pub fn refusals_since(&self, count: usize) -> (usize, Vec<String>) {
        let (total, last) = &*self.refusals.lock();
        let later = last.iter().filter(|(_, number)| **number > count);
        let mut reasons: Vec<String> = later.map(|(why, _)| why.clone()).collect();
        reasons.sort();
        (*total, reasons)
    }

    /// Withdraws the open questions.
    pub fn close(&self) {
        self.closed.cancel();
    }

    /// Returns the ports to listen on inside: the proxy's, and each listed port of the machine's
    /// loopback. Clients bypass a proxy for loopback, as they must to reach a dev server.
    pub fn ports(&self, agent: Option<&AgentAccess>) -> Vec<u16> {
        let agents = agent.iter().flat_map(|access| &access.hosts);
        let rules = self.hosts.iter().chain(&self.mirrors).chain(agents);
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
    /// `upstreams` are the proxies in the agent's own settings.
    async fn connect(
        &self,
        target: &Target,
        purpose: Purpose,
        is_agents_own: bool,
        upstreams: Option<&Matcher>,
    ) -> Result<Connection, Failure> {
        let is_mirror = self.mirrors.iter().any(|rule| rule.covers(&target.host, target.port));
        let addresses = match is_agents_own || is_mirror {
            true => target.resolve().await,
            false => self
                .admit(target)
                .await
                .map_err(|why| Failure::Refused(self.refuse(&target.to_string(), why)))?,
        };
        let upstreams = upstreams.unwrap_or(&self.upstreams);
        let connection = upstream::connect(upstreams, target, &addresses, purpose).await;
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

    /// Notes a refusal, and returns its reason.
    fn refuse(&self, host: &str, why: String) -> String {
        self.tell(News::Refused { host: host.into(), why: why.clone() });
        let (total, last) = &mut *self.refusals.lock();
        *total += 1;
        if last.len() < MOST_REFUSALS_TOLD || last.contains_key(&why) {
            last.insert(why.clone(), *total);
        }
        why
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

const MOST_QUESTIONS: usize = 20;
const MOST_REFUSALS_TOLD: usize = 200;
const MOST_PORTS: usize = 200;
/// Listening on a lower port needs a capability.
const FIRST_FREE_PORT: u16 = 1024;
