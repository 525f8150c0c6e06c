//! Follows the check's command to the scripts and rules that it runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use hermes_util::path::without_dots;
use hermes_util::text::regex;

#[derive(Default)]
pub struct Reach {
    pub scripts: BTreeSet<PathBuf>,
    /// These are the names of package scripts, and of the rules of make and just.
    pub rules: BTreeSet<String>,
}

/// This returns the text of a file, by its path from the top of the repository.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

impl Reach {
    /// Adds what a command reaches from `dir`, in one version of the repository.
    pub fn follow(&mut self, command: &str, dir: &Path, read: ReadFile) {
        let manifest: Value =
            read(&dir.join("package.json")).and_then(|it| it.parse().ok()).unwrap_or_default();
        let makefile: String = MAKEFILES.iter().filter_map(|name| read(&dir.join(name))).collect();
        let (mut found, mut due) = (Self::default(), vec![(command.to_owned(), dir.to_owned())]);
        while let Some((text, folder)) = due.pop().filter(|_| found.scripts.len() < MOST_SCRIPTS) {
            for name in rules_run_by(&text, &manifest, &makefile) {
                if !found.rules.insert(name.clone()) {
                    continue;
                }
                if let Some(script) = manifest["scripts"][&name].as_str() {
                    due.push((script.into(), dir.into()));
                }
                // What a rule needs is made first, as if it stood on make's command line.
                for rule in make_rules(&makefile).filter(|rule| rule.name == name) {
                    due.push((format!("make {}", rule.body), dir.into()));
                }
            }
            for mention in PATH.find_iter(&text) {
                let places = [dir, &folder]
                    .map(|it| without_dots(&it.join(mention.as_str().trim_start_matches("./"))));
                let mut unseen = places.into_iter().filter(|it| !found.scripts.contains(it));
                let is_run = RUNS.is_match(line_before(&text, mention.start()))
                    && !text[mention.end()..].lines().next().is_some_and(|it| PIPES.is_match(it));
                let Some((path, script)) = unseen
                    .find(|path| could_be_script(path, is_run) && read(path).is_some())
                    .and_then(|path| read(&path).map(|script| (path, script)))
                else {
                    continue;
                };
                if is_for_checking(&path) || is_shell(&path, &script) || TOOL.is_match(&script) {
                    due.push((script, path.parent().unwrap_or(dir).into()));
                    found.scripts.insert(path);
                }
            }
        }
        self.scripts.append(&mut found.scripts);
        self.rules.append(&mut found.rules);
    }
}

/// A check also names the code that it tests. It reads, sources or imports that code, or looks at
/// what it prints, so a file that is plainly run is more likely a part of the check.
fn could_be_script(path: &Path, is_run: bool) -> bool {
    let extension = path.extension().and_then(|it| it.to_str()).unwrap_or("");
    SCRIPT_ENDS.contains(&extension) && (is_run || (is_for_checking(path) && !extension.is_empty()))
}

/// Says whether a file's name or folder marks it as a part of the check.
pub fn is_for_checking(path: &Path) -> bool {
    FOR_CHECKING.is_match(&path.to_string_lossy())
}

fn is_shell(path: &Path, text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default();
    path.extension().is_some_and(|it| it == "sh" || it == "bash")
        || (first_line.starts_with("#!") && first_line.contains("sh"))
}

fn line_before(text: &str, at: usize) -> &str {
    text[..at].rsplit('\n').next().unwrap_or_default()
}

/// Returns the existing scripts and rules that a text asks a task runner for.
fn rules_run_by(text: &str, manifest: &Value, makefile: &str) -> Vec<String> {
    let scripts = manifest["scripts"].as_object().into_iter().flatten().map(|(name, _)| &**name);
    let known: Vec<&str> = scripts.chain(make_rules(makefile).map(|rule| rule.name)).collect();
    let mut names = Vec::new();
    for call in TASK_RUNNER.find_iter(text).map(|it| it.as_str().trim()) {
        let words: Vec<_> = call.split([' ', '"', '\'']).skip(1).collect();
        let is_asked = |name: &str| {
            let is_match = |word: &&str| match word.trim_start_matches("npm:").split_once('*') {
                Some((start, _)) => name.starts_with(start),
                None => word.trim_start_matches("npm:") == name,
            };
            words.iter().any(is_match)
        };
        // npm runs `pretest` and `posttest` with `test`.
        let main =
            |name: &'_ str| name.trim_start_matches("pre").trim_start_matches("post").to_owned();
        let asked = known.iter().filter(|name| is_asked(name) || is_asked(&main(name)));
        names.extend(asked.map(|name| name.to_string()));
    }
    names
}

pub struct MakeRule<'a> {
    pub name: &'a str,
    /// The body has the prerequisites on its first line, and then the recipe.
    pub body: &'a str,
    pub whole: regex::Match<'a>,
}

pub fn make_rules(text: &str) -> impl Iterator<Item = MakeRule<'_>> {
    RULE.captures_iter(text).map(|found| {
        let (_, [name, body]) = found.extract();
        MakeRule { name, body, whole: found.get_match() }
    })
}

pub const MAKEFILES: [&str; 5] = ["Makefile", "makefile", "GNUmakefile", "justfile", "Justfile"];
const SCRIPT_ENDS: [&str; 10] = ["", "sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl"];
const MOST_SCRIPTS: usize = 100;

static RULE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^@?([\w-]+)[ \t]*:((?:[^=\n].*)?(?:\n+[ \t].*)*)$"));
static TASK_RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(\b(make|just|npm|pnpm|yarn|bun|run-[sp]|npm-run-all|concurrently)|\$\(MAKE\)) [^;&|\n]*",
    )
});
static PATH: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(\.{1,2}/)*[\w.-]*\w[./][\w./-]*\w|\./[\w-]+"));
/// This matches the start of a command, up to the place of the file that it runs.
static RUNS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x) (^ | && | \|\| | ; | \(\ | \bthen | \bdo) [\s@]* (\w+=\S*\ +)* ((exec|env|time|\w+\ run|npx)\ +)*
        (\S*\b(sh|bash|python[\d.]*|node|tsx|ruby|perl)\ +(-\S+\ +)*)? ("?\$\S*(\ "?\$0"?\))?"?/)? $"#,
    )
});
static PIPES: LazyLock<Regex> = LazyLock::new(|| regex(r"^[^;&|]*\|[^|]"));
static FOR_CHECKING: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)(^|[/_.-])(run)?(tests?|checks?|typecheck|verify|validate|lint|ci)([/_.-]|$)")
});
static TOOL: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"\b(pytest|mypy|ruff|eslint|tsc|jest|vitest|mocha|clippy|ctest|(cargo|go|npm) test)\b")
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_are_followed_through_rules_and_the_code_under_test_is_not() {
        let read = |path: &Path| {
            let text = match path.to_str()? {
                "Makefile" => {
                    "V := 1\nci: types\n\t@npm test\n\ntypes:\n\tsh tools/a.sh\ndocs:\n\t./d.sh\n"
                }
                "package.json" => {
                    r#"{"scripts": {"test": "run-s unit:*", "pretest": "./e.sh", "unit:a": "x", "dev": "y"}}"#
                }
                "tools/a.sh" => {
                    "\"$(dirname \"$0\")\"/b.sh\n[ $(./calc.sh) = 5 ]\n./calc.sh | grep 5\npython3 calc.py\n. ./calc.sh"
                }
                "tools/b.sh" | "calc.sh" | "calc.py" | "d.sh" | "e.sh" => "true",
                _ => return None,
            };
            Some(text.to_owned())
        };
        let mut reach = Reach::default();
        reach.follow("make ci", Path::new(""), &read);
        assert_eq!(Vec::from_iter(&reach.rules), ["ci", "pretest", "test", "types", "unit:a"]);
        assert_eq!(Vec::from_iter(&reach.scripts), ["e.sh", "tools/a.sh", "tools/b.sh"]);
    }
}
