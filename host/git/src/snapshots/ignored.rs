//! Records the files that git ignores, as far as they fit the limits and cannot be rebuilt.
//!
//! They are kept as blobs that no tree names, so nothing that is made from a tree can leak them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};

use super::area::{Area, Spellings, changed_at, mode_of};
use super::record::{Name, is_within};
use super::vault::{Keeping, Vault};
use super::version::{Files, Version};
use crate::rebuildable;
use hermes_util::json::by_path;

/// This record says what has become of the ignored files and folders.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ignored {
    #[serde(with = "by_path")]
    pub files: Files,
    pub rebuildable: BTreeSet<Name>,
    /// These files and whole folders are past a limit, or cannot be read.
    pub too_large: BTreeSet<Name>,
}

/// This map holds the blob of each file that has been read, and a stamp that tells whether the file
/// has changed since.
#[derive(Default, Serialize, Deserialize)]
pub struct Known(#[serde(with = "by_path")] BTreeMap<PathBuf, (Stamp, String)>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp(u64, u64, SystemTime);

/// A group holds the files in one entry of git's list.
#[derive(Default)]
struct Group {
    entry: PathBuf,
    files: Vec<(PathBuf, Metadata)>,
    bytes: u64,
}

pub struct Recorder<'a> {
    pub area: &'a Area,
    pub vault: &'a Vault,
    /// The task's last look found these files. What it recorded stays recorded, and what it left
    /// out stays out.
    pub previous: Option<&'a Ignored>,
    /// These files go into the tree, as does a file that the user tracks in an ignored folder.
    pub shown: &'a BTreeSet<PathBuf>,
}

impl Recorder<'_> {
    /// `entries` are the ignored files and folders as git lists them.
    pub fn record(&self, entries: &BTreeSet<PathBuf>, known: &mut Known) -> Result<Ignored> {
        let mut ignored = Ignored::default();
        let mut chosen = self.still_there(&mut ignored);
        let mut groups = Vec::new();
        for entry in entries {
            let whole = self.area.root.join(entry);
            if rebuildable::ignored_entry(&whole).is_some() {
                ignored.rebuildable.insert(Name(entry.clone()));
            }
        }
        for entry in entries {
            // Git lists a folder that holds only ignored files, and may list those as well.
            if !entry.ancestors().skip(1).any(|folder| entries.contains(folder)) {
                groups.extend(self.gather(entry, &chosen, &mut ignored));
            }
        }

        // A small file is the likeliest to be a secret or a setting, and the cheapest to keep.
        groups.sort_by_key(|group| group.bytes);
        let limits = self.area.limits;
        let mut bytes: u64 = chosen.values().map(Metadata::len).sum();
        for group in groups.into_iter().filter(|group| !group.files.is_empty()) {
            let count = (chosen.len() + group.files.len()) as u64;
            if count <= limits.max_ignored_files && bytes + group.bytes <= limits.max_ignored_bytes
            {
                bytes += group.bytes;
                chosen.extend(group.files);
            } else {
                ignored.too_large.insert(Name(group.entry));
            }
        }
        ignored.files = versions(self.vault, self.area, chosen, known, Keeping::Content)?;
        Ok(ignored)
    }

    /// Returns the files of the last look that can still be recorded.
    fn still_there(&self, ignored: &mut Ignored) -> BTreeMap<PathBuf, Metadata> {
        let (mut found, mut spellings) = (BTreeMap::new(), Spellings::new(&self.area.root));
        let earlier = self.previous.iter().flat_map(|previous| previous.files.keys());
        for file in earlier.filter(|file| !self.shown.contains(*file)) {
            match self.area.look_at(file).filter(|_| spellings.is_exact(file)) {
                Some(metadata) if self.can_record(file, &metadata) => {
                    found.insert(file.clone(), metadata);
                }
                Some(metadata) if metadata.is_file() => {
                    ignored.too_large.insert(Name(file.clone()));
                }
                _ => {}
            }
        }
        found
    }

    /// Returns the files in an entry that are not chosen yet, unless they are too many.
    fn gather(
        &self,
        entry: &Path,
        chosen: &BTreeMap<PathBuf, Metadata>,
        ignored: &mut Ignored,
    ) -> Option<Group> {
        let mut group = Group { entry: entry.into(), ..Group::default() };
        let mut due = vec![entry.to_owned()];
        while let Some(path) = due.pop() {
            let whole = self.area.root.join(&path);
            let is_settled = chosen.contains_key(&path)
                || self.shown.contains(&path)
                || is_within(&ignored.rebuildable, &path)
                || self.area.hides(&path)
                || path.ends_with(".git");
            let Some(metadata) = whole.symlink_metadata().ok().filter(|_| !is_settled) else {
                continue;
            };
            let was_too_large = self.previous.is_some_and(|it| it.too_large.contains(&*path));
            if rebuildable::anywhere(&whole, metadata.is_dir()).is_some() {
                ignored.rebuildable.insert(Name(path));
            } else if was_too_large {
                ignored.too_large.insert(Name(path));
            } else if metadata.is_dir() {
                let inner = fs::read_dir(&whole).into_iter().flatten().flatten();
                due.extend(inner.map(|it| path.join(it.file_name())));
            } else if self.can_record(&path, &metadata) {
                group.bytes += metadata.len();
                group.files.push((path, metadata));
            } else if metadata.is_file() {
                ignored.too_large.insert(Name(path));
            }
            if group.files.len() as u64 > self.area.limits.max_ignored_files {
                ignored.too_large.insert(Name(group.entry));
                return None;
            }
        }
        Some(group)
    }

    fn can_record(&self, file: &Path, metadata: &Metadata) -> bool {
        metadata.is_symlink() || is_recordable(self.area, file, metadata)
    }
}

impl Ignored {
    /// Returns the entries of which nothing is recorded.
    pub fn skipped(&self) -> BTreeSet<Name> {
        self.rebuildable.union(&self.too_large).cloned().collect()
    }
}

/// Says whether a file is plain, readable and within the size limit.
pub fn is_recordable(area: &Area, file: &Path, metadata: &Metadata) -> bool {
    metadata.is_file()
        && metadata.len() <= area.limits.max_file_bytes
        && access(area.root.join(file), Access::READ_OK).is_ok()
}

/// Reads those of the plain files and links that are not known yet.
pub fn versions(
    vault: &Vault,
    area: &Area,
    files: BTreeMap<PathBuf, Metadata>,
    known: &mut Known,
    keeping: Keeping,
) -> Result<Files> {
    let now = SystemTime::now();
    let (mut objects, mut unread) = (BTreeMap::new(), Vec::new());
    for (file, metadata) in &files {
        match known.0.remove(file) {
            Some((stamp, object)) if stamp == Stamp::of(metadata) => {
                objects.insert(file, object);
            }
            _ if metadata.is_symlink() => {
                let target = area.root.join(file).read_link()?;
                objects.insert(file, vault.identify_bytes(target.as_os_str().as_bytes(), keeping)?);
            }
            _ => unread.push(file),
        }
    }
    let whole: Vec<_> = unread.iter().map(|file| area.root.join(file)).collect();
    objects.extend(unread.into_iter().zip(vault.identify(&whole, keeping)?));

    known.0.clear();
    let mut versions = Files::new();
    for (file, object) in objects {
        let metadata = &files[file];
        if has_settled(metadata, now) {
            known.0.insert(file.clone(), (Stamp::of(metadata), object.clone()));
        }
        versions.insert(file.clone(), Version { object, mode: mode_of(metadata) });
    }
    Ok(versions)
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self(metadata.ino(), metadata.len(), changed_at(metadata))
    }
}

/// Says whether a further change would give the file a later time. Some disks count only whole
/// seconds.
fn has_settled(metadata: &Metadata, now: SystemTime) -> bool {
    let tick = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 20 });
    changed_at(metadata) + tick < now
}
