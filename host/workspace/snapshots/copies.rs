//! Finds the user's ignored files under other names, and keeps them out of the task's tree.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::TaskSnapshots;
use super::blobs::{Blobs, sizes};
use super::origin::Origin;
use super::record::{Change, Name};
use super::version::Version;
use crate::workspace::git::fields;

/// The lines of the user's small ignored files.
#[derive(Default)]
struct PrivateLines {
    /// For each line, the files that have it, by their place in `lengths`.
    holders: HashMap<Vec<u8>, Vec<usize>>,
    /// What each file's lines add up to.
    lengths: Vec<usize>,
}

impl TaskSnapshots {
    /// Moves each file that holds an ignored file's content to the ignored part of a change.
    /// What the task's first tree has already is no secret.
    pub(super) fn withhold_copies(
        &self,
        change: &mut Change,
        origin: &Origin,
        first_tree: &str,
    ) -> Result<()> {
        let written =
            change.files.0.iter().filter_map(|(file, pair)| Some((file, pair.after.as_ref()?)));
        let written: BTreeMap<&PathBuf, &Version> = written.collect();
        if written.is_empty() || (origin.private.is_empty() && change.lost.is_empty()) {
            return Ok(());
        }
        let private: HashSet<&String> = origin.private.values().map(|it| &it.object).collect();
        // What was too large to record has no blob to compare, but a move keeps a file's time.
        let is_moved_here = |file: &PathBuf| {
            let time = self.area.look_at(file).and_then(|it| it.modified().ok());
            !change.lost.is_empty() && time.is_some_and(|time| time < origin.started)
        };
        let mut whole = written.clone();
        whole.retain(|file, version| {
            version.object != EMPTY && (private.contains(&version.object) || is_moved_here(file))
        });
        if !whole.is_empty() {
            let listed = self.vault.git().run(&["ls-tree", "-r", "-z", first_tree])?;
            let public: HashSet<&[u8]> =
                fields(&listed).filter_map(|it| it.get(OBJECT_IN_LISTING)).collect();
            whole.retain(|_, version| !public.contains(version.object.as_bytes()));
        }
        let mut copies: BTreeSet<PathBuf> = whole.into_keys().cloned().collect();
        copies.extend(self.partial_copies(&written, private, first_tree)?);
        for file in copies {
            if let Some(pair) = change.files.0.remove(&file) {
                change.ignored.record(&file, pair);
                change.withheld.insert(Name(file));
            }
        }
        Ok(())
    }

    /// The files that hold at least half of a small ignored file's lines.
    fn partial_copies(
        &self,
        written: &BTreeMap<&PathBuf, &Version>,
        private: HashSet<&String>,
        first_tree: &str,
    ) -> Result<Vec<PathBuf>> {
        let (mut blobs, mut known) = (Blobs::open(&self.vault)?, PrivateLines::default());
        for object in self.smallest(private.into_iter().collect(), PRIVATE)? {
            known.add(&blobs.read(object)?);
        }
        let mut telling = HashSet::new();
        for object in self.smallest(written.values().map(|it| &it.object).collect(), WRITTEN)? {
            let content = blobs.read(object)?;
            if self.has_news(&known.copied_in(&content), first_tree)? {
                telling.insert(object);
            }
        }
        let copies = written.iter().filter(|(_, version)| telling.contains(&version.object));
        Ok(copies.map(|(file, _)| (*file).clone()).collect())
    }

    /// Whether one of these lines is nowhere in the tree.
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
            sizes(&self.vault, objects.iter().copied())?.into_iter().zip(objects).collect();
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

    /// The lines of those files that are mostly in this content.
    fn copied_in<'a>(&self, content: &'a [u8]) -> Vec<&'a [u8]> {
        let mut shared = BTreeMap::<usize, Vec<&[u8]>>::new();
        for line in lines_of(content) {
            for holder in self.holders.get(line).into_iter().flatten() {
                shared.entry(*holder).or_default().push(line);
            }
        }
        shared.retain(|holder, lines| {
            2 * lines.iter().map(|line| line.len()).sum::<usize>() >= self.lengths[*holder]
        });
        shared.into_values().flatten().collect()
    }
}

/// A short line, such as `PORT=3000` or a brace, is easily written twice by chance.
fn lines_of(content: &[u8]) -> BTreeSet<&[u8]> {
    let lines = content.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| line.len() >= SHORTEST_LINE).collect()
}

/// How many bytes are compared line by line.
#[derive(Clone, Copy)]
struct Reading {
    each: u64,
    together: u64,
}

const PRIVATE: Reading = Reading { each: 64 << 10, together: 4 << 20 };
const WRITTEN: Reading = Reading { each: 4 << 20, together: 64 << 20 };
const SHORTEST_LINE: usize = 12;
const EMPTY: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
/// As in `100644 blob ID`.
const OBJECT_IN_LISTING: std::ops::Range<usize> = 12..52;
