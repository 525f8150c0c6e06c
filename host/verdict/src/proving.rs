//! Finds out whether a test shows that a change does something.

use anyhow::Result;

use super::change::{Mix, Side};
use super::judge::{Judge, listed};
use super::report::Fate;
use super::run::CheckRun;
use hermes_util::text::one_line;

/// Each text is a sentence in plain words.
#[derive(Debug, PartialEq)]
pub enum Showing {
    Proven(String),
    /// The task has brought code and tests, and the tests do not need the code.
    Hollow(String),
    /// The task has brought nothing that could have shown anything.
    Nothing(String),
}

impl Judge<'_> {
    /// `work` names the change in a sentence, as "the fix" does.
    pub async fn proof(&self, do_old_tests_hold: bool, work: &str) -> Result<Showing> {
        let change = self.change;
        if !change.has_code() {
            return Ok(Showing::Nothing(
                "no code has changed, only tests or their settings".into(),
            ));
        }
        // Where the old tests hold, the run before the task is the old code's run.
        if do_old_tests_hold
            && !change.completes_the_check()
            && let Some(shown) = self.mended(&self.before().await?, work)
        {
            return Ok(Showing::Proven(shown));
        }
        if !change.brings_tests() {
            return Ok(Showing::Nothing(format!("no test fails without {work}")));
        }
        let swaps = change.swaps(Mix { code: Side::Old, ..Mix::NEW });
        let failed = self.failing(&swaps, "the old code with the task's tests").await?;
        Ok(match failed.and_then(|failed| self.shown_by(&failed, work)) {
            Some(shown) => Showing::Proven(shown),
            None => Showing::Hollow(format!(
                "the check passes with the task's tests even without {work}"
            )),
        })
    }

    fn mended(&self, before: &CheckRun, work: &str) -> Option<String> {
        if before.has_passed() || before.has_only_flakes {
            return None;
        }
        let fixed = match (&before.report, &self.accepted.report) {
            (Some(before), Some(now)) => now.differences_from(before).fixed,
            _ => Vec::new(),
        };
        // A runner fails for want of any test, and a first test cures that by itself.
        let may_be_cured_by_tests =
            self.change.brings_tests() && self.change.rewrites.are_only_additions();
        match fixed.len() {
            0 if !self.accepted.has_passed() || may_be_cured_by_tests => None,
            0 => Some(format!("the check failed before, and passes with {work}")),
            1 => Some(format!("a test that failed before passes with {work}: {}", listed(&fixed))),
            _ => Some(format!("tests that failed before pass with {work}: {}", listed(&fixed))),
        }
    }

    /// Words the failure of the task's tests on the old code, unless the report shows that no test
    /// has failed there.
    fn shown_by(&self, failed: &CheckRun, work: &str) -> Option<String> {
        if failed.has_timed_out {
            return Some(format!("the task's tests do not finish without {work}"));
        }
        if let (Some(old), Some(now)) = (&failed.report, &self.accepted.report) {
            old.failures().find(|name| now.fate(name) != Some(Fate::Failed))?;
        }
        let rewrites = &self.change.rewrites;
        let failing = |names: &mut dyn Iterator<Item = &str>| -> Vec<String> {
            names.filter(|name| failed.blames(name)).map(|name| one_line(name, 200)).collect()
        };
        let new = failing(&mut rewrites.added_names());
        let rewritten = failing(&mut rewrites.edits.iter().filter_map(|it| it.running_name()));
        let (kind, names) = match (new.is_empty(), rewritten.is_empty()) {
            (true, false) => ("changed", rewritten),
            (true, true) if rewrites.added_names().next().is_none() => ("task's", new),
            _ => ("new", new),
        };
        Some(match names.len() {
            0 if kind == "new" => format!("the new test fails without {work}"),
            0 => format!("the {kind} tests fail without {work}"),
            1 => format!("the {kind} test fails without {work}: {}", listed(&names)),
            _ => format!("the {kind} tests fail without {work}: {}", listed(&names)),
        })
    }
}
