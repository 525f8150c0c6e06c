//! `history` and `show`.

use std::time::Duration;

use serde_json::json;

use super::live::describe;
use super::output::{Output, count, log, table};
use crate::memory::{Listing, TaskRecord};
use crate::model::agent::AgentEvent;
use crate::orchestrator::Orchestrator;
use crate::store::agent_events;
use crate::util::clock::spoken;
use crate::util::error::{Error, Result};
use crate::util::text::{dollars, one_line, short_id};

pub fn list(
    host: &Orchestrator,
    pattern: Option<String>,
    limit: usize,
    output: Output,
) -> Result<u8> {
    host.ledger.settle_orphans()?;
    warn_of_malformed(host)?;
    let listing = Listing { pattern: pattern.as_deref(), limit, ..Listing::default() };
    let tasks = host.memory.ask(|index| index.list(&listing))?;
    let row = |task: &TaskRecord| {
        vec![
            short_id(&task.task_id),
            local_time(&task.occurred_at),
            task.status_text(),
            one_line(&task.pattern, 30),
            dollars(task.known_cost()),
            one_line(&task.task_text, 60),
        ]
    };
    output.print(&tasks.iter().map(TaskRecord::view).collect::<Vec<_>>(), || {
        match tasks.is_empty() {
            true if pattern.is_some() => NONE_OF_THAT_PATTERN.into(),
            true => "No tasks yet. Try: hermes-host run \"fix the bug in calc.py\"".into(),
            false => {
                table(&["ID", "WHEN", "STATUS", "PATTERN", "COST", "TASK"], tasks.iter().map(row))
            }
        }
    });
    Ok(0)
}

pub fn show(host: &Orchestrator, id: &str, output: Output) -> Result<u8> {
    host.ledger.settle_orphans()?;
    let task = find(host, id)?;
    let events = host.memory.events_of(&task)?;
    let stream: Vec<_> = agent_events(&host.home, &task.task_id).collect();
    let step = |(at_ms, event): &(u64, AgentEvent)| {
        event
            .as_event()
            .map(|(kind, payload)| json!({ "atMs": at_ms, "kind": kind, "payload": payload }))
    };

    let mut all = task.view();
    (all["events"], all["stream"]) = (json!(events), stream.iter().filter_map(step).collect());
    output.print(&all, || {
        let mut text = format!(
            "task {}\n{}\n\n{}: {}, {}, {}, {}\nin {}\n\n",
            task.task_id,
            task.task_text,
            task.status_text(),
            task.pattern,
            dollars(task.known_cost()),
            spoken(Duration::from_millis(task.duration_ms)),
            local_time(&task.occurred_at),
            task.dir,
        );
        for (at_ms, event) in &stream {
            text.extend(
                describe(event, true)
                    .map(|(_, line)| format!("{:7.1}s  {line}\n", *at_ms as f64 / 1000.0)),
            );
        }
        for event in
            events.iter().filter(|event| event.kind == "gated" && event.text("tier") != "AUTO")
        {
            text += &format!(
                "\ngate: {}: {}: {}",
                event.text("tier"),
                event.text("action"),
                event.text("reason")
            );
        }
        for it in &task.interventions {
            let effect = match (it.acted, it.recovered) {
                (false, _) => "not delivered",
                (true, Some(true)) => "recovered",
                (true, Some(false)) => "did not recover",
                (true, None) => "acted",
            };
            text += &format!("\nintervention {} ({effect}): {}", it.step, it.reason);
        }
        format!("{}\n\n{}", text.trim_end(), task.summary)
    });
    Ok(0)
}

/// Runs pass over such lines in silence, but whoever looks at memory should know what is missing.
pub fn warn_of_malformed(host: &Orchestrator) -> Result<()> {
    if let Some((lines, first)) = host.memory.malformed()? {
        log(&format!(
            "warning: {}: skipped {}, the first at line {first}. Each line must be one JSON object",
            host.home.memory().display(),
            count(lines, "malformed line")
        ));
    }
    Ok(())
}

/// The task with this id, or the only one whose id starts like this.
pub fn find(host: &Orchestrator, id: &str) -> Result<TaskRecord> {
    let mut tasks = host.memory.ask(|index| {
        index.task(id)?.map_or_else(|| index.starting_with(id), |task| Ok(vec![task]))
    })?;
    match (tasks.pop(), tasks.len()) {
        (Some(task), 0) => Ok(task),
        (Some(_), _) => {
            Err(Error::Usage(format!("several tasks' ids start with {id:?}. Give more of the id")))
        }
        (None, _) => Err(Error::Usage(format!(
            "no task has the id {id:?}. `{} history` lists them",
            host.command()
        ))),
    }
}

fn local_time(time: &str) -> String {
    let local = |time: jiff::Timestamp| {
        time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
    };
    time.parse().map_or_else(|_| one_line(time, 16), local)
}

pub const NONE_OF_THAT_PATTERN: &str =
    "That pattern has no tasks. `memory stats` lists those that have.";
