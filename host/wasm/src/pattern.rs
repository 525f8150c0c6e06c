//! Lets a component serve as a [`Pattern`], a [`Watcher`] and a [`Workflow`].

use async_trait::async_trait;

use super::bindings::exports::hermes::plugin::{pattern, watcher, workflow};
use super::bindings::hermes::plugin::types;
use super::guest::{Guest, call};
use super::sandbox::Reach;
use hermes_core::agent::ToolCall;
use hermes_core::pattern::{Advice, Brief, Claim, MemoryHit, Pattern, Step, Watcher, Workflow};
use hermes_core::plan::Plan;
use hermes_core::workflow::{Conclusion, Sequel, Stage, StageReport};

impl Guest {
    /// The outer error is a fault. The inner one is the component's own reason to make no plan.
    pub(crate) async fn plan_or_decline(
        &self,
        task: &Brief,
        past: &[MemoryHit],
    ) -> Result<Result<pattern::Plan, String>, String> {
        let past: Vec<_> = past.iter().map(Into::into).collect();
        call!(self, reach(task), pattern.call_prepare(&task.into(), &past))
    }
}

#[async_trait]
impl Pattern for Guest {
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String> {
        let claim = call!(self, Reach::Nothing, pattern.call_classify(&task.into()))?;
        Ok(claim.map(|claim| Claim::new(claim.confidence, claim.reasoning)))
    }

    async fn prepare(&self, task: &Brief, past: &[MemoryHit]) -> Result<Plan, String> {
        let plan = self.plan_or_decline(task, past).await?;
        let pattern::Plan { prompt, system_prompt, allowed_tools, max_cost_usd, hints } =
            plan.map_err(|reason| format!("it says: {reason}"))?;
        let mut plan = Plan::new(prompt, &[]);
        plan.system_prompt = system_prompt;
        plan.allowed_tools = allowed_tools;
        plan.max_cost_usd = max_cost_usd;
        plan.hints = hints;
        Ok(plan)
    }

    fn watcher(&self) -> Option<&dyn Watcher> {
        self.watcher.is_some().then_some(self)
    }

    fn workflow(&self) -> Option<&dyn Workflow> {
        self.workflow.is_some().then_some(self)
    }

    fn reads_workspace(&self) -> bool {
        self.imports_workspace
    }
}

#[async_trait]
impl Workflow for Guest {
    async fn after_stage(
        &self,
        task: &Brief,
        report: &StageReport,
        notes: &str,
    ) -> Result<(Sequel, String), String> {
        let (decision, notes) = call!(
            self,
            reach(task),
            workflow.call_after_stage(&task.into(), &report.into(), notes)
        )?;
        Ok((decision.into(), notes))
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
        let (advice, notes) = call!(
            self,
            reach(task),
            watcher.call_before_call(&task.into(), &call.into(), &steps, notes)
        )?;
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
        let (advice, notes) = call!(
            self,
            reach(task),
            watcher.call_before_finish(&task.into(), summary, &steps, notes)
        )?;
        Ok((advice.into(), notes))
    }
}

fn reach(task: &Brief) -> Reach {
    task.workspace.clone().map_or(Reach::Nothing, Reach::Workspace)
}

impl From<&StageReport> for workflow::Report {
    fn from(report: &StageReport) -> Self {
        Self {
            name: report.name.clone(),
            number: report.number,
            summary: report.summary.clone(),
            answer: report.answer.clone(),
            changes: report.changes.iter().map(Into::into).collect(),
            check: report.check,
            warnings: report
                .warnings
                .iter()
                .map(|it| (it.kind.to_string(), it.detail.clone()))
                .collect(),
            extra: report
                .check_output
                .iter()
                .map(|text| ("check-output".into(), text.clone()))
                .collect(),
        }
    }
}

impl From<workflow::Decision> for Sequel {
    fn from(decision: workflow::Decision) -> Self {
        let conclusion = |it: workflow::Conclusion| Conclusion::new(it.summary, it.answer);
        match decision {
            workflow::Decision::Next(stage) => {
                let workflow::Stage {
                    name,
                    prompt,
                    system_prompt,
                    allowed_tools,
                    hints,
                    continues,
                    approval,
                } = stage;
                let mut plan = Plan::new(prompt, &[]);
                plan.system_prompt = system_prompt;
                plan.allowed_tools = allowed_tools;
                plan.hints = hints;
                let mut stage = Stage::new(name, plan);
                stage.continues = continues;
                stage.approval = approval;
                Self::Next(stage)
            }
            workflow::Decision::Finish(last) => Self::Finish(conclusion(last)),
            workflow::Decision::Fail(last) => Self::Fail(conclusion(last)),
        }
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
