//! This module is the runner for any agent that speaks the Agent Client Protocol. What differs
//! between agents is in their profiles.

#[doc(hidden)]
pub mod calls;
mod env_file;
mod failure;
mod launch;
mod opening;
mod run;
mod sandboxed;
mod session;
mod wire;

use std::time::Duration;

use async_trait::async_trait;

use self::launch::Launch;
use self::run::Run;
use self::session::converse;
use self::wire::Broken;
use super::pipes::{self, Process};
use super::served::Listener;
use super::setback::Setback;
use super::{Abilities, Link, RunSpec, Runner};
use hermes_config::Profile;
use hermes_core::agent::{AgentCommand, AgentEvent};
use hermes_core::tools::unique;
use hermes_sandbox::launch::Launcher;
use hermes_util::files::expand_tilde;

pub struct Acp {
    pub name: String,
    pub profile: Profile,
}

#[async_trait]
impl Runner for Acp {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let (spec, listener) = &self.with_served_tools(spec, link).await?;
        let profile = launch::with_mcp_tools(&self.profile, spec);
        if let Some(tool) = launch::missing_tool(&profile, spec) {
            return Err(format!(
                "The plan lists the tool {tool}, which {} does not have here. Use the claude runner.",
                self.name
            ));
        }
        let mut launch = Launch::prepare(&profile, spec)?;
        let spec = &sandboxed::fit(
            &profile,
            spec,
            &mut launch.variables,
            listener.as_ref().map(|it| (it, &link.servers)),
        )?;
        let mut run = Run::new(&profile, spec, link)?;
        self.warn_about_deny_rules(&run).await;
        while !run.is_over {
            if !run.has_money_left() {
                run.link.report(AgentEvent::OutOfBudget).await;
                run.link.ended().await;
                break;
            }
            self.run_process(&launch, &mut run).await?;
            // An agent that has exited after its answer is needed again only for another message.
            while !run.is_over && !run.is_working && run.next.is_none() {
                match run.link.command().await {
                    Some(AgentCommand::Tell(text)) => run.told(text),
                    Some(_) => {}
                    None => run.is_over = true,
                }
            }
        }
        Ok(())
    }

    fn abilities(&self) -> Abilities {
        let Profile { veto, cost, live_cost, resume, .. } = self.profile;
        Abilities { veto, cost, live_cost, resume }
    }

    async fn version(&self) -> Result<String, String> {
        pipes::version(&Launcher::default(), &expand_tilde(&self.profile.command), "/".as_ref())
            .await
            .map_err(|error| self.cannot_start(&error))
    }
}

impl Acp {
    /// Returns the spec with the host's own tools, and the listener that serves them.
    async fn with_served_tools(
        &self,
        spec: &RunSpec,
        link: &Link,
    ) -> Result<(RunSpec, Option<Listener>), String> {
        let mut spec = spec.clone();
        if self.profile.no_mcp || link.servers.names().is_empty() {
            return Ok((spec, None));
        }
        spec.tools = unique(spec.tools.into_iter().chain(link.servers.tool_names()));
        let listener = Listener::start(&link.servers).await;
        let listener = listener.map_err(|it| format!("Cannot serve the host's tools: {it}."))?;
        Ok((spec, Some(listener)))
    }

    /// Runs one process, from its start to its end.
    async fn run_process(&self, launch: &Launch, run: &mut Run<'_>) -> Result<(), String> {
        let (launcher, dir) = (&run.spec.launcher, &run.spec.dir);
        let command = || {
            let mut command = launcher.command(&expand_tilde(&self.profile.command), dir);
            command.args(&launch.arguments).envs(&launch.variables);
            command
        };
        let Some(started) = run.link.during(Process::start(launcher, command)).await else {
            run.is_over = true;
            return Ok(());
        };
        let mut process = started.map_err(|error| self.cannot_start(&error))?;
        // The protocol has an agent announce each call, even one that it runs without asking.
        run.link.confirm_reporting();
        let ended = wire::connect(&mut process, |wire| converse(run, wire)).await;

        // Closing stdin is the one way in which every agent ends cleanly.
        process.close_stdin();
        _ = tokio::time::timeout(EXIT_GRACE, async { while process.line().await.is_some() {} })
            .await;
        let exit = process.reap().await;
        run.interrupt_calls().await;
        match ended {
            Ok(result) => result,
            Err(_) if run.is_over => Ok(()),
            Err(Broken::Exited) if !run.is_working => Ok(()),
            Err(Broken::Exited) => {
                run.recover(&Setback::exited(&exit, run.session.is_some())).await.map(drop)
            }
            Err(Broken::Misbehaved(how)) => Err(format!(
                "The agent {how} ({exit}). Check that `{}` speaks ACP, with nothing else writing to \
                 its output.",
                self.profile.command.display()
            )),
        }
    }

    async fn warn_about_deny_rules(&self, run: &Run<'_>) {
        if !self.profile.veto && !run.deny.written().is_empty() {
            let notice = format!(
                "{} runs some calls without asking. If one of those breaks a deny rule of the Claude \
                 settings, the run can only be stopped afterwards",
                self.name
            );
            run.link.report(AgentEvent::Notice(notice)).await;
        }
    }

    fn cannot_start(&self, error: &std::io::Error) -> String {
        let setting = format!("`command` under [runners.{}] in config.toml", self.name);
        pipes::cannot_start(&self.profile.command, error, &self.profile.install, &setting)
    }
}

const EXIT_GRACE: Duration = Duration::from_secs(2);
