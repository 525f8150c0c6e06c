//! Stands between the host and a pattern: validates what it returns, and counts its failures.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::health::Health;
use hermes_core::parameters::{MOST_PARAMETERS, Parameter, check_label};
use hermes_core::pattern::{Brief, Claim, Manifest, MemoryHit, Pattern, Watcher};
use hermes_core::plan::Plan;
use hermes_core::schema::parse_answer;
use hermes_core::task::is_amount;
use hermes_core::tools::{unique, valid_tool};
use hermes_core::workflow::{Sequel, Stage, StageReport};
use hermes_util::text::{clip, one_line, printable};

pub struct Guarded {
    pattern: Arc<dyn Pattern>,
    streak: Mutex<Streak>,
    /// A component's failures are noted here, where an answer that is not valid counts as one.
    health: Option<Health>,
}

#[derive(Default)]
struct Streak {
    failures_in_a_row: u32,
    set_aside_at: Option<Instant>,
}

impl Guarded {
    pub fn new(pattern: Arc<dyn Pattern>) -> Self {
        Self { pattern, streak: Mutex::default(), health: None }
    }

    pub(super) fn reporting_to(self, health: Health) -> Self {
        Self { health: Some(health), ..self }
    }

    /// Says whether the pattern has failed so often of late that it gets no vote.
    pub fn is_set_aside(&self) -> bool {
        self.streak.lock().set_aside_at.is_some_and(|since| since.elapsed() < SET_ASIDE_FOR)
    }

    pub async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String> {
        let claim = self.pattern.classify(task).await;
        let claim = claim.and_then(|claim| claim.map(valid_claim).transpose());
        if let Some(health) = self.health.as_ref().filter(|_| claim.is_err()) {
            health.note("call_classify", &claim);
        }
        let mut streak = self.streak.lock();
        let Err(reason) = claim else {
            *streak = Streak::default();
            return claim;
        };
        let reason = one_line(&reason, LONGEST_TEXT);
        streak.failures_in_a_row += 1;
        if streak.failures_in_a_row < FAILURES_ALLOWED {
            return Err(reason);
        }
        streak.set_aside_at = Some(Instant::now());
        let (failures, pause) =
            (streak.failures_in_a_row, hermes_util::clock::spoken(SET_ASIDE_FOR));
        Err(format!("{reason}. After {failures} failures in a row it is set aside for {pause}"))
    }

    pub async fn prepare(&self, task: &Brief, past: &[MemoryHit]) -> Result<Plan, String> {
        let plan = self.pattern.prepare(task, past).await;
        let plan = plan.and_then(valid_plan).and_then(|plan| match self.has_stages() {
            true => check_label("stage", plan.stage_name()).map(|()| plan),
            false => Ok(plan),
        });
        plan.map_err(|reason| one_line(&reason, LONGEST_TEXT))
    }

    /// Returns what follows a stage, and the workflow's notes.
    pub async fn after_stage(
        &self,
        task: &Brief,
        report: &StageReport,
        notes: &str,
    ) -> Result<(Sequel, String), String> {
        let workflow = self.pattern.workflow().ok_or("it exports no workflow")?;
        let answer = workflow.after_stage(task, report, notes).await;
        let answer = answer.and_then(|(sequel, notes)| match notes.len() > LONGEST_NOTES {
            true => Err(format!("its notes are over {LONGEST_NOTES} bytes")),
            false => Ok((valid_sequel(sequel)?, notes)),
        });
        answer.map_err(|reason| one_line(&reason, LONGEST_TEXT))
    }

    pub fn has_stages(&self) -> bool {
        self.pattern.workflow().is_some()
    }

    pub fn reads_workspace(&self) -> bool {
        self.pattern.reads_workspace() || self.has_stages()
    }

    pub fn watcher(&self) -> Option<&dyn Watcher> {
        self.pattern.watcher()
    }
}

pub fn valid_manifest(manifest: Manifest) -> Result<Manifest, String> {
    Ok(Manifest {
        version: one_line(&manifest.version, 40),
        description: one_line(&manifest.description, LONGEST_TEXT),
        tools: valid_tools(&manifest.tools)?,
        max_cost_usd: valid_cost(manifest.max_cost_usd)?,
        origins: manifest
            .origins
            .iter()
            .take(MOST_TOOLS)
            .map(|it| hermes_config::origin(it))
            .collect::<Result<_, _>>()?,
        secrets: manifest.secrets.iter().take(MOST_TOOLS).map(|name| one_line(name, 60)).collect(),
        models: unique(manifest.models.iter().take(MOST_TOOLS).map(|name| one_line(name, 100))),
        params: valid_parameters(manifest.params)?,
        own_name: manifest.own_name,
        credits: manifest.credits,
    })
}

fn valid_parameters(parameters: Vec<Parameter>) -> Result<Vec<Parameter>, String> {
    if parameters.len() > MOST_PARAMETERS {
        return Err(format!("it declares more than {MOST_PARAMETERS} parameters"));
    }
    let valid = |mut parameter: Parameter| {
        check_label("parameter", &parameter.name)?;
        parameter.description = one_line(&parameter.description, LONGEST_TEXT);
        Ok(parameter)
    };
    parameters.into_iter().map(valid).collect()
}

fn valid_sequel(mut sequel: Sequel) -> Result<Sequel, String> {
    match &mut sequel {
        Sequel::Next(Stage { name, plan, approval, .. }) => {
            check_label("stage", name)?;
            *plan = valid_plan(std::mem::take(plan))?;
            *approval = approval.as_deref().map(|text| printable(&clip(text, LONGEST_QUESTION)));
        }
        Sequel::Finish(conclusion) | Sequel::Fail(conclusion) => {
            conclusion.answer.as_deref().map(parse_answer).transpose()?;
            conclusion.summary = clip(&conclusion.summary, LONGEST_NOTES).into();
        }
        _ => return Err("this host cannot follow its decision".into()),
    }
    Ok(sequel)
}

fn valid_claim(claim: Claim) -> Result<Claim, String> {
    if !(0.0..=1.0).contains(&claim.confidence) {
        return Err(format!("its confidence is {}, not from 0 to 1", claim.confidence));
    }
    Ok(Claim::new(claim.confidence, one_line(&claim.reasoning, LONGEST_TEXT)))
}

fn valid_plan(mut plan: Plan) -> Result<Plan, String> {
    if plan.prompt.trim().is_empty() {
        return Err("its prompt is empty".into());
    }
    plan.result_schema()?;
    plan.allowed_tools = valid_tools(&plan.allowed_tools)?;
    plan.max_cost_usd = valid_cost(plan.max_cost_usd)?;
    Ok(plan)
}

fn valid_tools(tools: &[String]) -> Result<Vec<String>, String> {
    if tools.len() > MOST_TOOLS {
        return Err(format!("it lists {} tools, and the most is {MOST_TOOLS}", tools.len()));
    }
    let valid = tools.iter().map(|tool| valid_tool(tool)).collect::<Result<Vec<_>, _>>();
    valid.map(unique).map_err(|why| format!("among its tools, {why}"))
}

fn valid_cost(cost: Option<f64>) -> Result<Option<f64>, String> {
    match cost {
        Some(usd) if !is_amount(usd) => {
            Err(format!("its cost cap is {usd}, not an amount above 0"))
        }
        _ => Ok(cost),
    }
}

const FAILURES_ALLOWED: u32 = 3;
const SET_ASIDE_FOR: Duration = Duration::from_mins(10);
const LONGEST_TEXT: usize = 500;
const LONGEST_NOTES: usize = 64 << 10;
const LONGEST_QUESTION: usize = 3000;
const MOST_TOOLS: usize = 100;
