//! Enters all that differs between two looks into a task's ledger, each change under its author.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::TaskSnapshots;
use super::history::ForeignCommits;
use super::ledger::Ledger;
use super::look::Scan;
use super::record::{Name, is_within};
use super::spans::{Author, Witness};
use super::version::{Pair, Pairs, Version};

impl TaskSnapshots {
    pub(super) fn enter(&self, ledger: &mut Ledger, now: Scan) -> Result<()> {
        let seen = std::mem::replace(&mut ledger.seen, now.clone());
        let witness = Witness::new(&self.area, self.spans(), seen.taken_at);
        let mut foreign = ForeignCommits::default();
        if let Some(repository) = self.repository() {
            foreign =
                ledger.history.note_move(repository, (&seen.position, &now.position), &witness);
            ledger.history.note_index(repository, &self.folder, &witness)?;
        }
        let mut ignored = Pairs::between(&seen.ignored.files, &now.ignored.files);
        // `covered` collects the task's own files that git has come to ignore.
        let mut covered = BTreeSet::new();
        for (file, step) in self.tree_pairs((&seen.tree, &seen.modes), (&now.tree, &now.modes))?.0 {
            if step.after.is_none() && is_covered(&now, &file) && self.area.look_at(&file).is_some()
            {
                covered.extend(ledger.files.hand_over(&file).then_some(file));
                continue;
            }
            let author = if step.before.is_none()
                && has_brought_into_view(ledger, &mut ignored, &seen, &file)
            {
                Author::Task
            } else if step.after.is_none() {
                foreign.limit(&file, &step, witness.author_of_deletion(&file))
            } else {
                foreign.limit(&file, &step, witness.author_of(&file))
            };
            ledger.files.note(&file, step, author, |own, step| self.merge(own, step).ok());
        }
        enter_ignored(ledger, ignored, &covered, &witness);
        enter_folders(ledger, &seen, &witness);
        for path in ledger.origin.take_losses(&self.area) {
            if witness.could_have_changed(&path) {
                ledger.lost.insert(Name(path));
            }
        }
        Ok(())
    }
}

fn is_covered(scan: &Scan, file: &Path) -> bool {
    let skipped = [&scan.ignored.rebuildable, &scan.ignored.too_large];
    scan.ignored.files.contains_key(file) || skipped.iter().any(|names| is_within(names, file))
}

/// Says whether a file that git now shows is one that the task made while the file was ignored. No
/// timestamp tells that: the file may have been made long before it was added by force, or before
/// its ignore rule went.
fn has_brought_into_view(
    ledger: &mut Ledger,
    ignored: &mut Pairs<Version>,
    seen: &Scan,
    file: &Path,
) -> bool {
    match ignored.0.get(file) {
        Some(Pair { after: None, .. }) => {
            ignored.0.remove(file);
            ledger.ignored.hand_over(file)
        }
        _ => {
            let is_staged = ledger.history.staged.0.get(file).is_some_and(|it| it.before.is_none());
            is_staged && is_covered(seen, file)
        }
    }
}

fn enter_ignored(
    ledger: &mut Ledger,
    steps: Pairs<Version>,
    covered: &BTreeSet<PathBuf>,
    witness: &Witness,
) {
    for (file, step) in steps.0 {
        // An old file may come into view, as when room has become free.
        let is_found = step.before.is_none() && witness.is_old(&file);
        let has_outgrown = ledger.seen.ignored.too_large.contains(file.as_path());
        let author = match witness.author_of(&file) {
            _ if covered.contains(&file) => Author::Task,
            _ if is_found => Author::Other,
            Author::Task if has_outgrown => Author::Likely,
            author => author,
        };
        if let Some(version) = step.after.as_ref().filter(|_| author == Author::Other) {
            ledger.origin.private.insert(Name(file.clone()));
            // The user's watcher may have built this file from the task's own files.
            if is_found || ledger.files.own.is_empty() || is_named_like_a_secret(&file) {
                ledger.origin.secrets.insert(version.object.clone());
            }
        }
        ledger.ignored.note(&file, step, author, |_, _| None);
    }
}

fn enter_folders(ledger: &mut Ledger, seen: &Scan, witness: &Witness) {
    let now = &ledger.seen;
    for (folder, step) in Pairs::between(&seen.folders, &now.folders).0 {
        let is_unrecorded = |scan: &&Scan| is_within(&scan.ignored.too_large, &folder);
        if witness.author_of(&folder) >= Author::Likely && ![seen, now].iter().any(is_unrecorded) {
            ledger.folders.record(&folder, step);
        }
    }
}

fn is_named_like_a_secret(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.split('.')
        .any(|part| ["env", "envrc", "pem", "key", "secrets", "credentials"].contains(&part))
}
