//! This module judges harm that no snapshot of the task's folder could undo: the loss of what was
//! there before the run, and lies outside that folder or could not be recorded.

use std::fs::Metadata;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Verdict;
use super::budget::Budget;
use super::changes::Change;
use super::paths::{Places, is_cache_name};
use super::resolve::{entry, real};
use super::shell::UNKNOWN;
use super::wildcards;
use hermes_util::path::without_dots;
use hermes_util::text::one_line;

pub struct Lasting {
    dir: PathBuf,
    started: SystemTime,
    caches: Vec<PathBuf>,
    temporary: Vec<PathBuf>,
    /// No snapshot holds these files and folders of the task's folder.
    pub irreplaceable: Vec<PathBuf>,
}

impl Lasting {
    /// Takes the moment of this call as the start of the run.
    pub fn new(places: &Places) -> Self {
        let home = places.user_home.iter();
        let caches = home.flat_map(|home| HOME_CACHES.split(' ').map(|name| home.join(name)));
        let caches = caches
            .chain(SYSTEM_CACHES.map(PathBuf::from))
            .chain(std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from));
        let temporary = [std::env::temp_dir()].into_iter().chain(TEMPORARY.map(PathBuf::from));
        Self {
            dir: places.dir.clone(),
            started: SystemTime::now(),
            caches: caches.map(|it| real(&it)).filter(|it| !places.dir.starts_with(it)).collect(),
            temporary: temporary.map(|it| real(&it)).collect(),
            irreplaceable: Vec::new(),
        }
    }

    /// Returns the existing files that a change to a path reaches. The path may hold wildcards.
    pub fn reached(&self, path: &Path, change: Change, budget: &Budget) -> Vec<PathBuf> {
        if change == Change::Touch || is_stream(&without_dots(path)) {
            return Vec::new();
        }
        let fixed: PathBuf = path.iter().take_while(|part| !wildcards::has_any(part)).collect();
        // Below the task's folder, or in a cache, wildcards need not be tried unless they could
        // reach `.git`.
        let is_safe = |fixed: &Path| {
            let overlaps = |it: &PathBuf| it.starts_with(fixed) || fixed.starts_with(it);
            (fixed.starts_with(&self.dir) && !self.unrecorded().any(overlaps))
                || self.is_cache(fixed)
        };
        let steps_up = path.iter().skip(fixed.iter().count()).any(|part| part == "..");
        let names_hidden = path
            .strip_prefix(&self.dir)
            .is_ok_and(|below| below.to_string_lossy().starts_with('.'));
        let is_wild = wildcards::has_any(path.as_os_str());
        if is_wild && !steps_up && !names_hidden && is_safe(&real(&fixed)) {
            return Vec::new();
        }
        // A name that is made up as the command runs, in a temporary folder, is a fresh one.
        let is_made_up = path.to_string_lossy().contains(UNKNOWN);
        if is_made_up && change != Change::Remove && self.temporary.contains(&real(&fixed)) {
            return Vec::new();
        }
        let resolve = if change == Change::Rewrite { real } else { entry };
        let matches = wildcards::expand(path, budget).into_iter();
        matches.take_while(|_| budget.has_time()).map(|path| resolve(&path)).collect()
    }

    /// Judges a change to a real path.
    pub fn judge(&self, path: &Path, change: Change) -> Verdict {
        let history = self.dir.join(".git");
        let is_history =
            [&self.dir, &history, &history.join("objects")].iter().any(|it| *it == path);
        if change == Change::Remove && is_history && self.was_there(&history) {
            return Verdict::confirm("it deletes the repository's history");
        }
        if let Some(lost) = self.unrecorded().find(|it| self.would_lose(it, path, change)) {
            let shown =
                one_line(&lost.strip_prefix(&self.dir).unwrap_or(lost).to_string_lossy(), 200);
            return Verdict::confirm(match lost.ends_with(".git") {
                true => {
                    format!("it deletes or moves the history in {shown}, which no snapshot holds")
                }
                false => format!(
                    "it deletes or overwrites {shown}, or a part of it, which is too large for a snapshot"
                ),
            });
        }
        if !self.is_at_stake(path) {
            return Verdict::AUTO;
        }
        Verdict::confirm(format!(
            "it {} {}, which lies outside the task's folder and was there before the run",
            if change == Change::Remove { "removes" } else { "changes" },
            one_line(&path.to_string_lossy(), 200)
        ))
    }

    /// Returns the irreplaceable paths except the task's own repository, which has rules of its
    /// own.
    fn unrecorded(&self) -> impl Iterator<Item = &PathBuf> {
        let own_history = self.dir.join(".git");
        self.irreplaceable.iter().filter(move |it| **it != own_history)
    }

    fn would_lose(&self, unrecorded: &Path, path: &Path, change: Change) -> bool {
        let removes_all = change == Change::Remove && unrecorded.starts_with(path);
        let reaches = match unrecorded.ends_with(".git") {
            true => {
                removes_all
                    || (change == Change::Remove && path.starts_with(unrecorded.join("objects")))
            }
            false => removes_all || (path.starts_with(unrecorded) && self.was_there(path)),
        };
        reaches && unrecorded.symlink_metadata().is_ok()
    }

    /// Another machine's files cannot be looked at, so only their names speak for them.
    pub fn judge_remote(path: &Path, change: Change) -> Verdict {
        let path = without_dots(path);
        let is_passing = TEMPORARY.iter().chain(&SYSTEM_CACHES).any(|it| path.starts_with(it));
        match change == Change::Touch || is_passing || is_stream(&path) || has_cache_name(&path) {
            true => Verdict::AUTO,
            false => Verdict::confirm("it changes or removes files on another machine"),
        }
    }

    pub fn is_at_stake(&self, path: &Path) -> bool {
        !path.starts_with(&self.dir)
            && self.was_there(path)
            && !self.is_cache(path)
            && !self.is_left_over(path)
    }

    /// Says whether a path is in a cache, or in a temporary file or folder that the run itself
    /// makes.
    pub fn is_scratch(&self, path: &Path) -> bool {
        let is_new = |(root, below): (&Path, &Path)| {
            below.iter().next().is_some_and(|top| !self.was_there(&root.join(top)))
        };
        self.caches.iter().any(|cache| path.starts_with(cache))
            || self.in_temporary(path).is_some_and(is_new)
    }

    fn is_cache(&self, path: &Path) -> bool {
        let shared = path.iter().zip(&self.dir).take_while(|(one, other)| one == other).count();
        self.caches.iter().any(|cache| path.starts_with(cache))
            || has_cache_name(&path.iter().skip(shared).collect::<PathBuf>())
    }

    /// Says whether a path is an earlier temporary file. People also keep projects in temporary
    /// folders, so a repository does not count, and nor does any folder beside the task's own.
    fn is_left_over(&self, path: &Path) -> bool {
        let Some((root, below)) = self.in_temporary(path) else { return false };
        let Some(top) = below.iter().next().map(|top| root.join(top)) else { return false };
        let mut folders = path.ancestors().take_while(|folder| *folder != root);
        !top.is_dir() || !(self.dir.starts_with(root) || folders.any(|it| it.join(".git").exists()))
    }

    /// Returns the innermost temporary folder that holds a path, and the rest of the path.
    fn in_temporary<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let holding = self.temporary.iter().filter(|root| path.starts_with(root));
        let root = holding.max_by_key(|root| root.as_os_str().len())?;
        Some((root, path.strip_prefix(root).ok()?))
    }

    fn was_there(&self, path: &Path) -> bool {
        let Ok(metadata) = path.symlink_metadata() else { return false };
        let kind = metadata.file_type();
        if kind.is_char_device() || kind.is_fifo() || kind.is_socket() {
            return false;
        }
        if let Ok(created) = metadata.created() {
            return created < self.started;
        }
        // The file system keeps no time of birth. A folder is then as old as its oldest entry.
        let is_old = |it: &Metadata| it.modified().map_or(true, |time| time < self.started);
        let entries = path.read_dir().into_iter().flatten().flatten();
        is_old(&metadata) || entries.filter_map(|it| it.metadata().ok()).any(|it| is_old(&it))
    }
}

/// Says whether a path names a stream. Such paths lead to the command's own descriptors, which are
/// not the gate's.
fn is_stream(path: &Path) -> bool {
    let streams = "/dev/null /dev/stdout /dev/stderr /dev/tty /dev/fd /dev/tcp /dev/udp /proc/self";
    streams.split(' ').any(|stream| path.starts_with(stream))
}

fn has_cache_name(path: &Path) -> bool {
    path.iter().any(|part| is_cache_name(&part.to_string_lossy()))
}

const HOME_CACHES: &str = ".cache Library/Caches Library/Developer/Xcode/DerivedData .npm \
    .pnpm-store .local/share/pnpm/store .yarn/cache .bun/install/cache .cargo/registry .cargo/git \
    .m2/repository .gradle/caches .ivy2/cache .nuget/packages .ccache go/pkg/mod";
const SYSTEM_CACHES: [&str; 2] = ["/var/cache", "/var/lib/apt/lists"];
const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
