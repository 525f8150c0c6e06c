//! Implements the commands that act on a task, through the home's store or, with `--url`, through a
//! host's API.

use std::sync::Arc;

use serde_json::{Value, json};

use super::args::{Client as Command, Connection};
use super::follow;
use super::output::Output;
use super::remote::{Remote, task_path};
use super::submit::submit;
use hermes_config::Home;
use hermes_core::approver::Answer;
use hermes_engine::tasks::Tasks;
use hermes_util::error::Result;

pub enum Action {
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
        Command::Submit(arguments) => return submit(home, *arguments, output).await,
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

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::Nudge(_) => "nudge",
            Self::Answer { .. } => "answer",
            Self::Decide { approved: true, .. } => "approve",
            Self::Decide { approved: false, .. } => "deny",
        }
    }

    pub fn body(self) -> Value {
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
    pub async fn take(self, tasks: &Tasks, id: &str) -> Result<Value> {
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
