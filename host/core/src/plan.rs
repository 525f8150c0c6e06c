//! This module defines what a pattern asks for one session, and what the hints in such a plan mean.

use serde::{Deserialize, Serialize};

use super::schema::ResultSchema;

/// A plan says how a pattern wants a task to be run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plan {
    /// The agent gets the prompt as its first message.
    pub prompt: String,
    /// This text is added to the agent's own system prompt.
    pub system_prompt: String,
    /// The agent gets only these tools.
    pub allowed_tools: Vec<String>,
    /// The grant may lower this cost cap.
    pub max_cost_usd: Option<f64>,
    /// Hints are wishes. `model` and `runner` apply only where granted. `expects-changes`,
    /// `expects-proof`, `check`, `result-schema` and `stage` need no grant.
    pub hints: Vec<(String, String)>,
}

/// The mode says what a failing check does to a session. The task's own ending needs a passed check
/// in any case.
#[derive(Clone, Copy, PartialEq)]
pub enum CheckMode {
    SendBack,
    Once,
    None,
}

impl Plan {
    fn hint(&self, key: &str) -> Option<&str> {
        self.hints.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    #[doc(hidden)]
    pub fn check_mode(&self) -> CheckMode {
        match self.hint("check") {
            Some("once") => CheckMode::Once,
            Some("none") => CheckMode::None,
            _ => CheckMode::SendBack,
        }
    }

    #[doc(hidden)]
    pub fn result_schema(&self) -> Result<Option<ResultSchema>, String> {
        self.hint("result-schema").map(ResultSchema::new).transpose()
    }

    /// Returns the plan's name as the first stage of a workflow.
    #[doc(hidden)]
    pub fn stage_name(&self) -> &str {
        self.hint("stage").unwrap_or("first")
    }

    /// Says whether the plan has the hint that a finish without changes is suspect.
    #[doc(hidden)]
    pub fn expects_changes(&self) -> bool {
        self.hints.iter().any(|(key, value)| key == "expects-changes" && value == "true")
    }

    /// Says whether the plan has the hint that a test should fail without the change.
    #[doc(hidden)]
    pub fn expects_proof(&self) -> bool {
        self.hint("expects-proof") == Some("true")
    }

    /// Returns the names of the skills that the plan would like its run to have.
    #[doc(hidden)]
    pub fn skills(&self) -> impl Iterator<Item = &str> {
        self.hint("skills").unwrap_or_default().split([',', ' ']).filter(|name| !name.is_empty())
    }

    /// Takes back the hint that a change is expected.
    #[doc(hidden)]
    pub fn expect_no_change(&mut self) {
        self.hints.retain(|(key, _)| key != "expects-changes");
    }

    /// Makes a plan with no system prompt, cost cap or hints.
    pub fn new(prompt: impl Into<String>, tools: &[&str]) -> Self {
        let allowed_tools = tools.iter().map(|&tool| tool.into()).collect();
        Self { prompt: prompt.into(), allowed_tools, ..Self::default() }
    }
}
