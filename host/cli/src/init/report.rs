//! Has a guessed check write JUnit XML, where its runner can do so with nothing installed for it.

/// This check writes its report to `report`.
pub struct Reporting {
    pub verify: String,
    pub report: &'static str,
}

/// `test_script` is the `test` script of the project's package.json, if it has one.
pub fn reporting(verify: &str, test_script: Option<&str>) -> Option<Reporting> {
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
    let words: Vec<&str> = test_script?.rsplit("&&").next()?.split_whitespace().collect();
    if words.iter().any(|word| word.contains(['|', ';', '>'])) {
        return None;
    }
    let runs = |runner: &str| words.contains(&runner);
    if runs("vitest") {
        with(format!(
            "{passing_arguments} --reporter=default --reporter=junit --outputFile.junit={REPORT}"
        ))
    } else if runs("mocha") {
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

const REPORT: &str = ".hermes-host-report.xml";
