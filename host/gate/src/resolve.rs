//! This module works out where a path really leads.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use hermes_util::path::without_dots;

/// Some programs resolve `..` before they follow links and some after, so a path has two meanings.
pub fn meanings(cwd: &Path, written: &Path) -> Vec<PathBuf> {
    let path = cwd.join(written);
    let steps_up = path.components().any(|part| part == Component::ParentDir);
    let mut both = vec![real(&path)];
    both.extend(steps_up.then(|| real(&without_dots(&path))));
    both.dedup();
    both
}

/// Follows every link in an absolute path, even where the end of it does not exist yet.
pub fn real(path: &Path) -> PathBuf {
    let parts = |path: &Path| path.iter().map(OsString::from).collect::<VecDeque<_>>();
    let (mut resolved, mut rest, mut links) = (PathBuf::from("/"), parts(path), 0);
    while let Some(part) = rest.pop_front() {
        if part == ".." {
            resolved.pop();
        } else if part != "." {
            resolved.push(part);
            if let Ok(target) = resolved.read_link() {
                links += 1;
                if links > MOST_LINKS {
                    return "/".into();
                }
                resolved.pop();
                rest = parts(&target).into_iter().chain(rest).collect();
            }
        }
    }
    resolved
}

/// Returns the entry that a path names. A link at the path's end is not followed, just as when it
/// is removed.
pub fn entry(path: &Path) -> PathBuf {
    let text = path.as_os_str().as_encoded_bytes();
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if !text.ends_with(b"/") => real(folder).join(name),
        _ => real(path),
    }
}

/// Returns the folder below which a glob matches, or the root if its wildcards could lead anywhere.
pub fn glob_root(glob: &str) -> String {
    let Some(wildcard) = glob.find(['*', '?', '[', '{', '\\']) else { return glob.into() };
    let (fixed, wild) = glob.split_at(glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let wild = wild.replace('\\', "");
    let opening =
        wild.strip_prefix('{').filter(|_| fixed.is_empty()).and_then(|rest| rest.split('}').next());
    let mut openings = opening.into_iter().flat_map(|group| group.split([',', '{']));
    let restarts =
        wild.starts_with('/') || openings.any(|it| it.is_empty() || it.starts_with(['/', '~']));
    if restarts || wild.split(['/', '{', ',', '}']).any(|part| part == "..") {
        return "/".into();
    }
    fixed.into()
}

const MOST_LINKS: u32 = 40;
pub const LONGEST_PATH: usize = 4096;
