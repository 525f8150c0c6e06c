//! Implements the commands that act on a task, through the home's store or, with `--url`, through a
//! host's API.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::args::{Client as Command, Connection};
use super::follow;
use super::output::{Output, log};
use super::remote::{Remote, task_path};
use super::task_args::task_text;
use hermes_config::{Config, Home};
use hermes_core::approver::Answer;
use hermes_core::task::{Spelling, Task, UNKNOWN};
use hermes_engine::tasks::{Tasks, Unsuited, leaves_place_open, why_no_worktree};
use hermes_git::{Repository, off_thread};
use hermes_util::error::Result;

enum Action {
    Cancel,
    Nudge(String),
    Answer {
        text: String,
        question: Option<String>,
    },
    Decide {
        approved: bool,
        question: Option<String>,
        pattern: Option<String>,
        reason: Option<String>,
    },
}

pub async fn run(home: &Home, tasks: &Arc<Tasks>, command: Command, output: Output) -> Result<u8> {
    let (connection, id, action) = match command {
        Command::Submit { task, key, follow, connection } => {
            let remote = Remote::new(home, connection.url)?;
            let (text, options) = (task_text(task.text)?, task.options.with_files_read()?);
            let task = options.clone().over(Task::new(text, "."), Spelling::Flag)?;
            let id = remote.submit(&task, options, key).await?;
            warn_of_surprises(&remote, home, &task, &id).await;
            if follow {
                return follow::remote(&remote, home, &id, output).await;
            }
            output.print(&json!({ "taskId": id }), || id.clone());
            return Ok(0);
        }
        Command::Follow { task, connection: Connection { url: None } } => {
            return follow::local(tasks, home, &tasks.whole_id(&task).await?, output).await;
        }
        Command::Follow { task, connection } => {
            return follow::remote(&Remote::new(home, connection.url)?, home, &task, output).await;
        }
        Command::Cancel { task, connection } => (connection, task, Action::Cancel),
        Command::Nudge { task, text, connection } => (connection, task, Action::Nudge(text)),
        Command::Answer { task, text, question, connection } => {
            (connection, task, Action::Answer { text, question })
        }
        Command::Approve { task, question, pattern, connection } => {
            (connection, task, Action::Decide { approved: true, question, pattern, reason: None })
        }
        Command::Deny { task, question, reason, connection } => {
            (connection, task, Action::Decide { approved: false, question, pattern: None, reason })
        }
    };
    let name = action.name();
    let reply = match connection.url {
        None => action.take(tasks, &tasks.whole_id(&id).await?).await?,
        url => Remote::new(home, url)?.post(&task_path(&id, name)?, &action.body()).await?,
    };
    let text = |key: &str| reply[key].as_str().unwrap_or_default();
    output.print(&reply, || match text("question") {
        "" => format!("{name}: sent to task {}", text("taskId")),
        question => {
            format!("{name}: sent to task {}, which had asked:\n{question}", text("taskId"))
        }
    });
    Ok(0)
}

/// Says what the sender of a queued task would otherwise find out too late.
async fn warn_of_surprises(remote: &Remote, home: &Home, task: &Task, id: &str) {
    if task.repo.is_none() {
        let note = match remote.is_own {
            true => note_on_worktree(home, task).await,
            false => note_on_remote_folder(remote, task, id).await,
        };
        if let Some(note) = note {
            log(&format!("note: {note}"));
        }
    }
    if task.pattern.is_none()
        && remote.route(&task.text).await.is_ok_and(|route| route.pattern == UNKNOWN)
    {
        let (command, url) = (home.command(), remote.option());
        log(&format!(
            "warning: no pattern claims this task, so it may wait for `{command} approve {id}{url}`. \
             `fallback-pattern` in config.toml gives every later task a pattern."
        ));
    }
}

async fn note_on_worktree(home: &Home, task: &Task) -> Option<String> {
    let (dir, config) = (task.dir.canonicalize().ok()?, Config::load(home).unwrap_or_default());
    if leaves_place_open(task) && config.serve.worktree {
        match why_no_worktree(home, &config, &dir).await.ok()? {
            None => {}
            Some(Unsuited::NoRepository) => return None,
            Some(why) => {
                return Some(format!("the task works in the folder itself, because {why}"));
            }
        }
    } else if !task.worktree && task.base.is_none() {
        return None;
    }
    let has_edits = off_thread(move || Repository::find(&dir)?.has_uncommitted_edits()).await;
    has_edits.ok()?.then(|| LEFT_BEHIND.into())
}

/// Returns a note on the folder that the host has made of a relative path, since the task's sender
/// may have another project in mind.
async fn note_on_remote_folder(remote: &Remote, task: &Task, id: &str) -> Option<String> {
    if task.dir.is_absolute() {
        return None;
    }
    let queued = remote.task(id).await.ok()?;
    let dir = Path::new(queued["dir"].as_str()?);
    let is_as_meant = task.dir.canonicalize().is_ok_and(|here| here == dir);
    (!is_as_meant).then(|| format!("the task's folder is {} on that host", dir.display()))
}

const LEFT_BEHIND: &str = "the worktree starts from a commit, so your uncommitted edits are left \
    behind. A task with --in-place works on them";

impl Action {
    fn name(&self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::Nudge(_) => "nudge",
            Self::Answer { .. } => "answer",
            Self::Decide { approved: true, .. } => "approve",
            Self::Decide { approved: false, .. } => "deny",
        }
    }

    fn body(self) -> Value {
        match self {
            Self::Cancel => json!({}),
            Self::Nudge(text) => json!({ "text": text }),
            Self::Answer { text, question } => {
                json!({ "text": text, "questionId": question, "by": user() })
            }
            Self::Decide { question, pattern, reason, .. } => {
                json!({ "questionId": question, "pattern": pattern, "reason": reason, "by": user() })
            }
        }
    }

    /// Takes the action, and returns the reply that the API would give.
    async fn take(self, tasks: &Tasks, id: &str) -> Result<Value> {
        let mut reply = json!({ "taskId": id });
        match self {
            Self::Cancel => tasks.cancel(id).await?,
            Self::Nudge(text) => tasks.nudge(id, text).await?,
            Self::Answer { text, question } => {
                let answer = Answer::through_api(true, user());
                reply["question"] =
                    tasks.answer_agent(id, question, text, answer).await?.text.into();
            }
            Self::Decide { approved, question, pattern, reason } => {
                let answer =
                    Answer { choice: pattern, reason, ..Answer::through_api(approved, user()) };
                reply["question"] = tasks.answer(id, question, answer).await?.text.into();
            }
        }
        Ok(reply)
    }
}

fn user() -> Option<String> {
    std::env::var("USER").ok()
}
