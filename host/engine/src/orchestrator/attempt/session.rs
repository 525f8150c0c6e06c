//! Decides which session the agent works in, and what the agent is told first.

use super::Attempt;
use crate::orchestrator::plan::host_instructions;
use hermes_agents::{RunSpec, Session};
use hermes_core::task::Continuation;
use hermes_core::workflow::WorkflowMemory;

impl Attempt<'_> {
    /// Returns all that a fresh session would have to be told.
    pub(super) fn choose_session(
        &self,
        spec: &mut RunSpec,
        workflow: Option<&WorkflowMemory>,
        can_resume: bool,
    ) -> String {
        match (workflow, &self.state.task.continuation) {
            (Some(workflow), _) if workflow.number > 1 => {
                self.later_stage(workflow, spec, can_resume)
            }
            (Some(_), Some(earlier)) => spec.prompt = after(&earlier.briefing, &spec.prompt),
            (None, Some(earlier)) => self.follow_up(earlier, spec, can_resume),
            (_, None) => {}
        }
        let opening = match &spec.session {
            Session::Resume { message, .. } => after(&spec.prompt, message),
            _ => spec.prompt.clone(),
        };
        if self.is_resuming() {
            // The plan and the grant may have changed, but the task keeps its cap.
            spec.cost_cap_usd =
                spec.cost_cap_usd.min(self.state.record.cost_cap_usd.unwrap_or(f64::MAX));
            spec.spent_usd = self.state.run.tally.cost_usd;
        }
        if self.was_cut_off() {
            let id = self.state.run.session.clone().unwrap_or_default();
            spec.prompt.clone_from(&opening);
            // The restart may have come before an earlier session had heard what is new.
            let message = match &spec.session {
                Session::Resume { message, .. } => {
                    format!("{AFTER_RESTART} You were last asked:\n\n{message}")
                }
                _ => AFTER_RESTART.into(),
            };
            spec.session = Session::resume(id, message);
        }
        opening
    }

    /// A follow-up goes on in its task's session. Any other session is told what came before.
    fn follow_up(&self, earlier: &Continuation, spec: &mut RunSpec, can_resume: bool) {
        let undone = if earlier.was_undone { UNDONE_SINCE } else { "" };
        let session =
            earlier.session.clone().filter(|_| can_resume && earlier.runner == self.runner);
        go_on(spec, session, &earlier.briefing, format!("{undone}{}", self.state.task.text));
    }

    fn later_stage(&self, workflow: &WorkflowMemory, spec: &mut RunSpec, can_resume: bool) {
        let Some(name) = &workflow.stage.continues else { return };
        let said = self.state.run.stages.iter().rfind(|stage| stage.name == *name);
        let briefing = format!(
            "An earlier session in this folder worked on this task: {}\n\nIt said:\n{}",
            self.state.task.text,
            said.map_or("", |stage| &stage.summary)
        );
        // Some agents keep a session's first system prompt, and this stage may have other rules.
        let message =
            spec.prompt.clone() + &host_instructions(&workflow.stage.plan, &spec.scoped_tools);
        let session = workflow.sessions.get(name).cloned().flatten().filter(|_| can_resume);
        if session.is_some() {
            spec.attachments.clear();
        }
        go_on(spec, session, &briefing, message);
    }
}

fn go_on(spec: &mut RunSpec, session: Option<String>, briefing: &str, message: String) {
    match session {
        Some(id) => (spec.prompt, spec.session) = (briefing.into(), Session::resume(id, message)),
        None => spec.prompt = after(briefing, &message),
    }
}

fn after(briefing: &str, message: &str) -> String {
    format!("{briefing}\n\nNow it is your turn:\n\n{message}")
}

const AFTER_RESTART: &str = "Supervisor: the host was restarted, which cut off your last step. Look \
    at what that step did or did not do, and go on with the task.";
const UNDONE_SINCE: &str = "Supervisor: the changes of the last task have been undone since.\n\n";
