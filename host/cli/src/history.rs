//! Implements `history` and `show`.

use std::time::Duration;

use super::output::{Output, table};
use super::result::describe_result;
use super::target::Target;
use hermes_core::history::{TaskStatus, TaskView};
use hermes_core::record::{Gated, Record, Tier};
use hermes_core::task::Intervention;
use hermes_engine::tasks::{Account, AgentStep, StagePrompts};
use hermes_util::clock::spoken;
use hermes_util::error::Result;
use hermes_util::text::{dollars, one_line, short_id};

pub async fn list(
    target: &Target,
    pattern: Option<String>,
    limit: usize,
    output: Output,
) -> Result<u8> {
    let tasks = target.history(pattern.clone(), limit).await?;
    let row = |task: &TaskView| {
        vec![
            short_id(&task.task_id),
            local_time(&task.occurred_at),
            status_for_people(task),
            place_name(task.repo.as_ref().unwrap_or(&task.dir)),
            one_line(&task.pattern, 30),
            dollars(task.cost_usd),
            one_line(&task.task_text, 60),
        ]
    };
    output.print(&tasks, || match tasks.is_empty() {
        true if pattern.is_some() => NONE_OF_THAT_PATTERN.into(),
        true => "No tasks yet. Try: hermes-host run \"fix the bug in calc.py\"".into(),
        false => table(
            &["ID", "WHEN", "STATUS", "REPOSITORY", "PATTERN", "COST", "TASK"],
            tasks.iter().map(row),
        ),
    });
    Ok(0)
}

pub async fn show(target: &Target, id: &str, output: Output) -> Result<u8> {
    let account = target.account(id).await?;
    output.print(&account, || describe(&account));
    Ok(0)
}

/// Returns the last part of a folder or a repository's URL.
pub fn place_name(place: &str) -> String {
    let last = place.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default();
    one_line(last.trim_end_matches(".git"), 30)
}

/// Returns a task's status as people see it. In JSON a waiting task stays `running`, as programs
/// expect.
fn status_for_people(task: &TaskView) -> String {
    match task.status {
        TaskStatus::Running if task.question.is_some() => "waiting".into(),
        TaskStatus::Queued if task.awaited_budget_usd.is_some() => "queued (budget)".into(),
        status => match task.verdict {
            Some(verdict) => format!("{status} ({verdict})"),
            None => status.to_string(),
        },
    }
}

fn describe(account: &Account) -> String {
    let Account { task, events, stream, intervention_places, notes, prompts } = account;
    let place_of = |it: &Intervention| intervention_places.get(&it.step.to_string()).copied();
    let mut text = format!(
        "task {}\n{}\n\n{}: {}, {}, {}, {}\nin {}{}\n\n",
        task.task_id,
        task.task_text,
        status_for_people(task),
        if task.pattern.is_empty() { "not routed yet" } else { &task.pattern },
        dollars(task.cost_usd),
        spoken(Duration::from_millis(task.duration_ms)),
        local_time(&task.occurred_at),
        task.repo.as_ref().unwrap_or(&task.dir),
        describe_result(task),
    );
    for StagePrompts { stage, prompt, system_prompt } in prompts {
        let of_stage = stage.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        for (label, words) in [("system prompt", system_prompt), ("prompt", prompt)] {
            let quoted: String = words.lines().map(|line| format!("  | {line}\n")).collect();
            text += &format!("{label}{of_stage}:\n{quoted}\n");
        }
    }
    for (place, step) in stream.iter().enumerate() {
        for it in task.interventions.iter().filter(|it| place_of(it) == Some(place)) {
            text += &format!("{:10}{}\n", "", describe_intervention(it));
        }
        if let Some(line) = describe_step(step) {
            text += &format!("{:7.1}s  {line}\n", step.at_ms as f64 / 1000.0);
        }
    }
    for note in notes {
        text += &format!("\n{note}");
    }
    for event in events {
        if let Record::Gated(Gated { tier, action, reason, .. }) = Record::read(event)
            && tier != Tier::Auto
        {
            text += &format!("\ngate: {tier}: {action}: {reason}");
        }
    }
    for it in task
        .interventions
        .iter()
        .filter(|it| place_of(it).is_none_or(|place| place >= stream.len()))
    {
        text += &format!("\n{}", describe_intervention(it));
    }
    if let Some(usd) = task.awaited_budget_usd {
        return format!(
            "{}\n\nIt starts by itself once the daily budget has ${usd:.2} free.",
            text.trim_end()
        );
    }
    let last_words = task
        .question
        .as_ref()
        .filter(|_| task.summary.is_empty())
        .map_or(&task.summary, |it| &it.text);
    format!("{}\n\n{last_words}", text.trim_end())
}

fn describe_intervention(it: &Intervention) -> String {
    let effect = match (it.acted, it.recovered) {
        (false, _) => "not delivered",
        (true, Some(true)) => "recovered",
        (true, Some(false)) => "did not recover",
        (true, None) => "acted",
    };
    // The outcome has a failed check's output.
    let first_line = it.message.lines().next().unwrap_or_default();
    let message = one_line(first_line.trim_end_matches("Its output ends:"), 200);
    format!("intervention {} ({effect}): {}\n{:12}{message}", it.step, it.reason, "")
}

fn describe_step(AgentStep { kind, payload, .. }: &AgentStep) -> Option<String> {
    let text = |key: &str| payload[key].as_str().unwrap_or_default();
    let whose = if payload["subagent"].is_string() { "subagent: " } else { "" };
    let label = if payload["failed"] == true { "failed" } else { "result" };
    match kind.as_str() {
        "call" => Some(format!("{whose}{}", text("headline"))),
        "text" => Some(format!("{whose}{}", one_line(text("text"), 200))),
        "result" => Some(format!("  {label}: {}", one_line(text("output"), 160))),
        "note" => Some(text("text").into()),
        _ => None,
    }
}

fn local_time(time: &str) -> String {
    let local = |time: jiff::Timestamp| {
        time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
    };
    time.parse().map_or_else(|_| one_line(time, 16), local)
}

const NONE_OF_THAT_PATTERN: &str =
    "That pattern has no tasks. `memory stats` lists those that have.";
