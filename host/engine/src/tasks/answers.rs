//! This module handles answers to a task's questions. The first answer that the store takes is the
//! one that counts.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use futures_util::future::select_all;
use jiff::Timestamp;

use super::{Refusal, Tasks};
use hermes_core::approver::{Answer, Approver, Question};
use hermes_core::history::{TaskStatus, TaskView};
use hermes_core::reason::ReasonCode;
use hermes_core::remedy::Remedy;
use hermes_core::state::{Input, Rejection};
use hermes_store::Applied;
use hermes_util::clock::every;
use hermes_util::error::Result;

impl Tasks {
    /// Answers a question and returns it. Without a question's id, the answer goes to whichever
    /// question is open.
    pub async fn answer(
        &self,
        id: &str,
        question_id: Option<String>,
        answer: Answer,
    ) -> Result<Question, Refusal> {
        _ = self.settle_lapsed().await;
        let refuse = |rejection| Refusal::of(rejection, id, "answered");
        let TaskView { question: open, status, reason, .. } = self.view(id).await?;
        if let Some(reason) = reason.filter(|it| it.code == ReasonCode::NeedsAnswer) {
            let cause = "the agent has ended without an answer to its question.".into();
            return Err(Refusal::Barred(cause, reason.remedy.unwrap_or(Remedy::Retry)));
        }
        if open.is_none() && status == TaskStatus::AwaitingConfirm {
            return Err(Refusal::Conflict(ENDED_UNANSWERED.into()));
        }
        let question = open.filter(|open| question_id.as_ref().is_none_or(|id| *id == open.id));
        let question = question.ok_or_else(|| refuse(Rejection::NoSuchQuestion))?;
        let input = Input::Answer { question_id: question.id.clone(), answer };
        match self.apply(id, input).await? {
            Applied::Done(_) => Ok(question),
            Applied::Rejected(rejection) => Err(refuse(rejection)),
        }
    }

    /// Answers the agent's own question, with one of its choices or with any other text.
    pub async fn answer_agent(
        &self,
        id: &str,
        question_id: Option<String>,
        text: String,
        answer: Answer,
    ) -> Result<Question, Refusal> {
        if text.trim().is_empty() || text.len() > LONGEST_ANSWER {
            return Err(Refusal::Invalid(format!(
                "an answer has 1 to {LONGEST_ANSWER} bytes of text"
            )));
        }
        let open = self.view(id).await?.question;
        if open.as_ref().is_some_and(|question| !question.from_agent) {
            let cause = "the open question takes a yes or a no. Use `approve` or `deny`";
            return Err(Refusal::Conflict(cause.into()));
        }
        // Another kind of question may open meanwhile, and this text must not approve that.
        let question_id = question_id.or(open.map(|question| question.id)).unwrap_or_default();
        let answer = Answer { approved: true, choice: Some(text), ..answer };
        self.answer(id, Some(question_id), answer).await
    }

    /// Returns the open questions, the most urgent first.
    pub async fn questions(&self) -> Result<Vec<Question>> {
        let all = self.store.questions().await?.into_iter();
        let mut questions: Vec<_> = all.map(|(_, question)| question).collect();
        questions.sort_by(|a, b| (&a.expires_at, &a.id).cmp(&(&b.expires_at, &b.id)));
        Ok(questions)
    }

    /// Puts an open question to the approvers and stores their first answer. If the time runs out,
    /// it stores a no in nobody's name. Drop the future if the question is answered in another way.
    pub async fn relay_answer(&self, question: &Question, approvers: &[Arc<dyn Approver>]) {
        let first = async {
            if approvers.is_empty() {
                return std::future::pending().await;
            }
            select_all(approvers.iter().map(|approver| approver.answer(question))).await.0
        };
        let mut answer = tokio::select! {
            biased;
            answer = first => answer,
            () = expiry(question) => Answer::none(TOO_LATE),
        };
        answer.choice.take_if(|_| question.choices.is_empty() && !question.from_agent);
        loop {
            let input = Input::Answer { question_id: question.id.clone(), answer: answer.clone() };
            let store = || self.apply(&question.task_id, input.clone());
            match store.retry(every(RETRY_PAUSE)).await {
                Ok(Applied::Rejected(Rejection::NotOnOffer(_))) => {
                    answer = Answer::none("the answer chose a pattern that was not on offer");
                }
                Ok(Applied::Rejected(_)) if answer.approved => answer = Answer::none(TOO_LATE),
                _ => return,
            }
        }
    }
}

/// Waits until the question expires. The operator has been told a time of day, so the wait goes by
/// the wall clock.
async fn expiry(question: &Question) {
    let Some(time) = question.expiry() else { return std::future::pending().await };
    while let Ok(left) = Duration::try_from(time.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(Duration::from_secs(10))).await;
    }
}

const ENDED_UNANSWERED: &str = "the task has no open question, because it ended without an answer. \
    Do what its summary says, and then `retry` it";
const LONGEST_ANSWER: usize = 10_000;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const TOO_LATE: &str = "the operator did not answer in time";
