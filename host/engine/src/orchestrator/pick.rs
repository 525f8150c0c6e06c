//! Picks a pattern for a task that none claims, with one cheap agent call that has no tools.

use std::time::Duration;

use crate::routing::Route;
use hermes_agents::{Link, RunSpec, Runner, Session, scratch_folder};
use hermes_core::agent::AgentEvent;
use hermes_core::task::Task;
use hermes_sandbox::launch::Launcher;
use hermes_util::text::clip;
use hermes_wasm::Plugin;

pub const COST_CAP_USD: f64 = 0.10;
const REASONING: &str = "no pattern claims it; an agent picked this one by its description";
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Pick {
    /// There is a route only if the agent named exactly one of the patterns.
    pub route: Option<Route>,
    /// The cost is `None` if no agent was asked.
    pub cost_usd: Option<f64>,
    pub problem: Option<String>,
}

pub fn spec(task: &Task, offered: &[Plugin], model: Option<String>, launcher: Launcher) -> RunSpec {
    let describe = |plugin: &Plugin| {
        Some(format!("{}: {}\n", plugin.name, plugin.loaded.as_ref().ok()?.manifest.description))
    };
    let patterns: String = offered.iter().filter_map(describe).collect();
    RunSpec {
        dir: task.dir.clone(),
        prompt: format!(
            "Do not carry out the task below. Reply with only the name of the pattern that fits it \
             best, or with the word none.\n\nPatterns:\n{patterns}\nTask:\n{}",
            clip(&task.text, 2000)
        ),
        system_prompt: String::new(),
        tools: Vec::new(),
        scoped_tools: Vec::new(),
        cost_cap_usd: COST_CAP_USD,
        model,
        confined: true,
        trust_folder: false,
        hidden_variables: launcher.hidden_variables.clone(),
        session: Session::fresh(),
        spent_usd: 0.0,
        attachments: Vec::new(),
        scratch: Default::default(),
        describe_changes: None,
        recovery_waits: Vec::new(),
        request_timeout: TIME_LIMIT,
        prices: Default::default(),
        launcher,
        mcp_servers: Default::default(),
    }
}

pub async fn pick(runner: &dyn Runner, mut spec: RunSpec, offered: &[Plugin]) -> Pick {
    let unasked =
        |problem: String| Pick { route: None, cost_usd: Some(0.0), problem: Some(problem) };
    if !runner.abilities().veto {
        return unasked("this runner cannot be kept from using tools".into());
    }
    let scratch = match scratch_folder() {
        Ok(scratch) => scratch,
        Err(problem) => return unasked(problem),
    };
    spec.scratch = scratch.path().into();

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
    match ran.and(answer) {
        Ok(answer) => Pick { route: read(answer), cost_usd: Some(cost_usd), problem: None },
        Err(problem) => Pick { route: None, cost_usd: Some(cost_usd), problem: Some(problem) },
    }
}

pub fn route(pattern: &str) -> Route {
    Route::new(pattern, 0.5, REASONING)
}
