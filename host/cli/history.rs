//! `history` and `show`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use serde_json::json;

use super::live::describe;
use super::output::{Output, table};
use crate::clock::spoken;
use crate::error::{Error, Result};
use crate::memory::TaskRecord;
use crate::orchestrator::Orchestrator;
use crate::store::{Entry, run_log_path};
use crate::supervisor::Input;
use crate::text::one_line;

pub fn list(
    host: &Orchestrator,
    pattern: Option<String>,
    limit: usize,
    output: Output,
) -> Result<u8> {
    host.ledger.settle_orphans()?;
    let tasks = host.memory.tasks()?.into_iter().rev();
    let tasks: Vec<_> = tasks
        .filter(|task| pattern.as_ref().is_none_or(|it| *it == task.pattern))
        .take(limit)
        .collect();
    let row = |task: &TaskRecord| {
        vec![
            task.task_id.chars().take(8).collect(),
            local_time(&task.occurred_at),
            task.status_text(),
            one_line(&task.pattern, 30),
            format!("${:.3}", task.cost_usd),
            one_line(&task.task_text, 60),
        ]
    };
    output.print(&tasks, || match tasks.is_empty() {
        true => "No tasks yet. Try: hermes-host run \"fix the bug in calc.py\"".into(),
        false => table(&["ID", "WHEN", "STATUS", "PATTERN", "COST", "TASK"], tasks.iter().map(row)),
    });
    Ok(0)
}

pub fn show(host: &Orchestrator, id: &str, output: Output) -> Result<u8> {
    host.ledger.settle_orphans()?;
    let task = find(host, id)?;
    let events: Vec<_> =
        host.memory.events()?.into_iter().filter(|event| event.task_id == task.task_id).collect();
    let lines = File::open(run_log_path(&host.home, &task.task_id))
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines());
    let stream: Vec<Entry> =
        lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok()).collect();

    let mut all = json!(task);
    (all["events"], all["stream"]) = (json!(events), json!(stream));
    output.print(&all, || {
        let mut text = format!(
            "task {}\n{}\n\n{}: {}, ${:.3}, {}, {}\nin {}\n\n",
            task.task_id,
            task.task_text,
            task.status_text(),
            task.pattern,
            task.cost_usd,
            spoken(Duration::from_millis(task.duration_ms)),
            local_time(&task.occurred_at),
            task.dir,
        );
        for Entry { at_ms, input } in &stream {
            let Input::Agent(event) = input else { continue };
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

/// The task with this id, or the only one whose id starts like this.
pub fn find(host: &Orchestrator, id: &str) -> Result<TaskRecord> {
    let mut tasks = host.memory.tasks()?;
    let is_whole = tasks.iter().any(|task| task.task_id == id);
    tasks.retain(|task| if is_whole { task.task_id == id } else { task.task_id.starts_with(id) });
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
