//! Writes what `eval` says before it spends anything.

use crate::output::count;
use hermes_eval::{Design, Recollection, Session, Slot};
use hermes_util::text::one_line;

pub fn statement(
    session: &Session,
    recollection: Option<&Recollection>,
    daily_budget_usd: Option<f64>,
) -> String {
    let (design, pending) = (session.design, session.pending());
    let mut lines = budget(session, &pending);
    lines.extend(
        daily_budget_usd
            .map(|usd| format!("Trials also count against the daily budget of ${usd:.2}.")),
    );
    lines.extend((0..design.arms.len()).map(|arm| describe_arm(design, arm)));
    match session.stale_results() {
        0 => {}
        stale => lines.push(format!(
            "note: {} will not be used, because a task, an arm or a setting has changed since. \
             The money still counts, unless you pass --restart.",
            count(stale, "earlier result")
        )),
    }
    lines.extend(recollection.into_iter().flat_map(|it| memory_notes(design, it)));
    if design.is_too_small() {
        lines.push(TOO_SMALL.into());
    }
    if let Some(slot) = pending.iter().find(|slot| design.skips_set_up(**slot)) {
        lines.push(format!(
            "warning: the repository of {} has a `setup`, which will be skipped. To run it, set \
             sandbox = true or add the folder to trusted-folders in config.toml.",
            design.tasks[slot.task].entry.name
        ));
    }
    if pending.iter().any(|slot| !design.pair(*slot).is_metered) {
        lines.push(UNMETERED.into());
    }
    if pending.iter().any(|slot| !design.pair(*slot).is_sandboxed) {
        lines.push(UNSANDBOXED.into());
    }
    lines.join("\n") + "\n"
}

fn budget(session: &Session, pending: &[Slot]) -> Vec<String> {
    let (design, spent) = (session.design, session.spent_usd());
    let (all, budget) = (design.slots().count(), design.budget_usd);
    let worst = pending.iter().fold(0.0, |sum, slot| sum + design.pair(*slot).cost_cap_usd);
    let mut lines = vec![
        format!("Budget: ${budget:.2}, of which ${spent:.2} is spent."),
        format!(
            "{} × {} × {} = {}, of which {} still to run.",
            count(design.tasks.len(), "task"),
            count(design.arms.len(), "arm"),
            design.trials,
            count(all, "trial"),
            if pending.len() == 1 { "1 is".into() } else { format!("{} are", pending.len()) },
        ),
    ];
    if spent + worst > budget + 1e-9 && !pending.is_empty() {
        lines.push(format!(
            "At their caps they would cost ${worst:.2}. It stops when the next cap does not fit the budget."
        ));
    }
    lines
}

fn describe_arm(design: &Design, place: usize) -> String {
    let (arm, entry) = (&design.arms[place], &design.arms[place].entry);
    let slots = (0..design.tasks.len()).map(|task| Slot { task, arm: place, number: 1 });
    let cap = slots.map(|slot| design.pair(slot).cost_cap_usd).fold(0.0, f64::max);
    let mut parts = vec![match (&entry.candidate, &entry.pattern, arm.candidate_grant()) {
        (Some(file), Some(name), Some(grant)) => {
            let how = if grant.granted { "granted" } else { "with no grant, so only" };
            format!("{} as {name} ({how} {})", file.display(), grant.tools.join(", "))
        }
        (_, Some(name), _) => name.clone(),
        _ => "each task's own pattern".into(),
    }];
    parts.extend(entry.model.iter().map(|model| format!("model {model}")));
    parts.extend(entry.runner.iter().map(|runner| format!("runner {runner}")));
    parts.push(format!("memory {}", if entry.memory { "on" } else { "off" }));
    format!("  {}: {}, cap ${cap:.2} a trial", entry.name, parts.join(", "))
}

fn memory_notes(design: &Design, recollection: &Recollection) -> Vec<String> {
    let mut notes = Vec::new();
    if recollection.is_behind {
        notes.push(BEHIND.into());
    } else if recollection.task_count() == 0 {
        notes.push("note: memory is empty, so turning it on changes nothing.".into());
    }
    for task in design.tasks.iter().map(|task| &task.entry) {
        for id in task.from.iter().chain(&task.hide).filter(|id| !recollection.has(id)) {
            notes.push(format!(
                "warning: the task {} names {}, which memory does not have. If that is mistyped, \
                 its trials may see their answer.",
                task.name,
                one_line(id, 60)
            ));
        }
    }
    notes
}

const BEHIND: &str = "note: memory has grown since the first trial, and all trials get it as it was \
    then. To measure today's, pass --restart.";
const TOO_SMALL: &str = "warning: with so few trials, every difference will be within the noise. Add \
    tasks, or raise `trials`.";
const UNMETERED: &str = "warning: a runner does not tell its cost while it works, so no cap can stop \
    it and the budget may be passed. A trial of unknown cost counts as its cap.";
const UNSANDBOXED: &str = "note: not sandboxed: with Bash, a trial can do all that you can, and \
    could search this machine for its answer. sandbox = true in config.toml prevents that.";
