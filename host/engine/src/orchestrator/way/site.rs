//! Prepares the place where the agent will work: its worktree and its first snapshot.

use std::path::{Path, PathBuf};

use super::{NoStart, StageRun};
use crate::tasks::Resumed;
use hermes_config::{PROJECT_FILE, ProjectConfig};
use hermes_core::changes::{Findings, WarningKind};
use hermes_core::event::Progress;
use hermes_core::landing::Foundation;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::state::{RunStep, TaskState};
use hermes_core::task::Task;
use hermes_gate::real_path;
use hermes_git::{
    CheckoutRequest, History, Mirror, Place, Repository, Snapshots, TaskSnapshots, Worktree,
    check_git, off_thread, reach_of, top_of,
};
use hermes_store::overlap;
use hermes_util::blocking::blocking;
use hermes_util::error::Error;
use hermes_util::text::short_id;

pub struct Site {
    /// The root is the top of the repository or of the worktree, or else the task's folder.
    pub root: PathBuf,
    pub dir: PathBuf,
    /// The task may change all of this folder. It is the root, unless git has no say over `dir`.
    pub reach: PathBuf,
    pub worktree: Option<Worktree>,
    pub project: ProjectConfig,
    /// A worktree has this branch.
    pub branch: Option<String>,
    /// The worktree is new on this host, or at another commit, so its set-up may be out of date.
    pub has_moved: bool,
    /// A follow-up has found this of its branch and its base.
    pub resumed: Option<Resumed>,
    /// A new worktree has started from this work of other tasks.
    pub foundation: Option<Foundation>,
    /// The task works in place, where this task before it has worked.
    pub shares_folder_with: Option<String>,
}

impl Site {
    /// Returns the folder that stands for the task's own. A mirror has no files, so a task by URL
    /// has only its checkout.
    pub fn origin<'a>(&'a self, task: &'a Task) -> &'a PathBuf {
        if task.repo.is_some() { &self.dir } else { &task.dir }
    }
}

pub async fn make(stage: &StageRun<'_>) -> Result<Site, NoStart> {
    if stage.config.snapshots.max_files > 0 || stage.state.task.worktree {
        let refusal = |error| {
            NoStart::because(ReasonCode::NoWorkplace, format!("No agent was started: {error}."))
        };
        check_git().await.map_err(refusal)?;
    }
    let dir = &stage.state.task.dir;
    let own_root = top_of(dir).filter(|_| stage.state.task.repo.is_none()).unwrap_or(dir);
    // The project's settings come from the user's own checkout, as it was before the task's
    // first agent.
    let project = match &stage.state.run.project {
        Some(text) => ProjectConfig::parse(text.clone().into(), PROJECT_FILE.as_ref()),
        None => ProjectConfig::load(own_root),
    };
    let project =
        project.map_err(|error| NoStart::because(ReasonCode::NoWorkplace, error.to_string()))?;
    let earlier = earlier_tasks(stage).await?;
    if !stage.state.task.worktree {
        let shares_folder_with = earlier_in_place(&earlier, dir)?;
        let (own, home) = (dir.clone(), stage.worker.config.home.clone());
        let reach = blocking(move || Ok(reach_of(&own, home.root()))).await?;
        let (root, dir) = (own_root.into(), dir.clone());
        return Ok(Site {
            root,
            dir,
            reach,
            worktree: None,
            project,
            branch: None,
            has_moved: false,
            resumed: None,
            foundation: None,
            shares_folder_with,
        });
    }
    let cannot = |error: anyhow::Error| {
        let cause = format!("Cannot give the task its worktree: {error:#}.");
        NoStart::because(ReasonCode::NoWorkplace, cause)
    };
    let has_had_one = stage.is_resuming() || stage.state.task.continuation.is_some();
    let placement = &stage.worker.tasks.placement;
    let has_moved =
        has_had_one && placement.take_over(stage.state.clone()).await.map_err(Error::from)?;
    let foundation = Box::pin(stage.worker.tasks.foundation(&stage.state.task, earlier)).await;
    let mut foundation = foundation.map_err(|error| cannot_follow(&format!("{error:#}")))?;
    let (worktree, branch, resumed) =
        worktree(stage, &project, &mut foundation).await.map_err(cannot)?;
    let has_moved = has_moved || resumed.as_ref().is_some_and(|it| it.has_moved);
    stage.recorder.report(RunStep::Worktree {
        root: worktree.root.to_string_lossy().into(),
        branch: branch.clone(),
    });
    let own = worktree.clone();
    let project = match mirror(stage) {
        Some(mirror) => off_thread(move || mirror.project(&own)).await.map_err(cannot)?,
        None => project,
    };
    let (root, dir) = (worktree.root.clone(), worktree.twin_of(dir).map_err(cannot)?);
    Ok(Site {
        reach: root.clone(),
        root,
        dir,
        worktree: Some(worktree),
        project,
        branch: Some(branch),
        has_moved,
        resumed,
        foundation,
        shares_folder_with: None,
    })
}

/// Returns the tasks that this one is to start from. A run that has begun needs them no longer.
pub async fn earlier_tasks(stage: &StageRun<'_>) -> Result<Vec<TaskState>, NoStart> {
    if stage.state.record.has_spawned {
        return Ok(Vec::new());
    }
    stage.worker.tasks.earlier_tasks(&stage.state.task).await?.map_err(|why| cannot_follow(&why))
}

/// Returns the earlier task that lands with one which works in place.
fn earlier_in_place(earlier: &[TaskState], dir: &Path) -> Result<Option<String>, NoStart> {
    let near: Vec<_> = earlier.iter().filter(|state| overlap(&state.task.dir, dir)).collect();
    if let Some(state) = near.iter().find(|state| state.task.worktree) {
        let id = short_id(&state.id);
        return Err(cannot_follow(&format!(
            "the change of task {id} is in a worktree, and this task works in place"
        )));
    }
    if near.len() > 1 && top_of(dir).is_some() {
        return Err(cannot_follow(
            "only a task in a worktree can start from the changes of several",
        ));
    }
    Ok(near.last().map(|state| state.id.clone()))
}

fn cannot_follow(why: &str) -> NoStart {
    let cause = format!(
        "No agent was started, because {why}. To run it after another task, `retry` it with --after."
    );
    NoStart::because(ReasonCode::EarlierTaskFailed, cause)
}

/// Returns the task's worktree and its branch, and what a follow-up has found there. A foundation that
/// has been merged by now is dropped.
async fn worktree(
    stage: &StageRun<'_>,
    project: &ProjectConfig,
    foundation: &mut Option<Foundation>,
) -> anyhow::Result<(Worktree, String, Option<Resumed>)> {
    let (task, record) = (&stage.state.task, &stage.state.record);
    if let Some(own) =
        record.worktree.clone().filter(|_| stage.is_resuming()).and_then(Worktree::at)
    {
        return Ok((own, record.branch.clone().unwrap_or_else(|| stage.new_branch()), None));
    }
    let inherited = task
        .continuation
        .as_ref()
        .and_then(|it| Some((&it.task_id, Worktree::at(it.worktree.clone()?)?)));
    let Some((earlier, worktree)) = inherited else {
        let worktree =
            Worktree::for_task(&stage.worker.config.home, &stage.config, &stage.state.id)?;
        let start = start_of(stage, &worktree).await?;
        if let Some(tip) = foundation.as_ref().map(|foundation| foundation.tip.clone()) {
            let (dir, base) = (task.dir.clone(), start.clone());
            let look = move || Ok(History::of(&Repository::find(&dir)?).has_merged(&base, &tip));
            let is_merged = off_thread(look).await?;
            foundation.take_if(|_| is_merged);
        }
        let start = foundation.as_ref().map_or(start, |foundation| foundation.tip.clone());
        let dir = task.dir.clone();
        if off_thread(move || Repository::find(&dir)?.has_uncommitted_edits()).await? {
            let note = format!(
                "the worktree starts at {}; your uncommitted edits are left behind",
                short_id(&start)
            );
            stage.recorder.show(Progress::Note(&note));
        }
        create(stage, &worktree, project, start, Some(stage.new_branch())).await?;
        return Ok((worktree, stage.new_branch(), None));
    };
    if mirror(stage).is_some() && !worktree.root.exists() {
        start_of(stage, &worktree).await?;
    }
    let resuming = stage.worker.tasks.resume_branch(earlier, &worktree, stage.new_branch());
    let resumed = Box::pin(resuming).await?;
    resumed.warnings.iter().for_each(|warning| stage.recorder.show(Progress::Warning(warning)));
    if let Some(start) = resumed.rebuild_at.clone() {
        stage
            .recorder
            .show(Progress::Note(&format!("making the worktree again, at {}", short_id(&start))));
        create(stage, &worktree, project, start, resumed.branch.clone()).await?;
    }
    let (own, dir) = (worktree.clone(), task.dir.clone());
    let found = off_thread(move || Ok(own.find_branch(&Repository::find(&dir)?)));
    let branch = match resumed.branch.clone() {
        Some(branch) => branch,
        None => found.await?.unwrap_or_else(|| stage.new_branch()),
    };
    Ok((worktree, branch, Some(resumed)))
}

async fn create(
    stage: &StageRun<'_>,
    worktree: &Worktree,
    project: &ProjectConfig,
    start: String,
    branch: Option<String>,
) -> anyhow::Result<()> {
    let (dir, copy, is_trusted) =
        (stage.state.task.dir.clone(), project.copy.clone(), stage.is_trusted());
    let is_follow_up = stage.state.task.continuation.is_some();
    let request = off_thread(move || {
        let repository = Repository::find(&dir)?;
        // The user may have checked a landed branch out.
        let is_taken =
            |name: &String| is_follow_up && repository.is_checked_out(name).unwrap_or(true);
        let branch = branch.filter(|name| !is_taken(name));
        Ok(CheckoutRequest { repository, start, branch, copy, is_trusted })
    });
    for remark in
        worktree.create(&stage.worker.config.home, &stage.launcher, request.await?).await?
    {
        stage.recorder.show(Progress::Warning(&remark));
    }
    Ok(())
}

fn mirror(stage: &StageRun<'_>) -> Option<Mirror> {
    let task = &stage.state.task;
    Some(Mirror::new(&stage.config, task.repo.as_ref()?, task.dir.clone()))
}

async fn start_of(stage: &StageRun<'_>, worktree: &Worktree) -> anyhow::Result<String> {
    let task = &stage.state.task;
    let Some(mirror) = mirror(stage) else {
        // A task that release 1.0.0 queued has no start of its own.
        return Ok(task.start.clone().unwrap_or_else(|| "HEAD".into()));
    };
    stage.recorder.show(Progress::Note(&format!("fetching {}", mirror.url)));
    let start = mirror.fetch(&stage.worker.config.home, task.base.as_deref(), worktree).await;
    start.map_err(|error| {
        error.context(format!("cannot get {} with this machine's git login", mirror.url))
    })
}

/// Without snapshots the run goes on with a warning, unless `strict` would have to judge its change.
pub async fn first_snapshot(
    stage: &StageRun<'_>,
    site: &Site,
    is_judged: bool,
) -> Result<Option<TaskSnapshots>, NoStart> {
    let (home, limits, id) =
        (&stage.worker.config.home, stage.config.snapshots, stage.state.id.clone());
    let (store, is_resuming) = (Snapshots::new(home), stage.is_resuming());
    let worktrees = Worktree::parent_folder(home, &stage.config);
    let mut place = Place {
        project: stage.state.task.dir.clone(),
        dir: site.reach.clone(),
        is_worktree: site.worktree.is_some(),
        earlier: stage.state.task.continuation.as_ref().map(|it| it.task_id.clone()),
        hidden: vec![home.root().into(), real_path(&worktrees)],
    };
    // The report is no part of the change, even if the agent has run the check itself.
    place.hidden.extend(site.project.report.as_ref().map(|path| site.root.join(path)));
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
        Err(error) if is_judged && stage.is_strict() && limits.max_files > 0 => {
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
            stage.recorder.show(Progress::Warning(&detail));
            stage
                .recorder
                .report(RunStep::Found(Findings::warning(WarningKind::NoSnapshot, detail)));
            Ok(None)
        }
    }
}

/// Returns the snapshots of the tasks that land with this one, oldest first.
pub async fn earlier_snapshots(stage: &StageRun<'_>, site: &Site) -> Vec<TaskSnapshots> {
    let (all, mut found) = (Snapshots::new(&stage.worker.config.home), Vec::new());
    let mut next = stage.state.lands_after().map(String::from);
    next.take_if(|_| site.resumed.as_ref().is_some_and(|it| it.start.is_afresh));
    while let Some(id) = next
        && let Ok(Some(state)) = stage.worker.store.task(&id).await
    {
        found.extend(all.of(&id).filter(|_| !state.record.is_undone));
        next = state.lands_after().map(String::from);
    }
    found.reverse();
    found
}
