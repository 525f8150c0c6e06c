//! Guesses from a repository's files how it is set up and tested.

use std::fs;
use std::path::Path;

use hermes_util::plain_text::without_bom;

#[derive(Clone, Copy, Default)]
pub struct Commands {
    pub setup: Option<&'static str>,
    pub verify: Option<&'static str>,
}

pub fn guess(root: &Path) -> Commands {
    let has = |name: &str| root.join(name).exists();
    let makefile = read(&root.join("Makefile"));
    let commands = |setup, verify| Commands { setup, verify: Some(verify) };
    let has_rule = |name: &str| makefile.lines().any(|line| line.starts_with(&format!("{name}:")));
    let python_tests = python_tests(root);
    // unittest would find no test in a file that is written for pytest, and pass.
    let needs_pytest = python_tests.iter().any(|text| !text.contains("unittest"));
    if has("package.json") {
        for_node(root)
    } else if has("Cargo.toml") {
        commands(Some("cargo fetch"), "cargo test")
    } else if has("go.mod") {
        commands(Some("go mod download"), "go test ./...")
    } else if has("uv.lock") {
        commands(Some("uv sync"), "uv run pytest")
    } else if has("requirements.txt") {
        commands(
            Some("python3 -m venv .venv && .venv/bin/pip install -q pytest -r requirements.txt"),
            VENV_PYTEST,
        )
    } else if has("pyproject.toml") || has("setup.py") {
        commands(Some("python3 -m venv .venv && .venv/bin/pip install -q pytest -e ."), VENV_PYTEST)
    } else if has_rule("test") || has_rule("check") {
        commands(None, if has_rule("test") { "make test" } else { "make check" })
    } else if has("pytest.ini") || has("conftest.py") || needs_pytest {
        commands(None, "python3 -m pytest")
    } else if !python_tests.is_empty() {
        commands(
            None,
            if has("tests") {
                "python3 -m unittest discover -s tests"
            } else {
                "python3 -m unittest"
            },
        )
    } else {
        Commands::default()
    }
}

fn for_node(root: &Path) -> Commands {
    let has = |name: &str| root.join(name).exists();
    let (setup, verify) = if has("pnpm-lock.yaml") {
        ("pnpm install --frozen-lockfile", "pnpm test")
    } else if has("yarn.lock") {
        ("yarn install --frozen-lockfile", "yarn test")
    } else if has("package-lock.json") {
        ("npm ci", "npm test")
    } else {
        ("npm install --no-package-lock", "npm test")
    };
    // `npm init` writes a test script that only fails.
    let has_tests = manifest(root)["scripts"]["test"]
        .as_str()
        .is_some_and(|it| !it.contains("no test specified"));
    Commands { setup: Some(setup), verify: has_tests.then_some(verify) }
}

/// Returns the project's package.json, or null.
pub fn manifest(root: &Path) -> serde_json::Value {
    read(&root.join("package.json")).parse().unwrap_or_default()
}

/// Returns the text of each `test*.py` at the top and in `tests/`.
fn python_tests(root: &Path) -> Vec<String> {
    let is_test = |name: &str| name.starts_with("test") && name.ends_with(".py");
    let folders = [root.into(), root.join("tests")];
    let files = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let tests = files.filter(|file| file.file_name().to_str().is_some_and(is_test));
    tests.filter_map(|file| fs::read_to_string(file.path()).ok()).collect()
}

/// Only words in ASCII are looked for, so a comment in another encoding does no harm.
fn read(path: &Path) -> String {
    without_bom(&String::from_utf8_lossy(&fs::read(path).unwrap_or_default())).into()
}

const VENV_PYTEST: &str = ".venv/bin/python -m pytest";
