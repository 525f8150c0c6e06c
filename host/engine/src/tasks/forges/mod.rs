//! This module takes labelled issues to pull requests, and follows those until they are merged.
//!
//! Each poll of a forge looks at every open [`Case`] afresh, and takes the one step that is due.
//! A step is noted in its case before it is taken, so that no kill makes it happen twice.

mod case;
mod comment;
mod description;
mod health;
mod issue;
mod orders;
mod prompts;
mod pull;
mod steps;
mod work;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio_util::task::AbortOnDropHandle;

use self::case::{Case, Cases};
pub use self::health::{ForgeView, PullRequestView};
use super::{Intake, Tasks};
use hermes_config::{Config, ForgeConfig};
use hermes_store::{HeldLock, PluginData};
use hermes_util::text::one_line;
use hermes_wasm::forge::{Forge, Proposal, PullState, Subject};

/// A poll is one look at one forge, by the only host that may act on it meanwhile.
struct Poll<'a> {
    tasks: &'a Tasks,
    intake: &'a Intake,
    config: &'a Config,
    name: &'a str,
    table: &'a ForgeConfig,
    forge: Forge,
    tracker: Forge,
    cases: Cases,
    lock: &'a dyn HeldLock,
}

impl Tasks {
    /// Polls the forges and follows the config as it changes, until the future is dropped.
    pub async fn follow_forges(self: Arc<Self>, intake: Intake) {
        let mut pollers = HashMap::new();
        loop {
            // The scheduler warns of a broken config.
            if let Ok(config) = self.config.load() {
                pollers.retain(|name, _| config.forges.contains_key(name));
                for name in config.forges.into_keys() {
                    pollers.entry(name.clone()).or_insert_with(|| {
                        let polling = self.clone().keep_polling(name, intake.clone());
                        AbortOnDropHandle::new(tokio::spawn(Box::pin(polling)))
                    });
                }
            }
            tokio::time::sleep(LOOK_AT_CONFIG_EVERY).await;
        }
    }

    async fn keep_polling(self: Arc<Self>, name: String, intake: Intake) {
        loop {
            let pause = self.poll_if_due(&name, &intake).await.unwrap_or(Duration::MAX);
            tokio::time::sleep(pause.min(LOOK_AT_CONFIG_EVERY)).await;
        }
    }

    /// Returns how long the next poll may wait. In a fleet, whichever host comes first makes it.
    async fn poll_if_due(&self, name: &str, intake: &Intake) -> Result<Duration> {
        let config = self.config.load()?;
        let (table, cases) = (config.forges.get(name).context("it is gone")?, self.cases(name));
        if let Some(wait) = cases.health().await?.wait(table.poll) {
            return Ok(wait);
        }
        let lock = self.store.lock(&format!("forge-{name}")).await?;
        let mut health = cases.health().await?;
        if health.wait(table.poll).is_none() {
            let polled = async {
                if health.needs_ping() {
                    self.ping_forge(table, &config).await?;
                    health.note_ping();
                }
                let (forge, tracker) = self.open_forge(table, &config).await?;
                let (tasks, config, cases, lock) = (self, &config, cases.clone(), &*lock);
                Poll { tasks, intake, config, name, table, forge, tracker, cases, lock }.run().await
            };
            let problem = Box::pin(polled).await.err();
            self.note_poll(name, &mut health, problem);
            cases.set_health(&health).await?;
        }
        Ok(table.poll)
    }

    /// Returns the plugin for pull requests, and the one for issues.
    async fn open_forge(&self, table: &ForgeConfig, config: &Config) -> Result<(Forge, Forge)> {
        let forge = self.forge_plugin(&table.plugin, &table.repo, config).await?;
        Ok((forge, self.forge_plugin(&table.tracker, &table.repo, config).await?))
    }

    async fn forge_plugin(&self, name: &str, repo: &str, config: &Config) -> Result<Forge> {
        let plugin = self.delivery.context.registry.find(name, config).await?;
        let opened = plugin.forge(repo, self.store.plugin_data(name));
        opened.map_err(|why| anyhow!("the plugin {name} cannot be used: {why}"))
    }

    fn cases(&self, forge: &str) -> Cases {
        Cases(self.forge_data(forge))
    }

    /// No plugin's name has a space in it.
    pub fn forge_data(&self, forge: &str) -> Arc<dyn PluginData> {
        self.store.plugin_data(&format!("forge {forge}"))
    }

    /// Opens or updates a task's pull request, and tells the next poll of it.
    pub(super) async fn propose_on_forge(
        &self,
        name: &str,
        task_id: &str,
        mut proposal: Proposal,
        config: &Config,
    ) -> Result<String> {
        let (table, cases) = (&config.forges[name], self.cases(name));
        let forge = self.forge_plugin(&table.plugin, &table.repo, config).await?;
        let refused = |why: String| anyhow!(one_line(&why, 1000));
        let earlier = match cases.pull_of(&proposal.branch).await? {
            Some(id) => forge.pull_request(&id).await.map_err(refused)?,
            None => None,
        };
        let earlier = earlier.filter(|pull| pull.state == PullState::Open).map(|pull| pull.body);
        proposal.body = description::updated(&earlier.unwrap_or_default(), &proposal.body);
        let pull = forge.propose(&proposal).await.map_err(refused)?;
        cases.note_branch(&proposal.branch, &pull.id).await?;
        cases.note_landing(task_id, &pull.id).await?;
        Ok(one_line(&pull.url, 500))
    }
}

impl Poll<'_> {
    /// One case's trouble holds no other case back.
    async fn run(&self) -> Result<()> {
        let listed = self.tracker.issues(&self.table.label).await.map_err(anyhow::Error::msg)?;
        let revisions: BTreeMap<_, _> = listed.into_iter().map(|it| (it.id, it.revision)).collect();
        self.adopt_landings().await?;
        self.look_for_reopened(&revisions).await?;
        let mut cases = self.cases.open().await?;
        for (id, revision) in &revisions {
            if cases.iter().all(|case| case.issue.as_ref() != Some(id)) {
                let case = self.cases.find(Case::of_issue(id)).await?;
                cases.extend((!case.knows(revision)).then_some(case));
            }
        }
        let mut outcome = Ok(());
        for mut case in cases {
            let revision = case.issue.as_ref().and_then(|id| revisions.get(id));
            let advanced = self.advance(&mut case, revision).await;
            self.save(&case).await?;
            outcome = outcome.and(advanced.with_context(|| case.key.clone()));
        }
        outcome
    }

    /// An issue has a `revision` while the forge lists it with the label.
    async fn advance(&self, case: &mut Case, revision: Option<&String>) -> Result<()> {
        self.finish_step(case).await?;
        // A merge closes the issue too, which must not be taken for its withdrawal.
        let pull = self.open_pull_request(case).await?;
        self.heed_issue(case, revision).await?;
        let Some(standing) = Box::pin(self.work(case, pull)).await? else { return Ok(()) };
        self.report(case, &standing).await?;
        case.is_at_rest = standing.is_final(case);
        Ok(())
    }

    async fn save(&self, case: &Case) -> Result<()> {
        self.lock.confirm().await?;
        self.cases.save(case).await
    }

    fn service_of(&self, subject: &Subject) -> &Forge {
        match subject {
            Subject::Issue(_) => &self.tracker,
            Subject::PullRequest(_) => &self.forge,
        }
    }
}

const LOOK_AT_CONFIG_EVERY: Duration = Duration::from_secs(1);
