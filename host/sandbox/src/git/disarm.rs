//! What a run has newly made must not tell the user's git what to run, or where to look.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::locate::is_real_folder;
use super::settings::harmless_part_of;
use crate::News;
use hermes_git::{changed_at, named};
use hermes_util::tree::remove_tree;

/// Moves aside hooks or settings that the repository's config names, and that were not there
/// before.
pub fn set_aside(path: &Path, dir: &Path, tell: &dyn Fn(News)) {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    let Some((folder, name)) = folder.zip(path.file_name()) else { return };
    let path = folder.join(name);
    if !path.starts_with(dir) || path.symlink_metadata().is_err() {
        return;
    }
    let (place, aside) = (path.display(), path.with_added_extension(ASIDE));
    tell(match remove_tree(&aside).and_then(|()| fs::rename(&path, &aside)) {
        Ok(()) => News::Note(format!(
            "The run made {place}, which git would obey. It is now {}.",
            aside.display()
        )),
        Err(error) => News::Stranded(format!(
            "The run made {place}, and it cannot be moved: {error}. Run no git there."
        )),
    });
}

/// Leaves each of these repositories only its history.
pub fn disarm_all<'a>(folders: impl Iterator<Item = &'a PathBuf>, tell: &dyn Fn(News)) {
    let mut stripped = Vec::new();
    for entry in folders.map(|folder| folder.join(".git")) {
        match strip(&entry) {
            Ok(()) => stripped.push(entry),
            // On this disk, a name such as `.GIT` means nothing to git.
            Err(_) if entry.symlink_metadata().is_err() => {}
            Err(error) => tell(News::Stranded(format!(
                "The run made {}, and it cannot be cleaned: {error}. Run no git there.",
                entry.display()
            ))),
        }
    }
    if !stripped.is_empty() {
        tell(News::Note(format!(
            "The run made or changed {}. Only its history is kept, with no hooks or settings.",
            named(&stripped)
        )));
    }
}

/// Says whether a git folder has, since that time, got a link or something that git would obey.
pub fn has_new_orders(git_dir: &Path, since: SystemTime) -> bool {
    let mut due = vec![(git_dir.to_owned(), false)];
    while let Some((folder, is_obeyed)) = due.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { return true };
            let is_obeyed = is_obeyed || OBEYED.iter().any(|name| entry.file_name() == *name);
            if (is_obeyed || found.is_symlink()) && changed_at(&found) >= since {
                return true;
            }
            if found.is_dir() {
                due.push((entry.path(), is_obeyed));
            }
        }
    }
    false
}

/// Moves all but the history to a folder that git does not know, in case it was the user's after all.
fn strip(entry: &Path) -> io::Result<()> {
    if !is_real_folder(entry) {
        return fs::remove_file(entry);
    }
    remove_links(entry)?;
    let items = fs::read_dir(entry)?.collect::<io::Result<Vec<_>>>()?;
    let aside = tempfile::Builder::new().prefix(&format!("{ASIDE}-")).tempdir_in(entry)?.keep();
    for name in items.iter().map(fs::DirEntry::file_name) {
        if !HISTORY.iter().any(|kept| name == *kept) {
            fs::rename(entry.join(&name), aside.join(&name))?;
        }
    }
    remove_tree(&entry.join("objects/info"))?;
    fs::write(entry.join("config"), harmless_part_of(&aside.join("config")))
}

/// Git would write through a link, to wherever it points.
fn remove_links(folder: &Path) -> io::Result<()> {
    for item in fs::read_dir(folder)? {
        let item = item?;
        let kind = item.file_type()?;
        if kind.is_dir() {
            remove_links(&item.path())?;
        } else if !kind.is_file() {
            fs::remove_file(item.path())?;
        }
    }
    Ok(())
}

const HISTORY: [&str; 9] =
    ["HEAD", "index", "objects", "refs", "reftable", "packed-refs", "logs", "shallow", "lfs"];
const OBEYED: [&str; 8] = [
    "config", "config.worktree", "hooks", "commondir", "gitdir", "alternates", "rebase-merge",
    "sequencer",
];
const ASIDE: &str = "untrusted";
