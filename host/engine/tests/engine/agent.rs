//! This module holds a native runner that plays a script, and a native pattern.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::project::shell;
use hermes_agents::{Link, RunSpec, Runner};
use hermes_core::agent::{AgentCommand, AgentEvent};
use hermes_core::pattern::{Brief, Claim, MemoryHit, Pattern};
use hermes_core::plan::Plan;

/// In a turn, the agent runs a script, pays for its reply, and finishes with some words.
#[derive(Clone, Copy)]
pub struct Turn {
    pub script: &'static str,
    pub words: &'static str,
    pub cost_usd: f64,
}

pub const fn does(script: &'static str) -> Turn {
    Turn { script, words: "All done.", cost_usd: 0.1 }
}

pub const fn says(words: &'static str) -> Turn {
    Turn { words, ..does("") }
}

/// The agent answers each prompt and each message with its next turn, and then with idle ones.
#[derive(Clone, Default)]
pub struct Agent {
    turns: Arc<Mutex<VecDeque<Turn>>>,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Agent {
    pub fn playing(turns: &[Turn]) -> Self {
        Self { turns: Arc::new(Mutex::new(turns.iter().copied().collect())), ..Self::default() }
    }

    /// Returns what has started each turn. A session's first prompt follows its system prompt.
    pub fn heard(&self) -> Vec<String> {
        self.heard.lock().clone()
    }
}

#[async_trait]
impl Runner for Agent {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let mut message = format!("{}\n{}", spec.system_prompt, spec.prompt);
        let mut spent_usd = spec.spent_usd;
        loop {
            self.heard.lock().push(message);
            let turn = self.turns.lock().pop_front().unwrap_or(does(""));
            shell(&spec.dir, turn.script);
            spent_usd += turn.cost_usd;
            link.report(AgentEvent::Cost(spent_usd)).await;
            link.report(AgentEvent::Finished(turn.words.into())).await;
            let Some(AgentCommand::Tell(next)) = link.command().await else { return Ok(()) };
            link.report(AgentEvent::Delivered).await;
            message = next;
        }
    }
}

/// This pattern claims the tasks that hold a word. Its system prompt is the past that it is given.
#[derive(Clone, Copy)]
pub struct Claiming {
    pub word: &'static str,
    pub hints: &'static [(&'static str, &'static str)],
}

#[async_trait]
impl Pattern for Claiming {
    async fn classify(&self, task: &Brief) -> Result<Option<Claim>, String> {
        Ok(task.text.contains(self.word).then(|| Claim::new(0.9, "it has the word")))
    }

    async fn prepare(&self, task: &Brief, past: &[MemoryHit]) -> Result<Plan, String> {
        let mut plan = Plan::new(&task.text, &["Bash"]);
        plan.system_prompt = past.iter().map(|hit| hit.body.as_str()).collect();
        plan.hints = self.hints.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Ok(plan)
    }
}
