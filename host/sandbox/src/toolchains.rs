//! Finds the installations behind the programs on PATH, so that they work inside.

use std::fs;

use std::path::{Path, PathBuf};

use super::mounts::{Mount, Mounts};
use crate::launch::lookup::{find_program, search_path};
use hermes_util::files::expand_tilde;
use hermes_util::path::without_dots;

pub fn share_those_on_path(mounts: &mut Mounts) {
    for folder in search_path() {
        if mounts.is_bound(&folder) || !folder.is_dir() {
            continue;
        }
        mounts.share_found(installation_of(&folder));
        mounts.share_found(&folder);
        // Installers such as pipx, uv and npm put only a link on PATH.
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink())) {
            share_program(mounts, &entry.path());
        }
    }
    for (program, variable, usual) in MANAGERS {
        if find_program(program.as_ref()).is_some() {
            let chosen = std::env::var_os(variable).map(PathBuf::from);
            mounts.share_found(&chosen.unwrap_or_else(|| expand_tilde(usual.as_ref())));
        }
    }
    for variable in NAMED_PLACES.split_whitespace() {
        if let Some(path) =
            std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute())
        {
            mounts.share_found(&path);
        }
    }
}

/// Shares a program, each link on the way to it, and the installation that it belongs to.
pub fn share_program(mounts: &mut Mounts, program: &Path) {
    let mut path = program.to_owned();
    for _ in 0..MOST_LINKS {
        let Some(folder) = path.parent().filter(|_| !mounts.is_untrusted(&path)) else { return };
        let packages = path.ancestors().filter(|it| it.ends_with("node_modules")).last();
        let installation = installation_of(folder);
        if let Some(whole) = packages.or(Some(installation).filter(|it| *it != folder)) {
            let interpreter = whole.join("bin/python");
            let is_new_venv = !mounts.is_bound(whole) && whole.join("pyvenv.cfg").exists();
            mounts.share_found(whole);
            if is_new_venv && mounts.is_bound(whole) {
                share_program(mounts, &interpreter);
            }
        }
        let Ok(target) = fs::read_link(&path) else {
            // A link to a folder is no program.
            if path.is_file() {
                mounts.share_found(&path);
            }
            return;
        };
        let next = without_dots(&folder.join(target));
        if !mounts.is_bound(&path) {
            mounts.set(&path, Mount::Link(next.clone()));
        }
        path = next;
    }
}

/// Returns the folder above a folder of programs if that is a toolchain, and otherwise the folder
/// itself. `~/.cargo` and `~/.local` do not count as toolchains, since they hold credentials.
fn installation_of(folder: &Path) -> &Path {
    let Some(parent) = folder.parent() else { return folder };
    let holds_programs = ["bin", "sbin", "shims", "condabin"].iter().any(|it| folder.ends_with(it));
    let is_toolchain = || MARKS.split_whitespace().any(|mark| parent.join(mark).exists());
    if holds_programs && !parent.ends_with(".local") && is_toolchain() { parent } else { folder }
}

/// These marks lie at the top of a venv, conda, Python, Node, Go, Java, Rust, Homebrew, and a
/// version manager such as pyenv, rbenv or asdf.
const MARKS: &str = "pyvenv.cfg conda-meta lib/pkgconfig/python3.pc lib/node_modules pkg/tool \
    lib/jvm.cfg lib/rustlib Cellar shims";

/// These programs keep their toolchains elsewhere. Each comes with the variable that says where,
/// and the default place.
const MANAGERS: [(&str, &str, &str); 2] = [
    ("rustup", "RUSTUP_HOME", "~/.rustup"),
    ("uv", "UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python"),
];

const NAMED_PLACES: &str = "JAVA_HOME GOROOT SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";

const MOST_LINKS: usize = 16;
