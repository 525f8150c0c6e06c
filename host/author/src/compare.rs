//! Implements `plugin compare`, which says how the recorded tasks and runs would have gone with a
//! candidate.

use serde::Serialize;

use hermes_config::Config;
use hermes_core::agent::AgentEvent;
use hermes_core::history::TaskRecord;
use hermes_core::pattern::{Advice, Brief};
use hermes_core::tools::is_covered;
use hermes_engine::orchestrator::{FolderView, Watch, Watched};
use hermes_engine::routing::Routing;
use hermes_memory::Listing;
use hermes_store::Store;
use hermes_util::error::{Error, Result};
use hermes_util::text::one_line;
use hermes_wasm::Plugin;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// The candidate would take the place of this plugin, if there is one.
    pub replaces: Option<String>,
    /// This many recorded tasks were tried.
    pub tasks: usize,
    pub routes: Vec<Change<RouteChange>>,
    pub plans: Vec<Change<PlanChange>>,
    pub watcher: Vec<Change<Objection>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change<T> {
    pub task_id: String,
    pub task_text: String,
    #[serde(flatten)]
    pub change: T,
}

#[derive(Serialize)]
pub struct RouteChange {
    pub from: String,
    pub to: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanChange {
    pub gained_tools: Vec<String>,
    pub cost_from_usd: Option<f64>,
    pub cost_to_usd: Option<f64>,
    /// The error says why the candidate made no plan.
    pub error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Objection {
    /// Tool calls are counted from 1. An objection at the finish has `None`.
    pub tool_call: Option<u64>,
    pub advice: &'static str,
    pub message: String,
}

/// Returns the installed plugin that a candidate is a version of, whatever its file is called.
pub fn predecessor<'a>(candidate: &Plugin, installed: &'a [Plugin]) -> Result<Option<&'a Plugin>> {
    let own_name = |plugin: &Plugin| {
        Some(plugin.loaded.as_ref().ok()?.manifest.own_name.clone()).filter(|it| !it.is_empty())
    };
    let name = own_name(candidate);
    let signs: [&dyn Fn(&Plugin) -> bool; 4] = [
        &|plugin| plugin.name == candidate.name,
        &|plugin| Some(&plugin.name) == name.as_ref(),
        &|plugin| plugin.digest == candidate.digest,
        &|plugin| name.is_some() && own_name(plugin) == name,
    ];
    for sign in signs {
        match installed.iter().filter(|plugin| sign(plugin)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(Some(only)),
            [one, other, ..] => {
                let (one, other) = (&one.name, &other.name);
                return Err(Error::Usage(format!(
                    "it could replace {one} or {other}. Say which with --name"
                )));
            }
        }
    }
    Ok(None)
}

/// The candidate counts as granted all that it asks for. Nothing is changed or recorded.
pub async fn compare(
    routing: &Routing,
    store: &dyn Store,
    config: &Config,
    mut candidate: Plugin,
    limit: usize,
) -> Result<Comparison> {
    candidate.config.assume_granted();
    let (before, mut after) = (routing.router(config).await?, routing.router(config).await?);
    after.plugins.retain(|plugin| plugin.name != candidate.name);
    after.plugins.push(candidate.clone());

    let replaced = before.plugins.iter().find(|plugin| plugin.name == candidate.name);
    let mut comparison =
        Comparison { replaces: replaced.map(|it| it.name.clone()), ..Comparison::default() };
    let tasks = routing
        .memory
        .ask(move |index| index.list(&Listing { limit, ..Listing::default() }))
        .await?;
    for task in tasks.iter().filter(|task| !task.task_text.is_empty()) {
        let given =
            store.task(&task.task_id).await?.map(|state| state.task.params).unwrap_or_default();
        let brief = Brief::for_runner(&task.task_id, &task.task_text, &config.runner)
            .with_parameters(&given);
        let (from, to) = match task.named {
            true => (task.pattern.clone(), task.pattern.clone()),
            false => (before.route(&brief).await.pattern, after.route(&brief).await.pattern),
        };
        comparison.tasks += 1;
        if to == candidate.name {
            let old = before.plugins.iter().find(|plugin| plugin.name == from);
            let routed = |plugin: &Plugin| {
                let mut brief = brief
                    .clone()
                    .with_parameters(&plugin.parameters(&given).map_err(|why| why.to_string())?);
                let view =
                    FolderView::open(&routing.config.home, config, plugin, task.dir.as_ref());
                brief.workspace = view.map(FolderView::shared);
                Ok(brief)
            };
            comparison.plans.extend(
                plan_change(old, &candidate, routed).await.map(|change| Change::new(task, change)),
            );
            let objections =
                objections(store, &candidate, &routed(&candidate).unwrap_or(brief.clone())).await;
            comparison
                .watcher
                .extend(objections.into_iter().map(|change| Change::new(task, change)));
        }
        if from != to {
            comparison.routes.push(Change::new(task, RouteChange { from, to }));
        }
    }
    Ok(comparison)
}

impl<T> Change<T> {
    fn new(task: &TaskRecord, change: T) -> Self {
        Self { task_id: task.task_id.clone(), task_text: one_line(&task.task_text, 200), change }
    }
}

/// `task` gives the task as a pattern gets it after routing.
async fn plan_change(
    old: Option<&Plugin>,
    candidate: &Plugin,
    task: impl Fn(&Plugin) -> Result<Brief, String>,
) -> Option<PlanChange> {
    let plan = async |plugin: &Plugin| plugin.pattern()?.prepare(&task(plugin)?, &[]).await;
    let had = match old {
        Some(old) => plan(old).await.ok().map(|plan| old.grant().allow(&plan, None)),
        None => None,
    };
    let new = match plan(candidate).await {
        Ok(new) => new,
        Err(error) => return Some(PlanChange { error: Some(error), ..PlanChange::default() }),
    };
    let gained_tools: Vec<_> = new
        .allowed_tools
        .into_iter()
        .filter(|tool| had.as_ref().is_none_or(|it| !is_covered(tool, &it.tools)))
        .collect();
    let cost_to_usd = new.max_cost_usd.or(candidate.loaded.as_ref().ok()?.manifest.max_cost_usd);
    let cost_from_usd = had.map(|it| it.cost_cap_usd);
    (!gained_tools.is_empty() || cost_to_usd > cost_from_usd).then_some(PlanChange {
        gained_tools,
        cost_from_usd,
        cost_to_usd,
        error: None,
    })
}

async fn objections(store: &dyn Store, candidate: &Plugin, task: &Brief) -> Vec<Objection> {
    let (Some(watch), mut found, mut calls) =
        (Watch::new(candidate, task.clone(), Default::default()), Vec::new(), 0)
    else {
        return Vec::new();
    };
    for (_, event) in store.agent_events(&task.id).await.unwrap_or_default() {
        let (subject, tool_call) = match &event {
            AgentEvent::Call(call) => {
                calls += 1;
                (Watched::Call(call), Some(calls))
            }
            AgentEvent::Finished(summary) => (Watched::Finish(summary), None),
            AgentEvent::Result { id, output, failed } => {
                watch.finished(id, output, *failed);
                continue;
            }
            _ => continue,
        };
        let (advice, message) = watch
            .consult(subject)
            .await
            .map_or_else(|problem| ("failure", problem), Advice::into_parts);
        if let (AgentEvent::Call(call), "proceed" | "confirm") = (event, advice) {
            watch.started(call);
        }
        found.extend((advice != "proceed").then_some(Objection { tool_call, advice, message }));
        if advice == "stop" {
            break;
        }
    }
    found
}
