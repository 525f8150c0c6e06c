//! This module defines questions for the operator, and those who can answer them.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An answer bears this name when a grant has settled the question. Unlike a person's yes, such an
/// answer allows nothing by itself.
pub const BY_GRANT: &str = "plugin grant";

/// An approver is somebody who can answer the host's questions.
#[async_trait]
pub trait Approver: Send + Sync {
    /// The future is dropped when another approver answers first, or the time runs out.
    async fn answer(&self, question: &Question) -> Answer;
}

/// A question can be answered with yes or no. The agent's own also takes any text.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Question {
    /// The id has 32 ASCII letters and digits, and is used only once.
    pub id: String,
    /// The question is about this task.
    pub task_id: String,
    /// The text quotes agents and plugins, so escape it for wherever it goes.
    pub text: String,
    /// These patterns, or these answers to the agent, are on offer. A plain yes means the first.
    pub choices: Vec<String>,
    /// The question is denied for want of an answer at this time, which is in RFC 3339.
    pub expires_at: Option<String>,
    /// If the question is about tools beyond a grant, this names the pattern that asks for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant_for: Option<String>,
    /// This is true if the agent itself asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_agent: bool,
}

impl Question {
    /// Makes a question. With a timeout of zero, it never expires.
    #[doc(hidden)]
    pub fn new(task_id: &str, text: String, choices: Vec<String>, timeout: Duration) -> Self {
        let expiry = Timestamp::now().checked_add(timeout).ok().filter(|_| !timeout.is_zero());
        let (id, expires_at) =
            (uuid::Uuid::new_v4().simple(), expiry.map(|time| format!("{time:.3}")));
        Self {
            grant_for: None,
            from_agent: false,
            id: id.to_string(),
            task_id: task_id.into(),
            text,
            choices,
            expires_at,
        }
    }

    #[doc(hidden)]
    pub fn expiry(&self) -> Option<Timestamp> {
        self.expires_at.as_ref()?.parse().ok()
    }
}

/// An answer settles a [`Question`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// This is true for a yes, and false for a no.
    pub approved: bool,
    /// This names who answered. The name goes into memory.
    pub by: String,
    /// An answer may pick one of the question's choices. To the agent, it may say anything here.
    pub choice: Option<String>,
    /// The reason tells the agent why the answer is no.
    pub reason: Option<String>,
    /// The answer came with the token of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub token: Option<String>,
}

impl Answer {
    /// Makes a plain yes or no.
    pub fn new(approved: bool, by: impl Into<String>) -> Self {
        Self { approved, by: by.into(), choice: None, reason: None, token: None }
    }

    /// Makes an answer from the API or the command line, where a person may give their name.
    #[doc(hidden)]
    pub fn through_api(approved: bool, name: Option<String>) -> Self {
        let by = name.map(|name| format!("api:{}", hermes_util::text::one_line(&name, 100)));
        Self::new(approved, by.unwrap_or_else(|| "api".into()))
    }

    /// Returns what the agent is told of this answer to its own question.
    #[doc(hidden)]
    pub fn for_agent(&self) -> String {
        match (self.approved, &self.choice, &self.reason) {
            (true, said, _) => {
                format!("The operator answers: {}", said.as_deref().unwrap_or("yes"))
            }
            (false, _, Some(said)) if !self.by.is_empty() => {
                format!("The operator answers: {said}")
            }
            (false, ..) if !self.by.is_empty() => "The operator leaves this to you.".into(),
            (false, ..) => {
                format!("There is no answer, because {}. {WITHOUT_ANSWER}", self.refusal())
            }
        }
    }

    /// Says why the answer is no.
    #[doc(hidden)]
    pub fn refusal(&self) -> String {
        let said = self.reason.as_deref().map(|reason| hermes_util::text::one_line(reason, 1000));
        match (self.by.is_empty(), said) {
            (true, said) => said.unwrap_or_default(),
            (false, None) => "the operator said no".into(),
            (false, Some(said)) => format!("the operator said no: {said}"),
        }
    }

    #[doc(hidden)]
    pub fn none(reason: &str) -> Self {
        Self { reason: Some(reason.into()), ..Self::new(false, "") }
    }
}

const WITHOUT_ANSWER: &str = "Go on if a guess is safe, and say what you assumed. Otherwise change \
    nothing and finish: your question will wait for the operator.";
