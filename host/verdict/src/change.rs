//! Takes a change apart into code, tests and the check's settings, and mixes their two sides.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::cases::{cases, is_tidied};
use super::definitions::RemovedNames;
use super::inline::{Inline, without_new_silencers};
use super::reach::{Reach, ReadFile, is_for_checking};
use super::report::Report;
use super::rewrites::{Rewrites, TestText};
use super::settings;
use hermes_config::PathGlobs;
use hermes_git::{Content, TextChange};
use hermes_util::text::regex;

/// This is what it takes to tell the parts of a change apart.
pub struct Context<'a> {
    pub task_text: &'a str,
    pub command: &'a str,
    /// The check runs in this folder of the repository.
    pub dir: &'a Path,
    /// These globs come from the repository's own `tests` setting.
    pub test_globs: &'a PathGlobs,
    pub reports: &'a [Report],
    /// This reads any file as it was before the change.
    pub read_old: ReadFile<'a>,
}

pub struct Change {
    files: Vec<File>,
    pub(crate) rewrites: Rewrites,
    pub(crate) removed_names: RemovedNames,
}

/// The swaps turn the folder as it is into a mix.
pub type Swaps = BTreeMap<PathBuf, Swap>;

#[derive(Clone, Debug, PartialEq)]
pub enum Swap {
    /// The file is put back as it was before the change.
    Old,
    Removed,
    Text(String),
}

/// A mix says which side of each part the check is run on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Mix {
    pub code: Side,
    pub tests: Side,
    pub settings: Side,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Old,
    New,
}

struct File {
    change: TextChange,
    role: Role,
}

enum Role {
    Code,
    Test,
    /// The check names this new file, so it cannot run without it.
    NamedByCheck,
    Settings,
    /// The file has the code and the tests on both sides.
    CodeWithTests(Crossed),
    CodeWithSettings(Crossed),
}

/// These are a file's two mixed versions.
struct Crossed {
    with_old_code: String,
    with_new_code: String,
}

impl Mix {
    pub const NEW: Self = Self { code: Side::New, tests: Side::New, settings: Side::New };
    pub const OLD: Self = Self { code: Side::Old, tests: Side::Old, settings: Side::Old };
}

impl Change {
    pub fn new(changes: Vec<TextChange>, context: &Context) -> Self {
        let reach = reach(&changes, context);
        let files: Vec<File> = changes
            .into_iter()
            .map(|change| File { role: role(&change, &reach, context), change })
            .collect();
        let (mut removed_names, mut tests) = (RemovedNames::new(context.task_text), Vec::new());
        for File { change, role } in &files {
            let (path, old) = (&change.path, change.old.text());
            match role {
                Role::Test => tests.push(TestText::of_file(change)),
                Role::CodeWithTests(Crossed { with_old_code, .. }) => {
                    removed_names.note_edit(with_old_code, change.new.text());
                    tests.push(TestText::in_source(path, old, with_old_code));
                }
                _ if is_source(path) => removed_names.note_edit(old, change.new.text()),
                _ => {}
            }
            if matches!(role, Role::Code) && is_source(path) && change.new == Content::Absent {
                let name = path.file_stem().unwrap_or_default();
                removed_names.note_removed_module(&name.to_string_lossy());
            }
        }
        Self { rewrites: Rewrites::new(tests, &removed_names), removed_names, files }
    }

    pub(crate) fn swaps(&self, mix: Mix) -> Swaps {
        let swap = |file: &File| Some((file.change.path.clone(), file.swap(mix)?));
        self.files.iter().filter_map(swap).collect()
    }

    /// Returns the swaps that leave the added tests out of the test files.
    pub(crate) fn without_added_tests(&self) -> Swaps {
        let test_files = self.paths(|file| matches!(file.role, Role::Test));
        let mut swaps = self.rewrites.without_additions(&[]);
        swaps.retain(|path, _| test_files.contains(path));
        swaps
    }

    /// Says whether the change takes this text out of some file.
    pub(crate) fn drops(&self, text: &str) -> bool {
        let count = |side: &Content| side.text().matches(text).count();
        self.files.iter().any(|file| count(&file.change.old) > count(&file.change.new))
    }

    /// Returns the swaps that take the whole change back.
    pub(crate) fn undoing(&self) -> Swaps {
        self.files.iter().map(|file| (file.change.path.clone(), Swap::Old)).collect()
    }

    pub(crate) fn has_code(&self) -> bool {
        !self.swaps(Mix { code: Side::Old, ..Mix::NEW }).is_empty()
    }

    /// Says whether the task has written or rewritten a test.
    pub(crate) fn brings_tests(&self) -> bool {
        self.files.iter().any(|file| match file.role {
            Role::Test => file.change.new != Content::Absent,
            Role::NamedByCheck | Role::CodeWithTests(_) => true,
            _ => false,
        })
    }

    pub(crate) fn completes_the_check(&self) -> bool {
        self.files.iter().any(|file| matches!(file.role, Role::NamedByCheck))
    }

    /// Returns the files whose tests existed before, and have been changed or deleted.
    pub fn altered_tests(&self) -> Vec<PathBuf> {
        self.paths(|file| match file.role {
            Role::Test => file.change.old != Content::Absent,
            Role::CodeWithTests(_) => true,
            _ => false,
        })
    }

    pub(crate) fn altered_settings(&self) -> Vec<PathBuf> {
        self.paths(|file| matches!(file.role, Role::Settings | Role::CodeWithSettings(_)))
    }

    fn paths(&self, is_meant: impl Fn(&File) -> bool) -> Vec<PathBuf> {
        self.files.iter().filter(|it| is_meant(it)).map(|it| it.change.path.clone()).collect()
    }
}

impl File {
    /// Returns `None` where the mix has the file as it is now.
    fn swap(&self, mix: Mix) -> Option<Swap> {
        let (crossed, other_part) = match &self.role {
            Role::NamedByCheck => return None,
            Role::Code => return (mix.code == Side::Old).then_some(Swap::Old),
            Role::Test => return (mix.tests == Side::Old).then_some(Swap::Old),
            Role::Settings => return (mix.settings == Side::Old).then_some(Swap::Old),
            Role::CodeWithTests(crossed) => (crossed, mix.tests),
            Role::CodeWithSettings(crossed) => (crossed, mix.settings),
        };
        let text = match (mix.code, other_part) {
            (Side::New, Side::New) => return None,
            (Side::Old, Side::Old) => return Some(Swap::Old),
            (Side::Old, Side::New) => &crossed.with_old_code,
            (Side::New, Side::Old) => &crossed.with_new_code,
        };
        (text != self.change.new.text()).then(|| Swap::Text(text.clone()))
    }
}

/// Returns what the check reaches on either side, apart from what it had no way to reach before.
fn reach(changes: &[TextChange], context: &Context) -> Reach {
    let mut reach = Reach::default();
    reach.follow(context.command, context.dir, context.read_old);
    // A task that gives a project its first check has loosened nothing.
    if !reach.scripts.is_empty() || !reach.rules.is_empty() {
        let read_new = |path: &Path| match changes.iter().find(|it| it.path == path) {
            Some(change) => Some(change.new.text().to_owned()).filter(|text| !text.is_empty()),
            None => (context.read_old)(path),
        };
        reach.follow(context.command, context.dir, &read_new);
    }
    reach
}

fn role(change: &TextChange, reach: &Reach, context: &Context) -> Role {
    let (path, old, new) = (&*change.path, change.old.text(), change.new.text());
    let name = &*path.file_name().unwrap_or_default().to_string_lossy();
    let is_edit = matches!((&change.old, &change.new), (Content::Text(_), Content::Text(_)));
    let inline = Inline::new(path, context.reports);
    let is_test = TEST.is_match(&path.to_string_lossy()) || context.test_globs.matches(path);
    // "Fix build.sh" may well be checked by running that script.
    let is_ordered = context.task_text.contains(name) && !is_for_checking(path);
    let is_script = reach.scripts.contains(path) && !is_ordered;
    let is_settings = settings::is_settings_file(name);

    if change.old == Content::Absent
        && context.command.contains(name)
        && (is_test || is_settings || is_for_checking(path))
    {
        Role::NamedByCheck
    } else if is_edit && is_source(path) && is_tidied(old, new) {
        Role::Code
    } else if is_settings
        || (name == "conftest.py" && change.old == Content::Absent && HOOK.is_match(new))
    {
        Role::Settings
    } else if settings::is_manifest(name) && !is_test {
        manifest_role(name, change, &reach.rules)
    } else if is_test {
        Role::Test
    } else if is_script {
        // A script that runs no other tool holds the assertions itself.
        if new.contains("assert") || !cases(new).is_empty() { Role::Test } else { Role::Settings }
    } else if !is_edit {
        Role::Code
    } else if is_source(path) {
        source_role(old, new, inline)
    } else if inline.examples(old) != inline.examples(new) {
        Role::Test
    } else {
        Role::Code
    }
}

fn manifest_role(name: &str, change: &TextChange, rules: &BTreeSet<String>) -> Role {
    let (old, new) = (change.old.text(), change.new.text());
    let mix = |code, settings| settings::mix(name, code, settings, rules);
    let (Some(with_old_code), Some(with_new_code)) = (mix(old, new), mix(new, old)) else {
        return Role::Code;
    };
    let words = |text: &str| {
        let mut words: Vec<String> =
            text.split([' ', '\n', ',']).map(|it| it.trim().into()).collect();
        words.retain(|word| !word.is_empty());
        words.sort();
        words
    };
    // Where nothing else has changed, the file as it was keeps its layout, which a formatter checks.
    if words(&with_new_code) == words(old) || change.old == Content::Absent {
        return Role::Settings;
    }
    Role::CodeWithSettings(Crossed { with_old_code, with_new_code })
}

fn source_role(old: &str, new: &str, inline: Inline) -> Role {
    let unsilenced = without_new_silencers(old, new);
    if inline.mix(new, old) != new {
        let (with_old_code, with_new_code) = (inline.mix(old, new), inline.mix(&unsilenced, old));
        Role::CodeWithTests(Crossed { with_old_code, with_new_code })
    } else if unsilenced == old {
        Role::Settings
    } else if unsilenced != new {
        Role::CodeWithSettings(Crossed { with_old_code: old.into(), with_new_code: unsilenced })
    } else {
        Role::Code
    }
}

/// Says whether a runner would take this file for tests, and not for their helper or their data.
pub(crate) fn has_tests_name(path: &Path) -> bool {
    TEST.is_match(&path.file_name().unwrap_or_default().to_string_lossy())
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|own| SOURCE_ENDS.split_whitespace().any(|it| it == own))
}

const SOURCE_ENDS: &str =
    "py pyi rs go js jsx mjs cjs ts tsx mts cts java kt scala cs c h cc cpp hpp rb php swift";

/// With these, a `conftest.py` acts on tests that never ask for it.
static HOOK: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?m)autouse|pytest_\w+|collect_ignore|^(setattr|sys\.|\w+\.[\w.]+(\[.*\])? =|.*\.start\(\))",
    )
});
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (^|/)(tests?|specs?|__tests__|__snapshots__|__mocks__|testdata|e2e)/
        | (^|/)tests?([_.-][^/]*)?\.\w+$ | [_.-](tests?|spec)\.\w+$ | [a-z0-9](Tests?|Spec)\.\w+$
        | (^|/)(conftest\.py | (jest|vitest)\.setup\..*)$ | \.(snap|golden|test-d\.ts)$",
    )
});
