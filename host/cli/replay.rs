//! `replay`.

use std::path::PathBuf;

use serde_json::json;

use super::output::{Output, count, log};
use super::{USAGE, history};
use crate::error::Result;
use crate::orchestrator::Orchestrator;
use crate::replay::Found;
use crate::store::run_log_path;

/// A file that cannot be read does not keep the others from being replayed.
pub fn replay(host: &Orchestrator, files: &[PathBuf], output: Output) -> Result<u8> {
    let (threshold, mut code) = (host.config()?.loop_threshold, 0);
    for file in files {
        let name = file.to_string_lossy();
        let stored = (!file.exists()).then(|| history::find(host, &name).ok()).flatten();
        let path =
            stored.map_or_else(|| file.clone(), |task| run_log_path(&host.home, &task.task_id));
        let replay = match crate::replay::replay(&path, threshold) {
            Ok(replay) => replay,
            Err(error) => {
                log(&format!("error: {error}"));
                code = USAGE;
                continue;
            }
        };
        if replay.skipped > 0 {
            log(&format!(
                "warning: {name}: skipped {} that could not be read",
                count(replay.skipped, "line")
            ));
        }
        let line = |it: &Found| format!("\n  call {}, {}: {}", it.tool_call, it.kind, it.reason);
        output.print(&json!({ "file": name, "findings": replay.findings }), || {
            let lines: String = replay.findings.iter().map(line).collect();
            format!("{name}: {}{lines}", count(replay.findings.len(), "finding"))
        });
    }
    Ok(code)
}
