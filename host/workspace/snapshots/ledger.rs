//! Follows a folder while its task lives, and keeps the task's changes apart from all others.
//!
//! The host looks at the folder before and after each thing that the task does. What has changed
//! between two looks is the task's only if one of its [spans](super::spans) accounts for it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::TaskSnapshots;
use super::alarm::Alarm;
use super::history::{ForeignCommits, History};
use super::origin::Origin;
use super::record::{Change, Modes, Moment, Name, Snapshot, is_within};
use super::scan::{Earlier, Scan};
use super::spans::{Author, Span, Witness, cut_off, has_died};
use super::tally::Tally;
use super::version::Pairs;
use crate::util::files::replace_quickly;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    pub origin: Origin,
    /// The last look.
    pub seen: Scan,
    pub files: Tally,
    ignored: Tally,
    folders: Pairs<u32>,
    history: History,
    lost: BTreeSet<Name>,
}

impl Ledger {
    /// The trees and blobs that it needs.
    pub fn objects(&self) -> impl Iterator<Item = &String> {
        let versions = self.seen.ignored.files.values().chain(self.origin.private.values());
        let tallied = self.files.objects().chain(self.ignored.objects());
        tallied.chain(versions.map(|version| &version.object)).chain([&self.seen.tree])
    }

    fn change(&self) -> Change {
        Change {
            files: self.files.own.clone(),
            ignored: self.ignored.own.clone(),
            folders: self.folders.clone(),
            staged: self.history.staged.clone(),
            are_commits_disputed: self.history.is_disputed,
            lost: self.lost.clone(),
            disputed: self.ignored.disputes(true).chain(self.files.disputes(false)).collect(),
            withheld: BTreeSet::new(),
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
        let (ledger, before) = (self.observe_locked()?, self.get(Moment::Before)?);
        let mut change = ledger.change();
        self.withhold_copies(&mut change, &ledger.origin, &before.tree)?;
        let tree = match ledger.files.is_undisturbed() && change.withheld.is_empty() {
            true => ledger.seen.tree,
            false => self.graft(&before.tree, &change.files)?,
        };
        let mut modes = Modes::default();
        for (file, pair) in &change.files.0 {
            modes.set(file, pair.after.as_ref().and_then(|version| version.mode));
        }
        let snapshot = Snapshot {
            tree,
            taken_at: ledger.seen.taken_at,
            modes,
            left_out: ledger.seen.left_out,
            position: ledger.history.position,
            change: Some(change),
            ignored_files: Default::default(),
        };
        if moment != Moment::Latest {
            self.store(moment, &snapshot)?;
        }
        Ok(snapshot)
    }

    /// What no snapshot holds and may be the only copy, by absolute paths.
    pub fn irreplaceable(&self) -> Vec<PathBuf> {
        let paths =
            self.read_ledger().into_iter().flat_map(|it| it.origin.irreplaceable.into_keys());
        paths.map(|path| self.root().join(path)).collect()
    }

    /// The files that only others have changed, as of the last look.
    pub fn others_files(&self) -> Vec<PathBuf> {
        self.read_ledger().map_or(Vec::new(), |it| it.files.others_files().cloned().collect())
    }

    /// Later looks go by these. Those of other processes do too, unless the disk is full.
    pub fn note_spans(&self, spans: &[Span]) {
        *self.live_spans.lock() = Some(spans.into());
        if let Ok(bytes) = serde_json::to_vec(spans) {
            _ = replace_quickly(&self.folder.join(SPANS), &bytes);
        }
    }

    /// The spans that no host is in any more. Those that a dead one left open end with its life.
    pub fn abandoned_spans(&self) -> Vec<Span> {
        let mut spans = self.stored_spans();
        cut_off(&mut spans, &self.pulse());
        spans
    }

    /// The file whose time shows that the task's host is alive.
    pub fn pulse(&self) -> PathBuf {
        self.folder.join("pulse")
    }

    /// Frees all that only a living task needs.
    pub fn close(&self) -> Result<()> {
        let _lock = self.vault.lock_as_it_is()?;
        for file in [self.folder.join(LEDGER), self.folder.join(SPANS), self.pulse()] {
            _ = fs::remove_file(file);
        }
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

    fn spans(&self) -> Vec<Span> {
        match self.live_spans.lock().clone() {
            Some(spans) => spans,
            None if has_died(&self.pulse()) => self.abandoned_spans(),
            None => self.stored_spans(),
        }
    }

    fn stored_spans(&self) -> Vec<Span> {
        let bytes = fs::read(self.folder.join(SPANS)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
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
        let Scan { taken_at, ignored, left_out, histories, .. } = &seen;
        let mut history = History::new(seen.position.clone(), Pairs::default());
        if let Some(repository) = self.repository() {
            let nobody = Witness::new(&self.area, Vec::new(), *taken_at);
            history.note_index(repository, &self.folder, &nobody)?;
        }
        Ok(Ledger {
            origin: Origin::new(&self.area, *taken_at, ignored, left_out, histories),
            files: Tally::default(),
            ignored: Tally::default(),
            folders: Pairs::default(),
            lost: BTreeSet::new(),
            history,
            seen,
        })
    }

    /// For a task that has come from another host or release, or whose ledger a power cut has taken.
    fn reopen_ledger(&self, before: &Snapshot) -> Result<Ledger> {
        let mut ledger = self.new_ledger(self.scan(None, before.position.as_ref())?)?;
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

    /// Enters all that differs between the last look and this one.
    fn enter(&self, ledger: &mut Ledger, now: Scan) -> Result<()> {
        let seen = std::mem::replace(&mut ledger.seen, now.clone());
        let witness = Witness::new(&self.area, self.spans(), seen.taken_at);
        let mut foreign = ForeignCommits::default();
        if let Some(repository) = self.repository() {
            foreign =
                ledger.history.note_move(repository, (&seen.position, &now.position), &witness);
            ledger.history.note_index(repository, &self.folder, &witness)?;
        }
        for (file, step) in self.tree_pairs((&seen.tree, &seen.modes), (&now.tree, &now.modes))?.0 {
            let author = foreign.limit(&file, witness.author_of(&file));
            ledger.files.note(&file, step, author, |own, step| self.merge(own, step).ok());
        }
        for (folder, step) in Pairs::between(&seen.folders, &now.folders).0 {
            let is_unrecorded = |scan: &Scan| is_within(&scan.ignored.too_large, &folder);
            if witness.author_of(&folder) >= Author::Likely
                && !is_unrecorded(&now)
                && !is_unrecorded(&seen)
            {
                ledger.folders.record(&folder, step);
            }
        }
        self.enter_ignored(ledger, &seen, &witness);
        Ok(())
    }

    fn enter_ignored(&self, ledger: &mut Ledger, seen: &Scan, witness: &Witness) {
        let now = &ledger.seen.ignored;
        let has_outgrown = |file: &Path| now.too_large.contains(file);
        for (file, step) in Pairs::between(&seen.ignored.files, &now.files).0 {
            // An old file may come into view, as when a rule has changed or room has become free.
            let is_found = step.before.is_none() && witness.is_old(&file);
            let author = match witness.author_of(&file) {
                _ if is_found => Author::Other,
                Author::Task if has_outgrown(&file) => Author::Likely,
                author => author,
            };
            if let Some(version) = step.after.as_ref().filter(|_| author == Author::Other) {
                ledger.origin.private.insert(file.clone(), version.clone());
            }
            ledger.ignored.note(&file, step, author, |_, _| None);
        }
        for path in ledger.origin.take_losses(&self.area) {
            if witness.could_have_changed(&path) {
                ledger.lost.insert(Name(path));
            }
        }
    }
}

const LEDGER: &str = "ledger";
const SPANS: &str = "spans";
