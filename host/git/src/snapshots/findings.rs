//! Works out what a task's last snapshot has to tell the operator.

use std::time::SystemTime;

use anyhow::Result;

use super::TaskSnapshots;
use super::record::{Change, Moment, Snapshot, some_of};
use super::spans::{Author, Scope, Span};
use crate::git::{named, off_thread};
use crate::landing::History;
use hermes_core::changes::{Changes, FileChange, FileStatus, Findings, Warning, WarningKind};
use hermes_util::text::shell_path;

impl TaskSnapshots {
    /// Takes a snapshot, and says what the task has changed since the first.
    pub fn changes_until(&self, moment: Moment) -> Result<(Changes, Snapshot)> {
        self.changes_in(self.take(moment)?)
    }

    fn changes_in(&self, now: Snapshot) -> Result<(Changes, Snapshot)> {
        let start = self.get(Moment::Before)?;
        let files = self.differences(&start, &now)?;
        let ignored = now.change.iter().flat_map(|change| {
            let were_there = change.ignored.0.iter().filter(|(_, pair)| pair.before.is_some());
            were_there.filter(|(file, _)| !change.withheld.contains(file.as_path()))
        });
        let ignored = ignored.map(|(file, pair)| FileChange::new(file, pair.status()));
        let disputed = now.change.iter().flat_map(|change| {
            let ignored = change.disputed.iter().filter(|(_, dispute)| dispute.is_ignored);
            ignored.filter(|(file, _)| !change.ignored.0.contains_key(*file))
        });
        let ignored =
            ignored.chain(disputed.map(|(file, _)| FileChange::new(file, FileStatus::Modified)));
        let mut changes = Changes::new(files.into_values()).with_ignored(ignored);
        if let Some((repository, head)) = self.repository().zip(now.head())
            && start.head() != Some(head)
        {
            // The agent may have damaged its repository.
            let added = History::of(repository).between(head, start.head()).unwrap_or_default();
            changes = changes.with_commits(added.iter().map(|commit| commit.subject.as_str()));
        }
        Ok((changes, now))
    }

    /// Takes the last snapshot of a run, however the run has ended. Its processes are gone by now.
    pub async fn conclude(&self) -> Findings {
        self.conclude_with(|own| own.take(Moment::After)).await
    }

    /// Does the same without another look, for a caller who knows that the last one has seen all.
    pub async fn conclude_as_last_seen(&self) -> Findings {
        self.conclude_with(|own| own.keep_last_seen(Moment::After)).await
    }

    async fn conclude_with(&self, last_snapshot: fn(&Self) -> Result<Snapshot>) -> Findings {
        self.drop_fence();
        let own = self.clone();
        match off_thread(move || own.changes_in(last_snapshot(&own)?)).await {
            Ok((changes, snapshot)) => Findings {
                changes: Some(changes),
                warnings: snapshot.warnings(),
                ..Findings::default()
            },
            Err(error) => {
                let (vault, id) = (shell_path(self.vault.path()), &self.task_id);
                let detail = format!(
                    "the folder was not recorded at the end: {error:#}. `git -C {vault} archive -o \
                     /tmp/before.tar refs/tasks/{id}/before` gives it as it was before"
                );
                Findings::warning(WarningKind::NoSnapshot, detail)
            }
        }
    }

    /// Takes the last snapshot of a run whose host has died. What has changed since the death is
    /// not the task's, apart from the commits that `carry_over` brings out of its sandbox.
    pub async fn salvage(&self, carry_over: Option<impl FnOnce() + Send + 'static>) -> Findings {
        self.drop_fence();
        let mut spans = self.abandoned_spans();
        self.note_spans(&spans);
        if let Some(carry_over) = carry_over {
            let own = self.clone();
            let work = move || {
                // A failure to look shows in the last snapshot.
                _ = own.take(Moment::Latest);
                let scope = Scope::files([], Author::Task);
                let mut span = Span::open("carrying over", scope, SystemTime::now());
                carry_over();
                span.until = Some(SystemTime::now());
                spans.push(span);
                own.note_spans(&spans);
                Ok(())
            };
            _ = off_thread(work).await;
        }
        self.conclude().await
    }
}

impl Snapshot {
    /// Returns warnings about what the snapshot's tree lacks of the task's work.
    pub fn gaps(&self) -> Vec<Warning> {
        let change = self.change.as_ref();
        let disputed = change.map(Change::disputed_files).filter(|files| !files.is_empty());
        let found = [
            warning(WarningKind::NoSnapshot, LEFT_OUT, some_of(&self.left_out)),
            warning(WarningKind::Withheld, WITHHELD, change.and_then(|it| some_of(&it.withheld))),
            warning(WarningKind::SharedEdits, DISPUTED, disputed.map(|files| named(&files))),
        ];
        found.into_iter().flatten().collect()
    }

    fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.gaps();
        if let Some(change) = &self.change {
            let branch =
                change.are_commits_disputed.then(|| self.branch().unwrap_or("HEAD").into());
            warnings.extend(warning(WarningKind::SharedEdits, DISPUTED_COMMITS, branch));
            warnings.extend(warning(WarningKind::Lost, LOST, some_of(&change.lost)));
        }
        warnings
    }
}

fn warning(kind: WarningKind, words: &str, names: Option<String>) -> Option<Warning> {
    Some(Warning::new(kind, format!("{words}: {}", names?)))
}

const LEFT_OUT: &str =
    "too large (snapshots.max-file-bytes) or unreadable, and so not in the diff or the undo";
const LOST: &str = "deleted, moved or overwritten, wholly or in part, and in no snapshot, so `undo` cannot bring it back";
const WITHHELD: &str = "left out of the diff and of what `land` commits, though not of the agent's own commits, for \
    holding the content of a file that git ignored at the start";
const DISPUTED: &str = "changed by both the task and somebody else, or it cannot be told by whom, so \
    the diff may lack a part of the task's edits, `land` refuses, and `undo` overwrites nothing of it";
const DISPUTED_COMMITS: &str =
    "the task's commits cannot be told from somebody else's, so `undo` refuses to move the branch";
