//! What must agree before the agent starts: the grant, the gate, the budget and the folder.

use super::{Attempt, Refusal};
use crate::config::Tier;
use crate::gate::{Gate, Scope, Verdict};
use crate::model::event::Progress;
use crate::model::task::Status;
use crate::orchestrator::plan;
use crate::plugin::Plugin;
use crate::plugin::grant::Grant;
use crate::runner::{Abilities, RunSpec};
use crate::store::{DailyLimits, Spending};
use crate::util::error::{Error, Result};

impl Attempt<'_> {
    /// The pattern's grant, with any tools that the operator adds for this one run.
    pub(super) async fn grant(&self, plugin: &Plugin, wanted: &[String]) -> Result<Grant, Refusal> {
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

    pub(super) fn gate(&self, spec: &RunSpec) -> Result<Gate> {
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
    pub(super) async fn admit(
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
                    let cure =
                        self.approve_command().map_or("Run it at a terminal.".into(), |approve| {
                            format!("To give it:\n{approve}")
                        });
                    let summary = format!("This run needs approval ({why}), and {refusal}. {cure}");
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
    pub(super) fn reserve(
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

    pub(super) async fn wait_for_folder(&self) -> Result<()> {
        let Some(reservation) = &self.reservation else { return Ok(()) };
        let mut has_told = false;
        while let Some(other) = self.host.ledger.occupant(reservation)? {
            if !has_told {
                has_told = true;
                let note = format!(
                    "waiting for task {other}, which works in the same folder; --worktree avoids that"
                );
                self.recorder.show(Progress::Note(&note));
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        Ok(())
    }
}

const SPAWN: &str = "spawn";
