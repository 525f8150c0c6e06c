//! This module holds what a stage has once it is open, for its run and its conclusion.

use std::sync::Arc;

use tempfile::TempDir;

use super::commands::Commands;
use super::site::Site;
use super::{StageRun, sandbox};
use crate::orchestrator::drive::{Checker, Circumstances, Evidence, Tracker, Verify};
use crate::orchestrator::folder_view::FolderView;
use crate::orchestrator::plan::{Prepared, ServedTools};
use crate::tasks::HookTrial;
use hermes_agents::{RunSpec, Runner};
use hermes_core::checkpoint::Checkpoint;
use hermes_core::pattern::Brief;
use hermes_core::plan::CheckMode;
use hermes_gate::Gate;
use hermes_git::{Moment, TaskSnapshots};
use hermes_sandbox::launch::Launcher;
use hermes_wasm::Plugin;

pub struct Opened {
    pub plugin: Plugin,
    pub brief: Brief,
    pub view: Option<FolderView>,
    pub prepared: Prepared,
    pub served: ServedTools,
    /// These skills have joined the run.
    pub skills: Vec<String>,
    pub runner: Arc<dyn Runner>,
    /// The first session is started with this.
    pub spec: RunSpec,
    /// This is all that a fresh session has to be told.
    pub opening: String,
    pub site: Site,
    pub commands: Commands,
    pub checker: Option<Checker>,
    pub hooks: Option<HookTrial>,
    /// These are the snapshots of the tasks that this one continues, oldest first.
    pub earlier: Vec<TaskSnapshots>,
    pub gate: Arc<Gate>,
    pub snapshots: Option<TaskSnapshots>,
    /// The stage starts from this snapshot.
    pub start: Moment,
    pub tracker: Tracker,
    /// The task has come this far when the agent starts.
    pub checkpoint: Checkpoint,
    /// The scratch folder is removed when this is dropped.
    pub _scratch: TempDir,
}

impl Opened {
    /// Returns what a finish is held against, with the check started by `launcher`.
    pub fn evidence(
        &self,
        stage: &StageRun<'_>,
        checkpoint: &Checkpoint,
        launcher: &Launcher,
    ) -> Evidence {
        let plan = &self.prepared.plan;
        Evidence {
            checker: self.checker(launcher).filter(|_| plan.check_mode() != CheckMode::None),
            snapshots: self.snapshots.clone(),
            tracker: self.tracker.clone(),
            start: self.start,
            expects_changes: plan.expects_changes(),
            check_mode: plan.check_mode(),
            // The plan has been validated.
            schema: plan.result_schema().ok().flatten().map(Arc::new),
            last_words: Default::default(),
            hooks: self.hooks.clone(),
            sandbox: launcher.sandbox.clone(),
            circumstances: Circumstances {
                task_text: stage.state.task.text.clone(),
                test_globs: self.site.project.tests.clone(),
                earlier: self.earlier.clone(),
                upstreams: checkpoint
                    .branch_start
                    .iter()
                    .flat_map(|it| [&it.base, &it.on_remote])
                    .flatten()
                    .cloned()
                    .collect(),
            },
            notes: checkpoint.finish.clone().into(),
        }
    }

    pub fn checker(&self, launcher: &Launcher) -> Option<Checker> {
        Some(Checker { verify: self.check(launcher)?, ..self.checker.clone()? })
    }

    pub fn check(&self, launcher: &Launcher) -> Option<Verify> {
        Some(Verify { launcher: launcher.clone(), ..self.commands.check.clone()? })
    }

    /// Returns a launcher for more work after the sandbox was closed, unless it cannot be opened.
    pub async fn reopen_sandbox(&self, stage: &StageRun<'_>) -> Option<Launcher> {
        let entered =
            sandbox::enter(stage, &self.plugin, &self.site, self.spec.skill_folder(), None);
        let launcher = entered.await.ok()?;
        sandbox::fence(&launcher, self.snapshots.as_ref()).ok().map(|()| launcher)
    }

    /// The commits that come out of a closing sandbox are the task's.
    pub async fn close_sandbox(&self, stage: &StageRun<'_>) {
        match stage.sandbox.has_used_git() {
            true => self.tracker.while_changing(Vec::new(), stage.sandbox.close()).await,
            false => stage.sandbox.close().await,
        }
    }
}
