//! Works out the commits that a thread's branch is to have. No ref moves until the draft says so.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::LandOptions;
use super::assemble::{Built, build, goes_on_from};
use super::text::{branch_name, closing_lines, proposal, with_lines};
use super::thread::Thread;
use hermes_core::forge::without_mentions;
use hermes_core::landing::Landed;
use hermes_core::state::TaskState;
use hermes_git::{
    Builder, Commit, Fetched, History, Logged, Moment, OwnCommits, reword_commits, sign_commits,
    signs_commits,
};
use hermes_util::text::short_id;

#[derive(Clone)]
pub struct Draft {
    pub thread: Thread,
    pub history: History,
    pub branch: String,
    /// The branch goes on from this landing.
    pub earlier: Option<Landed>,
    pub tip: String,
    /// This commit has the files that the tasks have left, whatever becomes of the tip.
    built: String,
    /// Somebody has moved the local branch here, and the draft does not build on that yet.
    pub moved_by_hand: Option<String>,
    pub own: OwnCommits,
    /// The remote has the branch here, as far as it has been asked.
    pub on_remote: Option<Fetched>,
    /// A rebase has copied the commits that the remote's branch had up to this one.
    pub taken_in: Option<String>,
    /// The operator accepts the findings with these keys in this landing.
    pub accepted_findings: BTreeSet<String>,
    pub remarks: Vec<String>,
}

impl Draft {
    pub fn of(thread: Thread, options: &LandOptions) -> Result<Self> {
        let latest = thread.last_landing().cloned();
        let earlier = latest.clone().filter(|landed| goes_on_from(&thread, landed));
        let is_left_behind = latest.is_some() && earlier.is_none();
        let usual = branch_name(&thread.first().record.task_text, &thread.first().id);
        let usual = match &earlier {
            Some(landed) => landed.branch.clone(),
            None if is_left_behind => format!("{usual}-{}", short_id(&thread.last().id)),
            None => usual,
        };
        let mut own: OwnCommits =
            thread.landings_on(&usual).flat_map(|it| it.commit_keys.clone()).collect();
        own.extend(thread.foundation().into_iter().flat_map(|it| it.commit_keys.clone()));
        let Built { builder, moved_to } =
            build(&thread, earlier.as_ref(), &usual, is_left_behind, own)?;
        let Builder { tip, own, mut remarks, .. } = builder;
        if let Some(old) = latest.filter(|_| is_left_behind) {
            remarks.push(leave_behind(&thread, &old, options)?);
        }
        let start = thread.live().next().and_then(|task| thread.head(task, Moment::Before));
        let tip = tip.filter(|tip| earlier.is_some() || Some(tip) != start.as_ref());
        let tip = tip.with_context(|| {
            let reasons: String = remarks.iter().map(|remark| format!(": {remark}")).collect();
            format!("it has changed nothing that could be committed{reasons}")
        })?;
        let history = History::of(&thread.repository);
        let mut draft = Self {
            history,
            branch: usual,
            earlier,
            built: tip.clone(),
            tip,
            moved_by_hand: moved_to,
            own,
            on_remote: None,
            taken_in: None,
            accepted_findings: BTreeSet::new(),
            remarks,
            thread,
        };
        if let Some(name) = options.branch.as_ref().filter(|name| **name != draft.branch) {
            draft.rename(name)?;
        }
        if draft.thread.last().task.forge.is_some() {
            draft.disarm_messages()?;
        }
        draft.settle_message(options.message.clone().or(draft.better_message()?).as_deref())?;
        Ok(draft)
    }

    /// A follow-up that changes nothing may propose another message for work that is not pushed, as
    /// it does once a hook has refused the first.
    fn better_message(&self) -> Result<Option<String>> {
        let last = self.thread.last();
        let is_idle = last.record.changes.as_ref().is_some_and(|it| it.is_empty());
        let is_pushed = self.seen_on_remote().iter().any(|it| self.history.contains(it, &self.tip));
        let is_own = self.own_commits()?.first().is_some_and(|commit| commit.id == self.tip);
        let is_wanted = is_idle && is_own && !is_pushed && last.record.landed.is_none();
        Ok(proposal(last).filter(|_| is_wanted).map(|message| self.disarmed(&message)))
    }

    /// Nobody reads these commits before a forge acts on their messages.
    fn disarm_messages(&mut self) -> Result<()> {
        let mut commits = self.history.between(&self.tip, self.history.published()?)?;
        commits.reverse();
        let ids: Vec<_> = commits.iter().map(|commit| commit.id.as_str()).collect();
        let is_own =
            |id: &str| commits.iter().any(|it| it.id == id && self.own.contains(&it.key()));
        let reword = |id: &str, message: &str| is_own(id).then(|| self.disarmed(message));
        let rewritten = reword_commits(self.thread.users.git(), &ids, reword)?;
        let copies = rewritten.iter().filter(|(id, _)| is_own(id));
        let keys: Result<Vec<_>> =
            copies.map(|(_, id)| Ok(self.history.commit(id)?.key())).collect();
        self.own.extend(keys?);
        self.tip = rewritten.get(&self.tip).unwrap_or(&self.tip).clone();
        Ok(())
    }

    /// Takes the secrets out of an agent's message. For a forge, it also closes no other issue.
    fn disarmed(&self, message: &str) -> String {
        let message = self.thread.redactor.text(message);
        if self.thread.last().task.forge.is_none() {
            return message;
        }
        let own = closing_lines(&self.thread);
        let restore = |text: String, line: &String| {
            text.replace(&format!("\n{}\n", without_mentions(line)), &format!("\n{line}\n"))
        };
        own.iter().fold(without_mentions(&message), restore)
    }

    fn rename(&mut self, name: &str) -> Result<()> {
        let repository = &self.thread.repository;
        let is_valid =
            repository.reader().run(&["check-ref-format", &format!("refs/heads/{name}")]).is_ok();
        ensure!(
            is_valid && !name.starts_with('-') && name != "HEAD",
            "{name:?} cannot name a branch. Choose another"
        );
        let is_base = self.thread.base_branch().as_deref() == Some(name);
        ensure!(
            repository.branch_tip(name).is_none() && !is_base,
            "the branch {name} exists already. Choose another name"
        );
        self.branch = name.into();
        Ok(())
    }

    /// Gives the last commit the operator's message, and the branch the task's `Closes` lines.
    fn settle_message(&mut self, wanted: Option<&str>) -> Result<()> {
        let git = self.thread.users.git();
        let (last, own) = (Commit::read(git, &self.tip)?, self.own_commits()?);
        let is_own = own.first().is_some_and(|commit| commit.id == self.tip);
        let mut message = String::from_utf8_lossy(&last.message).into_owned();
        if let Some(wanted) = wanted {
            ensure!(!wanted.trim().is_empty(), "the message is empty. Say what the change does");
            ensure!(
                is_own,
                "the branch's last commit is not the task's, so its message stays as it is"
            );
            message = format!("{}\n", wanted.trim());
        }
        if is_own && (wanted.is_some() || !self.is_landed_already()) {
            let mut lines = closing_lines(&self.thread);
            for commit in &own[1..] {
                let said =
                    String::from_utf8_lossy(&Commit::read(git, &commit.id)?.message).into_owned();
                lines.retain(|line| with_lines(&said, std::slice::from_ref(line)) != said);
            }
            message = with_lines(&message, &lines);
        }
        if message != String::from_utf8_lossy(&last.message) {
            self.amend(last.with_message(&message))?;
        }
        Ok(())
    }

    /// Puts another version of the last commit in its place.
    pub fn amend(&mut self, commit: Commit) -> Result<()> {
        self.tip = commit.write(self.thread.users.git(), false)?;
        self.own.insert(self.history.commit(&self.tip)?.key());
        Ok(())
    }

    pub fn is_landed_already(&self) -> bool {
        self.earlier.as_ref().is_some_and(|landed| landed.commit == self.tip)
    }

    /// Returns the commit at which the thread began, or the work that it builds on.
    pub fn start(&self) -> Option<String> {
        let first = self.thread.first();
        let root = self.thread.foundation().and_then(|foundation| foundation.root.clone());
        root.or_else(|| self.thread.head(first, Moment::Before)).or(first.task.start.clone())
    }

    /// Returns the tasks' commits on the branch, newest first.
    pub fn own_commits(&self) -> Result<Vec<Logged>> {
        let mut commits = self.history.between(&self.tip, self.start())?;
        commits.retain(|commit| self.own.contains(&commit.key()));
        Ok(commits)
    }

    /// Signs the tasks' commits that are still to be published, and any that a rebase has copied.
    pub fn sign(&mut self) -> Result<()> {
        let git = self.thread.users.git();
        if !signs_commits(git) {
            return Ok(());
        }
        let mut known = self.history.published()?;
        let found = self.history.between(&self.built, &known)?;
        // The user's own commits keep their ids, and so does all that came before them.
        let users = |commit: &&Logged| {
            !self.own.contains(&commit.key()) && !self.is_copy_of_published(commit)
        };
        known.extend(found.iter().filter(users).map(|commit| commit.id.clone()));
        let range: String = known.iter().map(|id| format!("^{id}\n")).collect();
        let signed = sign_commits(git, &format!("{}\n{range}", self.tip))?;
        self.tip = signed.get(&self.tip).unwrap_or(&self.tip).clone();
        Ok(())
    }

    /// A rebase copies the commits that reviewers have pushed to the branch.
    pub fn is_copy_of_published(&self, commit: &Logged) -> bool {
        let has_original = |tip: &String| {
            let originals = self.history.between(tip, [&self.tip]).unwrap_or_default();
            originals.iter().any(|original| original.key() == commit.key())
        };
        self.seen_on_remote()
            .iter()
            .chain(self.on_remote.iter().map(|it| &it.commit))
            .any(has_original)
    }

    /// Returns the tips of the remote's branch that the tasks have had before them.
    pub fn seen_on_remote(&self) -> Vec<String> {
        let pushed = self.thread.landings_on(&self.branch).filter_map(Landed::known_on_remote);
        let fetched = self.thread.landings_on(&self.branch).flat_map(|it| &it.last_fetched);
        pushed
            .chain(fetched)
            .chain(self.taken_in.iter())
            .chain(self.thread.branch_starts().filter_map(|it| it.on_remote.as_ref()))
            .cloned()
            .collect()
    }

    /// Returns the landing as it is before anything has been pushed.
    pub fn landed(&self) -> Landed {
        let mut landed =
            self.earlier.clone().filter(|it| it.branch == self.branch).unwrap_or_default();
        landed.last_pushed = landed.known_on_remote().cloned();
        landed.last_fetched = self.taken_in.clone().or(landed.last_fetched);
        landed.accepted_findings.extend(self.accepted_findings.clone());
        landed.pushed &= landed.commit == self.tip;
        (landed.branch, landed.commit) = (self.branch.clone(), self.tip.clone());
        landed.tasks.extend(self.thread.live().map(|task| task.id.clone()));
        (landed.commit_keys, landed.refusal) = (self.own.clone(), None);
        landed
    }

    /// A branch must not move under anybody's files.
    pub fn check_branch_is_free(&self) -> Result<()> {
        let repository = &self.thread.repository;
        let is_worktrees =
            self.thread.checkout().and_then(|it| it.branch()).as_ref() == Some(&self.branch);
        ensure!(
            !(is_worktrees && self.thread.is_in_use),
            "a follow-up is at work on its branch. Wait for its end, and land that"
        );
        ensure!(
            is_worktrees || self.is_landed_already() || !repository.is_checked_out(&self.branch)?,
            "its branch {} is checked out. Switch to another branch there, and land again",
            self.branch
        );
        Ok(())
    }

    /// Moves the local branch, and has the worktree let go of it.
    pub fn move_branch(&self) -> Result<()> {
        let (thread, repository) = (&self.thread, &self.thread.repository);
        let mut old_names: BTreeSet<_> = self.earlier.iter().map(|it| it.branch.clone()).collect();
        if let Some(checkout) = self.thread.checkout().filter(|_| !thread.is_in_use) {
            let is_later = |other: &TaskState| {
                !other.record.is_undone
                    && other.record.occurred_at > thread.last().record.occurred_at
            };
            let has_later_work = thread.others.iter().any(is_later);
            if let Some(held) = checkout
                .branch()
                .filter(|it| Some(it) == thread.last().record.branch.as_ref() || *it == self.branch)
            {
                checkout.detach()?;
                old_names.extend((!has_later_work).then_some(held));
            }
            if !has_later_work && (!self.was_built_before() || checkout.landed().is_none()) {
                checkout.settle_at(&self.built)?;
            }
        }
        if !repository.is_checked_out(&self.branch)? {
            repository.set_branch(&self.branch, &self.tip)?;
        }
        // A thread has one branch. One that is left behind with undone work is the user's to delete.
        old_names.retain(|name| {
            *name != self.branch
                && (self.earlier.is_some() || thread.landings_on(name).next().is_none())
        });
        for name in old_names {
            if let Some(tip) = repository
                .branch_tip(&name)
                .filter(|_| !repository.is_checked_out(&name).unwrap_or(true))
            {
                repository.delete_branch(&name, &tip)?;
            }
        }
        Ok(())
    }

    fn was_built_before(&self) -> bool {
        self.thread.last().record.landed.is_some() && self.earlier.is_some()
    }
}

/// Returns what to say of a branch that a thread cannot go on with, or refuses to begin another.
fn leave_behind(thread: &Thread, old: &Landed, options: &LandOptions) -> Result<String> {
    let branch = &old.branch;
    if thread.holds_undone(old) {
        let remark = format!(
            "{branch} holds work that has been undone, so this is a new branch, without any commits \
             that others have added there"
        );
        ensure!(!options.is_unattended || old.known_on_remote().is_none(), remark);
        return Ok(remark);
    }
    let is_there = thread.repository.commit(&old.commit).is_some();
    ensure!(
        !is_there || thread.last().record.landed.is_none() || options.branch.is_some(),
        "its work is on {branch} already, with a follow-up's. Land that follow-up, or pass --branch \
         to have this task alone"
    );
    Ok(format!("{branch} holds the work of another follow-up, so this is a new branch"))
}
