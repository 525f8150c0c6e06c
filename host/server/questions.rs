//! The API as somebody to ask.

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use crate::model::approver::{Answer, Approver, Question};

/// The open questions, by task. A task has one at a time.
#[derive(Default)]
pub struct Desk {
    open: Mutex<HashMap<String, (Question, oneshot::Sender<Answer>)>>,
}

impl Desk {
    /// Opens a question at once. The approver that it returns gives the reply to it.
    pub fn post(&self, question: &Question) -> Posted {
        let (sender, receiver) = oneshot::channel();
        self.open().insert(question.task_id.clone(), (question.clone(), sender));
        Posted(receiver.into())
    }

    pub fn questions(&self) -> Vec<Question> {
        let mut questions: Vec<_> =
            self.open().values().map(|(question, _)| question.clone()).collect();
        questions.sort_by(|a, b| (&a.expires_at, &a.id).cmp(&(&b.expires_at, &b.id)));
        questions
    }

    pub fn question(&self, task_id: &str) -> Option<Question> {
        self.open().get(task_id).map(|(question, _)| question.clone())
    }

    /// False if that question is no longer open.
    pub fn reply(&self, question: &Question, answer: Answer) -> bool {
        let mut open = self.open();
        let is_open = open.get(&question.task_id).is_some_and(|(it, _)| it.id == question.id);
        is_open
            && open.remove(&question.task_id).is_some_and(|(_, sender)| sender.send(answer).is_ok())
    }

    /// Also clears away the questions that were answered elsewhere.
    fn open(&self) -> MutexGuard<'_, HashMap<String, (Question, oneshot::Sender<Answer>)>> {
        let mut open = self.open.lock();
        open.retain(|_, (_, sender)| !sender.is_closed());
        open
    }
}

#[async_trait]
impl Approver for Desk {
    async fn answer(&self, question: &Question) -> Answer {
        self.post(question).answer(question).await
    }
}

pub struct Posted(tokio::sync::Mutex<oneshot::Receiver<Answer>>);

#[async_trait]
impl Approver for Posted {
    async fn answer(&self, _: &Question) -> Answer {
        (&mut *self.0.lock().await)
            .await
            .unwrap_or_else(|_| Answer::none("the question was withdrawn"))
    }
}

/// Stands in for the operator before an agent starts, so that a task which awaits an answer holds
/// no place among the running ones. It gives the answers that there are, and notes a new question.
pub struct Deferral {
    pub answers: Vec<(String, Answer)>,
    pub asked: Mutex<Option<Question>>,
}

#[async_trait]
impl Approver for Deferral {
    async fn answer(&self, question: &Question) -> Answer {
        // By its words, so that a yes to one request is none to a plugin that now asks for more.
        if let Some((_, answer)) = self.answers.iter().find(|(text, _)| *text == question.text) {
            return answer.clone();
        }
        *self.asked.lock() = Some(question.clone());
        Answer::none("it has not been given yet")
    }
}
