//! Brings the host's own index of a folder up to date, and writes it as a tree.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use rustix::fs::{Access, access};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::TaskSnapshots;
use super::record::{Modes, Name, Snapshot};
use crate::util::text::short_digest;
use crate::workspace::git::{Git, fields, path, path_list, run_all};

/// What is known of an index. Without it, the index is not trusted.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    tree: String,
    files: u64,
    modes: Modes,
    /// Git goes by whole seconds, so it could miss a new mode on a file that had only just changed.
    recent: BTreeSet<Name>,
    /// Stands for the ignore rules and the user's index that the entries were last held against.
    rules: String,
}

/// The files that need a look.
#[derive(Default)]
struct Survey {
    new: BTreeSet<PathBuf>,
    changed: BTreeSet<PathBuf>,
    gone: BTreeSet<PathBuf>,
    ignored: BTreeSet<Name>,
    left_out: BTreeSet<Name>,
}

/// `start` is the task's first snapshot, unless this is it.
pub fn scan(task: &TaskSnapshots, start: Option<&Snapshot>, also: &[PathBuf]) -> Result<Snapshot> {
    let (area, taken_at) = (&task.area, SystemTime::now());
    if !area.root.exists() {
        let tree = task.vault.git().text(&["hash-object", "-w", "-t", "tree", "--stdin"])?;
        let (modes, ignored, left_out) = Default::default();
        return Ok(Snapshot { tree, taken_at, modes, ignored, left_out, position: None });
    }
    let index = task.vault.index_of(&area.root.join(&area.prefix))?;
    let notes_file = index.with_extension("json");
    let known = fs::read(&notes_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut notes: Notes = known.unwrap_or_else(|| {
        _ = fs::remove_file(&index);
        _ = fs::remove_file(index.with_extension("lock"));
        Notes::default()
    });
    let git = task.vault.git().in_tree(&area.root).with("GIT_INDEX_FILE", &index);
    let git = git.set("core.excludesFile", &task.excludes().to_string_lossy());

    let mut survey = survey(task, &git, start.is_none())?;
    let touches_rules =
        |files: &BTreeSet<PathBuf>| files.iter().any(|file| file.ends_with(".gitignore"));
    if [&survey.new, &survey.changed, &survey.gone].into_iter().any(touches_rules) {
        notes.rules.clear();
    }
    match start {
        Some(start) => {
            // The agent may have left the user's index unreadable.
            _ = survey.take_in_forced(task, &git, &notes);
            survey.leave_out_what_was_there(task, start);
        }
        None => survey.follow_rules(task, &git, &mut notes)?,
    }
    survey.changed.extend(also.iter().filter(|file| is_reachable(&area.root, file)).cloned());
    notes.files = (notes.files + survey.new.len() as u64).saturating_sub(survey.gone.len() as u64);
    let most = area.limits.max_files;
    ensure!(notes.files <= most, "the folder has more than {most} files (snapshots.max-files)");
    let present = survey.look_at_files(task, &mut notes, taken_at)?;

    _ = fs::remove_file(&notes_file);
    if !survey.gone.is_empty() {
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &path_list(&survey.gone))?;
    }
    if !present.is_empty() {
        git.feed(
            &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"],
            &path_list(&present),
        )?;
    }
    if notes.tree.is_empty() || !survey.gone.is_empty() || !present.is_empty() {
        notes.tree = git.text(&["write-tree"])?;
    }
    fs::write(&notes_file, serde_json::to_vec(&notes)?)?;
    let Survey { ignored, left_out, .. } = survey;
    Ok(Snapshot {
        tree: notes.tree,
        taken_at,
        modes: notes.modes,
        ignored,
        left_out,
        position: None,
    })
}

fn survey(task: &TaskSnapshots, git: &Git, is_first: bool) -> Result<Survey> {
    let ignored = ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"];
    let [differing, untracked, ignored] = run_all([
        Some(in_folder(task, git, &["diff-files", "-z", "--name-status"])),
        Some(in_folder(task, git, &["ls-files", "-z", "--others", "--exclude-standard"])),
        is_first.then(|| in_folder(task, git, &ignored)),
    ])?;
    let mut survey =
        Survey { ignored: fields(&ignored).map(path).map(Name).collect(), ..Survey::default() };
    for [status, file] in fields(&differing).collect::<Vec<_>>().as_chunks().0 {
        if *status == b"D" { &mut survey.gone } else { &mut survey.changed }.insert(path(file));
    }
    let mut listed: Vec<PathBuf> = fields(&untracked).map(path).collect();
    while let Some(entry) = listed.pop() {
        // Git lists a submodule, or any other inner repository, as one folder.
        let inner = task.area.root.join(&entry);
        if !inner.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            survey.new.insert(entry);
        } else if inner.join(".git").exists() {
            let own =
                Git::new(&inner).with("GIT_WORK_TREE", &inner).with("GIT_DIR", inner.join(".git"));
            match own.run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"]) {
                Ok(files) => listed.extend(fields(&files).map(|file| entry.join(path(file)))),
                Err(_) => drop(survey.left_out.insert(Name(entry))),
            }
        }
    }
    Ok(survey)
}

impl Survey {
    /// Takes in the ignored files that the user tracks, and drops those that have become ignored.
    fn follow_rules(&mut self, task: &TaskSnapshots, git: &Git, notes: &mut Notes) -> Result<()> {
        let rules = present_rules(task)?;
        if rules == notes.rules {
            return Ok(());
        }
        let [held, tracked] = ignored_entries(task, git)?;
        for file in held.difference(&tracked) {
            self.changed.remove(file);
            self.gone.insert(file.clone());
            self.ignored.insert(Name(file.clone()));
        }
        self.take_in(task, tracked.difference(&held));
        notes.rules = rules;
        Ok(())
    }

    /// Takes in the ignored files that the agent has added with `git add --force`.
    fn take_in_forced(&mut self, task: &TaskSnapshots, git: &Git, notes: &Notes) -> Result<()> {
        if task.repository().is_some() && present_rules(task)? != notes.rules {
            let [held, tracked] = ignored_entries(task, git)?;
            self.take_in(task, tracked.difference(&held));
        }
        Ok(())
    }

    fn take_in<'a>(&mut self, task: &TaskSnapshots, files: impl Iterator<Item = &'a PathBuf>) {
        self.new.extend(files.filter(|file| is_reachable(&task.area.root, file)).cloned());
    }

    /// A file that was ignored or left out at the start is not the task's, even if it shows by now.
    /// An undo would otherwise delete it.
    fn leave_out_what_was_there(&mut self, task: &TaskSnapshots, start: &Snapshot) {
        let is_older = |file: &Path| {
            let born = task
                .area
                .root
                .join(file)
                .symlink_metadata()
                .and_then(|it| it.created().or(it.modified()));
            born.is_ok_and(|born| born < start.taken_at)
        };
        self.new.retain(|file| {
            let was_ignored = start.ignored.contains(file.as_path())
                || (file.ancestors().any(|folder| start.ignored.contains(folder))
                    && is_older(file));
            !was_ignored && !file.ancestors().any(|path| start.left_out.contains(path))
        });
        self.left_out.extend(start.left_out.iter().cloned());
    }

    /// Notes modes, holds files to the limits, and returns those to read.
    fn look_at_files(
        &mut self,
        task: &TaskSnapshots,
        notes: &mut Notes,
        now: SystemTime,
    ) -> Result<Vec<PathBuf>> {
        let (root, limits) = (&task.area.root, task.area.limits);
        let earlier = std::mem::take(&mut notes.recent).into_iter().map(|name| name.0);
        let mut all: BTreeSet<PathBuf> = earlier.filter(|file| !self.gone.contains(file)).collect();
        all.extend(self.new.iter().chain(&self.changed).cloned());
        for file in &self.gone {
            notes.modes.set(file, None);
        }
        let (mut present, mut bytes) = (Vec::new(), 0);
        for file in all {
            let whole = root.join(&file);
            let Some(metadata) =
                whole.symlink_metadata().ok().filter(|it| it.is_file() || it.is_symlink())
            else {
                notes.modes.set(&file, None);
                self.gone.insert(file);
                continue;
            };
            if metadata.len() > limits.max_file_bytes
                || (metadata.is_file() && access(&whole, Access::READ_OK).is_err())
            {
                notes.files = notes.files.saturating_sub(u64::from(self.new.contains(&file)));
                self.left_out.insert(Name(file));
                continue;
            }
            notes.modes.set(&file, metadata.is_file().then_some(metadata.mode() & 0o7777));
            if has_just_changed(&metadata, now) {
                notes.recent.insert(Name(file.clone()));
            }
            if self.new.contains(&file) || self.changed.contains(&file) {
                bytes += metadata.len();
                present.push(file);
            }
        }
        let most = limits.max_bytes;
        ensure!(
            bytes <= most,
            "the folder has more than {most} bytes to record (snapshots.max-bytes)"
        );
        Ok(present)
    }
}

/// Stands for the ignore rules and the user's index as they are now.
fn present_rules(task: &TaskSnapshots) -> Result<String> {
    let users_index = task.repository().and_then(|it| it.git_dir.join("index").metadata().ok());
    let stamp = users_index.map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
    Ok(short_digest(&format!("{stamp:?}{:?}", fs::read(task.excludes())?)))
}

/// The ignored files in the host's index, and those in the user's.
fn ignored_entries(task: &TaskSnapshots, git: &Git) -> Result<[BTreeSet<PathBuf>; 2]> {
    let listing = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
    let users_git = task
        .repository()
        .map(|it| it.reader().set("core.excludesFile", &task.excludes().to_string_lossy()));
    let lists = run_all([
        Some(in_folder(task, git, &listing)),
        users_git.map(|git| in_folder(task, &git.with("GIT_LITERAL_PATHSPECS", "1"), &listing)),
    ])?;
    Ok(lists.map(|list| fields(&list).map(path).collect()))
}

/// The command, kept to the task's folder.
fn in_folder(task: &TaskSnapshots, git: &Git, arguments: &[&str]) -> Command {
    let mut arguments: Vec<OsString> = arguments.iter().map(Into::into).collect();
    if !task.area.prefix.as_os_str().is_empty() {
        arguments.extend(["--".into(), task.area.prefix.clone().into()]);
    }
    git.command(&arguments)
}

/// Whether only real folders, and no link, lie on the way to a file.
pub fn is_reachable(root: &Path, file: &Path) -> bool {
    file.ancestors().skip(1).all(|folder| {
        root.join(folder).components().as_path().symlink_metadata().is_ok_and(|it| it.is_dir())
    })
}

fn has_just_changed(metadata: &Metadata, now: SystemTime) -> bool {
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().max(0) as u64);
    changed + Duration::from_secs(2) > now
}
