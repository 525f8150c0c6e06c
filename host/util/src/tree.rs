//! Copies and removes folders that somebody else has filled. No link is followed.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::files::make_private_dir;

/// Copies plain files, with their times, and the folders that they are in.
pub fn copy_tree(source: &Path, target: &Path) -> io::Result<()> {
    let found = source.symlink_metadata()?;
    if found.is_dir() {
        make_private_dir(target)?;
        for entry in fs::read_dir(source)? {
            let name = entry?.file_name();
            copy_tree(&source.join(&name), &target.join(&name))?;
        }
    } else if found.is_file() {
        fs::copy(source, target)?;
        File::open(target)?.set_modified(found.modified()?)?;
    }
    Ok(())
}

/// Removes whatever lies at a path, if anything does, even where a folder has been made read-only.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(found) if !found.is_dir() => fs::remove_file(path),
        Ok(_) => fs::remove_dir_all(path).or_else(|_| {
            open_up(path)?;
            fs::remove_dir_all(path)
        }),
    }
}

/// Removes a folder so that a kill never leaves half of it in its place. What a kill leaves has the
/// extension `TRASH`, and goes when this function is called again.
pub fn remove_whole(path: &Path) -> io::Result<()> {
    let trash = path.with_extension(TRASH);
    remove_tree(&trash)?;
    match fs::rename(path, &trash) {
        Ok(()) => remove_tree(&trash),
        // The folder is gone already, or the disk has no room even for a name.
        Err(_) => remove_tree(path),
    }
}

/// Finishes what kills have left of [`remove_whole`] in a folder.
pub fn empty_trash(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.path().extension().is_some_and(|it| it == TRASH) {
            remove_tree(&entry.path())?;
        }
    }
    Ok(())
}

fn open_up(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

const TRASH: &str = "hermes-trash";
