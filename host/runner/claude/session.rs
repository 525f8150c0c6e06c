//! One conversation with the CLI, as one stream of events, over as many processes as it takes.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::Claude;
use super::cost::CostMeter;
use super::decode::{Message, cost_in, decode};
use super::encode::{self, Purpose, hook_decision};
use super::launch::{self, Start, check_version};
use crate::config::Steer;
use crate::model::agent::{AgentCommand, AgentEvent, mcp_server_of};
use crate::runner::lines::{BadLine, object};
use crate::runner::pipes::Process;
use crate::runner::{self, Link, RunSpec};
use crate::util::clock::until;
use crate::util::text::one_line;

pub struct Session<'a> {
    runner: &'a Claude,
    spec: &'a RunSpec,
    link: &'a mut Link,
    id: String,
    process: Option<Process>,
    state: ProcessState,
    cost: CostMeter,
    undelivered: Option<Undelivered>,
    /// The message with which the session was resumed, until the resume has shown that it works.
    resumed_with: Option<String>,
    started_afresh: bool,
    /// Whether this CLI says when it starts on a message.
    gives_receipts: bool,
    requests_sent: u64,
}

/// What holds for one process only.
#[derive(Default)]
struct ProcessState {
    working: bool,
    has_background: bool,
    /// Our open requests, by their ids.
    asked: HashMap<String, Purpose>,
    /// The CLI's open requests, by the id of the call that each is about.
    hooks: HashMap<String, String>,
    cost_is_stale: bool,
    _mcp_config: Option<tempfile::NamedTempFile>,
}

struct Undelivered {
    text: String,
    /// Its id, once it has been sent.
    uuid: Option<String>,
    /// When to give up on this process, and resume the session in another.
    resume_at: Option<Instant>,
}

impl<'a> Session<'a> {
    pub fn new(runner: &'a Claude, spec: &'a RunSpec, link: &'a mut Link) -> Self {
        Self {
            runner,
            spec,
            link,
            id: spec.session.id().into(),
            process: None,
            state: ProcessState::default(),
            cost: CostMeter::starting_at(spec.spent_usd),
            undelivered: None,
            resumed_with: None,
            started_afresh: false,
            gives_receipts: false,
            requests_sent: 0,
        }
    }

    /// Runs until the host asks for the end, or the CLI fails.
    pub async fn drive(&mut self) -> Result<(), String> {
        // The version is asked for while the CLI starts, but no prompt goes to one that is too old.
        let spec = self.spec;
        if !self.launch(matches!(spec.session, runner::Session::Resume { .. })).await? {
            return Ok(());
        }
        let version = launch::installed_version(&self.runner.binary, &spec.dir, &spec.launcher);
        let Some(version) = self.link.during(version).await else { return Ok(()) };
        version?;
        match &spec.session {
            runner::Session::New(_) => drop(self.say(&spec.prompt)),
            runner::Session::Resume { message, .. } => {
                self.say(message);
                self.resumed_with = Some(message.clone());
            }
        }
        loop {
            let resume_at = self.undelivered.as_ref().and_then(|message| message.resume_at);
            let line = async {
                match &mut self.process {
                    Some(process) => process.line().await,
                    None => std::future::pending().await,
                }
            };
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
                line = line => match line.map(messages) {
                    Some(Ok(messages)) => self.read(messages).await?,
                    Some(Err(bad)) => return Err(format!(
                        "The agent printed {bad}. Check that `{}` is the real CLI, with nothing \
                         else writing to its output.",
                        self.runner.binary.display()
                    )),
                    None => self.exited().await?,
                },
            }
        }
    }

    /// Ends the process, gently first so that it saves its session and says what it has spent.
    pub async fn end_process(&mut self) {
        // Even an idle CLI may be about to start a turn for a background job.
        self.ask(Purpose::Interrupt);
        self.ask(Purpose::Cost);
        let Some(mut process) = self.process.take() else { return };
        process.close_stdin();
        // Background jobs would keep it alive, so there is little point in waiting.
        let grace = if self.state.has_background { EXIT_GRACE / 4 } else { EXIT_GRACE };
        self.drain(&mut process, grace).await;
        process.terminate();
        self.drain(&mut process, 5 * EXIT_GRACE).await;
        process.reap().await;
        self.forget_process().await;
    }

    async fn drain(&mut self, process: &mut Process, limit: Duration) {
        let deadline = Instant::now() + limit;
        while Instant::now() < deadline
            && let Ok(Some(line)) = timeout_at(deadline, process.line()).await
        {
            for message in messages(line).unwrap_or_default() {
                match message {
                    Message::Init { .. } => process.terminate(),
                    Message::Event(event) => self.link.report(event).await,
                    Message::TurnEnded { cost_usd, .. } => self.report_cost(cost_usd).await,
                    Message::Answer { id, body: Ok(body) }
                        if self.state.asked.get(&id) == Some(&Purpose::Cost) =>
                    {
                        self.report_cost(cost_in(&body)).await;
                    }
                    _ => {}
                }
            }
        }
    }

    async fn forget_process(&mut self) {
        if std::mem::take(&mut self.state).has_background {
            self.link.report(AgentEvent::Background { commands: 0, subagents: 0 }).await;
        }
    }

    /// Starts a process on a message, and returns the message's id.
    async fn start(&mut self, resume: bool, message: &str) -> Result<String, String> {
        Ok(if self.launch(resume).await? { self.say(message) } else { String::new() })
    }

    /// False if no money is left to start a process with, or the run must end first.
    async fn launch(&mut self, resume: bool) -> Result<bool, String> {
        // The CLI's own cap starts afresh with each process.
        let budget = self.spec.cost_cap_usd - self.cost.total();
        if budget <= 0.0 {
            self.link.report(AgentEvent::OutOfBudget).await;
            return Ok(false);
        }
        if !resume {
            self.cost.baseline(0.0);
        }
        let start = if resume { Start::Resume(&self.id) } else { Start::New(&self.id) };
        let starting = launch::start(&self.runner.binary, self.spec, start, budget);
        let Some(started) = self.link.during(starting).await else { return Ok(false) };
        let (process, mcp_config) = started?;
        (self.process, self.state._mcp_config) = (Some(process), mcp_config);
        self.ask(Purpose::Initialize);
        if resume {
            self.ask(Purpose::Baseline);
        }
        Ok(true)
    }

    async fn resume(&mut self) -> Result<(), String> {
        let Some(Undelivered { text, .. }) = self.undelivered.take() else { return Ok(()) };
        self.end_process().await;
        let uuid = Some(self.start(true, &text).await?);
        self.resumed_with = Some(text.clone());
        self.undelivered = Some(Undelivered { text, uuid, resume_at: None });
        Ok(())
    }

    async fn start_afresh(&mut self, text: String, cause: &str) -> Result<(), String> {
        if std::mem::replace(&mut self.started_afresh, true) {
            return Err(format!(
                "The agent's session could not be resumed, for the second time: {cause}. Check \
                 that it can write to its own folder (~/.claude), and run the task again."
            ));
        }
        self.notice(&format!("the session could not be resumed ({cause}); starting afresh")).await;
        self.state.working = false;
        self.end_process().await;
        self.rename(Uuid::new_v4().to_string()).await;
        let message = format!("{}\n\n{FRESH_START}\n\n{text}", self.spec.prompt);
        let uuid = Some(self.start(false, &message).await?);
        self.undelivered = Some(Undelivered { text, uuid, resume_at: None });
        Ok(())
    }

    async fn exited(&mut self) -> Result<(), String> {
        let Some(process) = self.process.take() else { return Ok(()) };
        let how = process.reap().await;
        let was_working = self.state.working;
        self.forget_process().await;
        if let Some(text) = self.resumed_with.take() {
            self.start_afresh(text, &how).await
        } else if self.undelivered.as_ref().is_some_and(|message| message.resume_at.is_some()) {
            self.resume().await
        } else if was_working {
            Err(format!(
                "The agent exited with no result ({how}). Check that `{} --print hello` works, and \
                 run the task again.",
                self.runner.binary.display()
            ))
        } else {
            Ok(())
        }
    }

    async fn obey(&mut self, command: AgentCommand) -> Result<(), String> {
        let (id, decision) = match command {
            AgentCommand::Tell(text) => return self.tell(text).await,
            // No decision leaves the CLI's own confinement in force, as a second fence.
            AgentCommand::Allow(id) if self.spec.confined => (id, json!({})),
            AgentCommand::Allow(id) => (id, hook_decision("allow", "allowed by the gate")),
            AgentCommand::Deny { id, reason } => (id, hook_decision("deny", &reason)),
        };
        if let Some(request_id) = self.state.hooks.remove(&id) {
            self.send(encode::answer(&request_id, decision));
        }
        Ok(())
    }

    async fn tell(&mut self, text: String) -> Result<(), String> {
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
            let (uuid, resume_at) = (Some(self.say(&text)), Some(Instant::now() + ANSWER_TIME));
            self.undelivered = Some(Undelivered { text, uuid, resume_at });
        }
    }

    async fn read(&mut self, messages: Vec<Message>) -> Result<(), String> {
        for message in messages {
            match message {
                Message::Event(event) => self.event(event).await,
                Message::Init { session_id, tools, version } => {
                    check_version(&version.unwrap_or_default())?;
                    tools.map_or(Ok(()), |tools| check_tools(&self.spec.tools, &tools))?;
                    if let Some(id) = session_id.filter(|id| !id.starts_with('-') && *id != self.id)
                    {
                        self.rename(id).await;
                    }
                    self.state.working = true;
                    self.delivered(|_, gives_receipts| !gives_receipts).await;
                    self.link.report(AgentEvent::TurnStarted).await;
                }
                Message::Receipt { uuid, started } => {
                    self.gives_receipts = true;
                    self.delivered(|sent, _| started && sent == uuid).await;
                }
                Message::Request { id, call: Some(call) } => {
                    self.state.hooks.insert(call.id.clone(), id);
                    self.link.report(AgentEvent::Permission(call)).await;
                }
                Message::Request { id, call: None } => {
                    self.send(encode::refusal(&id));
                }
                Message::Answer { id, body } => self.answered(&id, body).await?,
                Message::Spent => self.refresh_cost(),
                Message::TurnEnded { cost_usd, ending } => {
                    self.report_cost(cost_usd).await;
                    self.turn_ended(ending).await?;
                }
            }
        }
        Ok(())
    }

    async fn event(&mut self, event: AgentEvent) {
        match &event {
            AgentEvent::Text { .. } | AgentEvent::Call(_) | AgentEvent::Retrying { .. } => {
                self.resumed_with = None;
            }
            AgentEvent::UsageLimit { .. } => self.resumed_with = None,
            AgentEvent::Result { id, .. } => drop(self.state.hooks.remove(id)),
            AgentEvent::Background { commands, subagents } => {
                self.state.has_background = commands + subagents > 0;
            }
            _ => {}
        }
        self.link.report(event).await;
    }

    async fn turn_ended(&mut self, ending: AgentEvent) -> Result<(), String> {
        match (self.resumed_with.take(), ending) {
            (Some(text), AgentEvent::Failed(cause)) => {
                let cause = cause.split(". ").next().unwrap_or_default();
                return self.start_afresh(text, cause).await;
            }
            // This is the end of the interrupted turn; the one that counts is still to come.
            (_, ending) if self.undelivered.is_some() && ending != AgentEvent::OutOfBudget => {
                self.send_undelivered();
            }
            (_, ending) => {
                self.state.working = false;
                self.link.report(ending).await;
            }
        }
        Ok(())
    }

    async fn answered(&mut self, id: &str, body: Result<Value, String>) -> Result<(), String> {
        match (self.state.asked.remove(id), body) {
            (Some(Purpose::Initialize), Ok(body)) => {
                check_version(body["claude_code_version"].as_str().unwrap_or_default())?;
            }
            (Some(Purpose::Initialize), Err(error)) => {
                return Err(format!(
                    "The agent refused the gate's hook: {error}. Run `claude update`."
                ));
            }
            (Some(Purpose::Baseline), Ok(body)) => {
                if let Some(usd) = cost_in(&body) {
                    self.cost.baseline(usd);
                }
            }
            (Some(Purpose::Cost), Ok(body)) => {
                self.report_cost(cost_in(&body)).await;
                if std::mem::take(&mut self.state.cost_is_stale) {
                    self.refresh_cost();
                }
            }
            (Some(Purpose::Interrupt), Ok(_)) => self.send_undelivered(),
            _ => {}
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

    fn refresh_cost(&mut self) {
        if self.state.asked.values().any(|purpose| *purpose == Purpose::Cost) {
            self.state.cost_is_stale = true;
        } else {
            self.ask(Purpose::Cost);
        }
    }

    async fn report_cost(&mut self, usd: Option<f64>) {
        if let Some(total) = usd.and_then(|usd| self.cost.report(usd)) {
            self.link.report(AgentEvent::Cost(total)).await;
        }
    }

    async fn rename(&mut self, id: String) {
        self.id.clone_from(&id);
        self.link.report(AgentEvent::Session(id)).await;
    }

    async fn notice(&mut self, text: &str) {
        self.link.report(AgentEvent::Notice(one_line(text, 800))).await;
    }

    fn ask(&mut self, purpose: Purpose) {
        self.requests_sent += 1;
        let id = format!("host-{}", self.requests_sent);
        self.send(encode::request(&id, purpose, &self.spec.system_prompt));
        self.state.asked.insert(id, purpose);
    }

    /// Sends a message, and returns its id.
    fn say(&mut self, text: &str) -> String {
        let uuid = Uuid::new_v4().to_string();
        self.send(encode::message(&uuid, text));
        self.state.working = true;
        uuid
    }

    fn send(&self, line: Value) {
        if let Some(process) = &self.process {
            process.send(line);
        }
    }
}

fn messages(line: Result<String, BadLine>) -> Result<Vec<Message>, BadLine> {
    Ok(decode(&object(&line?)?))
}

/// The CLI drops names that it does not know, without a word.
fn check_tools(wanted: &[String], offered: &[String]) -> Result<(), String> {
    let Some(tool) = wanted.iter().find(|tool| !offered.contains(tool)) else { return Ok(()) };
    let cure = match mcp_server_of(tool) {
        Some(server) => format!("Check that the MCP server `{server}` starts and offers it."),
        None => "Correct the name in the pattern, or update the agent.".into(),
    };
    Err(format!("The plan lists the tool {tool}, which the agent does not have. {cure}"))
}

const ANSWER_TIME: Duration = Duration::from_secs(5);
const EXIT_GRACE: Duration = Duration::from_secs(2);
const FRESH_START: &str = "An earlier attempt at this task was interrupted, and may have changed files. It was sent this:";
