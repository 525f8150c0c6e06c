//! Puts questions to a channel. What was asked and answered is in the store, so it outlasts the
//! host, and whichever process polls collects the answers for all.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;

use super::backoff::Backoff;
use super::context::AdapterContext;
use hermes_core::approver::{Answer, Approver, Question};
use hermes_store::Asked;

pub struct ChannelApprover {
    pub context: Arc<AdapterContext>,
    pub name: String,
}

#[async_trait]
impl Approver for ChannelApprover {
    async fn answer(&self, question: &Question) -> Answer {
        // A button press is kept for only a short while, so the pause stays short too.
        let mut backoff = Backoff::up_to(Duration::from_secs(4));
        loop {
            let result = match self.step(question).await {
                Ok(Some(answer)) => {
                    return Answer { by: format!("{}:{}", self.name, answer.by), ..answer };
                }
                other => other.map(drop).map_err(|error| format!("{error:#}")),
            };
            backoff.after(&self.context, &self.name, result).await;
        }
    }
}

impl ChannelApprover {
    async fn step(&self, question: &Question) -> anyhow::Result<Option<Answer>> {
        let (store, name) = (&self.context.store, &self.name);
        let (redactor, poller) = (&self.context.config.redactor, poller_lock(name));
        let data = store.plugin_data(name);
        let adapter = self.context.open(name).await.map_err(anyhow::Error::msg)?;
        let mailbox = adapter.mailbox.context("it takes no answers")?;
        match data.asked(question.id.clone()).await? {
            Asked::Answered(answer) => return Ok(Some(answer)),
            Asked::Unanswered => {}
            Asked::NotYet => {
                // Nobody polls meanwhile, or a quick answer would find its question not yet open.
                let _only_poller = store.lock(&poller).await?;
                // Another host may have asked while this one waited.
                if !matches!(data.asked(question.id.clone()).await?, Asked::NotYet) {
                    return Ok(None);
                }
                let mut question = question.clone();
                question.text = redactor.text(&question.text);
                question.choices.iter_mut().for_each(|it| *it = redactor.text(it));
                let reply_to = self.context.reply_to(name, &question.task_id).await;
                mailbox.ask(&question, reply_to).await.map_err(anyhow::Error::msg)?;
                data.note_asked(question.id).await?;
            }
        }
        // An inbox polls nearly all the time, so a single try would seldom get a turn.
        let turn = tokio::time::timeout(POLL_PAUSE, store.lock(&poller)).await;
        let Ok(only_poller) = turn else { return Ok(None) };
        let only_poller = only_poller?;
        let cursor = data.mark(CURSOR).await?.unwrap_or_default();
        let (answers, next) = mailbox.answers(&cursor).await.map_err(anyhow::Error::msg)?;
        if next != cursor || !answers.is_empty() {
            data.keep_answers(answers, CURSOR, next).await?;
        }
        drop(only_poller);
        if let Asked::Answered(answer) = data.asked(question.id.clone()).await? {
            return Ok(Some(answer));
        }
        tokio::time::sleep(POLL_PAUSE).await;
        Ok(None)
    }
}

/// A service may allow only one poller, for answers and messages together.
pub fn poller_lock(channel: &str) -> String {
    format!("{channel}.{CURSOR}")
}

const CURSOR: &str = "answers";
pub const POLL_PAUSE: Duration = Duration::from_millis(500);
