//! `follow`: a task's progress until it has ended, or awaits an answer before its start.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::exit_code;
use super::output::{Output, log};
use super::remote::Remote;
use super::result::describe_result;
use crate::config::Home;
use crate::model::event::Event;
use crate::model::task::Status;
use crate::tasks::{FeedEvent, Tasks};
use crate::util::error::Result;
use crate::util::text::{dollars, one_line};

pub async fn local(tasks: &Arc<Tasks>, home: &Home, id: &str, output: Output) -> Result<u8> {
    let (mut feed, mut follower) = (tasks.feed(id, 0).await?, Follower::new(home, id, output));
    loop {
        _ = tasks.settle_lapsed().await;
        let task = json!(tasks.view(id).await?);
        while let Ok(next) = tokio::time::timeout(QUIET, feed.next()).await
            && let Some(event) = next?
        {
            show(event);
        }
        if task["status"] == "queued" && !home.url().exists() && !follower.has_said_unserved {
            follower.has_said_unserved = true;
            log(&format!("note: the task stays queued until `{} serve` runs", home.command()));
        }
        if let Some(code) = follower.look_at(&task) {
            return Ok(code);
        }
        follower.pause_after_ending().await;
    }
}

/// It rides out a restart of the host.
pub async fn remote(remote: &Remote, home: &Home, id: &str, output: Output) -> Result<u8> {
    let (mut follower, mut last_id, mut failures) = (Follower::new(home, id, output), None, 0);
    let mut task = remote.task(id).await?;
    loop {
        let read = remote.read_events(id, &mut last_id, QUIET, show).await;
        if let Some(code) = follower.look_at(&task) {
            return Ok(code);
        }
        follower.pause_after_ending().await;
        match read.and(remote.task(id).await) {
            Ok(now) => (task, failures) = (now, 0),
            Err(error) if failures >= 60 => return Err(error),
            Err(_) => {
                failures += 1;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }
}

struct Follower<'a> {
    home: &'a Home,
    id: &'a str,
    output: Output,
    shown_question: Value,
    has_said_unserved: bool,
    /// The task has ended, and its host is landing it.
    awaits_landing: bool,
}

impl<'a> Follower<'a> {
    fn new(home: &'a Home, id: &'a str, output: Output) -> Self {
        Self {
            home,
            id,
            output,
            shown_question: Value::Null,
            has_said_unserved: false,
            awaits_landing: false,
        }
    }

    /// An ended task's feed no longer sets the pace.
    async fn pause_after_ending(&self) {
        if self.awaits_landing {
            tokio::time::sleep(QUIET).await;
        }
    }

    /// Shows a new question, or the result. Returns the exit code once there is a result.
    fn look_at(&mut self, task: &Value) -> Option<u8> {
        let (id, question) = (self.id, &task["question"]);
        if *question != self.shown_question
            && let (Some(text), Some(question_id)) =
                (question["text"].as_str(), question["id"].as_str())
        {
            let command = self.home.command();
            log(&format!(
                "{text}\nAnswer with `{command} approve {id} --question {question_id}` or `{command} deny {id}`."
            ));
        }
        self.shown_question.clone_from(question);
        let status = Status::deserialize(&task["status"]).ok()?;
        self.awaits_landing = task["landing"] == true;
        if self.awaits_landing {
            return None;
        }
        let text = |key: &str| task[key].as_str().unwrap_or_default();
        self.output.print(task, || {
            let cost = dollars(task["costUsd"].as_f64());
            format!(
                "{}\n\n{status}: {}, {cost} (task {id}){}",
                text("summary"),
                text("pattern"),
                describe_result(task)
            )
        });
        Some(exit_code(status))
    }
}

fn show(event: FeedEvent) {
    let event = Event::new("", &event.kind, event.payload.into());
    match event.kind.as_str() {
        "call" => log(event.text("headline")),
        "text" | "note" => log(&one_line(event.text("text"), 200)),
        "completed" | "failed" => {}
        _ => {
            if let Some(line) = crate::delivery::describe(&event) {
                log(&line);
            }
        }
    }
}

/// A stream that falls quiet may mean an open question.
const QUIET: Duration = Duration::from_millis(500);
