//! This module gives each test a host with a home, a project and a scripted agent.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use crate::agent::{Agent, Claiming, Turn};
use crate::project::Project;
use hermes_core::event::Progress;
use hermes_core::landing::{Landed, Reach};
use hermes_core::pattern::{Manifest, Pattern};
use hermes_core::task::{Outcome, Status, Task};
use hermes_engine::orchestrator::{Builder, Control, Preview, Services};
use hermes_engine::routing::Route;
use hermes_engine::tasks::{PruneOptions, Pruned, Tasks};
use hermes_util::error::Result;

pub const FIX: &str = "fix the bug in calc.py";

pub const PRUNE: PruneOptions =
    PruneOptions { dry_run: false, unlanded: false, older_than: Duration::from_hours(30 * 24) };
pub const PRUNE_ALL_AGES: PruneOptions = PruneOptions { older_than: Duration::ZERO, ..PRUNE };

/// This pattern stands for `hermes-bug-fix` in a host without the bundled patterns.
const FIXER: Claiming = Claiming { word: "fix", hints: &[("expects-changes", "true")] };

/// These settings turn off the safe defaults, unless a test sets them.
const RELAXED: &str = "sandbox = false\nstrict = false\nfallback-pattern = ''";

pub struct Host {
    pub agent: Agent,
    pub home: PathBuf,
    pub services: Services,
    project: Project,
    has_bundled: bool,
    said: Arc<Mutex<Vec<String>>>,
    builder: Box<dyn Fn() -> Builder>,
}

impl Host {
    /// Makes a host whose only pattern is a native one that takes [`FIX`].
    pub fn new(turns: &[Turn]) -> Self {
        Self::with(turns, |builder| builder)
    }

    pub fn with(turns: &[Turn], adjust: impl Fn(Builder) -> Builder + 'static) -> Self {
        let adjust = move |builder| adjust(with_pattern(builder, "fixer", FIXER));
        Self::open(turns, "../home", false, adjust)
    }

    pub fn with_home_in_project(turns: &[Turn]) -> Self {
        Self::open(turns, ".her mes", false, |builder| with_pattern(builder, "fixer", FIXER))
    }

    /// Makes a host with the real bundled patterns.
    pub fn bundled(turns: &[Turn], adjust: impl Fn(Builder) -> Builder + 'static) -> Self {
        let host = Self::open(turns, "../home", true, adjust);
        host.shell(&format!("cp -Rp '{}' '{}'", COMPILED.display(), host.home.display()));
        host
    }

    fn open(
        turns: &[Turn],
        home: &str,
        has_bundled: bool,
        adjust: impl Fn(Builder) -> Builder + 'static,
    ) -> Self {
        let (project, agent) = (Project::new(), Agent::playing(turns));
        let (home, said) = (project.dir.join(home), Arc::new(Mutex::new(Vec::new())));
        let parts = (home.clone(), agent.clone(), said.clone());
        let builder = Box::new(move || {
            let (home, agent, said) = parts.clone();
            let observer = move |progress: Progress<'_>| {
                if let Progress::Note(text) | Progress::Warning(text) = progress {
                    said.lock().push(text.to_owned());
                }
            };
            adjust(Builder::default().home(home).runner("claude", agent).observer(observer))
        });
        let services = builder().services().unwrap();
        let home = services.config.home.root().into();
        let host = Self { agent, home, services, project, has_bundled, said, builder };
        host.configure("");
        host
    }

    /// Closes the store, runs a script in the home, and opens the store as a new process would.
    pub async fn restart(self, script: &str) -> Self {
        let Self { services, project, home, builder, .. } = self;
        drop(services);
        crate::project::shell(&home, script);
        let services = builder().services().unwrap();
        services.tasks.recover().await.unwrap();
        Self { services, project, home, builder, ..self }
    }

    pub fn configure(&self, text: &str) {
        let mut config: toml::Table = RELAXED.parse().unwrap();
        config.extend(text.parse::<toml::Table>().unwrap());
        if !self.has_bundled {
            // A disabled plugin is never compiled.
            let plugins = config.entry("plugins").or_insert(toml::Table::new().into());
            let bundled = Path::new(env!("CARGO_MANIFEST_DIR")).join("../wasm/bundled");
            for file in fs::read_dir(bundled).unwrap() {
                let name = hermes_wasm::stem(&file.unwrap().path());
                plugins.as_table_mut().unwrap().insert(name, toml::toml!(disabled = true).into());
            }
        }
        fs::write(self.home.join("config.toml"), config.to_string()).unwrap();
    }

    pub fn add_plugin(&self, name: &str, wasm: &[u8]) {
        fs::write(self.home.join(format!("plugins/{name}.wasm")), wasm).unwrap();
    }

    pub fn tasks(&self) -> &Tasks {
        &self.services.tasks
    }

    /// Returns the notes and warnings since the last call.
    pub fn said(&self) -> Vec<String> {
        std::mem::take(&mut self.said.lock())
    }

    /// Returns the payloads of one kind of event in memory.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let memory = fs::read_to_string(self.home.join("memory.jsonl")).unwrap_or_default();
        let events = memory.lines().filter_map(|line| line.parse::<Value>().ok());
        events.filter(|event| event["kind"] == kind).map(|event| event["payload"].clone()).collect()
    }

    /// Returns the task [`FIX`], with the test's options.
    pub fn task(&self, options: impl FnOnce(&mut Task)) -> Task {
        let mut task = Task::new(FIX, &self.dir);
        options(&mut task);
        task
    }

    pub async fn try_run(&self, task: Task) -> Result<Outcome> {
        Box::pin(self.services.worker.run_directly(task, &Control::new())).await
    }

    /// Runs a task that must end with this status.
    pub async fn run(&self, status: Status, options: impl FnOnce(&mut Task)) -> Outcome {
        let outcome = self.try_run(self.task(options)).await.unwrap();
        assert_eq!(outcome.status, status, "{outcome:?}");
        outcome
    }

    pub async fn complete(&self, options: impl FnOnce(&mut Task)) -> Outcome {
        self.run(Status::Completed, options).await
    }

    pub async fn follow_up(&self, earlier: &Outcome) -> Outcome {
        let next = self.tasks().follow_up(&earlier.task_id, "go on".into()).await.unwrap();
        self.complete(|task| *task = next).await
    }

    pub async fn route(&self, text: &str) -> Route {
        self.services.routing.route(text).await.unwrap()
    }

    pub async fn preview(&self, task: Task) -> Preview {
        (self.builder)().build().unwrap().dry_run(task).await.unwrap()
    }

    pub async fn land(&self, task: &Outcome) -> Landed {
        self.tasks().land(&task.task_id, Reach::Commit.into()).await.unwrap().landed
    }

    /// Returns whether the task is undone now.
    pub async fn undo(&self, task: &Outcome) -> bool {
        self.tasks().undo(&task.task_id).await.unwrap().undone
    }

    pub async fn prune(&self, options: PruneOptions) -> Pruned {
        self.tasks().prune(options).await.unwrap()
    }
}

impl Deref for Host {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

pub fn with_pattern(builder: Builder, name: &str, pattern: impl Pattern + 'static) -> Builder {
    builder.pattern(name, Manifest::new(&["Bash"], 2.0), pattern)
}

pub fn as_it_is(_: &mut Task) {}

pub fn in_worktree(task: &mut Task) {
    task.worktree = true;
}

pub fn checked_by(check: &str) -> impl Fn(&mut Task) {
    move |task| task.verify = Some(check.into())
}

/// The task lands by itself if it passes this check.
pub fn landing_after(check: &str) -> impl Fn(&mut Task) {
    move |task| (task.verify, task.land) = (Some(check.into()), Some(Reach::Commit))
}

pub fn worktree(outcome: &Outcome) -> &str {
    outcome.worktree.as_deref().unwrap()
}

pub fn changed(outcome: &Outcome) -> Vec<&str> {
    outcome.changes.as_ref().unwrap().files.iter().map(|file| file.path.as_str()).collect()
}

pub fn warnings(outcome: &Outcome) -> Vec<String> {
    outcome.warnings.iter().map(|warning| warning.kind.to_string()).collect()
}

pub fn interventions(outcome: &Outcome) -> Vec<&str> {
    outcome.interventions.iter().map(|intervention| intervention.kind.as_str()).collect()
}

/// This cache holds the compiled bundled patterns, and is kept from one run of the tests to the
/// next.
static COMPILED: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("engine-home");
    // A test's own runtime cannot wait here, so the compiling gets a thread and a runtime.
    let compile = async {
        let services = Builder::default().home(&home).services().unwrap();
        services.routing.route(FIX).await.unwrap();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(compile));
    });
    home.join("cache")
});
