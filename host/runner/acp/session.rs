//! One ACP session. A message to a working agent is a cancel, and then a new prompt.

use std::collections::HashMap;
use std::time::Duration;

use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, UntypedMessage};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::calls::{Call, is_plain};
use crate::config::Profile;
use crate::model::agent::{AgentCommand, AgentEvent};
use crate::runner::{Link, RunSpec};
use crate::util::clock::{output, until};
use crate::util::text::{bounded, one_line};

pub enum Incoming {
    Update(Value),
    Permission(Value, Box<Responder<Value>>),
}

pub struct Session<'a> {
    profile: &'a Profile,
    spec: &'a RunSpec,
    link: &'a mut Link,
    connection: ConnectionTo<Agent>,
    inbox: UnboundedReceiver<Incoming>,
    id: Value,
    turn: Option<BoxFuture<'static, Result<Value, String>>>,
    /// For the next prompt, and whether the host waits to hear that it has gone out.
    next: Option<(String, bool)>,
    words: String,
    calls: HashMap<String, Call>,
    requests: Vec<Request>,
}

struct Request {
    call: String,
    options: Value,
    responder: Box<Responder<Value>>,
    /// Until the host has been asked: when to stop waiting for the call's input.
    ask_at: Option<Instant>,
    /// The ids that the host has yet to allow.
    undecided: Vec<String>,
}

impl<'a> Session<'a> {
    pub fn new(
        profile: &'a Profile,
        spec: &'a RunSpec,
        link: &'a mut Link,
        connection: ConnectionTo<Agent>,
        inbox: UnboundedReceiver<Incoming>,
    ) -> Self {
        let (id, words, calls, requests) = Default::default();
        Self {
            profile,
            spec,
            link,
            connection,
            inbox,
            id,
            turn: None,
            next: None,
            words,
            calls,
            requests,
        }
    }

    pub async fn drive(mut self) -> Result<(), String> {
        let mut opening =
            Box::pin(tokio::time::timeout(START_TIME, open(self.connection.clone(), self.spec)));
        let (id, prompt) = loop {
            // Starting takes some agents longer than a short stuck timeout allows.
            self.link.report(AgentEvent::Alive).await;
            tokio::select! {
                opened = &mut opening => break opened.map_err(|_| "The agent opened no session. Check that it speaks ACP.")??,
                () = self.link.ended() => return Ok(()),
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
            }
        };
        self.id = id;
        self.prompt(prompt).await;
        loop {
            let ask_at = self.requests.iter().filter_map(|request| request.ask_at).min();
            tokio::select! {
                            biased;
                            command = self.link.command() => match command {
                                Some(command) => self.obey(command).await,
                                None => {
            self.close().await;
            return Ok(());
            }
                            },
                            Some(incoming) = self.inbox.recv() => self.receive(incoming).await?,
                            reply = output(&mut self.turn) => self.turn_ended(reply).await,
                            () = until(ask_at) => {}
                        }
            self.ask_host().await;
        }
    }

    /// Some agents say what they have spent only when a turn ends.
    async fn close(&mut self) {
        self.cancel();
        if let Some(turn) = self.turn.take() {
            _ = tokio::time::timeout(Duration::from_secs(3), turn).await;
        }
        while let Ok(incoming) = self.inbox.try_recv() {
            _ = self.receive(incoming).await;
        }
    }

    async fn prompt(&mut self, text: String) {
        let prompt = json!({ "sessionId": self.id, "prompt": [{ "type": "text", "text": text }] });
        self.turn = Some(request(&self.connection, "session/prompt", prompt));
        self.link.report(AgentEvent::TurnStarted).await;
    }

    async fn obey(&mut self, command: AgentCommand) {
        let (id, refusal) = match command {
            AgentCommand::Tell(text) => return self.tell(text, true).await,
            AgentCommand::Allow(id) => (id, None),
            AgentCommand::Deny { id, reason } => (id, Some(reason)),
        };
        let Some(position) =
            self.requests.iter().position(|request| request.undecided.contains(&id))
        else {
            return;
        };
        self.requests[position].undecided.retain(|other| *other != id);
        if refusal.is_some() || self.requests[position].undecided.is_empty() {
            let request = self.requests.remove(position);
            self.decide(request, refusal).await;
        }
    }

    async fn decide(&mut self, request: Request, refusal: Option<String>) {
        self.calls.entry(request.call.clone()).or_default().was_decided = true;
        request.answer(if refusal.is_none() { "allow_once" } else { "reject_once" });
        // The protocol has no place for a reason, so it goes as a message.
        if let Some(reason) = refusal.filter(|_| self.next.is_none()) {
            self.tell(reason, false).await;
        }
    }

    async fn tell(&mut self, text: String, is_awaited: bool) {
        self.next = Some((text, is_awaited));
        match self.turn {
            Some(_) => self.cancel(),
            None => self.turn_ended(Ok(Value::Null)).await,
        }
    }

    fn cancel(&mut self) {
        _ = UntypedMessage::new("session/cancel", json!({ "sessionId": self.id }))
            .and_then(|it| self.connection.send_notification(it));
        self.requests.drain(..).for_each(|request| request.answer("none"));
    }

    async fn turn_ended(&mut self, reply: Result<Value, String>) {
        self.turn = None;
        let words = self.flush_words().await;
        for (id, _) in
            std::mem::take(&mut self.calls).into_iter().filter(|(_, call)| call.announced)
        {
            self.link
                .report(AgentEvent::Result { id, output: "(interrupted)".into(), failed: true })
                .await;
        }
        if let Some((text, is_awaited)) = self.next.take() {
            if is_awaited {
                self.link.report(AgentEvent::Delivered).await;
            }
            return self.prompt(text).await;
        }
        let ending = match reply {
            Ok(reply) if reply["stopReason"] == "end_turn" => AgentEvent::Finished(words),
            Ok(reply) => AgentEvent::Failed(format!(
                "The agent stopped early ({}). Make the task smaller, and run it again.",
                reply["stopReason"]
            )),
            Err(cause) => AgentEvent::Failed(cause),
        };
        self.link.report(ending).await;
    }

    async fn receive(&mut self, incoming: Incoming) -> Result<(), String> {
        let id_of = |call: &Value| call["toolCallId"].as_str().unwrap_or_default().to_owned();
        let update = match incoming {
            Incoming::Update(mut params) => params["update"].take(),
            Incoming::Permission(params, responder) => {
                let (call, ask_at) =
                    (id_of(&params["toolCall"]), Some(Instant::now() + INPUT_TIME));
                self.calls.entry(call.clone()).or_default().request(&params["toolCall"]);
                self.requests.push(Request {
                    call,
                    options: params["options"].clone(),
                    responder,
                    ask_at,
                    undecided: Vec::new(),
                });
                return Ok(());
            }
        };
        self.link.report(AgentEvent::Alive).await;
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                self.words = bounded(
                    &(std::mem::take(&mut self.words)
                        + update["content"]["text"].as_str().unwrap_or_default()),
                )
            }
            "usage_update" if update["cost"]["currency"] == "USD" => {
                self.link
                    .report(AgentEvent::Cost(update["cost"]["amount"].as_f64().unwrap_or(0.0)))
                    .await
            }
            "tool_call" | "tool_call_update" => {
                return self.call_updated(id_of(&update), &update).await;
            }
            _ => {}
        }
        Ok(())
    }

    async fn call_updated(&mut self, id: String, update: &Value) -> Result<(), String> {
        let call = self.calls.entry(id.clone()).or_default();
        call.update(update);
        if call.has_input() {
            self.announce(&id).await;
        }
        let Some(result) = self.calls[&id].result(&id, self.profile) else { return Ok(()) };
        let call = self.calls.remove(&id).unwrap_or_default();
        let tool = call.translate(&id, self.profile).swap_remove(0).tool;
        let ran = matches!(&result, AgentEvent::Result { failed: false, .. })
            && !call.was_rejected(self.profile);
        self.link.report(result).await;
        match ran && self.profile.veto && !call.was_decided && self.spec.tools.contains(&tool) {
            true => Err(format!(
                "The agent ran {tool} without asking. Remove the permissions that its own settings give it."
            )),
            false => Ok(()),
        }
    }

    async fn announce(&mut self, id: &str) {
        if let Some(call) = self.calls.get_mut(id).filter(|call| !call.announced) {
            call.announced = true;
            let call = call.translate(id, self.profile).swap_remove(0);
            self.flush_words().await;
            self.link.report(AgentEvent::Call(call)).await;
        }
    }

    /// Puts each request whose input is known to the host.
    async fn ask_host(&mut self) {
        while let Some(position) = self.next_due() {
            let mut request = self.requests.remove(position);
            self.announce(&request.call).await;
            let call = self.calls.entry(request.call.clone()).or_default();
            let parts = call.translate(&request.call, self.profile);
            if self.next.is_some() {
                request.answer("none");
            } else if !parts.iter().all(is_plain) {
                self.decide(request, Some("Supervisor: that call was denied, because it did not say what it would do.".into())).await;
            } else {
                (request.ask_at, request.undecided) =
                    (None, parts.iter().map(|part| part.id.clone()).collect());
                self.requests.push(request);
                for part in parts {
                    self.link.report(AgentEvent::Permission(part)).await;
                }
            }
        }
    }

    fn next_due(&self) -> Option<usize> {
        let has_input =
            |request: &Request| self.calls.get(&request.call).is_some_and(Call::has_input);
        self.requests.iter().position(|request| {
            request.ask_at.is_some_and(|at| at <= Instant::now() || has_input(request))
        })
    }

    async fn flush_words(&mut self) -> String {
        let words = std::mem::take(&mut self.words).trim().to_owned();
        if !words.is_empty() {
            self.link.report(AgentEvent::Text { text: words.clone(), subagent: None }).await;
        }
        words
    }
}

impl Request {
    /// Never an "always" option, which would let later calls pass the gate by.
    fn answer(self, kind: &str) {
        let option =
            self.options.as_array().into_iter().flatten().find(|option| option["kind"] == kind);
        let outcome = option.map_or(
            json!({ "outcome": "cancelled" }),
            |it| json!({ "outcome": "selected", "optionId": it["optionId"] }),
        );
        _ = self.responder.respond(json!({ "outcome": outcome }));
    }
}

/// The session's id, and its first prompt.
async fn open(connection: ConnectionTo<Agent>, spec: &RunSpec) -> Result<(Value, String), String> {
    let agent = request(
        &connection,
        "initialize",
        json!({ "protocolVersion": 1, "clientCapabilities": {} }),
    )
    .await?;
    let mut session = json!({ "cwd": spec.dir.to_string_lossy(), "mcpServers": [] });
    // The heading also keeps a task that starts with a slash from being a command.
    let mut prompt = format!("The task:\n\n{}", spec.prompt);
    match agent["agentCapabilities"]["sessionCapabilities"]["systemPrompt"].is_object() {
        true => {
            session["systemPrompt"] = json!({ "mode": "append", "content": [{ "type": "text", "text": spec.system_prompt }] })
        }
        false => prompt = format!("Instructions:\n\n{}\n\n{prompt}", spec.system_prompt),
    }
    Ok((request(&connection, "session/new", session).await?["sessionId"].take(), prompt))
}

fn request(
    connection: &ConnectionTo<Agent>,
    method: &'static str,
    params: Value,
) -> BoxFuture<'static, Result<Value, String>> {
    let sent = UntypedMessage::new(method, params).map(|message| connection.send_request(message));
    let explain = move |error: agent_client_protocol::Error| {
        format!(
            "The agent refused {method}: {}. Check its login and its model.",
            one_line(&error.to_string(), 500)
        )
    };
    Box::pin(async move { sent.map_err(explain)?.block_task().await.map_err(explain) })
}

const START_TIME: Duration = Duration::from_mins(2);
const INPUT_TIME: Duration = Duration::from_secs(1);
