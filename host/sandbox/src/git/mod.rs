//! Git in a sandbox works on a stand-in for the repository's own folder.
//!
//! Mounts alone cannot protect a repository: a commit needs to write beside the config, the other
//! branches and the objects that they are made of. So the real folder is hidden. The stand-in
//! borrows its objects, read-only, and has copies of its refs and index. When the sandbox closes,
//! the host takes new commits from it as from a stranger's remote.

mod abandoned;
mod clones;
mod disarm;
mod hooks;
mod index;
mod lfs;
mod locate;
mod pre_commit;
mod publish;
mod refs;
mod run;
mod settings;
mod stand_in;
mod unfinished;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use serde::{Deserialize, Serialize};

pub use self::abandoned::Abandoned;
use self::locate::Entry;
pub use self::locate::is_real_folder;
pub use self::pre_commit::lend_hook_environments;
pub use self::run::words_for_git;
use self::stand_in::StandIn;
use super::folder::repositories_after_run;
use super::mounts::{Mount, Mounts};
use super::scratch::Scratch;
use super::{Checkout, News, Policy};
use hermes_git::{CryptKey, changed_at, is_rebuildable};

/// This lists the repositories in a task's folder. The list is also stored, for use after a crash.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Repositories {
    dir: PathBuf,
    task_id: String,
    /// The sandbox opened at this time, by the clock that stamps files.
    began: Option<SystemTime>,
    stand_ins: Vec<StandIn>,
    /// No run can change the `.git` of these folders.
    known: Vec<PathBuf>,
    /// These are the inodes of the other `.git` entries that were there before the run.
    unprotected: Vec<u64>,
    /// Git inside asks for a key by its place in this list.
    #[serde(skip)]
    pub crypt_keys: Vec<CryptKey>,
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
    /// `found` are all folders within the policy's reach that have a `.git`.
    pub fn open(
        policy: &Policy,
        found: Vec<PathBuf>,
        scratch: &Scratch,
        mounts: &mut Mounts,
    ) -> io::Result<Self> {
        let mut all = Self {
            dir: policy.reach.clone(),
            task_id: policy.task_id.clone(),
            began: Some(changed_at(&scratch.public().metadata()?)),
            ..Self::default()
        };
        let mut due = worth_protecting(&found, &policy.reach);
        while let Some(folder) = due.pop() {
            if !all.known.contains(&folder) {
                due.extend(all.protect(folder, policy, scratch, mounts)?);
            }
        }
        let others = found.iter().filter(|folder| !all.known.contains(folder));
        all.unprotected = others.filter_map(|folder| inode_of(&folder.join(".git"))).collect();
        // Nothing is carried over from a bench.
        if policy.checkout != Checkout::Bench {
            fs::write(scratch.path.join(RECORD), serde_json::to_vec(&all)?)?;
        }
        Ok(all)
    }

    pub fn have_changed(&self) -> bool {
        self.stand_ins.iter().any(StandIn::has_changed)
    }

    /// Puts an empty folder over the git data of each repository.
    pub fn hide(&self, mounts: &mut Mounts) {
        for Repository { top, git_dir, .. } in self.stand_ins.iter().map(|it| &it.repository) {
            if *git_dir == top.join(".git") {
                mounts.set(git_dir, Mount::Temporary);
            }
        }
    }

    pub fn finish(self, scratch: Scratch, tell: &dyn Fn(News)) {
        // This comes first, because git outside looks into the repositories that an index names.
        let found = repositories_after_run(&self.dir, self.began.unwrap_or(SystemTime::UNIX_EPOCH));
        let planted: Vec<_> = found.iter().filter(|folder| self.may_be_planted(folder)).collect();
        let mut failures = clones::disarm_with_history(&planted, &self.stand_ins, tell);
        for path in self.stand_ins.iter().flat_map(|stand_in| &stand_in.absent) {
            disarm::set_aside(path, &self.dir, tell);
        }
        for stand_in in self.stand_ins.iter().filter(|stand_in| stand_in.has_changed()) {
            if let Err(why) = publish::publish(stand_in, tell) {
                failures.push(format!("{}: {why:#}", stand_in.repository.top.display()));
            }
        }
        if failures.is_empty() {
            return scratch.remove();
        }
        tell(News::Stranded(format!(
            "What git did in the sandbox could not be carried over ({}). The files are as the run \
             left them. Its git data is kept in {}; fetch from that, and run no git in it.",
            failures.join("; "),
            scratch.keep().display()
        )));
    }

    /// Gives a folder's `.git` a stand-in, or else makes it read-only. Returns its submodules.
    fn protect(
        &mut self,
        folder: PathBuf,
        policy: &Policy,
        scratch: &Scratch,
        mounts: &mut Mounts,
    ) -> io::Result<Vec<PathBuf>> {
        let mut submodules = Vec::new();
        match locate::entry(&folder) {
            Entry::None => return Ok(submodules),
            Entry::Link => {
                return Err(io::Error::other(format!(
                    "{} is a link. Replace it with the folder that it points to",
                    folder.join(".git").display()
                )));
            }
            Entry::Unclear => freeze(&folder, "it does not belong to this folder", policy, mounts),
            Entry::Repository(repository) => {
                submodules = repository.submodules();
                let (number, keys) = (self.stand_ins.len(), &mut self.crypt_keys);
                match StandIn::make(repository, policy.checkout, scratch, number, keys, mounts) {
                    Ok(stand_in) => self.stand_ins.push(stand_in),
                    Err(error) => freeze(&folder, &error.to_string(), policy, mounts),
                }
            }
        }
        self.known.push(folder);
        Ok(submodules)
    }

    /// Says whether the run may have had a say in what the user's git does in a folder.
    fn may_be_planted(&self, folder: &Path) -> bool {
        if self.known.iter().any(|known| known == folder) {
            return false;
        }
        let (entry, began) = (folder.join(".git"), self.began.unwrap_or(SystemTime::UNIX_EPOCH));
        let is_old = inode_of(&entry).is_some_and(|inode| self.unprotected.contains(&inode));
        if is_real_folder(&entry) {
            return !is_old || disarm::has_new_orders(&entry, began);
        }
        let is_as_it_was =
            is_old && entry.symlink_metadata().is_ok_and(|it| changed_at(&it) < began);
        if is_as_it_was && !locate::leads_to_new_orders(folder, began) {
            return false;
        }
        // The user may have added a worktree meanwhile.
        let is_out_of_reach = |common_dir: &Path| {
            !common_dir.starts_with(&self.dir)
                || self.stand_ins.iter().any(|it| it.repository.common_dir == common_dir)
        };
        !matches!(locate::entry(folder), Entry::Repository(it) if is_out_of_reach(&it.common_dir))
    }
}

/// Picks the repositories that get a stand-in, with the outermost last. A tool must be free to
/// delete those among its dependencies, and each stand-in slows every start.
fn worth_protecting(found: &[PathBuf], reach: &Path) -> Vec<PathBuf> {
    let is_a_tools = |folder: &Path| {
        folder.ancestors().take_while(|it| *it != reach).skip(1).any(is_rebuildable)
    };
    let is_nested_link = |folder: &Path| folder != reach && folder.join(".git").is_symlink();
    let mut chosen: Vec<_> =
        found.iter().filter(|it| !is_a_tools(it) && !is_nested_link(it)).cloned().collect();
    chosen.sort_by_key(|folder| (folder.iter().count(), folder.clone()));
    chosen.truncate(MOST_STAND_INS);
    chosen.reverse();
    chosen
}

/// Makes a `.git` read-only when it can have no stand-in.
fn freeze(folder: &Path, why: &str, policy: &Policy, mounts: &mut Mounts) {
    let entry = folder.join(".git");
    let note = format!("Git cannot write to {} in the sandbox: {why}.", entry.display());
    policy.overseer.hear(News::Note(note));
    mounts.cover(&entry, Mount::ReadOnly(entry.clone()));
}

fn inode_of(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|found| found.ino())
}

const RECORD: &str = "repositories.json";
const MOST_STAND_INS: usize = 100;
