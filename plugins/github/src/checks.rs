//! Reads a commit's check runs and statuses, and what they say of a failure.

use hermes_plugin_sdk::Value;
use hermes_plugin_sdk::adapter::{request, url_part};
use hermes_plugin_sdk::forge::{Check, CheckState, items, text};

use crate::api::Api;

pub fn list(api: &Api, revision: &str) -> Result<Vec<Check>, String> {
    let commit = format!("/commits/{}", url_part(revision));
    let runs = api.all(&format!("{commit}/check-runs?per_page=100"), Some("check_runs"))?;
    let statuses = api.all(&format!("{commit}/status?per_page=100"), Some("statuses"))?;
    Ok(runs.iter().map(of_run).chain(statuses.iter().map(of_status)).collect())
}

fn of_run(run: &Value) -> Check {
    let state = match (&*text(&run["status"]), &*text(&run["conclusion"])) {
        ("completed", "failure" | "timed_out") => CheckState::Failed,
        ("completed", _) => CheckState::Passed,
        _ => CheckState::Pending,
    };
    let words = ["title", "summary"].map(|key| text(&run["output"][key])).join("\n");
    let extra = [("run", text(&run["id"])), ("app", text(&run["app"]["slug"])), ("words", words)];
    Check { name: text(&run["name"]), state, extra: extra.map(|(key, it)| (key.into(), it)).into() }
}

fn of_status(status: &Value) -> Check {
    let state = match &*text(&status["state"]) {
        "pending" => CheckState::Pending,
        "success" => CheckState::Passed,
        _ => CheckState::Failed,
    };
    let words = ["description", "target_url"].map(|key| text(&status[key])).join("\n");
    Check { name: text(&status["context"]), state, extra: vec![("words".into(), words)] }
}

pub fn log(api: &Api, check: &Check) -> Result<String, String> {
    let (run, mut lines) = (url_part(check.value("run")), vec![check.value("words").to_owned()]);
    if check.value("app") == "github-actions"
        && let Some(log) = job_log(api, &run)?
    {
        return Ok(up_to_last_error(&log));
    }
    if !run.is_empty() {
        let notes = api.get(&format!("/check-runs/{run}/annotations?per_page=50"))?.body;
        let line = |it: &Value| {
            format!("{}:{}: {}", text(&it["path"]), it["start_line"], text(&it["message"]))
        };
        lines.extend(items(&notes).iter().map(line));
    }
    Ok(lines.join("\n"))
}

/// The log lies on another server, which the operator may not have granted.
fn job_log(api: &Api, job: &str) -> Result<Option<String>, String> {
    let reply = api.get_plainly(&format!("/actions/jobs/{job}/logs"))?;
    let log = reply.header("location").and_then(|url| request("GET", url, &[], None).ok());
    Ok(log.filter(|it| it.status == 200).map(|it| it.text))
}

/// After the failed step, a job only tidies up. Each line starts with a time.
fn up_to_last_error(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    let end =
        lines.iter().rposition(|line| line.contains("##[error]")).map_or(lines.len(), |at| at + 1);
    let kept =
        lines[end.saturating_sub(MOST_LINES)..end].iter().map(|line| match line.split_once("Z ") {
            Some((time, rest)) if time.len() < 32 && !time.contains(' ') => rest,
            _ => line,
        });
    kept.collect::<Vec<_>>().join("\n")
}

const MOST_LINES: usize = 500;
