//! One cheap agent call, with no tools, that picks a pattern for a task which none claims.

use std::time::Duration;

use crate::config::Config;
use crate::model::agent::AgentEvent;
use crate::model::task::Task;
use crate::plugin::Plugin;
use crate::routing::Route;
use crate::runner::{Link, RunSpec, Runner};
use crate::util::text::clip;

pub const COST_CAP_USD: f64 = 0.10;
pub const REASONING: &str = "no pattern claims it; an agent picked this one by its description";
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The route, if the agent names exactly one of the patterns, and what asking cost.
pub async fn pick(
    runner: &dyn Runner,
    config: &Config,
    task: &Task,
    offered: &[Plugin],
) -> (Result<Option<Route>, String>, f64) {
    let describe = |plugin: &Plugin| {
        Some(format!("{}: {}\n", plugin.name, plugin.loaded.as_ref().ok()?.manifest.description))
    };
    let patterns: String = offered.iter().filter_map(describe).collect();
    let scratch = match crate::runner::scratch_folder() {
        Ok(scratch) => scratch,
        Err(why) => return (Err(why), 0.0),
    };
    let spec = RunSpec {
        dir: task.dir.clone(),
        prompt: format!(
            "Do not carry out the task below. Reply with only the name of the pattern that fits it \
             best, or with the word none.\n\nPatterns:\n{patterns}\nTask:\n{}",
            clip(&task.text, 2000)
        ),
        system_prompt: String::new(),
        tools: Vec::new(),
        cost_cap_usd: COST_CAP_USD,
        model: config
            .routing_model
            .clone()
            .or_else(|| (config.runner == "claude").then(|| "haiku".into())),
        confined: true,
        trust_folder: false,
        hidden_variables: config.secret_variables(),
        session: crate::runner::Session::fresh(),
        spent_usd: 0.0,
        attachments: Vec::new(),
        scratch: scratch.path().into(),
        describe_changes: None,
        recovery_waits: Vec::new(),
        launcher: crate::launch::Launcher {
            hidden_variables: config.secret_variables(),
            ..Default::default()
        },
        mcp_servers: Default::default(),
    };
    if !runner.abilities().veto {
        return (Err("this runner cannot be kept from using tools".into()), 0.0);
    }

    let (mut link, commands, mut events) = Link::new();
    let listen = async {
        let (mut commands, deadline) = (Some(commands), tokio::time::Instant::now() + TIME_LIMIT);
        let (mut answer, mut cost_usd) = (Err("it gave no answer".into()), 0.0);
        loop {
            let event = tokio::select! {
                event = events.recv() => event,
                () = tokio::time::sleep_until(deadline), if commands.is_some() => Some(AgentEvent::OutOfBudget),
            };
            match event {
                None => return (answer, cost_usd),
                Some(AgentEvent::Cost(usd)) => cost_usd = usd,
                Some(AgentEvent::Finished(words)) => (answer, commands) = (Ok(words), None),
                Some(AgentEvent::Failed(cause)) => (answer, commands) = (Err(cause), None),
                Some(AgentEvent::OutOfBudget | AgentEvent::Permission(_)) => commands = None,
                Some(_) => {}
            }
        }
    };
    let (ran, (answer, cost_usd)) =
        tokio::join!(async move { runner.run(&spec, &mut link).await }, listen);
    let read = |answer: String| {
        let words =
            || answer.split(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter));
        let mut named = offered
            .iter()
            .filter(|plugin| words().any(|word| word.trim_matches('.') == plugin.name));
        let only = named.next().filter(|_| named.next().is_none())?;
        Some(route(&only.name))
    };
    (ran.and(answer).map(read), cost_usd)
}

pub fn route(pattern: &str) -> Route {
    Route::new(pattern, 0.5, REASONING)
}
