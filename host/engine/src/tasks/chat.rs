//! Decides what a channel's messages may do. A message gives only words: a task's place and options
//! come from `config.toml`.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Intake, Refusal, Tasks};
use crate::delivery::Recipient;
use hermes_config::{Config, DEFAULT_INBOX};
use hermes_core::approver::Answer;
use hermes_core::inbox::{Message, Receipt, Sender};
use hermes_core::state::Phase;
use hermes_core::task::Task;
use hermes_util::text::one_line;

pub struct Chat {
    pub tasks: Arc<Tasks>,
    pub intake: Intake,
    pub longest_queue: u32,
}

#[async_trait]
impl Recipient for Chat {
    async fn receive(&self, channel: &str, message: &Message) -> Receipt {
        let acted = self.act(channel, message).await;
        acted.unwrap_or_else(|refusal| Receipt::Refused(refusal.to_string()))
    }
}

/// A request is one message together with the config that holds for it.
struct Request<'a> {
    channel: &'a str,
    message: &'a Message,
    config: Config,
}

/// A target is the task that a message is about.
struct Target {
    id: String,
    has_ended: bool,
    inbox: Option<String>,
}

impl Chat {
    async fn act(&self, channel: &str, message: &Message) -> Result<Receipt, Refusal> {
        let reply_to = message.value("reply-to").unwrap_or_default();
        if message.id.is_empty() || message.id.len().max(reply_to.len()) > LONGEST_ID {
            return Err(Refusal::Invalid(format!(
                "a message needs an id, and that and its reply-to have at most {LONGEST_ID} bytes. \
                 The plugin is at fault"
            )));
        }
        let request = Request { channel, message, config: self.tasks.config.load()? };
        match message.action.as_str() {
            "submit" => self.submit(&request).await,
            "reply" => self.reply(&request).await,
            "cancel" => {
                let Target { id, .. } = self.target(&request).await?;
                self.tasks.cancel(&id).await?;
                Ok(Receipt::Cancelled(id))
            }
            other => Err(Refusal::Invalid(format!(
                "this host knows no action \"{}\". The plugin may need a later release",
                one_line(other, 40)
            ))),
        }
    }

    async fn submit(&self, request: &Request<'_>) -> Result<Receipt, Refusal> {
        let Request { channel, message, config } = request;
        let (inboxes, name) =
            (config.plugin(channel).inboxes(), message.value("inbox").unwrap_or(DEFAULT_INBOX));
        let Some(template) = inboxes.get(name) else {
            let names: Vec<&str> = inboxes.keys().map(String::as_str).collect();
            return Err(Refusal::Invalid(format!(
                "there is no inbox \"{}\". Name one of these: {}",
                one_line(name, 60),
                names.join(", ")
            )));
        };
        let task =
            Task { origin: Some(format!("chat {channel}")), ..template.task(&message.text)? };
        self.queue(request, task, Some(name.into())).await
    }

    async fn reply(&self, request: &Request<'_>) -> Result<Receipt, Refusal> {
        let Target { id, has_ended, inbox } = self.target(request).await?;
        let text = request.message.text.clone();
        if has_ended {
            return self.queue(request, self.tasks.follow_up(&id, text).await?, inbox).await;
        }
        if let Some(question) = self.tasks.view(&id).await?.question.filter(|it| it.from_agent) {
            let by = format!("{}:{}", request.channel, one_line(&request.message.by, 100));
            self.tasks.answer_agent(&id, Some(question.id), text, Answer::new(true, by)).await?;
            return Ok(Receipt::Answered(id));
        }
        self.tasks.nudge(&id, text).await?;
        Ok(Receipt::Nudged(id))
    }

    /// Finds the task that the message names, if this channel may reach it. A task from elsewhere
    /// may have a folder or options that this channel was never given.
    async fn target(&self, request: &Request<'_>) -> Result<Target, Refusal> {
        let Request { channel, message, config } = request;
        let start = message.task_id.as_deref().filter(|start| !start.is_empty());
        let start = start.ok_or_else(|| Refusal::Invalid("the message names no task".into()))?;
        let id = self.tasks.whole_id(start).await?;
        let Some(state) = self.tasks.store.task(&id).await? else {
            return Err(Refusal::Conflict(
                "the task's request is not stored: it was imported, or an earlier release did not keep it. Send a new one".into(),
            ));
        };
        let plugin = config.plugin(channel);
        let sender = state.task.sender.filter(|sender| sender.channel == *channel);
        let inbox =
            sender.and_then(|it| it.inbox).filter(|name| plugin.inboxes().contains_key(name));
        if inbox.is_none() && !plugin.steers_all {
            return Err(Refusal::Conflict(format!(
                "the task came from none of this channel's inboxes. To reach every task, set \
                 steers-all = true under [plugins.{channel}]"
            )));
        }
        Ok(Target { id, has_ended: state.phase == Phase::Ended, inbox })
    }

    async fn queue(
        &self,
        request: &Request<'_>,
        task: Task,
        inbox: Option<String>,
    ) -> Result<Receipt, Refusal> {
        let Request { channel, message, config } = request;
        let sender = Sender {
            channel: channel.to_string(),
            by: one_line(&message.by, 100),
            inbox,
            reply_to: message.value("reply-to").map(String::from),
        };
        let task = self
            .intake
            .accept_for_queue(Task { sender: Some(sender), ..task }, Some(config))
            .await?;
        // No header holds a line break, so no client of the API can use up a message's key.
        let key = format!("chat\n{channel}\n{}", message.id);
        match self.tasks.submit(task, Some(key), self.longest_queue).await {
            // The message has come again, and its inbox's options have changed since the first
            // time.
            Err(Refusal::Conflict(_)) => {
                Err(Refusal::Conflict("this message has already started a task".into()))
            }
            submitted => submitted.map(Receipt::Queued),
        }
    }
}

const LONGEST_ID: usize = 200;
