//! One task's way from its route to its recorded outcome.

mod admission;
mod routing;

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::drive::{Drive, Report};
use super::operator::Operator;
use super::plan::{self, Prepared};
use super::recorder::Recorder;
use super::review::Reviewer;
use super::verify::Verify;
use super::watch::Watch;
use super::worktree::{Worktree, repository_of};
use super::{Control, Orchestrator, brief};
use crate::config::Config;
use crate::model::event::Progress;
use crate::model::pattern::Brief;
use crate::model::task::{Outcome, Status, Task};
use crate::routing::UNKNOWN;
use crate::runner::{Abilities, RunSpec, Runner};
use crate::store::Reservation;
use crate::supervisor::{Ending, Settings};
use crate::util::error::{Error, Result};

pub struct Attempt<'a> {
    host: &'a Orchestrator,
    task: Task,
    control: &'a Control,
    config: Config,
    brief: Brief,
    recorder: Recorder,
    operator: Operator,
    /// Who is asked before the agent starts.
    start_operator: Operator,
    reservation: Option<Reservation>,
    /// What it cost to have an agent pick the pattern.
    routing_usd: f64,
    worktree: Option<Worktree>,
    pattern: String,
    runner: String,
    started: Instant,
}

/// All that is needed to start the agent.
struct Cleared {
    runner: Arc<dyn Runner>,
    spec: RunSpec,
    settings: Settings,
    reviewer: Reviewer,
    scratch: tempfile::TempDir,
}

/// Why the agent does not start.
enum Refusal {
    Error(Error),
    Ending(Status, String),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl<'a> Attempt<'a> {
    pub fn new(host: &'a Orchestrator, task: Task, control: &'a Control) -> Result<Self> {
        let config = host.config()?;
        let runner = task.runner.clone().unwrap_or(config.runner.clone());
        host.runner(&runner, &config)?;
        let task_id = control.task_id().to_owned();
        host.delivery.follow(&config)?;
        let operator = host.operator(&task_id, &config, control.approver.clone());
        let start_operator = match control.start_approver.clone() {
            Some(approver) => {
                Operator { approvers: vec![approver], store: None, ..operator.clone() }
            }
            None => operator.clone(),
        };
        Ok(Self {
            brief: brief(&task_id, &task.text, &runner),
            recorder: Recorder::new(host, &task_id, control.observer.clone()),
            operator,
            start_operator,
            reservation: None,
            routing_usd: 0.0,
            worktree: None,
            pattern: UNKNOWN.into(),
            started: Instant::now(),
            host,
            task,
            control,
            config,
            runner,
        })
    }

    pub async fn run(mut self) -> Result<Outcome> {
        let control = self.control;
        let cleared = tokio::select! {
            biased;
            Ending { status, summary } = control.stopped() => Err(Refusal::Ending(status, summary)),
            cleared = self.clear() => cleared,
        };
        let outcome = match cleared {
            Ok(Cleared { runner, spec, settings, reviewer, scratch: _scratch }) => {
                let drive = Drive::new(settings, Arc::new(reviewer), self.reservation.as_mut());
                let Report { ending, cost_usd, verified, interventions } =
                    drive.run(&*runner, &spec, control).await;
                let cost_usd = cost_usd.map(|usd| ((usd + self.routing_usd) * 1e9).round() / 1e9);
                Outcome { cost_usd, verified, interventions, ..self.outcome(ending) }
            }
            Err(Refusal::Ending(status, summary)) => self.outcome(Ending { status, summary }),
            Err(Refusal::Error(error)) => return Err(error),
        };
        if self.recorder.ended(&outcome) {
            self.reservation.into_iter().for_each(Reservation::release);
        }
        Ok(outcome)
    }

    async fn clear(&mut self) -> Result<Cleared, Refusal> {
        let failed = |why| Refusal::Ending(Status::Failed, why);
        self.host.delivery.check(&self.config).await?;
        let repository = match self.task.worktree {
            true => Some(repository_of(&self.task.dir).await?),
            false => None,
        };
        let plugin = self.classify().await?;
        let prepared = plan::prepare(self.host, &plugin, &self.brief, &self.task.dir, &self.config)
            .await
            .map_err(failed)?;
        let grant = self.grant(&plugin, &prepared.plan.allowed_tools).await?;
        let (mut spec, wish) =
            plan::spec(self.host, &self.task, &self.config, &grant, &prepared.plan)
                .map_err(failed)?;
        if let Some(name) = self.task.runner.clone().or(plugin.config.runner.clone()).or(wish) {
            self.runner = name;
        }
        let runner = self
            .host
            .runner(&self.runner, &self.config)
            .map_err(|error| failed(error.to_string()))?;
        let abilities = runner.abilities();
        self.admit(&spec, &grant, abilities).await?;
        if let Some(repository) = repository {
            let made = Worktree::create(
                self.host, &self.config, &repository, &self.task.dir, &self.brief.id,
            )
            .await;
            spec.dir.clone_from(&self.worktree.insert(made.map_err(failed)?).dir);
        }
        self.wait_for_folder().await?;
        let scratch = crate::runner::scratch_folder().map_err(failed)?;
        spec.scratch = scratch.path().into();
        let gate = self.gate(&spec)?;
        self.record_spawn(&spec, &prepared);

        let settings = self.settings(&spec, abilities, prepared.loop_threshold);
        let (task, config) = (&self.task, &self.config);
        let verify = task.verify.clone().or(plugin.config.verify.clone()).map(|command| Verify {
            command,
            dir: spec.dir.clone(),
            limit: task.verify_timeout.unwrap_or(config.verify_timeout),
            launcher: spec.launcher.clone(),
        });
        let reviewer = Reviewer {
            gate: Arc::new(gate),
            watch: Watch::new(&plugin, self.brief.clone()),
            verify,
            operator: self.operator.clone(),
            recorder: self.recorder.clone(),
        };
        Ok(Cleared { runner, spec, settings, reviewer, scratch })
    }

    fn record_spawn(&self, spec: &RunSpec, prepared: &Prepared) {
        prepared.adaptation.iter().for_each(|note| self.recorder.show(Progress::Note(note)));

        let past: Vec<_> = prepared.past.iter().map(|hit| &hit.task_id).collect();
        let spawned = json!({
            "runner": self.runner,
            "runId": self.brief.id,
            "pattern": self.pattern,
            "costCap": spec.cost_cap_usd,
            "tools": spec.tools,
            "loopThreshold": prepared.loop_threshold,
            "recalled": past,
            "branch": self.worktree.as_ref().map(|it| &it.branch),
            "worktree": self.worktree.as_ref().map(|it| it.root.to_string_lossy()),
        });
        self.recorder.record("spawned", spawned);
    }

    fn settings(&self, spec: &RunSpec, abilities: Abilities, loop_threshold: u32) -> Settings {
        let (task, config) = (&self.task, &self.config);
        Settings {
            tools: Some(spec.tools.clone()),
            cost_cap_usd: spec.cost_cap_usd,
            loop_threshold,
            max_interventions: task.max_interventions.unwrap_or(config.max_interventions),
            max_withheld: config.max_withheld,
            stuck_timeout: task.stuck_timeout.unwrap_or(config.stuck_timeout),
            tool_timeout: config.tool_timeout,
            max_calls: Some(config.unmetered_max_calls)
                .filter(|most| !abilities.live_cost && *most > 0),
            time_limit: task.time_limit.unwrap_or(if abilities.live_cost {
                config.time_limit
            } else {
                config.unmetered_time_limit
            }),
            park: task.park.unwrap_or(config.park),
            started_at: jiff::Timestamp::now().as_second(),
        }
    }

    /// For a served task, which stays in the queue while it awaits an answer.
    fn approve_command(&self) -> Option<String> {
        let is_served = self.control.start_approver.is_some();
        is_served.then(|| format!("{} approve {}", self.host.command(), self.brief.id))
    }

    fn outcome(&self, ending: Ending) -> Outcome {
        Outcome {
            task_id: self.brief.id.clone(),
            pattern: self.pattern.clone(),
            runner: self.runner.clone(),
            status: ending.status,
            duration_ms: self.started.elapsed().as_millis() as u64,
            cost_usd: Some(self.routing_usd),
            branch: self.worktree.as_ref().map(|it| it.branch.clone()),
            worktree: self.worktree.as_ref().map(|it| it.root.to_string_lossy().into()),
            summary: ending.summary,
            verified: None,
            interventions: Vec::new(),
        }
    }
}
