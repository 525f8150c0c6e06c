//! Carries what a run has staged over to the repository's index.
//!
//! That is done entry by entry, so that what the user has staged meanwhile stays, and no flag or
//! file time comes along that would hide a change from `git status`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::stand_in::StandIn;
use crate::News;
use hermes_git::{Git, named};

/// An index maps each path to its lines. A path in conflict has several.
type Index = BTreeMap<Vec<u8>, Vec<Vec<u8>>>;

pub fn carry_over(
    stand_in: &StandIn,
    inside: &Git,
    outside: &Git,
    tell: &dyn Fn(News),
) -> Result<()> {
    let (staged, current) = (read(inside)?, read(outside)?);
    let start = match &stand_in.first_index {
        Some(file) => read(&outside.clone().with("GIT_INDEX_FILE", file))?,
        None => current.clone(),
    };
    let (mut removals, mut additions, mut contested) = (Vec::new(), Vec::new(), Vec::new());
    let mut updated = BTreeSet::new();
    for path in start.keys().chain(staged.keys()).collect::<BTreeSet<_>>() {
        let [first, runs, users] = [&start, &staged, &current].map(|index| index.get(path));
        if runs == first || runs == users {
            continue;
        }
        if users != first {
            contested.push(PathBuf::from(OsStr::from_bytes(path)));
            continue;
        }
        if let Some(lines) = users {
            // Mode 0 removes the path, whatever the id.
            let id = lines[0].split(|byte| *byte == b' ').nth(1).unwrap_or_default();
            removals.extend([b"0 ", id, b"\t", path, b"\0"].concat());
        }
        additions.extend(runs.into_iter().flatten().flat_map(|line| [line, &b"\0"[..]].concat()));
        updated.insert(path.as_slice());
    }
    if !updated.is_empty() {
        outside.feed(&["update-index", "-z", "--index-info"], &[removals, additions].concat())?;
        keep_sparse(stand_in, inside, outside, &updated)?;
    }
    if !contested.is_empty() {
        tell(News::Note(format!(
            "Both you and the run have staged {}. The index keeps your version.",
            named(&contested)
        )));
    }
    Ok(())
}

/// Without their flag, files that a sparse checkout leaves out would look deleted.
fn keep_sparse(
    stand_in: &StandIn,
    inside: &Git,
    outside: &Git,
    updated: &BTreeSet<&[u8]>,
) -> Result<()> {
    let repository = &stand_in.repository;
    if !repository.git_dir.join("info/sparse-checkout").exists() {
        return Ok(());
    }
    let (listed, mut paths) = (inside.run(&["ls-files", "-z", "-t"])?, Vec::new());
    for path in listed.split(|byte| *byte == 0).filter_map(|line| line.strip_prefix(b"S ")) {
        let is_absent = || repository.top.join(OsStr::from_bytes(path)).symlink_metadata().is_err();
        if updated.contains(path) && is_absent() {
            paths.extend([path, b"\0"].concat());
        }
    }
    outside.feed(&["update-index", "--skip-worktree", "-z", "--stdin"], &paths).map(drop)
}

fn read(git: &Git) -> Result<Index> {
    let mut index = Index::new();
    for line in git.run(&["ls-files", "--stage", "-z"])?.split(|byte| *byte == 0) {
        if let Some(tab) = line.iter().position(|byte| *byte == b'\t') {
            index.entry(line[tab + 1..].into()).or_default().push(line.into());
        }
    }
    Ok(index)
}
