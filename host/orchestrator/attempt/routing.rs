//! Settles the task's pattern: by the vote, else by an agent's pick, else by asking the operator.

use serde_json::json;

use super::{Attempt, Refusal};
use crate::model::event::Progress;
use crate::model::task::Status;
use crate::orchestrator::{pick, plan};
use crate::plugin::Plugin;
use crate::routing::{Route, UNKNOWN};
use crate::util::error::Result;
use crate::util::text::one_line;

impl Attempt<'_> {
    pub(super) async fn classify(&mut self) -> Result<Plugin, Refusal> {
        let (mut route, mut plugin) =
            self.host.choose(&self.task, &self.brief, &self.config).await?;
        let mut named = self.task.pattern.is_some();
        if plugin.is_none() {
            let mut offered = self.host.registry.patterns(&self.config).await?;
            offered.retain(|plugin| plugin.loaded.is_ok() && plugin.grant().granted);
            offered.sort_by_key(|plugin| plugin.name != "general-task");
            if let Some(picked) = self.ask_agent(&offered).await? {
                route = picked;
            } else if let Some(chosen) = self.ask_operator(&offered).await {
                (route, named) = (chosen, true);
            }
            if route.pattern != UNKNOWN {
                plugin = Some(self.host.usable(&route.pattern, &self.config).await?);
            }
        }
        self.pattern.clone_from(&route.pattern);
        let classified = json!({
            "pattern": route.pattern,
            "runner": self.runner,
            "confidence": (f64::from(route.confidence) * 1e4).round() / 1e4,
            "reasoning": route.reasoning,
            "taskText": self.task.text,
            "dir": self.task.dir.to_string_lossy(),
            "named": named,
        });
        self.recorder.record("classified", classified);
        plugin.ok_or_else(|| {
            let summary = match self.approve_command() {
 Some(approve) => format!("No pattern claims this task. To run it anyway:\n{approve} --pattern general-task"),
 None => plan::unclaimed(self.host, &self.task),
};
Refusal::Ending(Status::AwaitingConfirm, summary)
        })
    }

    async fn ask_agent(&mut self, offered: &[Plugin]) -> Result<Option<Route>> {
        if !self.config.route_with_agent || offered.is_empty() {
            return Ok(None);
        }
        // A task that comes back with the operator's answer has been paid for once already.
        let earlier = self.host.memory.task(&self.brief.id)?.unwrap_or_default();
        if !earlier.pattern.is_empty() {
            self.routing_usd = earlier.cost_usd;
            let events = self.host.memory.events_of(&earlier)?;
            let vote = events.iter().rfind(|event| event.kind == "classified");
            let was_picked = vote.is_some_and(|it| it.text("reasoning") == pick::REASONING);
            let is_offered = offered.iter().any(|plugin| plugin.name == earlier.pattern);
            return Ok((was_picked && is_offered).then(|| pick::route(&earlier.pattern)));
        }
        if self.reserve(pick::COST_CAP_USD, None, true)?.is_err() {
            return Ok(None);
        }
        let runner = self.host.runner(&self.runner, &self.config)?;
        let (picked, cost_usd) = pick::pick(&*runner, &self.config, &self.task, offered).await;
        self.routing_usd = cost_usd;
        let warn = |why: &String| {
            self.recorder.show(Progress::Warning(&format!("no agent picked a pattern: {why}")))
        };
        Ok(picked.inspect_err(warn).ok().flatten())
    }

    async fn ask_operator(&self, offered: &[Plugin]) -> Option<Route> {
        let names: Vec<String> = offered.iter().map(|plugin| plugin.name.clone()).collect();
        let first = names.first()?.clone();
        let question = format!(
            "No pattern claims \"{}\". Run it with {first}?",
            one_line(&self.task.text, 200)
        );
        let answer = self.start_operator.ask(question, names.clone()).await;
        let name = Some(answer.choice.unwrap_or(first))
            .filter(|name| answer.approved && names.contains(name))?;
        Some(Route::new(
            &name,
            1.0,
            format!("no pattern claims it; chosen by {}", one_line(&answer.by, 200)),
        ))
    }
}
