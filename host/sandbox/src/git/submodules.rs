//! Keeps the history of a submodule that a run has cloned. Git puts it in the stand-in, which ends
//! with the sandbox.

use std::path::Path;
use std::{fs, io};

use super::locate::{is_real_folder, path_named_in};
use super::stand_in::StandIn;
use hermes_util::path::without_dots;
use hermes_util::tree::copy_tree;

/// If a folder's `.git` file points into a stand-in, puts that git data in the file's place. The run
/// has written the data, so the folder must be disarmed next.
pub fn take_history_in(folder: &Path, stand_ins: &[StandIn]) -> io::Result<()> {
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

const MODULES: &str = "modules";
