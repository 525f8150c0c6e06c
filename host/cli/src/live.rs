//! Shows a run on stderr, with a line for each thing that happens.

use std::sync::atomic::{AtomicU64, Ordering};

use super::output::{Style, count, log_styled};
use hermes_core::agent::AgentEvent;
use hermes_core::event::{Event, Progress};
use hermes_core::record::{Gated, Record, Tier};
use hermes_util::clock::spoken;
use hermes_util::text::one_line;

pub struct LiveView {
    verbose: bool,
    /// The cost so far is kept as the bits of a float.
    cost: AtomicU64,
}

impl LiveView {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, cost: AtomicU64::default() }
    }

    pub fn show(&self, progress: Progress<'_>) {
        let line = match progress {
            Progress::Recorded(event) => self.recorded(event),
            Progress::Agent(AgentEvent::Cost(usd)) => {
                return self.cost.store(usd.to_bits(), Ordering::Relaxed);
            }
            Progress::Agent(event) => {
                let cost = f64::from_bits(self.cost.load(Ordering::Relaxed));
                describe(event, self.verbose).map(|(style, line)| match cost > 0.0 {
                    true => (style, format!("${cost:.3}  {line}")),
                    false => (style, format!("{:8}{line}", "")),
                })
            }
            Progress::Intervening(it) => {
                let style = if it.stopped { Style::Alarm } else { Style::Attention };
                // A failed check's output is printed once, with the outcome.
                let words =
                    if it.kind == "verify" && !self.verbose { &it.reason } else { &it.message };
                Some((style, format!("intervention {} ({}): {words}", it.step, it.kind)))
            }
            Progress::Note(text) => Some((Style::Bold, text.into())),
            Progress::Warning(text) => Some((Style::Attention, format!("warning: {text}"))),
            Progress::Debug(text) => self.verbose.then(|| (Style::Faint, text.into())),
            _ => None,
        };
        if let Some((style, line)) = line {
            log_styled(style, &line);
        }
    }

    fn recorded(&self, event: &Event) -> Option<(Style, String)> {
        match Record::read(event) {
            Record::Classified(route) => {
                Some((Style::Bold, format!("pattern: {} ({})", route.pattern, route.reasoning)))
            }
            Record::Spawned(spawned) => {
                self.cost.store(0, Ordering::Relaxed);
                let (cap, recalled) =
                    (spawned.cost_cap?, count(spawned.recalled.len(), "past task"));
                Some((
                    Style::Bold,
                    format!("runner: {}, cap ${cap:.2}, {recalled} recalled", spawned.runner),
                ))
            }
            Record::Gated(Gated { tier, action, reason, allowed, .. }) if tier != Tier::Auto => {
                let verdict = if allowed { "approved" } else { "denied" };
                Some((Style::Attention, format!("gate: {tier}, {verdict}: {action}: {reason}")))
            }
            _ => None,
        }
    }
}

/// Returns a line for something that the agent did, if it is worth one.
fn describe(event: &AgentEvent, with_results: bool) -> Option<(Style, String)> {
    let whose = |subagent: &Option<String>| if subagent.is_some() { "subagent: " } else { "" };
    Some(match event {
        AgentEvent::Call(call) => {
            (Style::Plain, format!("{}{}", whose(&call.subagent), call.headline()))
        }
        AgentEvent::Text { text, subagent } => {
            (Style::Faint, format!("{}{}", whose(subagent), one_line(text, 200)))
        }
        AgentEvent::Result { output, failed: true, .. } => {
            (Style::Faint, format!("  failed: {}", one_line(output, 160)))
        }
        AgentEvent::Result { output, .. } if with_results => {
            (Style::Faint, format!("  result: {}", one_line(output, 160)))
        }
        AgentEvent::Retrying { delay, reason } => (
            Style::Attention,
            format!("the model service says {reason}; retrying in {}", spoken(*delay)),
        ),
        AgentEvent::Compacting => (Style::Faint, "compacting the conversation".into()),
        AgentEvent::Notice(text) => (Style::Attention, text.clone()),
        _ => return None,
    })
}
