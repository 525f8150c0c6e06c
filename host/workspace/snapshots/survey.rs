//! Asks git which files differ from the host's own index of a folder, and which are ignored.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::process::Command;

use super::area::{Area, Spellings, folded};
use super::origin::Origin;
use super::record::Name;
use crate::util::text::short_digest;
use crate::workspace::git::{Git, fields, path, run_all};

/// The files that need a look.
#[derive(Default)]
pub struct Survey {
    pub new: BTreeSet<PathBuf>,
    pub changed: BTreeSet<PathBuf>,
    pub gone: BTreeSet<PathBuf>,
    /// Files and whole folders.
    pub ignored: BTreeSet<PathBuf>,
    pub left_out: BTreeSet<Name>,
}

pub struct Surveyor<'a> {
    area: &'a Area,
    /// It uses the host's index.
    git: Git,
    excludes: PathBuf,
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
                if present_rules != *rules && self.area.repository.is_some() {
                    // The agent may have left the user's index unreadable.
                    _ = self.take_in_forced(&mut survey);
                }
                origin.drop_uncovered(self.area, &mut survey.new);
                survey.left_out.extend(origin.left_out.iter().cloned());
            }
        }
        let is_private = |file: &PathBuf| {
            is_refused_by_git(file) || origin.is_some_and(|it| it.private.contains_key(file))
        };
        survey.ignored.extend(survey.new.extract_if(.., is_private));
        survey.new.retain(|file| !self.area.hides(file));
        self.drop_old_spellings(&mut survey)?;
        Ok(survey)
    }

    fn list(&self) -> Result<Survey> {
        let [differing, untracked, ignored] = run_all([
            Some(self.in_folder(&self.git, &["diff-files", "-z", "--name-status"])),
            Some(self.in_folder(&self.git, &["ls-files", "-z", "--others", "--exclude-standard"])),
            Some(self.in_folder(&self.git, &LIST_IGNORED)),
        ])?;
        let tidy = |listed: &[u8]| path(listed).components().collect::<PathBuf>();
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

    /// Takes in the ignored files that the user tracks, and drops those that have become ignored.
    fn follow_rules(&self, survey: &mut Survey) -> Result<()> {
        let [held, tracked] = self.ignored_entries()?;
        for file in held.difference(&tracked) {
            survey.changed.remove(file);
            survey.gone.insert(file.clone());
            survey.ignored.insert(file.clone());
        }
        self.take_in(survey, tracked.difference(&held));
        Ok(())
    }

    /// Takes in the ignored files that the agent has added with `git add --force`.
    fn take_in_forced(&self, survey: &mut Survey) -> Result<()> {
        let [held, tracked] = self.ignored_entries()?;
        self.take_in(survey, tracked.difference(&held));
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

    /// Stands for the ignore rules and the user's index as they are now.
    fn present_rules(&self) -> Result<String> {
        let repository = self.area.repository.as_ref();
        let users_index = repository.and_then(|it| it.git_dir.join("index").metadata().ok());
        let stamp = users_index.map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()));
        Ok(short_digest(&format!("{stamp:?}{:?}", fs::read(&self.excludes)?)))
    }

    /// The ignored files in the host's index, and those in the user's.
    fn ignored_entries(&self) -> Result<[BTreeSet<PathBuf>; 2]> {
        let listing = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let users_git = self.area.repository.as_ref().map(|repository| {
            let git = repository.reader().with("GIT_LITERAL_PATHSPECS", "1");
            git.set("core.excludesFile", &self.excludes.to_string_lossy())
        });
        let lists = run_all([
            Some(self.in_folder(&self.git, &listing)),
            users_git.map(|git| self.in_folder(&git, &listing)),
        ])?;
        Ok(lists.map(|list| fields(&list).map(path).collect()))
    }

    /// The command, kept to the task's folder.
    fn in_folder(&self, git: &Git, arguments: &[&str]) -> Command {
        let mut arguments: Vec<OsString> = arguments.iter().map(Into::into).collect();
        if !self.area.prefix.as_os_str().is_empty() {
            arguments.extend(["--".into(), self.area.prefix.clone().into()]);
        }
        git.command(&arguments)
    }
}

/// What a repository within the folder shows, and what it ignores.
fn list_inner(top: &Path) -> Result<[Vec<u8>; 2]> {
    let git = Git::new(top).with("GIT_WORK_TREE", top).with("GIT_DIR", top.join(".git"));
    let shown = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    run_all([Some(git.command(&shown)), Some(git.command(&LIST_IGNORED))])
}

/// No index can hold a name such as `.GIT`, so such a file is recorded as an ignored one is.
fn is_refused_by_git(file: &Path) -> bool {
    file.iter().any(|part| part.eq_ignore_ascii_case(".git"))
}

const LIST_IGNORED: [&str; 6] =
    ["ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard"];
