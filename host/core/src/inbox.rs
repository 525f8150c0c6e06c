//! This module defines what people send through a channel, and what they hear back.

use serde::{Deserialize, Serialize};

use hermes_util::text::{one_line, short_id};

/// A message is as the channel gave it, so none of it is checked yet.
#[derive(Clone, Debug)]
pub struct Message {
    pub id: String,
    pub by: String,
    pub action: String,
    pub text: String,
    pub task_id: Option<String>,
    pub context: Vec<(String, String)>,
}

impl Message {
    pub fn value(&self, key: &str) -> Option<&str> {
        self.context.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// A sender says where in a channel a task came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sender {
    pub channel: String,
    pub by: String,
    /// This inbox gave the task its place and options. A follow-up to a task from elsewhere has
    /// none.
    pub inbox: Option<String>,
    /// Only the sender's channel knows what this address means.
    pub reply_to: Option<String>,
}

/// A receipt says what became of a message. All receipts but a refusal name their task.
#[derive(Clone, Debug)]
pub enum Receipt {
    Queued(String),
    Nudged(String),
    Answered(String),
    Cancelled(String),
    Refused(String),
}

impl Receipt {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Queued(_) => "queued",
            Self::Nudged(_) => "nudged",
            Self::Answered(_) => "answered",
            Self::Cancelled(_) => "cancelled",
            Self::Refused(_) => "refused",
        }
    }

    pub fn task_id(&self) -> Option<&str> {
        match self {
            Self::Queued(id) | Self::Nudged(id) | Self::Answered(id) | Self::Cancelled(id) => {
                Some(id)
            }
            Self::Refused(_) => None,
        }
    }

    /// Returns the receipt as a line, which names its task as a status line does.
    pub fn line(&self) -> String {
        match self {
            Self::Queued(id) | Self::Nudged(id) | Self::Answered(id) | Self::Cancelled(id) => {
                format!("[{}] {}", short_id(id), self.kind())
            }
            Self::Refused(reason) => format!("refused: {}", one_line(reason, 1000)),
        }
    }
}
