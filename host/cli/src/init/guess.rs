//! Guesses from a repository's files and its CI how it is set up and tested.

use std::fs;
use std::path::Path;

use super::ci::Ci;
use super::{node, python};
use hermes_util::plain_text::without_bom;
use hermes_util::text::regex;

#[derive(Clone, Default, PartialEq)]
pub struct Guess {
    pub setup: Vec<String>,
    /// CI builds and lints with these commands. Each that passes becomes a part of the check.
    pub steps: Vec<String>,
    pub test: Option<String>,
    /// The tests write their JUnit XML here.
    pub report: Option<&'static str>,
    pub is_from_ci: bool,
}

impl Guess {
    pub fn new(setup: &[&str], test: &str) -> Self {
        let setup = setup.iter().map(|&command| command.into()).collect();
        Self { setup, test: Some(test.into()), ..Self::default() }
    }

    /// Returns the guess with CI's test command, if there is one, and then as it is.
    pub fn after_ci(self, test: Option<&str>) -> Vec<Self> {
        let from_ci =
            test.map(|test| Self { test: Some(test.into()), is_from_ci: true, ..self.clone() });
        let is_same = test.is_some() && test == self.test.as_deref();
        from_ci.into_iter().chain((!is_same).then_some(self)).collect()
    }

    pub fn reporting(self, report: &'static str) -> Self {
        Self { report: Some(report), ..self }
    }
}

/// Returns the guesses, the likeliest first.
pub fn guesses(root: &Path) -> Vec<Guess> {
    let (ci, has) = (Ci::of(root), |name: &str| root.join(name).exists());
    let mut kinds = Vec::new();
    if has("package.json") {
        kinds.push(node::guesses(root, &ci));
    }
    if has("Cargo.toml") {
        let is_workspace = read(&root.join("Cargo.toml")).contains("[workspace");
        let test = if is_workspace { "cargo test --workspace" } else { "cargo test" };
        kinds.push(Guess::new(&["cargo fetch"], test).after_ci(ci.test_command("cargo test.*")));
    }
    if has("go.mod") {
        let usual = Guess::new(&["go mod download"], "go test ./...");
        kinds.push(usual.after_ci(ci.test_command(r"go test .*\./\.\.\..*")));
    }
    if has("pom.xml") {
        kinds.push(for_maven(root, &ci));
    }
    if ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]
        .into_iter()
        .any(has)
    {
        kinds.push(for_gradle(root, &ci));
    }
    kinds.push(python::for_project(root, &ci));
    if has("CMakeLists.txt") {
        kinds.push(vec![for_cmake(root, &ci)]);
    }
    kinds.extend([for_make(root, &ci), python::for_loose_tests(root)]);
    kinds.sort_by_key(|kind| {
        (kind.iter().all(|it| it.test.is_none()), !kind.iter().any(|it| it.is_from_ci))
    });
    kinds.concat()
}

fn for_maven(root: &Path, ci: &Ci) -> Vec<Guess> {
    let from_ci = ci.matching(r"(\./mvnw|mvn) .*");
    let goal = if from_ci.iter().any(|it| it.contains(" verify")) { "verify" } else { "test" };
    let guess = |program: &str, goal: &str| Guess {
        is_from_ci: !from_ci.is_empty(),
        ..Guess::new(&[], &format!("{program} -B -ntp {goal}"))
            .reporting("**/target/*-reports/TEST-*.xml")
    };
    let first = if root.join("mvnw").exists() { "./mvnw" } else { "mvn" };
    let mut all = vec![guess(first, goal), guess("mvn", "test")];
    all.dedup();
    all
}

fn for_gradle(root: &Path, ci: &Ci) -> Vec<Guess> {
    // Without `cleanTest`, tests that are up to date would write no report.
    let guess = |program: &str| Guess {
        is_from_ci: !ci.matching(r"(\./gradlew|gradle) .*").is_empty(),
        ..Guess::new(&[], &format!("{program} --console=plain cleanTest test --continue"))
            .reporting("**/build/test-results/**/*.xml")
    };
    let wrapper = root.join("gradlew").exists().then(|| guess("./gradlew"));
    wrapper.into_iter().chain([guess("gradle")]).collect()
}

/// The check configures the build itself, because CMake's cache is bound to its folder's path.
fn for_cmake(root: &Path, ci: &Ci) -> Guess {
    let switched_off = regex(r#"(?i)option\s*\(\s*(\w*TEST(?:S|ING)?)\s+"[^"]*"\s+OFF"#);
    let text = read(&root.join("CMakeLists.txt"));
    let options: String =
        switched_off.captures_iter(&text).map(|it| format!(" -D{}=ON", &it[1])).collect();
    let test = format!(
        "cmake -S . -B {BUILD}{options} && echo '*' > {BUILD}/.gitignore && \
         cmake --build {BUILD} --parallel 4 && ctest --test-dir {BUILD} --output-on-failure \
         --no-tests=error --output-junit \"$PWD/{REPORT}\""
    );
    let is_from_ci = !ci.matching("(cmake|ctest)( .*)?").is_empty();
    Guess { is_from_ci, ..Guess::new(&[], &test).reporting(REPORT) }
}

fn for_make(root: &Path, ci: &Ci) -> Vec<Guess> {
    let makefile = read(&root.join("Makefile"));
    let has_rule = |name: &&str| makefile.lines().any(|line| line.starts_with(&format!("{name}:")));
    let Some(rule) = ["test", "check"].into_iter().find(has_rule) else { return Vec::new() };
    // Beside another build system, `make test` in CI is often that system's, in its build folder.
    let is_alone = !root.join("CMakeLists.txt").exists();
    let test = format!("make {rule}");
    vec![Guess {
        is_from_ci: is_alone && ci.test_command(&test).is_some(),
        ..Guess::new(&[], &test)
    }]
}

/// Only words in ASCII are looked for, so a comment in another encoding does no harm.
pub fn read(path: &Path) -> String {
    let is_plain = path.metadata().is_ok_and(|it| it.is_file() && it.len() < LONGEST_FILE);
    let bytes = if is_plain { fs::read(path).unwrap_or_default() } else { Vec::new() };
    without_bom(&String::from_utf8_lossy(&bytes)).into()
}

pub const REPORT: &str = ".hermes-host-report.xml";
const BUILD: &str = ".hermes-host-build";
const LONGEST_FILE: u64 = 16 << 20;
