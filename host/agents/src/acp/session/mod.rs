//! Runs one ACP session in one process. A message to a working agent goes as a cancel and then a
//! new prompt.

mod permissions;

use std::time::Duration;

use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, ImageContent, PromptRequest,
};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use self::permissions::Request;
use super::failure;
use super::opening::{Opened, cost_in, open};
use super::run::Run;
use super::wire::{Incoming, Reply, Wire};
use crate::recovery::fresh_prompt;
use hermes_core::agent::{AgentCommand, AgentEvent};
use hermes_util::clock::{output, until, within};
use hermes_util::text::{bounded, one_line};

/// Returns when the run is over, or when it needs another process for a fresh session.
pub async fn converse(run: &mut Run<'_>, mut wire: Wire) -> Result<(), String> {
    run.is_working = true;
    let earlier = run.session.as_ref().map(|saved| saved.id.clone());
    let opening = within(START_TIME, open(&mut wire, run.spec, earlier.as_deref()));
    let Some(opened) = run.link.during(opening).await else {
        run.is_over = true;
        return Ok(());
    };
    let mut opened = match opened.ok_or("The agent opened no session. Check that it speaks ACP.")? {
        Ok(opened) => opened,
        Err(setback) => return run.recover(&setback).await.map(drop),
    };
    run.session_opened(&opened.id, opened.remembered_usd).await;
    for event in std::mem::take(&mut opened.news) {
        run.link.report(event).await;
    }
    let mut session = Session {
        run,
        wire,
        opened,
        reply: None,
        turn: Turn::default(),
        has_prompted: false,
        retry_at: None,
        requests: Vec::new(),
    };
    match earlier {
        Some(_) => session.send_next().await,
        None => session.send_task().await,
    }
    session.drive().await
}

struct Session<'a, 'run> {
    run: &'a mut Run<'run>,
    wire: Wire,
    opened: Opened,
    reply: Option<BoxFuture<'static, Reply>>,
    turn: Turn,
    has_prompted: bool,
    /// After a setback, the next prompt is sent at this time.
    retry_at: Option<Instant>,
    requests: Vec<Request>,
}

#[derive(Default)]
struct Turn {
    words: String,
    has_failed: bool,
    awaits_reply: bool,
}

impl Session<'_, '_> {
    async fn drive(mut self) -> Result<(), String> {
        while self.run.session.is_some() && !self.run.is_over {
            let ask_at = self.requests.iter().filter_map(|request| request.ask_at).min();
            tokio::select! {
                biased;
                command = self.run.link.command() => match command {
                    Some(command) => self.obey(command).await,
                    None => self.close().await,
                },
                Some(incoming) = self.wire.inbox.recv() => self.receive(incoming).await?,
                reply = output(&mut self.reply) => self.turn_ended(reply).await?,
                () = until(self.retry_at) => self.send_next().await,
                () = until(ask_at) => {}
            }
            self.ask_host().await;
        }
        Ok(())
    }

    /// Closes the session, and waits a moment for the turn to end, since some agents say what they
    /// have spent only then.
    async fn close(&mut self) {
        self.run.is_over = true;
        self.cancel();
        if let Some(reply) = self.reply.take() {
            _ = tokio::time::timeout(Duration::from_secs(3), reply).await;
        }
        while let Ok(incoming) = self.wire.inbox.try_recv() {
            _ = self.receive(incoming).await;
        }
    }

    /// Sends the first prompt of a new session.
    async fn send_task(&mut self) {
        let Run { spec, link, starts_afresh, last_told, .. } = &mut *self.run;
        let task = match starts_afresh {
            true => link.during(fresh_prompt(spec, last_told.as_deref())).await,
            false => Some(spec.prompt.clone()),
        };
        let Some(task) = task else {
            self.run.is_over = true;
            return;
        };
        // The heading also keeps a task that starts with a slash from being a command.
        let mut text = format!("The task:\n\n{task}");
        if !self.opened.takes_system_prompt() {
            text = format!("Instructions:\n\n{}\n\n{text}", spec.system_prompt);
        }
        (self.run.has_sent_attachments, self.run.unanswered) = (false, Vec::new());
        self.prompt(text).await;
    }

    async fn send_next(&mut self) {
        self.retry_at = None;
        let Some(message) = &self.run.next else { return };
        let text = match message.text.trim_start().starts_with(['/', '$']) {
            true => format!("A message:\n\n{}", message.text),
            false => message.text.clone(),
        };
        self.prompt(text).await;
    }

    async fn prompt(&mut self, text: String) {
        // A process that died may not have saved the prompt that it was working on.
        let mut blocks = std::mem::take(&mut self.run.unanswered);
        if std::mem::replace(&mut self.has_prompted, true) && !self.run.profile.forgets_unanswered {
            blocks.clear();
        }
        self.turn = Turn::default();
        blocks.push(text.into());
        blocks.extend(self.run.link.take_aside().map(|aside| format!("\n\n{aside}").into()));
        if !std::mem::replace(&mut self.run.has_sent_attachments, true) {
            self.attach(&mut blocks).await;
        }
        if self.run.next.take().is_some_and(|message| message.is_awaited) {
            self.run.link.report(AgentEvent::Delivered).await;
        }
        let request = PromptRequest::new(self.opened.id.clone(), blocks.clone());
        self.reply = Some(self.wire.request(request));
        (self.run.unanswered, self.run.is_working) = (blocks, true);
        self.run.link.report(AgentEvent::TurnStarted).await;
        self.expect_reply().await;
    }

    /// ACP shows no request to the model. An agent makes one whenever it has no call to wait for.
    async fn expect_reply(&mut self) {
        self.turn.awaits_reply = true;
        self.run.link.report(AgentEvent::Requesting).await;
    }

    async fn attach(&mut self, blocks: &mut Vec<ContentBlock>) {
        let sees = self.opened.agent["agentCapabilities"]["promptCapabilities"]["image"] == true;
        for attachment in &self.run.spec.attachments {
            let is_picture = attachment.text().is_none();
            if is_picture && !sees {
                let notice =
                    format!("{} is left out: this agent takes no pictures", attachment.name());
                self.run.link.report(AgentEvent::Notice(notice)).await;
                continue;
            }
            blocks.push(format!("\n\n{}", attachment.caption()).into());
            if is_picture {
                let picture = ImageContent::new(attachment.base64(), attachment.media_type());
                blocks.push(ContentBlock::Image(picture));
            }
        }
    }

    async fn obey(&mut self, command: AgentCommand) {
        match command {
            AgentCommand::Tell(text) => {
                self.run.told(text);
                self.interrupt_for_next().await;
            }
            AgentCommand::Allow(id) => self.decided(&id, None).await,
            AgentCommand::Deny { id, reason, .. } => self.decided(&id, Some(reason)).await,
            other => unreachable!("a built-in runner knows every command, {other:?} too"),
        }
    }

    async fn interrupt_for_next(&mut self) {
        match self.reply {
            Some(_) => self.cancel(),
            None => self.send_next().await,
        }
    }

    fn cancel(&mut self) {
        self.wire.notify(CancelNotification::new(self.opened.id.clone()));
        for request in self.requests.drain(..) {
            request.answer("none");
        }
    }

    async fn turn_ended(&mut self, reply: Reply) -> Result<(), String> {
        self.reply = None;
        let words = self.flush_words().await;
        self.run.interrupt_calls().await;
        if self.run.next.is_some() {
            self.send_next().await;
            return Ok(());
        }
        let setback = match reply {
            Ok(_) if self.turn.has_failed => failure::said(&words),
            Ok(reply) if reply["stopReason"] == "end_turn" => {
                self.finished(&reply, words).await;
                return Ok(());
            }
            Ok(reply) => {
                failure::stopped_early(&reply["stopReason"], !self.run.unanswered.is_empty())
            }
            Err(error) => failure::refused("session/prompt", &error, &self.opened.agent),
        };
        if self.run.has_money_left() {
            self.retry_at = Some(Instant::now() + self.run.recover(&setback).await?);
        } else {
            self.run.link.report(AgentEvent::OutOfBudget).await;
        }
        Ok(())
    }

    async fn finished(&mut self, reply: &Value, words: String) {
        let model = self.run.profile.model_at.as_deref().and_then(|at| reply.pointer(at)?.as_str());
        if let Some(name) = model {
            self.run.link.report(AgentEvent::Model(one_line(name, 200))).await;
        }
        self.run.recovery.progressed();
        self.run.unanswered.clear();
        self.run.is_working = false;
        self.run.link.report(AgentEvent::Finished(words)).await;
    }

    async fn receive(&mut self, incoming: Incoming) -> Result<(), String> {
        let update = match incoming {
            Incoming::Update(mut params) => params["update"].take(),
            Incoming::Permission(params, responder) => {
                self.requested(&params, responder);
                return Ok(());
            }
        };
        self.run.link.report(AgentEvent::Alive).await;
        if let Some(sign) = &self.run.profile.failed_turn {
            self.turn.has_failed |= update.pointer(&sign.at).is_some_and(|found| *found == sign.is);
        }
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        let is_reply = ["agent_message_chunk", "agent_thought_chunk", "tool_call"].contains(&kind);
        if is_reply && std::mem::take(&mut self.turn.awaits_reply) {
            self.run.link.report(AgentEvent::Replying).await;
        }
        match kind {
            "agent_message_chunk" => {
                self.run.unanswered.clear();
                self.turn.words += update["content"]["text"].as_str().unwrap_or_default();
                self.turn.words = bounded(&self.turn.words);
            }
            "usage_update" if let Some(usd) = cost_in(&update) => self.run.spent(usd).await,
            "tool_call" | "tool_call_update" => {
                self.run.unanswered.clear();
                self.run.recovery.progressed();
                return self.call_updated(&update).await;
            }
            _ => {}
        }
        Ok(())
    }

    async fn flush_words(&mut self) -> String {
        let words = std::mem::take(&mut self.turn.words).trim().to_owned();
        if !words.is_empty() {
            self.run.link.report(AgentEvent::Text { text: words.clone(), subagent: None }).await;
        }
        words
    }
}

const START_TIME: Duration = Duration::from_mins(2);
