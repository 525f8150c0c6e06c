//! Moves a draft onto what the remote has now: its own branch with reviewers' commits, or the base.

use anyhow::{Context, Result, bail};

use super::draft::Draft;
use crate::tasks::Tasks;
use crate::workbench::Order;
use hermes_config::{PROJECT_FILE, ProjectConfig};
use hermes_git::{Moved, move_onto, named, off_thread};
use hermes_verdict::CheckRun;

impl Tasks {
    /// Fetches the branch, and puts the draft's new commits after any that others have pushed.
    pub(super) async fn catch_up_with_remote(&self, draft: &mut Draft) -> Result<()> {
        let own = draft.clone();
        let look = move || {
            let fetched = own.thread.remotes()?.fetch_branch(&own.branch, &own.tip)?;
            let (history, tip) = (&own.history, &own.tip);
            let fork = fetched
                .as_ref()
                .and_then(|it| history.fork_of(tip, &it.commit).filter(|fork| *fork != it.commit));
            // If the tasks have written the branch's history again, the lease decides.
            let seen = own.seen_on_remote();
            let is_added_to = |fork: &String| {
                seen.contains(fork)
                    && seen.iter().all(|it| {
                        history.contains(fork, it)
                            || !fetched.iter().any(|now| history.contains(&now.commit, it))
                    })
            };
            let fork = fork.filter(is_added_to);
            Ok((fetched, fork))
        };
        let (fetched, fork) =
            off_thread(look).await.context("the remote cannot be reached. Try again")?;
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
    pub(super) async fn rebase(&self, draft: &mut Draft) -> Result<()> {
        let own = draft.clone();
        let find = move || {
            let (name, base) = match own.thread.remotes() {
                Ok(remotes) => remotes
                    .fetch_base(&own.tip)
                    .map(|it| (it.name(), it.commit))
                    .context("its base cannot be fetched")?,
                Err(_) => {
                    let name = own.thread.base_branch().context("it has started from no branch")?;
                    let tip = own.thread.repository.branch_tip(&name);
                    (name, tip.context("the branch that it has started from is gone")?)
                }
            };
            // What the user had committed before the task, and has not pushed, stays behind.
            let is_private = |start: &String| {
                own.history.contains(&own.tip, start) && !own.history.contains(&base, start)
            };
            let fork = own.start().filter(is_private).unwrap_or(base.clone());
            let is_there = fork == base && own.history.contains(&own.tip, &base);
            // Reviewers' commits on top of the last landing come along.
            let ahead =
                own.on_remote.as_ref().filter(|it| own.history.contains(&it.commit, &own.tip));
            Ok((!is_there).then_some((name, base, fork, ahead.map(|it| it.commit.clone()))))
        };
        let Some((name, base, fork, ahead)) = off_thread(find).await? else { return Ok(()) };
        draft.tip = ahead.unwrap_or(draft.tip.clone());
        self.move_draft(draft, &fork, &base, &name).await?;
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
                draft
                    .thread
                    .continue_command(&format!("Rebase onto {name}, and resolve the conflicts."))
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
