//! This module starts, ends and replaces the CLI's process.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::{Retry, Session, Undelivered};
use crate::claude::decode::{Message, decode};
use crate::claude::encode::{self, Purpose};
use crate::claude::launch::{self, Start};
use crate::lines::object;
use crate::pipes::Process;
use crate::recovery::{Remedy, fresh_prompt};
use crate::setback::Setback;
use hermes_core::agent::AgentEvent;

impl Session<'_> {
    /// Returns false if no money is left to start a process with, or if the run must end first.
    pub(super) async fn launch(&mut self, resume: bool) -> Result<bool, String> {
        // The CLI's own cap starts afresh with each process.
        let budget = self.spec.cost_cap_usd - self.cost.total();
        if budget <= 0.0 {
            self.link.report(AgentEvent::OutOfBudget).await;
            return Ok(false);
        }
        if self.process.is_none() {
            let budget = self.trusts_count.then_some(budget);
            self.state.has_budget = budget.is_some();
            let start = if resume { Start::Resume(&self.id) } else { Start::New(&self.id) };
            let starting =
                launch::start(&self.runner.binary, self.spec, &self.settings, start, budget);
            let Some(started) = self.link.during(starting).await else { return Ok(false) };
            self.process = Some(started?);
        }
        self.ask(Purpose::Initialize);
        if resume {
            (self.state.is_on_trial, self.state.awaits_baseline) = (true, true);
            self.send(encode::empty_turn(&Uuid::new_v4().to_string()));
        } else {
            self.cost.baseline(0.0);
        }
        Ok(true)
    }

    /// Delivers the host's message through a new process.
    pub(super) async fn resume(&mut self) -> Result<(), String> {
        let Some(Undelivered { text, .. }) = self.undelivered.take() else { return Ok(()) };
        self.end_process().await;
        if self.launch(true).await? {
            let uuid = Some(self.say(&text, &[]));
            self.undelivered = Some(Undelivered { text, uuid, resume_at: None });
        }
        Ok(())
    }

    pub(super) async fn exited(&mut self) -> Result<(), String> {
        let Some(process) = self.process.take() else { return Ok(()) };
        let exit = process.reap().await;
        for id in std::mem::take(&mut self.state.open_calls) {
            self.link.report(AgentEvent::interrupted(id)).await;
        }
        let super::ProcessState { working, has_begun, is_on_trial, .. } = self.state;
        self.forget_process().await;
        if is_on_trial && !exit.was_killed {
            self.recover(Setback::lost_session(&exit.to_string())).await
        } else if self.undelivered.as_ref().is_some_and(|message| message.resume_at.is_some()) {
            self.resume().await
        } else if working {
            self.recover(Setback::exited(&exit, has_begun)).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn recover(&mut self, setback: Setback) -> Result<(), String> {
        self.state.working = false;
        let remedy = self.recovery.remedy(&setback);
        if let Remedy::GiveUp(message) = remedy {
            if let Some(blame) = setback.blame() {
                self.link.report(blame).await;
            }
            return Err(message);
        }
        self.link.report(remedy.announcement(&setback)).await;
        match remedy {
            Remedy::GoOn { delay, message } => {
                self.retry = Some(Retry { at: Instant::now() + delay, message });
                Ok(())
            }
            _ => self.start_afresh().await,
        }
    }

    /// Goes on in a process without a cap of its own, after the CLI has stopped at a price that is
    /// not the model's.
    pub(super) async fn lift_budget(&mut self) -> Result<(), String> {
        if self.undelivered.is_some() {
            return self.resume().await;
        }
        self.end_process().await;
        self.retry = Some(Retry { at: Instant::now(), message: AFTER_FALSE_STOP });
        Ok(())
    }

    pub(super) async fn try_again(&mut self) -> Result<(), String> {
        let Some(Retry { message, .. }) = self.retry.take() else { return Ok(()) };
        if self.undelivered.is_some() {
            return self.resume().await;
        }
        if self.process.is_some() {
            self.say(message, &[]);
        } else if self.launch(true).await? {
            let again = self
                .unanswered
                .as_ref()
                .map(|text| format!("\n\nYour last message was:\n\n{text}"));
            self.say(&format!("{message}{}", again.unwrap_or_default()), &[]);
        }
        Ok(())
    }

    async fn start_afresh(&mut self) -> Result<(), String> {
        self.end_process().await;
        let prompt = fresh_prompt(self.spec, self.last_told.as_deref());
        let Some(prompt) = self.link.during(prompt).await else { return Ok(()) };
        self.rename(Uuid::new_v4().to_string()).await;
        let undelivered = self.undelivered.take();
        if self.launch(false).await? {
            let uuid = Some(self.say(&prompt, &self.spec.attachments));
            self.undelivered = undelivered.map(|it| Undelivered { uuid, resume_at: None, ..it });
        }
        Ok(())
    }

    /// Ends the process, gently first so that it saves its session and says what it has spent.
    pub async fn end_process(&mut self) {
        // Even an idle CLI may be about to start a turn for a background job.
        self.ask(Purpose::Interrupt);
        if !self.state.asking_cost_blocks {
            self.ask(Purpose::Cost);
        }
        if let Some(mut process) = self.process.take() {
            process.close_stdin();
            // Background jobs would keep the process alive, so there is little point in waiting.
            let grace = if self.state.has_background { EXIT_GRACE / 4 } else { EXIT_GRACE };
            self.drain(&mut process, grace).await;
            process.terminate();
            self.drain(&mut process, 5 * EXIT_GRACE).await;
            process.reap().await;
        }
        self.forget_process().await;
    }

    async fn drain(&mut self, process: &mut Process, limit: Duration) {
        let deadline = Instant::now() + limit;
        while Instant::now() < deadline
            && let Ok(Some(line)) = timeout_at(deadline, process.line()).await
        {
            let messages = line.and_then(|line| Ok(decode(&object(&line)?)));
            for message in messages.unwrap_or_default() {
                match message {
                    Message::Init { .. } => process.terminate(),
                    Message::Event(AgentEvent::Model(name)) => self.report_model(name).await,
                    Message::Event(event) => self.link.report(event).await,
                    Message::TurnEnded { usage, was_empty, .. } => {
                        self.count_turn(usage, was_empty).await;
                    }
                    Message::Answer { id, body: Ok(body) }
                        if self.state.asked.get(&id) == Some(&Purpose::Cost) =>
                    {
                        self.count_usage(&body).await;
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
}

const AFTER_FALSE_STOP: &str = "Supervisor: you were stopped by mistake, and money is left. Go on \
    with the task, or give your answer again if it is done.";
const EXIT_GRACE: Duration = Duration::from_secs(2);
