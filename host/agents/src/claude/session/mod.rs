//! A session is one conversation with the CLI. It gives one stream of events, over as many
//! processes as it takes.
//!
//! This file takes the host's commands, `reading` takes the CLI's lines, and `processes` starts,
//! ends and replaces the CLI.

mod processes;
mod reading;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::Instant;
use uuid::Uuid;

use super::encode::{self, Purpose, hook_decision};
use super::settings::Settings;
use super::usage::Usage;
use super::{Claude, is_own_model, launch};
use crate::cost::CostMeter;
use crate::lines::BadLine;
use crate::pipes::Process;
use crate::recovery::Recovery;
use crate::{Link, RunSpec};
use hermes_config::Steer;
use hermes_core::agent::{AgentCommand, AgentEvent};
use hermes_core::attachment::Attachment;
use hermes_util::clock::until;
use hermes_util::text::one_line;

pub struct Session<'a> {
    runner: &'a Claude,
    spec: &'a RunSpec,
    settings: Settings,
    link: &'a mut Link,
    id: String,
    process: Option<Process>,
    state: ProcessState,
    cost: CostMeter,
    /// The CLI's count of the cost is the host's too, as far as is known. Only then may the CLI
    /// enforce the cap.
    trusts_count: bool,
    has_reported_unpriced: bool,
    recovery: Recovery,
    retry: Option<Retry>,
    undelivered: Option<Undelivered>,
    /// The host's last message is kept for a fresh session that has to take over.
    last_told: Option<String>,
    /// The host's last message is kept until the model answers, since a process that dies may not
    /// save it.
    unanswered: Option<String>,
    /// This is true if the CLI says when it starts on a message.
    gives_receipts: bool,
    has_checked_tools: bool,
    model: Option<String>,
    requests_sent: u64,
}

/// This state holds for one process only.
#[derive(Default)]
struct ProcessState {
    has_begun: bool,
    working: bool,
    has_background: bool,
    /// The process resumes a session, and has yet to show that this works.
    is_on_trial: bool,
    /// The process has yet to say what its session counts as spent already.
    awaits_baseline: bool,
    /// The session had used this much when the process started.
    baseline: Usage,
    /// The process has been given the cap.
    has_budget: bool,
    /// A request has gone to the model, and its reply has not begun.
    awaits_reply: bool,
    /// The host has been told of a usage limit in this turn, and waits by itself for the limit to
    /// end.
    is_limited: bool,
    rejections_in_a_row: u32,
    /// The runner's open requests are kept by their ids.
    asked: HashMap<String, Purpose>,
    /// The CLI's open requests are kept by the id of the call that each is about.
    hooks: HashMap<String, String>,
    /// These calls wait for the host's decision, and are of tools that the host serves.
    served_calls: BTreeSet<String>,
    /// The host's servers are at work on these answers.
    server_answers: JoinSet<Value>,
    open_calls: BTreeSet<String>,
    cost_is_stale: bool,
    /// A request for the cost would hold the agent up, so only the end of a turn tells the cost.
    asking_cost_blocks: bool,
}

/// The host has a message that the CLI has not started on.
struct Undelivered {
    text: String,
    /// The message has an id once it has been sent.
    uuid: Option<String>,
    /// At this time the runner gives up on the process, and resumes the session in another.
    resume_at: Option<Instant>,
}

/// A retry is a message of the runner's own, which sets the agent going again after a setback.
struct Retry {
    at: Instant,
    message: &'static str,
}

impl<'a> Session<'a> {
    pub fn new(
        runner: &'a Claude,
        spec: &'a RunSpec,
        settings: Settings,
        link: &'a mut Link,
    ) -> Self {
        Self {
            runner,
            spec,
            settings,
            link,
            id: spec.session.id().into(),
            process: None,
            state: ProcessState::default(),
            cost: CostMeter::starting_at(spec.spent_usd),
            trusts_count: spec
                .model
                .as_ref()
                .is_none_or(|name| is_own_model(name) && !spec.prices.contains_key(name)),
            has_reported_unpriced: false,
            recovery: Recovery::new(&spec.recovery_waits),
            retry: None,
            undelivered: None,
            last_told: None,
            unanswered: None,
            gives_receipts: false,
            has_checked_tools: false,
            model: None,
            requests_sent: 0,
        }
    }

    /// Runs until the host asks for the end, or the CLI fails.
    pub async fn drive(&mut self) -> Result<(), String> {
        if !self.open().await? {
            return Ok(());
        }
        loop {
            let resume_at = self.undelivered.as_ref().and_then(|message| message.resume_at);
            let retry_at = self.retry.as_ref().map(|retry| retry.at);
            tokio::select! {
                biased;
                command = self.link.command() => match command {
                    Some(command) => self.obey(command).await?,
                    None => return Ok(()),
                },
                () = until(resume_at) => {
                    self.notice("the agent did not take the message; resuming its session").await;
                    self.resume().await?;
                }
                () = until(retry_at) => self.try_again().await?,
                Some(Ok(answer)) = self.state.server_answers.join_next() => self.send(answer),
                line = next_line(&mut self.process) => match line {
                    Some(line) => self.read(line).await?,
                    None => self.exited().await?,
                },
            }
        }
    }

    /// Sends the first message. Returns false if the run is over before that.
    async fn open(&mut self) -> Result<bool, String> {
        let spec = self.spec;
        // The version is asked for while the CLI starts, but no prompt goes to a CLI that is too
        // old.
        let (is_resumed, message) = match &spec.session {
            crate::Session::New(_) => (false, &spec.prompt),
            crate::Session::Resume { message, .. } => (true, message),
        };
        if !self.launch(is_resumed).await? {
            return Ok(false);
        }
        let version = launch::require_version(&self.runner.binary, spec);
        let Some(version) = self.link.during(version).await else { return Ok(false) };
        version?;
        self.say(message, &spec.attachments);
        self.unanswered = Some(message.clone());
        Ok(true)
    }

    async fn obey(&mut self, command: AgentCommand) -> Result<(), String> {
        let (id, decision) = match command {
            AgentCommand::Tell(text) => return self.tell(text).await,
            // An answer without a decision leaves the CLI's own confinement in force, as a second
            // fence. That would keep out the host's own tools too.
            AgentCommand::Allow(id)
                if self.spec.confined && !self.state.served_calls.remove(&id) =>
            {
                (id, json!({}))
            }
            AgentCommand::Allow(id) => (id, hook_decision("allow", "allowed by the gate")),
            AgentCommand::Deny { id, reason, .. } => (id, hook_decision("deny", &reason)),
            other => unreachable!("a built-in runner knows every command, {other:?} too"),
        };
        if let Some(request_id) = self.state.hooks.remove(&id) {
            let decision = match self.link.take_aside() {
                Some(aside) => encode::with_aside(decision, aside),
                None => decision,
            };
            self.send(encode::answer(&request_id, decision));
        }
        Ok(())
    }

    async fn tell(&mut self, text: String) -> Result<(), String> {
        (self.retry, self.last_told) = (None, Some(text.clone()));
        self.unanswered = Some(text.clone());
        let resume_at = Some(Instant::now() + ANSWER_TIME);
        let last_was_lost =
            self.undelivered.replace(Undelivered { text, uuid: None, resume_at }).is_some();
        if last_was_lost || self.process.is_none() || self.runner.steer == Steer::Resume {
            return self.resume().await;
        }
        if self.state.working || self.state.has_background {
            self.ask(Purpose::Interrupt);
        } else {
            self.send_undelivered();
        }
        Ok(())
    }

    fn send_undelivered(&mut self) {
        if let Some(Undelivered { text, .. }) = self.undelivered.take_if(|it| it.uuid.is_none()) {
            let (uuid, resume_at) =
                (Some(self.say(&text, &[])), Some(Instant::now() + ANSWER_TIME));
            self.undelivered = Some(Undelivered { text, uuid, resume_at });
        }
    }

    async fn rename(&mut self, id: String) {
        self.id.clone_from(&id);
        self.link.report(AgentEvent::Session(id)).await;
    }

    async fn notice(&self, text: &str) {
        self.link.report(AgentEvent::Notice(one_line(text, 800))).await;
    }

    fn ask(&mut self, purpose: Purpose) {
        self.requests_sent += 1;
        let id = format!("host-{}", self.requests_sent);
        self.send(encode::request(
            &id,
            purpose,
            &self.spec.system_prompt,
            &self.link.servers.names(),
        ));
        self.state.asked.insert(id, purpose);
    }

    /// Sends a message, and returns its id.
    fn say(&mut self, text: &str, attachments: &[Attachment]) -> String {
        let uuid = Uuid::new_v4().to_string();
        self.send(encode::message(&uuid, text, attachments));
        self.state.working = true;
        uuid
    }

    fn send(&self, line: Value) {
        if let Some(process) = &self.process {
            process.send(line);
        }
    }
}

async fn next_line(process: &mut Option<Process>) -> Option<Result<String, BadLine>> {
    match process {
        Some(process) => process.line().await,
        None => std::future::pending().await,
    }
}

const ANSWER_TIME: Duration = Duration::from_secs(5);
