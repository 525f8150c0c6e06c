//! Implements `replay`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::USAGE;
use super::output::{Output, count, log, stream};
use super::remote::task_path;
use super::target::Target;
use hermes_engine::replay::{Found, ReplayReport, Replayed};
use hermes_util::error::Result;
use hermes_util::text::{printable, printable_json};

/// A file that cannot be read does not keep the others from being replayed.
pub async fn replay(target: &Target, files: &[PathBuf], output: Output) -> Result<u8> {
    let mut code = 0;
    for file in files {
        let name = file.to_string_lossy();
        match replay_one(target, file, output).await {
            Ok(Replayed { calls, skipped }) => {
                if skipped > 0 {
                    let lines = count(skipped, "line");
                    log(&format!("warning: {name}: skipped {lines} that could not be read"));
                }
                if calls == 0 {
                    log(&format!("warning: {name} holds no tool calls. {HOW_TO_RECORD}"));
                }
            }
            Err(error) => {
                log(&format!("error: {error}"));
                code = USAGE;
            }
        }
    }
    Ok(code)
}

/// On a serving host, `file` is a task's id.
async fn replay_one(target: &Target, file: &Path, output: Output) -> Result<Replayed> {
    let name = file.to_string_lossy();
    match target {
        Target::Home(home) => {
            let threshold = home.config.load()?.loop_threshold;
            let is_file = file.exists() || name == "-";
            let stored = if is_file { None } else { home.tasks.whole_id(&name).await.ok() };
            let given = if name == "-" { "/dev/stdin".into() } else { file.into() };
            let path = stored.map_or(given, |id| home.config.home.run_log(&id));
            print_findings(&name, output, |print| {
                hermes_engine::replay::replay(&path, threshold, print)
            })
        }
        Target::Host(host) => {
            let report: ReplayReport = host.get(&task_path(&name, "replay")?, &()).await?;
            print_findings(&name, output, |print| {
                report.findings.into_iter().for_each(print);
                Ok(report.replayed)
            })
        }
    }
}

/// Prints each finding as it is found, since a long stream can hold any number of them.
fn print_findings(
    name: &str,
    output: Output,
    replay: impl FnOnce(&mut dyn FnMut(Found)) -> Result<Replayed>,
) -> Result<Replayed> {
    let (opening, between) = match output.json {
        true => (printable_json(&format!(r#"{{"file":{},"findings":["#, json!(name))), ","),
        false => (printable(&format!("{name}:\n")), "\n"),
    };
    let mut found = 0;
    let replayed = replay(&mut |it| {
        let line = || {
            format!(
                "  call {} ({}): {}",
                it.tool_call,
                it.kind,
                it.reason.trim_start_matches("loop: ")
            )
        };
        stream(&[if found == 0 { &opening } else { between }, &output.render(&it, line)].concat());
        found += 1;
    });
    match (found, output.json) {
        (0, _) if replayed.is_err() => {}
        (0, true) => stream(&(opening + "]}\n")),
        (0, false) => stream(&(opening + "  no findings\n")),
        (_, true) => stream("]}\n"),
        (_, false) => stream(&format!("\n  {}\n", count(found, "finding"))),
    }
    replayed
}

const HOW_TO_RECORD: &str =
    "To record them, run `claude` with `--output-format stream-json --verbose`";
