//! One task's way from its route to its recorded outcome.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::drive::Drive;
use super::recorder::Recorder;
use super::review::Reviewer;
use super::verify::Verify;
use super::watch::Watch;
use super::{Control, Orchestrator, brief, plan};
use crate::approver::Operator;
use crate::config::{Config, Tier};
use crate::error::{Error, Result};
use crate::event::Progress;
use crate::gate::{Gate, Scope, Verdict};
use crate::grant::Grant;
use crate::pattern::Brief;
use crate::plugin::Plugin;
use crate::router::{Route, UNKNOWN};
use crate::runner::{RunSpec, Runner};
use crate::store::{DailyLimits, Reservation, RunLog, Spending};
use crate::supervisor::{Ending, Settings};
use crate::task::{Outcome, Status, Task};
use crate::text::one_line;

pub struct Attempt<'a> {
    host: &'a Orchestrator,
    task: Task,
    control: &'a Control,
    config: Config,
    brief: Brief,
    recorder: Recorder,
    operator: Operator,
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
    reservation: Reservation,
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
        let observers =
            [host.observer.clone()].into_iter().chain(control.observer.clone()).collect();
        Ok(Self {
            brief: brief(&task_id, &task.text, &runner),
            recorder: Recorder { task_id: task_id.clone(), memory: host.memory.clone(), observers },
            operator: Operator {
                task_id,
                approvers: host.approvers.clone(),
                timeout: config.confirm_timeout,
            },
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
        let Cleared { runner, spec, settings, reviewer, mut reservation } = match cleared {
            Ok(cleared) => cleared,
            Err(Refusal::Error(error)) => return Err(error),
            Err(Refusal::Ending(status, summary)) => {
                let outcome = self.outcome(Ending { status, summary });
                self.recorder.ended(&outcome);
                return Ok(outcome);
            }
        };

        let log = RunLog::create(&self.host.home, control.task_id(), &settings);
        let warn = |error: &Error| {
            self.recorder.show(Progress::Warning(&format!("the run is not stored: {error}")))
        };
        let log = log.inspect_err(warn).ok();
        let drive = Drive::new(settings, Arc::new(reviewer), log, &mut reservation);
        let report = drive.run(&*runner, &spec, control).await;
        let outcome = Outcome {
            cost_usd: (report.cost_usd * 1e9).round() / 1e9,
            verified: report.verified,
            interventions: report.interventions,
            ..self.outcome(report.ending)
        };
        if self.recorder.ended(&outcome) {
            reservation.release();
        }
        Ok(outcome)
    }

    async fn clear(&mut self) -> Result<Cleared, Refusal> {
        let failed = |why| Refusal::Ending(Status::Failed, why);
        let plugin = self.classify().await?;
        let prepared =
            plan::prepare(self.host, &plugin, &self.brief, &self.config).await.map_err(failed)?;
        let grant = self.grant(&plugin, &prepared.plan.allowed_tools).await?;
        let (spec, wish) = plan::spec(self.host, &self.task, &self.config, &grant, &prepared.plan)
            .map_err(failed)?;
        if let Some(wish) = wish.filter(|_| self.task.runner.is_none()) {
            self.runner = wish;
        }
        let runner = self
            .host
            .runner(&self.runner, &self.config)
            .map_err(|error| failed(error.to_string()))?;
        let gate = self.gate(&spec)?;
        let reservation = self.admit(&gate, &spec).await?;

        let past: Vec<_> = prepared.past.iter().map(|hit| &hit.task_id).collect();
        let spawned = json!({
            "runner": self.runner,
            "runId": self.brief.id,
            "pattern": self.pattern,
            "costCap": spec.cost_cap_usd,
            "tools": spec.tools,
            "loopThreshold": prepared.loop_threshold,
            "recalled": past,
        });
        self.recorder.record("spawned", spawned);
        let (task, config) = (&self.task, &self.config);
        let verify = task.verify.clone().or(plugin.config.verify.clone()).map(|command| Verify {
            command,
            dir: task.dir.clone(),
            limit: task.verify_timeout.unwrap_or(config.verify_timeout),
            hidden_variables: spec.hidden_variables.clone(),
        });
        let settings = Settings {
            tools: Some(spec.tools.clone()),
            cost_cap_usd: spec.cost_cap_usd,
            loop_threshold: prepared.loop_threshold,
            max_interventions: task.max_interventions.unwrap_or(config.max_interventions),
            max_withheld: config.max_withheld,
            stuck_timeout: task.stuck_timeout.unwrap_or(config.stuck_timeout),
            tool_timeout: config.tool_timeout,
            time_limit: task.time_limit.unwrap_or(config.time_limit),
            park: task.park.unwrap_or(config.park),
            started_at: jiff::Timestamp::now().as_second(),
        };
        let reviewer = Reviewer {
            gate: Arc::new(gate),
            watch: Watch::new(&plugin, self.brief.clone()),
            verify,
            operator: self.operator.clone(),
            recorder: self.recorder.clone(),
        };
        Ok(Cleared { runner, spec, settings, reviewer, reservation })
    }

    async fn classify(&mut self) -> Result<Plugin, Refusal> {
        let (mut route, mut plugin) =
            self.host.choose(&self.task, &self.brief, &self.config).await?;
        if plugin.is_none()
            && let Some((chosen, by)) = self.offer_patterns().await?
        {
            route = Route::new(
                &chosen.name,
                1.0,
                format!("no pattern claims it; chosen by {}", one_line(&by, 200)),
            );
            plugin = Some(chosen);
        }
        self.pattern.clone_from(&route.pattern);
        let classified = json!({
            "pattern": route.pattern,
            "runner": self.runner,
            "confidence": (f64::from(route.confidence) * 1e4).round() / 1e4,
            "reasoning": route.reasoning,
            "taskText": self.task.text,
            "dir": self.task.dir.to_string_lossy(),
            "named": self.task.pattern.is_some(),
        });
        self.recorder.record("classified", classified);
        plugin.ok_or_else(|| {
            Refusal::Ending(Status::AwaitingConfirm, plan::unclaimed(self.host, &self.task))
        })
    }

    /// The pattern that the operator picks for an unclaimed task, and who picked it.
    async fn offer_patterns(&self) -> Result<Option<(Plugin, String)>> {
        if self.operator.approvers.is_empty() {
            return Ok(None);
        }
        let mut plugins = self.host.registry.scan(&self.config).await?;
        plugins.retain(|plugin| plugin.loaded.is_ok() && plugin.grant().granted);
        plugins.sort_by_key(|plugin| plugin.name != "general-task");
        let Some(first) = plugins.first().map(|plugin| plugin.name.clone()) else {
            return Ok(None);
        };
        let question = format!(
            "No pattern claims \"{}\". Run it with {first}?",
            one_line(&self.task.text, 200)
        );
        let answer =
            self.operator.ask(question, plugins.iter().map(|it| it.name.clone()).collect()).await;
        let name = answer.choice.unwrap_or(first);
        let chosen = plugins.into_iter().find(|plugin| answer.approved && plugin.name == name);
        Ok(chosen.map(|plugin| (plugin, answer.by)))
    }

    /// The pattern's grant, with any tools that the operator adds for this one run.
    async fn grant(&self, plugin: &Plugin, wanted: &[String]) -> Result<Grant, Refusal> {
        let grant = plugin.grant();
        let missing = grant.missing(wanted);
        if missing.is_empty() {
            return Ok(grant);
        }
        let request = format!(
            "the pattern {} asks for {}, beyond its grant",
            plugin.name,
            missing.join(", ")
        );
        let answer = self.operator.ask(format!("Allow this once: {request}?"), Vec::new()).await;
        self.recorder.gated("grant", &Verdict::confirm(request), Some(&answer));
        match answer.approved {
            true => Ok(Grant { granted: true, tools: [grant.tools, missing].concat(), ..grant }),
            false => Err(Refusal::Ending(
                Status::AwaitingConfirm,
                plan::needs_grant(self.host, plugin, &missing),
            )),
        }
    }

    fn gate(&self, spec: &RunSpec) -> Result<Gate> {
        let scope = Scope {
            dir: spec.dir.clone(),
            host_home: self.host.home.root().into(),
            extra_plugins: self.host.extra_plugins.clone(),
            user_home: std::env::home_dir().and_then(|home| home.canonicalize().ok()),
            tools: spec.tools.clone(),
            granted: !spec.confined,
        };
        Gate::new(&self.config.gate, scope)
            .map_err(|error| Error::Config(format!("config.toml: [gate]: {error}")))
    }

    /// Puts the spawn through the gate, and reserves its cost cap in the day's budget.
    async fn admit(&self, gate: &Gate, spec: &RunSpec) -> Result<Reservation, Refusal> {
        let refuse = |verdict: Verdict| {
            self.recorder.gated(SPAWN, &verdict, None);
            Refusal::Ending(Status::Aborted, format!("Refused by the gate: {}.", verdict.reason))
        };
        let (verdict, mut answer) = (gate.judge_spawn(&self.pattern), None);
        match verdict.tier {
            Tier::Auto => {}
            Tier::Refuse => return Err(refuse(verdict)),
            Tier::Confirm => {
                let question = format!("Start {} ({})?", self.pattern, verdict.reason);
                let answer = answer.insert(self.operator.ask(question, Vec::new()).await);
                if !answer.approved {
                    self.recorder.gated(SPAWN, &verdict, Some(answer));
                    let (why, refusal) = (&verdict.reason, answer.refusal());
                    let summary = format!(
                        "This run needs approval ({why}), and {refusal}. Run it at a terminal."
                    );
                    return Err(Refusal::Ending(Status::AwaitingConfirm, summary));
                }
            }
        }
        let spending = Spending {
            task_id: self.brief.id.clone(),
            pattern: self.pattern.clone(),
            runner: self.runner.clone(),
            reserved_usd: spec.cost_cap_usd,
            spent_usd: 0.0,
            duration_ms: 0,
        };
        let limits = DailyLimits {
            budget_usd: self.config.daily_budget_usd,
            attempts: self.config.daily_attempts,
        };
        let reservation = self.host.ledger.reserve(&self.task, spending, limits)?;
        let reservation = reservation.map_err(|why| refuse(Verdict::refuse(why)))?;
        self.recorder.gated(SPAWN, &verdict, answer.as_ref());
        Ok(reservation)
    }

    fn outcome(&self, ending: Ending) -> Outcome {
        Outcome {
            task_id: self.brief.id.clone(),
            pattern: self.pattern.clone(),
            runner: self.runner.clone(),
            status: ending.status,
            duration_ms: self.started.elapsed().as_millis() as u64,
            cost_usd: 0.0,
            summary: ending.summary,
            verified: None,
            interventions: Vec::new(),
        }
    }
}

const SPAWN: &str = "spawn";
