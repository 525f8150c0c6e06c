//! Describes what an ended task has left, as `run`, `follow` and `show` print it.

use serde::{Deserialize, Serialize};

use hermes_core::changes::{Changes, Warning};
use hermes_core::landing::Landed;
use hermes_core::proof::Proof;
use hermes_core::review::Review;
use hermes_core::task::StageOutcome;
use hermes_util::text::{one_line, regex, short_id};

/// An outcome and a task's view share these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Traces {
    stages: Vec<StageOutcome>,
    verified: Option<bool>,
    proof: Option<Proof>,
    reviews: Vec<Review>,
    skills: Vec<String>,
    after: Vec<String>,
    changes: Option<Changes>,
    warnings: Vec<Warning>,
    branch: Option<String>,
    worktree: Option<String>,
    landed: Option<Landed>,
    undone: bool,
    discarded: bool,
}

/// Cuts a failed command's output at the end of a summary down to what says why it failed.
pub fn abridged(summary: &str, task_id: &str) -> String {
    const MARK: &str = "Its output ends:\n";
    const MOST_LINES: usize = 20;
    let Some((account, output)) = summary.rsplit_once(MARK) else {
        return summary.trim_end().into();
    };
    if output.lines().count() <= MOST_LINES {
        return summary.trim_end().into();
    }
    let routine = regex(
        r"^\s*($|[✓✔]|ok\b|(Compiling|Checking|Downloaded|PASS) |at .*node(:|_modules))|\bok$| PASSED\b",
    );
    let telling: Vec<_> = output.lines().filter(|line| !routine.is_match(line)).collect();
    let kept = &telling[telling.len().saturating_sub(MOST_LINES)..];
    let more = output.lines().count() - kept.len();
    format!(
        "{account}{MARK}{}\n(`show {}` has {more} more lines.)",
        kept.join("\n"),
        short_id(task_id)
    )
}

/// Each line starts with a newline.
pub fn describe_result(task: &impl Serialize) -> String {
    let traces: Traces = serde_json::from_value(serde_json::json!(task)).unwrap_or_default();
    let mut lines = Vec::new();
    if !traces.stages.is_empty() {
        let names: Vec<_> = traces.stages.iter().map(|stage| stage.name.as_str()).collect();
        lines.push(format!("stages: {}", names.join(", ")));
    }
    lines.extend(traces.after.iter().map(|id| format!("after task {}", short_id(id))));
    if !traces.skills.is_empty() {
        lines.push(format!("skills offered: {}", traces.skills.join(", ")));
    }
    lines.extend(
        traces.verified.map(|passed| if passed { "check passed" } else { "check failed" }.into()),
    );
    lines.extend(traces.proof.iter().flat_map(Proof::lines));
    if let Some(changes) = traces.changes {
        lines.extend(changes.lines(20));
        lines.extend(changes.commit_lines(10));
        lines.extend(changes.ignored.iter().take(20).map(|file| {
            let path = one_line(&file.path, 200);
            format!("{} {path}, which git ignores; `undo` restores it", file.status)
        }));
        if changes.is_empty() && changes.ignored.is_empty() {
            lines.push("no file changed".into());
        }
    }
    if let (Some(branch), Some(path)) = (traces.branch, traces.worktree) {
        let gone = if traces.discarded { ", which has been removed" } else { "" };
        lines.push(format!("on the branch {branch}, in {path}{gone}"));
    }
    lines.extend(traces.landed.as_ref().map(Landed::to_string));
    lines.extend(traces.undone.then(|| "undone".into()));
    // A warning gives the first finding of a review that holds the change.
    let beyond_warning = |review: &Review| review.lines().into_iter().skip(review.holds().into());
    lines
        .extend(traces.reviews.iter().flat_map(beyond_warning).map(|it| format!("review by {it}")));
    lines.extend(traces.warnings.iter().map(|it| format!("warning ({}): {}", it.kind, it.detail)));
    lines.iter().map(|line| format!("\n  {line}")).collect()
}
