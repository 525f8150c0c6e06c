//! A WebAssembly component as a [`Pattern`]. Every call gets a fresh instance.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use wasmtime::component::{Component, Instance, InstancePre};
use wasmtime::{Engine, Store, Trap};

use super::bindings::exports::hermes::plugin::{about, pattern, watcher};
use super::bindings::hermes::plugin::types;
use super::runtime::Runtime;
use super::sandbox::{Environment, Sandbox};
use crate::agent::ToolCall;
use crate::clock::spoken;
use crate::config::SandboxLimits;
use crate::pattern::{Advice, Brief, Claim, Manifest, MemoryHit, Pattern, Plan, Step, Watcher};
use crate::text::one_line;

/// The version of `wit/plugin.wit`.
const HOST_VERSION: &str = "1.0.0";

pub struct WasmPattern {
    linked: InstancePre<Sandbox>,
    environment: Arc<Environment>,
    about: about::GuestIndices,
    pattern: pattern::GuestIndices,
    watcher: Option<watcher::GuestIndices>,
}

impl WasmPattern {
    pub fn link(
        runtime: &Runtime,
        component: &Component,
        environment: Environment,
    ) -> Result<Self, String> {
        let exports = our_exports(&runtime.engine, component);
        check_world(&exports)?;
        let watches = exports.iter().any(|(interface, _)| interface == "watcher");
        let link = || {
            let linked = runtime.linker.instantiate_pre(component)?;
            wasmtime::Result::<_>::Ok(Self {
                about: about::GuestIndices::new(&linked)?,
                pattern: pattern::GuestIndices::new(&linked)?,
                watcher: watches.then(|| watcher::GuestIndices::new(&linked)).transpose()?,
                environment: Arc::new(environment),
                linked,
            })
        };
        link().map_err(|error| misfit(&error, &exports))
    }

    /// Also proves that the types of all exports fit, which only an instance shows.
    pub async fn describe(&self) -> Result<Manifest, String> {
        let manifest = self.call(|this, store, instance| {
            Box::pin(async move {
                let about = this.load_all(store, &instance).map_err(|error| {
                    let exports = our_exports(this.linked.engine(), this.linked.component());
                    wasmtime::Error::msg(misfit(&error, &exports))
                })?;
                about.call_describe(store).await
            })
        });
        let about::Manifest { version, description, tools, max_cost_usd, .. } = manifest.await?;
        Ok(Manifest { version, description, tools, max_cost_usd })
    }

    fn load_all(
        &self,
        store: &mut Store<Sandbox>,
        instance: &Instance,
    ) -> wasmtime::Result<about::Guest> {
        self.pattern.load(&mut *store, instance)?;
        if self.watcher.is_some() {
            self.load_watcher(store, instance)?;
        }
        self.about.load(store, instance)
    }

    fn load_watcher(
        &self,
        store: &mut Store<Sandbox>,
        instance: &Instance,
    ) -> wasmtime::Result<watcher::Guest> {
        let indices = self.watcher.as_ref();
        indices.ok_or_else(|| wasmtime::Error::msg("it has no watcher"))?.load(store, instance)
    }

    /// Instantiates and calls under one deadline, since a start function can loop too.
    async fn call<T>(
        &self,
        body: impl for<'a> FnOnce(
            &'a Self,
            &'a mut Store<Sandbox>,
            Instance,
        ) -> BoxFuture<'a, wasmtime::Result<T>>,
    ) -> Result<T, String> {
        let limits = self.environment.limits;
        let mut store = Sandbox::store(self.linked.engine(), self.environment.clone());
        let work = async {
            let instance = self.linked.instantiate_async(&mut store).await?;
            body(self, &mut store, instance).await
        };
        match tokio::time::timeout(limits.call_timeout, work).await {
            Ok(result) => result.map_err(|error| explain(&error, &limits, &store.data().printed())),
            Err(_) => {
                let limit = spoken(limits.call_timeout);
                Err(format!("it timed out after {limit} (limits.call-timeout)"))
            }
        }
    }
}

#[async_trait]
impl Pattern for WasmPattern {
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String> {
        let task = types::Task::from(task);
        let claim = self.call(|this, store, instance| {
            Box::pin(async move {
                this.pattern.load(&mut *store, &instance)?.call_classify(store, &task).await
            })
        });
        Ok(claim.await?.map(|claim| Claim::new(claim.confidence, claim.reasoning)))
    }

    async fn prepare(&self, task: &Brief, past: &[MemoryHit]) -> Result<Plan, String> {
        let (task, past) =
            (types::Task::from(task), past.iter().map(Into::into).collect::<Vec<_>>());
        let plan = self.call(|this, store, instance| {
            Box::pin(async move {
                this.pattern.load(&mut *store, &instance)?.call_prepare(store, &task, &past).await
            })
        });
        let pattern::Plan { prompt, system_prompt, allowed_tools, max_cost_usd, hints } =
            plan.await?.map_err(|reason| format!("it says: {reason}"))?;
        Ok(Plan { prompt, system_prompt, allowed_tools, max_cost_usd, hints })
    }

    fn watcher(&self) -> Option<&dyn Watcher> {
        self.watcher.is_some().then_some(self)
    }
}

#[async_trait]
impl Watcher for WasmPattern {
    async fn before_call(
        &self,
        task: &Brief,
        call: &ToolCall,
        steps: &[Step],
        notes: &str,
    ) -> Result<(Advice, String), String> {
        let (task, call, notes) = (task.into(), call.into(), notes.to_owned());
        let steps: Vec<_> = steps.iter().map(Into::into).collect();
        let answer = self.call(|this, store, instance| {
            Box::pin(async move {
                let watcher = this.load_watcher(store, &instance)?;
                watcher.call_before_call(store, &task, &call, &steps, &notes).await
            })
        });
        answer.await.map(|(advice, notes)| (advice.into(), notes))
    }

    async fn before_finish(
        &self,
        task: &Brief,
        summary: &str,
        steps: &[Step],
        notes: &str,
    ) -> Result<(Advice, String), String> {
        let (task, summary, notes) = (task.into(), summary.to_owned(), notes.to_owned());
        let steps: Vec<_> = steps.iter().map(Into::into).collect();
        let answer = self.call(|this, store, instance| {
            Box::pin(async move {
                let watcher = this.load_watcher(store, &instance)?;
                watcher.call_before_finish(store, &task, &summary, &steps, &notes).await
            })
        });
        answer.await.map(|(advice, notes)| (advice.into(), notes))
    }
}

/// The interface and version of each export from our package.
fn our_exports(engine: &Engine, component: &Component) -> Vec<(String, String)> {
    let split = |name: &str| {
        let name = name.strip_prefix("hermes:plugin/")?;
        let (interface, version) = name.split_once('@').unwrap_or((name, "(no version)"));
        Some((interface.into(), version.into()))
    };
    component.component_type().exports(engine).filter_map(|(name, _)| split(name)).collect()
}

fn check_world(exports: &[(String, String)]) -> Result<(), String> {
    let has = |wanted: &str| exports.iter().any(|(interface, _)| interface == wanted);
    let major = |version: &str| version.split('.').next().map(String::from);
    if let Some((_, version)) = exports.iter().find(|(_, v)| major(v) != major(HOST_VERSION)) {
        return Err(format!(
            "it was built for hermes:plugin@{version}, and this host has \
             hermes:plugin@{HOST_VERSION}. Rebuild it against this host's wit/"
        ));
    }
    match (has("pattern"), has("memory") || has("channel")) {
        (true, false) => Ok(()),
        (true, true) => Err("a pattern may not also export `memory` or `channel`".into()),
        (false, true) => {
            Err("it is a memory or channel adapter; this version runs patterns only".into())
        }
        (false, false) => Err(format!(
            "it was built for another world: it does not export hermes:plugin/pattern@{HOST_VERSION}"
        )),
    }
}

fn misfit(error: &wasmtime::Error, exports: &[(String, String)]) -> String {
    let version = exports.first().map_or("?", |(_, version)| version);
    format!(
        "it was built for a hermes:plugin@{version} that does not fit a pattern of this host's \
         hermes:plugin@{HOST_VERSION}: {error:#}"
    )
}

/// The cause of a failed call, naming the limit that the operator could raise.
fn explain(error: &wasmtime::Error, limits: &SandboxLimits, printed: &str) -> String {
    let cause = error.root_cause().to_string();
    if printed.len() >= limits.log_bytes {
        format!("it printed more than {} bytes (limits.log-bytes)", limits.log_bytes)
    } else if cause.contains("fuel") {
        format!("it handed over more than {} bytes (limits.return-bytes)", limits.return_bytes)
    } else if cause.contains("handles") || cause.contains("no free keys") {
        format!("it holds more than {} handles (limits.handles)", limits.handles)
    } else if let Some(trap) = error.downcast_ref::<Trap>() {
        let trap = trap.to_string();
        let trap = trap.trim_start_matches("wasm trap: ");
        match one_line(printed, 200) {
            printed if printed.is_empty() => format!("it trapped: {trap}"),
            printed => format!("it trapped: {trap}. It printed: {printed}"),
        }
    } else {
        cause
    }
}

impl From<&Brief> for types::Task {
    fn from(task: &Brief) -> Self {
        Self { id: task.id.clone(), text: task.text.clone(), context: task.context.clone() }
    }
}

impl From<&MemoryHit> for types::MemoryHit {
    fn from(hit: &MemoryHit) -> Self {
        Self {
            name: hit.task_id.clone(),
            body: hit.body.clone(),
            source_tag: hit.pattern.clone(),
            reference_time: Some(hit.occurred_at.clone()),
            score: Some(hit.score),
            extra: Vec::new(),
        }
    }
}

impl From<&ToolCall> for watcher::ToolCall {
    fn from(call: &ToolCall) -> Self {
        let context = call.subagent.iter().map(|id| ("subagent".into(), id.clone())).collect();
        Self { tool: call.tool.clone(), input: call.input.to_string(), context }
    }
}

impl From<&Step> for watcher::Step {
    fn from(step: &Step) -> Self {
        let (call, output) = ((&step.call).into(), step.output.clone());
        Self { call, output, failed: step.failed, extra: Vec::new() }
    }
}

impl From<watcher::Advice> for Advice {
    fn from(advice: watcher::Advice) -> Self {
        match advice {
            watcher::Advice::Proceed => Self::Proceed,
            watcher::Advice::Nudge(message) => Self::Nudge(message),
            watcher::Advice::Confirm(question) => Self::Confirm(question),
            watcher::Advice::Stop(reason) => Self::Stop(reason),
        }
    }
}
