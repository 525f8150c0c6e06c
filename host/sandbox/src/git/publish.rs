//! Carries commits, the index and stashes from a stand-in to its repository.
//!
//! The host's git never opens the stand-in. Git in an empty sandbox turns it into names, ids and a
//! pack, and the repository's git checks those as it would a stranger's push.

use std::collections::BTreeSet;
use std::fs;
use std::io::Seek;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::run::{Refs, git_inside, git_outside, is_id, records};
use super::stand_in::StandIn;
use super::unfinished::Unfinished;
use super::{index, lfs, refs};
use crate::News;
use crate::layout::GIT;
use crate::mounts::{Mount, Mounts};
use hermes_git::{Git, named, signs_commits};
use hermes_util::text::one_line;
use hermes_util::tree::remove_tree;

pub fn publish(stand_in: &StandIn, tell: &dyn Fn(News)) -> Result<()> {
    let (inside, outside) = (reader_of(stand_in)?, git_outside(&stand_in.repository));
    let (mut now, unfinished) = (Refs::read(&inside)?, Unfinished::read(&stand_in.path));
    let stashes = stashes(&inside, &now)?;
    let awaited = commits_among(&inside, &unfinished.ids())?;
    let tips = refs::moved(stand_in, &now).into_values().chain(now.head_commit());
    let tips = tips.chain(stashes.iter().map(|(id, _)| id)).chain(&awaited);
    copy_objects(&inside, &outside, tips, &stand_in.base)?;
    lfs::carry_over(&stand_in.path, &stand_in.repository.common_dir)?;

    for (id, message) in stashes.iter().rev() {
        outside.run(&["stash", "store", &format!("--message={message}"), id])?;
    }
    let before = Refs::read(&outside)?;
    if signs_commits(&outside) {
        match refs::signed(stand_in, &outside, &before, &now) {
            Ok(signed) => now = signed,
            Err(why) => tell(News::Note(format!("The run's commits are not signed: {why}."))),
        }
    }
    let accepted = refs::move_refs(stand_in, &outside, &before, &now, tell)?;
    if before.head != stand_in.base.head || before.head_commit() != stand_in.base.head_commit() {
        let note = "The repository's HEAD moved while the sandbox ran, so its HEAD and index stay as they are.";
        tell(News::Note(note.into()));
        return Ok(());
    }
    refs::move_head(stand_in, &outside, &now, &accepted)?;
    index::carry_over(stand_in, &inside, &outside, tell)?;
    carry_unfinished(stand_in, &unfinished, &accepted, tell)?;
    name_stale_files(stand_in, &outside, tell)
}

/// Returns a git that sees only the stand-in, with the settings that the host has given it.
fn reader_of(stand_in: &StandIn) -> Result<Git> {
    // With a `commondir` file, too, git would read a config of the run's making.
    remove_tree(&stand_in.path.join("commondir"))?;
    if let Some(text) = &stand_in.config {
        remove_tree(&stand_in.path.join("config"))?;
        fs::write(stand_in.path.join("config"), text)?;
    }
    let (mut mounts, place) = (Mounts::system(64), format!("{GIT}/stand-in"));
    mounts.set(&place, Mount::Writable(stand_in.path.clone()));
    stand_in.lend_objects(&mut mounts);
    git_inside(mounts, &place)
}

/// Returns each stash's id and message, newest first. A stash may hold the user's uncommitted work.
fn stashes(inside: &Git, now: &Refs) -> Result<Vec<(String, String)>> {
    if !now.all.contains_key("refs/stash") {
        return Ok(Vec::new());
    }
    let listed = inside.text(&["log", "--walk-reflogs", "--format=%H %gs", "refs/stash", "--"])?;
    let entries =
        listed.lines().filter_map(|line| line.split_once(' ')).filter(|(id, _)| is_id(id));
    Ok(entries.map(|(id, message)| (id.into(), one_line(message, 200))).collect())
}

fn commits_among(inside: &Git, ids: &[u8]) -> Result<Vec<String>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let listed = inside.feed(&["cat-file", "--batch-check=%(objectname) %(objecttype)"], ids)?;
    let listed = String::from_utf8_lossy(&listed);
    let commits = listed.lines().filter_map(|line| line.strip_suffix(" commit"));
    Ok(commits.filter(|id| is_id(id)).map(String::from).collect())
}

fn copy_objects<'a>(
    inside: &Git,
    outside: &Git,
    tips: impl Iterator<Item = &'a String>,
    base: &Refs,
) -> Result<()> {
    let known = base.head_commit().map(|id| format!("^{id}\n"));
    let wanted: String = tips.map(|id| format!("{id}\n")).chain(known).collect();
    let is_partial = outside.run(&["config", "--get-regexp", r"^remote\..*\.promisor$"]).is_ok();
    let mut export =
        vec!["pack-objects", "--quiet", "--revs", "--local", "--indexed-objects", "--stdout"];
    export.extend(is_partial.then_some("--missing=allow-any"));
    let mut pack = tempfile::tempfile()?;
    inside.call(&export).feeding(wanted.as_bytes()).writing_to(pack.try_clone()?).wait()?;
    pack.rewind()?;
    if !is_partial {
        outside.call(&["unpack-objects", "-q", "--strict"]).reading_from(pack).wait()?;
        return Ok(());
    }
    // In a partial clone, a tree may name what only the remote has.
    outside.call(&["index-pack", "--stdin", "--fsck-objects"]).reading_from(pack).wait()?;
    let walk = ["rev-list", "--quiet", "--objects", "--missing=allow-promisor", "--stdin"];
    outside.feed(&walk, wanted.as_bytes()).map(drop)
}

fn carry_unfinished(
    stand_in: &StandIn,
    runs: &Unfinished,
    accepted: &BTreeSet<String>,
    tell: &dyn Fn(News),
) -> Result<()> {
    let git_dir = &stand_in.repository.git_dir;
    let users = Unfinished::read(git_dir).digest();
    let first = stand_in.first_unfinished.as_ref().unwrap_or(&users);
    if runs.digest() == *first {
        return Ok(());
    }
    let is_anothers = |name: String| !accepted.contains(&name) && stand_in.own_branch != Some(name);
    let obstacle = if users != *first {
        "you have begun or ended one meanwhile"
    } else if runs.would_run_programs() || runs.rebased_branch().is_some_and(is_anothers) {
        "to go on with it would run a command or move another branch"
    } else {
        return Ok(runs.write(git_dir)?);
    };
    tell(News::Stranded(format!(
        "Git does not know of the merge or rebase that the run has left half done, because {obstacle}."
    )));
    Ok(())
}

/// Git inside goes on to another commit even if it cannot write a read-only file.
fn name_stale_files(stand_in: &StandIn, outside: &Git, tell: &dyn Fn(News)) -> Result<()> {
    let top = &stand_in.repository.top;
    let guarded: Vec<_> =
        stand_in.read_only.iter().filter_map(|path| path.strip_prefix(top).ok()).collect();
    let Some(start) = stand_in.base.head_commit().filter(|_| !guarded.is_empty()) else {
        return Ok(());
    };
    let compare = ["diff-index", "--cached", "-z", "--name-only", start, "--"].map(Path::new);
    let git = outside.clone().with("GIT_LITERAL_PATHSPECS", "1");
    let changed = |git: &Git| -> Result<BTreeSet<PathBuf>> {
        let listed = git.run(&[&compare[..], &guarded].concat())?;
        Ok(records(&listed).filter(|name| !name.is_empty()).map(PathBuf::from).collect())
    };
    let first = match &stand_in.first_index {
        Some(file) => changed(&git.clone().with("GIT_INDEX_FILE", file))?,
        None => BTreeSet::new(),
    };
    let stale: Vec<_> = changed(&git)?.difference(&first).cloned().collect();
    if !stale.is_empty() {
        tell(News::Stranded(format!(
            "Git now has another version of {}. The files tell git what to run, so the sandbox has \
             left them as they were. Read `git diff -R`, then take them with `git restore`.",
            named(&stale)
        )));
    }
    Ok(())
}
