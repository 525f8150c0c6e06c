//! `replay`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::USAGE;
use super::output::{Output, count, log, stream};
use crate::config::ConfigSource;
use crate::replay::Replayed;
use crate::tasks::Tasks;
use crate::util::error::Result;
use crate::util::text::{printable, printable_json};

/// A file that cannot be read does not keep the others from being replayed.
pub async fn replay(
    config: &ConfigSource,
    tasks: &Tasks,
    files: &[PathBuf],
    output: Output,
) -> Result<u8> {
    let (threshold, mut code) = (config.load()?.loop_threshold, 0);
    for file in files {
        let name = file.to_string_lossy();
        let stored =
            if file.exists() || name == "-" { None } else { tasks.whole_id(&name).await.ok() };
        let given = if name == "-" { "/dev/stdin".into() } else { file.clone() };
        let path = stored.map_or(given, |id| config.home.run_log(&id));
        match print_findings(&name, &path, threshold, output) {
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

/// Each is printed as it is found, since a long stream can hold any number of them.
fn print_findings(name: &str, path: &Path, threshold: u32, output: Output) -> Result<Replayed> {
    let (opening, between) = match output.json {
        true => (printable_json(&format!(r#"{{"file":{},"findings":["#, json!(name))), ","),
        false => (printable(&format!("{name}:\n")), "\n"),
    };
    let mut found = 0;
    let replayed = crate::replay::replay(path, threshold, |it| {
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
