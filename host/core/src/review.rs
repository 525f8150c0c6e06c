//! This module defines what reviewer plugins are told of a change, and what they make of it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::changes::{Warning, WarningKind};
use hermes_util::text::short_digest;

/// A submission is what the host knows of a change that is up for review.
#[derive(Clone, Default)]
pub struct Submission {
    pub is_landing: bool,
    pub pattern: String,
    pub summary: String,
    pub check: Option<bool>,
    pub proven: Option<bool>,
    pub warnings: Vec<Warning>,
}

/// A review is one reviewer's last word on a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Review {
    /// The plugin has this name.
    pub reviewer: String,
    /// Any advice but `proceed` holds the change, unless somebody has accepted it.
    pub advice: ReviewAdvice,
    /// Any advice but `proceed` comes with at least one finding.
    pub findings: Vec<ReviewFinding>,
    /// The reviewer has failed, and its one finding says how.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
    /// This names who has accepted the change with these findings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_by: Option<String>,
}

/// A reviewer gives this advice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReviewAdvice {
    /// The change may land.
    Proceed,
    /// The agent is to mend the findings.
    SendBack,
    /// The operator is to decide.
    Ask,
    /// The change is not to land.
    Hold,
}

/// A reviewer has found this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ReviewFinding {
    /// The finding is about this file, whose path is as in `changes`.
    pub path: Option<String>,
    /// It is about this line of the new file, counted from 1.
    pub line: Option<u32>,
    /// The message is the reviewer's own text.
    pub message: String,
}

impl ReviewFinding {
    #[doc(hidden)]
    pub fn new(path: Option<String>, line: Option<u32>, message: String) -> Self {
        Self { path, line, message }
    }
}

impl Review {
    #[doc(hidden)]
    pub fn new(reviewer: &str, advice: ReviewAdvice, mut findings: Vec<ReviewFinding>) -> Self {
        if findings.is_empty() && advice != ReviewAdvice::Proceed {
            findings.push(ReviewFinding::new(None, None, "It gives no reason.".into()));
        }
        Self { reviewer: reviewer.into(), advice, findings, has_failed: false, accepted_by: None }
    }

    #[doc(hidden)]
    pub fn failed(reviewer: &str, why: &str) -> Self {
        let finding = ReviewFinding::new(None, None, format!("The reviewer has failed: {why}"));
        Self { has_failed: true, ..Self::new(reviewer, ReviewAdvice::Hold, vec![finding]) }
    }

    /// Says whether the review keeps the change from being landed.
    pub fn holds(&self) -> bool {
        self.advice != ReviewAdvice::Proceed && self.accepted_by.is_none()
    }

    /// Returns what tells each finding from others, wherever its line has moved to.
    #[doc(hidden)]
    pub fn keys(&self) -> impl Iterator<Item = String> {
        let key = |it: &ReviewFinding| format!("{} {:?} {}", self.reviewer, it.path, it.message);
        self.findings.iter().map(move |finding| short_digest(&key(finding)))
    }

    /// Returns a line for each finding.
    #[doc(hidden)]
    pub fn lines(&self) -> Vec<String> {
        let accepted = self.accepted_by.as_ref().map(|name| format!(" (accepted by {name})"));
        let (reviewer, accepted) = (&self.reviewer, accepted.unwrap_or_default());
        self.findings.iter().map(|finding| format!("{reviewer}{accepted}: {finding}")).collect()
    }

    #[doc(hidden)]
    pub fn warning(&self) -> Option<Warning> {
        let first = self.findings.first().filter(|_| self.holds())?;
        let more = match self.findings.len() - 1 {
            0 => String::new(),
            more => format!(" It has {more} more."),
        };
        let detail = format!("{} holds the change: {first}{more}", self.reviewer);
        Some(Warning::new(WarningKind::Held, detail))
    }
}

impl fmt::Display for ReviewFinding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(out, "{path}:{line}: {}", self.message),
            (Some(path), None) => write!(out, "{path}: {}", self.message),
            (None, _) => out.write_str(&self.message),
        }
    }
}

impl fmt::Display for ReviewAdvice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
