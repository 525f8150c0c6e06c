//! Builds a branch from tasks' work: their own commits, and one more for what each left uncommitted.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, ensure};

use super::history::{History, Logged, OwnCommits};
use super::tree::{edited_before, overlay, tree_with_changes, with_files_of};
use super::users_git::UsersGit;
use crate::commit::Commit;
use crate::git::{Git, line, named};
use crate::repository::Repository;
use crate::snapshots::{Moment, Snapshot, TaskSnapshots, is_within};

pub struct Builder<'a> {
    git: Git,
    history: History,
    users: &'a UsersGit,
    pub tip: Option<String>,
    /// The tasks' folder had this commit checked out. The tip may have more.
    head: Option<String>,
    /// The tasks have changed these files since somebody else last committed them.
    touched: BTreeSet<PathBuf>,
    /// This is the message for earlier work that is still uncommitted in the folder.
    pending: Option<String>,
    /// A task has left a rebase half done. It began with this snapshot.
    rebasing_since: Option<Snapshot>,
    /// A merge was under way with these files in conflict.
    conflicted: BTreeSet<PathBuf>,
    /// The latest task ended at this time. A commit bears it, so that a landing which was cut off
    /// after its push makes the same commit again.
    ended_at: SystemTime,
    pub own: OwnCommits,
    pub remarks: Vec<String>,
}

impl<'a> Builder<'a> {
    pub fn new(
        repository: &Repository,
        users: &'a UsersGit,
        start: Option<String>,
        own: OwnCommits,
    ) -> Result<Self> {
        Ok(Self {
            git: repository.git()?,
            history: History::of(repository),
            users,
            head: start.clone(),
            tip: start,
            touched: BTreeSet::new(),
            pending: None,
            rebasing_since: None,
            conflicted: BTreeSet::new(),
            ended_at: SystemTime::now(),
            own,
            remarks: Vec::new(),
        })
    }

    /// Takes in what somebody has committed in the tasks' own folder, whose HEAD is now this commit.
    pub fn follow(&mut self, commit: &str) -> Result<()> {
        let Some(head) = self.head.clone().filter(|head| head != commit) else { return Ok(()) };
        let committed = self.history.differing_files(&head, commit)?;
        self.touched.retain(|file| !committed.contains(file));
        let tree = overlay(&self.git, commit, self.tip.as_deref(), &self.touched)?;
        (self.head, self.tip) = (Some(commit.into()), Some(commit.into()));
        let message = self.pending.take().unwrap_or_default();
        self.commit(tree, &[], message)
    }

    /// Adds one task's work. `message` is for what the task has left uncommitted.
    pub fn add(&mut self, task: &TaskSnapshots, mut message: String) -> Result<()> {
        let (before, after) = (task.get(Moment::Before)?, task.get(Moment::After)?);
        self.ended_at = after.taken_at;
        if after.is_rebasing() && !before.is_rebasing() {
            self.rebasing_since = Some(before);
            return Ok(());
        }
        if let Some(began) = self.rebasing_since.clone() {
            let is_over = !after.is_rebasing() && task.is_of_worktree();
            return if is_over { self.end_rebase(task, &began, &after, message) } else { Ok(()) };
        }
        let mut tree = tree_with_changes(&self.git, self.tip.as_deref(), task, Moment::After)?;
        self.touched.extend(task.differences(&before, &after)?.into_keys());
        if let Some(head) = after.head().filter(|head| before.head() != Some(head)) {
            let made = self.history.made_between(&before, &after, &self.own)?;
            match self.obstacle(task, &before, &after, &made)? {
                None => {
                    let source = tree.as_deref().or(self.tip.as_deref());
                    let on_head = overlay(&self.git, head, source, &self.touched)?;
                    tree = Some(self.with_reverts(on_head, task, (&before, &after), &made)?);
                    (self.head, self.tip) = (Some(head.into()), Some(head.into()));
                    self.own.extend(made.iter().map(Logged::key));
                    message = self.pending.take().unwrap_or(message);
                }
                Some(obstacle) => {
                    let added = self.history.between(head, before.head())?;
                    let is_plain = added.len() == made.len() && !made.iter().any(Logged::is_merge);
                    ensure!(
                        is_plain && before.head().is_none_or(|it| self.history.contains(head, it)),
                        "{obstacle}, and one commit cannot stand for its merge or rebase. Have it mend \
                         that with `continue`, or push its branch by hand"
                    );
                    self.remarks
                        .push(format!("the task's commits are not kept, because {obstacle}"));
                    message = self.first_message(&made)?.unwrap_or(message);
                }
            }
        }
        let merged = if after.merged() == before.merged() { Vec::new() } else { after.merged() };
        let old_tree = self.tip.as_deref().map(|tip| self.history.tree_of(tip)).transpose()?;
        let Some(tree) = tree.or(old_tree) else { return Ok(()) };
        if !merged.is_empty() {
            self.conflicted.extend(self.history.files_with_conflicts(&tree, &self.touched));
        }
        self.commit(tree, &merged, message)
    }

    /// Makes one commit of all that the tasks have left uncommitted, so that the history lacks what
    /// a later task has taken out again.
    pub fn squash(&mut self) -> Result<()> {
        let Some((tip, message)) = self.tip.clone().zip(self.pending.clone()) else {
            return Ok(());
        };
        if self.history.between(&tip, &self.head)?.iter().any(Logged::is_merge) {
            return Ok(());
        }
        self.tip.clone_from(&self.head);
        self.commit(self.history.tree_of(&tip)?, &[], message)
    }

    /// Refuses what git itself would not commit.
    pub fn check_finished(&self) -> Result<()> {
        ensure!(
            self.rebasing_since.is_none(),
            "it has left a rebase half done. Have it finish that with `continue`"
        );
        let Some(tip) = &self.tip else { return Ok(()) };
        let conflicted = self.history.files_with_conflicts(tip, &self.conflicted);
        ensure!(
            conflicted.is_empty(),
            "it has left a merge with conflicts in {}. Have it resolve them with `continue`",
            named(&conflicted)
        );
        Ok(())
    }

    /// All tasks from a rebase's start to its end make one step, since nothing between can be landed.
    fn end_rebase(
        &mut self,
        task: &TaskSnapshots,
        began: &Snapshot,
        after: &Snapshot,
        message: String,
    ) -> Result<()> {
        let made = self.history.made_between(began, after, &self.own)?;
        self.own.extend(made.iter().map(Logged::key));
        self.head = after.head().map(String::from);
        (self.tip, self.pending, self.rebasing_since) = (self.head.clone(), None, None);
        self.touched = task.differences(&task.get(Moment::Before)?, after)?.into_keys().collect();
        match tree_with_changes(&self.git, self.tip.as_deref(), task, Moment::After)? {
            Some(tree) => self.commit(tree, &[], message),
            None => Ok(()),
        }
    }

    /// A task may commit a change, and then take it back in its files alone. Its snapshots show no
    /// difference there, but the branch must end as its files do.
    fn with_reverts(
        &mut self,
        tree: String,
        task: &TaskSnapshots,
        (before, after): (&Snapshot, &Snapshot),
        made: &[Logged],
    ) -> Result<String> {
        let is_recorded = |file: &PathBuf| {
            let is_left_out = [before, after].iter().any(|it| is_within(&it.left_out, file));
            file.starts_with(task.prefix()) && !is_left_out
        };
        let mut files = self.history.files_in(made)?;
        files.retain(|file| is_recorded(file) && !self.touched.contains(file));
        if files.is_empty() {
            return Ok(tree);
        }
        self.touched.extend(files.clone());
        with_files_of(&self.git, &tree, (task, after), files)
    }

    /// Returns the message of the earliest commit that holds any of the tasks' work. The user may have
    /// made the others.
    fn first_message(&self, made: &[Logged]) -> Result<Option<String>> {
        for commit in made.iter().rev() {
            if !self.history.files_in(std::slice::from_ref(commit))?.is_disjoint(&self.touched) {
                return Ok(Some(line(&Commit::read(&self.git, &commit.id)?.message) + "\n"));
            }
        }
        Ok(None)
    }

    /// Says why a task's own commits cannot be landed as they are.
    fn obstacle(
        &self,
        task: &TaskSnapshots,
        before: &Snapshot,
        after: &Snapshot,
        made: &[Logged],
    ) -> Result<Option<String>> {
        if ![&self.head, &self.tip].iter().any(|it| it.as_deref() == before.head()) {
            return Ok(Some(
                "its commits build on others that are not a part of this landing".into(),
            ));
        }
        let change = after.change.clone().unwrap_or_default();
        if change.are_commits_disputed {
            return Ok(Some("its commits cannot be told from somebody else's".into()));
        }
        let files = self.history.files_in(made)?;
        let (at_start, at_end) = (task.files_of(before)?, task.files_of(after)?);
        let is_unrecorded = |file: &&PathBuf| {
            let is_there = task.root().join(file).symlink_metadata().is_ok_and(|it| !it.is_dir());
            is_there && !at_start.contains(*file) && !at_end.contains(*file)
        };
        let mut foreign: BTreeSet<PathBuf> = files.iter().filter(is_unrecorded).cloned().collect();
        foreign.retain(|file| !after.left_out.contains(file.as_path()));
        let recorded = files.iter().filter(|file| !before.left_out.contains(file.as_path()));
        foreign.extend(edited_before(
            &self.git,
            self.tip.as_deref(),
            task,
            &recorded.cloned().collect(),
        )?);
        let others = change
            .withheld
            .into_iter()
            .map(|name| name.0)
            .chain(change.others.into_iter().map(|name| name.0));
        foreign.extend(others.filter(|file| files.contains(file)));
        let foreign: Vec<_> = foreign.into_iter().collect();
        Ok((!foreign.is_empty())
            .then(|| format!("its commits hold what is not its own work, in {}", named(&foreign))))
    }

    /// Commits a tree, unless the tip has it already. `merged` are further parents.
    fn commit(&mut self, tree: String, merged: &[String], message: String) -> Result<()> {
        if merged.is_empty()
            && self.tip.as_deref().map(|tip| self.history.tree_of(tip)).transpose()?.as_ref()
                == Some(&tree)
        {
            return Ok(());
        }
        let commit = Commit::new(tree, self.tip.as_deref(), &message);
        let mut commit = commit.dated(self.users.git(), self.ended_at)?;
        commit.parents.extend_from_slice(merged);
        let id = commit.write(self.users.git(), false)?;
        self.own.insert(self.history.commit(&id)?.key());
        self.pending.get_or_insert(message);
        self.tip = Some(id);
        Ok(())
    }
}
