//! Takes one task from its claim to the last step under that claim. Each stage of a workflow goes
//! this way anew, from what is stored, so a restart between two stages is nothing special.

mod admission;
mod budget;
mod cleared;
mod conclusion;
mod landing_check;
mod routing;
mod sandboxing;
mod session;
mod site;
mod skill;
mod stages;
mod work;

use std::path::PathBuf;
use std::sync::Arc;

use self::cleared::Cleared;
use self::site::Site;
use super::control::Control;
use super::drive::Tracker;
use super::folder_view::FolderView;
use super::operator::Operator;
use super::plan::{Planner, Prepared};
use super::recorder::{NotTaken, Recorder};
use crate::delivery::Delivery;
use crate::routing::{Routing, may_withdraw};
use crate::tasks::KeptVersions;
use crate::tasks::Tasks;
use hermes_agents::{RunSpec, Runners, Session, scratch_folder};
use hermes_config::{Config, Home};
use hermes_core::approver::{Answer, Approver, BY_GRANT};
use hermes_core::event::Progress;
use hermes_core::pattern::Brief;
use hermes_core::plan::CheckMode;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::record::Spawned;
use hermes_core::state::{OpenQuestion, Rejection, Source, Spawn, Step, Subject, TaskState};
use hermes_core::task::{Ending, Status, Task};
use hermes_core::workflow::WorkflowMemory;
use hermes_git::{Moment, TaskSnapshots, Worktree};
use hermes_memory::FileMemory;
use hermes_sandbox::Sandbox;
use hermes_sandbox::launch::Launcher;
use hermes_store::Store;
use hermes_util::error::{Error, Result};
use hermes_wasm::Plugin;

/// Every attempt works with these services.
pub struct AttemptServices {
    pub home: Home,
    pub store: Arc<dyn Store>,
    pub tasks: Arc<Tasks>,
    pub memory: FileMemory,
    pub routing: Routing,
    pub planner: Planner,
    pub runners: Arc<Runners>,
    pub delivery: Arc<Delivery>,
    /// These approvers are the terminal or an embedder's own.
    pub approvers: Vec<Arc<dyn Approver>>,
    pub sandbox_helper: Option<PathBuf>,
}

impl AttemptServices {
    /// Returns all who are asked, beside whoever answers through the store.
    pub fn approvers(&self, config: &Config) -> Vec<Arc<dyn Approver>> {
        self.approvers.iter().cloned().chain(self.delivery.approvers(config)).collect()
    }
}

pub struct Attempt<'a> {
    services: &'a AttemptServices,
    /// This is the task's state as it was when the host claimed it.
    state: &'a TaskState,
    config: Config,
    brief: Brief,
    /// Only a pattern that reads its workspace has a view.
    view: Option<FolderView>,
    recorder: Recorder,
    operator: Operator,
    launcher: Launcher,
    sandbox: Option<Sandbox>,
    runner: String,
    /// A queued task cannot start until this question is answered.
    unanswered: Option<OpenQuestion>,
}

/// This says why the agent does not start.
enum NoStart {
    Error(Error),
    Ending(Ending),
    /// A queued task has to wait until the day's budget has this much room.
    OverBudget {
        needed_usd: f64,
    },
}

impl NoStart {
    fn because(code: ReasonCode, cause: impl Into<String>) -> Self {
        Self::Ending(Ending::because(code, cause))
    }
}

impl From<Reason> for NoStart {
    fn from(reason: Reason) -> Self {
        Self::Ending(reason.into())
    }
}

impl From<Error> for NoStart {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<NotTaken> for NoStart {
    fn from(not_taken: NotTaken) -> Self {
        match not_taken {
            NotTaken::Failed(error) => Self::Error(error),
            NotTaken::Rejected(Rejection::Stopped(ending)) => Self::Ending(ending),
            NotTaken::Rejected(_) => {
                Self::because(ReasonCode::LeaseLost, "The host no longer has this task.")
            }
        }
    }
}

impl<'a> Attempt<'a> {
    pub fn new(
        services: &'a AttemptServices,
        state: &'a TaskState,
        config: Config,
        recorder: Recorder,
        launcher: Launcher,
    ) -> Self {
        let runner = state.task.runner.clone().unwrap_or(config.runner.clone());
        Self {
            brief: Brief::for_runner(&state.id, &state.task.text, &runner)
                .with_parameters(&state.task.params),
            view: None,
            operator: Operator {
                store: services.store.clone(),
                tasks: services.tasks.clone(),
                recorder: recorder.clone(),
                approvers: services.approvers(&config),
                timeout: config.confirm_timeout,
                source: state.source,
                turn: Arc::default(),
                waiting: Default::default(),
            },
            launcher: Launcher { hidden_variables: config.secret_variables(), ..launcher },
            unanswered: None,
            sandbox: None,
            services,
            state,
            config,
            recorder,
            runner,
        }
    }

    pub async fn run(mut self, control: &Control) -> Result<Step> {
        self.operator.waiting = control.waiting.clone();
        let cleared = tokio::select! {
            biased;
            ending = control.stopped() => Err(NoStart::Ending(ending)),
            cleared = Box::pin(self.clear()) => cleared,
        };
        let step = match cleared {
            Ok(cleared) => Ok(Box::pin(self.work(cleared, control)).await),
            Err(NoStart::Ending(ending)) => Ok(match self.unanswered.take() {
                Some(question) if ending.status == Status::AwaitingConfirm => {
                    Step::Await(question, ending)
                }
                _ => Step::End(ending),
            }),
            Err(NoStart::OverBudget { needed_usd }) => Ok(self.defer(needed_usd).await),
            Err(NoStart::Error(error)) => Err(error),
        };
        self.leave_sandbox().await;
        step
    }

    async fn clear(&mut self) -> Result<Cleared, NoStart> {
        let (planner, task) = (&self.services.planner, &self.state.task);
        if task.repo.is_none() {
            task.check_dir().map_err(|reason| self.invalid(reason))?;
        }
        let (plugin, early_site, prepared) = self.route_and_plan().await?;
        let mut run = self.state.run.clone();
        if run.workflow.is_none() && plugin.pattern().is_ok_and(|pattern| pattern.has_stages()) {
            KeptVersions::new(&*self.services.store).keep(&self.state.id, &plugin).await?;
            run.workflow = Some(WorkflowMemory::first(&prepared.plan, prepared.loop_threshold));
        }
        if let Some(workflow) = &run.workflow {
            self.await_approval(&plugin, workflow).await?;
        }
        let grant = self.grant(&plugin, &prepared.plan.allowed_tools).await?;
        // A mirror has no files, so the project's notes for agents come from the checkout.
        let checkout = early_site.as_ref().filter(|_| task.repo.is_some());
        let in_checkout = checkout.map(|site| Task { dir: site.dir.clone(), ..task.clone() });
        let planned = planner.spec(
            in_checkout.as_ref().unwrap_or(task),
            &self.config,
            &plugin.name,
            &grant,
            &prepared.plan,
            self.launcher.clone(),
        );
        let (mut spec, wish) =
            planned.map_err(|why| NoStart::because(ReasonCode::PatternBroken, why))?;
        let inherited = task.continuation.as_ref().map(|earlier| earlier.runner.clone());
        if let Some(name) =
            task.runner.clone().or(inherited).or(plugin.config.runner.clone()).or(wish)
        {
            self.runner = name;
        }
        if self.is_resuming() {
            self.runner.clone_from(&self.state.record.runner);
        }
        let runner = self.services.runners.find(&self.runner, &self.config);
        let runner =
            runner.map_err(|error| NoStart::because(ReasonCode::NoRunner, error.to_string()))?;
        let abilities = runner.abilities();
        let opening = self.choose_session(&mut spec, run.workflow.as_ref(), abilities.resume);

        self.check_sandbox(&plugin).await?;
        self.admit(&plugin.name, &mut spec, &grant, abilities).await?;
        self.wait_for_folder().await?;
        let mut site = match early_site {
            Some(site) => site,
            None => self.open_site().await?,
        };
        spec.dir.clone_from(&site.dir);
        let scratch =
            scratch_folder().map_err(|why| NoStart::because(ReasonCode::NoWorkplace, why))?;
        spec.scratch = scratch.path().into();
        skill::unpack_files(&plugin, &mut spec).await?;
        self.enter_sandbox(&plugin, &mut spec).await?;
        let is_checked = prepared.plan.check_mode() != CheckMode::None;
        let failed_before =
            self.set_up(&mut site, &plugin, &spec, is_checked || run.workflow.is_some()).await?;
        run.finish.failed_before = failed_before.or(run.finish.failed_before);
        if let Some(failure) =
            run.finish.failed_before.as_ref().filter(|_| is_checked && !self.was_cut_off())
        {
            let told = format!(
                "\n\nSupervisor: before you started, {} already. Its output ends:\n{}",
                failure.reason, failure.output
            );
            match &mut spec.session {
                Session::Resume { message, .. } => *message += &told,
                _ => spec.prompt += &told,
            }
        }
        let is_judged =
            prepared.plan.expects_changes() || self.check(&site, &plugin, &spec).is_some();
        site.snapshots = self.first_snapshot(&site, is_judged).await?;
        let tracker = Tracker::new(site.snapshots.clone(), &spec);
        let start = match &mut run.workflow {
            Some(workflow) => self.begin_stage(workflow, &site, &spec).await,
            None => Moment::Before,
        };
        let irreplaceable = site.snapshots.iter().flat_map(TaskSnapshots::irreplaceable).collect();
        let gate = self.gate(&spec)?.protecting(&site.root, site.project.protected.clone());
        let gate = Arc::new(gate.minding(irreplaceable));

        if let Some(note) = &prepared.adaptation {
            self.recorder.show(Progress::Note(note));
        }
        run.project = Some(site.project.text.clone());
        let spawn = Spawn {
            project: run.project.clone(),
            record: self.spawned(&plugin, &spec, &prepared, site.worktree.as_ref()),
            session: abilities.resume.then(|| spec.session.id().into()),
            has_live_cost: abilities.live_cost,
            workflow: run.workflow.clone().map(Box::new),
            scratch: scratch.path().to_str().map(Into::into),
        };
        self.recorder.step(Step::Spawn(spawn)).await?;
        planner.fill_vectors(&self.config);
        let Prepared { plan, loop_threshold, .. } = prepared;
        Ok(Cleared {
            plugin,
            runner,
            spec,
            site,
            gate,
            tracker,
            run,
            loop_threshold,
            plan,
            opening,
            start,
            _scratch: scratch,
        })
    }

    async fn route_and_plan(&mut self) -> Result<(Plugin, Option<Site>, Prepared), NoStart> {
        let (brief, mut withdrawn) = (self.brief.clone(), Vec::new());
        loop {
            let (plugin, basis) = self.classify(&withdrawn).await?;
            let early_site = self.brief_pattern(&plugin).await?;
            match self.plan(&plugin).await {
                Err(Reason { cause, .. }) if may_withdraw(&plugin, basis) => {
                    let cause = cause.trim_end_matches('.');
                    self.recorder.show(Progress::Note(&format!(
                        "{cause}. The vote is taken again without it"
                    )));
                    withdrawn.push(plugin.name);
                    (self.brief, self.view) = (brief.clone(), None);
                }
                planned => return Ok((plugin, early_site, planned?)),
            }
        }
    }

    /// Adds to the brief what a pattern gets once it has the task. If the task's site, with any
    /// worktree, has to be made for that, it returns the site.
    async fn brief_pattern(&mut self, plugin: &Plugin) -> Result<Option<Site>, NoStart> {
        let task = &self.state.task;
        let values = plugin.parameters(&task.params).map_err(|reason| self.invalid(reason))?;
        self.brief = self.brief.clone().with_parameters(&values);
        if let Some(earlier) = task.continuation.as_ref().filter(|it| it.pattern == plugin.name) {
            self.brief.set("earlier", &earlier.briefing);
        }
        if task.repo.is_none() && !plugin.pattern().is_ok_and(|pattern| pattern.reads_workspace()) {
            return Ok(None);
        }
        let site = self.open_site().await?;
        self.view = FolderView::open(&self.services.home, &self.config, plugin, &site.dir);
        if self.state.run.workflow.as_ref().is_some_and(|workflow| workflow.number > 1) {
            self.see_changes().await;
        }
        self.brief.workspace = self.view.clone().map(FolderView::shared);
        Ok(Some(site))
    }

    /// Returns the plan. A stage's plan is stored, and any other is made afresh, even for a run
    /// that resumes.
    async fn plan(&self, plugin: &Plugin) -> Result<Prepared, Reason> {
        let (planner, task) = (&self.services.planner, &self.state.task);
        match &self.state.run.workflow {
            Some(workflow) => Ok(planner.prepare_stage(plugin, task, workflow).await),
            None => planner.prepare(plugin, &self.brief, task, &self.config).await,
        }
    }

    /// Whoever waits for a `run` gets an error. A queued task can only be given an ending.
    fn invalid(&self, reason: Reason) -> NoStart {
        match self.state.source {
            Source::Direct => NoStart::Error(reason.into()),
            Source::Queue => reason.into(),
        }
    }

    /// Says whether an agent has worked on the task before, in an earlier stage or under an earlier
    /// host.
    fn is_resuming(&self) -> bool {
        self.state.record.has_spawned
    }

    /// Says whether a restart came in the middle of the present session.
    fn was_cut_off(&self) -> bool {
        self.is_resuming() && self.state.run.workflow.as_ref().is_none_or(|it| it.has_begun)
    }

    /// A queued task holds no place while it waits: it notes the question, and gets a no for now.
    async fn ask_before_start(
        &mut self,
        subject: Subject,
        text: String,
        choices: Vec<String>,
    ) -> Answer {
        if let Some(answer) = self.state.kept_answer(&subject).filter(|it| it.by != BY_GRANT) {
            return answer.clone();
        }
        let question = self.operator.question(subject, text, choices);
        if self.state.source == Source::Direct {
            return self.operator.ask(question).await;
        }
        self.unanswered = Some(question);
        Answer::none("it has not been given yet")
    }

    /// Returns the command that approves a served task, which stays in the queue while it awaits an
    /// answer.
    fn approve_command(&self) -> Option<String> {
        let command = || format!("{} approve {}", self.services.home.command(), self.state.id);
        (self.state.source == Source::Queue).then(command)
    }

    fn spawned(
        &self,
        plugin: &Plugin,
        spec: &RunSpec,
        prepared: &Prepared,
        worktree: Option<&Worktree>,
    ) -> Spawned {
        Spawned {
            runner: self.runner.clone(),
            run_id: self.state.id.clone(),
            pattern: plugin.name.clone(),
            cost_cap: Some(spec.cost_cap_usd),
            tools: spec.scoped_tools.clone(),
            sandboxed: spec.is_sandboxed(),
            repository: prepared.repository.marks.clone(),
            added_pattern: plugin.is_added(),
            loop_threshold: prepared.loop_threshold,
            recalled: prepared.past.iter().map(|hit| hit.task_id.clone()).collect(),
            worktree: worktree.map(|it| it.root.to_string_lossy().into()),
            branch: worktree.map(Worktree::branch),
        }
    }
}
