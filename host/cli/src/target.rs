//! Reaches what a command works on, which is this home or, with `--url`, a serving host. Both give
//! the same types, so one piece of code prints them. Every id here may be the start of one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value, json};

use super::FLUSH_TIME;
use super::control::Action;
use super::output::{count, log};
use super::remote::{Remote, task_path};
use hermes_core::history::TaskView;
use hermes_core::landing::Reach;
use hermes_core::pattern::MemoryHit;
use hermes_engine::orchestrator::Services;
use hermes_engine::tasks::{
    Account, Briefing, Diff, Discarded, LandOptions, Landing, LandingPreview, PruneOptions, Pruned,
    ScheduleView, TaskAction, Undone,
};
use hermes_memory::{FileMemory, GroupStats, Grouping, Listing, PatternStats, Period, Query};
use hermes_util::clock::written;
use hermes_util::error::Result;

// This option reads no variable, because `HERMES_HOST_URL` must not send local work elsewhere.
#[derive(Args, Clone)]
pub struct Place {
    /// A serving host, to use in place of this home; its token is $HERMES_HOST_TOKEN
    #[arg(long)]
    pub url: Option<String>,
}

pub enum Target {
    Home(Box<Services>),
    Host(Remote),
}

#[derive(Deserialize)]
pub struct Statistics {
    pub patterns: Vec<PatternStats>,
    pub groups: Option<Vec<GroupStats>>,
}

impl Target {
    pub fn new(services: Services, place: &Place) -> Result<Self> {
        Ok(match place.url.clone() {
            None => Self::Home(Box::new(services)),
            url => Self::Host(Remote::new(&services.config.home, url)?),
        })
    }

    pub async fn history(&self, pattern: Option<String>, limit: usize) -> Result<Vec<TaskView>> {
        match self {
            Self::Home(home) => {
                home.tasks.recover_or_warn().await;
                warn_of_malformed(&home.memory).await?;
                home.tasks.list(Listing { pattern, limit, ..Listing::default() }).await
            }
            Self::Host(host) => host.history(pattern, limit).await,
        }
    }

    pub async fn account(&self, id: &str) -> Result<Account> {
        match self {
            Self::Home(home) => {
                home.tasks.recover_or_warn().await;
                Ok(home.tasks.account(&home.tasks.whole_id(id).await?).await?)
            }
            Self::Host(host) => host.get(&task_path(id, "account")?, &()).await,
        }
    }

    pub async fn briefing(&self, hours: u16) -> Result<Briefing> {
        match self {
            Self::Home(home) => {
                home.tasks.recover_or_warn().await;
                home.tasks.before_reading().await?;
                home.tasks.briefing(SignedDuration::from_hours(hours.into())).await
            }
            Self::Host(host) => host.get(&["briefing"], &json!({ "hours": hours })).await,
        }
    }

    pub async fn actions(&self, id: &str) -> Result<Vec<TaskAction>> {
        match self {
            Self::Home(home) => Ok(home.tasks.actions(id, &home.tasks.turns(id).await?).await?),
            Self::Host(host) => {
                let report: Value = host.get(&task_path(id, "report")?, &()).await?;
                host.read(report["actions"].clone())
            }
        }
    }

    pub async fn act(&self, id: &str, action: Action) -> Result<Value> {
        match self {
            Self::Home(home) => action.take(&home.tasks, &home.tasks.whole_id(id).await?).await,
            Self::Host(host) => host.post(&task_path(id, action.name())?, &action.body()).await,
        }
    }

    pub async fn dismiss(&self, id: &str) -> Result<()> {
        match self {
            Self::Home(home) => Ok(home.tasks.dismiss(id, true).await?),
            Self::Host(host) => {
                host.post::<Value>(&task_path(id, "dismiss")?, &json!({})).await.map(drop)
            }
        }
    }

    pub async fn diff(&self, id: &str, attempt: Option<u32>) -> Result<Diff> {
        match self {
            Self::Home(home) => {
                Ok(home.tasks.diff(&home.tasks.whole_id(id).await?, attempt).await?)
            }
            Self::Host(host) => {
                let reply: Value =
                    host.get(&task_path(id, "diff")?, &json!({ "attempt": attempt })).await?;
                let exact =
                    reply["patchBase64"].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok());
                let diff: Diff = host.read(reply)?;
                Ok(Diff { exact_patch: exact.unwrap_or_else(|| diff.patch.clone().into()), ..diff })
            }
        }
    }

    pub async fn undo(&self, id: &str) -> Result<Undone> {
        match self {
            Self::Home(home) => Ok(home.tasks.undo(&home.tasks.whole_id(id).await?).await?),
            Self::Host(host) => host.post(&task_path(id, "undo")?, &json!({})).await,
        }
    }

    pub async fn land(&self, id: &str, options: LandOptions) -> Result<Landing> {
        match self {
            Self::Home(home) => {
                Ok(home.tasks.land(&home.tasks.whole_id(id).await?, options).await?)
            }
            Self::Host(host) => {
                let LandOptions { reach, message, branch, rebase, accept_findings, .. } = options;
                let (push, pr) = (reach >= Reach::Push, reach == Reach::PullRequest);
                let body = json!({ "push": push, "pr": pr, "message": message, "branch": branch, "rebase": rebase, "acceptFindings": accept_findings });
                host.post(&task_path(id, "land")?, &body).await
            }
        }
    }

    pub async fn preview_landing(&self, id: &str, options: LandOptions) -> Result<LandingPreview> {
        match self {
            Self::Home(home) => {
                Ok(home.tasks.preview_landing(&home.tasks.whole_id(id).await?, options).await?)
            }
            Self::Host(host) => {
                let query = json!({ "message": options.message, "branch": options.branch });
                host.get(&task_path(id, "landing")?, &query).await
            }
        }
    }

    pub async fn discard(&self, id: &str) -> Result<Discarded> {
        match self {
            Self::Home(home) => Ok(home.tasks.discard(&home.tasks.whole_id(id).await?).await?),
            Self::Host(host) => host.post(&task_path(id, "discard")?, &json!({})).await,
        }
    }

    pub async fn prune(&self, options: PruneOptions) -> Result<Pruned> {
        match self {
            Self::Home(home) => Ok(home.tasks.prune(options).await?),
            Self::Host(host) => {
                let PruneOptions { dry_run, unlanded, older_than } = options;
                let age = written(older_than);
                let body = json!({ "dryRun": dry_run, "unlanded": unlanded, "olderThan": age });
                host.post(&["prune"], &body).await
            }
        }
    }

    pub async fn search(&self, query: Query) -> Result<Vec<MemoryHit>> {
        match self {
            Self::Home(home) => {
                home.tasks.before_reading().await?;
                let hits = home.planner.search(query).await?;
                warn_of_malformed(&home.memory).await?;
                Ok(hits)
            }
            Self::Host(host) => {
                let Query { text, pattern, dir, limit } = query;
                let body = json!({ "text": text, "pattern": pattern, "dir": dir, "limit": limit });
                host.post(&["memory", "search"], &body).await
            }
        }
    }

    pub async fn stats(&self, period: Period, by: Option<Grouping>) -> Result<Statistics> {
        match self {
            Self::Home(home) => {
                home.config.load()?;
                home.tasks.recover_or_warn().await;
                warn_of_malformed(&home.memory).await?;
                let question = home.memory.ask(move |index| {
                    let groups = by.map(|by| index.grouped_stats(by, period)).transpose()?;
                    Ok(Statistics { patterns: index.stats_in(period)?, groups })
                });
                question.await
            }
            Self::Host(host) => {
                let query = json!({ "since": period.since, "until": period.until, "by": by });
                host.get(&["stats"], &query).await
            }
        }
    }

    pub async fn schedules(&self) -> Result<Vec<ScheduleView>> {
        match self {
            Self::Home(home) => home.tasks.schedules().await,
            Self::Host(host) => host.get(&["schedules"], &()).await,
        }
    }

    /// Returns the whole id.
    pub async fn forget(&self, id: &str) -> Result<String> {
        match self {
            Self::Home(home) => {
                let config = home.config.load()?;
                let id = home.tasks.forget(id).await?;
                home.delivery.follow(&config).await?;
                home.delivery.flush(FLUSH_TIME).await;
                Ok(id)
            }
            Self::Host(host) => {
                let reply: Value = host.post(&task_path(id, "forget")?, &json!({})).await?;
                host.read(reply["taskId"].clone())
            }
        }
    }
}

/// Warns of malformed lines. Runs pass over them in silence, but whoever looks at memory should
/// know what is missing.
pub async fn warn_of_malformed(memory: &FileMemory) -> Result<()> {
    if let Some((lines, first)) = memory.malformed().await? {
        log(&format!(
            "warning: {}: skipped {}, the first at line {first}. Each line must be one JSON object",
            memory.path().display(),
            count(lines, "malformed line")
        ));
    }
    Ok(())
}
