//! Works out how long the agent may be silent, which depends on what it is doing.

use std::collections::VecDeque;
use std::time::Duration;

use super::Settings;
use super::limits::Limit;
use crate::agent::{AgentEvent, Headline, canonical_tool};
use hermes_util::clock::spoken;
use hermes_util::text::clip;

#[derive(Default)]
pub struct Activity {
    /// This many shell commands run in the background.
    pub commands: u32,
    /// This many subagents run in the background.
    pub subagents: u32,
    /// A background job has ended since the model was last called, so another turn will follow.
    pub has_unread_news: bool,
    started: bool,
    /// The agent counts as alive at its last sign of life, or until the end of an announced wait.
    alive_at: Duration,
    running: VecDeque<Running>,
    compacting: bool,
    request: Request,
    held: bool,
}

/// This says how far the main agent's request to its model has come.
#[derive(Clone, Copy, Default, PartialEq)]
enum Request {
    #[default]
    None,
    Sent,
    Answering,
}

struct Running {
    id: String,
    subagent: Option<String>,
    /// A subagent has no headline, because it shows its own signs of life.
    headline: Option<Headline>,
    since: Duration,
}

pub struct Stall<'a> {
    pub at: Duration,
    limit: Duration,
    /// The limit comes from this setting.
    pub setting: Limit,
    pub call: Option<&'a Headline>,
}

impl Activity {
    pub fn observe(&mut self, now: Duration, event: &AgentEvent) {
        // These events are the host's own doing, so they say nothing about the agent.
        if matches!(event, AgentEvent::Unpriced | AgentEvent::Notice(_) | AgentEvent::Session(_)) {
            return;
        }
        self.alive_at = match event {
            AgentEvent::Alive => self.alive_at.max(now),
            AgentEvent::Retrying { delay, .. } => now + (*delay).min(LONGEST_RETRY),
            _ => now,
        };
        self.started |= *event != AgentEvent::Alive;
        self.request = match event {
            AgentEvent::Requesting => Request::Sent,
            AgentEvent::Retrying { .. } if self.request != Request::None => Request::Sent,
            AgentEvent::Replying if self.request != Request::None => Request::Answering,
            AgentEvent::Finished(_) | AgentEvent::Failed(_) => Request::None,
            _ => self.request,
        };
        match event {
            AgentEvent::Call(call) => {
                if self.running.len() == MOST_RUNNING {
                    self.running.pop_front();
                }
                self.running.push_back(Running {
                    id: short(&call.id),
                    subagent: call.subagent.as_deref().map(short),
                    headline: (canonical_tool(&call.tool) != "Agent").then(|| Headline::new(call)),
                    since: now,
                });
            }
            AgentEvent::Result { id, .. } => self.finish(now, &short(id)),
            AgentEvent::TurnStarted => self.has_unread_news = false,
            AgentEvent::Compacting => self.compacting = true,
            AgentEvent::Compacted => self.compacting = false,
            AgentEvent::Background { commands, subagents } => {
                self.has_unread_news |= *commands < self.commands || *subagents < self.subagents;
                (self.commands, self.subagents) = (*commands, *subagents);
            }
            AgentEvent::Delivered | AgentEvent::Finished(_) => {
                let background = self.subagents > 0;
                self.running.retain(|call| background && call.subagent.is_some());
                self.compacting = false;
            }
            _ => {}
        }
    }

    /// Waiting for the host, or for a person, is not being stuck.
    pub fn hold(&mut self, now: Duration, held: bool) {
        self.held = held;
        self.restart(now);
    }

    pub fn restart(&mut self, now: Duration) {
        self.alive_at = now;
        for call in &mut self.running {
            call.since = now;
        }
    }

    /// Returns when the agent will count as stuck if nothing more happens.
    pub fn stall(&self, settings: &Settings) -> Option<Stall<'_>> {
        if self.held || settings.stuck_timeout.is_zero() {
            return None;
        }
        // A hung command has heartbeats too, so only its start counts.
        let tools = self.running.iter().filter(|call| call.headline.is_some());
        if let Some(oldest) = tools.min_by_key(|call| call.since) {
            let limit = settings.tool_limit()?;
            let call = oldest.headline.as_ref();
            return Some(Stall { at: oldest.since + limit, limit, setting: Limit::Tool, call });
        }
        let (limit, setting) = self.patience(settings)?;
        Some(Stall { at: self.alive_at + limit, limit, setting, call: None })
    }

    /// Returns how long the agent may give no sign of life while no tool runs, if that is limited.
    fn patience(&self, settings: &Settings) -> Option<(Duration, Limit)> {
        let silence = (settings.stuck_timeout, Limit::Silence);
        let slow = (settings.stuck_timeout * SLOW_WORK_FACTOR, Limit::Silence);
        // The requests of a subagent or a compaction do not show.
        let has_unseen_requests = self.compacting || self.subagents > 0 || !self.running.is_empty();
        if !self.started {
            return Some((settings.stuck_timeout.max(START_TIME), Limit::Silence));
        }
        if !has_unseen_requests && self.request == Request::None {
            return Some(silence);
        }
        let Some(request) = settings.request_timeout else {
            return Some(if has_unseen_requests { slow } else { silence });
        };
        // A server may hold a tool call back until it is whole. Still, a reply that breaks off is
        // more often dead than one that has yet to begin.
        let has_broken_off = !has_unseen_requests && self.request == Request::Answering;
        if has_broken_off && (request.is_zero() || slow.0 < request) {
            return Some(slow);
        }
        let least = if has_unseen_requests { slow } else { silence };
        (!request.is_zero())
            .then(|| if request < least.0 { least } else { (request, Limit::Request) })
    }

    fn finish(&mut self, now: Duration, id: &str) {
        let position = self.running.iter().position(|call| call.id == id);
        let Some(done) = position.and_then(|position| self.running.remove(position)) else {
            return;
        };
        self.has_unread_news &= done.subagent.is_some();
        // A subagent's calls end with it, and the next call of a batch starts only now.
        let background = self.subagents > 0;
        self.running.retain(|call| background || call.subagent.as_deref() != Some(id));
        for call in self.running.iter_mut().filter(|call| call.subagent == done.subagent) {
            call.since = now;
        }
    }
}

impl Stall<'_> {
    pub fn reason(&self) -> String {
        match self.call {
            Some(call) => format!("{call} has been stuck for {}", spoken(self.limit)),
            None if self.setting == Limit::Request => {
                format!("stuck, with no reply from the model for {}", spoken(self.limit))
            }
            None => format!("stuck, with no sign of life for {}", spoken(self.limit)),
        }
    }

    pub fn advice(&self) -> &'static str {
        if self.call.is_some() { SHORTEN } else { CARRY_ON }
    }
}

fn short(id: &str) -> String {
    clip(id, 200).into_owned()
}

pub const CARRY_ON: &str = "Carry on from where you were, in smaller steps.";
pub const SHORTEN: &str =
    "Find out why it does not end, such as a prompt for input, and run it with a time limit.";
const START_TIME: Duration = Duration::from_secs(10);
const SLOW_WORK_FACTOR: u32 = 5;
const LONGEST_RETRY: Duration = Duration::from_hours(24);
const MOST_RUNNING: usize = 256;
