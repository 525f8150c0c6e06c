//! This module finds a commit that trials start from, and makes checkouts of it that hold nothing
//! of what came later.
//!
//! A worktree would not do: it shares the objects, branches and reflogs of its repository.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checkout;
use super::git::{Git, off_thread};
use super::mirror::Mirror;
use super::repository::{Repository, entries};
use super::worktree::Worktree;
use hermes_config::{Config, Home, PROJECT_FILE, ProjectConfig};
use hermes_util::files::make_private_dir;
use hermes_util::url::without_login;

#[derive(Clone)]
pub struct Baseline {
    pub commit: String,
    /// The prefix is the task's folder within the repository.
    pub prefix: PathBuf,
    /// These settings come from the user's own checkout. A task in a worktree would get them too.
    pub project: ProjectConfig,
    repository: Repository,
    /// The copies are the repository's other worktrees, and its origin if that is a folder.
    copies: Vec<PathBuf>,
}

impl Baseline {
    /// `dir` is a real path, and `name` a branch, tag or commit.
    pub async fn in_folder(dir: PathBuf, name: String) -> Result<Self> {
        off_thread(move || {
            let repository = Repository::find(&dir)?;
            let commit = repository.commit(&name);
            Ok(Self {
                commit: commit.with_context(|| format!("it has no commit {name:?}"))?,
                prefix: dir.strip_prefix(&repository.root)?.into(),
                project: ProjectConfig::load(&repository.root)?,
                copies: copies_of(&repository)?,
                repository,
            })
        })
        .await
    }

    /// Finds the commit in the host's mirror. The mirror is first brought up to date, unless it has
    /// this very commit.
    pub async fn at_url(home: &Home, config: &Config, url: &str, name: &str) -> Result<Self> {
        let mirror = Mirror::new(config, url, Mirror::place(home, config, url)?);
        let known = Self::in_folder(mirror.dir.clone(), name.into()).await.ok();
        let is_final = |it: &Self| it.repository.root == mirror.dir && it.commit == name;
        if let Some(known) = known.filter(is_final) {
            return Ok(known);
        }
        // A fetch keeps the commit under a worktree's name. This worktree is never made.
        let keeper = Worktree::for_task(home, config, "eval")?;
        let commit = mirror.fetch(home, Some(name), &keeper).await?;
        Self::in_folder(mirror.dir, commit).await
    }

    /// Returns the real path of the folder in which the host keeps worktrees and mirrors.
    pub fn parent_folder(home: &Home, config: &Config) -> Result<PathBuf> {
        Worktree::real_parent(home, config)
    }

    /// Returns the folders that hold the repository's later state, with the repository's own top
    /// first.
    pub fn source_folders(&self) -> Vec<&Path> {
        let own = [&self.repository.root, &self.repository.common_dir];
        own.into_iter().chain(&self.copies).map(PathBuf::as_path).collect()
    }

    /// Returns where [`check_out`](Self::check_out) puts the task's folder.
    pub fn folder_in(&self, root: &Path) -> PathBuf {
        root.join(&self.prefix).components().collect()
    }

    /// Makes a repository of its own with the commit and its ancestors. Returns remarks.
    pub fn check_out(&self, root: &Path) -> Result<Vec<String>> {
        make_private_dir(root).with_context(|| format!("cannot make {}", root.display()))?;
        self.copy_history(root)?;
        let request = checkout::Request {
            repository: self.repository.clone(),
            start: self.commit.clone(),
            branch: None,
            copy: self.project.copy.clone(),
            is_trusted: false,
        };
        let remarks = checkout::complete(&request, root)?;
        cut_submodules(root)?;
        self.add_project_file(root)?;
        let dir = self.folder_in(root);
        anyhow::ensure!(
            dir.canonicalize().is_ok_and(|real| real == dir),
            "at that commit it has no folder {}",
            self.prefix.display()
        );
        Ok(remarks)
    }

    fn copy_history(&self, root: &Path) -> Result<()> {
        let source = self.repository.reader();
        let format = source.text(&["rev-parse", "--show-object-format"])?;
        // Only version 2 hands out any commit by its id, and a reflog would name the source.
        let git = Git::new(root).set("protocol.version", "2").set("core.logAllRefUpdates", "false");
        let format = format!("--object-format={format}");
        git.run(&["init", "--quiet", "--template=", &format, "--initial-branch=trial"])?;
        let refspec = format!("{}:refs/heads/trial", self.commit);
        let options = [
            "fetch",
            "--quiet",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--update-shallow",
            "--update-head-ok",
            "--",
        ];
        let operands = [&self.repository.common_dir, Path::new(&refspec)];
        let fetch = git.clone().set("protocol.file.allow", "always");
        fetch.run(&[&options.map(Path::new)[..], &operands].concat())?;
        git.run(&["reset", "--quiet", "--hard", "--no-recurse-submodules"])?;
        if let Ok(url) = source.text(&["config", "--get", "remote.origin.url"]) {
            // Submodules are found from the origin's URL, and memory knows the repository by it.
            git.run(&["config", "--", "remote.origin.url", &without_login(&url)])?;
        }
        Ok(())
    }

    /// Adds the project file if the checkout lacks it. Such a file was never committed, so it is
    /// left out of the trial's changes.
    fn add_project_file(&self, root: &Path) -> Result<()> {
        let file = root.join(PROJECT_FILE);
        if file.symlink_metadata().is_err() && !self.project.text.is_empty() {
            fs::write(file, &self.project.text)?;
            fs::create_dir_all(root.join(".git/info"))?;
            fs::write(root.join(".git/info/exclude"), format!("/{PROJECT_FILE}\n"))?;
        }
        Ok(())
    }
}

/// Takes from each submodule all but the commit that is checked out and its ancestors, and keeps git
/// from fetching more, there and in the repository itself.
fn cut_submodules(root: &Path) -> Result<()> {
    let repository = Repository::find(root)?;
    for key in ["protocol.allow", "protocol.file.allow"] {
        repository.reader().run(&["config", key, "never"])?;
    }
    for (folder, lines) in entries(&repository.reader())? {
        let folder = root.join(folder);
        if !lines[0].starts_with("160000") || !folder.join(".git").exists() {
            continue;
        }
        let git = Git::new(&folder);
        let deletions = git.run(&["for-each-ref", "--format=delete %(refname)"])?;
        git.feed(&["update-ref", "--no-deref", "--stdin"], &deletions)?;
        git.run(&["reflog", "expire", "--expire=all", "--all"])?;
        git.run(&["gc", "--quiet", "--prune=now"])?;
        cut_submodules(&folder)?;
    }
    Ok(())
}

fn copies_of(repository: &Repository) -> Result<Vec<PathBuf>> {
    let git = repository.reader();
    let worktrees = git.text(&["worktree", "list", "--porcelain"])?;
    let origin = git.text(&["config", "--get", "remote.origin.url"]).ok();
    let places = worktrees.lines().filter_map(|line| line.strip_prefix("worktree "));
    let places = places.chain(origin.as_deref().map(|url| url.trim_start_matches("file://")));
    Ok(places.filter_map(|place| repository.root.join(place).canonicalize().ok()).collect())
}
