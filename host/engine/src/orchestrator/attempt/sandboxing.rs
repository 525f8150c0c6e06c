//! Puts a run into the OS sandbox, or says that it is not in one.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Attempt, NoStart};
use crate::orchestrator::operator::Operator;
use crate::orchestrator::way_out_of_sandbox;
use hermes_agents::{RunSpec, Session};
use hermes_core::event::Progress;
use hermes_core::note::Note;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::state::Subject;
use hermes_core::tools::has_shell;
use hermes_sandbox::{News, Overseer, Policy, Sandbox, probe};
use hermes_wasm::Plugin;

impl Attempt<'_> {
    /// Says whether the run is to be sandboxed. Only the operator decides: by the task's flag, else
    /// by the pattern's setting, else by the setting for all.
    fn wants_sandbox(&self, plugin: &Plugin) -> bool {
        self.state.task.sandbox.unwrap_or(self.config.sandboxes(&plugin.name))
    }

    fn is_runner_built_in(&self) -> bool {
        !self.services.runners.native.contains_key(&self.runner)
    }

    /// Refuses a task that cannot have its sandbox, before anybody is asked or anything is made for it.
    pub(super) async fn check_sandbox(&self, plugin: &Plugin) -> Result<(), NoStart> {
        if !self.wants_sandbox(plugin) {
            return Ok(());
        }
        if !self.is_runner_built_in() {
            return Err(NoStart::because(
                ReasonCode::NoSandbox,
                format!(
                    "The runner {} starts its own processes, so the sandbox cannot hold them. Use a \
                 built-in runner, or set the task's `sandbox` to `Some(false)`, or set \
                 sandbox = false in config.toml.",
                    self.runner
                ),
            ));
        }
        let trial = probe(self.services.sandbox_helper.clone()).await;
        trial.map_err(|why| self.without_sandbox(plugin, &why))
    }

    fn without_sandbox(&self, plugin: &Plugin, why: &str) -> NoStart {
        let way_out = match self.state.task.sandbox {
            Some(_) => Remedy::LeaveSandbox { setting: None },
            None => {
                let own_table =
                    self.config.has_own_sandbox_key(&plugin.name).then_some(&*plugin.name);
                way_out_of_sandbox(&self.services.home, own_table)
            }
        };
        Reason::new(ReasonCode::NoSandbox, why).with(way_out).into()
    }

    /// From here on, every process that `spec`'s launcher starts is in the sandbox.
    pub(super) async fn enter_sandbox(
        &mut self,
        plugin: &Plugin,
        spec: &mut RunSpec,
    ) -> Result<(), NoStart> {
        if !self.wants_sandbox(plugin) {
            if self.is_runner_built_in() && has_shell(&spec.tools) {
                self.recorder.note(&Note::Unsandboxed);
            }
            return Ok(());
        }
        let is_continued = matches!(spec.session, Session::Resume { .. });
        let mut access = self.config.sandbox_access.with_hosts(&plugin.grant().hosts);
        access.read.extend(spec.skill_folder());
        let policy = Policy {
            helper: self.services.sandbox_helper.clone(),
            host_home: self.services.home.root().into(),
            dir: spec.dir.clone(),
            project: self.state.task.dir.clone(),
            task_id: self.state.id.clone(),
            continues: self
                .state
                .task
                .continuation
                .as_ref()
                .map(|it| it.task_id.clone())
                .filter(|_| is_continued),
            access,
            hidden_variables: self.config.secret_variables(),
            overseer: Arc::new(self.operator.clone()),
        };
        let sandbox =
            Sandbox::open(policy).await.map_err(|why| self.without_sandbox(plugin, &why))?;
        if spec.launcher.sandbox.replace(self.sandbox.insert(sandbox).clone()).is_none() {
            spec.system_prompt += ABOUT_THE_SANDBOX;
        }
        Ok(())
    }

    /// Closes the sandbox. The repository gets the run's commits only at this point.
    pub(super) async fn leave_sandbox(&mut self) {
        if let Some(sandbox) = self.sandbox.take() {
            sandbox.close().await;
        }
    }
}

#[async_trait]
impl Overseer for Operator {
    async fn allows(&self, host: &str) -> bool {
        let question = format!(
            "The run wants to reach {host}, which its sandbox does not list. Allow it for this run?"
        );
        let (action, reason) = (format!("reach {host}"), "the sandbox does not list it".into());
        self.confirm(Subject::Host(host.into()), question, action, reason).await.approved
    }

    fn hear(&self, news: News) {
        match news {
            News::Reached { host } => self.recorder.note(&Note::Reached { host }),
            other => self.recorder.show(Progress::Note(&other.to_string())),
        }
    }
}

/// Many clients show nothing of a proxy's refusal but its number.
const ABOUT_THE_SANDBOX: &str = "\n\nYou work in a sandbox. Only the task's folder and /tmp are \
    writable, and the network is an HTTP proxy. A 403 from that proxy means that the host is not \
    allowed: the operator can add it to more-hosts under [sandbox-access] in config.toml, where \
    `read` and `env` also share files and variables. If that stops you, say which is needed. You \
    can commit to the current branch or a new one, but you cannot push.";
