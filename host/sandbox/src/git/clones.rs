//! Keeps the history of a repository that a run has cloned. Git may have put it in a stand-in, or
//! borrowed it from one, and a stand-in ends with the sandbox.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Result;

use super::disarm::disarm_all;
use super::locate::{is_real_folder, path_named_in};
use super::run::git_inside;
use super::stand_in::StandIn;
use crate::News;
use crate::layout::GIT;
use crate::mounts::{Mount, Mounts};
use hermes_util::path::without_dots;
use hermes_util::tree::copy_tree;

/// Disarms the repositories that a run has made, and returns why any of them has lost its history.
pub fn disarm_with_history(
    folders: &[&PathBuf],
    stand_ins: &[StandIn],
    tell: &dyn Fn(News),
) -> Vec<String> {
    let mut failures = Vec::new();
    // The run has written this data too, so it must be in place before the disarming.
    for folder in folders {
        if let Err(why) = take_history_in(folder, stand_ins) {
            failures.push(format!("{}: {why}", folder.display()));
        }
    }
    // Disarming takes away the file that names the lenders, and only after it may git run here.
    let borrowers: Vec<_> = folders.iter().filter(|it| borrows_objects(it)).collect();
    disarm_all(folders.iter().copied(), tell);
    for folder in borrowers {
        if let Err(why) = copy_borrowed_objects(folder, stand_ins) {
            failures.push(format!("{}: {why:#}", folder.display()));
        }
    }
    failures
}

/// If a folder's `.git` file points into a stand-in, puts that git data in the file's place.
fn take_history_in(folder: &Path, stand_ins: &[StandIn]) -> io::Result<()> {
    let entry = folder.join(".git");
    let Some(named) = path_named_in(&entry, "gitdir: ").map(|it| without_dots(&it)) else {
        return Ok(());
    };
    for (number, stand_in) in stand_ins.iter().enumerate() {
        let Ok(name) = named.strip_prefix(stand_in.place(number).join(MODULES)) else { continue };
        let history = stand_in.path.canonicalize()?.join(MODULES).join(name);
        if is_real_folder(&history) {
            fs::remove_file(&entry)?;
            return copy_tree(&history, &entry);
        }
    }
    Ok(())
}

/// Says whether a folder's repository borrows objects, as any local clone of a stand-in does.
fn borrows_objects(folder: &Path) -> bool {
    folder.join(".git/objects/info/alternates").exists()
}

/// Gives a disarmed repository its own copy of the objects that it has borrowed from the stand-ins.
fn copy_borrowed_objects(folder: &Path, stand_ins: &[StandIn]) -> Result<()> {
    let entry = folder.join(".git");
    if !is_real_folder(&entry) {
        return Ok(());
    }
    let (mut mounts, place) = (Mounts::system(64), format!("{GIT}/clone"));
    mounts.set(&place, Mount::Writable(entry));
    let mut lenders = Vec::new();
    for (number, stand_in) in stand_ins.iter().enumerate() {
        let lender = format!("{GIT}/{number}");
        mounts.set(&lender, Mount::ReadOnly(stand_in.path.clone()));
        stand_in.lend_objects(&mut mounts);
        lenders.push(format!("{lender}/objects"));
    }
    let git =
        git_inside(mounts, &place)?.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", lenders.join(":"));
    git.run(&["repack", "-a", "-q"]).map(drop)
}

const MODULES: &str = "modules";
