//! Implements `plugin test`, which runs an author's `cases.toml` in the real sandbox.

mod reviewers;
mod services;

use std::collections::BTreeMap;
use std::path::{Component, Path};

use serde::Deserialize;
use serde_json::{Value, json};

use super::checks::{Checks, Failure};
use super::project::read_toml;
use super::stage_cases::{StageCase, try_stages};
use hermes_config::{Config, Home};
use hermes_core::agent::ToolCall;
use hermes_core::pattern::{Brief, MemoryHit};
use hermes_engine::orchestrator::{FolderView, Watch, Watched};
use hermes_util::error::{AtPath, Error, Result};
use hermes_wasm::{Exchange, Plugin, Registry};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    #[serde(default)]
    settings: toml::Table,
    #[serde(default)]
    limits: toml::Table,
    #[serde(default)]
    case: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Case {
    name: Option<String>,
    task: String,
    /// These paths and their texts make up the task's folder.
    files: BTreeMap<String, String>,
    params: BTreeMap<String, String>,
    context: BTreeMap<String, String>,
    claimed: Option<bool>,
    /// The pattern must make no plan, and its reason must contain this text.
    declines_with: Option<String>,
    hints: BTreeMap<String, String>,
    stage: Vec<StageCase>,
    past: Vec<String>,
    prompt_has: Vec<String>,
    system_prompt_has: Vec<String>,
    tools: Option<Vec<String>>,
    max_cost_usd: Option<f64>,
    step: Vec<CaseStep>,
    events: Vec<Happening>,
    pattern: String,
    hits_have: Vec<String>,
    /// The plugin must make these requests, in this order, and no others.
    http: Vec<Exchange>,
    call: Option<ToolUse>,
    /// A forge must list the issues with these ids, for this repository and label.
    issues: Option<Vec<String>>,
    repo: String,
    label: String,
    reply_has: Vec<String>,
    error_has: Vec<String>,
    /// The change under review adds these files with these texts, or is this patch.
    added: BTreeMap<String, String>,
    diff: String,
    advice: Option<String>,
    findings_have: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolUse {
    tool: String,
    input: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct CaseStep {
    tool: String,
    input: BTreeMap<String, Value>,
    output: String,
    failed: bool,
    finish: Option<String>,
    advice: Option<String>,
    message_has: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Happening {
    kind: String,
    payload: Value,
}

/// Runs the cases, and returns each one's name and failures.
pub async fn test(
    registry: &Registry,
    name: &str,
    cases: &Path,
    component: &Path,
) -> Result<Vec<(String, Vec<Failure>)>> {
    let Cases { settings, limits, case: cases } = read_toml(cases, "Write your cases there")?;
    if let Some(number) =
        cases.iter().position(|case| !case.expects_something()).or(cases.is_empty().then_some(0))
    {
        return Err(Error::Usage(format!(
            "cases.toml: [[case]] {} expects nothing. Give it a key such as `claimed`",
            number + 1
        )));
    }
    let table = json!({ "plugins": { name: { "settings": settings, "limits": limits } } });
    let config = Config::parse(&toml::to_string(&table).unwrap_or_default())
        .map_err(|why| Error::Usage(format!("cases.toml: {why}")))?;
    let wasm = std::fs::read(component).at(component)?;
    let plugin = registry.inspect(name, component, Ok(&wasm), &config).await;

    let mut results = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        let (mut checks, task) =
            (Checks::default(), Brief::for_runner("case", &case.task, "claude"));
        let ran = match &plugin.loaded {
            Err(reason) => Err(reason.clone()),
            Ok(_) if case.is_for_a_reviewer() => {
                case.try_reviewer(&plugin, &config, task, &mut checks).await
            }
            Ok(usable) if usable.pattern.is_some() => {
                case.try_pattern(&plugin, &config, task, &mut checks).await
            }
            Ok(_) => case.try_with_service(&plugin, &task, &mut checks).await,
        };
        ran.unwrap_or_else(|problem| checks.fail("the call", "an answer".into(), problem));
        results
            .push((case.name.clone().unwrap_or_else(|| format!("case {}", number + 1)), checks.0));
    }
    Ok(results)
}

impl Case {
    fn expects_a_plan(&self) -> bool {
        !(self.prompt_has.is_empty() && self.system_prompt_has.is_empty())
            || self.tools.is_some()
            || self.declines_with.is_some()
            || !(self.hints.is_empty() && self.stage.is_empty())
            || self.max_cost_usd.is_some()
    }

    fn is_for_an_adapter(&self) -> bool {
        !(self.events.is_empty() && self.hits_have.is_empty())
            || self.call.is_some()
            || self.issues.is_some()
    }

    fn is_for_a_reviewer(&self) -> bool {
        self.advice.is_some() || !self.findings_have.is_empty()
    }

    fn is_for_a_pattern(&self) -> bool {
        self.claimed.is_some() || self.expects_a_plan() || !self.step.is_empty()
    }

    fn expects_something(&self) -> bool {
        self.is_for_a_pattern() || self.is_for_an_adapter() || self.is_for_a_reviewer()
    }

    async fn try_pattern(
        &self,
        plugin: &Plugin,
        config: &Config,
        task: Brief,
        checks: &mut Checks,
    ) -> Result<(), String> {
        let mut task = task.with_parameters(&self.params);
        for (key, value) in &self.context {
            task.set(key, value);
        }
        let pattern = plugin.pattern()?;
        if self.is_for_an_adapter() {
            return Err("a pattern takes no events and no calls, and gives no hits".into());
        }
        if self.claimed.is_some() {
            checks.equal("claimed", &self.claimed, &pattern.classify(&task).await?.is_some());
        }
        if !self.expects_a_plan() && self.step.is_empty() {
            return Ok(());
        }
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let view = self
            .folder(scratch.path(), plugin, config)
            .map_err(|error| format!("files: {error}"))?;
        let mut task =
            task.with_parameters(&plugin.parameters(&self.params).map_err(|why| why.to_string())?);
        task.workspace = view.clone().map(FolderView::shared);
        if self.expects_a_plan() {
            self.try_plan(plugin, &task, view, checks).await?;
        }
        self.try_watcher(plugin, &task, checks).await
    }

    fn folder(
        &self,
        scratch: &Path,
        plugin: &Plugin,
        config: &Config,
    ) -> anyhow::Result<Option<FolderView>> {
        let (dir, home) =
            (scratch.canonicalize()?.join("task"), Home::open(Some(scratch.join("home")))?);
        std::fs::create_dir(&dir)?;
        for (path, text) in self.files.iter().chain(&self.added) {
            let is_inside = Path::new(path)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            anyhow::ensure!(
                is_inside,
                "{path:?} is outside the task's folder. Write it like src/main.rs"
            );
            std::fs::create_dir_all(dir.join(path).parent().unwrap_or(&dir))?;
            std::fs::write(dir.join(path), text)?;
        }
        Ok(match self.is_for_a_reviewer() {
            true => Some(FolderView::for_reviewers(&home, config, &dir)),
            false => FolderView::open(&home, config, plugin, &dir),
        })
    }

    async fn try_plan(
        &self,
        plugin: &Plugin,
        task: &Brief,
        view: Option<FolderView>,
        checks: &mut Checks,
    ) -> Result<(), String> {
        let pattern = plugin.pattern()?;
        let past: Vec<_> =
            self.past.iter().map(|body| MemoryHit::new("earlier", &plugin.name, body)).collect();
        let plan = pattern.prepare(task, &past).await;
        if let Some(reason) = &self.declines_with {
            checks.holds(
                "refusal",
                std::slice::from_ref(reason),
                &plan.err().ok_or("it made a plan")?,
            );
            return Ok(());
        }
        let plan = plan?;
        checks.holds("prompt", &self.prompt_has, &plan.prompt);
        checks.holds("system prompt", &self.system_prompt_has, &plan.system_prompt);
        checks.same_tools("tools", &self.tools, &plan.allowed_tools);
        checks.equal("max-cost-usd", &self.max_cost_usd.map(Some), &plan.max_cost_usd);
        checks.has_hints("hint", &self.hints, &plan.hints);
        try_stages(&self.stage, &pattern, task.clone(), view, plan, checks).await
    }

    async fn try_watcher(
        &self,
        plugin: &Plugin,
        task: &Brief,
        checks: &mut Checks,
    ) -> Result<(), String> {
        let watch = Watch::new(plugin, task.clone(), Default::default());
        for (index, step) in self.step.iter().enumerate() {
            let watch = watch.as_ref().ok_or("it exports no watcher")?;
            let call = ToolCall::new(index.to_string(), &step.tool, json!(step.input));
            let subject = step.finish.as_deref().map_or(Watched::Call(&call), Watched::Finish);
            let (advice, message) = watch.consult(subject).await?.into_parts();
            checks.equal(
                &format!("advice at step {}", index + 1),
                &step.advice.as_deref().or(Some("proceed")),
                &advice,
            );
            checks.holds(&format!("message at step {}", index + 1), &step.message_has, &message);
            if step.finish.is_none() && matches!(advice, "proceed" | "confirm") {
                watch.started(call.clone());
                watch.finished(&call.id, &step.output, step.failed);
            }
        }
        Ok(())
    }
}
