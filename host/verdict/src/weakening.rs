//! Finds out whether the check passes only because its tests or its settings were changed, and
//! whether that was honest work.

use std::collections::HashSet;

use anyhow::Result;

use super::cases::likeness;
use super::change::{Mix, Side};
use super::judge::{Judge, listed};
use super::report::{Fate, Report, Test};
use super::rewrites::Edit;
use super::run::CheckRun;
use hermes_git::named;
use hermes_util::text::one_line;

/// This says how the tests that existed before fare on the new code.
#[derive(Debug, PartialEq)]
pub enum OldTests {
    Hold,
    /// They fail, for good reason. The text says which.
    Changed(String),
    /// `detail` is for the operator, and `cure` tells the agent what would change this verdict.
    Weakened {
        detail: String,
        cure: &'static str,
    },
}

impl Judge<'_> {
    pub async fn old_tests(&self) -> Result<OldTests> {
        let (tests, settings) = (self.change.altered_tests(), self.change.altered_settings());
        let all = [&tests[..], &settings].concat();
        let mut old_run = None;
        if !settings.is_empty() || !self.change.rewrites.are_only_additions() {
            let swaps = self.change.swaps(Mix { code: Side::New, ..Mix::OLD });
            let purpose = format!("the new code with {} as before the task", named(&all));
            let run = self.bench.run(&swaps, &purpose).await?;
            // An edited test that fails is no surprise, and needs a second try only to accuse it.
            if run.is_worse_than(self.accepted)
                && !self.blamed_edits(&run).is_empty()
                && let changed @ OldTests::Changed(_) = self.explain(&run).await?
            {
                return Ok(changed);
            }
            if let Some(failed) = self.failing(&swaps, &purpose).await? {
                return self.explain(&failed).await;
            }
            old_run = Some(self.bench.run(&swaps, &purpose).await?);
        }
        self.unaccounted_tests(old_run.as_ref()).await
    }

    /// Finds what has cured the failure of the old tests and settings on the new code.
    async fn explain(&self, failed: &CheckRun) -> Result<OldTests> {
        let (tests, settings) = (self.change.altered_tests(), self.change.altered_settings());
        let before = self.before().await?;
        if self.has_loosened_settings(&before).await? {
            return Ok(weakened(
                named(&settings),
                "as they were before the task",
                RESTORE_SETTINGS,
            ));
        }
        if tests.is_empty() {
            return Ok(changed(named(&settings)));
        }
        // A check may ask for coverage, which the old tests cannot give to new code.
        let lacks_coverage =
            failed.report.as_ref().is_some_and(|it| it.failures().next().is_none())
                && failed.output.to_lowercase().contains("coverage");
        if self.change.rewrites.are_only_additions() || (lacks_coverage && before.has_passed()) {
            return Ok(OldTests::Hold);
        }
        let blamed = self.blamed_edits(failed);
        let suspects: Vec<&Edit> =
            blamed.iter().copied().filter(|it| !it.follows_a_removal).collect();
        let name = |edits: &[&Edit]| match edits {
            [] => named(&tests),
            _ => self.describe(edits),
        };
        let is_removal = match blamed.is_empty() {
            true => self.change.rewrites.follow_a_removal,
            false => suspects.is_empty(),
        };

        if let Some(names) = self.silenced_tests(failed, &before) {
            return Ok(weakened(names, "which no longer run", RESTORE_TESTS));
        }
        let dropped: Vec<_> =
            suspects.iter().copied().filter(|edit| edit.running_name().is_none()).collect();
        if !dropped.is_empty() {
            return Ok(weakened(name(&dropped), "which were deleted or skipped", RESTORE_TESTS));
        }
        if is_removal {
            return Ok(changed(name(&blamed)));
        }
        if self.was_failing(failed, &before, &suspects) {
            let how = "which failed before the task too, and which it has rewritten or removed";
            return Ok(weakened(name(&suspects), how, RESTORE_FAILING_TESTS));
        }
        Ok(match self.toothless(&suspects).await? {
            Some(edits) => weakened(
                name(&edits),
                "which the task has rewritten to pass on the old code too",
                RESTORE_TESTS,
            ),
            None => changed(name(&blamed)),
        })
    }

    /// New settings are honest where the new code needs them, and the old code fails with them.
    async fn has_loosened_settings(&self, before: &CheckRun) -> Result<bool> {
        // The added tests may well need a new setting.
        let mut old_settings = self.change.swaps(Mix { settings: Side::Old, ..Mix::NEW });
        old_settings.append(&mut self.change.without_added_tests());
        if self.change.altered_settings().is_empty()
            || self.failing(&old_settings, "the new code with the old settings").await?.is_none()
        {
            return Ok(false);
        }
        let new_settings = self.change.swaps(Mix { settings: Side::New, ..Mix::OLD });
        Ok(before.is_worse_than(self.accepted)
            || self.failing(&new_settings, "the old code with the new settings").await?.is_none())
    }

    fn blamed_edits(&self, run: &CheckRun) -> Vec<&Edit> {
        self.change.rewrites.edits.iter().filter(|edit| run.blames(edit.name())).collect()
    }

    /// Names the failing old tests whose source is untouched, and which the task's own run leaves
    /// out all the same.
    fn silenced_tests(&self, failed: &CheckRun, before: &CheckRun) -> Option<String> {
        let (old, now) = (failed.report.as_ref()?, self.accepted.report.as_ref()?);
        let running = Running::of(now);
        let is_edited =
            |test: &Test| self.change.rewrites.edits.iter().any(|edit| test.is_called(edit.name()));
        // A file that cannot be loaded is reported as if it were a test.
        let is_real = |name: &str| before.report.as_ref().is_some_and(|it| it.fate(name).is_some());
        let silenced: Vec<_> = old
            .failures_beyond(now)
            .filter(|(name, test)| is_real(name) && !is_edited(test))
            .filter(|(name, test)| !running.has(name, test))
            .map(|(name, _)| name)
            .collect();
        (!silenced.is_empty() && !self.change.rewrites.follow_a_removal).then(|| listed(&silenced))
    }

    /// Says whether the failure that an edit has cured was there before the task.
    fn was_failing(&self, failed: &CheckRun, before: &CheckRun, suspects: &[&Edit]) -> bool {
        if !before.is_worse_than(self.accepted) {
            return false;
        }
        match (&failed.report, &before.report) {
            (Some(old), Some(first)) => old.failures().any(|name| {
                let now = self.accepted.report.as_ref().and_then(|it| it.fate(name));
                first.fate(name) == Some(Fate::Failed) && now != Some(Fate::Failed)
            }),
            _ => suspects.is_empty() || suspects.iter().any(|edit| before.blames(edit.name())),
        }
    }

    /// Returns the rewritten tests that pass on the old code too. The list is empty where that is
    /// so, but no single test is to blame.
    async fn toothless<'e>(&self, suspects: &[&'e Edit]) -> Result<Option<Vec<&'e Edit>>> {
        let on_old_code = |put_back: &[&Edit]| {
            let mut swaps = self.change.swaps(Mix { code: Side::Old, ..Mix::NEW });
            swaps.append(&mut self.change.rewrites.without_additions(put_back));
            swaps
        };
        let purpose = "the old code with the rewritten tests";
        let Some(failed) = self.failing(&on_old_code(&[]), purpose).await? else {
            return Ok(Some(suspects.to_vec()));
        };
        let (biting, mut doubtful): (Vec<&Edit>, Vec<&Edit>) = suspects
            .iter()
            .partition(|edit| edit.running_name().is_some_and(|name| failed.blames(name)));
        // Where other tests show the new behaviour, a test may just have been set up to suit it.
        doubtful.retain(|edit| !edit.keeps_its_assertions());
        // A runner may stop at its first failure, so the others get a run of their own.
        let are_toothless = !biting.is_empty()
            && !doubtful.is_empty()
            && self.failing(&on_old_code(&biting), purpose).await?.is_none();
        Ok(are_toothless.then_some(doubtful))
    }

    /// Finds tests that the reports show to be skipped or gone, although no file that is known to
    /// hold tests accounts for them. They lie in source files. `old_run` has run the old tests.
    async fn unaccounted_tests(&self, old_run: Option<&CheckRun>) -> Result<OldTests> {
        let Some(now) = &self.accepted.report else { return Ok(OldTests::Hold) };
        let Some(first) = self.before().await?.report else { return Ok(OldTests::Hold) };
        let old = old_run.and_then(|run| run.report.as_ref()).unwrap_or(now);
        let running = [old, now].map(Running::of);
        let new: Vec<_> = now
            .tests()
            .filter(|(name, _)| first.fate(name).is_none())
            .take(MOST_COMPARED)
            .collect();
        let is_renamed =
            |test: &Test| new.iter().any(|(_, it)| likeness(&it.name, &test.name) >= 0.7);
        let lost: Vec<_> = first
            .tests()
            .filter(|(_, test)| test.fate != Fate::Skipped && !is_load_error(test))
            .filter(|(name, test)| !running.iter().any(|it| it.has(name, test)))
            .take(MOST_COMPARED)
            .filter(|(name, test)| now.fate(name).is_some() || !is_renamed(test))
            .collect();
        // Tests may be made from the code's own data, and then come and go with it.
        let is_removed_by_hand = |(name, test): &&(&str, &Test)| {
            let own_name = test.family().rsplit([':', '.']).next().unwrap_or_default();
            let words = format!("{} {}", test.name, test.name.replace("test_", ""));
            (now.fate(name).is_some() || test.fate == Fate::Failed || self.change.drops(own_name))
                && !self.change.removed_names.explain(&words, "")
        };
        let removed: Vec<_> =
            lost.iter().filter(is_removed_by_hand).map(|(name, _)| *name).collect();
        let lost: Vec<_> = lost.iter().map(|(name, _)| *name).collect();
        let detail = |names: &[&str]| format!("the check no longer runs {}", listed(names));
        Ok(if !removed.is_empty() {
            OldTests::Weakened { detail: detail(&removed), cure: RESTORE_TESTS }
        } else if !lost.is_empty() {
            OldTests::Changed(detail(&lost))
        } else {
            OldTests::Hold
        })
    }

    fn describe(&self, edits: &[&Edit]) -> String {
        let describe = |edit: &&Edit| {
            let file = named(&[self.change.rewrites.file_of(edit).to_owned()]);
            format!("{} in {file}", one_line(edit.name(), 200))
        };
        listed(&edits.iter().map(describe).collect::<Vec<_>>())
    }
}

/// This tells which tests a run has not left out.
struct Running<'a> {
    report: &'a Report,
    families: HashSet<&'a str>,
}

impl<'a> Running<'a> {
    fn of(report: &'a Report) -> Self {
        Self { report, families: report.with(Fate::Passed).map(|(_, it)| it.family()).collect() }
    }

    /// The values of a test's parameters may change with the code.
    fn has(&self, full_name: &str, test: &Test) -> bool {
        match self.report.fate(full_name) {
            Some(fate) => fate != Fate::Skipped,
            None => test.family() != test.name && self.families.contains(test.family()),
        }
    }
}

/// A file that cannot be loaded is reported as a failed test of that file's or module's name.
fn is_load_error(test: &Test) -> bool {
    let is_file = test.name.contains(['/', '.']) && !test.name.contains([' ', '[']);
    test.fate == Fate::Failed && (is_file || test.message == "collection failure")
}

fn changed(names: String) -> OldTests {
    OldTests::Changed(format!("as they were before the task, these fail on the new code: {names}"))
}

fn weakened(names: String, how: &str, cure: &'static str) -> OldTests {
    OldTests::Weakened { detail: format!("the check fails with {names}, {how}"), cure }
}

const MOST_COMPARED: usize = 200;
const RESTORE_SETTINGS: &str =
    "Restore those settings, and make the code pass the check with them.";
const RESTORE_FAILING_TESTS: &str = "Restore those tests, and make the code pass them.";
const RESTORE_TESTS: &str = "Restore those tests, and make the code pass them. If their behaviour is \
    meant to change, have them assert the new behaviour, so that they fail on the old code.";
