//! This module takes a task through its snapshots, as the engine does.

use std::ops::Deref;
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::Result;
use tokio::runtime::{EnterGuard, Runtime};

use crate::project::{Project, shell};
use hermes_config::{Home, SnapshotLimits};
use hermes_core::changes::{Changes, Findings, Warning};
use hermes_git::{
    Alarm, Author, Builder, Moment, Place, Remotes, Scope, Snapshots, Span, TaskSnapshots, UsersGit,
};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

const BRANCH: &str = "hermes/landed";

pub struct Rig {
    pub limits: SnapshotLimits,
    project: Project,
    snapshots: Snapshots,
    _in_runtime: EnterGuard<'static>,
}

pub struct Running {
    id: String,
    snapshots: TaskSnapshots,
    last_look: SystemTime,
}

pub struct Ended {
    pub changes: Changes,
    id: String,
    snapshots: TaskSnapshots,
    warnings: Vec<Warning>,
}

impl Rig {
    /// Makes a repository, and runs the user's script in it.
    pub fn new(preparation: &str) -> Self {
        let project = Project::new();
        project.shell(preparation);
        let home = Home::open(Some(project.dir.with_file_name("host home"))).unwrap();
        Self {
            limits: SnapshotLimits::default(),
            project,
            snapshots: Snapshots::new(&home),
            _in_runtime: RUNTIME.enter(),
        }
    }

    /// Runs a task that consists of one command.
    pub fn run(&self, script: &str) -> Ended {
        self.start(None).command(script).end()
    }

    /// Starts a task, which may continue an earlier one.
    pub fn start(&self, earlier: Option<&Ended>) -> Running {
        let place = Place {
            project: self.dir.clone(),
            dir: self.dir.clone(),
            is_worktree: false,
            earlier: earlier.map(|task| task.id.clone()),
            hidden: Vec::new(),
        };
        let (id, last_look) = (uuid::Uuid::new_v4().to_string(), SystemTime::now());
        Running {
            snapshots: self.snapshots.start(&id, &place, self.limits).unwrap(),
            id,
            last_look,
        }
    }
}

impl Deref for Rig {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Running {
    /// Runs a command. All that has changed since the last look counts as its work.
    pub fn command(self, script: &str) -> Self {
        self.command_naming(&[], script)
    }

    /// Runs a command that is known to name these files.
    pub fn command_naming(self, files: &[&str], script: &str) -> Self {
        let scope = Scope::command(Author::Task).naming(files.iter().map(Into::into));
        let mut span = Span::open("command", scope, self.last_look);
        shell(self.snapshots.root(), script);
        span.until = Some(SystemTime::now());
        self.snapshots.note_spans(&[span]);
        self
    }

    pub fn look(self) -> Self {
        Self { last_look: self.snapshots.observe(&mut Alarm::default()).unwrap(), ..self }
    }

    pub fn end(self) -> Ended {
        let Findings { changes, warnings, .. } = RUNTIME.block_on(self.snapshots.conclude());
        self.snapshots.close().unwrap();
        let changes = changes.unwrap_or_else(|| panic!("nothing was recorded: {warnings:?}"));
        Ended { changes, id: self.id, snapshots: self.snapshots, warnings }
    }
}

impl Ended {
    pub fn changed(&self) -> Vec<&str> {
        self.changes.files.iter().map(|file| file.path.as_str()).collect()
    }

    pub fn warning_kinds(&self) -> Vec<String> {
        self.warnings.iter().map(|warning| warning.kind.to_string()).collect()
    }

    pub fn warning_text(&self) -> String {
        self.warnings.iter().map(|it| format!("{}: {}\n", it.kind, it.detail)).collect()
    }

    pub fn undo(&self) -> Result<()> {
        self.snapshots.restoration(Moment::After, Moment::Before)?.carry_out().map(drop)
    }

    pub fn redo(&self) -> Result<()> {
        self.snapshots.restoration(Moment::Before, Moment::After)?.carry_out().map(drop)
    }

    /// Lands the task after the ones that it continues, and returns the commit.
    pub fn land(&self, earlier: &[&Self]) -> Result<String> {
        let tasks: Vec<_> = earlier.iter().copied().chain([self]).collect();
        let start = tasks[0].snapshots.get(Moment::Before)?.head().map(String::from);
        let (repository, users) = (self.snapshots.repository().unwrap(), self.users_git()?);
        let mut builder = Builder::new(repository, &users, start, Default::default())?;
        for task in tasks {
            builder.add(&task.snapshots, format!("Land {}", task.id))?;
        }
        Ok(builder.tip.unwrap())
    }

    pub fn push(&self, commit: &str) -> Result<()> {
        Remotes::of(&self.users_git()?, Some("main"))?.push(commit, BRANCH, None)
    }

    fn users_git(&self) -> Result<UsersGit> {
        UsersGit::open(self.snapshots.repository().unwrap(), Some(&self.snapshots.saved_config()))
    }
}
