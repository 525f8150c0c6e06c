//! Prepares the place where the agent will work: its worktree, its set-up and its first snapshot.

use std::path::{Path, PathBuf};

use super::{Attempt, NoStart};
use crate::orchestrator::drive::{Ran, Verify};
use hermes_agents::RunSpec;
use hermes_config::{PROJECT_FILE, ProjectConfig};
use hermes_core::changes::{Findings, WarningKind};
use hermes_core::checkpoint::CheckFailure;
use hermes_core::event::Progress;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::state::Step;
use hermes_gate::real_path;
use hermes_git::{
    CheckoutRequest, Mirror, Moment, Place, Repository, Snapshots, TaskSnapshots, Worktree,
    check_git, off_thread, top_of,
};
use hermes_util::error::Error;
use hermes_util::text::{shell_path, short_id};
use hermes_wasm::Plugin;

pub struct Site {
    /// The root is the top of the repository or of the worktree, or else the task's folder.
    pub root: PathBuf,
    pub dir: PathBuf,
    pub worktree: Option<Worktree>,
    pub project: ProjectConfig,
    pub snapshots: Option<TaskSnapshots>,
    /// If the repository has a check that does not run, this says why.
    pub skipped_check: Option<String>,
    /// The worktree has come from another host, without what its set-up made.
    has_moved: bool,
}

impl Attempt<'_> {
    pub(super) async fn open_site(&self) -> Result<Site, NoStart> {
        if self.config.snapshots.max_files > 0 || self.state.task.worktree {
            let refusal = |error| {
                NoStart::because(ReasonCode::NoWorkplace, format!("No agent was started: {error}."))
            };
            check_git().await.map_err(refusal)?;
        }
        let dir = &self.state.task.dir;
        let own_root = top_of(dir).filter(|_| self.state.task.repo.is_none()).unwrap_or(dir);
        // The project's settings come from the user's own checkout, as it was before the task's
        // first agent.
        let project = match &self.state.run.project {
            Some(text) => ProjectConfig::parse(text.clone().into(), PROJECT_FILE.as_ref()),
            None => ProjectConfig::load(own_root),
        };
        let project = project
            .map_err(|error| NoStart::because(ReasonCode::NoWorkplace, error.to_string()))?;
        let mut site = Site {
            root: own_root.into(),
            dir: dir.clone(),
            worktree: None,
            project,
            snapshots: None,
            skipped_check: None,
            has_moved: false,
        };
        if self.state.task.worktree {
            let cannot = |error: anyhow::Error| {
                NoStart::because(
                    ReasonCode::NoWorkplace,
                    format!("Cannot give the task its worktree: {error:#}."),
                )
            };
            if self.is_resuming() || self.state.task.continuation.is_some() {
                let moved =
                    Box::pin(self.services.tasks.placement.take_over(self.state.clone())).await;
                site.has_moved = moved.map_err(Error::from)?;
            }
            let worktree = self.worktree(&site.project).await.map_err(cannot)?;
            if let Some(mirror) = self.mirror() {
                let own = worktree.clone();
                site.project = off_thread(move || mirror.project(&own)).await.map_err(cannot)?;
            }
            (site.dir, site.root) = (worktree.twin_of(dir).map_err(cannot)?, worktree.root.clone());
            site.worktree = Some(worktree);
        }
        Ok(site)
    }

    async fn worktree(&self, project: &ProjectConfig) -> anyhow::Result<Worktree> {
        let (task, home) = (&self.state.task, &self.services.home);
        let inherited = task.continuation.as_ref().and_then(|it| it.worktree.clone());
        let own = self.state.record.worktree.clone().filter(|_| self.is_resuming());
        let earlier = own.or(inherited).and_then(Worktree::at);
        let worktree = match earlier.clone() {
            Some(worktree) => worktree,
            None => Worktree::for_task(home, &self.config, &self.state.id)?,
        };
        if earlier.is_none() {
            let start = self.start_of(&worktree).await?;
            let dir = task.dir.clone();
            let (repository, is_dirty) = off_thread(move || {
                let repository = Repository::find(&dir)?;
                let is_dirty = repository.has_uncommitted_edits()?;
                Ok((repository, is_dirty))
            })
            .await?;
            if is_dirty {
                let note = format!(
                    "the worktree starts at {}; your uncommitted edits are left behind",
                    short_id(&start)
                );
                self.recorder.show(Progress::Note(&note));
            }
            let request = CheckoutRequest {
                repository,
                start,
                copy: project.copy.clone(),
                is_trusted: self.is_trusted(),
            };
            for remark in worktree.create(home, &self.launcher, request).await? {
                self.recorder.show(Progress::Warning(&remark));
            }
        }
        let (root, branch) = (worktree.root.to_string_lossy().into(), worktree.branch());
        self.recorder.report(Step::Worktree { root, branch });
        Ok(worktree)
    }

    fn mirror(&self) -> Option<Mirror> {
        Some(Mirror { url: self.state.task.repo.clone()?, dir: self.state.task.dir.clone() })
    }

    async fn start_of(&self, worktree: &Worktree) -> anyhow::Result<String> {
        let task = &self.state.task;
        let Some(mirror) = self.mirror() else {
            // A task that release 1.0.0 queued has no start of its own.
            return Ok(task.start.clone().unwrap_or_else(|| "HEAD".into()));
        };
        self.recorder.show(Progress::Note(&format!("fetching {}", mirror.url)));
        let start = mirror.fetch(&self.services.home, task.base.as_deref(), worktree).await;
        start.map_err(|error| {
            error.context(format!("cannot get {} with this machine's git login", mirror.url))
        })
    }

    fn is_trusted(&self) -> bool {
        self.config.trusts_task(&self.state.task)
    }

    /// Runs the repository's set-up, and its check once. Returns how that check failed, if it did.
    pub(super) async fn set_up(
        &self,
        site: &mut Site,
        plugin: &Plugin,
        spec: &RunSpec,
        needs_first_check: bool,
    ) -> Result<Option<CheckFailure>, NoStart> {
        let (task, project) = (&self.state.task, &mut site.project);
        if task.verify.is_some() || plugin.config.verify.is_some() {
            project.verify = None;
        }
        if !self.is_trusted()
            && !spec.is_sandboxed()
            && (project.setup.is_some() || project.verify.is_some())
        {
            let root = shell_path(top_of(&task.dir).unwrap_or(&task.dir));
            let for_good = task
                .repo
                .is_none()
                .then(|| format!(", or add {root} to trusted-folders in config.toml"));
            let why = format!(
                "the commands in {PROJECT_FILE} are skipped, because the folder is not trusted. To allow \
                 them, pass --sandbox or --trust-folder{}",
                for_good.unwrap_or_default()
            );
            if !self.is_resuming() {
                self.recorder.show(Progress::Note(&why));
            }
            project.setup = None;
            site.skipped_check = project.verify.take().map(|_| why);
        }
        let root = self.commands_folder(site, spec);
        let is_fresh = site.has_moved || (task.continuation.is_none() && !self.is_resuming());
        if let Some(command) = site.project.setup.clone().filter(|_| is_fresh) {
            self.recorder.show(Progress::Note(&format!("setting up: {command}")));
            if let Ran::Failed(CheckFailure { reason, output, .. }) =
                self.command("set-up", command, &root, spec).run().await
            {
                return Err(NoStart::because(
                    ReasonCode::SetupFailed,
                    format!(
                        "No agent was started, because {reason}. Mend `setup` in {PROJECT_FILE}. Its output ends:\n{output}"
                    ),
                ));
            }
        }
        let is_due = needs_first_check && !self.is_resuming();
        let Some(command) = site.project.verify.clone().filter(|_| is_due) else {
            return Ok(None);
        };
        self.recorder.show(Progress::Note(&format!("checking before the agent starts: {command}")));
        Ok(match self.command("check", command, &root, spec).run().await {
            Ran::Passed => None,
            Ran::Failed(failure) => Some(failure),
        })
    }

    /// Returns the task's check. The operator's check runs in the task's folder, and the
    /// repository's own runs where its file lies.
    pub(super) fn check(&self, site: &Site, plugin: &Plugin, spec: &RunSpec) -> Option<Verify> {
        match self.state.task.verify.clone().or(plugin.config.verify.clone()) {
            Some(command) => Some(self.command("check", command, &site.dir, spec)),
            None => Some(self.command(
                "check",
                site.project.verify.clone()?,
                &self.commands_folder(site, spec),
                spec,
            )),
        }
    }

    /// In the sandbox, nothing above the task's folder can be written.
    fn commands_folder(&self, site: &Site, spec: &RunSpec) -> PathBuf {
        if spec.is_sandboxed() { &site.dir } else { &site.root }.clone()
    }

    fn command(
        &self,
        purpose: &'static str,
        command: String,
        dir: &Path,
        spec: &RunSpec,
    ) -> Verify {
        let limit = self.state.task.verify_timeout.unwrap_or(self.config.verify_timeout);
        let launcher = spec.launcher.clone();
        Verify { purpose, command, dir: dir.into(), limit, launcher, variables: Vec::new() }
    }

    /// Without snapshots the run goes on with a warning, unless `strict` would have to judge its change.
    pub(super) async fn first_snapshot(
        &self,
        site: &Site,
        is_judged: bool,
    ) -> Result<Option<TaskSnapshots>, NoStart> {
        let (home, limits, id) =
            (&self.services.home, self.config.snapshots, self.state.id.clone());
        let (store, is_resuming) = (Snapshots::new(home), self.is_resuming());
        let worktrees = Worktree::parent_folder(home, &self.config);
        let place = Place {
            project: self.state.task.dir.clone(),
            dir: if site.worktree.is_some() { &site.root } else { &site.dir }.clone(),
            is_worktree: site.worktree.is_some(),
            earlier: self.state.task.continuation.as_ref().map(|it| it.task_id.clone()),
            hidden: vec![home.root().into(), real_path(&worktrees)],
        };
        let take = move || match is_resuming {
            true => Ok(store.of(&id)),
            false => store.start(&id, &place, limits).map(Some),
        };
        let taken = match limits.max_files {
            0 => Err(anyhow::anyhow!("snapshots.max-files is 0")),
            _ => off_thread(take).await,
        };
        match taken {
            Ok(snapshots) => Ok(snapshots),
            Err(error) if is_judged && self.is_strict() && limits.max_files > 0 => {
                let cause = format!(
                    "No agent was started, because the folder cannot be recorded: {error:#}. Its change \
                     could be neither judged nor undone."
                );
                Err(Reason::new(ReasonCode::NoSnapshot, cause).with(Remedy::LeaveStrict).into())
            }
            Err(error) => {
                let detail = format!(
                    "the folder was not recorded, so this task has no diff and no undo: {error:#}"
                );
                self.recorder.show(Progress::Warning(&detail));
                self.recorder
                    .report(Step::Found(Findings::warning(WarningKind::NoSnapshot, detail)));
                Ok(None)
            }
        }
    }

    pub(super) fn is_strict(&self) -> bool {
        self.state.task.strict.unwrap_or(self.config.strict)
    }
}

/// Lists the changes so far, a file to a line, for a session that takes over.
pub async fn describe_changes(snapshots: TaskSnapshots) -> String {
    let changes = off_thread(move || snapshots.changes_until(Moment::Latest)).await;
    changes.map(|(changes, _)| changes.lines(100).join("\n")).unwrap_or_default()
}
