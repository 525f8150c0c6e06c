//! Carries commits, the index and stashes from a stand-in to its repository.
//!
//! The host reads no file of the stand-in. Git in an empty sandbox turns it into names, ids and a
//! pack, and the repository's git checks those as it would a stranger's push.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Seek;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;

use super::run::{Head, Refs, git_inside, git_outside, is_id};
use super::stand_in::StandIn;
use crate::layout::GIT;
use crate::mounts::{Mount, Mounts};
use crate::probe::Programs;
use hermes_git::Git;
use hermes_util::text::one_line;
use hermes_util::tree::remove_tree;

/// Adds to `nested` each folder that the new index calls a repository of its own.
pub fn publish(
    stand_in: &StandIn,
    programs: &Programs,
    nested: &mut Vec<PathBuf>,
    tell: &dyn Fn(String),
) -> Result<()> {
    // With a `commondir` file, git would read a config of the run's making.
    remove_tree(&stand_in.path.join("commondir"))?;
    let mut mounts = Mounts::system(&programs.helper, 64);
    let place = format!("{GIT}/stand-in");
    mounts.set(&place, Mount::Writable(stand_in.path.clone()));
    mounts.set(
        &stand_in.objects_place,
        Mount::ReadOnly(stand_in.repository.common_dir.join("objects")),
    );
    let (inside, outside) =
        (git_inside(programs, mounts, &place), git_outside(&stand_in.repository));

    let (now, staged) = (Refs::read(&inside)?, inside.run(&LIST_INDEX)?);
    let staged = by_path(&staged);
    for (path, entries) in &staged {
        if entries.iter().any(|entry| entry.starts_with(b"160000 ")) {
            nested.push(stand_in.repository.top.join(OsStr::from_bytes(path)));
        }
    }
    let stashes = stashes(&inside, &now)?;
    let is_moved = |(name, id): &(&String, &String)| {
        short_name(name).is_some() && stand_in.base.all.get(*name) != Some(id)
    };
    let moved: BTreeMap<&String, &String> = now.all.iter().filter(is_moved).collect();
    let tips =
        moved.values().copied().chain(now.head_commit()).chain(stashes.iter().map(|(id, _)| id));
    copy_objects(&inside, &outside, tips, &stand_in.base)?;

    for (id, message) in stashes.iter().rev() {
        outside.run(&["stash", "store", &format!("--message={message}"), id])?;
    }
    let before = Refs::read(&outside)?;
    let is_undisturbed =
        before.head == stand_in.base.head && before.head_commit() == stand_in.base.head_commit();
    let accepted = move_refs(stand_in, &outside, &before, &moved, tell);
    if !is_undisturbed {
        tell("The repository's HEAD moved while the sandbox ran, so its HEAD and index stay as they are.".into());
        return Ok(());
    }
    move_head(stand_in, &outside, &now, &accepted)?;
    update_index(&outside, &staged)?;
    for name in &stand_in.unfinished {
        if stand_in.path.join(name).symlink_metadata().is_err() {
            remove_tree(&stand_in.repository.git_dir.join(name))?;
        }
    }
    Ok(())
}

/// Returns each stash's id and message, newest first. A stash may hold the user's uncommitted work.
fn stashes(inside: &Git, now: &Refs) -> Result<Vec<(String, String)>> {
    if !now.all.contains_key("refs/stash") {
        return Ok(Vec::new());
    }
    let listed = inside.text(&["log", "--walk-reflogs", "--format=%H %gs", "refs/stash", "--"])?;
    let entries =
        listed.lines().filter_map(|line| line.split_once(' ')).filter(|(id, _)| is_id(id));
    Ok(entries.take(MOST_REFS).map(|(id, message)| (id.into(), one_line(message, 200))).collect())
}

fn copy_objects<'a>(
    inside: &Git,
    outside: &Git,
    tips: impl Iterator<Item = &'a String>,
    base: &Refs,
) -> Result<()> {
    let known = base.head_commit().map(|id| format!("^{id}\n"));
    let wanted: String = tips.map(|id| format!("{id}\n")).chain(known).collect();
    let mut pack = tempfile::tempfile()?;
    let export = ["pack-objects", "--quiet", "--revs", "--local", "--indexed-objects", "--stdout"];
    inside.call(&export).feeding(wanted.as_bytes()).writing_to(pack.try_clone()?).wait()?;
    pack.rewind()?;
    outside.call(&["unpack-objects", "-q", "--strict"]).reading_from(pack).wait()?;
    Ok(())
}

/// Moves the run's own branch, makes new branches and tags, and returns their names.
fn move_refs<'a>(
    stand_in: &StandIn,
    outside: &Git,
    before: &Refs,
    moved: &BTreeMap<&'a String, &String>,
    tell: &dyn Fn(String),
) -> BTreeSet<&'a String> {
    let is_own = |name: &String| stand_in.own_branch.as_ref() == Some(name);
    let (own, others): (Vec<_>, Vec<_>) = moved.iter().partition(|(name, _)| is_own(name));
    let mut accepted = BTreeSet::new();
    for (&name, &id) in own.into_iter().chain(others).take(MOST_REFS) {
        let old = stand_in.base.all.get(name).map_or("", String::as_str);
        let result = match is_own(name) || is_free(name, before) {
            true => outside
                .run(&["update-ref", "-m", REASON, name, id, old])
                .map_err(|error| error.to_string()),
            false => Err("a sandbox can move only the branch that it started on".into()),
        };
        match result {
            Ok(_) => drop(accepted.insert(name)),
            Err(why) => tell(format!(
                "{} stays as it was: {why}. To keep what the run made of it: git branch NAME {id}",
                one_line(name, 100)
            )),
        }
    }
    accepted
}

/// HEAD never comes to name another existing branch, or the next run could move that one.
fn move_head(
    stand_in: &StandIn,
    outside: &Git,
    now: &Refs,
    accepted: &BTreeSet<&String>,
) -> Result<()> {
    let is_as_outside = |name: &String| {
        let is_untouched = now.all.get(name) == stand_in.base.all.get(name);
        accepted.contains(name) || (stand_in.own_branch.as_ref() == Some(name) && is_untouched)
    };
    match (&now.head, now.head_commit()) {
        (head, _) if *head == stand_in.base.head => {}
        (Head::Branch(name), _) if name.starts_with("refs/heads/") && is_as_outside(name) => {
            outside.run(&["symbolic-ref", "-m", REASON, "HEAD", name])?;
        }
        (_, Some(id)) if is_id(id) => {
            outside.run(&["update-ref", "-m", REASON, "--no-deref", "HEAD", id])?;
        }
        _ => {}
    }
    Ok(())
}

/// Updates the index entry by entry, so that no flag or file time comes along that would hide a
/// change from `git status`.
fn update_index(outside: &Git, staged: &BTreeMap<&[u8], Vec<&[u8]>>) -> Result<()> {
    let current = outside.run(&LIST_INDEX)?;
    let current = by_path(&current);
    let mut orders = Vec::new();
    for (path, entries) in
        current.iter().filter(|(path, entries)| staged.get(*path) != Some(entries))
    {
        // Mode 0 removes the path, whatever the id.
        let id = entries[0].split(|byte| *byte == b' ').nth(1).unwrap_or_default();
        orders.extend([b"0 ", id, b"\t", path, b"\0"].concat());
    }
    for (_, entries) in staged.iter().filter(|(path, entries)| current.get(*path) != Some(entries))
    {
        for entry in entries {
            orders.extend([entry, &b"\0"[..]].concat());
        }
    }
    if !orders.is_empty() {
        outside.feed(&["update-index", "-z", "--index-info"], &orders)?;
    }
    Ok(())
}

/// Groups the lines of an index by path. A path in conflict has several.
fn by_path(listed: &[u8]) -> BTreeMap<&[u8], Vec<&[u8]>> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for entry in listed.split(|byte| *byte == 0) {
        if let Some(tab) = entry.iter().position(|byte| *byte == b'\t') {
            entries.entry(&entry[tab + 1..]).or_default().push(entry);
        }
    }
    entries
}

fn short_name(name: &str) -> Option<&str> {
    name.strip_prefix("refs/heads/").or_else(|| name.strip_prefix("refs/tags/"))
}

/// Says whether a new ref leaves every name with its meaning. A tag `main` would hide the branch.
fn is_free(name: &str, refs: &Refs) -> bool {
    let Some(short) = short_name(name) else { return false };
    let is_taken = ["", "refs/", "refs/heads/", "refs/tags/", "refs/remotes/"]
        .iter()
        .any(|start| refs.all.contains_key(&format!("{start}{short}")));
    !is_taken && !short.ends_with("HEAD")
}

const LIST_INDEX: [&str; 3] = ["ls-files", "--stage", "-z"];
const REASON: &str = "from the sandbox";
const MOST_REFS: usize = 100;
