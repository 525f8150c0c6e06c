//! Says how each forge is doing, and which pull requests the host follows there.

use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::case::Outstanding;
use crate::tasks::refusal::cannot;
use crate::tasks::{Refusal, Tasks};
use hermes_config::{Config, ForgeConfig};
use hermes_core::event::Progress;
use hermes_util::text::one_line;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    polled_at: Option<Timestamp>,
    pinged_at: Option<Timestamp>,
    problem: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Forge)]
pub struct ForgeView {
    pub name: String,
    pub plugin: String,
    pub repo: String,
    pub label: String,
    /// The last poll ended at this time, which is in RFC 3339.
    pub polled_at: Option<String>,
    /// The last poll met this problem. The next one tries again.
    pub problem: Option<String>,
    pub max_rounds: u32,
    /// The host follows these open pull requests.
    pub pull_requests: Vec<PullRequestView>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = FollowedPullRequest)]
pub struct PullRequestView {
    pub url: String,
    pub task_ids: Vec<String>,
    pub rounds: u32,
    pub max_rounds: u32,
    pub outstanding: Option<Outstanding>,
    /// This is true if the host starts no more follow-ups for it.
    pub has_stopped: bool,
}

impl Health {
    /// Returns how long the next poll is still to wait. A clock that was set back delays nothing.
    pub fn wait(&self, interval: Duration) -> Option<Duration> {
        let since = Duration::try_from(Timestamp::now().duration_since(self.polled_at?)).ok()?;
        interval.checked_sub(since)
    }

    /// A permission that is missing may show in no poll until an issue needs it.
    pub fn needs_ping(&self) -> bool {
        let is_old = |time| Timestamp::now().duration_since(time) > SignedDuration::from_mins(10);
        self.problem.is_some() || self.pinged_at.is_none_or(is_old)
    }

    pub fn note_ping(&mut self) {
        self.pinged_at = Some(Timestamp::now());
    }
}

impl Tasks {
    pub async fn forges(&self, config: &Config) -> Result<Vec<ForgeView>, Refusal> {
        let mut views = Vec::new();
        for (name, table) in &config.forges {
            let cases = self.cases(name);
            let stored = async { Ok((cases.health().await?, cases.open().await?)) };
            let (health, open) =
                stored.await.map_err(|error| cannot("read the forge's state", &error))?;
            let followed = open.into_iter().filter_map(|case| {
                let (rounds, has_stopped) = (case.rounds, case.stop.is_some());
                Some(PullRequestView {
                    url: case.pull_url?,
                    task_ids: case.tasks,
                    rounds,
                    max_rounds: table.max_rounds,
                    outstanding: case.outstanding,
                    has_stopped,
                })
            });
            views.push(ForgeView {
                name: name.clone(),
                plugin: table.plugin.clone(),
                repo: table.repo.clone(),
                label: table.label.clone(),
                polled_at: health.polled_at.map(|time| format!("{time:.3}")),
                problem: health.problem,
                max_rounds: table.max_rounds,
                pull_requests: followed.collect(),
            });
        }
        Ok(views)
    }

    /// Tries the forges that use a plugin, or all of them, and returns what is wrong with each.
    pub async fn forge_problems(&self, config: &Config, plugin: Option<&str>) -> Vec<String> {
        let mut problems = Vec::new();
        for (name, table) in &config.forges {
            if plugin.is_none_or(|plugin| table.uses(plugin))
                && let Err(error) = self.ping_forge(table, config).await
            {
                problems.push(format!("[forges.{name}]: {}", self.fit_to_show(&error)));
            }
        }
        problems
    }

    pub(super) async fn ping_forge(&self, table: &ForgeConfig, config: &Config) -> Result<()> {
        let (forge, tracker) = self.open_forge(table, config).await?;
        forge.ping().await.map_err(|why| anyhow!("{}: {why}", table.plugin))?;
        if table.tracker != table.plugin {
            tracker.ping().await.map_err(|why| anyhow!("{}: {why}", table.tracker))?;
        }
        Ok(())
    }

    /// Warns once for each spell of failure.
    pub(super) fn note_poll(&self, name: &str, health: &mut Health, error: Option<anyhow::Error>) {
        let problem = error.map(|error| self.fit_to_show(&error));
        if let Some(problem) = problem.as_ref().filter(|_| health.problem.is_none()) {
            (self.observer)(Progress::Warning(&format!(
                "forge {name} will be tried again: {problem}"
            )));
        }
        (health.polled_at, health.problem) = (Some(Timestamp::now()), problem);
    }

    fn fit_to_show(&self, error: &anyhow::Error) -> String {
        one_line(&self.config.redactor.text(&format!("{error:#}")), 1000)
    }
}
