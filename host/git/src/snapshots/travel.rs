//! Takes a task's snapshots to another host, which has the same repository and none of its work.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::area::Area;
use super::record::{Moment, Snapshot};
use super::rewrite::Rewriter;
use super::version::{Pairs, Version};
use super::{Snapshots, TaskSnapshots, vault};
use crate::git::Git;
use crate::repository::Repository;
use crate::worktree::Worktree;
use hermes_config::SnapshotLimits;
use hermes_util::files::make_private_dir;

pub struct Luggage {
    /// This field holds the `Contents` as JSON.
    pub snapshots: String,
    /// The pack holds the objects that the worktree's first commit lacks.
    pub pack: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    /// The worktree started at this commit.
    start: String,
    /// The snapshots are keyed by the names of their moments.
    moments: BTreeMap<String, Snapshot>,
    /// This snapshot shows the worktree as it was when the luggage was packed.
    present: Snapshot,
}

impl Luggage {
    /// Returns the worktree's first commit, and the one that it had checked out when the luggage
    /// was packed.
    pub fn commits(&self) -> Result<(String, String)> {
        let Contents { start, present, .. } = self.contents()?;
        Ok((start.clone(), present.head().map_or(start, String::from)))
    }

    /// Returns the branch that the worktree had checked out.
    pub fn branch(&self) -> Result<Option<String>> {
        Ok(self.contents()?.present.position.and_then(|it| it.head_branch().map(String::from)))
    }

    pub fn unload_into(&self, mirror: &Repository) -> Result<()> {
        mirror.reader().feed(&["index-pack", "--stdin"], &self.pack).map(drop)
    }

    fn contents(&self) -> Result<Contents> {
        Ok(serde_json::from_str(&self.snapshots)?)
    }
}

impl TaskSnapshots {
    /// Packs the snapshots of a task that works in a worktree of a mirror. `landed` is a commit to
    /// take along.
    pub fn pack(&self, present: Snapshot, landed: Option<String>) -> Result<Luggage> {
        let mirror = self.repository().context("its worktree is no repository")?;
        let worktree = Worktree::at(self.root()).context("it has no worktree")?;
        let start = mirror.commit(&worktree.start_ref()).context("its first commit is gone")?;
        let mut moments = BTreeMap::new();
        for moment in self.stored_moments() {
            moments.insert(moment.to_string(), without_local_parts(self.get(moment)?));
        }
        let present = without_local_parts(present);
        let mut wanted = format!("^{start}\n^{start}^{{tree}}\n");
        wanted.extend(landed.and_then(|it| mirror.commit(&it)).map(|commit| commit + "\n"));
        for snapshot in moments.values().chain([&present]) {
            for object in
                [snapshot.tree.as_str()].into_iter().chain(snapshot.commit()).chain(snapshot.head())
            {
                wanted += &format!("{object}\n");
            }
        }
        let pack = self
            .git_with(mirror)
            .feed(&["pack-objects", "-q", "--revs", "--stdout"], wanted.as_bytes())?;
        Ok(Luggage {
            snapshots: serde_json::to_string(&Contents { start, moments, present })?,
            pack,
        })
    }

    /// Gives a new worktree the files that the packed worktree had.
    pub fn put_back(&self, luggage: &Luggage) -> Result<()> {
        let (now, target) = (self.look()?, luggage.contents()?.present);
        let mut files = self.tree_pairs((&now.tree, &now.modes), (&target.tree, &target.modes))?;
        // The other host may have had another umask, and a snapshot has only the modes that its task set.
        files.0.retain(|file, pair| {
            let [before, after] =
                [&pair.before, &pair.after].map(|it| it.as_ref().map(Version::entry));
            before != after || target.modes.of(file).is_some()
        });
        Rewriter::new(&self.area, &self.vault)?.apply(&files, &Pairs::default())
    }

    /// Returns the vault's git, which for once also sees the mirror's objects.
    fn git_with(&self, mirror: &Repository) -> Git {
        let objects = mirror
            .common_dir
            .join("objects")
            .to_string_lossy()
            .replace('\\', "\\\\")
            .replace('"', "\\\"");
        self.vault.git().with("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{objects}\""))
    }
}

impl Snapshots {
    /// Makes a task's snapshots this host's own. The mirror must have the luggage's objects.
    pub fn unpack(
        &self,
        task_id: &str,
        (mirror, worktree): (&Path, &Worktree),
        limits: SnapshotLimits,
        luggage: &Luggage,
    ) -> Result<TaskSnapshots> {
        let repository = Repository::find(&worktree.root)?;
        let area = Area {
            root: worktree.root.clone(),
            prefix: Default::default(),
            repository: Some(repository.clone()),
            vault: vault::key(mirror),
            limits,
            hidden: Default::default(),
            withheld: Default::default(),
            is_worktree: true,
            has_travelled: true,
        };
        let (task, Contents { moments, present, .. }) =
            (self.with_area(task_id, area), luggage.contents()?);
        let _lock = task.vault.lock()?;
        task.make_folder()?;

        let trees: String =
            moments.values().chain([&present]).map(|it| format!("{}\n", it.tree)).collect();
        make_private_dir(&task.vault.path().join("objects/pack"))?;
        let copy = ["pack-objects", "-q", "--revs", "objects/pack/pack"];
        task.git_with(&repository).feed(&copy, trees.as_bytes())?;
        for (name, snapshot) in &moments {
            let moment = Moment::named(name).context("a later release has packed it")?;
            task.store(moment, snapshot)?;
            // What was staged stays behind, so the index is that of the commit.
            if let Some(commit) = snapshot.commit() {
                let git = repository.git()?.with("GIT_INDEX_FILE", task.file(moment, "index"));
                git.run(&["read-tree", commit])?;
            }
        }
        ensure!(task.has(Moment::Before), "its first snapshot is missing");
        Ok(task)
    }
}

/// Ignored files stay on their host, and so does every blob that is in no tree.
fn without_local_parts(mut snapshot: Snapshot) -> Snapshot {
    snapshot.ignored_files.clear();
    if let Some(change) = &mut snapshot.change {
        (change.ignored, change.staged) = (Pairs::default(), Pairs::default());
        change.disputed.retain(|_, dispute| !dispute.is_ignored);
        change.disputed.values_mut().for_each(|dispute| dispute.overwritten.clear());
    }
    snapshot
}
