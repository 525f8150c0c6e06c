//! One task's way from its claim to the last step that is taken under it.

mod admission;
mod routing;
mod sandboxing;

use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::control::Control;
use super::drive::{Drive, Reviewer, Verify, Watch};
use super::operator::Operator;
use super::plan::{Planner, Prepared};
use super::recorder::{NotTaken, Recorder};
use crate::config::{Config, Home};
use crate::delivery::Delivery;
use crate::launch::Launcher;
use crate::launch::sandbox::Sandbox;
use crate::memory::FileMemory;
use crate::model::approver::{Answer, Approver};
use crate::model::event::Progress;
use crate::model::pattern::Brief;
use crate::model::record::Spawned;
use crate::model::state::{OpenQuestion, Rejection, Source, Spawn, Step, Subject, TaskState};
use crate::model::task::{Ending, Status};
use crate::plugin::Plugin;
use crate::routing::Routing;
use crate::runner::{Abilities, RunSpec, Runner, Runners, Session, scratch_folder};
use crate::store::Store;
use crate::supervisor::Settings;
use crate::tasks::Tasks;
use crate::util::error::{Error, Result};
use crate::workspace::Worktree;

/// What every attempt works with.
pub struct AttemptServices {
    pub home: Home,
    pub store: Arc<dyn Store>,
    pub tasks: Arc<Tasks>,
    pub memory: FileMemory,
    pub routing: Routing,
    pub planner: Planner,
    pub runners: Arc<Runners>,
    pub delivery: Arc<Delivery>,
    /// The terminal, or an embedder's own.
    pub approvers: Vec<Arc<dyn Approver>>,
    pub sandbox_helper: Option<PathBuf>,
}

impl AttemptServices {
    /// All who are asked, beside whoever answers through the store.
    pub fn approvers(&self, config: &Config) -> Vec<Arc<dyn Approver>> {
        self.approvers.iter().cloned().chain(self.delivery.approvers(config)).collect()
    }
}

pub struct Attempt<'a> {
    services: &'a AttemptServices,
    /// As it was claimed.
    state: &'a TaskState,
    config: Config,
    brief: Brief,
    recorder: Recorder,
    operator: Operator,
    launcher: Launcher,
    sandbox: Option<Sandbox>,
    runner: String,
    /// The question that a queued task must have answered before it can start.
    unanswered: Option<OpenQuestion>,
}

/// All that is needed to start the agent.
struct Cleared {
    runner: Arc<dyn Runner>,
    spec: RunSpec,
    settings: Settings,
    reviewer: Reviewer,
    scratch: TempDir,
}

/// Why the agent does not start.
enum NoStart {
    Error(Error),
    Ending(Ending),
}

impl NoStart {
    fn failed(summary: String) -> Self {
        Self::Ending(Ending::new(Status::Failed, summary))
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
            NotTaken::Rejected(_) => Self::failed("The host no longer has this task.".into()),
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
            brief: Brief::for_runner(&state.id, &state.task.text, &runner),
            operator: Operator {
                store: services.store.clone(),
                tasks: services.tasks.clone(),
                recorder: recorder.clone(),
                approvers: services.approvers(&config),
                timeout: config.confirm_timeout,
                source: state.source,
                turn: Arc::default(),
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
        let cleared = tokio::select! {
            biased;
            ending = control.stopped() => Err(NoStart::Ending(ending)),
            cleared = self.clear() => cleared,
        };
        let step = match cleared {
            Ok(Cleared { runner, spec, settings, reviewer, scratch: _scratch }) => {
                let drive = Drive::new(settings, &self.state.run, reviewer, &*runner, &spec);
                Ok(Step::End(drive.run(control).await))
            }
            Err(NoStart::Ending(ending)) => Ok(match self.unanswered.take() {
                Some(question) if ending.status == Status::AwaitingConfirm => {
                    Step::Await(question, ending)
                }
                _ => Step::End(ending),
            }),
            Err(NoStart::Error(error)) => Err(error),
        };
        self.leave_sandbox().await;
        step
    }

    async fn clear(&mut self) -> Result<Cleared, NoStart> {
        let (planner, task) = (&self.services.planner, &self.state.task);
        task.check_dir()?;
        let plugin = self.classify().await?;
        let prepared = planner.prepare(&plugin, &self.brief, &task.dir, &self.config).await;
        let prepared = prepared.map_err(NoStart::failed)?;
        let grant = self.grant(&plugin, &prepared.plan.allowed_tools).await?;
        let planned = planner.spec(
            task,
            &self.config,
            &plugin.name,
            &grant,
            &prepared.plan,
            self.launcher.clone(),
        );
        let (mut spec, wish) = planned.map_err(NoStart::failed)?;
        if let Some(name) = task.runner.clone().or(plugin.config.runner.clone()).or(wish) {
            self.runner = name;
        }
        if self.is_resuming() {
            self.resume(&mut spec);
        }
        let runner = self.services.runners.find(&self.runner, &self.config);
        let runner = runner.map_err(|error| NoStart::failed(error.to_string()))?;
        let abilities = runner.abilities();

        self.admit(&plugin.name, &spec, &grant, abilities).await?;
        let worktree = self.worktree().await?;
        if let Some(worktree) = &worktree {
            spec.dir.clone_from(&worktree.dir);
        }
        self.wait_for_folder().await?;
        self.enter_sandbox(&plugin, &mut spec).await?;
        let scratch = scratch_folder().map_err(NoStart::failed)?;
        spec.scratch = scratch.path().into();
        let reviewer = self.reviewer(&plugin, &spec)?;

        if let Some(note) = &prepared.adaptation {
            self.recorder.show(Progress::Note(note));
        }
        let spawn = Spawn {
            record: self.spawned(&plugin, &spec, &prepared, worktree),
            session: abilities.resume.then(|| spec.session.id().into()),
            has_live_cost: abilities.live_cost,
            scratch: scratch.path().to_str().map(Into::into),
        };
        self.recorder.step(Step::Spawn(spawn)).await?;
        let settings = self.settings(&spec, abilities, prepared.loop_threshold);
        Ok(Cleared { runner, spec, settings, reviewer, scratch })
    }

    fn is_resuming(&self) -> bool {
        self.state.record.has_spawned
    }

    /// The plan and the grant are made afresh, but the run keeps its runner, session and cap.
    fn resume(&mut self, spec: &mut RunSpec) {
        let TaskState { record, run, .. } = self.state;
        self.runner.clone_from(&record.runner);
        spec.cost_cap_usd = spec.cost_cap_usd.min(record.cost_cap_usd.unwrap_or(f64::MAX));
        spec.spent_usd = run.tally.cost_usd;
        let id = run.session.clone().unwrap_or_default();
        spec.session = Session::Resume { id, message: AFTER_RESTART.into() };
    }

    async fn worktree(&self) -> Result<Option<Worktree>, NoStart> {
        let TaskState { id, task, record, .. } = self.state;
        if !task.worktree {
            return Ok(None);
        }
        let worktree = match record.worktree.as_ref().map(PathBuf::from) {
            Some(root) => Worktree::reopen(root, &task.dir, id).await,
            None => {
                Worktree::create(&self.services.home, &self.launcher, &self.config, &task.dir, id)
                    .await
            }
        };
        worktree.map(Some).map_err(NoStart::failed)
    }

    /// A queued task holds no place while it waits: it notes the question, and gets a no for now.
    async fn ask_before_start(
        &mut self,
        subject: Subject,
        text: String,
        choices: Vec<String>,
    ) -> Answer {
        if let Some(answer) = self.state.kept_answer(&subject) {
            return answer.clone();
        }
        let question = self.operator.question(subject, text, choices);
        if self.state.source == Source::Direct {
            return self.operator.ask(question).await;
        }
        self.unanswered = Some(question);
        Answer::none("it has not been given yet")
    }

    /// For a served task, which stays in the queue while it awaits an answer.
    fn approve_command(&self) -> Option<String> {
        let command = || format!("{} approve {}", self.services.home.command(), self.state.id);
        (self.state.source == Source::Queue).then(command)
    }

    fn reviewer(&self, plugin: &Plugin, spec: &RunSpec) -> Result<Reviewer> {
        let task = &self.state.task;
        let verify = task.verify.clone().or(plugin.config.verify.clone()).map(|command| Verify {
            command,
            dir: spec.dir.clone(),
            limit: task.verify_timeout.unwrap_or(self.config.verify_timeout),
            launcher: spec.launcher.clone(),
        });
        Ok(Reviewer {
            gate: Arc::new(self.gate(spec)?),
            watch: Watch::new(plugin, self.brief.clone(), self.state.run.watcher.clone()),
            verify,
            operator: self.operator.clone(),
            recorder: self.recorder.clone(),
        })
    }

    fn spawned(
        &self,
        plugin: &Plugin,
        spec: &RunSpec,
        prepared: &Prepared,
        worktree: Option<Worktree>,
    ) -> Spawned {
        Spawned {
            runner: self.runner.clone(),
            run_id: self.state.id.clone(),
            pattern: plugin.name.clone(),
            cost_cap: Some(spec.cost_cap_usd),
            tools: spec.tools.clone(),
            sandboxed: spec.is_sandboxed(),
            loop_threshold: prepared.loop_threshold,
            recalled: prepared.past.iter().map(|hit| hit.task_id.clone()).collect(),
            worktree: worktree.as_ref().map(|it| it.root.to_string_lossy().into()),
            branch: worktree.map(|it| it.branch),
        }
    }

    fn settings(&self, spec: &RunSpec, abilities: Abilities, loop_threshold: u32) -> Settings {
        let (task, config) = (&self.state.task, &self.config);
        let usual_limit =
            if abilities.live_cost { config.time_limit } else { config.unmetered_time_limit };
        Settings {
            tools: Some(spec.tools.clone()),
            cost_cap_usd: spec.cost_cap_usd,
            loop_threshold,
            max_interventions: task.max_interventions.unwrap_or(config.max_interventions),
            max_withheld: config.max_withheld,
            stuck_timeout: task.stuck_timeout.unwrap_or(config.stuck_timeout),
            tool_timeout: config.tool_timeout,
            max_calls: Some(config.unmetered_max_calls)
                .filter(|most| !abilities.live_cost && *most > 0),
            time_limit: task.time_limit.unwrap_or(usual_limit),
            park: task.park.unwrap_or(config.park),
            started_at: jiff::Timestamp::now().as_second(),
            earlier: self.state.run.tally,
        }
    }
}

const AFTER_RESTART: &str = "Supervisor: the host was restarted, which cut off your last step. Look \
    at what that step did or did not do, and go on with the task.";
