//! This module lets a runner and the host talk while the agent runs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, watch};

use crate::served::Servers;
use hermes_core::agent::{AgentCommand, AgentEvent};

/// A link is a runner's line to the host.
#[derive(Debug)]
pub struct Link {
    events: mpsc::Sender<AgentEvent>,
    commands: mpsc::UnboundedReceiver<AgentCommand>,
    /// These commands came while the runner listened only for the end.
    early: VecDeque<AgentCommand>,
    /// The flag is set once the agent has confirmed that the host hears of each of its calls.
    #[doc(hidden)]
    pub reports_calls: Arc<AtomicBool>,
    /// The host leaves a remark for the agent here.
    #[doc(hidden)]
    pub aside: watch::Sender<Option<String>>,
    /// The host serves these tools itself.
    #[doc(hidden)]
    pub servers: Servers,
}

impl Link {
    /// Returns the link, and the host's ends of it.
    #[doc(hidden)]
    pub fn new() -> (Self, mpsc::UnboundedSender<AgentCommand>, mpsc::Receiver<AgentEvent>) {
        let (events, event_receiver) = mpsc::channel(64);
        let (command_sender, commands) = mpsc::unbounded_channel();
        let link = Self {
            events,
            commands,
            early: VecDeque::new(),
            reports_calls: Arc::default(),
            aside: watch::Sender::new(None),
            servers: Servers::default(),
        };
        (link, command_sender, event_receiver)
    }

    /// Reports an event. The cost is still wanted after the host has asked for the end.
    pub async fn report(&self, event: AgentEvent) {
        _ = self.events.send(event).await;
    }

    #[doc(hidden)]
    pub fn confirm_reporting(&self) {
        self.reports_calls.store(true, Ordering::Relaxed);
    }

    /// Takes what the host wants the agent to hear without being interrupted, such as that its
    /// money is running out. A runner asks whenever it can pass such a remark on.
    pub fn take_aside(&self) -> Option<String> {
        self.aside.send_replace(None)
    }

    /// Returns the host's next command, or `None` when the run must end. It is safe to cancel.
    pub async fn command(&mut self) -> Option<AgentCommand> {
        match self.early.pop_front() {
            Some(command) => Some(command),
            None => self.commands.recv().await,
        }
    }

    /// Waits until the run must end, for a runner whose agent is still starting. Commands are kept
    /// for [`command`](Self::command). It is safe to cancel.
    pub async fn ended(&mut self) {
        while let Some(command) = self.commands.recv().await {
            self.early.push_back(command);
        }
    }

    /// Waits for a part of the agent's start, during which the agent does not count as silent.
    /// Returns `None` if the run must end first.
    #[doc(hidden)]
    pub async fn during<T>(&mut self, start: impl Future<Output = T>) -> Option<T> {
        let mut start = std::pin::pin!(start);
        loop {
            tokio::select! {
                biased;
                () = self.ended() => return None,
                started = &mut start => return Some(started),
                () = tokio::time::sleep(SIGN_OF_LIFE_EVERY) => self.report(AgentEvent::Alive).await,
            }
        }
    }
}

const SIGN_OF_LIFE_EVERY: Duration = Duration::from_millis(500);
