//! This module holds what every step of the way is given.

use std::sync::Arc;

use super::NoStart;
use super::sandbox::SandboxSlot;
use crate::orchestrator::operator::Operator;
use crate::orchestrator::recorder::Recorder;
use crate::orchestrator::{Control, Worker};
use crate::tasks::branch_name;
use hermes_config::Config;
use hermes_core::approver::{Answer, BY_GRANT};
use hermes_core::pattern::Brief;
use hermes_core::reason::Reason;
use hermes_core::state::{OpenQuestion, Source, Subject, TaskState};
use hermes_sandbox::launch::Launcher;

/// A stage run is one stage of one task, under one claim.
pub struct StageRun<'a> {
    pub(super) worker: &'a Worker,
    /// This is the task's state as it was when the stage began.
    pub(super) state: &'a TaskState,
    pub(super) control: &'a Control,
    pub(super) config: Config,
    pub(super) recorder: Recorder,
    pub(super) operator: Operator,
    /// This launcher starts processes outside the sandbox.
    pub(super) launcher: Launcher,
    pub(super) sandbox: SandboxSlot,
}

/// This is what has come of a question before the agent's start.
pub struct Asked {
    pub answer: Answer,
    /// A queued task holds no place while it waits. Its question stays open, and it has a no for now.
    pub still_open: Option<OpenQuestion>,
}

impl<'a> StageRun<'a> {
    pub fn new(
        worker: &'a Worker,
        state: &'a TaskState,
        control: &'a Control,
        config: Config,
        recorder: Recorder,
        launcher: Launcher,
    ) -> Self {
        Self {
            operator: Operator {
                store: worker.store.clone(),
                tasks: worker.tasks.clone(),
                recorder: recorder.clone(),
                approvers: worker.approvers(&config),
                timeout: config.confirm_timeout,
                source: state.source,
                turn: Arc::default(),
                control: control.clone(),
            },
            launcher: Launcher { hidden_variables: config.secret_variables(), ..launcher },
            sandbox: SandboxSlot::default(),
            worker,
            state,
            control,
            config,
            recorder,
        }
    }

    /// Returns the name of the runner that the task has until its pattern is known.
    pub(super) fn first_runner(&self) -> &str {
        self.state.task.runner.as_ref().unwrap_or(&self.config.runner)
    }

    /// Returns what every pattern is told of the task for its vote.
    pub(super) fn brief(&self) -> Brief {
        let task = &self.state.task;
        Brief::for_runner(&self.state.id, &task.text, self.first_runner())
            .with_parameters(&task.params)
    }

    /// Returns the name of the branch that a new worktree gets.
    pub(super) fn new_branch(&self) -> String {
        branch_name(&self.worker.config.redactor.text(&self.state.task.text), &self.state.id)
    }

    pub(super) fn is_strict(&self) -> bool {
        self.state.task.strict.unwrap_or(self.config.strict)
    }

    pub(super) fn is_trusted(&self) -> bool {
        self.config.trusts_task(&self.state.task)
    }

    /// Says whether an agent has worked on the task before, in an earlier stage or under an earlier
    /// host.
    pub(super) fn is_resuming(&self) -> bool {
        self.state.record.has_spawned
    }

    /// Says whether a restart came in the middle of the present session.
    pub(super) fn was_cut_off(&self) -> bool {
        self.is_resuming() && self.state.run.workflow.as_ref().is_none_or(|it| it.has_begun)
    }

    /// Whoever waits for a `run` gets an error. A queued task can only be given an ending.
    pub(super) fn invalid(&self, reason: Reason) -> NoStart {
        match self.state.source {
            Source::Direct => NoStart::Error(reason.into()),
            Source::Queue => reason.into(),
        }
    }

    /// Returns the command that approves a served task, which stays in the queue while it awaits an
    /// answer.
    pub(super) fn approve_command(&self) -> Option<String> {
        let command = || format!("{} approve {}", self.worker.config.home.command(), self.state.id);
        (self.state.source == Source::Queue).then(command)
    }

    pub(super) async fn ask_before_start(
        &self,
        subject: Subject,
        text: String,
        choices: Vec<String>,
    ) -> Asked {
        if let Some(answer) = self.state.kept_answer(&subject).filter(|it| it.by != BY_GRANT) {
            return Asked { answer: answer.clone(), still_open: None };
        }
        let question = self.operator.question(subject, text, choices);
        match self.state.source {
            Source::Direct => Asked { answer: self.operator.ask(question).await, still_open: None },
            Source::Queue => Asked {
                answer: Answer::none("it has not been given yet"),
                still_open: Some(question),
            },
        }
    }
}
