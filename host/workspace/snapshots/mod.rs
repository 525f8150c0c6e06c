//! Records of a task's folder, kept as git trees in repositories of the host's own.
//!
//! `snapshots/objects/KEY` is such a repository, shared by all tasks in one folder and its worktrees.
//! It borrows nothing from the user's. `snapshots/tasks/ID` says which trees are one task's.

mod compare;
mod record;
mod restore;
mod scan;
mod travel;
mod vault;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use self::record::{Moment, Snapshot};
pub use self::travel::Luggage;
use self::vault::Vault;
use super::git::off_thread;
use super::position::Position;
use super::repository::Repository;
use crate::config::{Home, SnapshotLimits};
use crate::model::changes::{Changes, Findings, Warning, WarningKind};
use crate::util::files::{expand_tilde, make_private_dir, read_or_empty, write_atomically};
use crate::util::json::any_path;
use crate::util::text::shell_path;

#[derive(Clone)]
pub struct Snapshots {
    root: PathBuf,
}

/// One task's snapshots.
#[derive(Clone)]
pub struct TaskSnapshots {
    task_id: String,
    folder: PathBuf,
    vault: Vault,
    area: Area,
}

/// What is recorded. Paths are given from `root`, as git would give them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Area {
    #[serde(with = "any_path")]
    root: PathBuf,
    /// The task's folder within the root.
    #[serde(with = "any_path")]
    prefix: PathBuf,
    repository: Option<Repository>,
    vault: String,
    limits: SnapshotLimits,
}

impl Snapshots {
    pub fn new(home: &Home) -> Self {
        Self { root: home.snapshots() }
    }

    /// Takes the first snapshot of `dir`. `project` is the folder that the task was submitted for.
    pub fn start(
        &self,
        task_id: &str,
        project: &Path,
        dir: &Path,
        limits: SnapshotLimits,
    ) -> Result<TaskSnapshots> {
        // A folder that its repository ignores is, for this purpose, in none.
        let is_ignored = |repository: &Repository| {
            repository.root != dir
                && repository.reader().run(&["check-ignore".as_ref(), dir.as_os_str()]).is_ok()
        };
        let repository = Repository::find(dir).ok().filter(|repository| !is_ignored(repository));
        let root = repository.as_ref().map_or(dir, |repository| &repository.root).to_owned();
        let area = Area {
            prefix: dir.strip_prefix(&root)?.into(),
            root,
            repository,
            vault: vault::key(project),
            limits,
        };
        let task = self.with_area(task_id, area);
        _ = fs::remove_dir_all(&task.folder);
        make_private_dir(&task.folder)
            .with_context(|| format!("cannot make {}", task.folder.display()))?;
        write_atomically(&task.folder.join(AREA), &serde_json::to_vec(&task.area)?)?;
        task.keep_settings()?;
        task.take(Moment::Before)?;
        Ok(task)
    }

    /// `None` if the task has no first snapshot.
    pub fn of(&self, task_id: &str) -> Option<TaskSnapshots> {
        self.open(task_id).filter(|task| task.has(Moment::Before))
    }

    /// The tasks whose snapshots were last used before this time.
    pub fn older_than(&self, time: SystemTime) -> Vec<String> {
        let folders = fs::read_dir(self.root.join("tasks")).into_iter().flatten().flatten();
        let old = folders
            .filter(|it| it.metadata().and_then(|it| it.modified()).is_ok_and(|it| it < time));
        old.filter_map(|folder| folder.file_name().into_string().ok()).collect()
    }

    /// Deletes these tasks' snapshots, and all content that no other task's snapshot holds.
    pub fn delete(&self, task_ids: &[String]) -> Result<()> {
        let tasks: Vec<_> = task_ids.iter().filter_map(|id| self.open(id)).collect();
        for key in tasks.iter().map(|task| &task.area.vault).collect::<BTreeSet<_>>() {
            let own = tasks.iter().filter(|task| task.area.vault == *key);
            Vault::new(&self.root, key).drop_tasks(own.map(|task| task.task_id.as_str()))?;
        }
        for task in tasks {
            fs::remove_dir_all(&task.folder)?;
        }
        Ok(())
    }

    fn open(&self, task_id: &str) -> Option<TaskSnapshots> {
        let area = serde_json::from_slice(&fs::read(self.folder(task_id).join(AREA)).ok()?).ok()?;
        Some(self.with_area(task_id, area))
    }

    fn with_area(&self, task_id: &str, area: Area) -> TaskSnapshots {
        TaskSnapshots {
            task_id: task_id.into(),
            folder: self.folder(task_id),
            vault: Vault::new(&self.root, &area.vault),
            area,
        }
    }

    fn folder(&self, task_id: &str) -> PathBuf {
        // An id may come from an edited memory file, so it gets no say in the place.
        self.root.join("tasks").join(task_id.replace(['/', '.'], "_"))
    }
}

impl TaskSnapshots {
    /// Records the folder as it is now, in place of any earlier snapshot of this moment.
    pub fn take(&self, moment: Moment) -> Result<Snapshot> {
        let _lock = self.vault.lock()?;
        self.take_locked(moment, &[])
    }

    /// Takes a snapshot, and says what has changed since the first.
    pub fn changes_until(&self, moment: Moment) -> Result<(Changes, Snapshot)> {
        let now = self.take(moment)?;
        Ok((Changes::new(self.differences(&self.get(Moment::Before)?, &now)?.into_values()), now))
    }

    /// Takes the last snapshot of a run, however that has ended.
    pub async fn conclude(&self) -> Findings {
        let own = self.clone();
        let taken =
            off_thread(move || own.swap_back().and_then(|()| own.changes_until(Moment::After)));
        match taken.await {
            Ok((changes, snapshot)) => {
                let left_out = snapshot.left_out_names().map(|names| {
                    let detail = format!("too large (snapshots.max-file-bytes) or unreadable, and so not in the diff or the undo: {names}");
                    Warning::new(WarningKind::NoSnapshot, detail)
                });
                Findings { changes: Some(changes), warnings: left_out.into_iter().collect() }
            }
            Err(error) => {
                let detail = format!(
                    "the folder was not recorded at the end: {error:#}. {}",
                    self.rescue_advice()
                );
                Findings::warning(WarningKind::NoSnapshot, detail)
            }
        }
    }

    /// Where the user's files are, for when `undo` cannot bring them back.
    fn rescue_advice(&self) -> String {
        let (vault, id) = (shell_path(self.vault.path()), &self.task_id);
        format!(
            "`git -C {vault} archive -o /tmp/before.tar refs/tasks/{id}/before` gives it as it was before"
        )
    }

    pub fn has(&self, moment: Moment) -> bool {
        self.file(moment, "json").exists()
    }

    pub fn get(&self, moment: Moment) -> Result<Snapshot> {
        let bytes = fs::read(self.file(moment, "json"));
        Ok(serde_json::from_slice(
            &bytes.with_context(|| format!("the task has no snapshot `{moment}`"))?,
        )?)
    }

    pub fn root(&self) -> &Path {
        &self.area.root
    }

    pub fn repository(&self) -> Option<&Repository> {
        self.area.repository.as_ref()
    }

    /// The repository's settings as they were before the agent started.
    pub fn saved_config(&self) -> PathBuf {
        self.folder.join("config")
    }

    /// `also` names files to record even if they are ignored by now.
    fn take_locked(&self, moment: Moment, also: &[PathBuf]) -> Result<Snapshot> {
        let start = (moment != Moment::Before).then(|| self.get(Moment::Before)).transpose()?;
        let mut snapshot = scan::scan(self, start.as_ref(), also)?;
        if let Some(repository) = self.repository().filter(|repository| repository.exists()) {
            let first = start.as_ref().and_then(|start| start.position.as_ref());
            snapshot.position = Position::read(repository, first).ok();
            // Git replaces its index whole, so a link to it is a copy.
            let (index, copy) = (repository.git_dir.join("index"), self.file(moment, "index"));
            _ = fs::remove_file(&copy);
            if index.is_file() && fs::hard_link(&index, &copy).is_err() {
                fs::copy(&index, &copy)?;
            }
        }
        self.vault.keep(&self.task_id, moment, &snapshot.tree)?;
        write_atomically(&self.file(moment, "json"), &serde_json::to_vec(&snapshot)?)?;
        Ok(snapshot)
    }

    /// Later snapshots go by these copies, whatever the agent does to the originals.
    fn keep_settings(&self) -> Result<()> {
        let mut excludes = b"__pycache__/\n".to_vec();
        if let Some(repository) = self.repository() {
            let config_home =
                std::env::var_os("XDG_CONFIG_HOME").map_or("~/.config".into(), PathBuf::from);
            let global = repository.reader().text(&["config", "--path", "core.excludesFile"]);
            let global = global
                .map_or_else(|_| expand_tilde(&config_home.join("git/ignore")), PathBuf::from);
            for file in [repository.root.join(global), repository.common_dir.join("info/exclude")] {
                let rules = if file.is_file() { read_or_empty(&file)? } else { Vec::new() };
                excludes.extend(rules.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&rules));
                excludes.push(b'\n');
            }
            fs::write(self.saved_config(), read_or_empty(&repository.common_dir.join("config"))?)?;
        }
        Ok(fs::write(self.excludes(), excludes)?)
    }

    fn excludes(&self) -> PathBuf {
        self.folder.join("excludes")
    }

    fn file(&self, moment: Moment, extension: &str) -> PathBuf {
        self.folder.join(format!("{moment}.{extension}"))
    }
}

const AREA: &str = "area.json";
