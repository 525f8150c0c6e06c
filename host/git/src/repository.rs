//! This module finds a user's repository, and runs git in it with none of the programs that the
//! repository's own settings name.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::crypt::CryptKey;
use super::git::{Git, fields, path};
use hermes_config::PROJECT_FILE;
use hermes_util::files::expand_tilde;
use hermes_util::json::any_path;
use hermes_util::text::regex;

/// A repository's three places are fixed when it is found, so nothing that an agent writes can move
/// them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    #[serde(with = "any_path")]
    pub root: PathBuf,
    #[serde(with = "any_path")]
    pub git_dir: PathBuf,
    /// The common folder holds what a linked worktree shares with the main one.
    #[serde(with = "any_path")]
    pub common_dir: PathBuf,
}

/// The entries map each path to its lines in an index, which give the mode, object and stage.
pub type Entries = BTreeMap<PathBuf, Vec<String>>;

/// Finds the top of the repository that holds a folder, without running git.
pub fn top_of(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|folder| folder.join(".git").exists())
}

/// Returns the folder that a task in `dir` may change, which is the top of its repository. It is
/// `dir` itself if that repository ignores it, or holds the user's home or the host's.
pub fn reach_of(dir: &Path, host_home: &Path) -> PathBuf {
    let user_home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let holds_a_home =
        |top: &Path| host_home.starts_with(top) || user_home.iter().any(|it| it.starts_with(top));
    let top = top_of(dir).filter(|top| *top != dir && !holds_a_home(top));
    let shows_dir = |_: &&Path| Repository::find(dir).is_ok_and(|it| !it.ignores(dir));
    top.filter(shows_dir).unwrap_or(dir).into()
}

impl Repository {
    /// Finds the repository that holds a folder, which is given by its real path.
    pub fn find(dir: &Path) -> Result<Self> {
        let root = top_of(dir).context("it is in no git repository")?;
        let git = Git::new(root);
        let printed = git.run(&["rev-parse", "--git-dir", "--git-common-dir"])?;
        let mut places =
            printed.split(|byte| *byte == b'\n').map(|place| root.join(path(place)).canonicalize());
        let (Some(git_dir), Some(common_dir)) = (places.next(), places.next()) else {
            bail!("git does not say where the repository is");
        };
        Ok(Self { root: root.into(), git_dir: git_dir?, common_dir: common_dir? })
    }

    pub fn exists(&self) -> bool {
        self.git_dir.join("HEAD").exists()
    }

    pub(super) fn ignores(&self, folder: &Path) -> bool {
        self.root != folder
            && self.reader().run(&["check-ignore".as_ref(), folder.as_os_str()]).is_ok()
    }

    /// Returns a git for commands that only read refs, settings or the index.
    pub fn reader(&self) -> Git {
        let git = Git::new(&self.common_dir).with("GIT_DIR", &self.git_dir);
        let git = git.with("GIT_COMMON_DIR", &self.common_dir).offline();
        if self.root.exists() { git.in_tree(&self.root) } else { git }
    }

    /// Returns a git for commands that do more than read refs, settings or the index.
    pub fn git(&self) -> Result<Git> {
        self.disarm(self.reader())
    }

    /// Wherever the repository's own settings name a program, the user's global setting holds
    /// instead. The filters of Git LFS and git-crypt go on working.
    pub fn disarm(&self, mut git: Git) -> Result<Git> {
        let listed = self.reader().run(&["config", "--list", "--show-scope", "-z"])?;
        let listed: Vec<_> = fields(&listed).map(String::from_utf8_lossy).collect();
        let (mut users_own, crypt_keys) = (BTreeMap::new(), CryptKey::all_in(&self.common_dir));
        for [scope, setting] in listed.as_chunks().0 {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
            if !matches!(&**scope, "local" | "worktree") {
                users_own.insert(key, value);
            } else if let Some(own) = crypt_keys.iter().find_map(|it| it.value_of(key)) {
                git = git.set(key, &own);
            } else if NAMES_A_PROGRAM.is_match(key) && !LFS_FILTER.contains(&(key, value)) {
                git = git.set(key, users_own.get(key).unwrap_or(&harmless(key)));
            }
        }
        Ok(git)
    }

    /// Returns the folder that the user's git takes its hooks from, if the settings name one.
    pub fn hooks_path(&self) -> Option<PathBuf> {
        let listed = self.reader().run(&["config", "-z", "--get-all", "core.hooksPath"]).ok()?;
        // The last value is the host's own.
        let mut values: Vec<_> = fields(&listed).collect();
        values.pop();
        values.pop().map(|value| expand_tilde(&path(value)))
    }

    /// Returns the hooks by which the user's git could refuse a commit.
    pub fn commit_hooks(&self) -> Vec<&'static str> {
        let folder =
            self.hooks_path().map_or(self.common_dir.join("hooks"), |it| self.root.join(it));
        let is_there = |name: &&str| {
            let is_program = folder.join(name).metadata().is_ok_and(|it| it.mode() & 0o111 != 0);
            // Husky's `_` has every hook, and each calls the script in the folder above, if any.
            is_program && (!folder.ends_with("_") || folder.with_file_name(name).exists())
        };
        ["pre-commit", "commit-msg"].into_iter().filter(is_there).collect()
    }

    /// Returns the commit that a name stands for.
    pub fn commit(&self, name: &str) -> Option<String> {
        let name = format!("{name}^{{commit}}");
        self.reader().text(&["rev-parse", "--quiet", "--verify", "--end-of-options", &name]).ok()
    }

    /// Says whether a commit has a folder of the work tree, which is given by its real path.
    pub fn has_folder(&self, commit: &str, dir: &Path) -> Result<bool> {
        let inner = dir.strip_prefix(&self.root)?;
        if inner.as_os_str().is_empty() {
            return Ok(true);
        }
        let git = self.reader().with("GIT_LITERAL_PATHSPECS", "1");
        let listing = ["ls-tree", "-d", "--full-tree", commit, "--"].map(Path::new);
        Ok(!git.run(&[&listing[..], &[inner]].concat())?.is_empty())
    }

    /// Returns the short name of the local or remote branch that a name stands for, if it stands
    /// for one.
    pub fn branch_of(&self, name: &str) -> Option<String> {
        let full = self
            .reader()
            .text(&["rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", name])
            .ok()?;
        let remote = || Some(full.strip_prefix("refs/remotes/")?.split_once('/')?.1);
        full.strip_prefix("refs/heads/").or_else(remote).map(String::from)
    }

    /// The host's own settings do not count, since a worktree gets them anyway.
    pub fn has_uncommitted_edits(&self) -> Result<bool> {
        let others = format!(":(top,exclude){PROJECT_FILE}");
        let status = ["status", "--porcelain", "--ignore-submodules=dirty", "--", &others];
        Ok(!self.git()?.run(&status)?.is_empty())
    }

    /// Says whether a worktree has this branch checked out.
    pub fn is_checked_out(&self, branch: &str) -> Result<bool> {
        let worktrees = self.reader().text(&["worktree", "list", "--porcelain"])?;
        Ok(worktrees.lines().any(|line| line.strip_prefix("branch refs/heads/") == Some(branch)))
    }

    pub fn branch_tip(&self, branch: &str) -> Option<String> {
        self.commit(&format!("refs/heads/{branch}"))
    }

    /// Makes or moves a branch, which nobody has checked out.
    pub fn set_branch(&self, branch: &str, commit: &str) -> Result<()> {
        let name = format!("refs/heads/{branch}");
        self.reader()
            .run(&["update-ref", "--no-deref", "-m", "hermes-host", &name, commit])
            .map(drop)
    }

    /// Deletes the branch only if it is still at this commit.
    pub fn delete_branch(&self, branch: &str, commit: &str) -> Result<()> {
        self.git()?.run(&[
            "update-ref",
            "--no-deref",
            "-d",
            &format!("refs/heads/{branch}"),
            commit,
        ])?;
        Ok(())
    }
}

/// Returns the entries of the index that this git uses.
pub fn entries(git: &Git) -> Result<Entries> {
    let mut entries = Entries::new();
    for field in fields(&git.run(&["ls-files", "--stage", "-z"])?) {
        let tab = memchr::memchr(b'\t', field).context("git listed an entry with no path")?;
        entries
            .entry(path(&field[tab + 1..]))
            .or_default()
            .push(String::from_utf8_lossy(&field[..tab]).into());
    }
    Ok(entries)
}

/// Gives these paths these lines in the index that this git uses. A path with no lines is removed.
pub fn set_entries<'a>(
    git: &Git,
    changes: impl IntoIterator<Item = (&'a PathBuf, &'a [String])>,
) -> Result<()> {
    let (mut gone, mut added) = (Vec::new(), Vec::new());
    for (path, lines) in changes {
        gone.push(path);
        for line in lines {
            added.extend([line.as_bytes(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat());
        }
    }
    git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &super::git::path_list(gone))?;
    git.feed(&["update-index", "-z", "--index-info"], &added)?;
    Ok(())
}

fn harmless(key: &str) -> &'static str {
    match key.rsplit('.').next() {
        Some("required" | "promisor" | "enabled") => "false",
        Some("allow") => "user",
        Some("update") => "checkout",
        Some("driver") => "false",
        Some("sshcommand") => "ssh",
        Some("uploadpack") => "git-upload-pack",
        _ => "",
    }
}

/// `git lfs install --local` writes these settings.
const LFS_FILTER: [(&str, &str); 4] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
];

static NAMES_A_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?sx)^( filter\..* | hook\..* | credential\.(.*\.)?helper | protocol\.(.*\.)?allow
        | core\.(sshcommand|gitproxy|askpass|alternaterefscommand) | submodule\..*\.update
        | remote\..*\.(uploadpack|promisor|vcs) | merge\..*\.driver
            | lfs\.(extension|customtransfer)\..*\.(clean|smudge|path) )$",
    )
});
