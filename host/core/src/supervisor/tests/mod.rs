//! These tests run the supervisor on a clock that only they move.

mod endings;
mod loops;
mod properties;
mod timers;

use serde_json::{Value, json};

use super::*;

struct Run {
    supervisor: Supervisor,
    now: Duration,
    calls: u32,
    actions: Vec<Action>,
}

fn settings() -> Settings {
    Settings {
        cost_cap_usd: 2.0,
        max_interventions: 3,
        max_withheld: 5,
        stuck_timeout: Duration::from_secs(60),
        tool_timeout: Duration::from_mins(30),
        ..Settings::unlimited()
    }
}

impl Run {
    fn new() -> Self {
        Self::with(settings())
    }

    fn with(settings: Settings) -> Self {
        let mut run = Self {
            supervisor: Supervisor::new(settings),
            now: Duration::ZERO,
            calls: 0,
            actions: Vec::new(),
        };
        run.event(AgentEvent::TurnStarted);
        run
    }

    fn input(&mut self, input: Input) {
        self.actions.extend(self.supervisor.step(self.now, &input));
    }

    fn event(&mut self, event: AgentEvent) {
        self.input(Input::Agent(event));
    }

    fn say(&mut self, text: &str) {
        self.event(AgentEvent::Text { text: text.into(), subagent: None });
    }

    fn start(&mut self, subagent: Option<&str>, tool: &str, input: Value) -> String {
        self.calls += 1;
        let call = ToolCall::new(self.calls.to_string(), tool, input);
        self.event(AgentEvent::Call(ToolCall { subagent: subagent.map(String::from), ..call }));
        self.calls.to_string()
    }

    /// An output that starts with `!` is flagged as an error.
    fn finish(&mut self, id: String, output: &str) {
        self.event(AgentEvent::Result {
            id,
            output: output.trim_start_matches('!').into(),
            failed: output.starts_with('!'),
        });
    }

    fn call(&mut self, tool: &str, input: Value, output: &str) {
        let id = self.start(None, tool, input);
        self.finish(id, output);
    }

    fn bash(&mut self, command: &str, output: &str) {
        self.call("Bash", json!({ "command": command }), output);
    }

    /// Lets time pass, with a tick at each deadline on the way.
    fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(deadline) = self.supervisor.deadline().filter(|deadline| *deadline <= end) {
            self.now = deadline;
            self.input(Input::Tick);
        }
        self.now = end;
    }

    fn findings(&self) -> Vec<&Finding> {
        self.actions
            .iter()
            .filter_map(|action| if let Action::Intervene(it) = action { Some(it) } else { None })
            .collect()
    }

    fn kinds(&self) -> Vec<Kind> {
        self.findings().iter().map(|finding| finding.kind).collect()
    }
}
