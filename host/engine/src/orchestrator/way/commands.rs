//! Settles which set-up and which check a task has, and runs them before its agent starts.

use std::path::Path;

use super::site::Site;
use super::{NoStart, StageRun};
use crate::orchestrator::drive::{Checker, FirstCheck, KeptResults, Verify, telling_variables};
use hermes_config::PROJECT_FILE;
use hermes_core::checkpoint::{CheckFailure, FinishNotes};
use hermes_core::event::Progress;
use hermes_core::reason::ReasonCode;
use hermes_git::{TaskSnapshots, top_of};
use hermes_sandbox::launch::Launcher;
use hermes_util::text::{one_line, shell_path, short_digest};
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
        let limit = task.verify_timeout.unwrap_or(stage.config.verify_timeout);
        let command = |purpose, command: &String, dir: &Path| {
            Verify::new(purpose, command, dir, limit, launcher)
        };
        let operators = task.verify.as_ref().or(plugin.config.verify.as_ref());
        // The report belongs to the repository's check, where there is one.
        let check = |line: &String, dir: &Path| {
            let is_its_writer = site.project.verify.as_ref().is_none_or(|own| own == line);
            let report = site.project.report.clone().filter(|_| is_its_writer);
            Verify { report, ..command("check", line, dir) }
        };
        let operators = operators.map(|line| check(line, &site.dir));
        // The repository's commands run where its file lies, unless the sandbox hides that.
        let dir = if is_sandboxed { &site.reach } else { &site.root };
        let setup = site.project.setup.as_ref().map(|setup| command("set-up", setup, dir));
        let projects = site.project.verify.as_ref().filter(|_| operators.is_none());
        let projects = projects.map(|line| check(line, dir));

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

    /// Returns what the agent should know of a check that has failed before its start. The operator's
    /// own check is meant to fail until the task is done.
    pub fn news_of_first_check(&self, notes: &FinishNotes) -> String {
        let failure = notes.failed_before.as_ref().filter(|_| self.is_projects_check);
        let Some(failure) = failure else { return String::new() };
        let has_report = self.check.as_ref().is_some_and(|check| check.report.is_some());
        let scope =
            if has_report { " Mend only the failures that belong to your task." } else { "" };
        format!(
            "\n\nSupervisor: before you started, {} already.{scope} Its output ends:\n{}",
            failure.reason, failure.output
        )
    }

    /// Runs the repository's set-up, unless an earlier run has done that here.
    pub async fn set_up(&self, stage: &StageRun<'_>, site: &Site) -> Result<(), NoStart> {
        let is_first_run = stage.state.task.continuation.is_none() && !stage.is_resuming();
        let Some(setup) = self.setup.as_ref().filter(|_| is_first_run || site.has_moved) else {
            return Ok(());
        };
        stage.recorder.show(Progress::Note(&format!("setting up: {}", setup.command)));
        let run = setup.check().await;
        let Some(CheckFailure { reason, output, .. }) = run.failure else { return Ok(()) };
        let cure = match run.hints.is_empty() {
            true => format!("Mend `setup` in {PROJECT_FILE}."),
            false => run.hints.join(" "),
        };
        let cause =
            format!("No agent was started, because {reason}. {cure} Its output ends:\n{output}");
        Err(NoStart::because(ReasonCode::SetupFailed, cause))
    }

    /// Keeps a worktree's check from testing the user's own checkout.
    pub fn keep_to_worktree(
        &mut self,
        stage: &StageRun<'_>,
        site: &Site,
        scratch: &Path,
    ) -> Result<(), NoStart> {
        let task = &stage.state.task;
        let origin = top_of(&task.dir).filter(|_| site.worktree.is_some() && task.repo.is_none());
        // The sandbox hides that checkout.
        let check = self.check.as_mut().filter(|check| check.launcher.sandbox.is_none());
        let Some((check, origin)) = check.zip(origin) else { return Ok(()) };
        check.leave(origin, &site.root, scratch).map_err(|error| {
            let cause = format!("Cannot write to {}: {error}.", scratch.display());
            NoStart::because(ReasonCode::NoWorkplace, cause)
        })
    }

    pub fn checker(
        &self,
        stage: &StageRun<'_>,
        site: &Site,
        snapshots: Option<TaskSnapshots>,
        scratch: &Path,
    ) -> Option<Checker> {
        let verify = self.check.clone()?;
        let Verify { shown_command, report, limit, dir, launcher, .. } = &verify;
        let access = launcher.sandbox.as_ref().map(|_| &stage.config.sandbox_access);
        let setup = self.setup.as_ref().map(|it| &it.command);
        let (project, dir) = (&stage.state.task.dir, dir.strip_prefix(&site.root).ok());
        let conditions =
            (shown_command, report, limit, setup, project, dir, access, telling_variables());
        Some(Checker {
            conditions: short_digest(&format!("{conditions:?}")),
            is_projects: self.is_projects_check,
            kept: KeptResults::new(&stage.worker.config.home),
            scratch: scratch.into(),
            recorder: stage.recorder.clone(),
            verify,
            snapshots,
        })
    }
}

/// Runs the check before any agent has worked. If it fails, the user hears of it at once.
pub async fn check_first(
    stage: &StageRun<'_>,
    site: &Site,
    checker: &Checker,
    notes: &mut FinishNotes,
) -> Result<(), NoStart> {
    let is_fresh_worktree = site.worktree.is_some() && stage.state.task.continuation.is_none();
    let FirstCheck { run, key } =
        checker.check_first(is_fresh_worktree).await.map_err(|error| {
            let cause =
                format!("No agent was started, because the folder cannot be recorded: {error:#}.");
            NoStart::because(ReasonCode::NoSnapshot, cause)
        })?;
    (notes.first_check, notes.failed_before) = (key, run.failure);
    let Some(failure) = &notes.failed_before else { return Ok(()) };
    let tests: Vec<_> = run.report.iter().flat_map(|report| report.failures()).collect();
    let outlook = match tests.len() {
        0 => "The task completes only if it makes the check pass".into(),
        count => format!("{count} of its tests fail: {}", one_line(&tests.join(", "), 300)),
    };
    let news = format!("before the task has started, {}. {outlook}", failure.reason);
    // The operator's own check is often meant to fail until the task is done.
    stage.recorder.show(match checker.is_projects {
        true => Progress::Warning(&news),
        false => Progress::Note(&news),
    });
    run.hints.iter().for_each(|hint| stage.recorder.show(Progress::Warning(hint)));
    Ok(())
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
