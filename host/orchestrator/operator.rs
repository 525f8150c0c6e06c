//! Puts a question to everyone who may answer it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;

use crate::model::approver::{Answer, Approver, Question};
use crate::store::Store;

/// All who can answer about one task, and the time that they have.
#[derive(Clone)]
pub(crate) struct Operator {
    pub task_id: String,
    pub approvers: Vec<Arc<dyn Approver>>,
    pub timeout: Duration,
    /// Where channels keep their open questions, if any are asked.
    pub store: Option<Store>,
}

impl Operator {
    pub async fn ask(&self, text: String, choices: Vec<String>) -> Answer {
        let expires_at = jiff::Timestamp::now()
            .checked_add(self.timeout)
            .ok()
            .filter(|_| !self.timeout.is_zero());
        let question = Question {
            id: uuid::Uuid::new_v4().simple().to_string(),
            task_id: self.task_id.clone(),
            text,
            choices,
            expires_at: expires_at.map(|time| format!("{time:.3}")),
        };
        self.put(&question).await
    }

    /// The first answer wins. With none, the answer is a no by nobody.
    pub async fn put(&self, question: &Question) -> Answer {
        if self.approvers.is_empty() {
            return Answer::none("nobody is there to ask");
        }
        let expiry =
            question.expires_at.as_ref().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        let left = expiry.map(|time| {
            Duration::try_from(time.duration_since(jiff::Timestamp::now())).unwrap_or_default()
        });
        let answer = tokio::select! {
            biased;
            (answer, ..) = select_all(self.approvers.iter().map(|approver| approver.answer(question))) => answer,
            () = crate::util::clock::until(left.map(|left| tokio::time::Instant::now() + left)) => {
                Answer::none("the operator did not answer in time")
            }
        };
        // A row that stays behind is never read again.
        _ = self.store.as_ref().map(|store| store.close_question(&question.id));
        answer
    }
}
