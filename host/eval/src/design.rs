//! Finds and checks all that an eval file names, before any money is spent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::arm::{Arm, Common};
use super::file::{EvalFile, TaskEntry};
use super::stats::{self, Score};
use hermes_config::{Config, Home};
use hermes_core::repo_url::{bare, check_repo_url};
use hermes_engine::orchestrator::Services;
use hermes_git::Baseline;
use hermes_util::error::{Error, Result};
use hermes_util::files::expand_tilde;
use hermes_util::text::short_digest;
use hermes_wasm::Plugin;

pub struct Design {
    pub tasks: Vec<EvalTask>,
    pub arms: Vec<Arm>,
    /// Each task has one pair for each arm.
    pairs: Vec<Vec<Pair>>,
    pub trials: u32,
    pub budget_usd: f64,
    pub(super) time_limit: Option<Duration>,
}

pub struct EvalTask {
    pub entry: TaskEntry,
    pub(super) baseline: Baseline,
    /// The task's checkouts get this name, since some builds go by their folder's name.
    pub(super) folder_name: String,
    pub(super) is_trusted: bool,
    source: String,
}

/// A pair is one task under one arm.
pub struct Pair {
    /// The key is a digest of all that bears on the pair's trials. A stored result counts only
    /// under the same key.
    pub(super) key: String,
    /// A task that is routed has no pattern here.
    pub pattern: Option<String>,
    pub cost_cap_usd: f64,
    pub is_sandboxed: bool,
    /// A pair is metered if its runner tells the cost while the agent works, so that the cap can
    /// stop the agent.
    pub is_metered: bool,
}

/// A slot is one trial's place in the design.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub task: usize,
    pub arm: usize,
    /// Trials are counted from 1.
    pub number: u32,
}

impl Design {
    pub async fn resolve(file: &EvalFile, services: &Services, lends_grants: bool) -> Result<Self> {
        let refuse = |problem: String| Error::Usage(format!("{}: {problem}", file.path.display()));
        let budget_usd = file.budget_usd.ok_or_else(|| {
            refuse("it has no budget. Put a line such as budget-usd = 10 at its top".into())
        })?;
        let (home, config) = (&services.config.home, &services.config.load()?);
        let mut tasks: Vec<EvalTask> = Vec::new();
        for entry in &file.tasks {
            let in_task = |problem: String| refuse(format!("the task {}: {problem}", entry.name));
            let task =
                EvalTask::resolve(entry, file.folder(), home, config).await.map_err(in_task)?;
            if let Some(twin) = tasks.iter().find(|it| it.identity() == task.identity()) {
                let twin = &twin.entry.name;
                return Err(in_task(format!("it is the same as {twin}. Raise `trials` instead")));
            }
            tasks.push(task);
        }

        let installed = &services.registry.patterns(config).await?;
        let common = Common { services, config, installed, folder: file.folder(), lends_grants };
        let mut arms = Vec::new();
        for entry in &file.arms {
            let arm = Arm::resolve(entry, common).await;
            arms.push(arm.map_err(|problem| refuse(format!("the arm {}: {problem}", entry.name)))?);
        }

        let shared = json!([Config::text_for_trials(home)?, file.time_limit]);
        let mut pairs = Vec::new();
        for task in &tasks {
            let row = pairs.push_mut(Vec::new());
            for arm in &arms {
                let pair = Pair::new(task, arm, file.cost_cap, &shared, services);
                let (task, arm) = (&task.entry.name, &arm.entry.name);
                row.push(
                    pair.map_err(|why| refuse(format!("the task {task} in the arm {arm}: {why}")))?,
                );
            }
            tell_twins_apart(row);
        }
        Ok(Self {
            tasks,
            arms,
            pairs,
            trials: file.trials,
            budget_usd,
            time_limit: file.time_limit,
        })
    }

    pub fn pair(&self, slot: Slot) -> &Pair {
        &self.pairs[slot.task][slot.arm]
    }

    /// Says whether the task's repository has a `setup` that is not allowed to run.
    pub fn skips_set_up(&self, slot: Slot) -> bool {
        let task = &self.tasks[slot.task];
        task.baseline.project.setup.is_some() && !task.is_trusted && !self.pair(slot).is_sandboxed
    }

    /// Says whether even an arm that always passes would be within the noise of one that never
    /// does.
    pub fn is_too_small(&self) -> bool {
        // Twenty tasks are always enough.
        let [best, worst] = [self.trials, 0]
            .map(|passed| vec![Score { passed, trials: self.trials }; self.tasks.len().min(20)]);
        let p = stats::contrast(&best, &worst).map_or(1.0, |contrast| contrast.p);
        self.arms.len() > 1 && stats::corrected(p, self.arms.len()) >= stats::ALPHA
    }

    /// Returns the slots in rounds, so that the arms are level wherever the eval stops. The arms
    /// take turns to go first, because a later one finds the model service's cache warm.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let (tasks, arms) = (self.tasks.len(), self.arms.len());
        (1..=self.trials).flat_map(move |number| {
            (0..tasks * arms).map(move |place| Slot {
                task: place / arms,
                arm: (place + number as usize - 1) % arms,
                number,
            })
        })
    }
}

impl EvalTask {
    async fn resolve(
        entry: &TaskEntry,
        folder: &Path,
        home: &Home,
        config: &Config,
    ) -> Result<Self, String> {
        let (repo, commit) = (entry.repo.trim(), entry.commit.trim());
        let path = folder.join(expand_tilde(repo.as_ref())).canonicalize().ok();
        let source = path.as_ref().map_or(repo.into(), |path| path.to_string_lossy().into_owned());
        let dir = path.filter(|path| !is_bare_repository(path));
        let found = match &dir {
            Some(dir) => Baseline::in_folder(dir.clone(), commit.into()).await,
            None if !repo.contains(':') && !Path::new(&source).is_absolute() => {
                return Err(format!(
                    "there is no folder {repo:?}. Give a URL, or a path from the eval file's folder"
                ));
            }
            None => {
                check_repo_url(&source)?;
                Baseline::at_url(home, config, &source, commit).await
            }
        };
        let baseline = found.map_err(|error| {
            let why = format!("{error:#}").replace(". Pass another to --base", "");
            format!("{source}: {why}. Mend its `repo` or `commit`, or remove the task")
        })?;
        let top = if dir.is_some() { baseline.source_folders()[0] } else { bare(&source).as_ref() };
        let folder_name =
            top.file_name().map_or("repository".into(), |it| it.to_string_lossy().into());
        let is_trusted = dir.is_some_and(|dir: PathBuf| config.trusts(&dir));
        Ok(Self { entry: entry.clone(), baseline, folder_name, is_trusted, source })
    }

    fn identity(&self) -> (&str, &Path, &str, &str, Value) {
        let (TaskEntry { text, check, param, .. }, baseline) = (&self.entry, &self.baseline);
        (&baseline.commit, &baseline.prefix, text, check, json!(param))
    }
}

impl Pair {
    fn new(
        task: &EvalTask,
        arm: &Arm,
        cost_cap: Option<f64>,
        shared: &Value,
        services: &Services,
    ) -> Result<Self, String> {
        let pattern = arm.entry.pattern.clone().or(task.entry.pattern.clone());
        let possible: Vec<&Plugin> = match &pattern {
            Some(name) => {
                let plugin = arm.pattern(name)?;
                plugin.parameters(&task.entry.param).map_err(|why| why.to_string())?;
                vec![plugin]
            }
            None => arm.patterns.iter().filter(|plugin| plugin.pattern().is_ok()).collect(),
        };
        let granted = possible.iter().map(|it| it.grant().max_cost_usd).fold(0.0, f64::max);
        let cost_cap_usd = cost_cap.map_or(granted, |cap| cap.min(granted));
        let is_metered = possible.iter().all(|plugin| {
            let name = arm.entry.runner.as_ref().or(plugin.config.runner.as_ref());
            let runner =
                services.intake.runners.find(name.unwrap_or(&arm.config.runner), &arm.config);
            runner.is_ok_and(|runner| runner.abilities().live_cost)
        });

        let hidden = arm.entry.memory.then_some((&task.entry.from, &task.entry.hide));
        let (commit, prefix, text, check, params) = task.identity();
        // The stored trials of an arm that does not escalate are found by its model alone.
        let models = match &arm.entry.escalate {
            Some(second) => json!([arm.entry.model, second]),
            None => json!(arm.entry.model),
        };
        let key = json!([
            [&task.source, commit, &prefix.to_string_lossy(), text, check],
            [params, task.baseline.project.text, task.is_trusted, hidden],
            [models, arm.entry.runner, arm.entry.memory, pattern, cost_cap_usd],
            possible.iter().map(|plugin| arm.describe(plugin)).collect::<Vec<_>>(),
            shared,
        ]);
        Ok(Self {
            key: short_digest(&key.to_string()),
            is_sandboxed: possible.iter().all(|plugin| arm.config.sandboxes(&plugin.name)),
            pattern,
            cost_cap_usd,
            is_metered,
        })
    }
}

/// Two arms may be the same on purpose, to see the noise. Each still needs trials of its own.
fn tell_twins_apart(pairs: &mut [Pair]) {
    let mut seen = HashMap::new();
    for pair in pairs {
        let count = seen.entry(pair.key.clone()).and_modify(|count| *count += 1).or_insert(1);
        pair.key += &format!("-{count}");
    }
}

fn is_bare_repository(path: &Path) -> bool {
    path.join("HEAD").is_file() && path.join("objects").is_dir()
}
