//! Sets up a git that commits, signs, fetches and pushes as the user's own would.
//!
//! It runs in a stand-in repository that has the real one's objects, and the settings that hold
//! there, conditional includes resolved. So nothing that an agent wrote decides where a push goes or
//! what it runs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::git::{Git, config_entry, fields};
use crate::repository::Repository;

type Setting = (String, String);

pub struct UsersGit {
    git: Git,
    pub(super) repository: Repository,
    stand_in: TempDir,
}

impl UsersGit {
    /// `saved_config` takes the place of the repository's own settings, if an agent could have
    /// changed those.
    pub fn open(repository: &Repository, saved_config: Option<&Path>) -> Result<Self> {
        let (real, stand_in) = (repository.reader(), tempfile::tempdir()?);
        let git_dir = stand_in.path().join(".git");
        fs::create_dir_all(git_dir.join("refs"))?;
        fs::write(git_dir.join("HEAD"), "ref: refs/heads/landing\n")?;
        symlink(repository.common_dir.join("objects"), git_dir.join("objects"))?;
        _ = fs::copy(repository.common_dir.join("shallow"), git_dir.join("shallow"));
        // With these refs, a fetch and Git LFS know what need not be sent.
        let refs =
            ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes"];
        fs::write(git_dir.join("packed-refs"), real.run(&refs)?)?;

        let mut config = config_entry("core.repositoryformatversion", "1");
        config += &config_entry(
            "extensions.objectformat",
            &real.text(&["rev-parse", "--show-object-format"])?,
        );
        // A remote's path may be relative to the project.
        let mut git = Git::new(&repository.root).with("GIT_DIR", &git_dir);
        let (wanted, seen) = (settings(&real, saved_config)?, settings(&git, None)?);
        for (key, value) in lacking(&wanted, &seen) {
            let section = key.split('.').next().unwrap_or_default();
            match (section, key.as_str()) {
                ("include" | "includeif" | "extensions", _) => {}
                (
                    _,
                    "core.bare" | "core.worktree" | "lfs.storage" | "core.repositoryformatversion",
                ) => {}
                _ => config += &config_entry(key, value),
            }
        }
        fs::write(git_dir.join("config"), config)?;
        let lfs =
            wanted.iter().rfind(|(key, _)| key == "lfs.storage").map_or("lfs", |(_, path)| path);
        symlink(repository.common_dir.join(lfs), git_dir.join("lfs"))?;
        if git.run(&["var", "GIT_COMMITTER_IDENT"]).is_err() {
            git = git.set("user.name", "hermes-host").set("user.email", "hermes-host@localhost");
        }
        Ok(Self { git, repository: repository.clone(), stand_in })
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    pub(super) fn setting(&self, key: &str) -> Option<String> {
        self.git.text(&["config", "--get", key]).ok()
    }

    /// Returns a folder in which git finds the stand-in by itself.
    pub(super) fn folder(&self) -> PathBuf {
        self.stand_in.path().into()
    }
}

/// The stand-in reads the user's own files by itself, but not what they include for one repository.
/// Returns the settings that it lacks. Some keys take many values, which must not come twice.
fn lacking<'a>(wanted: &'a [Setting], seen: &'a [Setting]) -> Vec<&'a Setting> {
    let by_key = |settings: &'a [Setting]| {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        settings.iter().for_each(|it| values.entry(&it.0).or_default().push(it));
        values
    };
    let seen = by_key(seen);
    let rest = |(key, all): (_, Vec<_>)| {
        let known = seen.get(key).map_or(&[][..], Vec::as_slice);
        all.strip_prefix(known).unwrap_or(&all).to_vec()
    };
    by_key(wanted).into_iter().flat_map(rest).collect()
}

/// Returns each key with its value, in the order in which git reads them.
fn settings(real: &Git, saved_config: Option<&Path>) -> Result<Vec<Setting>> {
    let entry = |field: &[u8]| {
        let text = String::from_utf8_lossy(field);
        let (key, value) = text.split_once('\n').unwrap_or((&text, "true"));
        (key.to_owned(), value.to_owned())
    };
    let listed = real.run(&["config", "--list", "-z", "--show-scope"])?;
    let listed: Vec<_> = fields(&listed).collect();
    let is_wanted = |scope: &[u8]| match scope {
        b"command" => false,
        b"local" | b"worktree" => saved_config.is_none(),
        _ => true,
    };
    let live = listed.as_chunks().0.iter().filter(|[scope, _]| is_wanted(scope));
    let mut all: Vec<_> = live.map(|[_, field]| entry(field)).collect();
    if let Some(file) = saved_config {
        let list = ["config", "--list", "-z", "--includes", "--file"].map(Path::new);
        all.extend(fields(&real.run(&[&list[..], &[file]].concat())?).map(entry));
    }
    Ok(all)
}
