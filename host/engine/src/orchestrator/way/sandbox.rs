//! Puts a stage into the OS sandbox, if the operator wants it there.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::site::Site;
use super::{NoStart, StageRun};
use crate::orchestrator::operator::Operator;
use crate::orchestrator::way_out_of_sandbox;
use hermes_core::changes::{Findings, WarningKind};
use hermes_core::event::Progress;
use hermes_core::note::Note;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::state::{RunStep, Subject};
use hermes_git::{TaskSnapshots, top_of};
use hermes_sandbox::launch::Launcher;
use hermes_sandbox::{Checkout, News, Overseer, Policy, Sandbox, probe};
use hermes_wasm::Plugin;

/// The slot holds a stage's open sandbox, so that it is closed even if a stop drops the step that
/// has opened it.
#[derive(Default)]
pub struct SandboxSlot(Mutex<Option<Sandbox>>);

impl SandboxSlot {
    pub fn has_used_git(&self) -> bool {
        self.0.lock().as_ref().is_some_and(Sandbox::has_used_git)
    }

    /// Only after this does the repository have the run's commits.
    pub async fn close(&self) {
        let open = self.0.lock().take();
        if let Some(sandbox) = open {
            sandbox.close().await;
        }
    }
}

/// Only the operator decides: by the task's flag, else for its pattern, else for all.
fn is_wanted(stage: &StageRun<'_>, plugin: &Plugin) -> bool {
    stage.state.task.sandbox.unwrap_or(stage.config.sandboxes(&plugin.name))
}

/// Starts the sandbox's trial, so that it runs while the task is routed and planned.
pub fn try_early(stage: &StageRun<'_>) {
    if stage.state.task.sandbox.unwrap_or(stage.config.sandbox) {
        tokio::spawn(probe(stage.worker.sandbox_helper.clone()));
    }
}

/// Refuses a task that cannot have its sandbox, before anything is made for it.
pub async fn require(stage: &StageRun<'_>, plugin: &Plugin, runner: &str) -> Result<(), NoStart> {
    if !is_wanted(stage, plugin) {
        return Ok(());
    }
    if stage.worker.runners.native.contains_key(runner) {
        let cause = format!(
            "The runner {runner} starts its own processes, so the sandbox cannot hold them. Use a \
             built-in runner, or set the task's `sandbox` to `Some(false)`, or set \
             sandbox = false in config.toml."
        );
        return Err(NoStart::because(ReasonCode::NoSandbox, cause));
    }
    probe(stage.worker.sandbox_helper.clone()).await.map_err(|why| refusal(stage, plugin, &why))
}

/// Returns the launcher for the stage's processes, which is the sandbox's if one is wanted.
/// `continues` names the task whose sessions the agent gets.
pub async fn enter(
    stage: &StageRun<'_>,
    plugin: &Plugin,
    site: &Site,
    skill_folder: Option<PathBuf>,
    continues: Option<String>,
) -> Result<Launcher, NoStart> {
    if !is_wanted(stage, plugin) {
        return Ok(stage.launcher.clone());
    }
    let mut access = stage.config.sandbox_access.with_hosts(&plugin.grant().hosts);
    access.read.extend(skill_folder);
    // What a dead host's sandbox has committed here is its task's, and must be recorded as that.
    _ = stage.worker.tasks.settle_lapsed().await;
    let task = &stage.state.task;
    let policy = Policy {
        helper: stage.worker.sandbox_helper.clone(),
        host_home: stage.worker.config.home.root().into(),
        dir: site.dir.clone(),
        reach: site.reach.clone(),
        checkout: if site.worktree.is_some() { Checkout::Worktree } else { Checkout::Users },
        project: top_of(&task.dir).unwrap_or(&task.dir).into(),
        added_pattern: plugin.is_added().then(|| plugin.name.clone()),
        task_id: stage.state.id.clone(),
        continues,
        access,
        hidden_variables: stage.launcher.hidden_variables.clone(),
        overseer: Arc::new(stage.operator.clone()),
    };
    let sandbox = Sandbox::open(policy).await.map_err(|why| {
        // The sandbox cannot protect git data behind a link, and a worktree has none.
        match top_of(&site.dir).is_some_and(|top| top.join(".git").is_symlink()) {
            true => Reason::new(ReasonCode::NoSandbox, why).with(Remedy::UseWorktree).into(),
            false => refusal(stage, plugin, &why),
        }
    })?;
    *stage.sandbox.0.lock() = Some(sandbox.clone());
    Ok(Launcher { sandbox: Some(sandbox), ..stage.launcher.clone() })
}

/// Has the host read the folder through the sandbox for as long as an agent may work in it.
pub fn fence(launcher: &Launcher, snapshots: Option<&TaskSnapshots>) -> Result<(), NoStart> {
    let Some((sandbox, snapshots)) = launcher.sandbox.as_ref().zip(snapshots) else {
        return Ok(());
    };
    snapshots.read_through(&sandbox.confined_git(snapshots.vault_path())).map_err(|error| {
        let cause =
            format!("No agent was started, because the folder cannot be recorded: {error:#}.");
        NoStart::because(ReasonCode::NoSnapshot, cause)
    })
}

fn refusal(stage: &StageRun<'_>, plugin: &Plugin, why: &str) -> NoStart {
    let way_out = match stage.state.task.sandbox {
        Some(_) => Remedy::LeaveSandbox { setting: None },
        None => {
            let own_table = stage.config.has_own_sandbox_key(&plugin.name).then_some(&*plugin.name);
            way_out_of_sandbox(&stage.worker.config.home, own_table)
        }
    };
    Reason::new(ReasonCode::NoSandbox, why).with(way_out).into()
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
            News::Stranded(detail) => {
                self.recorder.show(Progress::Warning(&detail));
                self.recorder.report(RunStep::Found(Findings::warning(WarningKind::Lost, detail)));
            }
            other => self.recorder.show(Progress::Note(&other.to_string())),
        }
    }
}

/// Many clients show nothing of a proxy's refusal but its number.
pub const ABOUT_THE_SANDBOX: &str = "\n\nYou work in a sandbox. Only the task's folder, the rest of \
    its repository and /tmp are writable, and the network is an HTTP proxy. A 403 from that proxy means that the host is not \
    allowed: the operator can add it to more-hosts under [sandbox-access] in config.toml, where \
    `read` and `env` also share files and variables. If that stops you, say which is needed. You \
    can commit to the current branch or a new one, but you cannot push.";
