//! This module holds what a serving host does for its fleet besides running tasks.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use tokio::task::JoinSet;

use super::door;
use super::placement::run_errand;
use super::plugins::Sharing;
use crate::postgres::{Errand, Fleet, Member};
use hermes_config::ConfigSource;
use hermes_engine::tasks::Tasks;
use hermes_util::clock::every;
use hermes_util::error::Result;

/// The duties go on until this value is dropped.
pub struct Duties {
    fleet: Arc<Fleet>,
    running: JoinSet<()>,
}

impl Duties {
    /// Joins the fleet, and returns once this host has its memory and its plugins.
    pub async fn take_up(
        fleet: Arc<Fleet>,
        tasks: Arc<Tasks>,
        config: ConfigSource,
        member: Member,
    ) -> Result<Self> {
        let mut running = JoinSet::new();
        fleet.join(member).await?;
        running.spawn(door::open(&config.home, fleet.url().into())?);
        beat(&fleet, &config).await?;
        let (own, source) = (fleet.clone(), config.clone());
        running.spawn(async move {
            let mut log = ProblemLog::of("the fleet does not hear from this host");
            loop {
                tokio::time::sleep(BEAT_EVERY).await;
                log.note(beat(&own, &source).await);
            }
        });
        tasks.catch_up().await?;

        let mut sharing = Sharing::open(&config.home, &fleet).await?;
        let mut log = ProblemLog::of("plugins are not shared with the fleet");
        log.note(sharing.round(&fleet).await);
        let own = fleet.clone();
        running.spawn(async move {
            loop {
                tokio::time::sleep(SHARE_EVERY).await;
                log.note(sharing.round(&own).await);
            }
        });

        let own = fleet.clone();
        running.spawn(async move {
            loop {
                tokio::time::sleep(TIDY_EVERY).await;
                // If tidying fails, the next round will do.
                _ = own.tidy().await;
            }
        });
        running.spawn(run_errands(fleet.clone(), tasks));
        Ok(Self { fleet, running })
    }

    /// Ends the duties and leaves the fleet, so that no host waits for this one.
    pub async fn lay_down(mut self) {
        self.running.shutdown().await;
        _ = tokio::time::timeout(BEAT_EVERY, self.fleet.leave()).await;
    }
}

async fn beat(fleet: &Fleet, config: &ConfigSource) -> Result<()> {
    // The scheduler warns of a broken config.
    let settings = config.load().ok().map(|config| {
        let outlines =
            config.schedules.iter().map(|(name, it)| (name.clone(), it.outline().into()));
        (config.daily_budget_usd, toml::Table::from_iter(outlines).to_string())
    });
    fleet.beat(settings).await
}

async fn run_errands(fleet: Arc<Fleet>, tasks: Arc<Tasks>) {
    let mut changes = fleet.errand_changes();
    loop {
        for Errand { id, request } in fleet.take_errands().await.unwrap_or_default() {
            let (fleet, tasks) = (fleet.clone(), tasks.clone());
            tokio::spawn(async move {
                let reply = run_errand(&tasks, &request).await;
                _ = (|| fleet.reply(id, &reply)).retry(every(BEAT_EVERY)).await;
            });
        }
        changes.wait().await;
    }
}

/// A problem log warns once for each spell of failure.
struct ProblemLog {
    effect: &'static str,
    is_failing: bool,
}

impl ProblemLog {
    fn of(effect: &'static str) -> Self {
        Self { effect, is_failing: false }
    }

    fn note(&mut self, result: Result<()>) {
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        if let Err(error) = result
            && !was_failing
        {
            tracing::warn!("{}: {error}", self.effect);
        }
    }
}

const BEAT_EVERY: Duration = Duration::from_secs(1);
const SHARE_EVERY: Duration = Duration::from_millis(400);
const TIDY_EVERY: Duration = Duration::from_secs(60);
