//! A `submit` token may ask for nothing that runs a command or lifts a limit.

use std::time::Duration;

use serde_json::{Value, json};

use super::context::{Api, Reply};
use crate::caller::Caller;
use hermes_config::Config;
use hermes_core::task::{Task, TaskOptions};
use hermes_util::clock::written;

/// These fields of a submission or a task may have any value. A field that is not listed is
/// refused.
const FREE: &[&str] = &[
    "text", "dir", "repo", "base", "worktree", "inPlace", "pattern", "param", "params", "attach",
    "attachments", "labels", "skill", "skills", "after",
];

/// [`check_limits`] and [`Api::check_cap`] judge the values of these fields.
const BOUNDED: &[&str] = &[
    "costCapUsd", "timeLimit", "stuckTimeout", "requestTimeout", "verifyTimeout",
    "maxInterventions", "park", "strict", "noStrict", "sandbox", "noSandbox", "trustFolder",
    "land",
];

/// These fields are the host's own notes on a task, which no submission can set.
const INTERNAL: &[&str] = &[
    "parentId", "continuation", "start", "baseBranch", "origin", "token", "isNarrow", "host",
    "placement",
];

/// Refuses every option that is given and not listed, so a new option is closed until it is listed.
pub fn check_options(caller: &Caller, options: &TaskOptions) -> Reply<()> {
    check_fields(caller, &json!(options), &json!(TaskOptions::default()), &[FREE, BOUNDED])
}

/// Refuses a field that differs from `unset`, unless one of the lists has it.
fn check_fields(caller: &Caller, fields: &Value, unset: &Value, lists: &[&[&str]]) -> Reply<()> {
    let is_listed = |name: &str| lists.iter().any(|list| list.contains(&name));
    for (name, value) in fields.as_object().into_iter().flatten() {
        if *value != unset[name] && !is_listed(name) {
            return Err(caller.forbid(&format!("its tasks cannot have `{name}`")));
        }
    }
    Ok(())
}

impl Api {
    /// Only `admin` acts on a task that another token, or none, has submitted.
    pub(super) async fn check_owner(&self, caller: &Caller, id: &str) -> Reply<()> {
        if caller.is_admin() {
            return Ok(());
        }
        caller.check_owns(self.tasks.view(id).await?.token.as_deref())
    }

    /// Judges the whole task, so that a retry or follow-up inherits nothing that is barred.
    pub(super) async fn check_narrow(&self, caller: &Caller, task: &Task) -> Reply<()> {
        check_fields(caller, &json!(task), &json!(Task::new("", "")), &[FREE, BOUNDED, INTERNAL])?;
        let config = self.config.load()?;
        check_limits(task, &config).map_err(|cause| caller.forbid(&cause))?;
        self.check_cap(caller, task, &config).await
    }

    /// Checks the task's cost cap. The pattern may be settled only later, so the run checks the cap
    /// against its plan's once more.
    async fn check_cap(&self, caller: &Caller, task: &Task, config: &Config) -> Reply<()> {
        let Some(cap) = task.cost_cap_usd else { return Ok(()) };
        let patterns = match self.intake.likely_pattern(task, config).await? {
            Some(plugin) => vec![plugin],
            None => self.routing.registry.patterns(config).await?,
        };
        let most = patterns.iter().map(|plugin| plugin.grant().max_cost_usd).fold(0.0, f64::max);
        if cap > most {
            return Err(caller.forbid(&format!("its `costCapUsd` can be at most {most} here")));
        }
        Ok(())
    }
}

fn check_limits(task: &Task, config: &Config) -> Result<(), String> {
    let times = [
        ("timeLimit", task.time_limit, config.time_limit),
        ("stuckTimeout", task.stuck_timeout, config.stuck_timeout),
        ("requestTimeout", task.request_timeout, config.request_timeout),
        ("verifyTimeout", task.verify_timeout, config.verify_timeout),
    ];
    for (name, asked, usual) in times {
        if asked.is_some_and(|asked| is_longer(asked, usual)) {
            return Err(format!("its `{name}` must be above 0 and at most {}", written(usual)));
        }
    }
    if task.max_interventions.is_some_and(|most| most > config.max_interventions) {
        return Err(format!("its `maxInterventions` can be at most {}", config.max_interventions));
    }
    let loosenings = [
        (task.trust_folder, "it cannot set `trustFolder`"),
        (task.sandbox == Some(false), "it cannot turn `sandbox` off"),
        (task.strict == Some(false) && config.strict, "it cannot turn `strict` off"),
        (task.park == Some(true) && !config.park, "it cannot turn `park` on"),
        (task.land.is_some() && task.repo.is_none(), "it can set `land` only with `repo`"),
    ];
    match loosenings.into_iter().find(|(is_asked, _)| *is_asked) {
        Some((_, cause)) => Err(cause.into()),
        None => Ok(()),
    }
}

/// Zero means no limit.
fn is_longer(asked: Duration, usual: Duration) -> bool {
    !usual.is_zero() && (asked.is_zero() || asked > usual)
}
