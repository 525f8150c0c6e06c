//! This module keeps the host's own copy of a repository that tasks name by its URL.
//!
//! The copy is an ordinary repository with no files checked out, so a task's worktree, snapshots
//! and landing work as they do in a user's own repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::git::{Git, config_entry, off_thread};
use super::landing::History;
use super::repository::Repository;
use super::worktree::Worktree;
use hermes_config::{Config, Home, PROJECT_FILE, ProjectConfig};
use hermes_core::repo_url::{PROTOCOLS, bare};
use hermes_util::files::make_private_dir;
use hermes_util::text::{shell_word, short_digest};

#[derive(Clone)]
pub struct Mirror {
    pub dir: PathBuf,
    pub url: String,
    /// Git logs in with the token in this variable, and not as this machine's user.
    token_variable: Option<String>,
}

impl Mirror {
    pub fn new(config: &Config, url: &str, dir: PathBuf) -> Self {
        Self { dir, url: url.into(), token_variable: config.forge_token_variable(url) }
    }

    /// Returns the real path of the folder for a URL's mirror, and makes that folder if need be.
    pub fn place(home: &Home, config: &Config, url: &str) -> Result<PathBuf> {
        let name = bare(url).rsplit(['/', ':']).next().unwrap_or_default();
        let name: String = name
            .chars()
            .filter(|it| it.is_ascii_alphanumeric() || "-_".contains(*it))
            .take(40)
            .collect();
        let dir = Worktree::real_parent(home, config)?
            .join("mirrors")
            .join(format!("{name}-{}", short_digest(url)));
        make_private_dir(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        Ok(dir)
    }

    /// Brings the mirror up to date, and returns the commit from which this worktree starts.
    pub async fn fetch(
        &self,
        home: &Home,
        base: Option<&str>,
        worktree: &Worktree,
    ) -> Result<String> {
        let _lock = self.lock(home).await?;
        let repository = self.update().await?;

        // An agent looks at this ref for the default branch, even if its task starts elsewhere.
        let default = self.download(&[], &[&format!("+HEAD:{DEFAULT_BRANCH}")]).await;
        let (own, pin) = (repository.clone(), worktree.start_ref());
        let known = match base.map(String::from) {
            Some(name) => off_thread(move || find(&own, &name)).await?,
            None => {
                default
                    .context("it has no default branch with a commit. Name a branch with --base")?;
                Some(DEFAULT_BRANCH.into())
            }
        };
        if let Some(base) = base.filter(|_| known.is_none()) {
            // The base may be a ref of the forge's own, such as a pull request's.
            let fetched = self.download(&[], &[&format!("+{base}:{pin}")]).await;
            fetched.with_context(|| {
                format!("it has no branch, tag or commit {base:?}. Pass another to --base")
            })?;
        }
        off_thread(move || {
            if let Some(commit) = &known {
                repository.reader().run(&["update-ref", "--no-deref", &pin, commit])?;
            }
            repository.commit(&pin).context("the task's start is no commit")
        })
        .await
    }

    /// Says whether a commit on one of the remote's branches conflicts with the base as it is now.
    pub async fn conflicts(&self, home: &Home, base: &str, commit: &str) -> Result<bool> {
        let _lock = self.lock(home).await?;
        let repository = self.update().await?;
        let (base, commit) = (base.to_owned(), commit.to_owned());
        off_thread(move || match find(&repository, &base)?.zip(find(&repository, &commit)?) {
            Some((base, commit)) => History::of(&repository).conflicts(&base, &commit),
            None => Ok(false),
        })
        .await
    }

    async fn lock(&self, home: &Home) -> Result<fs::File> {
        Ok(home.wait_for_lock(&format!("mirror-{}", short_digest(&self.url))).await?)
    }

    async fn update(&self) -> Result<Repository> {
        let own = self.clone();
        let repository = off_thread(move || own.set_up()).await?;
        let refspecs = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];
        self.download(&["--prune"], &refspecs).await?;
        Ok(repository)
    }

    /// Returns the repository's own settings from a worktree's starting commit, where no agent has
    /// written.
    pub fn project(&self, worktree: &Worktree) -> Result<ProjectConfig> {
        let (git, start) = (Repository::find(&self.dir)?.reader(), worktree.start_ref());
        if git.text(&["ls-tree", &start, "--", PROJECT_FILE])?.is_empty() {
            return Ok(ProjectConfig::default());
        }
        let bytes = git.run(&["cat-file", "blob", &format!("{start}:{PROJECT_FILE}")])?;
        Ok(ProjectConfig::parse(bytes, Path::new(PROJECT_FILE))?)
    }

    /// Writes the mirror's settings afresh each time. An agent outside the sandbox could have
    /// changed them, and a fetch has the host's credentials.
    fn set_up(&self) -> Result<Repository> {
        make_private_dir(&self.dir)?;
        let (git, git_dir) = (Git::new(&self.dir), self.dir.join(".git"));
        if !git_dir.join("HEAD").exists() {
            let list = ["ls-remote", "--", &self.url, "HEAD", "refs/heads/*"];
            let alone = self.fetching_git().with("GIT_DIR", "/dev/null");
            let alone = self.login().iter().fold(alone, |git, (key, value)| git.set(key, value));
            let listed = alone.text(&list)?;
            let has_long_ids = listed.split('\t').next().is_some_and(|id| id.len() == 64);
            let format =
                if has_long_ids { "--object-format=sha256" } else { "--object-format=sha1" };
            git.run(&["init", "--quiet", "--template=", format, "--initial-branch=hermes-mirror"])?;
        }
        let mut text = String::from(
            "[core]\n\trepositoryformatversion = 1\n\tbare = false\n[gc]\n\tauto = 0\n",
        );
        for key in ["extensions.objectformat", "extensions.refstorage"] {
            text.extend(
                git.text(&["config", "--local", key]).map(|value| config_entry(key, &value)),
            );
        }
        text.extend(self.login().iter().map(|(key, value)| config_entry(key, value)));
        let fresh = git_dir.join("config.fresh");
        fs::write(&fresh, text + &config_entry("remote.origin.url", &self.url))?;
        fs::rename(fresh, git_dir.join("config"))?;
        Repository::find(&self.dir)
    }

    /// Returns the settings that give git the token. They name only its variable, and put the
    /// user's own helpers aside, which would store it.
    fn login(&self) -> Vec<(String, String)> {
        let Some(variable) = &self.token_variable else { return Vec::new() };
        let key = format!("credential.{}.helper", self.url);
        let helper = format!(
            "!printf 'username=x-access-token\\npassword=%s\\n' $(printenv {}) #",
            shell_word(variable)
        );
        vec![(key.clone(), String::new()), (key, helper)]
    }

    fn fetching_git(&self) -> Git {
        Git::new(&self.dir).with("GIT_ALLOW_PROTOCOL", PROTOCOLS).unattended()
    }

    async fn download(&self, options: &[&str], refspecs: &[&str]) -> Result<()> {
        let git = self.fetching_git().with("GIT_DIR", self.dir.join(".git"));
        let fixed =
            ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        let arguments = [&fixed, options, &["--", "origin"], refspecs].concat();
        git.within(FETCH_TIME).call(&arguments).printed().await?;
        Ok(())
    }
}

/// Returns the commit that `--base` names among what has been fetched. Tasks' own branches do not
/// count.
fn find(repository: &Repository, base: &str) -> Result<Option<String>> {
    if repository.reader().run(&["check-ref-format", &format!("refs/heads/{base}")]).is_err() {
        bail!("{base:?} cannot name a branch, tag or commit. Pass another to --base");
    }
    ensure!(!base.starts_with(['-', '+']), "{base:?} cannot name a branch, tag or commit");
    let branch = base.strip_prefix("refs/heads/").unwrap_or(base);
    let mut names = vec![
        format!("refs/remotes/origin/{branch}"),
        format!("refs/tags/{base}"),
        format!("refs/remotes/{base}"),
    ];
    names.extend(base.chars().all(|digit| digit.is_ascii_hexdigit()).then(|| base.into()));
    Ok(names.iter().find_map(|name| repository.commit(name)))
}

const DEFAULT_BRANCH: &str = "refs/remotes/origin/HEAD";
const FETCH_TIME: Duration = Duration::from_hours(1);
