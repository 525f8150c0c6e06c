//! `init`: sets a home up for unattended work, and gives a repository its own settings.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::host::own_binary;
use super::output::{Output, log};
use crate::config::{Config, Home, PROJECT_FILE, add_missing_keys};
use crate::launch::sandbox::probe;
use crate::util::error::{AtPath, Result};
use crate::workspace::top_of;

pub async fn init(home: &Home, output: Output) -> Result<u8> {
    let mut keys = vec![
        ("fallback-pattern", "general-task".into()),
        ("strict", true.into()),
        ("serve.resume", true.into()),
    ];
    match probe(own_binary()).await {
        Ok(()) => keys.push(("sandbox", true.into())),
        Err(why) => log(&format!("note: the sandbox is not turned on. {why}")),
    }
    let added = add_missing_keys(home, keys)?;
    let (mut wrote, mut text) =
        (Vec::new(), format!("{} has all its settings already.", home.config().display()));
    if !added.is_empty() {
        text = format!("Added to {}:\n  {}", home.config().display(), added.join("\n  "));
        wrote.push(home.config());
    }

    let here = std::env::current_dir().at(".".as_ref())?;
    if let Some(root) =
        top_of(&here).filter(|root| root.join(PROJECT_FILE).symlink_metadata().is_err())
    {
        let (path, commands) = (root.join(PROJECT_FILE), guess(root));
        fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(project_file(commands).as_bytes()))
            .at(&path)?;
        text += &format!("\nWrote {}. Check its commands, which are guesses.", path.display());
        let config = Config::load(home)?;
        if commands.verify.is_some() && !config.sandbox && !config.trusts(root) {
            text += " They run only with --sandbox or --trust-folder.";
        }
        wrote.push(path);
    }
    let wrote: Vec<_> = wrote.iter().map(|path| path.to_string_lossy()).collect();
    output.print(&json!({ "wrote": wrote }), || {
        text + "\nNext: hermes-host run \"fix the bug in …\" --worktree"
    });
    Ok(0)
}

#[derive(Clone, Copy, Default)]
struct Commands {
    setup: Option<&'static str>,
    verify: Option<&'static str>,
}

fn guess(root: &Path) -> Commands {
    let has = |name: &str| root.join(name).exists();
    let read = |name: &str| fs::read_to_string(root.join(name)).unwrap_or_default();
    let commands = |setup, verify| Commands { setup, verify: Some(verify) };
    let has_rule =
        |name: &str| read("Makefile").lines().any(|line| line.starts_with(&format!("{name}:")));
    let files =
        [root.into(), root.join("tests")].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let python_tests: Vec<String> = files
        .filter(|file| {
            file.file_name()
                .to_str()
                .is_some_and(|it| it.starts_with("test") && it.ends_with(".py"))
        })
        .filter_map(|file| fs::read_to_string(file.path()).ok())
        .collect();
    // unittest would find no test in a file that is written for pytest, and pass.
    let needs_pytest = python_tests.iter().any(|text| !text.contains("unittest"));
    if has("package.json") {
        let (setup, verify) = match () {
            () if has("pnpm-lock.yaml") => ("pnpm install --frozen-lockfile", "pnpm test"),
            () if has("yarn.lock") => ("yarn install --frozen-lockfile", "yarn test"),
            () if has("package-lock.json") => ("npm ci", "npm test"),
            () => ("npm install --no-package-lock", "npm test"),
        };
        let manifest: serde_json::Value = read("package.json").parse().unwrap_or_default();
        // `npm init` writes a test script that only fails.
        let has_tests = manifest["scripts"]["test"]
            .as_str()
            .is_some_and(|it| !it.contains("no test specified"));
        Commands { setup: Some(setup), verify: has_tests.then_some(verify) }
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

fn project_file(Commands { setup, verify }: Commands) -> String {
    let line = |key: &str, command: Option<&str>| match command {
        Some(command) => format!("{key} = \"{command}\""),
        None => format!("# {key} = \"\""),
    };
    format!(
        "# Settings for hermes-host. The two commands run only in the sandbox, or in a trusted folder.\n\n\
         # Runs before the agent starts.\n{}\n\n\
         # Must succeed for a task to count as done.\n{}\n\n\
         # Ignored files that a worktree needs.\n# copy = [\".env\"]\n\n\
         # Files that count as tests, beside the usual ones.\n# tests = [\"checks/**\"]\n\n\
         # Files that an agent must ask to change.\n# protected = [\"db/migrations\"]\n",
        line("setup", setup),
        line("verify", verify),
    )
}

const VENV_PYTEST: &str = ".venv/bin/python -m pytest";
