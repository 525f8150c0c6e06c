//! Git in a sandbox works on a stand-in for the repository's own folder.
//!
//! Mounts alone cannot protect a repository: a commit needs to write beside the config, the other
//! branches and the objects that they are made of. So the real folder is hidden. The stand-in
//! borrows its objects, read-only, and has copies of its refs and index. When the sandbox closes,
//! the host takes new commits from it as from a stranger's remote.

mod disarm;
mod locate;
mod publish;
mod run;
mod settings;
mod stand_in;

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use self::locate::Entry;
use self::stand_in::StandIn;
use super::mounts::{Mount, Mounts};
use super::probe::Programs;
use super::scratch::Scratch;
use super::{News, Overseer, Policy};

/// This lists the repositories in and around a task's folder. The list is also stored, for use
/// after a crash.
#[derive(Default, Serialize, Deserialize)]
pub struct Repositories {
    dir: PathBuf,
    stand_ins: Vec<StandIn>,
    /// These folders had their `.git` before the sandbox opened.
    known: Vec<PathBuf>,
    /// These folders have no `.git`, but the user's git would obey one there.
    vacant: Vec<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Repository {
    pub top: PathBuf,
    /// This folder holds the work tree's HEAD and index.
    pub git_dir: PathBuf,
    /// This folder holds the objects, refs and config. It differs from `git_dir` in a linked
    /// worktree.
    pub common_dir: PathBuf,
}

impl Repositories {
    pub fn open(policy: &Policy, scratch: &Scratch, mounts: &mut Mounts) -> io::Result<Self> {
        let mut all = Self { dir: policy.dir.clone(), ..Self::default() };
        let mut folders = locate::children_with_git(&policy.dir);
        folders.push(policy.dir.clone());
        if let Some(top) = locate::top_above(&policy.dir).filter(|top| !mounts.is_too_wide(top)) {
            // Git would take the files that it cannot see for deleted.
            mounts.share(&top);
            folders.push(top);
        }
        while let Some(folder) = folders.pop() {
            if all.known.contains(&folder) || all.vacant.contains(&folder) {
                continue;
            }
            let entry = locate::entry(&folder);
            match &entry {
                Entry::None => all.vacant.push(folder.clone()),
                _ => all.known.push(folder.clone()),
            }
            match entry {
                Entry::None => {}
                Entry::Link => {
                    return Err(io::Error::other(format!(
                        "{} is a link. Replace it with the folder that it points to",
                        folder.join(".git").display()
                    )));
                }
                Entry::Unclear => {
                    freeze(&folder, "it does not belong to this folder", policy, mounts)
                }
                Entry::Repository(repository) => {
                    folders.extend(repository.submodules());
                    all.add(repository, policy, scratch, mounts);
                }
            }
        }
        fs::write(scratch.path.join(RECORD), serde_json::to_vec(&all)?)?;
        Ok(all)
    }

    /// Finishes what a dead host left, if that was in this folder.
    pub fn recover(scratch: Scratch, policy: &Policy, programs: &Programs) {
        let record = fs::read(scratch.path.join(RECORD)).unwrap_or_default();
        match serde_json::from_slice::<Self>(&record) {
            Ok(all) if all.dir == policy.dir => all.finish(scratch, programs, &*policy.overseer),
            Ok(all) if all.dir.exists() => {}
            _ => scratch.remove(),
        }
    }

    pub fn have_changed(&self) -> bool {
        self.stand_ins.iter().any(StandIn::has_changed)
    }

    pub fn finish(mut self, scratch: Scratch, programs: &Programs, overseer: &dyn Overseer) {
        let tell = |note: String| overseer.hear(News::Git(note));
        let mut failures = Vec::new();
        for stand_in in self.stand_ins.iter().filter(|stand_in| stand_in.has_changed()) {
            if let Err(why) = publish::publish(stand_in, programs, &mut self.vacant, &tell) {
                failures.push(format!("{}: {why}", stand_in.repository.top.display()));
            }
        }
        let is_new =
            |folder: &&PathBuf| folder.starts_with(&self.dir) && !self.known.contains(folder);
        for folder in self.vacant.iter().filter(is_new) {
            disarm::disarm(folder, &tell);
        }
        for path in self.stand_ins.iter().flat_map(|stand_in| &stand_in.absent) {
            disarm::set_aside(path, &self.dir, &tell);
        }
        if failures.is_empty() {
            return scratch.remove();
        }
        tell(format!(
            "What git did in the sandbox could not be carried over ({}). The files are as the run \
             left them. Its git data is kept in {}; fetch from that, and run no git in it.",
            failures.join("; "),
            scratch.keep().display()
        ));
    }

    fn add(
        &mut self,
        repository: Repository,
        policy: &Policy,
        scratch: &Scratch,
        mounts: &mut Mounts,
    ) {
        let top = repository.top.clone();
        match StandIn::make(repository, &scratch.path, self.stand_ins.len(), mounts) {
            Ok(stand_in) => self.stand_ins.push(stand_in),
            Err(error) => freeze(&top, &error.to_string(), policy, mounts),
        }
    }
}

/// Makes a `.git` read-only when it can have no stand-in.
fn freeze(folder: &Path, why: &str, policy: &Policy, mounts: &mut Mounts) {
    let entry = folder.join(".git");
    let note = format!("Git cannot write to {} in the sandbox: {why}.", entry.display());
    policy.overseer.hear(News::Git(note));
    mounts.cover(&entry, Mount::ReadOnly(entry.clone()));
}

const RECORD: &str = "repositories.json";
