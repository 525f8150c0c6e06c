//! Finds the user's ignored files under other names, and keeps them out of the task's tree.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::TaskSnapshots;
use super::ignored::is_recordable;
use super::origin::Origin;
use super::record::{Change, Name};
use super::vault::Keeping;
use super::version::{Pair, Version};
use crate::blobs::{Blobs, sizes};
use crate::git::fields;

/// This type holds the lines of the user's small ignored files.
#[derive(Default)]
struct PrivateLines {
    /// Each line maps to the files that have it, which are given by their place in `lengths`.
    holders: HashMap<Vec<u8>, Vec<usize>>,
    /// Each entry is the total length of one file's lines.
    lengths: Vec<usize>,
}

impl TaskSnapshots {
    /// Moves each file that holds an ignored file's content to the ignored part of a change.
    /// What the task's first tree has already is no secret.
    pub(super) fn withhold_copies(&self, change: &mut Change, origin: &Origin) -> Result<()> {
        let written =
            change.files.0.iter().filter_map(|(file, pair)| Some((file, pair.after.as_ref()?)));
        let written: BTreeMap<&PathBuf, &Version> = written.collect();
        let mut copies = BTreeSet::new();
        if !written.is_empty() && origin.has_secrets() {
            copies = self.whole_copies(&written, change, origin)?;
            copies.extend(self.partial_copies(&written, origin)?);
        }
        for file in copies {
            if let Some(pair) = change.files.0.remove(&file) {
                change.ignored.record(&file, pair);
                change.withheld.insert(Name(file));
            }
        }
        // The place that such a file came from cannot be restored, so an undo must leave the file
        // where it is.
        let is_only_copy = |file: &Path, pair: &Pair<Version>| {
            let is_recorded =
                pair.after.as_ref().is_some_and(|it| origin.secrets.contains(&it.object));
            !is_recorded && !change.lost.is_empty() && self.has_old_time(file, origin)
        };
        change.ignored.0.retain(|file, pair| !is_only_copy(file, pair));
        Ok(())
    }

    fn whole_copies(
        &self,
        written: &BTreeMap<&PathBuf, &Version>,
        change: &Change,
        origin: &Origin,
    ) -> Result<BTreeSet<PathBuf>> {
        let lengths = sizes(&self.vault.git(), written.values().map(|version| &version.object))?;
        let unrecorded = self.unrecorded_of_length(&lengths.iter().copied().collect(), origin)?;
        let removed = change.ignored.0.values().filter(|pair| pair.after.is_none());
        let removed: HashSet<&String> =
            removed.filter_map(|it| Some(&it.before.as_ref()?.object)).collect();
        let mut suspects = BTreeMap::new();
        for ((file, Version { object, .. }), length) in written.iter().zip(lengths) {
            let is_known = origin.secrets.contains(object) || unrecorded.contains(object);
            let is_moved = removed.contains(object)
                || (!change.lost.is_empty() && self.has_old_time(file, origin));
            if (is_known && length >= SHORTEST_COPY) || (is_moved && length > 0) {
                suspects.insert(*file, object);
            }
        }
        if !suspects.is_empty() {
            let listed = self.vault.git().run(&["ls-tree", "-r", "-z", &origin.first_tree])?;
            let public: HashSet<&[u8]> =
                fields(&listed).filter_map(|it| it.get(OBJECT_IN_LISTING)).collect();
            suspects.retain(|_, object| !public.contains(object.as_bytes()));
        }
        Ok(suspects.into_keys().cloned().collect())
    }

    /// Returns the ids that the unrecorded ignored files of these lengths would have as blobs.
    fn unrecorded_of_length(
        &self,
        lengths: &HashSet<u64>,
        origin: &Origin,
    ) -> Result<HashSet<String>> {
        let alike = origin.unrecorded_secrets(&self.area).filter(|(file, metadata)| {
            lengths.contains(&metadata.len()) && is_recordable(&self.area, file, metadata)
        });
        let files: Vec<PathBuf> = alike.map(|(file, _)| file).collect();
        Ok(self.vault.identify(&files, Keeping::Nothing)?.into_iter().collect())
    }

    /// Says whether a file's time is from before the task. A file that was too large to record has
    /// no blob to compare once it is gone, but a move keeps its time.
    fn has_old_time(&self, file: &Path, origin: &Origin) -> bool {
        let time = self.area.look_at(file).and_then(|it| it.modified().ok());
        time.is_some_and(|time| time < origin.started)
    }

    /// Returns the files that hold at least half of a small ignored file's lines.
    fn partial_copies(
        &self,
        written: &BTreeMap<&PathBuf, &Version>,
        origin: &Origin,
    ) -> Result<Vec<PathBuf>> {
        let (mut blobs, mut known) = (Blobs::open(&self.vault.git())?, PrivateLines::default());
        for object in self.smallest(origin.secrets.iter().collect(), PRIVATE)? {
            known.add(&blobs.read(object)?);
        }
        let mut telling = HashSet::new();
        for object in self.smallest(written.values().map(|it| &it.object).collect(), WRITTEN)? {
            let content = blobs.read(object)?;
            if self.has_news(&known.copied_in(&content), &origin.first_tree)? {
                telling.insert(object);
            }
        }
        let copies = written.iter().filter(|(_, version)| telling.contains(&version.object));
        Ok(copies.map(|(file, _)| (*file).clone()).collect())
    }

    /// Says whether one of these lines is nowhere in the tree.
    fn has_news(&self, lines: &[&[u8]], tree: &str) -> Result<bool> {
        if lines.is_empty() {
            return Ok(false);
        }
        let search = ["grep", "-I", "-h", "-F", "-f", "-", tree];
        // Git fails if it finds nothing.
        let found = self.vault.git().feed(&search, &lines.join(&b'\n')).unwrap_or_default();
        Ok(lines.iter().any(|line| memchr::memmem::find(&found, line).is_none()))
    }

    fn smallest<'a>(&self, objects: Vec<&'a String>, limit: Reading) -> Result<Vec<&'a String>> {
        let mut sized: Vec<_> =
            sizes(&self.vault.git(), objects.iter().copied())?.into_iter().zip(objects).collect();
        sized.sort();
        let mut total = 0;
        let fitting = sized.into_iter().take_while(|(size, _)| {
            total += size;
            *size <= limit.each && total <= limit.together
        });
        Ok(fitting.map(|(_, object)| object).collect())
    }
}

impl PrivateLines {
    fn add(&mut self, content: &[u8]) {
        if content.contains(&0) {
            return;
        }
        let lines = lines_of(content);
        for line in &lines {
            self.holders.entry(line.to_vec()).or_default().push(self.lengths.len());
        }
        self.lengths.push(lines.iter().map(|line| line.len()).sum());
    }

    /// Returns the lines that this content shares with each ignored file that is mostly in it.
    fn copied_in<'a>(&self, content: &'a [u8]) -> Vec<&'a [u8]> {
        let mut shared = BTreeMap::<usize, Vec<&[u8]>>::new();
        for line in lines_of(content) {
            for holder in self.holders.get(line).into_iter().flatten() {
                shared.entry(*holder).or_default().push(line);
            }
        }
        shared.retain(|holder, lines| {
            let is_most =
                2 * lines.iter().map(|line| line.len()).sum::<usize>() >= self.lengths[*holder];
            is_most && (lines.len() > 2 || lines.iter().any(|line| could_be_secret(line)))
        });
        shared.into_values().flatten().collect()
    }
}

/// A short line, such as `PORT=3000` or a brace, is easily written twice by chance.
fn lines_of(content: &[u8]) -> BTreeSet<&[u8]> {
    let lines = content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| line.len() >= SHORTEST_LINE).collect()
}

/// Says whether a line could be a secret, as a setting or a bare key could. A command, such as
/// `source .venv/bin/activate`, is also in many a README.
fn could_be_secret(line: &[u8]) -> bool {
    line.contains(&b'=') || line.contains(&b':') || !line.contains(&b' ')
}

/// A reading limits how many bytes are compared line by line.
#[derive(Clone, Copy)]
struct Reading {
    each: u64,
    together: u64,
}

const PRIVATE: Reading = Reading { each: 64 << 10, together: 4 << 20 };
const WRITTEN: Reading = Reading { each: 4 << 20, together: 64 << 20 };
const SHORTEST_LINE: usize = 12;
/// Two files may well both hold just `{}`.
const SHORTEST_COPY: u64 = 6;
/// The object's id lies at these bytes of a line such as `100644 blob ID`.
const OBJECT_IN_LISTING: std::ops::Range<usize> = 12..52;
