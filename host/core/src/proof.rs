//! This module says what the check has shown about a change, beyond passing or failing.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A proof tells what the check has shown on the old and the new code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Proof {
    /// This is true if the change does something that a test shows. It is false if the host has
    /// looked for that in vain, and null if it had no reason to look.
    pub proven: Option<bool>,
    /// This says in plain words what was shown.
    pub shown: Option<String>,
    /// These tests differ from before the task. They are known only from the check's report.
    pub tests: Option<TestDifferences>,
    /// This says why the check's report could not be used.
    pub report_problem: Option<String>,
}

/// These tests fare differently after the task. Each list names at most 100.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct TestDifferences {
    /// These did not exist before.
    pub new: Vec<String>,
    /// These failed before, and pass now.
    pub fixed: Vec<String>,
    /// These fail now, and did not before.
    pub broken: Vec<String>,
    /// These ran before, and are skipped now.
    pub skipped: Vec<String>,
    /// These no longer exist.
    pub gone: Vec<String>,
}

impl Proof {
    /// Returns what there is to tell a person, a line for each thing.
    #[doc(hidden)]
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(shown) = self.shown.as_ref().filter(|_| self.proven == Some(true)) {
            lines.push(format!("proven: {shown}"));
        }
        lines.extend(self.tests.as_ref().and_then(TestDifferences::counts));
        lines.extend(self.report_problem.clone());
        lines
    }
}

impl TestDifferences {
    #[doc(hidden)]
    pub const LONGEST_LIST: usize = 100;

    fn counts(&self) -> Option<String> {
        let Self { new, fixed, broken, skipped, gone } = self;
        let lists = [
            (new, "new"),
            (fixed, "fixed"),
            (broken, "broken"),
            (skipped, "skipped"),
            (gone, "gone"),
        ];
        let mut counts = Vec::new();
        for (names, kind) in lists.into_iter().filter(|(names, _)| !names.is_empty()) {
            let or_more = if names.len() < Self::LONGEST_LIST { "" } else { " or more" };
            counts.push(format!("{}{or_more} {kind}", names.len()));
        }
        (!counts.is_empty()).then(|| format!("tests: {}", counts.join(", ")))
    }
}
