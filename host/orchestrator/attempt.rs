//! One task's way from its route to its recorded outcome.

use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::drive::{Drive, Report};
use super::recorder::Recorder;
use super::review::Reviewer;
use super::verify::Verify;
use super::watch::Watch;
use super::worktree::{Worktree, repository_of};
use super::{Control, Orchestrator, brief, pick, plan};
use crate::approver::Operator;
use crate::config::{Config, Tier};
use crate::error::{Error, Result};
use crate::event::Progress;
use crate::gate::{Gate, Scope, Verdict};
use crate::grant::Grant;
use crate::pattern::Brief;
use crate::plugin::Plugin;
use crate::router::{Route, UNKNOWN};
use crate::runner::{Abilities, RunSpec, Runner};
use crate::store::{DailyLimits, Reservation, Spending};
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
            Ok(Cleared { runner, spec, settings, reviewer }) => {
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
                self.host,
                &self.config,
                &repository,
                &self.task.dir,
                &self.brief.id,
            )
            .await;
            spec.dir.clone_from(&self.worktree.insert(made.map_err(failed)?).dir);
        }
        self.wait_for_folder().await?;
        let gate = self.gate(&spec)?;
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
        let (task, config) = (&self.task, &self.config);
        let verify = task.verify.clone().or(plugin.config.verify.clone()).map(|command| Verify {
            command,
            dir: spec.dir.clone(),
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
            max_calls: Some(config.unmetered_max_calls)
                .filter(|most| !abilities.live_cost && *most > 0),
            time_limit: task.time_limit.unwrap_or(if abilities.live_cost {
                config.time_limit
            } else {
                config.unmetered_time_limit
            }),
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
        Ok(Cleared { runner, spec, settings, reviewer })
    }

    async fn classify(&mut self) -> Result<Plugin, Refusal> {
        let (mut route, mut plugin) =
            self.host.choose(&self.task, &self.brief, &self.config).await?;
        let mut named = self.task.pattern.is_some();
        if plugin.is_none() {
            let mut offered = self.host.registry.patterns(&self.config).await?;
            offered.retain(|plugin| plugin.loaded.is_ok() && plugin.grant().granted);
            offered.sort_by_key(|plugin| plugin.name != "general-task");
            if let Some(picked) = self.ask_agent(&offered).await? {
                route = picked;
            } else if let Some(chosen) = self.ask_operator(&offered).await {
                (route, named) = (chosen, true);
            }
            if route.pattern != UNKNOWN {
                plugin = Some(self.host.usable(&route.pattern, &self.config).await?);
            }
        }
        self.pattern.clone_from(&route.pattern);
        let classified = json!({
            "pattern": route.pattern,
            "runner": self.runner,
            "confidence": (f64::from(route.confidence) * 1e4).round() / 1e4,
            "reasoning": route.reasoning,
            "taskText": self.task.text,
            "dir": self.task.dir.to_string_lossy(),
            "named": named,
        });
        self.recorder.record("classified", classified);
        plugin.ok_or_else(|| {
            Refusal::Ending(Status::AwaitingConfirm, plan::unclaimed(self.host, &self.task))
        })
    }

    async fn ask_agent(&mut self, offered: &[Plugin]) -> Result<Option<Route>> {
        // A task that comes back with the operator's answer has been through this before.
        let is_repeat =
            self.host.memory.task(&self.brief.id)?.is_some_and(|task| task.pattern == UNKNOWN);
        if !self.config.route_with_agent
            || offered.is_empty()
            || is_repeat
            || self.reserve(pick::COST_CAP_USD, None, true)?.is_err()
        {
            return Ok(None);
        }
        let runner = self.host.runner(&self.runner, &self.config)?;
        let (picked, cost_usd) = pick::pick(&*runner, &self.config, &self.task, offered).await;
        self.routing_usd = cost_usd;
        let warn = |why: &String| {
            self.recorder.show(Progress::Warning(&format!("no agent picked a pattern: {why}")))
        };
        Ok(picked.inspect_err(warn).ok().flatten())
    }

    async fn ask_operator(&self, offered: &[Plugin]) -> Option<Route> {
        let names: Vec<String> = offered.iter().map(|plugin| plugin.name.clone()).collect();
        let first = names.first()?.clone();
        let question = format!(
            "No pattern claims \"{}\". Run it with {first}?",
            one_line(&self.task.text, 200)
        );
        let answer = self.start_operator.ask(question, names.clone()).await;
        let name = Some(answer.choice.unwrap_or(first))
            .filter(|name| answer.approved && names.contains(name))?;
        Some(Route::new(
            &name,
            1.0,
            format!("no pattern claims it; chosen by {}", one_line(&answer.by, 200)),
        ))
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
        let answer =
            self.start_operator.ask(format!("Allow this once: {request}?"), Vec::new()).await;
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
    async fn admit(
        &mut self,
        spec: &RunSpec,
        grant: &Grant,
        abilities: Abilities,
    ) -> Result<(), Refusal> {
        let recorder = self.recorder.clone();
        let refuse = |verdict: Verdict| {
            recorder.gated(SPAWN, &verdict, None);
            Refusal::Ending(Status::Aborted, format!("Refused by the gate: {}.", verdict.reason))
        };
        let has_shell = grant.tools.iter().any(|tool| tool == "Bash");
        if !abilities.veto && !has_shell && !self.config.accepts_unvetoed(&self.runner) {
            let (runner, pattern) = (&self.runner, &self.pattern);
            return Err(refuse(Verdict::refuse(format!(
                "{runner} runs some commands without asking, and {pattern} has no Bash grant. Use \
                 another runner, or set accept-unvetoed = true under [runners.{runner}] in config.toml"
            ))));
        }
        let (verdict, mut answer) = (self.gate(spec)?.judge_spawn(&self.pattern), None);
        match verdict.tier {
            Tier::Auto => {}
            Tier::Refuse => return Err(refuse(verdict)),
            Tier::Confirm => {
                let question = format!("Start {} ({})?", self.pattern, verdict.reason);
                let answer = answer.insert(self.start_operator.ask(question, Vec::new()).await);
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
        let dir = (!self.task.worktree).then(|| spec.dir.to_string_lossy().into_owned());
        self.reserve(spec.cost_cap_usd, dir, abilities.live_cost)?
            .map_err(|why| refuse(Verdict::refuse(why)))?;
        self.recorder.gated(SPAWN, &verdict, answer.as_ref());
        Ok(())
    }

    /// The inner error says which daily limit forbids it.
    fn reserve(
        &mut self,
        usd: f64,
        dir: Option<String>,
        is_metered: bool,
    ) -> Result<Result<(), String>> {
        let (task_id, spent_usd) = (self.brief.id.clone(), is_metered.then_some(self.routing_usd));
        let spending = Spending {
            task_id,
            dir,
            reserved_usd: usd + self.routing_usd,
            spent_usd,
            ..Spending::default()
        };
        let limits = DailyLimits {
            budget_usd: self.config.daily_budget_usd,
            attempts: self.config.daily_attempts,
        };
        Ok(self
            .host
            .ledger
            .reserve(&self.task, spending, limits)?
            .map(|reservation| self.reservation = Some(reservation)))
    }

    async fn wait_for_folder(&self) -> Result<()> {
        let mut last = None;
        while let Some(other) =
            self.reservation.as_ref().map(|it| self.host.ledger.occupant(it)).transpose()?.flatten()
        {
            if last.replace(other.clone()).is_none() {
                let note = format!(
                    "waiting for task {other}, which works in the same folder; --worktree avoids that"
                );
                self.recorder.show(Progress::Note(&note));
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        Ok(())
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

const SPAWN: &str = "spawn";
