//! Runs a repository's commands for `init` and `doctor`, and says how each has gone.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use serde::Serialize;

use super::output::{count, log};
use hermes_config::{Config, ProjectConfig};
use hermes_engine::orchestrator::Verify;
use hermes_engine::workbench::{Order, Workbench};
use hermes_git::{Repository, off_thread};
use hermes_util::clock::spoken;
use hermes_util::text::{one_line, printable, regex};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tried {
    pub purpose: &'static str,
    pub command: String,
    pub passed: bool,
    seconds: u64,
    /// The number is unknown if neither a report nor the output gives it.
    pub tests: Option<usize>,
    pub report_problem: Option<String>,
    /// A failure has the end of its output here, and what the sandbox has kept from it.
    output: String,
    hints: Vec<String>,
}

/// Orders a workbench for the repository's last commit, or says why nothing can be tried.
pub async fn order_for(root: &Path, config: &Config) -> Result<Order, String> {
    let (root, config) = (root.to_owned(), config.clone());
    let find = move || {
        let repository = Repository::find(&root)?;
        Ok(repository.commit("HEAD").map(|commit| Order::plain(repository, commit, &config)))
    };
    let order = off_thread(find).await.map_err(|error| format!("{error:#}"))?;
    let order = order.ok_or("the repository has no commit yet")?;
    match order.may_run_commands() {
        true => Ok(order),
        false => Err("the sandbox is off, and the folder is not trusted".into()),
    }
}

pub async fn try_set_up(workbench: &Workbench, project: &ProjectConfig) -> Option<Tried> {
    Some(try_command(workbench.command("set-up", project.setup.as_ref()?)).await)
}

pub async fn try_check(workbench: &Workbench, project: &ProjectConfig) -> Option<Tried> {
    let mut check = workbench.command("check", project.verify.as_ref()?);
    check.report.clone_from(&project.report);
    // Only then does Go name its tests.
    check.command.insert_str(0, "export GOFLAGS=\"$GOFLAGS -v\"\n");
    Some(try_command(check).await)
}

pub async fn try_command(command: Verify) -> Tried {
    log(&format!("trying the {}: {}", command.purpose, one_line(&command.shown_command, 300)));
    let began = Instant::now();
    let running = command.check_with_output();
    tokio::pin!(running);
    let run = loop {
        match tokio::time::timeout(SIGN_OF_LIFE, &mut running).await {
            Ok(run) => break run,
            Err(_) => {
                log(&format!("  still running after {}", whole_seconds(began.elapsed().as_secs())))
            }
        }
    };
    let tried = Tried {
        purpose: command.purpose,
        command: command.shown_command.clone(),
        passed: run.has_passed(),
        seconds: began.elapsed().as_secs_f64().ceil() as u64,
        tests: run.report.as_ref().map(|it| it.len()).or_else(|| tests_in(&run.output)),
        report_problem: run.report_problem,
        output: run.failure.map(|it| format!("{}\n{}", it.output, it.reason)).unwrap_or_default(),
        hints: run.hints,
    };
    log(&format!("  {}", tried.outcome()));
    tried
}

impl Tried {
    /// Returns words such as `passed in 12s, with 80 tests`.
    pub fn outcome(&self) -> String {
        let verdict = if self.passed { "passed in" } else { "failed after" };
        let tests = match self.tests {
            Some(tests) => format!(", with {}", count(tests, "test")),
            None if self.purpose == "check" && self.passed => ", with no count of its tests".into(),
            None => String::new(),
        };
        format!("{verdict} {}{tests}", whole_seconds(self.seconds))
    }

    pub fn describe(&self) -> String {
        let mut text = format!("The {} {}.", self.purpose, self.outcome());
        if !self.passed {
            let lines: Vec<_> = self.output.lines().collect();
            let last = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n  ");
            text += &format!(" Its output ends:\n  {last}");
        }
        text.extend(self.hints.iter().map(|hint| format!("\n{hint}")));
        text
    }
}

fn whole_seconds(seconds: u64) -> String {
    spoken(Duration::from_secs(seconds))
}

/// Adds up the counts that the usual runners print.
fn tests_in(output: &str) -> Option<usize> {
    static COUNT: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?mx) ^test\ result:\ \w+\.\ (\d+)\ passed | ^Ran\ (\d+)\ tests? | ^\s*(\d+)\ passing\b
            | ^Tests:.*\b(\d+)\ total | ^\s*Tests\ .*\((\d+)\)$ | ^[\#ℹ]\ tests\ +(\d+)
            | ^=*\ ?(\d+)\ passed.*\ in\ [\d.]+s | tests\ failed\ out\ of\ (\d+)
            | ^\s*(\d+)\ tests?\ passed | ^---\ (?:PASS|FAIL):",
        )
    });
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[\d;]*m"));
    let number = |found: regex::Captures| {
        let digits = found.iter().skip(1).flatten().next();
        digits.map_or(1, |digits| digits.as_str().parse().unwrap_or(0))
    };
    let text = printable(&COLOUR.replace_all(output, ""));
    COUNT.captures_iter(&text).map(number).reduce(usize::saturating_add)
}

const SIGN_OF_LIFE: Duration = Duration::from_secs(30);
const SHOWN_LINES: usize = 15;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_count_is_found() {
        for (output, tests) in [
            ("test result: ok. 3 passed; 0 failed\ntest result: ok. 4 passed; 0 failed", Some(7)),
            ("--- PASS: TestA (0.00s)\n    --- PASS: TestA/x\n--- FAIL: TestB", Some(2)),
            ("\x1b[1mTests:       \x1b[22m1 skipped, 8 passed, 9 total", Some(9)),
            ("Ran 0 tests in 0.000s", Some(0)),
            ("Version: 1.7.18", None),
        ] {
            assert_eq!(tests_in(output), tests, "{output}");
        }
    }
}
