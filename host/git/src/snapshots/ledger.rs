//! Follows a folder while its task lives, and keeps the task's changes apart from all others.
//!
//! The host looks at the folder before and after each thing that the task does. What has changed
//! between two looks is the task's only if one of its [spans](super::spans) accounts for it.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::TaskSnapshots;
use super::alarm::Alarm;
use super::history::History;
use super::look::Scan;
use super::origin::Origin;
use super::record::{Change, Modes, Moment, Name, Snapshot};
use super::scan::Earlier;
use super::spans::{Author, Span, Witness, cut_off};
use super::tally::Tally;
use super::version::Pairs;
use hermes_util::files::{append_lines, private_file, replace_quickly};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub origin: Origin,
    /// The last look found the folder in this state.
    pub seen: Scan,
    pub files: Tally,
    pub ignored: Tally,
    pub folders: Pairs<u32>,
    pub history: History,
    pub lost: BTreeSet<Name>,
}

impl Ledger {
    /// Returns the trees and blobs that the ledger needs.
    pub fn objects(&self) -> impl Iterator<Item = &String> {
        let versions = self.seen.ignored.files.values().map(|version| &version.object);
        let tallied = self.files.objects().chain(self.ignored.objects());
        tallied
            .chain(versions)
            .chain(&self.origin.secrets)
            .chain([&self.seen.tree, &self.origin.first_tree])
    }

    fn change(&self) -> Change {
        // The task may have meant to commit a file that was ignored at its start.
        let is_touched = |name: &&Name| {
            self.ignored.own.0.contains_key(&name.0) || self.history.staged.0.contains_key(&name.0)
        };
        Change {
            files: self.files.own.clone(),
            ignored: self.ignored.own.clone(),
            folders: self.folders.clone(),
            staged: self.history.staged.clone(),
            are_commits_disputed: self.history.is_disputed,
            lost: self.lost.clone(),
            others: self.files.others_files().cloned().map(Name).collect(),
            disputed: self.ignored.disputes(true).chain(self.files.disputes(false)).collect(),
            withheld: self.seen.uncovered.iter().filter(is_touched).cloned().collect(),
        }
    }
}

impl TaskSnapshots {
    /// Takes the first snapshot. Hold the vault's lock meanwhile.
    pub(super) fn open_ledger(&self) -> Result<()> {
        let ledger = self.new_ledger(self.scan(None, None)?)?;
        let mut first = ledger.seen.clone().into_snapshot();
        (first.modes, first.change) = (Modes::default(), Some(Change::default()));
        if self.area.is_worktree {
            first.ignored_files.clone_from(&ledger.seen.ignored.files);
        }
        self.write_ledger(&ledger)?;
        self.store(Moment::Before, &first)
    }

    /// Looks at the folder, and notes who has changed what. Returns when the look began.
    pub fn observe(&self, alarm: &mut Alarm) -> Result<SystemTime> {
        let _lock = self.vault.lock()?;
        if !alarm.is_set_up()
            && let Some(ledger) = self.read_ledger()
        {
            alarm.arm(&self.area, &ledger.seen);
        }
        alarm.disarm();
        let seen = self.observe_locked()?.seen;
        alarm.arm(&self.area, &seen);
        Ok(seen.taken_at)
    }

    /// Looks at the folder, and stores the task's own part of it as the snapshot of this moment.
    pub fn take(&self, moment: Moment) -> Result<Snapshot> {
        let _lock = self.vault.lock()?;
        let snapshot = self.snapshot_from(self.observe_locked()?)?;
        if moment != Moment::Latest {
            self.store(moment, &snapshot)?;
        }
        Ok(snapshot)
    }

    /// Returns the task's own part of the folder as the last look found it.
    pub fn last_seen(&self) -> Result<Snapshot> {
        let _lock = self.vault.lock()?;
        self.snapshot_from(self.read_ledger().context("the task has no ledger")?)
    }

    /// Stores what the last look found as the snapshot of this moment.
    pub(super) fn keep_last_seen(&self, moment: Moment) -> Result<Snapshot> {
        let _lock = self.vault.lock()?;
        let snapshot = self.snapshot_from(self.read_ledger().context("the task has no ledger")?)?;
        self.store(moment, &snapshot)?;
        Ok(snapshot)
    }

    fn snapshot_from(&self, ledger: Ledger) -> Result<Snapshot> {
        let (mut change, before) = (ledger.change(), self.get(Moment::Before)?);
        self.withhold_copies(&mut change, &ledger.origin)?;
        let tree = match ledger.files.is_undisturbed() && change.withheld.is_empty() {
            true => ledger.seen.tree,
            false => self.graft(&before.tree, &change.files)?,
        };
        let mut modes = Modes::default();
        for (file, pair) in &change.files.0 {
            modes.set(file, pair.after.as_ref().and_then(|version| version.mode));
        }
        Ok(Snapshot {
            tree,
            taken_at: ledger.seen.taken_at,
            modes,
            left_out: ledger.seen.left_out,
            position: ledger.history.position,
            change: Some(change),
            ignored_files: Default::default(),
        })
    }

    /// Returns the absolute paths of what no snapshot holds and may be the only copy.
    pub fn irreplaceable(&self) -> Vec<PathBuf> {
        let paths =
            self.read_ledger().into_iter().flat_map(|it| it.origin.irreplaceable.into_keys());
        paths.map(|path| self.root().join(path)).collect()
    }

    /// Returns the files that only others have changed, as of the last look.
    pub fn others_files(&self) -> Vec<PathBuf> {
        self.read_ledger().map_or(Vec::new(), |it| it.files.others_files().cloned().collect())
    }

    /// Notes the spans that later looks go by. The looks of other processes go by them too, unless
    /// the disk is full.
    pub fn note_spans(&self, spans: &[Span]) {
        *self.live_spans.lock() = Some(spans.into());
        // A call waits for this, and adding a line is much quicker than replacing a file.
        if let Ok(mut file) = private_file().read(true).append(true).open(self.folder.join(SPANS)) {
            _ = append_lines(&mut file, [spans]);
        }
    }

    /// Returns the spans that no host is in any more. Those that a dead host left open end at its
    /// death.
    pub fn abandoned_spans(&self) -> Vec<Span> {
        let mut spans = self.stored_spans();
        cut_off(&mut spans, &self.death());
        spans
    }

    /// Frees all that only a living task needs.
    pub fn close(&self) -> Result<()> {
        let _lock = self.vault.lock_as_it_is()?;
        for file in [self.folder.join(LEDGER), self.folder.join(SPANS)] {
            _ = fs::remove_file(file);
        }
        self.clear_pulse();
        History::default().tidy(&self.folder);
        if self.area.is_worktree {
            self.drop_index()?;
        }
        Ok(())
    }

    pub(super) fn read_ledger(&self) -> Option<Ledger> {
        serde_json::from_slice(&fs::read(self.folder.join(LEDGER)).ok()?).ok()
    }

    fn write_ledger(&self, ledger: &Ledger) -> Result<()> {
        replace_quickly(&self.folder.join(LEDGER), &serde_json::to_vec(ledger)?)?;
        ledger.history.tidy(&self.folder);
        Ok(())
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        match self.live_spans.lock().clone() {
            Some(spans) => spans,
            None if self.has_host_died() => self.abandoned_spans(),
            None => self.stored_spans(),
        }
    }

    fn stored_spans(&self) -> Vec<Span> {
        let bytes = fs::read(self.folder.join(SPANS)).unwrap_or_default();
        let mut lines = bytes.rsplit(|byte| *byte == b'\n');
        lines.find_map(|line| serde_json::from_slice(line).ok()).unwrap_or_default()
    }

    fn observe_locked(&self) -> Result<Ledger> {
        let before = self.get(Moment::Before)?;
        let ledger = match self.read_ledger() {
            Some(mut ledger) => {
                let earlier = Earlier { origin: &ledger.origin, seen: &ledger.seen };
                let now = self.scan(Some(earlier), before.position.as_ref())?;
                self.enter(&mut ledger, now)?;
                ledger
            }
            None => self.reopen_ledger(&before)?,
        };
        self.write_ledger(&ledger)?;
        Ok(ledger)
    }

    fn new_ledger(&self, seen: Scan) -> Result<Ledger> {
        let mut history = History::new(seen.position.clone(), Pairs::default());
        if let Some(repository) = self.repository() {
            let nobody = Witness::new(&self.area, Vec::new(), seen.taken_at);
            history.note_index(repository, &self.folder, &nobody)?;
        }
        Ok(Ledger {
            origin: Origin::new(&self.area, &seen),
            files: Tally::default(),
            ignored: Tally::default(),
            folders: Pairs::default(),
            lost: BTreeSet::new(),
            history,
            seen,
        })
    }

    /// Rebuilds the ledger of a task that has come from another host or release, or that lost its
    /// ledger in a power cut.
    fn reopen_ledger(&self, before: &Snapshot) -> Result<Ledger> {
        let mut ledger = self.new_ledger(self.scan(None, before.position.as_ref())?)?;
        ledger.origin.first_tree.clone_from(&before.tree);
        // With no last snapshot, nothing shows who has changed the folder.
        let (last, author) = match self.has(Moment::After) {
            true => (self.get(Moment::After)?, Author::Other),
            false => (before.clone(), Author::Likely),
        };
        let change = self.change_of(&last, Moment::After)?;
        (ledger.files.own, ledger.ignored.own) = (change.files, change.ignored);
        (ledger.folders, ledger.lost) = (change.folders, change.lost);
        (ledger.history.position, ledger.history.staged) = (last.position.clone(), change.staged);
        ledger.history.is_disputed = change.are_commits_disputed;
        let now = (&*ledger.seen.tree, &ledger.seen.modes);
        for (file, step) in self.tree_pairs((&last.tree, &ledger.seen.modes), now)?.0 {
            let author = if change.disputed.contains_key(&file) { Author::Unclear } else { author };
            ledger.files.note(&file, step, author, |_, _| None);
        }
        Ok(ledger)
    }
}

const LEDGER: &str = "ledger";
/// The last whole line of this file has the task's spans.
const SPANS: &str = "spans";
