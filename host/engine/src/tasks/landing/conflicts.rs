//! Finds out which waiting changes conflict with each other, or with their base.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::LandOptions;
use super::draft::Draft;
use crate::tasks::Tasks;
use crate::tasks::briefing::{Conflict, Entry};
use hermes_git::off_thread;

/// The page asks every few seconds, and little changes in between.
#[derive(Default)]
pub struct KnownMerges {
    changes: Mutex<HashMap<Version, Option<Arc<Change>>>>,
    conflicts: Mutex<HashMap<[String; 2], bool>>,
}

/// A change is filed under its task's id and the time of that task's last event.
type Version = (String, String);

struct Change {
    draft: Draft,
    files: BTreeSet<PathBuf>,
}

/// Only this many changes are looked at, since each takes a landing's work.
const MOST_CHANGES: usize = 50;
const MOST_MERGES: usize = 10_000;

impl Tasks {
    /// A change that cannot be landed, or that another host has, gets no mark.
    pub(in crate::tasks) async fn mark_conflicts(&self, entries: &mut [Entry]) {
        let known = self.known_merges.changes.lock().clone();
        let (mut kept, mut changes) = (HashMap::new(), Vec::new());
        for (place, entry) in
            entries.iter().enumerate().filter(|(_, it)| it.has_changes()).take(MOST_CHANGES)
        {
            let key = (entry.task_id.clone(), entry.occurred_at.clone());
            let change = match known.get(&key) {
                Some(change) => change.clone(),
                None => Box::pin(self.change_of(&entry.task_id)).await.ok(),
            };
            changes.extend(change.clone().map(|change| (place, change)));
            kept.insert(key, change);
        }
        *self.known_merges.changes.lock() = kept;
        let known = self.known_merges.clone();
        for (place, conflict) in
            off_thread(move || Ok(known.find(&changes))).await.unwrap_or_default()
        {
            entries[place].conflicts.push(conflict);
        }
    }

    async fn change_of(&self, id: &str) -> Result<Arc<Change>> {
        let thread = self.open_thread(id).await?;
        off_thread(move || {
            let draft = Draft::of(thread, &LandOptions::default())?;
            let files = draft.history.files_in(&draft.own_commits()?)?;
            Ok(Arc::new(Change { draft, files }))
        })
        .await
    }
}

impl KnownMerges {
    fn find(&self, changes: &[(usize, Arc<Change>)]) -> Vec<(usize, Conflict)> {
        let (mut found, mut bases) = (Vec::new(), HashMap::new());
        for (place, change) in changes {
            let Change { draft, files } = &**change;
            let (repository, branch) = (&draft.thread.repository, draft.thread.base_branch());
            let tips = bases.entry((&repository.common_dir, branch.clone())).or_insert_with(|| {
                let fetched = draft.thread.remotes().ok().and_then(|it| it.last_known_base());
                [fetched, branch.as_ref().and_then(|name| repository.branch_tip(name))]
            });
            if tips.iter().flatten().any(|base| self.conflict(draft, base)) {
                found.push((*place, Conflict::Base { branch }));
            }
            for (_, other) in changes {
                let Change { draft: other, files: theirs } = &**other;
                let is_near = other.thread.repository.common_dir == repository.common_dir
                    && !files.is_disjoint(theirs);
                if is_near && other.tip != draft.tip && self.conflict(draft, &other.tip) {
                    found.push((*place, Conflict::Task { id: other.thread.last().id.clone() }));
                }
            }
        }
        found
    }

    fn conflict(&self, draft: &Draft, other: &str) -> bool {
        let mut pair = [draft.tip.clone(), other.to_owned()];
        pair.sort();
        if let Some(known) = self.conflicts.lock().get(&pair) {
            return *known;
        }
        let Ok(does_conflict) = draft.history.conflicts(other, &draft.tip) else { return false };
        let mut all = self.conflicts.lock();
        if all.len() > MOST_MERGES {
            all.clear();
        }
        all.insert(pair, does_conflict);
        does_conflict
    }
}
