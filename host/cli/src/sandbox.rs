//! Implements `sandbox`, which runs a command under the rules that a sandboxed task has.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use async_trait::async_trait;

use super::args::InSandbox;
use super::host::own_binary;
use super::output::log;
use super::signal::stop_signal;
use hermes_config::Config;
use hermes_engine::orchestrator::Services;
use hermes_engine::tasks::Refusal;
use hermes_git::{reach_of, top_of};
use hermes_sandbox::launch::Launcher;
use hermes_sandbox::{Checkout, News, Overseer, Policy, Sandbox};
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::expand_tilde;

struct Place {
    dir: PathBuf,
    project: PathBuf,
    checkout: Checkout,
    added_pattern: Option<String>,
    /// The task's pattern has been granted these hosts.
    hosts: Vec<String>,
}

/// Returns the command's exit code.
pub async fn sandbox(services: Services, arguments: InSandbox) -> Result<u8> {
    let config = services.config.load()?;
    let Place { dir, project, checkout, added_pattern, hosts } =
        find_place(&services, &config, &arguments.place).await?;
    // What a dead host's sandbox has committed is its task's, and must be recorded as that.
    _ = services.tasks.settle_lapsed().await;
    let policy = Policy {
        helper: own_binary(),
        host_home: services.config.home.root().into(),
        dir: dir.clone(),
        reach: reach_of(&dir, services.config.home.root()),
        checkout,
        project: top_of(&project).unwrap_or(&project).into(),
        added_pattern,
        task_id: String::new(),
        continues: None,
        access: config.sandbox_access.with_hosts(&hosts),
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

async fn find_place(services: &Services, config: &Config, typed: &Path) -> Result<Place> {
    let folder = expand_tilde(typed);
    if folder.is_dir() {
        let dir = folder.canonicalize().at(&folder)?;
        let (checkout, added_pattern, hosts) = (Checkout::Users, None, Vec::new());
        return Ok(Place { project: dir.clone(), dir, checkout, added_pattern, hosts });
    }
    let record = match services.tasks.whole_id(&typed.to_string_lossy()).await {
        Err(Refusal::NoSuchTask(typed)) => {
            return Err(Error::Usage(format!(
                "{typed:?} is neither a folder nor a task. `hermes-host history` lists the tasks"
            )));
        }
        id => services.tasks.view(&id?).await?,
    };
    let project = PathBuf::from(record.dir);
    let mut dir = project.clone();
    let checkout = if record.worktree.is_some() { Checkout::Worktree } else { Checkout::Users };
    if let Some(worktree) = record.worktree {
        let part = top_of(&project).and_then(|top| project.strip_prefix(top).ok());
        dir = Path::new(&worktree).join(part.unwrap_or(Path::new(""))).components().collect();
    }
    if !dir.canonicalize().is_ok_and(|real| real == dir) {
        return Err(Error::Usage(format!(
            "the task's folder {} is gone. Name another",
            dir.display()
        )));
    }
    let plugin = services.registry.find(&record.pattern, config).await;
    let added_pattern =
        Some(record.pattern).filter(|_| !plugin.as_ref().is_ok_and(|it| !it.is_added()));
    let hosts = plugin.map(|it| it.grant().hosts).unwrap_or_default();
    Ok(Place { dir, project, checkout, added_pattern, hosts })
}

/// The terminal is the command's, so nobody is asked about a host.
struct Onlooker;

#[async_trait]
impl Overseer for Onlooker {
    async fn allows(&self, _host: &str) -> bool {
        false
    }

    fn hear(&self, news: News) {
        log(&news.to_string());
    }
}
