//! `serve`: a durable queue, its HTTP API and the operator's page.
//!
//! `service` runs the queue, `routes` and `feed` are the API, and `guard` decides who may use it.

mod feed;
mod guard;
mod metrics;
mod page;
mod problem;
mod questions;
mod routes;
mod service;

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use self::guard::Guard;
use self::service::Service;
use crate::config::ServeConfig;
use crate::orchestrator::Orchestrator;
use crate::util::error::{AtPath, Error, Result};
use crate::util::files::{expand_tilde, write_atomically};

pub struct Server {
    pub url: String,
    pub token: String,
    pub is_loopback: bool,
    service: Arc<Service>,
    listener: TcpListener,
    guard: Guard,
    drain: Duration,
    _plugins: AbortOnDropHandle<()>,
    _only_server: File,
}

impl Server {
    /// Takes the home folder and the address, and loads the plugins.
    pub async fn open(host: Orchestrator, options: ServeConfig) -> Result<Self> {
        let (home, config) = (host.home.clone(), host.config()?);
        let only_server = home.lock_file("serve")?;
        if only_server.try_lock().is_err() {
            let (home, url) =
                (home.root().display(), std::fs::read_to_string(home.url()).unwrap_or_default());
            return Err(Error::Usage(format!(
                "another `serve` already uses {home} ({}). Stop it, or pass another --home",
                url.trim()
            )));
        }
        let real = |root: &PathBuf| {
            let refuse = |error| {
                Error::Usage(format!(
                    "cannot serve tasks in {}: {error}. Check --root, or `roots` under [serve]",
                    root.display()
                ))
            };
            expand_tilde(root).canonicalize().map_err(refuse)
        };
        let roots = if options.roots.is_empty() { vec![".".into()] } else { options.roots };
        let roots = roots.iter().map(real).collect::<Result<_>>()?;

        let refuse = |error| {
            Error::Usage(format!(
                "cannot listen on {}: {error}. Pass another HOST:PORT to --listen",
                options.listen
            ))
        };
        let listener = TcpListener::bind(&options.listen).await.map_err(refuse)?;
        let address = listener.local_addr().map_err(refuse)?;
        let reachable = if address.ip().is_unspecified() {
            SocketAddr::from(([127, 0, 0, 1], address.port()))
        } else {
            address
        };
        let url = format!("http://{reachable}");
        let guard = Guard::new(&home, options.allowed_hosts, address.ip().is_loopback())?;
        host.memory.redactor.hide(guard.token.clone());
        write_atomically(&home.url(), format!("{url}\n").as_bytes()).at(&home.url())?;

        let plugins = host.registry.clone().keep_fresh(home, &config).await?;
        host.delivery.check(&config).await?;
        host.delivery.follow(&config)?;
        let service = Service::recover(host, roots, options.concurrency, options.max_queue)?;
        Ok(Self {
            url,
            token: guard.token.clone(),
            is_loopback: address.ip().is_loopback(),
            service,
            listener,
            guard,
            drain: options.drain,
            _plugins: AbortOnDropHandle::new(tokio::spawn(plugins)),
            _only_server: only_server,
        })
    }

    /// Serves until `stop`, and then for as long as the running tasks may drain.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let app = routes::router(self.service.clone(), self.guard);
        let _http =
            AbortOnDropHandle::new(tokio::spawn(axum::serve(self.listener, app).into_future()));
        tokio::select! {
            () = self.service.schedule() => {}
            () = stop => {}
        }
        self.service.drain(self.drain).await;
        _ = std::fs::remove_file(self.service.host.home.url());
    }
}
