//! Takes an agent's calls past the deny rules and the host.

use std::time::Duration;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    RequestPermissionOutcome, RequestPermissionResponse, SelectedPermissionOutcome,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Session;
use crate::acp::calls::is_plain;
use crate::acp::run::Message;
use hermes_core::agent::{AgentEvent, ToolCall};

pub struct Request {
    call: String,
    options: Value,
    responder: Box<Responder<Value>>,
    /// The wait for the call's input ends at this time. It is set only until the host has been
    /// asked.
    pub ask_at: Option<Instant>,
    /// The host has yet to allow the calls with these ids.
    undecided: Vec<String>,
}

impl Session<'_, '_> {
    pub(super) fn requested(&mut self, params: &Value, responder: Box<Responder<Value>>) {
        let (call, options) = (id_of(&params["toolCall"]), params["options"].clone());
        self.run.calls.entry(call.clone()).or_default().request(&params["toolCall"]);
        let ask_at = Some(Instant::now() + INPUT_TIME);
        self.requests.push(Request { call, options, responder, ask_at, undecided: Vec::new() });
    }

    pub(super) async fn call_updated(&mut self, update: &Value) -> Result<(), String> {
        let (id, profile) = (id_of(update), self.run.profile);
        let call = self.run.calls.entry(id.clone()).or_default();
        call.update(update);
        if call.has_input() {
            self.announce(&id).await;
        }
        let Some(result) = self.run.calls[&id].result(&id, profile) else { return Ok(()) };
        let call = self.run.calls.remove(&id).unwrap_or_default();
        let ran = matches!(&result, AgentEvent::Result { failed: false, .. })
            && !call.was_rejected(profile);
        self.run.link.report(result).await;
        if self.run.calls.is_empty() {
            self.expect_reply().await;
        }
        if !ran || call.was_decided {
            return Ok(());
        }
        let parts = call.translate(&id, profile);
        let (tool, headline) = (&parts[0].tool, parts[0].headline());
        if profile.veto && self.run.spec.tools.contains(tool) {
            return Err(format!(
                "The agent ran {tool} without asking. Remove the permissions that its own settings give it."
            ));
        }
        match self.broken_rule(parts).await {
            Some(rule) => Err(format!(
                "The agent ran {headline} without asking, which the rule {rule} in the Claude \
                 settings denies. Use a runner that asks before every call."
            )),
            None => Ok(()),
        }
    }

    async fn announce(&mut self, id: &str) {
        if let Some(call) = self.run.calls.get_mut(id).filter(|call| !call.announced) {
            call.announced = true;
            let call = call.translate(id, self.run.profile).swap_remove(0);
            self.flush_words().await;
            self.run.link.report(AgentEvent::Call(call)).await;
        }
    }

    /// Asks the host about each request whose input is known.
    pub(super) async fn ask_host(&mut self) {
        while let Some(position) = self.next_due() {
            let mut request = self.requests.remove(position);
            self.announce(&request.call).await;
            let call = self.run.calls.entry(request.call.clone()).or_default();
            let parts = call.translate(&request.call, self.run.profile);
            if self.run.next.is_some() {
                request.answer("none");
            } else if !parts.iter().all(is_plain) {
                let reason =
                    "Supervisor: that call was denied, because it did not say what it would do.";
                self.answer(request, Some(reason.into())).await;
            } else if let Some(rule) = self.broken_rule(parts.clone()).await {
                let denial = format!("{} is denied by the rule {rule}", parts[0].headline());
                let reason =
                    format!("Supervisor: {denial}. Go on without it, and say so when you finish.");
                self.run.link.report(AgentEvent::Notice(denial)).await;
                self.run.link.report(AgentEvent::Denied(parts[0].clone())).await;
                self.answer(request, Some(reason)).await;
            } else {
                request.ask_at = None;
                request.undecided = parts.iter().map(|part| part.id.clone()).collect();
                self.requests.push(request);
                for part in parts {
                    self.run.link.report(AgentEvent::Permission(part)).await;
                }
            }
        }
    }

    fn next_due(&self) -> Option<usize> {
        let has_input = |request: &Request| {
            let call = self.run.calls.get(&request.call);
            !self.run.profile.title_inputs.is_empty() || call.is_some_and(|call| call.has_input())
        };
        self.requests.iter().position(|request| {
            request.ask_at.is_some_and(|at| at <= Instant::now() || has_input(request))
        })
    }

    async fn broken_rule(&mut self, parts: Vec<ToolCall>) -> Option<String> {
        let rules = self.run.deny.clone();
        let find = move || parts.iter().find_map(|part| rules.against_call(part)).map(String::from);
        let found = tokio::task::spawn_blocking(find).await;
        found.unwrap_or_else(|_| Some("that could not be checked".into()))
    }

    /// Takes the host's decision, which allows a call or gives `refusal` as the reason against it.
    pub(super) async fn decided(&mut self, id: &str, refusal: Option<String>) {
        let awaits = |request: &Request| request.undecided.iter().any(|other| other == id);
        let Some(position) = self.requests.iter().position(awaits) else { return };
        self.requests[position].undecided.retain(|other| other != id);
        if refusal.is_some() || self.requests[position].undecided.is_empty() {
            let request = self.requests.remove(position);
            self.answer(request, refusal).await;
        }
    }

    async fn answer(&mut self, request: Request, refusal: Option<String>) {
        self.run.calls.entry(request.call.clone()).or_default().was_decided = true;
        request.answer(if refusal.is_none() { "allow_once" } else { "reject_once" });
        // The protocol has no place for a reason, so it goes as a message.
        if let Some(text) = refusal.filter(|_| self.run.next.is_none()) {
            self.run.next = Some(Message { text, is_awaited: false });
            self.interrupt_for_next().await;
        }
    }
}

impl Request {
    /// Answers the request, but never with an "always" option, which would let later calls pass the
    /// gate by.
    pub fn answer(self, kind: &str) {
        let mut options = self.options.as_array().into_iter().flatten();
        let chosen = options.find(|option| option["kind"] == kind);
        let outcome = match chosen.and_then(|option| option["optionId"].as_str()) {
            Some(id) => {
                RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id.to_owned()))
            }
            None => RequestPermissionOutcome::Cancelled,
        };
        _ = self.responder.respond(json!(RequestPermissionResponse::new(outcome)));
    }
}

fn id_of(call: &Value) -> String {
    call["toolCallId"].as_str().unwrap_or_default().into()
}

const INPUT_TIME: Duration = Duration::from_secs(1);
