//! Writes the line that describes an event to an operator.

use hermes_core::event::Event;
use hermes_core::record::{Ended, Record, Tier};
use hermes_util::text::{dollars, one_line, short_id};

/// Returns one line on an event that an operator would want to hear of, and `None` for any other.
pub fn status_line(event: &Event) -> Option<String> {
    let id = short_id(&event.task_id);
    Some(one_line(&format!("[{id}] {}", describe(event)?), 1000))
}

/// Describes an event as `status_line` does, but without the task's id.
pub fn describe(event: &Event) -> Option<String> {
    let line = match Record::read(event) {
        Record::Spawned(spawned) => {
            let (cap, task) = (dollars(spawned.cost_cap), one_line(event.text("taskText"), 200));
            format!("started {} (cap {cap}): {task}", spawned.pattern)
        }
        Record::Resumed(_) => "resumed after a restart of its host".into(),
        Record::Gated(gated) if gated.tier != Tier::Auto => {
            let verdict = if gated.allowed { "approved" } else { "denied" };
            let by = gated.by.map(|name| format!(" by {name}")).unwrap_or_default();
            format!("{verdict}{by}: {} ({})", gated.action, gated.reason)
        }
        Record::Intervened(intervention) => format!("intervention: {}", intervention.reason),
        Record::Ended(ended) => {
            let mut parts = vec![format!("{} ({})", ended.status, dollars(ended.cost_usd))];
            parts.extend(facts(&ended));
            format!("{}: {}", parts.join("; "), ended.summary)
        }
        Record::Landed(landed) => landed.to_string(),
        decided @ Record::Decided(_) => format!("its pull request was {}", decided.kind()),
        _ => return None,
    };
    Some(line.trim_end_matches([':', ' ']).into())
}

/// Returns the facts of an ending. They come before the summary, which may be cut.
fn facts(ended: &Ended) -> Vec<String> {
    let mut facts = Vec::new();
    facts.extend(
        ended.verified.map(|passed| if passed { "check passed" } else { "check failed" }.into()),
    );
    facts.extend(ended.proof.iter().flat_map(|proof| proof.lines()));
    facts.extend(ended.warnings.iter().map(|warning| format!("warning: {}", warning.kind)));
    facts.dedup();
    if let Some(changes) = &ended.changes {
        facts.push(match changes.is_empty() {
            true => "no file changed".into(),
            false => [changes.lines(3), changes.commit_lines(3)].concat().join(", "),
        });
    }
    if let (Some(branch), Some(worktree)) = (&ended.branch, &ended.worktree) {
        facts.push(format!("on {branch}, in {worktree}"));
    }
    facts
}
