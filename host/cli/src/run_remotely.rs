//! Implements `run`, `retry` and `continue` with `--url`. The host queues the task, and the command
//! follows it.

use std::ffi::OsStr;
use std::pin::pin;

use serde_json::{Value, json};

use super::args::{Continue, Launch, Retry, Run};
use super::follow;
use super::host::AgentArgs;
use super::output::{Output, log};
use super::remote::{Remote, submission, task_path};
use super::run::{report, report_preview};
use super::signal::stop_signal;
use super::task_args::task_text;
use hermes_config::Home;
use hermes_util::error::{Error, Result};

pub async fn run(run: Run, home: &Home, output: Output) -> Result<u8> {
    let body = submission(Some(&task_text(run.task.text)?), run.task.options)?;
    start(&["tasks"], body, run.launch, home, output).await
}

pub async fn retry(retry: Retry, home: &Home, output: Output) -> Result<u8> {
    let body = submission(None, retry.options)?;
    start(&task_path(&retry.task, "retry")?, body, retry.launch, home, output).await
}

pub async fn follow_up(
    Continue { task, run }: Continue,
    home: &Home,
    output: Output,
) -> Result<u8> {
    let body = submission(Some(&task_text(run.task.text)?), run.task.options)?;
    start(&task_path(&task, "continue")?, body, run.launch, home, output).await
}

async fn start(
    path: &[&str],
    mut body: Value,
    launch: Launch,
    home: &Home,
    output: Output,
) -> Result<u8> {
    refuse_agent_options(&launch.agent)?;
    let remote = Remote::new(home, launch.place.url)?;
    if launch.dry_run {
        body["dryRun"] = true.into();
        return Ok(report_preview(&remote.post(path, &body).await?, output));
    }
    // A signal during the submission must still cancel the task.
    let signalled = stop_signal();
    let reply: Value = remote.post(path, &body).await?;
    let id: String = remote.read(reply["taskId"].clone())?;
    log(&format!("queued as task {id}"));

    let mut ending = pin!(follow::remote_ending(&remote, home, &id));
    let (task, _) = tokio::select! {
        task = &mut ending => task?,
        () = signalled => {
            log("stopping the agent");
            // The task may have ended meanwhile.
            if let Err(error) = remote.post::<Value>(&task_path(&id, "cancel")?, &json!({})).await {
                log(&format!("warning: the task was not cancelled: {error}"));
            }
            ending.await?
        }
    };
    // A task's view has every field of its outcome.
    Ok(report(&remote.read(task)?, output))
}

/// Refuses agent options that were typed. Those from the environment are meant for local runs, and
/// are passed over.
fn refuse_agent_options(agent: &AgentArgs) -> Result<()> {
    let from_environment = std::env::var_os("HERMES_HOST_CLAUDE_BIN");
    let binary = agent.claude_bin.as_ref().map(OsStr::new);
    let is_binary_typed = binary.is_some() && binary != from_environment.as_deref();
    let is_steer_typed = agent.steer.is_some() && std::env::var_os("HERMES_HOST_STEER").is_none();
    if is_binary_typed || is_steer_typed {
        return Err(Error::Usage(
            "a serving host starts its own agent. Pass --claude-bin and --steer to `serve`".into(),
        ));
    }
    Ok(())
}
