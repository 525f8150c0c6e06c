//! This module holds what one run of the check has come to.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::report::{Fate, Report};
use hermes_core::checkpoint::CheckFailure;
use hermes_util::text::regex;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CheckRun {
    pub failure: Option<CheckFailure>,
    /// A failed run has more of its output here than anybody is shown.
    pub output: String,
    /// Each hint names a likely cause of a failure, such as a file that the sandbox has kept out.
    #[serde(default)]
    pub hints: Vec<String>,
    pub has_timed_out: bool,
    #[serde(default)]
    pub duration: Duration,
    pub report: Option<Report>,
    /// This says why there is no report, although there should be one.
    pub report_problem: Option<String>,
    /// The check has been run a second time on the same files.
    pub was_repeated: bool,
    /// Each run has failed, but every test has passed in one of them.
    pub has_only_flakes: bool,
}

impl CheckRun {
    /// `subject` names the check at the start of a sentence.
    pub fn with_report(mut self, report: Report, subject: &str) -> Self {
        // A pipe hides a runner's exit code, and some runners lose it once they write a report.
        if self.has_passed() && report.has_lasting_failure() {
            let reason = format!("{subject} reported failed tests");
            let output = "It exited with 0 all the same.".into();
            self.failure = Some(CheckFailure { reason, output, cannot_start: false });
        }
        // Some runners print nothing once they write a report.
        if let Some(failure) = &mut self.failure
            && !report.with(Fate::Failed).any(|(_, test)| failure.output.contains(test.family()))
        {
            for (name, test) in report.with(Fate::Failed).take(MOST_LISTED) {
                failure.output += &format!("\n{name}: {}", test.message);
            }
        }
        Self { report: Some(report), ..self }
    }

    pub fn has_passed(&self) -> bool {
        self.failure.is_none()
    }

    /// Any failure may be a flake, until it has come twice.
    pub fn is_settled(&self) -> bool {
        self.has_passed() || self.was_repeated
    }

    /// Joins this run with an earlier one on the same files.
    pub fn after(mut self, earlier: &Self) -> Self {
        if let (Some(own), Some(earlier)) = (&mut self.report, &earlier.report) {
            let had_failures = own.failures().next().is_some();
            own.forgive_flakes(earlier);
            self.has_only_flakes = had_failures && own.failures().next().is_none();
        }
        Self { was_repeated: true, ..self }
    }

    /// Says whether the reports show that every failure here was there before.
    pub fn adds_no_failure_to(&self, before: &Self) -> bool {
        let (Some(failure), Some(earlier)) = (&self.failure, &before.failure) else { return false };
        let (Some(own), Some(old)) = (&self.report, &before.report) else { return false };
        let is_explained = own.failures().next().is_some() || failure.is_like(earlier);
        failure.reason == earlier.reason
            && own.has_passes()
            && is_explained
            && own.failures_beyond(old).next().is_none()
    }

    /// Returns a line for each test that fails here and did not before, if both runs have a report.
    pub fn own_failures(&self, before: &Self) -> Vec<String> {
        let (Some(own), Some(old)) = (&self.report, &before.report) else { return Vec::new() };
        let failures = own.failures_beyond(old).take(MOST_LISTED);
        failures.map(|(name, test)| format!("{name}: {}", test.message)).collect()
    }

    /// Says whether something fails here that does not in `accepted`.
    pub(crate) fn is_worse_than(&self, accepted: &Self) -> bool {
        !self.has_passed() && !self.has_only_flakes && !self.adds_no_failure_to(accepted)
    }

    /// Says whether the test that its source calls `name` has failed.
    pub(crate) fn blames(&self, name: &str) -> bool {
        static PASSED: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"\.\.\. (ok|ignored|skipped)|\bPASS|[✓✔]|^\s*ok |=== RUN|Subtest:")
        });
        if let Some(report) = &self.report {
            return report.with(Fate::Failed).any(|(_, test)| test.is_called(name));
        }
        let is_word = |it: char| it.is_alphanumeric() || it == '_';
        let names_it = |line: &str| {
            line.match_indices(name).any(|(at, _)| {
                !line[..at].ends_with(is_word) && !line[at + name.len()..].starts_with(is_word)
            })
        };
        self.output.lines().any(|line| names_it(line) && !PASSED.is_match(line))
    }
}

const MOST_LISTED: usize = 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_runs_that_fail_in_different_tests_accuse_nobody() {
        let failing = |one: &str, other: &str| {
            let xml = format!(
                "<a><testcase name='{one}'><failure/></testcase><testcase name='{other}'/></a>"
            );
            let mut report = Report::default();
            report.read(&xml, "/project").unwrap();
            CheckRun::default().with_report(report, "the check")
        };
        let passed = CheckRun::default();
        assert!(!failing("a", "b").after(&failing("b", "a")).is_worse_than(&passed));
        assert!(failing("a", "b").after(&failing("a", "b")).is_worse_than(&passed));
    }
}
