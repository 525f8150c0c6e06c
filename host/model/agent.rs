//! What a runner and the host say to each other, whichever agent the runner drives.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::util::text::one_line;

/// One use of a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique within the run.
    pub id: String,
    /// The host's name for the tool, such as `Edit`.
    pub tool: String,
    /// A JSON object with the host's keys, such as `file_path`.
    pub input: Value,
    /// The subagent that made the call; `None` for the main agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// Where a shell command starts, if the agent has left the task's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The same for calls that the model made in one reply, before it saw any of their results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
}

impl ToolCall {
    /// A call by the main agent, in the task's folder.
    pub fn new(id: impl Into<String>, tool: impl Into<String>, input: Value) -> Self {
        Self { id: id.into(), tool: tool.into(), input, subagent: None, cwd: None, reply: None }
    }

    /// A text field of the input.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.input.get(key)?.as_str()
    }

    /// The part of the input that says most about the call.
    pub(crate) fn subject(&self) -> Cow<'_, str> {
        let keys = ["command", "file_path", "url", "query", "pattern", "description"];
        let known = keys.iter().find_map(|key| self.text(key));
        known.map_or_else(|| self.input.to_string().into(), Cow::from)
    }

    /// The tool and its subject, on one printable line.
    pub(crate) fn headline(&self) -> String {
        Headline { tool: self.tool.clone(), subject: self.subject().into() }.to_string()
    }
}

/// A call's headline, not yet put on one line: the supervisor keeps many, and shows few.
pub(crate) struct Headline {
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

/// What a runner reports. Every event but a repeated [`Cost`](Self::Cost) is a sign of life.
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
        /// What it said.
        text: String,
        /// The subagent that spoke; `None` for the main agent.
        subagent: Option<String>,
    },
    /// The agent wants to use a tool, whether or not it has that tool.
    Call(ToolCall),
    /// The call may run only after an [`AgentCommand::Allow`] with its id.
    Permission(ToolCall),
    /// A call is over, whether it ran or not.
    Result {
        /// The call's id.
        id: String,
        /// What the agent was shown.
        output: String,
        /// Whether the tool reported an error.
        failed: bool,
    },
    /// The run's whole spend so far, in US dollars.
    Cost(f64),
    /// The agent will try its service again.
    Retrying {
        /// How long it waits first.
        delay: Duration,
        /// What the service said.
        reason: String,
    },
    /// The account's usage limit is reached.
    UsageLimit {
        /// When it resets, in seconds since 1970.
        resets_at: i64,
    },
    /// The agent has begun to compact its conversation.
    Compacting,
    /// Compaction is over, and the agent has forgotten details.
    Compacted,
    /// What now runs in the background.
    Background {
        /// The number of shell commands.
        commands: u32,
        /// The number of subagents.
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
    /// Something that the operator should know.
    Notice(String),
    /// The agent's conversation can be resumed under this id.
    Session(String),
    /// The agent's own rules, or the user's, have kept a call from running.
    Denied(ToolCall),
    /// The model that now answers the main agent.
    Model(String),
}

impl AgentEvent {
    /// Whether the agent has got far enough to have cost something.
    pub(crate) fn shows_work(&self) -> bool {
        !matches!(self, Self::Alive | Self::Notice(_) | Self::Session(_) | Self::Model(_))
    }

    /// The result of a call that its turn or its process did not live to finish.
    pub(crate) fn interrupted(id: String) -> Self {
        Self::Result { id, output: "(interrupted)".into(), failed: true }
    }

    /// Its kind and payload as those who follow a task get it, if they do.
    pub(crate) fn as_event(&self) -> Option<(&'static str, Value)> {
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

/// What the host asks of a runner.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum AgentCommand {
    /// Let the call with this id run.
    Allow(String),
    /// Do not let a call run.
    #[non_exhaustive]
    Deny {
        /// The call's id.
        id: String,
        /// What to tell the agent.
        reason: String,
    },
    /// Interrupt the agent if it is working, and give it this message in the same session.
    Tell(String),
}

/// Whether a tool name is safe to hand to an agent: no comma, flag or permission rule.
pub(crate) fn is_tool_name(name: &str) -> bool {
    name.len() <= 128
        && name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
        // To the claude CLI this word means every tool.
        && !name.eq_ignore_ascii_case("default")
}

/// The claude CLI calls its subagent tool `Task` in some places and `Agent` in others.
pub(crate) fn canonical_tool(name: &str) -> &str {
    if name == "Task" { "Agent" } else { name }
}

/// The server's name, for a tool such as `mcp__docs__search`.
pub(crate) fn mcp_server_of(tool: &str) -> Option<&str> {
    tool.strip_prefix("mcp__")?.split("__").next()
}
