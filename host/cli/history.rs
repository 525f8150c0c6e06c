//! `history` and `show`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::live::describe;
use super::output::{Output, count, log, table};
use super::result::describe_result;
use crate::memory::{FileMemory, Listing};
use crate::model::agent::AgentEvent;
use crate::model::event::Event;
use crate::model::history::TaskView;
use crate::model::record::{Gated, Record, Tier};
use crate::orchestrator::Services;
use crate::store::{Line, Store};
use crate::tasks::Tasks;
use crate::util::clock::spoken;
use crate::util::error::Result;
use crate::util::text::{dollars, one_line, short_id};

pub struct History {
    tasks: Arc<Tasks>,
    store: Arc<dyn Store>,
    memory: FileMemory,
}

impl History {
    pub fn new(Services { tasks, store, memory, .. }: Services) -> Self {
        Self { tasks, store, memory }
    }

    pub async fn list(&self, pattern: Option<String>, limit: usize, output: Output) -> Result<u8> {
        self.tasks.recover_or_warn().await;
        warn_of_malformed(&self.memory).await?;
        let tasks = self
            .tasks
            .list(Listing { pattern: pattern.clone(), limit, ..Listing::default() })
            .await?;
        let row = |task: &TaskView| {
            vec![
                short_id(&task.task_id),
                local_time(&task.occurred_at),
                task.status.to_string(),
                one_line(&task.pattern, 30),
                dollars(task.cost_usd),
                one_line(&task.task_text, 60),
            ]
        };
        output.print(&tasks, || match tasks.is_empty() {
            true if pattern.is_some() => NONE_OF_THAT_PATTERN.into(),
            true => "No tasks yet. Try: hermes-host run \"fix the bug in calc.py\"".into(),
            false => {
                table(&["ID", "WHEN", "STATUS", "PATTERN", "COST", "TASK"], tasks.iter().map(row))
            }
        });
        Ok(0)
    }

    pub async fn show(&self, id: &str, output: Output) -> Result<u8> {
        self.tasks.recover_or_warn().await;
        let task = self.tasks.view(&self.tasks.whole_id(id).await?).await?;
        let events = self.memory.events_of(&task.task_id).await?;
        let stream = self.store.agent_events(&task.task_id).await?;
        let step = |(at_ms, event): &(u64, AgentEvent)| {
            event
                .as_event()
                .map(|(kind, payload)| json!({ "atMs": at_ms, "kind": kind, "payload": payload }))
        };
        let mut all = json!(task);
        (all["events"], all["stream"]) = (json!(events), stream.iter().filter_map(step).collect());
        let notes = self.notes(&task.task_id).await?;
        all["notes"] = json!(notes);
        output.print(&all, || account(&task, &events, &stream, &notes));
        Ok(0)
    }

    /// What the host itself has put in the run's log, such as the hosts that a sandbox reached.
    async fn notes(&self, task_id: &str) -> Result<Vec<String>> {
        let (mut notes, mut place) = (Vec::new(), 0);
        while let Some(page) =
            self.store.read_log(task_id, place).await?.filter(|it| it.next > place)
        {
            place = page.next;
            for (_, line) in page.lines {
                if let Line::Event { event } = line
                    && event.kind == "note"
                {
                    notes.extend(
                        event.payload.get("text").and_then(Value::as_str).map(String::from),
                    );
                }
            }
        }
        Ok(notes)
    }
}

fn account(
    task: &TaskView,
    events: &[Event],
    stream: &[(u64, AgentEvent)],
    notes: &[String],
) -> String {
    let mut text = format!(
        "task {}\n{}\n\n{}: {}, {}, {}, {}\nin {}{}\n\n",
        task.task_id,
        task.task_text,
        task.status,
        task.pattern,
        dollars(task.cost_usd),
        spoken(Duration::from_millis(task.duration_ms)),
        local_time(&task.occurred_at),
        task.repo.as_ref().unwrap_or(&task.dir),
        describe_result(task),
    );
    for (at_ms, event) in stream {
        if let Some((_, line)) = describe(event, true) {
            text += &format!("{:7.1}s  {line}\n", *at_ms as f64 / 1000.0);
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
    for it in &task.interventions {
        let effect = match (it.acted, it.recovered) {
            (false, _) => "not delivered",
            (true, Some(true)) => "recovered",
            (true, Some(false)) => "did not recover",
            (true, None) => "acted",
        };
        text += &format!("\nintervention {} ({effect}): {}", it.step, it.reason);
    }
    let last_words = task
        .question
        .as_ref()
        .filter(|_| task.summary.is_empty())
        .map_or(&task.summary, |it| &it.text);
    format!("{}\n\n{last_words}", text.trim_end())
}

/// Runs pass over such lines in silence, but whoever looks at memory should know what is missing.
pub async fn warn_of_malformed(memory: &FileMemory) -> Result<()> {
    if let Some((lines, first)) = memory.malformed().await? {
        log(&format!(
            "warning: {}: skipped {}, the first at line {first}. Each line must be one JSON object",
            memory.path().display(),
            count(lines, "malformed line")
        ));
    }
    Ok(())
}

fn local_time(time: &str) -> String {
    let local = |time: jiff::Timestamp| {
        time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
    };
    time.parse().map_or_else(|_| one_line(time, 16), local)
}

pub const NONE_OF_THAT_PATTERN: &str =
    "That pattern has no tasks. `memory stats` lists those that have.";
