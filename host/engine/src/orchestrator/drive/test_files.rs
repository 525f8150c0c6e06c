//! Finds which of a task's changes are to tests, or to the way in which tests are run.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use hermes_config::PathGlobs;
use hermes_core::changes::FileStatus;
use hermes_git::{Snapshot, TaskSnapshots};
use hermes_util::text::regex;

#[derive(Default)]
pub struct TestChanges {
    /// These are the existing tests that were changed or deleted, and any changed configuration of
    /// the tests.
    pub altered: Vec<PathBuf>,
    pub added: Vec<PathBuf>,
}

pub struct TestFiles {
    /// These globs come from the repository's own `tests` setting.
    pub globs: PathGlobs,
    pub check: String,
}

impl TestFiles {
    pub fn changed(
        &self,
        snapshots: &TaskSnapshots,
        before: &Snapshot,
        now: &Snapshot,
    ) -> anyhow::Result<TestChanges> {
        let mut changes = TestChanges::default();
        for (file, change) in snapshots.differences(before, now)? {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let section = |snapshot| {
                test_section(&name, &snapshots.read(snapshot, &change.path).unwrap_or_default())
            };
            let is_config = CONFIG.is_match(&name)
                || (MANIFESTS.contains(&&*name) && section(before) != section(now));
            let is_test =
                TEST.is_match(&change.path) || self.globs.matches(&file) || self.runs(&file);
            match (is_config, is_test, change.status) {
                (false, false, _) => {}
                (false, true, FileStatus::Added) => changes.added.push(file),
                _ => changes.altered.push(file),
            }
        }
        Ok(changes)
    }

    /// Says whether the file is the check's own script. A source file that the check names does not
    /// count.
    fn runs(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        SCRIPT.is_match(&name) && self.check.contains(&*name)
    }
}

/// Returns the part of a project's manifest that is about tests. A new dependency does not weaken
/// them.
fn test_section(name: &str, bytes: &[u8]) -> Vec<Value> {
    let text = String::from_utf8_lossy(bytes);
    let pick = |all: Value, pointers: &[&str]| {
        pointers.iter().map(|it| all.pointer(it).cloned().unwrap_or_default()).collect()
    };
    let toml = || toml::from_str(&text).unwrap_or_default();
    match name {
        "package.json" => {
            let all: Value = text.parse().unwrap_or_default();
            let scripts = all["scripts"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| name.contains("test"));
            let scripts: Vec<Value> = scripts.map(|(_, script)| script.clone()).collect();
            [scripts, pick(all, &["/jest", "/mocha", "/ava", "/vitest"])].concat()
        }
        "pyproject.toml" => pick(toml(), &["/tool/pytest", "/tool/tox"]),
        "Cargo.toml" => pick(toml(), &["/test", "/lib/test", "/lib/doctest", "/package/autotests"]),
        _ => TEST_RULE.find_iter(&text).map(|rule| rule.as_str().into()).collect(),
    }
}

const MANIFESTS: [&str; 7] = [
    "package.json", "pyproject.toml", "Cargo.toml", "setup.cfg", "Makefile", "makefile", "justfile",
];

static TEST: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (^|/)(tests?|specs?|__tests__|__snapshots__|testdata|e2e)/
        | (^|/)tests?([_.-][^/]*)?\.\w+$ | [_.-](tests?|spec)\.\w+$ | [a-z0-9](Tests?|Spec)\.\w+$",
    )
});
static CONFIG: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^( conftest\.py | \.?pytest\.(ini|toml) | tox\.ini | noxfile\.py | \.rspec | \.mocharc.* | nextest\.toml
        | phpunit\.xml.* | karma\.conf\..* | (jest|vitest|playwright|cypress)\.(config|setup|workspace)\..* )$",
    )
});
static SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)(^|[_.-])(tests?|checks?|verify|ci)([_.-]|$)"));
/// This matches a rule of make or just with its recipe, or a section of an INI file.
static TEST_RULE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?m)^[\w-]*(test|check)[\w-]*\s*:.*(\n[ \t].*)*|^\[tool:pytest\][^\[]*")
});
