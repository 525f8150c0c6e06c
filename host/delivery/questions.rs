//! A channel as somebody to ask. What was asked and answered is in the store, so it outlasts the
//! host, and whichever process polls collects the answers for all.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{AdapterContext, Backoff};
use crate::model::approver::{Answer, Approver, Question};

pub struct ChannelApprover {
    pub context: Arc<AdapterContext>,
    pub name: String,
}

#[async_trait]
impl Approver for ChannelApprover {
    async fn answer(&self, question: &Question) -> Answer {
        let mut backoff = Backoff::default();
        loop {
            let result = match self.step(question).await {
                Ok(Some(answer)) => {
                    return Answer { by: format!("{}:{}", self.name, answer.by), ..answer };
                }
                other => other.map(drop).map_err(|error| format!("{error:#}")),
            };
            // A button press is kept for only a short while, so the pause stays short too.
            backoff.failures = backoff.failures.min(3);
            backoff.after(&self.context, &self.name, result).await;
        }
    }
}

impl ChannelApprover {
    async fn step(&self, question: &Question) -> anyhow::Result<Option<Answer>> {
        let (AdapterContext { store, home, memory, .. }, name) = (&*self.context, &self.name);
        let known = store.answer(name, &question.id)?;
        let mailbox = self
            .context
            .open(name)
            .await
            .and_then(|it| it.mailbox.ok_or("it takes no answers".into()));
        let mailbox = mailbox.map_err(anyhow::Error::msg)?;
        match known {
            Some(Some(answer)) => return Ok(Some(answer)),
            Some(None) => {}
            None => {
                // Nobody polls meanwhile, or a quick answer would find its question not yet open.
                let _only_poller = home.wait_for_lock(&format!("{name}.{CURSOR}")).await?;
                let question =
                    Question { text: memory.redactor.text(&question.text), ..question.clone() };
                mailbox.ask(&question).await.map_err(anyhow::Error::msg)?;
                store.open_question(name, &question.id)?;
            }
        }
        let only_poller = home.lock_file(&format!("{name}.{CURSOR}"))?;
        if only_poller.try_lock().is_ok() {
            let cursor = store.mark(name, CURSOR)?.unwrap_or_default();
            let (answers, next) = mailbox.answers(&cursor).await.map_err(anyhow::Error::msg)?;
            if next != cursor || !answers.is_empty() {
                store.keep_answers(name, &answers, CURSOR, &next)?;
            }
        }
        drop(only_poller);
        let answer = store.answer(name, &question.id)?.flatten();
        if answer.is_none() {
            tokio::time::sleep(POLL_PAUSE).await;
        }
        Ok(answer)
    }
}

const CURSOR: &str = "answers";
const POLL_PAUSE: Duration = Duration::from_millis(500);
