//! Runs the project's pre-commit and commit-msg hooks on commits before they are landed.
//!
//! Hooks run the project's own code, which an agent has written to. So they run in the sandbox, on
//! a workbench, even for a task that had no sandbox.

use anyhow::{Context, Result, bail};

use super::LandOptions;
use super::draft::Draft;
use super::text::{closing_lines_of, proposed_message, subject, with_lines};
use crate::tasks::Tasks;
use crate::workbench::{Order, Workbench, Workshop};
use hermes_git::{
    Commit, Logged, Moment, Repository, TaskSnapshots, UsersGit, named, off_thread,
    tree_with_changes, with_patch,
};
use hermes_util::text::{clip, one_line, short_id};
use hermes_verdict::CheckRun;

/// A trial runs the hooks on the commit that `order` names.
#[derive(Clone)]
pub struct HookTrial {
    pub workshop: Workshop,
    pub order: Order,
    /// Some hooks look at the branch's name.
    pub branch: String,
}

enum Hooked {
    /// The hooks may have changed the files by a patch, and the last message.
    Passed {
        patch: String,
        message: String,
    },
    Refused(String),
}

impl Tasks {
    pub(super) async fn run_hooks(&self, draft: &mut Draft, options: &LandOptions) -> Result<()> {
        let own = draft.clone();
        let Some((parent, messages)) = off_thread(move || own.due_for_hooks()).await? else {
            return Ok(());
        };
        let order = self.order_for(draft, &draft.tip)?;
        let was_sandboxed = order.is_sandboxed;
        let trial =
            HookTrial { workshop: self.workshop.clone(), order, branch: draft.branch.clone() };
        let (patch, message) = match trial.run(&parent, &messages).await {
            Ok(Hooked::Passed { patch, message }) => (patch, message),
            Ok(Hooked::Refused(why)) => bail!(
                "{why}\nNothing has been committed. Pass --message, or have the agent mend it: {}",
                draft.thread.continue_command("Make the project's commit hooks pass.")
            ),
            Err(error) if was_sandboxed => return Err(error.context("its hooks cannot be run")),
            Err(error) => {
                draft.remarks.push(format!(
                    "the project's hooks have not run: {}",
                    one_line(&error.to_string(), 200)
                ));
                return Ok(());
            }
        };
        let (mut own, is_unattended) = (draft.clone(), options.is_unattended);
        *draft =
            off_thread(move || own.take_from_hooks(&patch, &message, is_unattended).map(|()| own))
                .await?;
        Ok(())
    }
}

impl Draft {
    /// Returns the commit after which the tasks' new ones come, and their messages, oldest first.
    fn due_for_hooks(&self) -> Result<Option<(String, Vec<String>)>> {
        if !has_hooks(&self.thread.repository, &self.tip) {
            return Ok(None);
        }
        let known = self
            .history
            .published()?
            .into_iter()
            .chain(self.earlier.iter().map(|it| it.commit.clone()));
        let new = self.history.between(&self.tip, known)?;
        let (mut parent, mut messages) = (self.tip.clone(), Vec::new());
        let is_due =
            |commit: &&Logged| commit.parents.len() == 1 && self.own.contains(&commit.key());
        while let Some(commit) = new.iter().find(|commit| commit.id == parent).filter(is_due) {
            let message = Commit::read(self.thread.users.git(), &commit.id)?.message;
            messages.insert(0, String::from_utf8_lossy(&message).into_owned());
            parent.clone_from(&commit.parents[0]);
        }
        Ok((!messages.is_empty()).then_some((parent, messages)))
    }

    /// A formatter may change the files, and a hook for messages may add a line.
    fn take_from_hooks(&mut self, patch: &str, message: &str, is_unattended: bool) -> Result<()> {
        let last = Commit::read(self.thread.users.git(), &self.tip)?;
        let mut commit = last.clone();
        if message.trim() != String::from_utf8_lossy(&last.message).trim() {
            commit = commit.with_message(message);
        }
        if !patch.is_empty() {
            let patched =
                with_patch(&self.thread.repository.git()?, &commit.tree, patch.as_bytes());
            commit.tree = patched.context(
                "its pre-commit hook has changed files in a way that cannot be taken over",
            )?;
            let changed = self.history.differing_files(&last.tree, &commit.tree)?;
            let files = named(&Vec::from_iter(changed));
            if is_unattended {
                bail!("its pre-commit hook changes {files}, and nothing has checked that");
            }
            self.remarks.push(format!("the pre-commit hook has changed {files}"));
        }
        if commit != last { self.amend(commit) } else { Ok(()) }
    }
}

/// In a mirror, husky's hooks come about only with the set-up.
fn has_hooks(repository: &Repository, commit: &str) -> bool {
    let is_mirror = repository.commit("HEAD").is_none();
    let has_husky =
        || repository.reader().run(&["cat-file", "-e", &format!("{commit}:.husky")]).is_ok();
    !repository.commit_hooks().is_empty() || (is_mirror && has_husky())
}

impl HookTrial {
    /// Tries the hooks on the work of a task that is about to finish with these words. Returns what
    /// the agent should hear, if they would keep it from being landed.
    pub async fn objection(
        &self,
        snapshots: &TaskSnapshots,
        task_text: &str,
        last_words: &str,
    ) -> Option<String> {
        let message = proposed_message(last_words).unwrap_or_else(|| subject(task_text) + "\n");
        let message = with_lines(&message, &closing_lines_of(task_text));
        let (repository, snapshots, own) =
            (self.order.repository.clone(), snapshots.clone(), message.clone());
        let prepare = move || {
            let start = snapshots.get(Moment::Before)?.head().map(String::from);
            let Some(start) = start.filter(|start| has_hooks(&repository, start)) else {
                return Ok(None);
            };
            let tree =
                tree_with_changes(&repository.git()?, Some(&start), &snapshots, Moment::Finish)?;
            let users = UsersGit::open(&repository, Some(&snapshots.saved_config()))?;
            let commit =
                tree.map(|tree| Commit::new(tree, Some(&start), &own).write(users.git(), false));
            Ok(commit.transpose()?.map(|commit| (start, commit)))
        };
        // Whatever keeps this trial from running is said when the task is landed.
        let (start, commit) = off_thread(prepare).await.ok()??;
        let trial = Self { order: Order { commit, ..self.order.clone() }, ..self.clone() };
        match trial.run(&start, &[message]).await.ok()? {
            Hooked::Refused(why) => Some(why),
            Hooked::Passed { patch, .. } if patch.is_empty() => None,
            Hooked::Passed { patch, .. } => {
                Some(format!("the pre-commit hook would change your work:\n{}", clip(&patch, 4000)))
            }
        }
    }

    /// Stages all that has changed since `parent`, and runs the hooks as `git commit` would.
    async fn run(&self, parent: &str, messages: &[String]) -> Result<Hooked> {
        let order = Order { is_sandboxed: true, ..self.order.clone() };
        let workbench = self.workshop.open(&order).await?;
        let hooked = self.run_on(&workbench, parent, messages).await;
        workbench.close().await;
        Ok(hooked.unwrap_or_else(Hooked::Refused))
    }

    async fn run_on(
        &self,
        workbench: &Workbench,
        parent: &str,
        messages: &[String],
    ) -> Result<Hooked, String> {
        let run = async |name: &str, script: &str, message: &str| {
            let mut command = workbench.command("hook", script);
            command.shown_command = name.into();
            let variables = [
                ("BRANCH", &*self.branch),
                ("PARENT", parent),
                ("TIP", &self.order.commit),
                ("MESSAGE", message),
            ];
            command.variables = variables.map(|(name, value)| (name, value.into())).into();
            passed(command.check_with_output().await)
        };
        passed(workbench.set_up(&self.order.project).await)?;
        run("pre-commit", PRE_COMMIT, "").await?;
        let patch = run("pre-commit", r#"git diff --cached --binary --no-ext-diff --no-textconv --no-color --src-prefix=a/ --dst-prefix=b/ "$TIP" 2>/dev/null"#, "").await?;
        if patch.len() > LONGEST_PATCH {
            return Err(format!(
                "the pre-commit hook rewrites much of commit {}.",
                short_id(&self.order.commit)
            ));
        }
        for message in messages {
            run("commit-msg", COMMIT_MSG, message)
                .await
                .map_err(|why| format!("for the message \"{}\", {why}", subject(message)))?;
        }
        let message =
            run("commit-msg", r#"cat "$(git rev-parse --git-dir)/COMMIT_EDITMSG""#, "").await?;
        Ok(Hooked::Passed { patch, message })
    }
}

/// Returns a command's output, or else what to say of its failure.
fn passed(run: CheckRun) -> Result<String, String> {
    let hints: String = run.hints.iter().map(|hint| format!("\n{hint}")).collect();
    match run.failure {
        None => Ok(run.output),
        Some(failure) => {
            Err(format!("{}. Its output ends:\n{}{hints}", failure.reason, failure.output))
        }
    }
}

const PRE_COMMIT: &str = r#"git update-ref "refs/heads/$BRANCH" "$PARENT" && git symbolic-ref HEAD "refs/heads/$BRANCH" || exit
hook=$(git rev-parse --git-path hooks)/pre-commit
unset BRANCH PARENT TIP MESSAGE
[ ! -x "$hook" ] || GIT_EDITOR=: "$hook""#;
const COMMIT_MSG: &str = r#"hook=$(git rev-parse --git-path hooks)/commit-msg file=$(git rev-parse --git-dir)/COMMIT_EDITMSG
printf %s "$MESSAGE" > "$file" || exit
unset BRANCH PARENT TIP MESSAGE
[ ! -x "$hook" ] || GIT_EDITOR=: "$hook" "$file""#;
/// Only the end of a longer output is kept.
const LONGEST_PATCH: usize = 150_000;
