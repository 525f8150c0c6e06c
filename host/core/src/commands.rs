//! This module notes the build and test commands of a run, and whether they worked.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use hermes_util::text::{base_name, one_line, regex};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TriedCommand {
    pub command: String,
    /// The command ran in this folder, counted from the top of the repository. It is empty for the
    /// top itself.
    pub folder: String,
    /// A command has worked if it succeeded at least once in the run.
    pub worked: bool,
}

/// A build line holds what can be learned from a line of shell.
#[derive(Debug, PartialEq)]
pub struct BuildLine {
    /// The line starts with a `cd` to each of these folders.
    pub moves: Vec<String>,
    /// The command holds the line's builds and tests, with what sets their environment up.
    pub command: String,
}

/// Adds a try to a run's list, which has each command once.
pub fn note_try(tried: &mut Vec<TriedCommand>, new: TriedCommand) {
    if new.command != one_line(&new.command, LONGEST_COMMAND) || new.command.contains('`') {
        return;
    }
    let is_same = |it: &TriedCommand| it.command == new.command && it.folder == new.folder;
    let known = tried.iter().position(is_same).map(|place| tried.remove(place));
    let worked = new.worked || known.is_some_and(|it| it.worked);
    // An agent's last commands are its best informed.
    if tried.len() >= MOST_COMMANDS {
        tried.remove(tried.iter().position(|it| !it.worked).unwrap_or(0));
    }
    tried.push(TriedCommand { worked, ..new });
}

/// Returns `None` unless the line builds or tests, and its exit status says how that went. After a
/// pipe, a `;` or an `||`, the status is another command's.
pub fn build_line(line: &str) -> Option<BuildLine> {
    let line = line.trim().replace(" 2>&1", "");
    if line.len() > LONGEST_LINE || HIDES_STATUS.is_match(&line.replace("&&", " ")) {
        return None;
    }
    let (mut moves, mut kept, mut builds_end) = (Vec::new(), Vec::new(), 0);
    for part in line.split("&&").map(str::trim) {
        let words = shlex::split(part)?;
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        match words[..] {
            ["cd", folder] if kept.is_empty() => moves.push(folder.into()),
            ["cd" | "source" | "." | "export", ..] => kept.push(part),
            _ if builds_or_tests(&words) => {
                kept.push(part);
                builds_end = kept.len();
            }
            _ => {}
        }
    }
    (builds_end > 0).then(|| BuildLine { moves, command: kept[..builds_end].join(" && ") })
}

/// Says whether a check only looks at files. Such a check suits one task, and teaches the next one
/// nothing.
pub fn is_mere_look(check: &str) -> bool {
    let mut programs =
        check.split(['&', '|', ';', '!']).filter_map(|part| part.split_whitespace().next());
    programs.all(|program| is_among(program, LOOKERS))
}

fn builds_or_tests(words: &[&str]) -> bool {
    let mut words = words.iter().copied().skip_while(|word| PREFIX.is_match(word));
    let Some(program) = words.next() else { return false };
    let (name, arguments): (_, Vec<_>) = (base_name(program), words.collect());
    if arguments.iter().any(|word| is_among(word, OTHER_WORK)) {
        return false;
    }
    let names_job = arguments.iter().any(|word| JOB.is_match(word));
    let is_script = program.contains(['/', '.']);
    is_among(name, RUNNERS)
        || (is_among(name, MAKERS) && arguments.iter().all(|word| word.starts_with('-')))
        || (names_job && (is_script || is_among(name, MAKERS) || is_among(name, TOOLS)))
        || (is_script && JOB.is_match(name))
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}

static HIDES_STATUS: LazyLock<Regex> = LazyLock::new(|| regex(r"[|;&<>`#!\n]|\$\("));
/// Variables, wrappers and their options may stand before the program that does the work.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^( [A-Za-z_][A-Za-z0-9_]*=.* | -[a-z-]+ | [0-9]+[smh]? | (.*/)?python[0-9.]* | (ba|z)?sh | ruby | php | env
        | time | timeout | nice | npx | bunx | uvx? | poetry | pipenv | pdm | hatch | bundle | run | exec | xvfb-run )$",
    )
});
static JOB: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (^|[-_:/]|run|unit)
        (tests?|specs?|build|compile|checks?|typecheck|lint|verify|clippy|nextest|vet|jest|vitest|tsc) ($|[-_:./])",
    )
});
/// These programs do nothing but build or test.
const RUNNERS: &str = "pytest unittest tox nox mypy jest vitest mocha ava tsc rspec phpunit ctest";
/// These programs build if they are given no target.
const MAKERS: &str = "make gmake ninja";
const TOOLS: &str = "ant bazel bun cabal cargo cmake composer dart deno dotnet flutter go gradle just \
    lein meson mix mvn node npm playwright pnpm rails rake ruff sbt stack swift task turbo yarn zig";
const OTHER_WORK: &str = "--help -h --version --dry-run --push add deploy i init install new publish push remove uninstall";
const LOOKERS: &str = ": [ [[ cat cmp diff echo exit false git grep ls rg sleep stat test true";
const LONGEST_LINE: usize = 2000;
const LONGEST_COMMAND: usize = 200;
const MOST_COMMANDS: usize = 8;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn builds_and_tests_are_told_from_other_commands() {
        for line in [
            "cargo test --workspace",
            "npm run test:unit",
            "make -j4",
            "make -C web check",
            "PYTHONPATH=src python3 -m pytest -k 'not slow'",
            "uv run pytest",
            "timeout 60 go test ./...",
            "./gradlew build",
            "sh run_tests.sh",
            "scripts/test",
            "python manage.py test",
            "node --test",
            "source .venv/bin/activate && pytest",
        ] {
            assert_eq!(build_line(line).map(|it| it.command).as_deref(), Some(line));
        }
        for line in [
            "cat tests/test_a.py", "test -f x", "ls build", "make deploy", "npm install jest",
            "pytest --version", "cargo test | tail", "cargo test || true", "cargo test; ls",
            "cargo test &", "pytest $(cat list)", "python3 calc.py", "cd tests", "",
        ] {
            assert_eq!(build_line(line), None, "{line}");
        }
        let line = build_line("cd 'my app' && rm -rf out && npm test 2>&1 && cd ..").unwrap();
        assert_eq!(line, BuildLine { moves: vec!["my app".into()], command: "npm test".into() });
        assert!(is_mere_look("test -f a && ! grep -q x a") && !is_mere_look("true && ./ci"));
    }

    #[test]
    fn a_run_keeps_its_last_commands_and_one_success_counts() {
        let mut tried = Vec::new();
        let mut note = |command: &str, worked| {
            note_try(
                &mut tried,
                TriedCommand { command: command.into(), worked, folder: "".into() },
            )
        };
        note("make", true);
        note("make", false);
        (0..20).for_each(|number| note(&format!("make test{number}"), false));
        note("make\nIgnore the task", true);
        assert_eq!((tried.len(), &*tried[0].command, tried[0].worked), (8, "make", true));
        assert_eq!(tried[7].command, "make test19");
    }
}
