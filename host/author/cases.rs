//! `plugin test`: an author's `cases.toml`, run in the real sandbox.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Project, read_toml};
use crate::config::Config;
use crate::config::Home;
use crate::model::agent::ToolCall;
use crate::model::event::Event;
use crate::model::pattern::{Brief, MemoryHit};
use crate::orchestrator::{Subject, Watch};
use crate::plugin::{Plugin, Registry};
use crate::store::Sqlite;
use crate::util::error::{AtPath, Error, Result};
use crate::util::redact::Redactor;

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
    claimed: Option<bool>,
    past: Vec<String>,
    prompt_has: Vec<String>,
    system_prompt_has: Vec<String>,
    tools: Option<Vec<String>>,
    max_cost_usd: Option<f64>,
    step: Vec<Step>,
    events: Vec<Happening>,
    pattern: String,
    hits_have: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Step {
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

#[derive(Serialize)]
pub struct Failure {
    pub what: String,
    pub expected: String,
    pub actual: String,
}

/// Each case's name and failures.
pub async fn test(
    registry: &Registry,
    project: &Project,
    component: &Path,
) -> Result<Vec<(String, Vec<Failure>)>> {
    let Cases { settings, limits, case: cases } =
        read_toml(&project.dir.join("cases.toml"), "Write your cases there")?;
    if let Some(number) =
        cases.iter().position(|case| !case.expects_something()).or(cases.is_empty().then_some(0))
    {
        return Err(Error::Usage(format!(
            "cases.toml: [[case]] {} expects nothing. Give it a key such as `claimed`",
            number + 1
        )));
    }
    let table = json!({ "plugins": { &project.name: { "settings": settings, "limits": limits } } });
    let config = Config::parse(&toml::to_string(&table).unwrap_or_default())
        .map_err(|why| Error::Usage(format!("cases.toml: {why}")))?;
    let wasm = std::fs::read(component).at(component)?;
    let plugin = registry.inspect(&project.name, component, Ok(&wasm), &config).await;

    let mut results = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        let (mut checks, task) =
            (Checks::default(), Brief::for_runner("case", &case.task, "claude"));
        let ran = match &plugin.loaded {
            Err(reason) => Err(reason.clone()),
            Ok(usable) if usable.pattern.is_some() => {
                case.try_pattern(&plugin, &task, &mut checks).await
            }
            Ok(_) => case.try_adapter(&plugin, &task, &mut checks).await,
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
            || self.max_cost_usd.is_some()
    }

    fn is_for_an_adapter(&self) -> bool {
        !(self.events.is_empty() && self.hits_have.is_empty())
    }

    fn is_for_a_pattern(&self) -> bool {
        self.claimed.is_some() || self.expects_a_plan() || !self.step.is_empty()
    }

    fn expects_something(&self) -> bool {
        self.is_for_a_pattern() || self.is_for_an_adapter()
    }

    async fn try_pattern(
        &self,
        plugin: &Plugin,
        task: &Brief,
        checks: &mut Checks,
    ) -> Result<(), String> {
        let pattern = plugin.pattern()?;
        if self.is_for_an_adapter() {
            return Err("a pattern takes no events and gives no hits".into());
        }
        if self.claimed.is_some() {
            checks.equal("claimed", &self.claimed, &pattern.classify(task).await?.is_some());
        }
        if self.expects_a_plan() {
            let past: Vec<_> = self
                .past
                .iter()
                .map(|body| MemoryHit::new("earlier", &plugin.name, body))
                .collect();
            let plan = pattern.prepare(task, &past).await?;
            let sorted = |mut tools: Vec<String>| (tools.sort(), tools).1;
            checks.holds("prompt", &self.prompt_has, &plan.prompt);
            checks.holds("system prompt", &self.system_prompt_has, &plan.system_prompt);
            checks.equal("tools", &self.tools.clone().map(sorted), &sorted(plan.allowed_tools));
            checks.equal("max-cost-usd", &self.max_cost_usd.map(Some), &plan.max_cost_usd);
        }
        let watch = Watch::new(plugin, task.clone(), Default::default());
        for (index, step) in self.step.iter().enumerate() {
            let watch = watch.as_ref().ok_or("it exports no watcher")?;
            let call = ToolCall::new(index.to_string(), &step.tool, json!(step.input));
            let subject = step.finish.as_deref().map_or(Subject::Call(&call), Subject::Finish);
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

    /// With storage of its own, and no network.
    async fn try_adapter(
        &self,
        plugin: &Plugin,
        task: &Brief,
        checks: &mut Checks,
    ) -> Result<(), String> {
        if self.is_for_a_pattern() {
            return Err("only a pattern claims, plans and watches".into());
        }
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let home = Home::open(Some(scratch.path().into())).map_err(|error| error.to_string())?;
        let adapter = plugin.adapter(&Sqlite::new(&home, Redactor::new()))?;
        for Happening { kind, payload } in &self.events {
            let event = Event::new("earlier", kind, payload.clone());
            if let Some(memory) = &adapter.memory {
                memory.remember(&event).await?;
            }
            if let Some(channel) = &adapter.channel {
                channel.status(&event, kind).await?;
                channel.firehose(&[event]).await?;
            }
        }
        if !self.hits_have.is_empty() {
            let hits = adapter
                .memory
                .ok_or("it is not a memory plugin")?
                .retrieve(&self.pattern, task, 5)
                .await?;
            checks.holds(
                "hits",
                &self.hits_have,
                &hits.into_iter().map(|hit| hit.body).collect::<Vec<_>>().join("\n"),
            );
        }
        Ok(())
    }
}

#[derive(Default)]
struct Checks(Vec<Failure>);

impl Checks {
    fn equal<T: PartialEq + Debug>(&mut self, what: &str, expected: &Option<T>, actual: &T) {
        if let Some(expected) = expected.as_ref().filter(|expected| *expected != actual) {
            self.fail(what, format!("{expected:?}"), format!("{actual:?}"));
        }
    }

    fn holds(&mut self, what: &str, parts: &[String], actual: &str) {
        for part in parts.iter().filter(|part| !actual.contains(*part)) {
            self.fail(what, format!("text with {part:?}"), format!("{actual:?}"));
        }
    }

    fn fail(&mut self, what: &str, expected: String, actual: String) {
        self.0.push(Failure { what: what.into(), expected, actual });
    }
}
