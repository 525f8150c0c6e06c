//! Puts a running task's question to everyone who may answer it.

use std::sync::Arc;
use std::time::Duration;

use super::control::Control;
use super::recorder::Recorder;
use crate::tasks::Tasks;
use hermes_core::approver::{Answer, Approver, Question};
use hermes_core::record::Gated;
use hermes_core::state::{OpenQuestion, RunStep, Source, Subject};
use hermes_store::Store;

#[derive(Clone)]
pub struct Operator {
    pub store: Arc<dyn Store>,
    pub tasks: Arc<Tasks>,
    pub recorder: Recorder,
    pub approvers: Vec<Arc<dyn Approver>>,
    pub timeout: Duration,
    pub source: Source,
    /// A task has one open question at a time, and its sandbox may ask while the gate does.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    pub control: Control,
}

/// A withdrawal closes the question if whoever asked it stops waiting.
struct Withdrawal<'a> {
    operator: Option<&'a Operator>,
    is_from_agent: bool,
}

impl Operator {
    pub fn question(&self, subject: Subject, text: String, choices: Vec<String>) -> OpenQuestion {
        let mut question = Question::new(self.recorder.task_id(), text, choices, self.timeout);
        if let Subject::Grant { pattern, .. } = &subject {
            question.grant_for = Some(pattern.clone());
        }
        question.from_agent = matches!(subject, Subject::Agent(_));
        OpenQuestion { question, subject, gated: None, answer: None }
    }

    /// Asks about an action, and records the decision.
    pub async fn confirm(
        &self,
        subject: Subject,
        text: String,
        action: String,
        reason: String,
    ) -> Answer {
        let question = self.question(subject, text, Vec::new());
        self.ask(OpenQuestion { gated: Some((action, reason)), ..question }).await
    }

    /// Returns the first answer. If none comes, the answer is a no that nobody gave.
    pub async fn ask(&self, open: OpenQuestion) -> Answer {
        // A served task can always be answered through the API, but nobody watches a bare `run`.
        if self.approvers.is_empty() && self.source == Source::Direct {
            let answer = Answer::none("nobody is there to ask");
            if let Some((action, reason)) = &open.gated {
                self.recorder.report(RunStep::Gate(Gated::answered(action, reason, &answer)));
            }
            return answer;
        }
        let _turn = self.turn.lock().await;
        let question = open.question.clone();
        let mut withdrawal =
            Withdrawal { operator: Some(self), is_from_agent: question.from_agent };
        if self.recorder.step(RunStep::Ask(open)).await.is_err() {
            return Answer::none(WITHDRAWN);
        }
        let answer = self.stored_answer(&question).await;
        withdrawal.operator = None;
        // A yes is used up on disk before it is acted on, so that no restart can use it again.
        match self.recorder.step(RunStep::CloseQuestion).await {
            Ok(()) => answer,
            Err(_) => Answer::none(WITHDRAWN),
        }
    }

    async fn stored_answer(&self, question: &Question) -> Answer {
        let mut changes = self.store.changes(Some(&question.task_id));
        let mut relay = std::pin::pin!(async {
            self.tasks.relay_answer(question, &self.approvers).await;
            std::future::pending().await
        });
        let mut is_known_open = false;
        let mut wait = None;
        loop {
            let look = async {
                if is_known_open {
                    changes.wait().await;
                }
                self.store.task(&question.task_id).await
            };
            // Nobody is troubled with a question that an earlier answer has already closed.
            let stored = tokio::select! {
                biased;
                stored = look => stored,
                never = &mut relay, if is_known_open => never,
            };
            is_known_open = true;
            let Ok(state) = stored else { continue };
            match state
                .and_then(|state| state.question)
                .filter(|open| open.question.id == question.id)
            {
                Some(OpenQuestion { answer: Some(answer), .. }) => return answer,
                Some(_) => _ = wait.get_or_insert_with(|| self.control.waiting.begin()),
                None => return Answer::none(WITHDRAWN),
            }
        }
    }
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        // The agent's own question outlasts the host.
        if let Some(Operator { recorder, control, .. }) = self.operator
            && !(self.is_from_agent && control.is_interrupted())
        {
            recorder.report(RunStep::CloseQuestion);
        }
    }
}

const WITHDRAWN: &str = "the question was withdrawn";
