//! A component as a [`Pattern`] and a [`Watcher`].

use async_trait::async_trait;

use super::bindings::exports::hermes::plugin::{pattern, watcher};
use super::bindings::hermes::plugin::types;
use super::guest::{Guest, call};
use crate::model::agent::ToolCall;
use crate::model::pattern::{Advice, Brief, Claim, MemoryHit, Pattern, Plan, Step, Watcher};

#[async_trait]
impl Pattern for Guest {
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String> {
        let claim = call!(self, None, pattern.call_classify(&task.into()))?;
        Ok(claim.map(|claim| Claim::new(claim.confidence, claim.reasoning)))
    }

    async fn prepare(&self, task: &Brief, past: &[MemoryHit]) -> Result<Plan, String> {
        let past: Vec<_> = past.iter().map(Into::into).collect();
        let plan = call!(self, None, pattern.call_prepare(&task.into(), &past))?;
        let pattern::Plan { prompt, system_prompt, allowed_tools, max_cost_usd, hints } =
            plan.map_err(|reason| format!("it says: {reason}"))?;
        Ok(Plan { prompt, system_prompt, allowed_tools, max_cost_usd, hints })
    }

    fn watcher(&self) -> Option<&dyn Watcher> {
        self.watcher.is_some().then_some(self)
    }
}

#[async_trait]
impl Watcher for Guest {
    async fn before_call(
        &self,
        task: &Brief,
        call: &ToolCall,
        steps: &[Step],
        notes: &str,
    ) -> Result<(Advice, String), String> {
        let steps: Vec<_> = steps.iter().map(Into::into).collect();
        let (advice, notes) =
            call!(self, None, watcher.call_before_call(&task.into(), &call.into(), &steps, notes))?;
        Ok((advice.into(), notes))
    }

    async fn before_finish(
        &self,
        task: &Brief,
        summary: &str,
        steps: &[Step],
        notes: &str,
    ) -> Result<(Advice, String), String> {
        let steps: Vec<_> = steps.iter().map(Into::into).collect();
        let (advice, notes) =
            call!(self, None, watcher.call_before_finish(&task.into(), summary, &steps, notes))?;
        Ok((advice.into(), notes))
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
