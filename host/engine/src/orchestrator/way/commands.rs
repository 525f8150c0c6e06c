//! Settles which set-up and which check a task has, and runs them before its agent starts.

use std::path::Path;

use super::site::Site;
use super::{NoStart, StageRun};
use crate::orchestrator::drive::{Ran, Verify};
use hermes_config::PROJECT_FILE;
use hermes_core::checkpoint::CheckFailure;
use hermes_core::event::Progress;
use hermes_core::reason::ReasonCode;
use hermes_git::top_of;
use hermes_sandbox::launch::Launcher;
use hermes_util::text::shell_path;
use hermes_wasm::Plugin;

pub struct Commands {
    setup: Option<Verify>,
    pub check: Option<Verify>,
    /// The check comes from the repository's file, and not from the operator.
    pub is_projects_check: bool,
    /// If the repository has a check that does not run, this says why.
    pub skipped_check: Option<String>,
}

impl Commands {
    pub fn of(stage: &StageRun<'_>, site: &Site, plugin: &Plugin, launcher: &Launcher) -> Self {
        let (task, is_sandboxed) = (&stage.state.task, launcher.sandbox.is_some());
        let command = |purpose, command: &String, dir: &Path| Verify {
            purpose,
            command: command.clone(),
            dir: dir.into(),
            limit: task.verify_timeout.unwrap_or(stage.config.verify_timeout),
            launcher: launcher.clone(),
            variables: Vec::new(),
        };
        let operators = task.verify.as_ref().or(plugin.config.verify.as_ref());
        let operators = operators.map(|check| command("check", check, &site.dir));
        // The repository's commands run where its file lies. In the sandbox, though, nothing above
        // the task's folder can be written.
        let dir = if is_sandboxed { &site.dir } else { &site.root };
        let setup = site.project.setup.as_ref().map(|setup| command("set-up", setup, dir));
        let projects = site.project.verify.as_ref().filter(|_| operators.is_none());
        let projects = projects.map(|check| command("check", check, dir));

        if is_sandboxed || stage.is_trusted() || (setup.is_none() && projects.is_none()) {
            let is_projects_check = projects.is_some();
            return Self {
                setup,
                check: operators.or(projects),
                is_projects_check,
                skipped_check: None,
            };
        }
        let why = why_skipped(stage);
        if !stage.is_resuming() {
            stage.recorder.show(Progress::Note(&why));
        }
        let skipped_check = projects.map(|_| why);
        Self { setup: None, check: operators, is_projects_check: false, skipped_check }
    }

    /// Runs the repository's set-up, unless an earlier run has done that here.
    pub async fn set_up(&self, stage: &StageRun<'_>, site: &Site) -> Result<(), NoStart> {
        let is_first_run = stage.state.task.continuation.is_none() && !stage.is_resuming();
        let Some(setup) = self.setup.as_ref().filter(|_| is_first_run || site.has_moved) else {
            return Ok(());
        };
        stage.recorder.show(Progress::Note(&format!("setting up: {}", setup.command)));
        let Ran::Failed(CheckFailure { reason, output, .. }) = setup.run().await else {
            return Ok(());
        };
        let cause = format!(
            "No agent was started, because {reason}. Mend `setup` in {PROJECT_FILE}. Its output \
             ends:\n{output}"
        );
        Err(NoStart::because(ReasonCode::SetupFailed, cause))
    }

    /// Runs the repository's check before any agent has worked. Returns how it failed, if it did.
    pub async fn first_check(&self, stage: &StageRun<'_>) -> Option<CheckFailure> {
        let check =
            self.check.as_ref().filter(|_| self.is_projects_check && !stage.is_resuming())?;
        let note = format!("checking before the agent starts: {}", check.command);
        stage.recorder.show(Progress::Note(&note));
        match check.run().await {
            Ran::Passed => None,
            Ran::Failed(failure) => Some(failure),
        }
    }
}

fn why_skipped(stage: &StageRun<'_>) -> String {
    let task = &stage.state.task;
    let root = shell_path(top_of(&task.dir).unwrap_or(&task.dir));
    let for_good = match task.repo {
        Some(_) => String::new(),
        None => format!(", or add {root} to trusted-folders in config.toml"),
    };
    format!(
        "the commands in {PROJECT_FILE} are skipped, because the folder is not trusted. To allow \
         them, pass --sandbox or --trust-folder{for_good}"
    )
}
