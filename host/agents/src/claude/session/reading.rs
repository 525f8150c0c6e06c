//! This module handles each line that the CLI sends to the session.

use std::time::Duration;

use serde_json::Value;

use super::Session;
use crate::claude::decode::{Ending, Message, decode, usage_in};
use crate::claude::encode::{self, Purpose};
use crate::claude::failure::LOG_IN;
use crate::claude::launch::check_version;
use crate::claude::usage::Usage;
use crate::lines::{BadLine, object};
use crate::setback::{Cure, Setback};
use hermes_core::agent::{AgentEvent, mcp_server_of};

impl Session<'_> {
    pub(super) async fn read(&mut self, line: Result<String, BadLine>) -> Result<(), String> {
        let messages = match line {
            Ok(line) => match object(&line) {
                Ok(object) => decode(&object),
                Err(bad) => return self.skip(bad, &line),
            },
            Err(bad) => return self.skip(bad, ""),
        };
        for message in messages {
            self.take(message).await?;
        }
        Ok(())
    }

    fn skip(&mut self, bad: BadLine, line: &str) -> Result<(), String> {
        let Some(process) = &mut self.process else { return Ok(()) };
        process.skip(bad, line).map_err(|printed| {
            format!(
                "The agent printed {printed}. Check that `{}` is the real CLI, with nothing else \
                 writing to its output.",
                self.runner.binary.display()
            )
        })
    }

    async fn take(&mut self, message: Message) -> Result<(), String> {
        match message {
            Message::Event(AgentEvent::Model(name)) => self.report_model(name).await,
            Message::Event(event) => self.event(event).await,
            Message::Init { session_id, tools, version, model } => {
                check_version(&version.unwrap_or_default())?;
                if let Some(tools) = tools {
                    self.check_tools(&tools).await?;
                }
                if let Some(id) = session_id.filter(|id| !id.starts_with('-') && *id != self.id) {
                    self.rename(id).await;
                }
                (self.state.working, self.state.has_begun, self.retry) = (true, true, None);
                self.delivered(|_, gives_receipts| !gives_receipts).await;
                self.link.report(AgentEvent::TurnStarted).await;
                // Once there has been a reply, the model that the reply names counts instead.
                if let Some(name) = model.filter(|_| self.model.is_none()) {
                    self.report_model(name).await;
                }
            }
            Message::Receipt { uuid, started } => {
                self.gives_receipts = true;
                self.delivered(|sent, _| started && sent == uuid).await;
            }
            Message::Request { id, call: Some(call) } => {
                self.state.hooks.insert(call.id.clone(), id);
                if self.link.servers.tool_names().any(|tool| tool == call.tool) {
                    self.state.served_calls.insert(call.id.clone());
                }
                self.link.report(AgentEvent::Permission(call)).await;
            }
            Message::Request { id, call: None } => self.send(encode::refusal(&id)),
            Message::ForServer { id, server, message } => {
                let reply = self.link.servers.answer(&server, message);
                self.state
                    .server_answers
                    .spawn(async move { encode::server_answer(&id, reply.await) });
            }
            Message::Answer { id, body } => self.answered(&id, body).await?,
            Message::Spent => self.refresh_cost(),
            Message::Unauthorized { delay } => self.unauthorized(delay).await?,
            Message::TurnEnded { usage, was_empty, ending } => {
                let was_baseline = self.count_turn(usage, was_empty).await;
                if was_baseline && matches!(ending, Ending::Finished(_)) {
                    self.state.is_on_trial = false;
                } else {
                    self.turn_ended(ending).await?;
                }
            }
        }
        Ok(())
    }

    async fn event(&mut self, mut event: AgentEvent) {
        let state = &mut self.state;
        if matches!(event, AgentEvent::Text { .. } | AgentEvent::Call(_)) {
            (state.is_on_trial, state.is_limited, state.rejections_in_a_row) = (false, false, 0);
            self.recovery.progressed();
            self.unanswered = None;
        }
        match &event {
            AgentEvent::Call(call) => drop(state.open_calls.insert(call.id.clone())),
            AgentEvent::Result { id, .. } => {
                state.open_calls.remove(id);
                state.hooks.remove(id);
            }
            AgentEvent::Requesting | AgentEvent::Retrying { .. } => state.awaits_reply = true,
            // Only a reply's first piece is news.
            AgentEvent::Replying if !std::mem::take(&mut state.awaits_reply) => {
                event = AgentEvent::Alive;
            }
            AgentEvent::UsageLimit { .. } => state.is_limited = true,
            AgentEvent::Background { commands, subagents } => {
                state.has_background = commands + subagents > 0;
            }
            _ => {}
        }
        self.link.report(event).await;
    }

    /// Gives up after repeated rejections, since the CLI would try a bad key for three minutes. A
    /// single rejection is a token being refreshed.
    async fn unauthorized(&mut self, delay: Duration) -> Result<(), String> {
        self.state.rejections_in_a_row += 1;
        if self.state.rejections_in_a_row >= MOST_REJECTIONS {
            return Err(format!("The model service rejected the credentials (401). {LOG_IN}"));
        }
        let reason = "401 authentication_failed".into();
        self.link.report(AgentEvent::Retrying { delay, reason }).await;
        Ok(())
    }

    async fn turn_ended(&mut self, ending: Ending) -> Result<(), String> {
        let was_limited = std::mem::take(&mut self.state.is_limited);
        let was_on_trial = std::mem::take(&mut self.state.is_on_trial);
        let event = match ending {
            Ending::OutOfBudget if self.state.has_budget && !self.trusts_count => {
                return self.lift_budget().await;
            }
            Ending::OutOfBudget => AgentEvent::OutOfBudget,
            Ending::Failed(setback) if was_on_trial && setback.cure == Cure::Nudge => {
                return self.recover(Setback::lost_session(&setback.cause)).await;
            }
            // This is the end of the interrupted turn; the one that counts is still to come.
            _ if self.undelivered.is_some() => {
                self.send_undelivered();
                return Ok(());
            }
            Ending::Finished(answer) => AgentEvent::Finished(answer),
            Ending::Failed(setback) if was_limited => AgentEvent::Failed(setback.message()),
            Ending::Failed(setback) => return self.recover(setback).await,
        };
        self.state.working = false;
        self.link.report(event).await;
        Ok(())
    }

    async fn answered(&mut self, id: &str, body: Result<Value, String>) -> Result<(), String> {
        match (self.state.asked.remove(id), body) {
            (Some(Purpose::Initialize), Ok(body)) => self.initialized(&body)?,
            (Some(Purpose::Initialize), Err(error)) => {
                return Err(format!(
                    "The agent refused the gate's hook: {error}. Run `claude update`."
                ));
            }
            (Some(Purpose::Cost), Ok(body)) => {
                self.count_usage(&body).await;
                if std::mem::take(&mut self.state.cost_is_stale) {
                    self.refresh_cost();
                }
            }
            (Some(Purpose::Interrupt), Ok(_)) => self.send_undelivered(),
            _ => {}
        }
        Ok(())
    }

    fn initialized(&mut self, answer: &Value) -> Result<(), String> {
        check_version(answer["claude_code_version"].as_str().unwrap_or_default())?;
        if answer["hook_on_failure_supported"] != true || answer["hooks_applied"] == false {
            return Err(
                "The agent did not confirm that it blocks a tool when the gate's hook fails. \
                        Run `claude update`."
                    .into(),
            );
        }
        self.link.confirm_reporting();
        let mut capabilities = answer["capabilities"].as_array().into_iter().flatten();
        let account = &answer["account"];
        let may_subscribe = account["apiProvider"] == "firstParty"
            && account["apiKeySource"].is_null()
            && account["tokenSource"] != "ANTHROPIC_AUTH_TOKEN";
        self.state.asking_cost_blocks =
            may_subscribe && !capabilities.any(|it| it == "get_usage_detached_v1");
        Ok(())
    }

    /// Checks the offered tools, since the CLI silently drops names that it does not know.
    async fn check_tools(&mut self, offered: &[String]) -> Result<(), String> {
        let is_news = !std::mem::replace(&mut self.has_checked_tools, true);
        for tool in self.spec.tools.iter().filter(|tool| !offered.contains(tool)) {
            let why = match (self.settings.deny.against_tool(tool), mcp_server_of(tool)) {
                (Some(rule), _) => format!("the rule {rule} in the Claude settings denies it"),
                _ if tool == "WebSearch" => "this model provider does not offer it".into(),
                (None, server) => return Err(missing_tool(tool, server)),
            };
            if is_news {
                self.notice(&format!("going on without {tool}: {why}")).await;
            }
        }
        Ok(())
    }

    async fn delivered(&mut self, is_proof: impl Fn(&str, bool) -> bool) {
        let sent = self.undelivered.as_ref().and_then(|message| message.uuid.as_deref());
        if sent.is_some_and(|uuid| is_proof(uuid, self.gives_receipts)) {
            self.undelivered = None;
            self.link.report(AgentEvent::Delivered).await;
        }
    }

    pub(super) async fn report_model(&mut self, name: String) {
        if self.model.as_ref() != Some(&name) {
            self.model = Some(name.clone());
            self.link.report(AgentEvent::Model(name)).await;
        }
    }

    fn refresh_cost(&mut self) {
        if self.state.asked.values().any(|purpose| *purpose == Purpose::Cost) {
            self.state.cost_is_stale = true;
        } else if !self.state.asking_cost_blocks {
            self.ask(Purpose::Cost);
        }
    }

    /// Returns true if this was the empty turn with which a resumed process starts.
    pub(super) async fn count_turn(&mut self, usage: Option<Usage>, was_empty: bool) -> bool {
        let is_baseline = std::mem::take(&mut self.state.awaits_baseline) && was_empty;
        match usage {
            Some(usage) if is_baseline => {
                self.cost.baseline(usage.total_usd);
                self.state.baseline = usage;
            }
            usage => self.report_cost(usage).await,
        }
        is_baseline
    }

    pub(super) async fn count_usage(&mut self, answer: &Value) {
        self.report_cost(usage_in(answer).filter(|_| !self.state.awaits_baseline)).await;
    }

    async fn report_cost(&mut self, usage: Option<Usage>) {
        let (Some(usage), prices) = (usage, &self.spec.prices) else { return };
        if let Some(model) = usage.unpriced(prices)
            && !std::mem::replace(&mut self.has_reported_unpriced, true)
        {
            self.link.report(AgentEvent::Unpriced).await;
            self.notice(&format!(
                "the price of {model} is not known, so this run is unmetered. To have its cost \
                 counted, add [prices.{model:?}] to config.toml"
            ))
            .await;
        }
        let correction = usage.correction(&self.state.baseline, prices);
        self.trusts_count &= correction == 0.0;
        if let Some(total) = self.cost.report(usage.total_usd + correction) {
            self.link.report(AgentEvent::Cost(total)).await;
        }
    }
}

fn missing_tool(tool: &str, server: Option<&str>) -> String {
    let cure = match server {
        Some(server) => format!("Check that the MCP server `{server}` starts and offers it."),
        None => "Correct the name in the pattern, or update the agent.".into(),
    };
    format!("The plan lists the tool {tool}, which the agent does not have. {cure}")
}

const MOST_REJECTIONS: u32 = 3;
