//! This module holds what must agree before the agent starts: the grant, the gate, the budget and
//! the folder.

use super::{Attempt, NoStart};
use crate::orchestrator::outage::patiently;
use hermes_agents::{Abilities, RunSpec};
use hermes_config::Tier;
use hermes_core::note::Note;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::record::Gated;
use hermes_core::remedy::Remedy;
use hermes_core::state::{Source, Step, Subject};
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
            return Err(self.services.planner.needs_grant(plugin, &missing).into());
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
        let remedy = match self.approve_command() {
            Some(command) => Remedy::Approve { command },
            None => Remedy::RunAttended,
        };
        let cause = format!("This run needs approval ({why}), and {}.", answer.refusal());
        Err(Reason::new(ReasonCode::NeedsApproval, cause).with(remedy).into())
    }

    fn refuse(&self, why: &str) -> NoStart {
        self.refuse_for(Reason::new(ReasonCode::GateRefused, format!("{why}.")))
    }

    pub(super) fn refuse_for(&self, mut reason: Reason) -> NoStart {
        let words = reason.to_string();
        let why = words.strip_suffix('.').unwrap_or(&words);
        self.recorder.report(Step::Gate(Gated::unasked(SPAWN, Tier::Refuse, why)));
        reason.cause.insert_str(0, "Refused by the gate: ");
        reason.into()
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
                self.recorder.note(&Note::FolderInUse { holder: other });
            }
            changes.wait().await;
            patiently(deadline, || self.services.tasks.settle_lapsed()).await?;
        }
    }
}

const SPAWN: &str = "spawn";
