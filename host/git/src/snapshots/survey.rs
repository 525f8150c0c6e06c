//! Asks git which files differ from the host's own index of a folder, and which are ignored.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::area::{Area, Spellings, folded};
use super::origin::Origin;
use super::record::Name;
use crate::call::{Call, wait_for_all};
use crate::git::{Git, fields, path};
use hermes_util::text::short_digest;

/// A survey lists the files that need a look.
#[derive(Default)]
pub struct Survey {
    pub new: BTreeSet<PathBuf>,
    pub changed: BTreeSet<PathBuf>,
    pub gone: BTreeSet<PathBuf>,
    /// Git ignores these files and whole folders.
    pub ignored: BTreeSet<PathBuf>,
    /// These files are among `gone`, but they are still there and have become ignored.
    pub newly_ignored: BTreeSet<PathBuf>,
    /// These files of the user's were ignored, but git has come to show them.
    pub uncovered: BTreeSet<Name>,
    pub left_out: BTreeSet<Name>,
}

pub struct Surveyor<'a> {
    area: &'a Area,
    /// This git uses the host's index.
    git: Git,
    excludes: PathBuf,
}

impl Survey {
    fn start_ignoring<'a>(&mut self, files: impl Iterator<Item = &'a PathBuf>) {
        for file in files {
            self.changed.remove(file);
            self.gone.insert(file.clone());
            self.newly_ignored.insert(file.clone());
        }
    }
}

impl<'a> Surveyor<'a> {
    pub fn new(area: &'a Area, git: Git, excludes: &Path) -> Self {
        let git = git.set("core.excludesFile", &excludes.to_string_lossy());
        Self { area, git, excludes: excludes.into() }
    }

    /// `origin` is `None` for a task's first look. `rules` stands for the ignore rules and the user's
    /// index that the host's index was last held against.
    pub fn survey(&self, origin: Option<&Origin>, rules: &mut String) -> Result<Survey> {
        let mut survey = self.list()?;
        let mut differing = survey.new.iter().chain(&survey.changed).chain(&survey.gone);
        if differing.any(|file| file.ends_with(".gitignore")) {
            rules.clear();
        }
        let present_rules = self.present_rules()?;
        match origin {
            None if present_rules != *rules => {
                self.follow_rules(&mut survey)?;
                *rules = present_rules;
            }
            None => {}
            Some(origin) => {
                if present_rules != *rules {
                    // The agent may have left the user's index unreadable.
                    _ = self.follow_new_rules(&mut survey, origin);
                }
                origin.drop_uncovered(self.area, &mut survey.new);
                survey.left_out.extend(origin.left_out.iter().cloned());
            }
        }
        if origin.is_none() {
            for Name(file) in
                self.area.withheld.iter().filter(|it| self.area.look_at(&it.0).is_some())
            {
                if !survey.new.remove(file) {
                    survey.start_ignoring([file].into_iter());
                }
                survey.ignored.insert(file.clone());
            }
        }
        let is_private =
            |file: &PathBuf| origin.is_some_and(|it| it.private.contains(file.as_path()));
        survey.ignored.extend(survey.new.extract_if(.., |file| is_refused_by_git(file)));
        for file in survey.new.extract_if(.., is_private) {
            survey.ignored.insert(file.clone());
            survey.uncovered.insert(Name(file));
        }
        survey.new.retain(|file| !self.area.hides(file));
        self.drop_old_spellings(&mut survey)?;
        Ok(survey)
    }

    /// Lists what git ignores. Git names a whole folder only if the index has nothing in it, so
    /// this call comes after the index's update.
    pub fn list_ignored(&self) -> Result<BTreeSet<PathBuf>> {
        let listed = self.in_folder(&self.git, &LIST_IGNORED).wait()?;
        Ok(fields(&listed).map(tidy).collect())
    }

    fn list(&self) -> Result<Survey> {
        let [differing, untracked, ignored] = wait_for_all([
            Some(self.in_folder(&self.git, &["diff-files", "-z", "--name-status"])),
            Some(self.in_folder(&self.git, &["ls-files", "-z", "--others", "--exclude-standard"])),
            Some(self.in_folder(&self.git, &LIST_IGNORED)),
        ])?;
        let mut survey =
            Survey { ignored: fields(&ignored).map(tidy).collect(), ..Survey::default() };
        for [status, file] in fields(&differing).collect::<Vec<_>>().as_chunks().0 {
            if *status == b"D" { &mut survey.gone } else { &mut survey.changed }.insert(path(file));
        }
        let mut listed: Vec<PathBuf> = fields(&untracked).map(tidy).collect();
        while let Some(entry) = listed.pop() {
            // Git lists a submodule, or any other inner repository, as one folder.
            let inner = self.area.root.join(&entry);
            if !inner.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                survey.new.insert(entry);
            } else if inner.join(".git").exists() && !self.area.hides(&entry) {
                let Ok([shown, ignored]) = list_inner(&inner) else {
                    survey.left_out.insert(Name(entry));
                    continue;
                };
                listed.extend(fields(&shown).map(|file| entry.join(tidy(file))));
                survey.ignored.extend(fields(&ignored).map(|file| entry.join(tidy(file))));
            }
        }
        Ok(survey)
    }

    /// Takes in the ignored files that the user tracks, and drops the files that have become
    /// ignored.
    fn follow_rules(&self, survey: &mut Survey) -> Result<()> {
        let [held, tracked] = self.ignored_entries()?;
        survey.start_ignoring(held.difference(&tracked));
        self.take_in(survey, tracked.difference(&held));
        Ok(())
    }

    /// Does what `follow_rules` does, for the files that are new since the task's start. An agent
    /// may add one with `git add --force`, or write `.gitignore` only after it has made what is to
    /// be ignored.
    fn follow_new_rules(&self, survey: &mut Survey, origin: &Origin) -> Result<()> {
        let [held, tracked] = self.ignored_entries()?;
        let mut ignored_by_now: BTreeSet<&PathBuf> = held.difference(&tracked).collect();
        if !ignored_by_now.is_empty() {
            let first =
                self.git.run(&["ls-tree", "-r", "-z", "--name-only", &origin.first_tree])?;
            for file in fields(&first) {
                ignored_by_now.remove(&path(file));
            }
        }
        survey.start_ignoring(ignored_by_now.into_iter());
        let (old, new): (Vec<_>, Vec<_>) =
            tracked.difference(&held).partition(|file| origin.was_skipped(self.area, file));
        survey.uncovered.extend(old.into_iter().cloned().map(Name));
        self.take_in(survey, new.into_iter());
        Ok(())
    }

    fn take_in<'b>(&self, survey: &mut Survey, files: impl Iterator<Item = &'b PathBuf>) {
        survey.new.extend(files.filter(|file| self.area.look_at(file).is_some()).cloned());
    }

    /// On a disk that ignores case, a renamed file still answers to its old name.
    fn drop_old_spellings(&self, survey: &mut Survey) -> Result<()> {
        let has_twin = |file: &PathBuf| {
            let name = file.to_string_lossy();
            let twins = [name.to_lowercase(), name.to_uppercase()];
            let exists = |twin: &String| self.area.root.join(twin).symlink_metadata().is_ok();
            twins.iter().any(|twin| *twin != name && exists(twin))
        };
        if !survey.new.iter().any(has_twin) {
            return Ok(());
        }
        let new: BTreeSet<String> = survey.new.iter().map(|file| folded(file)).collect();
        let mut spellings = Spellings::new(&self.area.root);
        for file in fields(&self.git.run(&["ls-files", "-z"])?).map(path) {
            if new.contains(&folded(&file)) && !spellings.is_exact(&file) {
                survey.changed.remove(&file);
                survey.gone.insert(file);
            }
        }
        Ok(())
    }

    /// Returns a digest of the present ignore rules and the user's index.
    fn present_rules(&self) -> Result<String> {
        let repository = self.area.repository.as_ref();
        let users_index = repository.and_then(|it| it.git_dir.join("index").metadata().ok());
        let stamp = users_index.map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
        Ok(short_digest(&format!("{stamp:?}{:?}", fs::read(&self.excludes)?)))
    }

    /// Returns the ignored files in the host's index, and those in the user's.
    fn ignored_entries(&self) -> Result<[BTreeSet<PathBuf>; 2]> {
        let listing = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let users_git = self.area.repository.as_ref().map(|repository| {
            let git = repository.reader().with("GIT_LITERAL_PATHSPECS", "1");
            git.set("core.excludesFile", &self.excludes.to_string_lossy())
        });
        let lists = wait_for_all([
            Some(self.in_folder(&self.git, &listing)),
            users_git.map(|git| self.in_folder(&git, &listing)),
        ])?;
        Ok(lists.map(|list| fields(&list).map(path).collect()))
    }

    /// Builds a call that is limited to the task's folder.
    fn in_folder(&self, git: &Git, arguments: &[&str]) -> Call<'static> {
        let mut arguments: Vec<OsString> = arguments.iter().map(Into::into).collect();
        if !self.area.prefix.as_os_str().is_empty() {
            arguments.extend(["--".into(), self.area.prefix.clone().into()]);
        }
        git.call(&arguments)
    }
}

/// Returns the path without the slash by which git marks a folder.
fn tidy(listed: &[u8]) -> PathBuf {
    path(listed).components().collect()
}

/// Lists what a repository within the folder shows, and what it ignores.
fn list_inner(top: &Path) -> Result<[Vec<u8>; 2]> {
    let git = Git::new(top).with("GIT_WORK_TREE", top).with("GIT_DIR", top.join(".git"));
    let shown = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    Ok(wait_for_all([Some(git.call(&shown)), Some(git.call(&LIST_IGNORED))])?)
}

/// No index can hold a name such as `.GIT`, so such a file is recorded as an ignored one is.
fn is_refused_by_git(file: &Path) -> bool {
    file.iter().any(|part| part.eq_ignore_ascii_case(".git"))
}

const LIST_IGNORED: [&str; 6] =
    ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"];
