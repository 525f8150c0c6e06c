//! This module has a pattern and an agent that note what they are made to do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use hermes_agents::{Link, RunSpec, Runner, Session};
use hermes_core::agent::{AgentCommand, AgentEvent, ToolCall};
use hermes_core::pattern::{Brief, Claim, MemoryHit, Pattern};
use hermes_core::plan::Plan;

pub const REPLY_USD: f64 = 0.4;
pub const CAP_USD: f64 = 1.0;

/// The deeds say what really happened, whatever the host has recorded. They are filed under the
/// task's text.
pub type Deeds = Arc<Mutex<HashMap<String, Deed>>>;

#[derive(Clone, Debug, Default)]
pub struct Deed {
    pub sessions: Vec<Session>,
    pub spent_usd: f64,
    pub published: u32,
    pub has_finished: bool,
}

pub struct Plain;

#[async_trait]
impl Pattern for Plain {
    async fn classify(&self, _: &Brief) -> Result<Option<Claim>, String> {
        Ok(None)
    }

    async fn prepare(&self, task: &Brief, _: &[MemoryHit]) -> Result<Plan, String> {
        Ok(Plan::new(&task.text, &["Publish"]))
    }
}

/// The agent pays for a reply, asks to publish if its task says so, and finishes.
pub struct Agent(pub Deeds);

#[async_trait]
impl Runner for Agent {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let note = |change: &dyn Fn(&mut Deed)| {
            change(self.0.lock().entry(spec.prompt.clone()).or_default())
        };
        note(&|deed| deed.sessions.push(spec.session.clone()));
        note(&|deed| deed.spent_usd += REPLY_USD);
        link.report(AgentEvent::Cost(spec.spent_usd + REPLY_USD)).await;
        if spec.prompt.contains("publish") {
            link.report(AgentEvent::Permission(ToolCall::new("1", "Publish", json!({})))).await;
            match link.command().await {
                Some(AgentCommand::Allow(_)) => note(&|deed| deed.published += 1),
                Some(_) => {}
                None => return Ok(()),
            }
        }
        if link.during(tokio::time::sleep(Duration::from_millis(30))).await.is_some() {
            note(&|deed| deed.has_finished = true);
            link.report(AgentEvent::Finished("Done.".into())).await;
            link.ended().await;
        }
        Ok(())
    }
}
