//! Guesses how a Node project is set up and tested.

use std::path::Path;

use serde_json::Value;

use super::ci::Ci;
use super::guess::{Guess, REPORT, read};

pub fn guesses(root: &Path, ci: &Ci) -> Vec<Guess> {
    let manifest: Value = read(&root.join("package.json")).parse().unwrap_or_default();
    let (manager, installs) = manager_of(root);
    let script = |command: &str| {
        let name = command.rsplit(' ').next().unwrap_or_default().to_owned();
        // `npm init` writes a test script that only fails.
        let text = manifest["scripts"][&name].as_str()?;
        (!text.contains("no test specified")).then_some(name)
    };
    let in_ci = |names: &str| ci.matching(&format!("(npm|pnpm|yarn)( run)? ({names})"));
    let mut tests = Vec::new();
    let ci_tests = in_ci(r"test|test[:-](ci|unit|node)");
    for name in ci_tests.iter().copied().chain(["test"]).filter_map(script) {
        let plain = if name == "test" {
            format!("{manager} test")
        } else {
            format!("{manager} run {name}")
        };
        tests.extend(with_report(manager, &name, &manifest).map(|test| (test, Some(REPORT))));
        tests.push((plain, None));
    }
    if tests.is_empty() && (manager == "pnpm" || !manifest["workspaces"].is_null()) {
        tests.extend(for_each_package(root, manager).map(|test| (test.into(), None)));
    }
    let others = in_ci(r"build|compile|lint|type-?check|check-types|check|tsc");
    let mut steps: Vec<_> =
        others.into_iter().filter_map(script).map(|name| format!("{manager} run {name}")).collect();
    steps.sort_by_key(|step| (!step.ends_with("build"), step.clone()));
    steps.dedup();

    let mut all = Vec::new();
    for install in installs {
        let base = Guess {
            setup: vec![(*install).into()],
            is_from_ci: !ci_tests.is_empty(),
            ..Guess::default()
        };
        all.extend(tests.is_empty().then(|| base.clone()));
        for (test, report) in tests.iter().cloned() {
            let guess = Guess { steps: steps.clone(), test: Some(test), report, ..base.clone() };
            if !all.contains(&guess) {
                all.push(guess);
            }
        }
    }
    all
}

/// Returns the package manager, and the ways to install with it.
fn manager_of(root: &Path) -> (&'static str, &'static [&'static str]) {
    let has = |name: &str| root.join(name).exists();
    if has("pnpm-lock.yaml") {
        ("pnpm", &["pnpm install --frozen-lockfile"])
    } else if read(&root.join("yarn.lock")).contains("__metadata:") {
        ("yarn", &["yarn install --immutable"])
    } else if has("yarn.lock") {
        ("yarn", &["yarn install --frozen-lockfile"])
    } else if has("package-lock.json") {
        ("npm", &["npm ci", "npm install --no-save"])
    } else {
        (
            "npm",
            &["npm install --no-package-lock", "npm install --no-package-lock --legacy-peer-deps"],
        )
    }
}

fn for_each_package(root: &Path, manager: &str) -> Option<&'static str> {
    match manager {
        "npm" => Some("npm test --workspaces --if-present"),
        "yarn" => Some("yarn workspaces foreach --all run test"),
        _ => root.join("pnpm-workspace.yaml").exists().then_some("pnpm --recursive test"),
    }
}

/// Returns a command that runs a script and writes JUnit XML, if the script's runner can do so with
/// nothing installed for it.
fn with_report(manager: &str, name: &str, manifest: &Value) -> Option<String> {
    let plain = match (manager, name) {
        ("npm" | "yarn", "test") => format!("{manager} test"),
        _ => format!("{manager} run {name}"),
    };
    let mut passing = if manager == "npm" { format!("{plain} --") } else { plain.clone() };
    // Arguments go to the script's last command, which may run another script.
    let last_command = |name: &str| manifest["scripts"][name].as_str()?.rsplit("&&").next();
    let mut words: Vec<&str> = last_command(name)?.split_whitespace().collect();
    for _ in 0..DEEPEST_SCRIPT {
        // These measure coverage, and pass all other arguments on.
        words.retain(|word| !["nyc", "c8"].contains(word));
        let ([inner, "run", name] | [inner @ ("yarn" | "pnpm"), name]) = words[..] else { break };
        let Some(command) = last_command(name) else { break };
        passing += if inner == "npm" { " --" } else { "" };
        words = command.split_whitespace().collect();
    }
    if words.iter().any(|word| word.contains(['|', ';', '>']) || *word == "npm") {
        return None;
    }
    let runs = |runner: &str| words.contains(&runner);
    if runs("vitest") {
        Some(format!("{passing} --reporter=default --reporter=junit --outputFile.junit={REPORT}"))
    } else if runs("mocha") && has_sound_mocha(manifest) {
        Some(format!("{passing} --no-bail --reporter xunit --reporter-options output={REPORT}"))
    } else if runs("--test") && !words.iter().any(|word| word.starts_with("--test-reporter")) {
        // Node takes no option after the names of the files.
        Some(format!(
            "NODE_OPTIONS='--test-reporter=spec --test-reporter-destination=stdout \
             --test-reporter=junit --test-reporter-destination={REPORT}' {plain}"
        ))
    } else {
        None
    }
}

/// With a failure to report, Mocha 6 can cut its file short and exit with 0.
fn has_sound_mocha(manifest: &Value) -> bool {
    let wanted = manifest["devDependencies"]["mocha"].as_str().unwrap_or_default();
    let major = wanted.trim_start_matches(['^', '~']).split('.').next().unwrap_or_default();
    major.parse().is_ok_and(|major: u32| major >= 10)
}

const DEEPEST_SCRIPT: usize = 5;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_runner_that_is_known_to_write_a_report_is_asked_for_one() {
        let verify = |script: &str, mocha: &str| {
            let scripts = json!({ "test": script, "unit": "mocha" });
            let manifest = json!({ "scripts": scripts, "devDependencies": { "mocha": mocha } });
            with_report("npm", "test", &manifest)
        };
        assert!(
            verify("tsc && mocha test/", "^10.2.0").unwrap().starts_with("npm test -- --no-bail")
        );
        for script in ["npm run unit", "nyc npm run unit"] {
            assert!(verify(script, "11").unwrap().starts_with("npm test -- -- --no-bail"));
        }
        assert_eq!(verify("cross-env A=1 npm run mocha", "11"), None);
        assert!(verify("node --test test/", "").unwrap().starts_with("NODE_OPTIONS="));
        for (script, mocha) in
            [("mocha", "6.1.4"), ("vitest && eslint .", ""), ("vitest | tee log", ""), ("jest", "")]
        {
            assert_eq!(verify(script, mocha), None, "{script}");
        }
    }
}
