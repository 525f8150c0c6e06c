//! This module defines what a runner and the host say to each other, whichever agent the runner
//! drives.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use hermes_util::text::one_line;

/// A call is one use of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id is unique within the run.
    pub id: String,
    /// The tool goes by the host's name for it, such as `Edit`.
    pub tool: String,
    /// The input is a JSON object with the host's keys, such as `file_path`.
    pub input: Value,
    /// This subagent made the call. It is `None` for the main agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// A shell command starts in this folder, if the agent has left the task's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Calls share this value if the model made them in one reply, before it saw any of their
    /// results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
}

impl ToolCall {
    /// Makes a call by the main agent, in the task's folder.
    pub fn new(id: impl Into<String>, tool: impl Into<String>, input: Value) -> Self {
        Self { id: id.into(), tool: tool.into(), input, subagent: None, cwd: None, reply: None }
    }

    /// Returns a text field of the input.
    #[doc(hidden)]
    pub fn text(&self, key: &str) -> Option<&str> {
        self.input.get(key)?.as_str()
    }

    /// Says whether the tool changes one file, and does nothing else.
    #[doc(hidden)]
    pub fn writes_file(&self) -> bool {
        matches!(self.tool.as_str(), "Edit" | "MultiEdit" | "Write" | "NotebookEdit")
    }

    /// Returns the path that a file tool was given, as it was written.
    #[doc(hidden)]
    pub fn file(&self) -> Option<&str> {
        let paths = ["file_path", "notebook_path", "path"].into_iter();
        paths.filter_map(|key| self.text(key)).find(|path| !path.trim().is_empty())
    }

    /// Returns the part of the input that says most about the call.
    #[doc(hidden)]
    pub fn subject(&self) -> Cow<'_, str> {
        let keys = ["command", "file_path", "url", "query", "pattern", "description", "question"];
        let known = keys.iter().find_map(|key| self.text(key));
        known.map_or_else(|| self.input.to_string().into(), Cow::from)
    }

    /// Returns the tool and its subject, on one printable line.
    #[doc(hidden)]
    pub fn headline(&self) -> String {
        Headline { tool: self.tool.clone(), subject: self.subject().into() }.to_string()
    }
}

/// A call's headline is put on one line only when it is shown, because the supervisor keeps many
/// and shows few.
pub struct Headline {
    tool: String,
    subject: String,
}

impl Headline {
    const LONGEST: usize = 160;

    pub fn new(call: &ToolCall) -> Self {
        let start = |text: &str| match text.split_at(text.floor_char_boundary(8 * Self::LONGEST)) {
            (all, "") => all.to_owned(),
            (start, _) => format!("{start}…"),
        };
        Self { tool: start(&call.tool), subject: start(&call.subject()) }
    }

    pub fn subject(&self) -> String {
        one_line(&self.subject, Self::LONGEST)
    }
}

impl fmt::Display for Headline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&one_line(&format!("{}({})", self.tool, self.subject), Self::LONGEST))
    }
}

/// A runner reports these events. Every event but a repeated [`Cost`](Self::Cost) is a sign of
/// life.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AgentEvent {
    /// The agent has started work on a message.
    TurnStarted,
    /// The agent is doing something that no other event describes.
    Alive,
    /// The agent said something.
    Text {
        /// The agent said these words.
        text: String,
        /// This subagent spoke. It is `None` for the main agent.
        subagent: Option<String>,
    },
    /// The agent wants to use a tool, whether or not it has that tool.
    Call(ToolCall),
    /// The call may run only after an [`AgentCommand::Allow`] with its id.
    Permission(ToolCall),
    /// A call is over, whether it ran or not.
    Result {
        /// The call has this id.
        id: String,
        /// The agent was shown this output.
        output: String,
        /// This is true if the tool reported an error.
        failed: bool,
    },
    /// The whole run has spent this much so far, in US dollars.
    Cost(f64),
    /// The agent will try its service again.
    Retrying {
        /// The agent waits this long first.
        delay: Duration,
        /// The service gave this reason.
        reason: String,
    },
    /// The account's usage limit is reached.
    UsageLimit {
        /// The limit resets at this time, in seconds since 1970.
        resets_at: i64,
    },
    /// The agent has begun to compact its conversation.
    Compacting,
    /// Compaction is over, and the agent has forgotten details.
    Compacted,
    /// The agent reports what is running in the background.
    Background {
        /// This many shell commands are running.
        commands: u32,
        /// This many subagents are running.
        subagents: u32,
    },
    /// The agent has received the last [`AgentCommand::Tell`].
    Delivered,
    /// The agent has answered the last message and is idle. This is its answer.
    Finished(String),
    /// The agent stopped itself at the cost cap.
    OutOfBudget,
    /// The agent's turn failed. This is the cause, and the cure if one is known.
    Failed(String),
    /// The failure that follows comes of how the model took the task: it has declined it, or found
    /// it too large.
    ModelGaveUp,
    /// The runner has something to say that the operator should know.
    Notice(String),
    /// The agent's conversation can be resumed under this id.
    Session(String),
    /// The agent's own rules, or the user's, have kept a call from running.
    Denied(ToolCall),
    /// This model answers the main agent from here on.
    Model(String),
    /// The main agent has sent its model a request, and waits for the reply to begin.
    Requesting,
    /// The reply to that request has begun to arrive.
    Replying,
    /// A model whose price is not known has worked, and the reported cost leaves it out.
    Unpriced,
    /// The failure that follows may not happen with another model.
    ModelUnavailable,
}

impl AgentEvent {
    /// Says whether the agent has got far enough to have cost something.
    #[doc(hidden)]
    pub fn shows_work(&self) -> bool {
        !matches!(self, Self::Alive | Self::Notice(_) | Self::Session(_) | Self::Model(_))
    }

    /// Makes the result of a call whose turn or process ended before the call did.
    #[doc(hidden)]
    pub fn interrupted(id: String) -> Self {
        Self::Result { id, output: "(interrupted)".into(), failed: true }
    }

    /// Returns the kind and payload that a task's followers get for this event, if they get it at
    /// all.
    #[doc(hidden)]
    pub fn as_event(&self) -> Option<(&'static str, Value)> {
        use serde_json::json;
        Some(match self {
            Self::Text { text, subagent } => {
                ("text", json!({ "text": text, "subagent": subagent }))
            }
            Self::Call(call @ ToolCall { id, tool, input, subagent, .. }) => (
                "call",
                json!({ "id": id, "tool": tool, "input": input, "subagent": subagent, "headline": call.headline() }),
            ),
            Self::Result { id, output, failed } => {
                ("result", json!({ "id": id, "output": output, "failed": failed }))
            }
            Self::Cost(usd) => ("cost", json!({ "costUsd": usd })),
            Self::Retrying { reason, .. } => {
                ("note", json!({ "text": format!("waiting for the model service: {reason}") }))
            }
            Self::Compacting => ("note", json!({ "text": "compacting the conversation" })),
            Self::Notice(text) => ("note", json!({ "text": text })),
            _ => return None,
        })
    }
}

/// The host gives these commands to a runner.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AgentCommand {
    /// The call with this id may run.
    Allow(String),
    /// A call must not run.
    #[non_exhaustive]
    Deny {
        /// The call has this id.
        id: String,
        /// The agent is told this reason.
        reason: String,
    },
    /// The runner interrupts the agent if it is working, and gives it this message in the same
    /// session.
    Tell(String),
}

impl AgentCommand {
    #[doc(hidden)]
    pub fn deny(id: String, reason: String) -> Self {
        Self::Deny { id, reason }
    }
}

/// Says whether a tool name is safe to hand to an agent, which means that it holds no comma, flag
/// or permission rule.
pub fn is_tool_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
        // To the claude CLI this word means every tool.
        && !name.eq_ignore_ascii_case("default")
}

/// The claude CLI calls its subagent tool `Task` in some places and `Agent` in others.
pub fn canonical_tool(name: &str) -> &str {
    if name == "Task" { "Agent" } else { name }
}

/// Returns the server's name, for a tool such as `mcp__docs__search`.
pub fn mcp_server_of(tool: &str) -> Option<&str> {
    tool.strip_prefix("mcp__")?.split("__").next()
}
