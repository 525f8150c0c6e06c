//! One task's way from its claim to the last step that is taken under it.

mod admission;
mod routing;
mod sandboxing;
mod site;
mod work;

use std::path::PathBuf;
use std::sync::Arc;

use self::work::Cleared;
use super::control::Control;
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
use crate::model::task::{Continuation, Ending, Status};
use crate::plugin::Plugin;
use crate::routing::Routing;
use crate::runner::{RunSpec, Runners, Session, scratch_folder};
use crate::store::Store;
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
            Ok(cleared) => Ok(Step::End(self.work(cleared, control).await)),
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
        let runner = runner.map_err(|error| NoStart::failed(error.to_string()))?;
        let abilities = runner.abilities();
        if let Some(earlier) = &task.continuation {
            self.follow_up(earlier, &mut spec, abilities.resume);
        }
        if self.is_resuming() {
            self.resume(&mut spec);
        }

        self.admit(&plugin.name, &spec, &grant, abilities).await?;
        self.wait_for_folder().await?;
        let mut site = self.open_site().await?;
        spec.dir.clone_from(&site.dir);
        self.enter_sandbox(&plugin, &mut spec).await?;
        let scratch = scratch_folder().map_err(NoStart::failed)?;
        spec.scratch = scratch.path().into();
        let mut run = self.state.run.clone();
        if let Some(failure) = self.set_up(&mut site, &plugin, &spec).await? {
            let told = format!(
                "\n\nSupervisor: before you started, {} already. Its output ends:\n{}",
                failure.reason, failure.output
            );
            match &mut spec.session {
                Session::New(_) => spec.prompt += &told,
                Session::Resume { message, .. } => *message += &told,
            }
            run.finish.failed_before = Some(failure);
        }
        site.snapshots = self.first_snapshot(&site).await;
        let gate =
            Arc::new(self.gate(&spec)?.protecting(&site.root, site.project.protected.clone()));

        if let Some(note) = &prepared.adaptation {
            self.recorder.show(Progress::Note(note));
        }
        let spawn = Spawn {
            record: self.spawned(&plugin, &spec, &prepared, site.worktree.as_ref()),
            session: abilities.resume.then(|| spec.session.id().into()),
            has_live_cost: abilities.live_cost,
            scratch: scratch.path().to_str().map(Into::into),
        };
        self.recorder.step(Step::Spawn(spawn)).await?;
        let (loop_threshold, expects_changes) =
            (prepared.loop_threshold, prepared.plan.expects_changes());
        Ok(Cleared {
            plugin,
            runner,
            spec,
            site,
            gate,
            run,
            loop_threshold,
            expects_changes,
            _scratch: scratch,
        })
    }

    fn is_resuming(&self) -> bool {
        self.state.record.has_spawned
    }

    /// The plan and the grant are made afresh, but the run keeps its runner, session and cap.
    fn resume(&self, spec: &mut RunSpec) {
        let TaskState { record, run, .. } = self.state;
        spec.cost_cap_usd = spec.cost_cap_usd.min(record.cost_cap_usd.unwrap_or(f64::MAX));
        spec.spent_usd = run.tally.cost_usd;
        let id = run.session.clone().unwrap_or_default();
        // If the session is gone, a new one must still hear of a follow-up.
        if let Session::Resume { message, .. } = &spec.session {
            spec.prompt += &format!("\n\nThen it was asked: {message}");
        }
        spec.session = Session::Resume { id, message: AFTER_RESTART.into() };
    }

    /// A follow-up goes on in its task's session. Any other session is told what came before.
    fn follow_up(&self, earlier: &Continuation, spec: &mut RunSpec, can_resume: bool) {
        let undone = if earlier.was_undone { UNDONE_SINCE } else { "" };
        let message = format!("{undone}{}", self.state.task.text);
        match earlier.session.clone().filter(|_| can_resume && earlier.runner == self.runner) {
            Some(id) => {
                (spec.prompt, spec.session) =
                    (earlier.briefing.clone(), Session::Resume { id, message })
            }
            None => {
                spec.prompt = format!("{}\n\nNow it is your turn:\n\n{message}", earlier.briefing)
            }
        }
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
            tools: spec.tools.clone(),
            sandboxed: spec.is_sandboxed(),
            loop_threshold: prepared.loop_threshold,
            recalled: prepared.past.iter().map(|hit| hit.task_id.clone()).collect(),
            worktree: worktree.map(|it| it.root.to_string_lossy().into()),
            branch: worktree.map(Worktree::branch),
        }
    }
}

const AFTER_RESTART: &str = "Supervisor: the host was restarted, which cut off your last step. Look \
    at what that step did or did not do, and go on with the task.";
const UNDONE_SINCE: &str = "Supervisor: the changes of the last task have been undone since.\n\n";
