//! Guesses how a Python project is set up and tested.

use std::fs;
use std::path::Path;

use super::ci::Ci;
use super::guess::{Guess, REPORT, read};
use hermes_util::text::shell_word;

pub fn for_project(root: &Path, ci: &Ci) -> Vec<Guess> {
    let has = |name: &str| root.join(name).exists();
    let manifest: toml::Table = read(&root.join("pyproject.toml")).parse().unwrap_or_default();
    let for_tests = |table: Option<&toml::Value>| {
        TEST_NEEDS.into_iter().find(|name| table.is_some_and(|it| it.get(name).is_some()))
    };
    let group = for_tests(manifest.get("dependency-groups"));
    let extra = for_tests(manifest.get("project").and_then(|it| it.get("optional-dependencies")));
    let mut guesses = Vec::new();
    if has("uv.lock") {
        let mut options = String::new();
        options.extend(group.filter(|name| *name != "dev").map(|name| format!(" --group {name}")));
        options.extend(extra.filter(|_| group.is_none()).map(|name| format!(" --extra {name}")));
        // An exact sync would remove what the user has added to their own environment.
        let usual = Guess::new(
            &[&format!("uv sync --inexact{options}")],
            &format!("uv run{options} pytest"),
        );
        guesses.extend(usual.after_ci(ci.test_command("uv run .*pytest.*")));
    }
    let files = REQUIREMENTS.split_whitespace().filter(|name| has(name));
    let mut packages: String = files.map(|name| format!(" -r {name}")).collect();
    let is_package = ["project", "build-system"].iter().any(|key| manifest.contains_key(*key));
    if is_package || has("setup.py") {
        packages += &extra.map_or(" -e .".into(), |name| format!(" -e '.[{name}]'"));
    }
    // Older versions of pip know no groups.
    let members = group.and_then(|name| manifest["dependency-groups"][name].as_array());
    for member in members.into_iter().flatten().filter_map(toml::Value::as_str) {
        packages += &format!(" {}", shell_word(member));
    }
    if !packages.is_empty() || has("pyproject.toml") {
        let install = format!(".venv/bin/python -m pip install -q pytest{packages}");
        let lacks_pip = has(".venv") && !has(".venv/bin/pip");
        let setup = [Some(MAKE_VENV), lacks_pip.then_some(ADD_PIP), Some(&install)];
        let setup: Vec<_> = setup.into_iter().flatten().collect();
        let is_from_ci = !ci.matching(r"(python3? -m )?(pytest|tox|nox|unittest)( .*)?").is_empty();
        guesses.push(Guess { is_from_ci, ..Guess::new(&setup, ".venv/bin/python -m pytest") });
    }
    guesses.into_iter().map(with_report).collect()
}

/// Guesses for tests that have no project around them.
pub fn for_loose_tests(root: &Path) -> Vec<Guess> {
    let is_test = |name: &str| name.starts_with("test") && name.ends_with(".py");
    let folders = [root.into(), root.join("tests")];
    let files = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let tests = files.filter(|file| file.file_name().to_str().is_some_and(is_test));
    let texts: Vec<_> = tests.map(|file| read(&file.path())).collect();
    // unittest would find no test in a file that is written for pytest, and pass.
    let needs_pytest = texts.iter().any(|text| !text.contains("unittest"));
    if needs_pytest || ["pytest.ini", "conftest.py"].iter().any(|name| root.join(name).exists()) {
        let setup = [MAKE_VENV, ".venv/bin/python -m pip install -q pytest"];
        let guesses = [
            Guess::new(&[], "python3 -m pytest"),
            Guess::new(&setup, ".venv/bin/python -m pytest"),
        ];
        return guesses.map(with_report).into();
    }
    let place = if root.join("tests").exists() { " discover -s tests" } else { "" };
    let guess = Guess::new(&[], &format!("python3 -m unittest{place}"));
    Vec::from_iter((!texts.is_empty()).then_some(guess))
}

fn with_report(guess: Guess) -> Guess {
    let test = guess.test.as_ref().map(|test| format!("{test} --junitxml={REPORT}"));
    Guess { test, ..guess.reporting(REPORT) }
}

/// Making it again with another Python would spoil the user's own environment.
/// Before version 3.13, Python does not have git ignore the folder.
const MAKE_VENV: &str = "test -d .venv || (python3 -m venv .venv && echo '*' > .venv/.gitignore)";
const ADD_PIP: &str = "test -x .venv/bin/pip3 || .venv/bin/python -m ensurepip";
const TEST_NEEDS: [&str; 4] = ["test", "tests", "testing", "dev"];
const REQUIREMENTS: &str = "requirements.txt requirements-test.txt requirements-dev.txt \
    requirements_test.txt requirements_dev.txt test-requirements.txt dev-requirements.txt \
    requirements/test.txt requirements/tests.txt tests/requirements.txt";
