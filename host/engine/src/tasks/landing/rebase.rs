//! Moves a draft onto what the remote has now: its own branch with reviewers' commits, or the base.

use anyhow::{Context, Result, bail, ensure};

use super::draft::Draft;
use crate::tasks::Tasks;
use crate::workbench::Order;
use hermes_config::{PROJECT_FILE, ProjectConfig};
use hermes_core::landing::Reach;
use hermes_git::{Moved, move_onto, named, off_thread};
use hermes_verdict::CheckRun;

/// The commits from `fork` to `tip` are to go onto `base`.
struct Move {
    name: String,
    base: String,
    fork: String,
    tip: String,
}

impl Draft {
    /// Returns where the draft and the remote's branch part, if others have only added to what the
    /// tasks have seen there. If either side has written that history again, the lease decides.
    fn fork_from_additions(&self, remote: &str) -> Option<String> {
        let fork = self.history.fork_of(&self.tip, remote).filter(|fork| fork != remote)?;
        let mut seen = self.seen_on_remote();
        seen.retain(|tip| self.history.contains(remote, tip));
        let has_all = seen.iter().all(|tip| self.history.contains(&fork, tip));
        (seen.contains(&fork) && has_all).then_some(fork)
    }

    /// Fetches the base. Returns `None` if the draft is on it already.
    fn move_to_base(&self) -> Result<Option<Move>> {
        let local = self.thread.base_branch();
        let local_tip = local.as_ref().and_then(|name| self.thread.repository.branch_tip(name));
        let (name, base) = match self.thread.remotes() {
            Ok(remotes) => {
                let base = remotes.fetch_base(&self.tip).context("its base cannot be fetched")?;
                (base.name(), base.commit)
            }
            Err(_) => (
                local.context("it has started from no branch")?,
                local_tip.clone().context("the branch that it has started from is gone")?,
            ),
        };
        // Reviewers' commits on top of the last landing come along.
        let ahead =
            self.on_remote.as_ref().filter(|it| self.history.contains(&it.commit, &self.tip));
        let tip = ahead.map_or(&self.tip, |remote| &remote.commit).clone();
        ensure!(!self.history.has_merged(&base, &tip), "{name} has all of its changes already");
        // What the user has committed and not pushed stays behind, however it has come in.
        let own = self.own_commits()?;
        let is_private = |commit: &String| {
            self.history.contains(&self.tip, commit)
                && !self.history.contains(&base, commit)
                && !own.iter().any(|it| self.history.contains(commit, &it.id))
        };
        let shared = local_tip.and_then(|local| self.history.fork_of(&self.tip, &local));
        let fork = shared.into_iter().chain(self.start()).find(is_private).unwrap_or(base.clone());
        let is_there = fork == base && self.history.contains(&self.tip, &base);
        Ok((!is_there).then_some(Move { name, base, fork, tip }))
    }

    /// An agent must not rebase in the user's own checkout.
    fn cure_for_conflict(&self, name: &str) -> String {
        match self.thread.worktree() {
            Some(_) => self
                .thread
                .continue_command(&format!("Rebase onto {name}, and resolve the conflicts.")),
            None => format!("land it as it is, and run `git rebase {name}` on its branch"),
        }
    }
}

impl Tasks {
    /// Puts the draft's new commits after any that the user has made on the branch meanwhile.
    pub(super) async fn follow_local_branch(&self, draft: &mut Draft) -> Result<()> {
        let Some(tip) = draft.moved_by_hand.take() else { return Ok(()) };
        let fork =
            draft.history.fork_of(&draft.tip, &tip).context("its branch has been replaced")?;
        if fork != tip {
            self.move_draft(draft, &fork, &tip, &draft.branch.clone()).await?;
            draft
                .remarks
                .push("the change now follows the commits made by hand on its branch".into());
        }
        Ok(())
    }

    /// Fetches the branch, and puts the draft's new commits after any that others have pushed.
    pub(super) async fn catch_up_with_remote(&self, draft: &mut Draft) -> Result<()> {
        let own = draft.clone();
        let look = move || {
            let fetched = own.thread.remotes()?.fetch_branch(&own.branch, &own.tip);
            let fetched = fetched.context("the remote cannot be reached. Try again")?;
            let fork = fetched.as_ref().and_then(|remote| own.fork_from_additions(&remote.commit));
            Ok((fetched, fork))
        };
        let (fetched, fork) = off_thread(look).await?;
        draft.on_remote.clone_from(&fetched);
        let Some((remote, fork)) = fetched.zip(fork).filter(|(_, fork)| *fork != draft.tip) else {
            return Ok(());
        };
        self.move_draft(draft, &fork, &remote.commit, &remote.name()).await?;
        draft.remarks.push(format!(
            "the change now follows the commits that others have pushed to {}",
            remote.name()
        ));
        Ok(())
    }

    /// Moves the draft onto the base, and checks it there.
    pub(super) async fn rebase(&self, draft: &mut Draft, reach: Reach) -> Result<()> {
        let own = draft.clone();
        let Some(Move { name, base, fork, tip }) = off_thread(move || own.move_to_base()).await?
        else {
            return Ok(());
        };
        let on_remote = draft.on_remote.as_ref().map(|remote| remote.commit.clone());
        draft.taken_in = on_remote.filter(|commit| draft.history.contains(&tip, commit));
        draft.tip = tip;
        self.move_draft(draft, &fork, &base, &name).await?;
        ensure!(
            reach == Reach::Commit || fork == base || !draft.history.contains(&draft.tip, &fork),
            "its merges hold commits of yours that {name} lacks, so they cannot be left out. Push \
             those first, or publish them by landing without --rebase"
        );
        let Some(run) = self.check_commit(draft, &draft.tip).await? else {
            draft.remarks.push(format!("the task has no check that could run on {name}"));
            return Ok(());
        };
        let Some(failure) = &run.failure else { return Ok(()) };
        if run.report.is_some()
            && self
                .check_commit(draft, &base)
                .await?
                .is_some_and(|before| run.adds_no_failure_to(&before))
        {
            draft.remarks.push(format!("the check fails on {name} too. The task adds no failure"));
            return Ok(());
        }
        let order = format!("Rebase onto {name}, and make the check pass there.");
        bail!(
            "on {name}, {}, so nothing has been changed. Its output ends:\n{}\n{}To mend that: {}",
            failure.reason,
            failure.output,
            run.hints.iter().map(|hint| format!("{hint}\n")).collect::<String>(),
            draft.thread.continue_command(&order)
        )
    }

    async fn move_draft(
        &self,
        draft: &mut Draft,
        fork: &str,
        onto: &str,
        name: &str,
    ) -> Result<()> {
        let bench = self.workshop.check_out(&self.order_for(draft, &draft.tip)?).await?;
        let (users, fork, onto) = (draft.thread.users.clone(), fork.to_owned(), onto.to_owned());
        let history = draft.history.clone();
        let work = move || match move_onto(&users, bench.root(), &fork, &onto)? {
            Moved::To(tip) => Ok(Ok(history.commit(&tip)?)),
            Moved::Conflict(files) => Ok(Err(files)),
        };
        match off_thread(work).await? {
            Ok(tip) => {
                draft.own.extend(tip.is_merge().then(|| tip.key()));
                draft.tip = tip.id;
                Ok(())
            }
            Err(files) => bail!(
                "it conflicts with {name} in {}. To resolve that: {}",
                named(&files),
                draft.cure_for_conflict(name)
            ),
        }
    }

    /// Returns `None` if the task has no check, or may not run it.
    async fn check_commit(&self, draft: &Draft, commit: &str) -> Result<Option<CheckRun>> {
        let (mut order, last) = (self.order_for(draft, commit)?, draft.thread.last());
        if !order.may_run_commands() {
            // Only the operator's own check runs in a folder that is not trusted.
            (order.project.setup, order.project.verify, order.is_trusted) = (None, None, true);
        }
        let operators =
            last.task.verify.clone().or(self.config.load()?.plugin(&last.record.pattern).verify);
        let Some(line) = operators.as_ref().or(order.project.verify.as_ref()) else {
            return Ok(None);
        };
        let bench = self.workshop.check_out(&self.order_for(draft, commit)?).await?;
        let workbench = self.workshop.enter(bench, &order).await?;
        let mut check = workbench.command("check", line);
        check.limit = last.task.verify_timeout.unwrap_or(check.limit);
        check.report = order
            .project
            .report
            .clone()
            .filter(|_| order.project.verify.as_ref().is_none_or(|own| own == line));
        if let (Some(_), Ok(inner)) =
            (&operators, last.task.dir.strip_prefix(&order.repository.root))
        {
            check.dir = check.dir.join(inner).components().collect();
        }
        let mut run = workbench.set_up(&order.project).await;
        if run.has_passed() {
            run = check.check().await;
        }
        workbench.close().await;
        Ok(Some(run))
    }

    /// Orders a workbench with the rules that the thread's last task has had.
    pub(super) fn order_for(&self, draft: &Draft, commit: &str) -> Result<Order> {
        let (config, last) = (self.config.load()?, draft.thread.last());
        let text = last.run.project.clone().unwrap_or_default();
        let added = draft.thread.live().rfind(|task| task.record.has_added_pattern);
        let grant = config.plugin(&last.record.pattern).grant();
        Ok(Order {
            repository: draft.thread.repository.clone(),
            commit: commit.into(),
            project: ProjectConfig::parse(text.into(), PROJECT_FILE.as_ref())?,
            is_sandboxed: draft.thread.live().any(|task| task.record.was_sandboxed),
            is_trusted: config.trusts_task(&last.task),
            added_pattern: added.map(|task| task.record.pattern.clone()),
            hosts: grant.and_then(|grant| grant.hosts).unwrap_or_default(),
        })
    }
}
