//! Implements `follow`, which shows a task's progress until it has ended, or awaits an answer
//! before its start.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::exit_code;
use super::output::{Output, log};
use super::remote::Remote;
use super::result::{abridged, describe_result};
use hermes_config::Home;
use hermes_core::event::Event;
use hermes_core::task::Status;
use hermes_engine::tasks::{FeedEvent, Tasks};
use hermes_util::error::Result;
use hermes_util::text::{dollars, one_line};

pub async fn local(tasks: &Arc<Tasks>, home: &Home, id: &str, output: Output) -> Result<u8> {
    let (mut feed, mut follower) = (tasks.feed(id, 0).await?, Follower::new(home, String::new()));
    let mut has_said_unserved = false;
    loop {
        _ = tasks.settle_lapsed().await;
        let task = json!(tasks.view(id).await?);
        while let Ok(next) = tokio::time::timeout(QUIET, feed.next()).await
            && let Some(event) = next?
        {
            show(event);
        }
        if task["status"] == "queued" && !home.url().exists() && !has_said_unserved {
            has_said_unserved = true;
            log(&format!("note: the task stays queued until `{} serve` runs", home.command()));
        }
        if let Some(status) = follower.look_at(&task) {
            return Ok(report(&task, status, output));
        }
        follower.pause_after_ending().await;
    }
}

pub async fn remote(remote: &Remote, home: &Home, id: &str, output: Output) -> Result<u8> {
    let (task, status) = remote_ending(remote, home, id).await?;
    Ok(report(&task, status, output))
}

/// Shows progress, and returns the task once it has a result. It rides out a restart of the host.
pub async fn remote_ending(remote: &Remote, home: &Home, id: &str) -> Result<(Value, Status)> {
    let mut task = remote.task(id).await?;
    // The start of an id may not stay unique.
    let id: String = remote.read(task["taskId"].clone())?;
    let (mut follower, mut last_id, mut failures) = (Follower::new(home, remote.option()), None, 0);
    loop {
        let read = remote.read_events(&id, &mut last_id, QUIET, show).await;
        if let Some(status) = follower.look_at(&task) {
            return Ok((task, status));
        }
        follower.pause_after_ending().await;
        match read.and(remote.task(&id).await) {
            Ok(now) => (task, failures) = (now, 0),
            Err(error) if failures >= 60 || !error.may_pass() => return Err(error),
            Err(_) => {
                failures += 1;
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }
}

struct Follower {
    command: String,
    url_option: String,
    shown_question: Value,
    /// The task has ended, and its host is landing it.
    awaits_landing: bool,
}

impl Follower {
    fn new(home: &Home, url_option: String) -> Self {
        Self {
            command: home.command(),
            url_option,
            shown_question: Value::Null,
            awaits_landing: false,
        }
    }

    /// Pauses while the task awaits its landing, because the feed of an ended task does not set the
    /// pace.
    async fn pause_after_ending(&self) {
        if self.awaits_landing {
            tokio::time::sleep(QUIET).await;
        }
    }

    /// Shows a new question. Returns the status once there is a result.
    fn look_at(&mut self, task: &Value) -> Option<Status> {
        let (id, question) = (task["taskId"].as_str().unwrap_or_default(), &task["question"]);
        if *question != self.shown_question
            && let (Some(text), Some(question_id)) =
                (question["text"].as_str(), question["id"].as_str())
        {
            let (command, url) = (&self.command, &self.url_option);
            let choices = question["choices"].as_array().into_iter().flatten();
            let choices: String =
                choices.filter_map(Value::as_str).map(|it| format!("\n  - {it}")).collect();
            log(&match question["fromAgent"] == true {
                true => format!(
                    "The agent asks: {text}{choices}\nAnswer with `{command} answer {id} TEXT{url}`."
                ),
                false => format!(
                    "{text}\nAnswer with `{command} approve {id} --question {question_id}{url}` or `{command} deny {id}{url}`."
                ),
            });
        }
        self.shown_question.clone_from(question);
        let status = Status::deserialize(&task["status"]).ok()?;
        self.awaits_landing = task["landing"] == true;
        if self.awaits_landing {
            return None;
        }
        Some(status)
    }
}

/// Prints the result, and returns the exit code.
fn report(task: &Value, status: Status, output: Output) -> u8 {
    let text = |key: &str| task[key].as_str().unwrap_or_default();
    output.print(task, || {
        let cost = dollars(task["costUsd"].as_f64());
        format!(
            "{}\n\n{status}: {}, {cost} (task {}){}",
            abridged(text("summary"), text("taskId")),
            text("pattern"),
            text("taskId"),
            describe_result(task)
        )
    });
    exit_code(status)
}

fn show(event: FeedEvent) {
    let event = Event::new("", &event.kind, event.payload.into());
    match event.kind.as_str() {
        "call" => log(event.text("headline")),
        "text" | "note" => log(&one_line(event.text("text"), 200)),
        "completed" | "failed" => {}
        _ => {
            if let Some(line) = hermes_engine::delivery::describe(&event) {
                log(&line);
            }
        }
    }
}

/// A stream that falls quiet may mean an open question.
const QUIET: Duration = Duration::from_millis(500);
