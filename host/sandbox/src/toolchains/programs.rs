//! Finds the installations behind the programs on PATH, so that they work inside.

use std::fs;

use std::path::{Path, PathBuf};

use crate::git::is_real_folder;
use crate::launch::lookup::search_path;
use crate::mounts::{Mount, Mounts};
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

/// Shares a virtual environment of the project's, and the Python that it was made with. Without
/// that Python, uv would delete the environment and make another.
pub fn share_virtual_environment(mounts: &mut Mounts, folder: &Path) {
    if !is_real_folder(folder) || !folder.join("pyvenv.cfg").is_file() {
        return;
    }
    mounts.share_found(folder);
    // An earlier run may have pointed the link anywhere, so it must lead to a real Python.
    let mut link = folder.join("bin/python");
    let Some(python) = link.canonicalize().ok().filter(|it| is_python(it)) else { return };
    share_program(mounts, &python);
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&link) else { return };
        link = without_dots(&link.with_file_name("").join(target));
        if !mounts.is_bound(&link) && link != python {
            mounts.set(&link, Mount::Link(python.clone()));
        }
    }
}

fn is_python(program: &Path) -> bool {
    let libraries = fs::read_dir(program.with_file_name("../lib")).into_iter().flatten();
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    (name.starts_with("python") || name.starts_with("pypy"))
        && libraries.flatten().any(|library| library.path().join("os.py").is_file())
}

/// Returns the folder above a folder of programs if that is a toolchain, and otherwise the folder
/// itself. `~/.cargo` and `~/.local` do not count as toolchains, since they hold credentials.
fn installation_of(folder: &Path) -> &Path {
    let Some(parent) = folder.parent() else { return folder };
    let holds_programs = ["bin", "sbin", "shims", "condabin"].iter().any(|it| folder.ends_with(it));
    let is_toolchain = || MARKS.split_whitespace().any(|mark| parent.join(mark).exists());
    if holds_programs && !parent.ends_with(".local") && is_toolchain() { parent } else { folder }
}

/// These marks lie at the top of a venv, conda, Python, Node, Go, Java, Rust, Homebrew, a
/// version manager such as pyenv, rbenv or asdf, Maven, Gradle and CMake.
const MARKS: &str = "pyvenv.cfg conda-meta lib/pkgconfig/python3.pc lib/node_modules pkg/tool \
    lib/jvm.cfg lib/rustlib Cellar shims bin/m2.conf lib/plugins bin/ctest";

const NAMED_PLACES: &str = "JAVA_HOME GOROOT SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";

const MOST_LINKS: usize = 16;
