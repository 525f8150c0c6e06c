//! Tries commands on a commit as a task would run them, in a throw-away worktree and its sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use crate::orchestrator::Verify;
use hermes_config::{Config, ConfigSource, ProjectConfig};
use hermes_core::event::{Observer, Progress};
use hermes_git::{Bench, CheckoutRequest, Repository};
use hermes_sandbox::launch::Launcher;
use hermes_sandbox::{Checkout, News, Overseer, Policy, Sandbox};
use hermes_verdict::CheckRun;

/// A workshop makes workbenches.
#[derive(Clone)]
pub struct Workshop {
    pub config: ConfigSource,
    pub sandbox_helper: Option<PathBuf>,
    pub observer: Observer,
}

/// An order says what a workbench holds, and under which rules its commands run.
#[derive(Clone)]
pub struct Order {
    pub repository: Repository,
    pub commit: String,
    pub project: ProjectConfig,
    pub is_sandboxed: bool,
    pub is_trusted: bool,
    /// The commit has the work of this added pattern, which must not fill another's caches.
    pub added_pattern: Option<String>,
    /// These hosts can be reached beside the usual ones.
    pub hosts: Vec<String>,
}

pub struct Workbench {
    bench: Bench,
    launcher: Launcher,
    config: Config,
}

impl Order {
    /// Orders a workbench for the user's own commit, under the rules that a task has by default.
    pub fn plain(repository: Repository, commit: String, config: &Config) -> Self {
        Self {
            is_sandboxed: config.sandbox,
            is_trusted: config.trusts(&repository.root),
            project: ProjectConfig::default(),
            added_pattern: None,
            hosts: Vec::new(),
            repository,
            commit,
        }
    }

    pub fn may_run_commands(&self) -> bool {
        self.is_sandboxed || self.is_trusted
    }
}

impl Workshop {
    /// Checks the commit out. No command can run before [`enter`](Self::enter).
    pub async fn check_out(&self, order: &Order) -> Result<Bench> {
        let request = CheckoutRequest {
            repository: order.repository.clone(),
            start: order.commit.clone(),
            branch: None,
            copy: order.project.copy.clone(),
            is_trusted: order.is_trusted,
        };
        Bench::create(&self.config.home, &self.config.load()?, &Launcher::default(), request).await
    }

    /// From now on, nothing in the bench can be trusted.
    pub async fn enter(&self, bench: Bench, order: &Order) -> Result<Workbench> {
        ensure!(order.may_run_commands(), "the sandbox is off, and the folder is not trusted");
        let config = self.config.load()?;
        let policy = Policy {
            helper: self.sandbox_helper.clone(),
            host_home: self.config.home.root().into(),
            dir: bench.root().into(),
            reach: bench.root().into(),
            checkout: Checkout::Bench,
            project: order.repository.root.clone(),
            added_pattern: order.added_pattern.clone(),
            task_id: String::new(),
            continues: None,
            access: config.sandbox_access.with_hosts(&order.hosts),
            hidden_variables: config.secret_variables(),
            overseer: Arc::new(Onlooker(self.observer.clone())),
        };
        let sandbox = match order.is_sandboxed {
            true => Some(Sandbox::open(policy).await.map_err(anyhow::Error::msg)?),
            false => None,
        };
        let hidden_variables = config.secret_variables();
        let launcher = Launcher { sandbox, hidden_variables, ..Launcher::default() };
        Ok(Workbench { bench, launcher, config })
    }

    pub async fn open(&self, order: &Order) -> Result<Workbench> {
        self.enter(self.check_out(order).await?, order).await
    }
}

impl Workbench {
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.launcher.sandbox.as_ref()
    }

    pub fn root(&self) -> &Path {
        self.bench.root()
    }

    pub fn command(&self, purpose: &'static str, line: &str) -> Verify {
        Verify::new(purpose, line, self.root(), self.config.verify_timeout, &self.launcher)
    }

    pub async fn set_up(&self, project: &ProjectConfig) -> CheckRun {
        match &project.setup {
            Some(setup) => self.command("set-up", setup).check().await,
            None => CheckRun::default(),
        }
    }

    pub async fn close(self) {
        if let Some(sandbox) = self.sandbox() {
            sandbox.close().await;
        }
        _ = tokio::task::spawn_blocking(move || drop(self)).await;
    }
}

/// Nobody is asked about a host. The command that fails for it gets a hint.
struct Onlooker(Observer);

#[async_trait]
impl Overseer for Onlooker {
    async fn allows(&self, _host: &str) -> bool {
        false
    }

    fn hear(&self, news: News) {
        if let News::Note(_) = news {
            (self.0)(Progress::Note(&news.to_string()));
        }
    }
}
