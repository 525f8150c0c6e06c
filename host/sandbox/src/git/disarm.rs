//! What a run has newly made must not tell the user's git what to run, or where to look.

use std::path::Path;
use std::{fs, io};

use super::locate::is_real_folder;
use hermes_util::tree::remove_tree;

/// Moves aside hooks or settings that the repository's config names, and that were not there
/// before.
pub fn set_aside(path: &Path, dir: &Path, tell: &dyn Fn(String)) {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    let Some((folder, name)) = folder.zip(path.file_name()) else { return };
    let path = folder.join(name);
    if !path.starts_with(dir) || path.symlink_metadata().is_err() {
        return;
    }
    let (place, aside) = (path.display(), path.with_added_extension("untrusted"));
    tell(match remove_tree(&aside).and_then(|()| fs::rename(&path, &aside)) {
        Ok(()) => {
            format!("The run made {place}, which git would obey. It is now {}.", aside.display())
        }
        Err(error) => {
            format!("The run made {place}, and it cannot be moved: {error}. Run no git there.")
        }
    });
}

/// A repository that the run made keeps only its history.
pub fn disarm(folder: &Path, tell: &dyn Fn(String)) {
    let entry = folder.join(".git");
    if !is_real_folder(folder) || entry.symlink_metadata().is_err() {
        return;
    }
    let place = entry.display();
    tell(match strip(&entry) {
        Ok(()) => {
            format!("The run made {place}. Only its history is kept, with no hooks or settings.")
        }
        Err(error) => {
            format!("The run made {place}, and it cannot be cleaned: {error}. Run no git there.")
        }
    });
}

fn strip(entry: &Path) -> io::Result<()> {
    if !is_real_folder(entry) {
        return fs::remove_file(entry);
    }
    for item in fs::read_dir(entry)? {
        let item = item?;
        if !HISTORY.iter().any(|name| item.file_name() == *name) {
            remove_tree(&item.path())?;
        }
    }
    remove_links(entry)?;
    remove_tree(&entry.join("objects/info"))?;
    fs::write(entry.join("config"), "[core]\n\trepositoryformatversion = 0\n\tbare = false\n")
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

const HISTORY: [&str; 7] = ["HEAD", "index", "objects", "refs", "packed-refs", "logs", "shallow"];
