//! Settles which session the agent works in, and what it is told first.

use std::path::Path;

use super::admit::Admitted;
use super::skill::Skills;
use super::{Planned, StageRun};
use crate::orchestrator::plan::host_instructions;
use crate::tasks::StagePrompts;
use hermes_agents::Session;
use hermes_core::attachment::Attachment;
use hermes_core::checkpoint::FinishNotes;
use hermes_core::event::Progress;
use hermes_core::state::{KeptAnswer, Subject, TaskState};
use hermes_core::workflow::WorkflowMemory;

pub struct Messages {
    pub system_prompt: String,
    pub prompt: String,
    pub session: Session,
    pub attachments: Vec<Attachment>,
    /// This is all that a fresh session has to be told, as for a further attempt.
    pub opening: String,
}

impl Messages {
    /// `notes_dir` has the project's notes for agents.
    pub fn new(
        stage: &StageRun<'_>,
        planned: &Planned,
        admitted: &Admitted,
        notes_dir: &Path,
        skills: &Skills,
    ) -> Self {
        let (task, plan, tools) =
            (&stage.state.task, &planned.prepared.plan, &admitted.terms.tools);
        let with_folder = |text: String| skills.fill(&planned.plugin, text);
        let own = with_folder(plan.prompt.clone());
        let can_resume = admitted.runner.abilities().resume;
        let (prompt, session) = match (&planned.workflow, &task.continuation) {
            (Some(workflow), _) if workflow.number > 1 => {
                later_stage(stage, workflow, own, tools, can_resume)
            }
            (Some(_), Some(earlier)) => (after(&earlier.briefing, &own), Session::fresh()),
            // A follow-up goes on in its task's session. Any other session is told what came before.
            (None, Some(earlier)) => {
                let undone = if earlier.was_undone { UNDONE_SINCE } else { "" };
                let is_same_agent = can_resume && earlier.runner == admitted.runner_name;
                let session = earlier.session.clone().filter(|_| is_same_agent);
                go_on(session, &earlier.briefing, format!("{undone}{}", task.text))
            }
            (_, None) => (own, Session::fresh()),
        };
        let is_later_stage = planned.workflow.as_ref().is_some_and(|it| it.number > 1);
        let has_attachments_already = is_later_stage && matches!(session, Session::Resume { .. });
        let opening = match &session {
            Session::Resume { message, .. } => after(&prompt, message),
            _ => prompt.clone(),
        };
        let (prompt, mut session) = match stage.was_cut_off() {
            true => (opening.clone(), after_restart(stage, &session)),
            false => (prompt, session),
        };
        // A session that goes on keeps its first prompts, with the folder of an earlier run in them.
        if let Session::Resume { message, .. } = &mut session {
            if let Some(folder) = skills.folder_of(&planned.plugin) {
                let folder = folder.display();
                *message +=
                    &format!("\n\nSupervisor: the instructions' files have moved to {folder} now.");
            }
            *message += &skills.describe();
        }
        let system_prompt = with_folder(stage.worker.planner.system_prompt(notes_dir, plan, tools));
        Self {
            system_prompt: system_prompt + &skills.describe(),
            attachments: if has_attachments_already {
                Vec::new()
            } else {
                task.attachments.clone()
            },
            prompt,
            session,
            opening,
        }
    }

    /// Passes on the answers that have come while no agent was there to take them.
    pub fn tell_of_answers(&mut self, state: &TaskState, notes: &mut FinishNotes) {
        let is_new = |kept: &&KeptAnswer| kept.claim + 1 == state.claims;
        for KeptAnswer { subject, answer, .. } in state.answers.iter().filter(is_new) {
            if let Subject::Agent(question) = subject {
                self.tell(&format!("\n\nYou had asked: {question}\n{}", answer.for_agent()));
                notes.unanswered = answer.by.is_empty().then(|| question.clone());
                notes.questions_asked += 1;
            }
        }
    }

    /// Keeps what a stage's agent is told first, for `show`.
    pub async fn record(&self, stage: &StageRun<'_>, workflow: Option<&WorkflowMemory>) {
        if stage.was_cut_off() {
            return;
        }
        let prompt = match &self.session {
            Session::Resume { message, .. } => message,
            _ => &self.prompt,
        };
        let prompts = StagePrompts {
            stage: workflow.map(|it| it.stage.name.clone()),
            prompt: prompt.clone(),
            system_prompt: self.system_prompt.clone(),
        };
        let number = workflow.map_or(1, |it| it.number);
        if let Err(error) = stage.worker.tasks.keep_prompts(&stage.state.id, number, prompts).await
        {
            stage
                .recorder
                .show(Progress::Warning(&format!("the prompts are not recorded: {error}")));
        }
    }

    /// Adds to what the agent hears first in this session.
    pub fn tell(&mut self, text: &str) {
        match &mut self.session {
            Session::Resume { message, .. } => *message += text,
            _ => self.prompt += text,
        }
    }
}

fn later_stage(
    stage: &StageRun<'_>,
    workflow: &WorkflowMemory,
    prompt: String,
    tools: &[String],
    can_resume: bool,
) -> (String, Session) {
    let Some(name) = &workflow.stage.continues else { return (prompt, Session::fresh()) };
    let said = stage.state.run.stages.iter().rfind(|earlier| earlier.name == *name);
    let briefing = format!(
        "An earlier session in this folder worked on this task: {}\n\nIt said:\n{}",
        stage.state.task.text,
        said.map_or("", |earlier| &earlier.summary)
    );
    // Some agents keep a session's first system prompt, and this stage may have other rules.
    let message = prompt + &host_instructions(&workflow.stage.plan, tools);
    let session = workflow.sessions.get(name).cloned().flatten().filter(|_| can_resume);
    go_on(session, &briefing, message)
}

/// Returns the prompt and the session in which an agent goes on from earlier work.
fn go_on(session: Option<String>, briefing: &str, message: String) -> (String, Session) {
    match session {
        Some(id) => (briefing.into(), Session::resume(id, message)),
        None => (after(briefing, &message), Session::fresh()),
    }
}

fn after_restart(stage: &StageRun<'_>, intended: &Session) -> Session {
    // The restart may have come before an earlier session had heard what is new.
    let message = match intended {
        Session::Resume { message, .. } => {
            format!("{AFTER_RESTART} You were last asked:\n\n{message}")
        }
        _ => AFTER_RESTART.into(),
    };
    Session::resume(stage.state.run.session.clone().unwrap_or_default(), message)
}

fn after(briefing: &str, message: &str) -> String {
    format!("{briefing}\n\nNow it is your turn:\n\n{message}")
}

const AFTER_RESTART: &str = "Supervisor: the host was restarted, which cut off your last step. Look \
    at what that step did or did not do, and go on with the task.";
const UNDONE_SINCE: &str = "Supervisor: the changes of the last task have been undone since.\n\n";
