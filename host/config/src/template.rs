//! Defines the options of a task, as a table of `config.toml` gives them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use hermes_core::attachment::Attachment;
use hermes_core::changes::LandingWish;
use hermes_core::repo_url::check_repo_url;
use hermes_core::task::{Task, is_amount};
use hermes_util::clock::deserialize_optional_duration;
use hermes_util::error::Result;
use hermes_util::files::expand_tilde;

/// Each key has the name of an option of `run`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct TaskTemplate {
    dir: Option<PathBuf>,
    repo: Option<String>,
    base: Option<String>,
    pattern: Option<String>,
    runner: Option<String>,
    model: Option<String>,
    #[serde(alias = "params")]
    param: BTreeMap<String, String>,
    attach: Vec<PathBuf>,
    #[serde(alias = "cost-cap-usd")]
    cost_cap: Option<f64>,
    verify: Option<String>,
    #[serde(deserialize_with = "deserialize_optional_duration")]
    verify_timeout: Option<Duration>,
    #[serde(deserialize_with = "deserialize_optional_duration")]
    stuck_timeout: Option<Duration>,
    #[serde(deserialize_with = "deserialize_optional_duration")]
    time_limit: Option<Duration>,
    max_interventions: Option<u32>,
    park: Option<bool>,
    trust_folder: bool,
    worktree: Option<bool>,
    in_place: bool,
    sandbox: Option<bool>,
    attempts: Option<u32>,
    strict: Option<bool>,
    land: Option<LandingWish>,
    priority: Option<i32>,
    #[serde(alias = "label")]
    labels: Vec<String>,
}

impl TaskTemplate {
    /// Makes a task with this text, and reads its attachments as they are at this moment.
    pub fn task(&self, text: &str) -> Result<Task> {
        let own = self.clone();
        let task = Task {
            repo: own.repo,
            base: own.base,
            pattern: own.pattern,
            runner: own.runner,
            model: own.model,
            params: own.param,
            attachments: own
                .attach
                .iter()
                .map(|path| Attachment::read(path))
                .collect::<Result<_>>()?,
            cost_cap_usd: own.cost_cap,
            verify: own.verify,
            verify_timeout: own.verify_timeout,
            stuck_timeout: own.stuck_timeout,
            time_limit: own.time_limit,
            max_interventions: own.max_interventions,
            park: own.park,
            trust_folder: own.trust_folder,
            sandbox: own.sandbox,
            attempts: own.attempts,
            strict: own.strict,
            land: own.land.and_then(LandingWish::reach),
            priority: own.priority,
            labels: own.labels,
            ..Task::new(text, expand_tilde(&own.dir.unwrap_or_default()))
        };
        Ok(task.with_worktree(if own.in_place { Some(false) } else { own.worktree }))
    }

    /// Checks what can be told without a look at the disk.
    pub fn check(&self) -> Result<(), String> {
        match (&self.dir, &self.repo) {
            (None, Some(url)) => check_repo_url(url).map_err(|why| format!("`repo`: {why}"))?,
            (Some(_), None) => {}
            _ => return Err("it needs either `dir` or `repo`".into()),
        }
        if self.in_place
            && (self.worktree == Some(true) || self.base.is_some() || self.repo.is_some())
        {
            return Err("`in-place` does not go with `worktree`, `base` or `repo`".into());
        }
        if let Some(path) =
            self.dir.iter().chain(&self.attach).find(|it| expand_tilde(it).is_relative())
        {
            return Err(format!("the path {path:?} must start with / or ~/"));
        }
        match self.cost_cap.is_none_or(is_amount) {
            true => Ok(()),
            false => Err("`cost-cap` must be above 0, such as 2.50".into()),
        }
    }
}
