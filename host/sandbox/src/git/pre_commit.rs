//! Lends the sandbox the hooks that the user's pre-commit has downloaded and installed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::locate::is_real_folder;
use crate::layout::GIT;
use crate::mounts::{Mount, Mounts};
use crate::scratch::Scratch;
use crate::toolchains::share_virtual_environment;
use hermes_util::files::{expand_tilde, make_private_dir};
use hermes_util::plain_text::read_text;

/// Returns the variable by which pre-commit finds them, if the project uses any.
pub fn lend_hook_environments(
    top: &Path,
    scratch: &Scratch,
    mounts: &mut Mounts,
) -> io::Result<Option<(String, String)>> {
    let (store, settings) = (users_store(), top.join(".pre-commit-config.yaml"));
    if !settings.is_file() || !store.join(INDEX).is_file() || mounts.is_untrusted(&store) {
        return Ok(None);
    }
    let settings = read_text(&settings, LONGEST_SETTINGS).unwrap_or_default();
    // The store also holds other projects' hooks, and patches with the user's unstaged work.
    for clone in fs::read_dir(&store)?.flatten().map(|it| it.path()).filter(|it| is_real_folder(it))
    {
        let config = fs::read_to_string(clone.join(".git/config")).unwrap_or_default();
        let url = config.lines().find_map(|line| line.trim().strip_prefix("url = "));
        if url.is_none_or(|url| settings.contains(url)) {
            mounts.share_found(&clone);
            for folder in fs::read_dir(&clone)?.flatten() {
                share_virtual_environment(mounts, &folder.path());
            }
        }
    }
    let (own, place) = (scratch.path.join("pre-commit"), format!("{GIT}/pre-commit"));
    make_private_dir(&own)?;
    fs::copy(store.join(INDEX), own.join(INDEX))?;
    mounts.set(&place, Mount::Writable(own));
    Ok(Some(("PRE_COMMIT_HOME".into(), place)))
}

fn users_store() -> PathBuf {
    let named = |variable: &str| std::env::var_os(variable).map(PathBuf::from);
    let caches = named("XDG_CACHE_HOME").unwrap_or_else(|| expand_tilde("~/.cache".as_ref()));
    let store = named("PRE_COMMIT_HOME").unwrap_or(caches.join("pre-commit"));
    store.canonicalize().unwrap_or(store)
}

/// This file gives the absolute path of each clone.
const INDEX: &str = "db.db";
const LONGEST_SETTINGS: usize = 1 << 20;
