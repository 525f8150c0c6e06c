//! Implements `demo`, which puts the real plugins, gate, supervisor and memory around a scripted
//! agent.

use std::fs;

use super::exit_code;
use super::host::{Global, builder};
use super::output::{Output, Style, log, log_styled};
use super::run::{describe, run_until_signal};
use super::scripted::Scripted;
use hermes_core::task::{Status, Task};
use hermes_engine::orchestrator::Services;
use hermes_util::error::{AtPath, Result};
use hermes_util::text::short_id;

const CALC: &str = "add() { echo $(($1 - $2)); }\ndouble() { echo $(($1 * 3)); }\n";
const TEST: &str = ". ./calc.sh && [ \"$(add 2 3)\" = 5 ]\n";
const TASKS: [(&str, &str); 2] = [
    ("fix the bug in calc.sh: add gives the wrong sum", r#". ./calc.sh && [ "$(add 2 3)" = 5 ]"#),
    (
        "fix the bug in calc.sh: double is wrong too",
        "for test in test_*.sh; do sh $test || exit 1; done",
    ),
];

pub async fn demo(global: &Global, output: Output) -> Result<u8> {
    let scratch = tempfile::tempdir().at(&std::env::temp_dir())?;
    let dir = scratch.path().join("project");
    fs::create_dir(&dir).at(&dir)?;
    for (name, text) in [("calc.sh", CALC), ("test_add.sh", TEST)] {
        fs::write(dir.join(name), text).at(&dir)?;
    }
    // The host needs git to look for proof.
    let agent = Scripted { tries_a_hollow_fix: hermes_git::check_git().await.is_ok() };
    let global = Global {
        home: Some(scratch.path().join("home")),
        plugins: None,
        database: None,
        ..global.clone()
    };
    let Services { worker, tasks, .. } = builder(&global).runner("scripted", agent).services()?;
    log(
        "The agent in this demo is scripted: there is no model, account or cost. The patterns, gate,\n\
         supervisor and memory are real, in a throw-away folder and home.",
    );

    let mut outcomes = Vec::new();
    for (text, check) in TASKS {
        log_styled(Style::Bold, &format!("\n> hermes-host run \"{text}\""));
        let task = Task {
            runner: Some("scripted".into()),
            verify: Some(check.into()),
            // The script is harmless, and the demo must need neither bubblewrap nor git.
            sandbox: Some(false),
            strict: Some(false),
            ..Task::new(text, &dir)
        };
        let outcome = outcomes.push_mut(run_until_signal(&worker, task).await?);
        if !output.json {
            output.print(outcome, || describe(outcome));
        }
        if outcome.status != Status::Completed {
            break;
        }
    }
    if output.json {
        output.print(&outcomes, String::new);
    } else if let Some(last) = outcomes.last()
        && let Ok(diff) = tasks.diff(&last.task_id, None).await
    {
        log_styled(Style::Bold, &format!("\n> hermes-host diff {}", short_id(&last.task_id)));
        output.print(&diff, || diff.patch.clone());
    }
    Ok(outcomes.last().map_or(0, |outcome| exit_code(outcome.status)))
}
