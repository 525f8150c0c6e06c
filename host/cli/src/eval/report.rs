//! Describes the results of an eval for people.

use crate::output::{count, table};
use hermes_eval::{ArmReport, Comparison, Halt, Report, Verdict};

pub fn describe(report: &Report) -> String {
    if report.arms.iter().all(|arm| arm.trials == 0) {
        return "No trial has a result yet.".into();
    }
    let header = ["arm", "passed", "rate", "95% interval", "cost", "a trial", "warnings"];
    let mut parts = vec![by_task(report), table(&header, report.arms.iter().map(arm_row))];
    parts.extend(report.comparisons.iter().map(|it| conclusion(it) + "\n"));
    if report.arms.iter().any(|arm| arm.warnings.contains_key("passed-unchanged")) {
        parts.push(
            "Some trials passed without changing a file. Does each check fail at its commit?\n"
                .into(),
        );
    }
    if report.arms.iter().any(|arm| !arm.is_cost_known) {
        parts.push("~ A trial of unknown cost counts as its cap.\n".into());
    }
    parts.push(format!("Spent ${:.2} of ${:.2}.", report.spent_usd, report.budget_usd));
    parts.join("\n")
}

/// Says why some trials have no result, and how to get one.
pub fn what_is_left(report: &Report) -> Option<String> {
    let has_unrun = report.results.iter().any(|trial| trial.result.verdict == Verdict::NotRun);
    let advice = match report.stopped {
        Some(Halt::Operator) => "Stopped. The same command goes on from here.".into(),
        Some(Halt::Budget { wanted_usd }) if report.spent_usd == 0.0 => format!(
            "The budget has no room for one that may cost ${wanted_usd:.2}. Raise budget-usd, or set \
             a lower cost-cap."
        ),
        Some(Halt::Budget { wanted_usd }) => format!(
            "Stopped by the budget: the next trial may cost ${wanted_usd:.2}, and ${:.2} is left. To go \
             on, raise budget-usd or pass --budget. A lower cost-cap starts all trials anew.",
            (report.budget_usd - report.spent_usd).max(0.0)
        ),
        Some(Halt::DailyBudget { wanted_usd, left_usd }) => format!(
            "Stopped by the daily budget: the next trial may cost ${wanted_usd:.2}, and ${left_usd:.2} is \
             left today. Run this again tomorrow, or raise daily-budget-usd in config.toml."
        ),
        None if has_unrun => {
            "A trial that could not run counts for nothing. Cure the cause, and run \
                              this again."
                .into()
        }
        None => return None,
    };
    Some(format!("\n{} left. {advice}", count(report.left, "trial")))
}

fn by_task(report: &Report) -> String {
    let names = report.arms.iter().map(|arm| &*arm.name);
    let rows = report.tasks.iter().map(|task| {
        let scores = task.scores.iter().map(|score| format!("{}/{}", score.passed, score.trials));
        [task.name.clone()].into_iter().chain(scores).collect()
    });
    table(&["task"].into_iter().chain(names).collect::<Vec<_>>(), rows)
}

fn arm_row(arm: &ArmReport) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let about = if arm.is_cost_known { "" } else { "~" };
    let each =
        (arm.trials > 0).then(|| format!("{about}${:.3}", arm.cost_usd / f64::from(arm.trials)));
    let mut warnings: Vec<_> =
        arm.warnings.iter().map(|(kind, times)| format!("{times} {kind}")).collect();
    warnings.extend((arm.not_run > 0).then(|| format!("{} could not run", arm.not_run)));
    vec![
        arm.name.clone(),
        format!("{}/{}", arm.passed, arm.trials),
        or_dash(arm.pass_rate.map(percent)),
        or_dash(arm.interval.map(|[low, high]| format!("{} to {}", percent(low), percent(high)))),
        format!("{about}${:.2}", arm.cost_usd),
        or_dash(each),
        if warnings.is_empty() { "none".into() } else { warnings.join(", ") },
    ]
}

fn conclusion(comparison: &Comparison) -> String {
    let Comparison { ahead, behind, tasks_won, tasks_lost, .. } = comparison;
    let points = format!("{:.0} points", comparison.difference * 100.0);
    let (p, tasks) = (chance(comparison.p), count(comparison.tasks, "task"));
    if comparison.difference < 1e-9 {
        return format!(
            "{ahead} and {behind} are level on {tasks}. Any difference is within the noise."
        );
    }
    if comparison.within_noise {
        return format!(
            "{ahead} leads {behind} by {points} on {tasks}. That is within the noise ({p}), so it \
             shows no difference."
        );
    }
    let verdict = match comparison.holds_across_tasks {
        true => "so expect the same on similar tasks",
        false => "which is too few to expect the same on other tasks",
    };
    format!(
        "{ahead} beats {behind} by {points} on {tasks}. That is more than chance ({p}).\n\
         It won {tasks_won} and lost {tasks_lost} of them, {verdict} ({}).",
        chance(comparison.p_across_tasks)
    )
}

fn percent(rate: f64) -> String {
    // A rate is a mean over tasks, and no share of a count.
    hermes_util::share::percent(rate, 1_000_000)
}

fn chance(p: f64) -> String {
    if p < 0.001 { "p < 0.001".into() } else { format!("p = {p:.3}") }
}
