//! Handles the `[[case.stage]]` tables of `cases.toml`, which say how each stage ends and what must
//! follow it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::checks::Checks;
use hermes_core::changes::{FileChange, FileStatus, Warning, WarningKind};
use hermes_core::pattern::Brief;
use hermes_core::plan::Plan;
use hermes_core::schema::parse_answer;
use hermes_core::workflow::{Sequel, Stage, StageReport};
use hermes_engine::orchestrator::{ChangesSoFar, FolderView};
use hermes_wasm::Guarded;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct StageCase {
    // These fields say how the stage ends.
    summary: String,
    answer: Option<Value>,
    changes: Vec<String>,
    diff: String,
    check: Option<bool>,
    check_output: Option<String>,
    warnings: Vec<WarningKind>,
    // These fields say what must follow. `then` is a stage's name, `finish` or `fail`.
    then: Option<String>,
    prompt_has: Vec<String>,
    system_prompt_has: Vec<String>,
    tools: Option<Vec<String>>,
    hints: BTreeMap<String, String>,
    continues: Option<String>,
    approval_has: Vec<String>,
    summary_has: Vec<String>,
    result: Option<Value>,
}

pub async fn try_stages(
    cases: &[StageCase],
    pattern: &Guarded,
    mut task: Brief,
    view: Option<FolderView>,
    first: Plan,
    checks: &mut Checks,
) -> Result<(), String> {
    let (mut next, mut notes) =
        (Some(Stage::new(first.stage_name(), first.clone())), String::new());
    let mut so_far = ChangesSoFar::default();
    for (case, number) in cases.iter().zip(1..) {
        let stage =
            next.take().ok_or_else(|| format!("the workflow has ended before stage {number}"))?;
        let report = case.report(&stage, number)?;
        so_far.files.retain(|file| !case.changes.contains(&file.path));
        so_far.files.extend(report.changes.clone());
        so_far.patch += &case.diff;
        task.set("stage", &stage.name);
        task.workspace = view.clone().map(|view| view.with_changes(Ok(so_far.clone())).shared());
        let sequel;
        (sequel, notes) = pattern.after_stage(&task, &report, &notes).await?;
        next = case.check(sequel, number, checks);
    }
    Ok(())
}

impl StageCase {
    fn report(&self, stage: &Stage, number: u32) -> Result<StageReport, String> {
        let answer = self.answer.as_ref().map(Value::to_string);
        // A real stage ends only with an answer that fits.
        if let Some(schema) = stage.plan.result_schema()?.filter(|_| self.check != Some(false)) {
            let fits = schema.read(answer.as_deref().unwrap_or_default());
            fits.map_err(|fault| {
                format!("the `answer` of stage {number} does not fit its schema: {fault}")
            })?;
        }
        let change = |path: &String| {
            let mut change = FileChange::new(path.as_ref(), FileStatus::Modified);
            change.added = 1;
            change.removed = 1;
            change
        };
        let mut report = StageReport::default();
        report.name = stage.name.clone();
        report.number = number;
        report.summary = self.summary.clone();
        report.answer = answer;
        report.changes = self.changes.iter().map(change).collect();
        report.check = self.check;
        report.check_output = self.check_output.clone();
        report.warnings = self.warnings.iter().map(|kind| Warning::new(*kind, "")).collect();
        Ok(report)
    }

    /// Returns the next stage, if there is one. An expectation of the other kind of sequel fails too.
    fn check(&self, sequel: Sequel, number: u32, checks: &mut Checks) -> Option<Stage> {
        let (name, stage, conclusion) = match sequel {
            Sequel::Next(stage) => (stage.name.clone(), Some(stage), None),
            Sequel::Finish(conclusion) => ("finish".into(), None, Some(conclusion)),
            Sequel::Fail(conclusion) => ("fail".into(), None, Some(conclusion)),
            _ => ("unknown".into(), None, None),
        };
        let what = |part: &str| format!("{part} after stage {number}");
        checks.equal(&what("what follows"), &self.then, &name);

        let Stage { plan, continues, approval, .. } =
            stage.clone().unwrap_or(Stage::new("", Plan::default()));
        checks.holds(&what("prompt"), &self.prompt_has, &plan.prompt);
        checks.holds(&what("system prompt"), &self.system_prompt_has, &plan.system_prompt);
        checks.same_tools(&what("tools"), &self.tools, &plan.allowed_tools);
        checks.has_hints(&what("hint"), &self.hints, &plan.hints);
        checks.equal(&what("continues"), &self.continues, &continues.unwrap_or_default());
        checks.holds(&what("approval"), &self.approval_has, &approval.unwrap_or_default());

        let (summary, answer) = conclusion.map(|it| (it.summary, it.answer)).unwrap_or_default();
        checks.holds(&what("summary"), &self.summary_has, &summary);
        let result = answer.and_then(|text| parse_answer(&text).ok()).unwrap_or_default();
        checks.equal(&what("result"), &self.result.clone().map(in_order), &in_order(result));
        stage
    }
}

/// Returns the JSON with its keys sorted, since their order means nothing.
fn in_order(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}
