//! This crate implements `serve`: the HTTP API and the operator's page, around the engine's queue.
//!
//! `api` has the routes, `guard` decides by `roles` who may use them, and `connections` carries the
//! requests.

mod api;
mod caller;
mod connections;
mod guard;
mod page;
mod problem;
mod render;
mod roles;
mod takeover;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Router, middleware};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::api::Api;
use self::guard::Guard;
use self::problem::Problem;
use self::takeover::Seat;
use hermes_config::{Home, ServeConfig};
use hermes_engine::delivery::Delivery;
use hermes_engine::orchestrator::{Roots, Scheduler, Services};
use hermes_engine::tasks::Chat;
use hermes_fleet::Duties;
use hermes_fleet::postgres::{Fleet, Member};
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::{expand_tilde, write_atomically};

pub struct Server {
    pub url: String,
    pub token: String,
    pub is_loopback: bool,
    home: Home,
    seat: Seat,
    app: Router,
    scheduler: Scheduler,
    delivery: Arc<Delivery>,
    chat: Arc<Chat>,
    closing: CancellationToken,
    drain: Duration,
    duties: Option<Duties>,
    _plugins: AbortOnDropHandle<()>,
}

impl Server {
    /// Takes the home folder and the address, and loads the plugins.
    pub async fn open(
        services: Services,
        fleet: Option<Arc<Fleet>>,
        options: ServeConfig,
    ) -> Result<Self> {
        let Services {
            config: source,
            registry,
            delivery,
            tasks,
            intake,
            routing,
            memory,
            worker,
            store,
            planner,
            ..
        } = services;
        let (home, config, roots) =
            (source.home.clone(), source.load()?, real_roots(&options.roots)?);
        // This opens the store, which must be migrated before the home is marked as served.
        tasks.settle_lapsed().await?;
        let seat = Seat::take(&home, &options.listen).await?;
        let (address, is_loopback) = (seat.address, seat.address.ip().is_loopback());
        let reachable = match address.ip().is_unspecified() {
            true => SocketAddr::from(([127, 0, 0, 1], address.port())),
            false => address,
        };
        let url = format!("http://{reachable}");
        let guard = Guard::new(&home, store.tokens(), options.allowed_hosts, is_loopback)?;
        let token = guard.token.clone();
        source.redactor.hide(token.clone());
        write_atomically(&home.url(), format!("{url}\n").as_bytes()).at(&home.url())?;

        let member = Member {
            port: address.port(),
            labels: options.labels,
            concurrency: options.concurrency,
        };
        let duties = match fleet.clone() {
            Some(fleet) => {
                Some(Duties::take_up(fleet, tasks.clone(), source.clone(), member).await?)
            }
            None => None,
        };
        let plugins = registry.keep_fresh(home.clone(), &config).await?;
        delivery.check(&config).await?;
        delivery.follow(&config).await?;
        tasks.settle_lapsed().await?;
        planner.fill_vectors(&config);
        let closing = CancellationToken::new();
        let chat =
            Chat { tasks: tasks.clone(), intake: intake.clone(), longest_queue: options.max_queue };
        let api = Api {
            tasks,
            intake,
            routing,
            memory,
            planner,
            tokens: store.tokens(),
            store: store.clone(),
            fleet,
            delivery: delivery.clone(),
            nudges: Default::default(),
            turn: Default::default(),
            config: source,
            roots: roots.clone(),
            sandbox_check: worker.sandbox_check(),
            longest_queue: options.max_queue,
            closing: closing.clone(),
        };
        Ok(Self {
            url,
            token,
            is_loopback,
            home,
            seat,
            app: app(api, guard),
            scheduler: Scheduler::new(worker, roots, options.concurrency as usize)
                .letting_wait(options.max_waiting as usize),
            delivery,
            chat: Arc::new(chat),
            closing,
            drain: options.drain,
            duties,
            _plugins: AbortOnDropHandle::new(tokio::spawn(plugins)),
        })
    }

    /// Serves until `stop`, and then for as long as the running tasks may drain.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let _http =
            AbortOnDropHandle::new(tokio::spawn(connections::serve(self.seat.listener, self.app)));
        let closing = async {
            // What is written during the drain waits for the next host.
            tokio::select! {
                () = stop => {}
                () = self.chat.tasks.clone().follow_forges(self.chat.intake.clone()) => {}
                () = self.delivery.read_inboxes(self.chat.clone()) => {}
            }
            self.closing.cancel();
        };
        self.scheduler.run(closing, self.drain).await;
        self.delivery.flush(Duration::from_secs(3)).await;
        if let Some(duties) = self.duties {
            duties.lay_down().await;
        }
        _ = std::fs::remove_file(self.home.url());
    }
}

fn app(api: Api, guard: Guard) -> Router {
    let refuse = |status, text: &'static str| move || async move { Problem::new(status, text) };
    let api = Arc::new(api);
    page::routes()
        .merge(api::routes())
        .fallback(refuse(StatusCode::NOT_FOUND, "no such route. GET /openapi.json lists them"))
        .method_not_allowed_fallback(refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route takes another method. GET /openapi.json lists them",
        ))
        .layer(middleware::from_fn_with_state(api.clone(), api::require_database))
        .layer(middleware::from_fn_with_state(Arc::new(guard), guard::check))
        .with_state(api)
}

fn real_roots(roots: &[PathBuf]) -> Result<Roots> {
    let real = |root: &PathBuf| {
        expand_tilde(root).canonicalize().map_err(|error| {
            let root = root.display();
            Error::Usage(format!(
                "cannot serve tasks in {root}: {error}. Check --root, or `roots` under [serve]"
            ))
        })
    };
    let here = [PathBuf::from(".")];
    let roots = if roots.is_empty() { &here } else { roots };
    Ok(Roots(roots.iter().map(real).collect::<Result<_>>()?))
}
