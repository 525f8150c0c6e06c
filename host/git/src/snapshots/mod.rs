//! This module keeps records of a task's folder as git trees in repositories of the host's own.
//!
//! `snapshots/objects/KEY` is such a repository, shared by all tasks in one folder and its worktrees.
//! It borrows nothing from the user's. `snapshots/tasks/ID` says which trees are one task's.
//!
//! A [`Scan`] is the folder as it really is. A [`Snapshot`] is the folder at the task's start with
//! only the task's own changes, which the `ledger` tells from those of others.

mod alarm;
mod area;
mod attribution;
mod compare;
mod copies;
mod excludes;
mod fence;
mod findings;
mod fingerprint;
mod history;
mod ignored;
mod ledger;
mod look;
mod origin;
mod pulse;
mod record;
mod replica;
mod restore;
mod rewrite;
mod scan;
mod spans;
mod survey;
mod tally;
mod texts;
mod travel;
mod unentered;
mod vault;
mod version;

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use self::alarm::Alarm;
use self::area::Area;
pub use self::area::changed_at;
pub use self::fingerprint::Fingerprint;
pub use self::look::Scan;
pub use self::pulse::{BEAT, Pulse};
use self::record::Name;
pub use self::record::{Moment, Snapshot, is_within};
pub use self::replica::Replica;
pub use self::spans::{Author, Scope, Span};
pub use self::texts::{Content, TextChange};
pub use self::travel::Luggage;
use self::vault::Vault;
use super::repository::Repository;
use hermes_config::{Home, SnapshotLimits};
use hermes_util::files::{make_private_dir, read_or_empty, write_atomically};
use hermes_util::tree::{empty_trash, remove_tree};

#[derive(Clone)]
pub struct Snapshots {
    root: PathBuf,
}

/// This type gives access to one task's snapshots.
#[derive(Clone)]
pub struct TaskSnapshots {
    task_id: String,
    folder: PathBuf,
    vault: Vault,
    area: Area,
    /// The task's spans are kept here if it is this process that follows them.
    live_spans: Arc<Mutex<Option<Vec<Span>>>>,
}

/// A place says where a task works.
pub struct Place {
    /// The task was submitted for this folder.
    pub project: PathBuf,
    /// The snapshots record this folder.
    pub dir: PathBuf,
    pub is_worktree: bool,
    /// The task continues the task with this id.
    pub earlier: Option<String>,
    /// These folders are the host's own, and are left out.
    pub hidden: Vec<PathBuf>,
}

impl Snapshots {
    pub fn new(home: &Home) -> Self {
        Self { root: home.snapshots() }
    }

    /// Takes a task's first snapshot.
    pub fn start(
        &self,
        task_id: &str,
        place: &Place,
        limits: SnapshotLimits,
    ) -> Result<TaskSnapshots> {
        let dir = &*place.dir;
        // A folder that its repository ignores counts here as being in no repository.
        let repository = Repository::find(dir).ok().filter(|it| !it.ignores(dir));
        let root = repository.as_ref().map_or(dir, |repository| &repository.root).to_owned();
        let hidden = place.hidden.iter().filter(|folder| !dir.starts_with(folder));
        let hidden =
            hidden.filter_map(|folder| Some(Name(folder.strip_prefix(&root).ok()?.into())));
        let area = Area {
            prefix: dir.strip_prefix(&root)?.into(),
            hidden: hidden.collect(),
            withheld: place.earlier.as_ref().map(|id| self.withheld_by(id)).unwrap_or_default(),
            is_worktree: place.is_worktree,
            has_travelled: false,
            vault: vault::key(&place.project),
            root,
            repository,
            limits,
        };
        let task = self.with_area(task_id, area);
        let _lock = task.vault.lock()?;
        task.make_folder()?;
        if let Some(earlier) = place.earlier.as_ref().and_then(|id| self.of(id)) {
            task.ignore_outputs_of(&earlier)?;
        }
        task.open_ledger()?;
        // A full disk shows elsewhere, and with a better message.
        _ = self.keep_room();
        Ok(task)
    }

    fn withheld_by(&self, task_id: &str) -> BTreeSet<Name> {
        let Some(task) = self.of(task_id) else { return BTreeSet::new() };
        let change = task.get(Moment::After).ok().and_then(|it| it.change).unwrap_or_default();
        // An undo has given a file that git tracks its own content back.
        let is_still_there = |name: &Name| match change.ignored.0.get(&name.0) {
            Some(pair) => task
                .present_versions([&name.0].into_iter())
                .is_ok_and(|now| now.get(&name.0) != pair.before.as_ref()),
            None => true,
        };
        let own = change.withheld.iter().filter(|name| is_still_there(name));
        own.chain(&task.area.withheld).cloned().collect()
    }

    /// Sets room aside on the disk for `prune`, which has to write to the store even to learn what
    /// it may delete.
    fn keep_room(&self) -> std::io::Result<()> {
        let reserve = self.root.join(RESERVE);
        if reserve.metadata().is_ok_and(|file| file.len() == RESERVE_BYTES as u64) {
            return Ok(());
        }
        fs::write(reserve, vec![0; RESERVE_BYTES])
    }

    /// Frees the room that was set aside. The next task sets it aside again.
    pub fn release_room(&self) {
        _ = fs::remove_file(self.root.join(RESERVE));
    }

    /// Returns a task's snapshots, or `None` if the task has no first snapshot.
    pub fn of(&self, task_id: &str) -> Option<TaskSnapshots> {
        self.open(task_id).filter(|task| task.has(Moment::Before))
    }

    /// Returns the tasks whose snapshots were last used before this time, or are half deleted.
    pub fn older_than(&self, time: SystemTime) -> Vec<String> {
        let folders = fs::read_dir(self.root.join("tasks")).into_iter().flatten().flatten();
        let old = folders.filter(|folder| {
            let is_old = folder.metadata().and_then(|it| it.modified()).is_ok_and(|it| it < time);
            is_old || folder.path().join(DOOMED).exists()
        });
        old.filter_map(|folder| folder.file_name().into_string().ok()).collect()
    }

    /// Deletes these tasks' snapshots, and all content that no other task's snapshot holds. After a
    /// kill, each task has all of its snapshots or none, and the next call finishes the work.
    pub fn delete(&self, task_ids: &[String]) -> Result<()> {
        let tasks: Vec<_> = task_ids.iter().filter_map(|id| self.open(id)).collect();
        for key in tasks.iter().map(|task| &task.area.vault).collect::<BTreeSet<_>>() {
            let vault = Vault::new(&self.root, key);
            let _lock = vault.lock_as_it_is()?;
            for task in tasks.iter().filter(|task| task.area.vault == *key) {
                let first = task.file(Moment::Before, "json");
                if fs::rename(&first, task.folder.join(DOOMED)).is_err() {
                    remove_tree(&first)?;
                }
                vault.forget(&task.task_id)?;
            }
            let others = vault.task_ids();
            if others.is_empty() {
                vault.remove()?;
            } else {
                let others = others.iter().filter_map(|id| self.open(id));
                vault.collect_garbage(&others.flat_map(|task| task.objects()).collect())?;
            }
        }
        empty_trash(&self.root.join("objects"))?;
        for id in task_ids {
            remove_tree(&self.folder(id))?;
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
            live_spans: Arc::default(),
        }
    }

    fn folder(&self, task_id: &str) -> PathBuf {
        // An id may come from an edited memory file, so it gets no say in the place.
        self.root.join("tasks").join(task_id.replace(['/', '.'], "_"))
    }
}

impl TaskSnapshots {
    /// Scans the folder as it is now, whoever has changed it.
    pub fn look(&self) -> Result<Scan> {
        let (_lock, ledger) = (self.vault.lock()?, self.read_ledger());
        let earlier =
            ledger.as_ref().map(|it| scan::Earlier { origin: &it.origin, seen: &it.seen });
        let scan = self.scan(earlier, self.get(Moment::Before)?.position.as_ref());
        if self.area.is_worktree && ledger.is_none() {
            self.drop_index()?;
        }
        scan
    }

    /// Makes the folder as it is now the task's start.
    pub fn start_afresh(&self) -> Result<()> {
        let _lock = self.vault.lock()?;
        self.open_ledger()
    }

    pub fn has(&self, moment: Moment) -> bool {
        self.file(moment, "json").exists()
    }

    /// Returns the moments at which the task's later stages began.
    pub fn stage_starts(&self) -> Vec<Moment> {
        self.stored_moments().into_iter().filter(|it| matches!(it, Moment::Stage(_))).collect()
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

    /// Returns the task's folder within the root.
    pub fn prefix(&self) -> &Path {
        &self.area.prefix
    }

    pub fn have_travelled(&self) -> bool {
        self.area.has_travelled
    }

    pub fn is_of_worktree(&self) -> bool {
        self.area.is_worktree
    }

    pub fn repository(&self) -> Option<&Repository> {
        self.area.repository.as_ref()
    }

    /// Returns the file that holds the repository's settings as they were before the agent started.
    pub fn saved_config(&self) -> PathBuf {
        self.folder.join("config")
    }

    fn store(&self, moment: Moment, snapshot: &Snapshot) -> Result<()> {
        self.vault.keep(&self.task_id, moment, &snapshot.tree)?;
        if snapshot.change.is_some() {
            _ = fs::remove_file(self.file(moment, "index"));
        }
        Ok(write_atomically(&self.file(moment, "json"), &serde_json::to_vec(snapshot)?)?)
    }

    fn stored_moments(&self) -> Vec<Moment> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        let moments = names.filter_map(|name| Moment::named(name.strip_suffix(".json")?));
        moments.filter(|moment| *moment != Moment::Latest).collect()
    }

    /// Returns the objects that the task needs beside the trees of its snapshots.
    fn objects(&self) -> HashSet<String> {
        let mut objects = HashSet::new();
        for moment in self.stored_moments() {
            if let Some(change) = self.get(moment).ok().and_then(|snapshot| snapshot.change) {
                objects.extend(change.objects().cloned());
            }
        }
        if let Some(ledger) = self.read_ledger() {
            objects.extend(ledger.objects().cloned());
        }
        objects
    }

    /// Makes the folder for the task's snapshots afresh.
    fn make_folder(&self) -> Result<()> {
        _ = fs::remove_dir_all(&self.folder);
        make_private_dir(&self.folder)
            .with_context(|| format!("cannot make {}", self.folder.display()))?;
        write_atomically(&self.folder.join(AREA), &serde_json::to_vec(&self.area)?)?;
        // Later snapshots go by this copy, whatever the agent does to the original.
        if let Some(repository) = self.repository() {
            fs::write(self.saved_config(), read_or_empty(&repository.common_dir.join("config"))?)?;
        }
        self.keep_excludes()
    }

    fn file(&self, moment: Moment, extension: &str) -> PathBuf {
        self.folder.join(format!("{moment}.{extension}"))
    }
}

const AREA: &str = "area.json";
/// A task's first snapshot gets this name when its deletion begins.
const DOOMED: &str = "deleting";
const RESERVE: &str = "reserve";
const RESERVE_BYTES: usize = 1 << 20;
