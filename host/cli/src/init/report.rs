//! Has a guessed check write JUnit XML, where its runner can do so with nothing installed for it.

use serde_json::Value;

/// This check writes its report to `report`.
pub struct Reporting {
    pub verify: String,
    pub report: &'static str,
}

/// `manifest` is the project's package.json, or null.
pub fn reporting(verify: &str, manifest: &Value) -> Option<Reporting> {
    let with = |verify: String| Some(Reporting { verify, report: REPORT });
    if verify.ends_with("pytest") {
        return with(format!("{verify} --junitxml={REPORT}"));
    }
    let passing_arguments = match verify {
        "npm test" => "npm test --",
        "pnpm test" => "pnpm run test",
        "yarn test" => verify,
        _ => return None,
    };
    // Arguments go to the script's last command.
    let words: Vec<&str> =
        manifest["scripts"]["test"].as_str()?.rsplit("&&").next()?.split_whitespace().collect();
    if words.iter().any(|word| word.contains(['|', ';', '>'])) {
        return None;
    }
    let runs = |runner: &str| words.contains(&runner);
    if runs("vitest") {
        with(format!(
            "{passing_arguments} --reporter=default --reporter=junit --outputFile.junit={REPORT}"
        ))
    } else if runs("mocha") && has_sound_mocha(manifest) {
        with(format!(
            "{passing_arguments} --no-bail --reporter xunit --reporter-options output={REPORT}"
        ))
    } else if runs("--test") && !words.iter().any(|word| word.starts_with("--test-reporter")) {
        // Node takes no option after the names of the files.
        with(format!(
            "NODE_OPTIONS='--test-reporter=spec --test-reporter-destination=stdout \
             --test-reporter=junit --test-reporter-destination={REPORT}' {verify}"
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

const REPORT: &str = ".hermes-host-report.xml";

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_runner_that_is_known_to_write_a_report_is_asked_for_one() {
        let verify = |script: &str, mocha: &str| {
            let manifest =
                json!({ "scripts": { "test": script }, "devDependencies": { "mocha": mocha } });
            reporting("npm test", &manifest).map(|it| it.verify)
        };
        assert!(
            verify("tsc && mocha test/", "^10.2.0").unwrap().starts_with("npm test -- --no-bail")
        );
        assert!(verify("node --test test/", "").unwrap().starts_with("NODE_OPTIONS="));
        for (script, mocha) in
            [("mocha", "6.1.4"), ("vitest && eslint .", ""), ("vitest | tee log", ""), ("jest", "")]
        {
            assert_eq!(verify(script, mocha), None, "{script}");
        }
    }
}
