//! `sandbox`: runs a command under the rules that a sandboxed task has.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use async_trait::async_trait;

use super::output::log;
use super::run::stop_signal;
use crate::launch::Launcher;
use crate::launch::sandbox::{News, Overseer, Policy, Sandbox};
use crate::orchestrator::Orchestrator;
use crate::util::error::{Error, Result};
use crate::util::files::expand_tilde;

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder; or a task's id, or the start of it, for that task's folder
    #[arg(value_name = "TASK-OR-FOLDER")]
    place: PathBuf,
    /// The program, and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Returns the command's exit code.
pub async fn sandbox(host: &Orchestrator, arguments: Arguments) -> Result<u8> {
    let config = host.config()?;
    let dir =
        expand_tilde(&arguments.place).canonicalize().map_err(|it| Error::Usage(it.to_string()))?;
    let policy = Policy {
        helper: std::env::current_exe().ok(),
        host_home: host.home.root().into(),
        project: dir.clone(),
        dir: dir.clone(),
        task_id: String::new(),
        access: config.sandbox_access.clone(),
        hidden_variables: config.secret_variables(),
        overseer: Arc::new(Onlooker),
    };
    let signalled = stop_signal();
    let sandbox = Sandbox::open(policy).await.map_err(Error::Usage)?;
    let launcher = Launcher { sandbox: Some(sandbox.clone()), ..Launcher::default() };
    let command = || {
        let mut command = launcher.command(arguments.command[0].as_ref(), &dir);
        command.args(&arguments.command[1..]).stdout(Stdio::inherit());
        Ok(command)
    };
    let run = async {
        let mut tree = launcher.start(command).await?;
        tokio::select! {
            status = tree.wait() => return status,
            () = signalled => {}
        }
        tree.terminate();
        tree.wait().await
    };
    let status = run.await;
    sandbox.close().await;
    let status =
        status.map_err(|error| Error::Usage(format!("cannot start the command: {error}")))?;
    Ok(status.code().map_or(super::FAILED, |code| code as u8))
}

/// The terminal is the command's, so nobody is asked about a host.
struct Onlooker;

#[async_trait]
impl Overseer for Onlooker {
    async fn allows(&self, _host: &str) -> bool {
        false
    }

    fn hear(&self, news: News) {
        match news {
            News::Reached { host } => log(&format!("sandbox: reached {host}")),
            News::Refused { why, .. } | News::Git(why) => log(&format!("sandbox: {why}")),
        }
    }
}
