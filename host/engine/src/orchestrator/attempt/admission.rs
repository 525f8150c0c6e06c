//! This module holds what must agree before the agent starts: the grant, the gate, the budget and
//! the folder.

use super::{Attempt, NoStart};
use crate::orchestrator::outage::patiently;
use hermes_agents::{Abilities, RunSpec};
use hermes_config::Tier;
use hermes_core::event::Progress;
use hermes_core::record::Gated;
use hermes_core::state::{Source, Step, Subject};
use hermes_core::task::{Ending, Status};
use hermes_gate::{Gate, Scope};
use hermes_store::overlap;
use hermes_util::error::{Error, Result};
use hermes_wasm::Plugin;
use hermes_wasm::grant::Grant;

impl Attempt<'_> {
    /// Returns the pattern's grant, with any tools that the operator adds for this one run.
    pub(super) async fn grant(
        &mut self,
        plugin: &Plugin,
        wanted: &[String],
    ) -> Result<Grant, NoStart> {
        let grant = plugin.grant();
        let missing = grant.missing(wanted);
        if missing.is_empty() {
            return Ok(grant);
        }
        let (pattern, tools) = (plugin.name.clone(), missing.join(", "));
        let request = format!("the pattern {pattern} asks for {tools}, beyond its grant");
        let subject = Subject::Grant { pattern, tools: missing.clone() };
        let answer = self
            .ask_before_start(subject, format!("Allow this once: {request}?"), Vec::new())
            .await;
        self.recorder.report(Step::Gate(Gated::answered("grant", &request, &answer)));
        if !answer.approved {
            let summary = self.services.planner.needs_grant(plugin, &missing);
            return Err(NoStart::Ending(Ending::new(Status::AwaitingConfirm, summary)));
        }
        Ok(Grant { granted: true, tools: [grant.tools, missing].concat(), ..grant })
    }

    pub(super) fn gate(&self, spec: &RunSpec) -> Result<Gate> {
        let scope =
            Scope::new(&self.services.home, &spec.dir, spec.scoped_tools.clone(), !spec.confined);
        let gate = Gate::new(&self.config.gate, scope)
            .map_err(|error| Error::Config(format!("config.toml: [gate]: {error}")))?
            .sharing(spec.skill_folder());
        Ok(match spec.launcher.sandbox.clone() {
            Some(sandbox) => gate.guarding(move |path| sandbox.guards(path)),
            None => gate,
        })
    }

    /// Puts the spawn through the gate, and reserves its cost cap in the day's budget.
    pub(super) async fn admit(
        &mut self,
        pattern: &str,
        spec: &mut RunSpec,
        grant: &Grant,
        abilities: Abilities,
    ) -> Result<(), NoStart> {
        let has_shell = grant.tools.iter().any(|tool| tool == "Bash");
        if !abilities.veto && !has_shell && !self.config.accepts_unvetoed(&self.runner) {
            let runner = &self.runner;
            return Err(self.refuse(&format!(
                "{runner} runs some commands without asking, and {pattern} has no Bash grant without a scope. Use \
                 another runner, or set accept-unvetoed = true under [runners.{runner}] in config.toml"
            )));
        }
        let verdict = self.gate(spec)?.judge_spawn(pattern);
        let gated = match verdict.tier {
            Tier::Auto => Gated::unasked(SPAWN, Tier::Auto, &verdict.reason),
            // The yes that the first stage got holds for the task.
            Tier::Confirm if self.state.run.workflow.is_some() => {
                Gated::unasked(SPAWN, Tier::Auto, "")
            }
            Tier::Confirm => self.confirm_spawn(pattern, &verdict.reason).await?,
            Tier::Refuse => return Err(self.refuse(&verdict.reason)),
        };
        spec.cost_cap_usd = self.reserve_cap(spec.cost_cap_usd).await?;
        if !self.is_resuming() {
            self.recorder.report(Step::Gate(gated));
        }
        Ok(())
    }

    async fn confirm_spawn(&mut self, pattern: &str, why: &str) -> Result<Gated, NoStart> {
        let subject = Subject::Spawn { pattern: pattern.into() };
        let answer =
            self.ask_before_start(subject, format!("Start {pattern} ({why})?"), Vec::new()).await;
        let gated = Gated::answered(SPAWN, why, &answer);
        if answer.approved {
            return Ok(gated);
        }
        self.recorder.report(Step::Gate(gated));
        let cure = match self.approve_command() {
            Some(approve) => format!("To give it:\n{approve}"),
            None => "Run it at a terminal.".into(),
        };
        let summary = format!("This run needs approval ({why}), and {}. {cure}", answer.refusal());
        Err(NoStart::Ending(Ending::new(Status::AwaitingConfirm, summary)))
    }

    pub(super) fn refuse(&self, reason: &str) -> NoStart {
        self.recorder.report(Step::Gate(Gated::unasked(SPAWN, Tier::Refuse, reason)));
        NoStart::Ending(Ending::new(Status::Aborted, format!("Refused by the gate: {reason}.")))
    }

    /// A queued task is claimed only when its folder is free, but a `run` has to line up.
    pub(super) async fn wait_for_folder(&self) -> Result<()> {
        let Some(folder) = self.state.folder().filter(|_| self.state.source == Source::Direct)
        else {
            return Ok(());
        };
        let deadline = self.launcher.deadline.as_ref();
        let (mut changes, mut has_told) = (self.services.store.changes(None), false);
        loop {
            let holders =
                patiently(deadline, || self.services.store.folder_holders()).await?.into_iter();
            let mut earlier = holders.take_while(|(id, _)| *id != self.state.id);
            let Some((other, _)) = earlier.find(|(_, held)| overlap(held, folder)) else {
                return Ok(());
            };
            if !std::mem::replace(&mut has_told, true) {
                let note = format!(
                    "waiting for task {other}, which works in the same folder; --worktree avoids that"
                );
                self.recorder.show(Progress::Note(&note));
            }
            changes.wait().await;
            patiently(deadline, || self.services.tasks.settle_lapsed()).await?;
        }
    }
}

const SPAWN: &str = "spawn";
