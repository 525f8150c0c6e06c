//! Fetches files from somebody else's repository. Nothing is checked out, so no filter or hook
//! runs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::git::{Git, fields, path};
use hermes_util::files::make_private_dir;

/// A foreign commit is kept in a bare repository of its own.
pub struct Foreign {
    git: Git,
    pub commit: String,
}

struct Entry {
    mode: String,
    id: String,
    size: usize,
    path: PathBuf,
}

impl Foreign {
    /// Fetches `reference`, which is a branch, a tag or a commit. `dir` is a new folder to keep the
    /// commit in.
    pub fn fetch(url: &str, reference: &str, dir: &Path) -> Result<Self> {
        ensure!(
            reference.starts_with(char::is_alphanumeric) && !reference.contains([':', '*', ' ']),
            "{reference:?} is no branch, tag or commit. Give one as the ref (--ref)"
        );
        make_private_dir(dir)?;
        let mut git = Git::new(dir).with("GIT_DIR", dir).with("GIT_LITERAL_PATHSPECS", "1");
        if url.starts_with("http://") {
            // Plain HTTP stays on this machine, where no proxy sees it.
            git = git.with("no_proxy", "*");
        }
        // Git has no terminal here, so a question from ssh would stop it until the time ran out.
        git = git.with("SSH_ASKPASS_REQUIRE", "force");
        git.run(&["init", "--quiet", "--bare", "--template="])?;
        let fetch = |option: &str, wanted: &[&str]| {
            git.run(&[&["fetch", "--quiet", option, "--", url], wanted].concat())
        };
        let name = match fetch("--depth=1", &[reference]) {
            Ok(_) => "FETCH_HEAD",
            // A server gives no commit by a short id, and some give none by a whole one.
            Err(_) if reference.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                fetch("--tags", &["+refs/heads/*:refs/remotes/origin/*"])?;
                reference
            }
            Err(error) => {
                bail!("{error:#}. Check the address and the ref (--ref), and that git can log in")
            }
        };
        let commit = git.text(&["rev-parse", "--verify", &format!("{name}^{{commit}}")]).ok();
        let commit = commit
            .with_context(|| format!("it has no commit {reference}. Check the ref (--ref)"))?;
        Ok(Self { git, commit })
    }

    /// Writes one file or folder of the commit to the same path in `top`. An empty `part` stands
    /// for the whole commit.
    pub fn copy(&self, part: &str, top: &Path, most_files: usize, most_bytes: u64) -> Result<()> {
        let entries = self.entries(part)?;
        ensure!(!entries.is_empty(), "commit {} has no {part:?}. Check the path", self.commit);
        let size: u64 = entries.iter().map(|entry| entry.size as u64).sum();
        ensure!(
            entries.len() <= most_files && size <= most_bytes,
            "it has {} files of {size} bytes there, which is too much for a plugin. Name one \
             skill by its path (--path)",
            entries.len()
        );
        let ids: String = entries.iter().map(|entry| format!("{}\n", entry.id)).collect();
        let printed = self.git.feed(&["cat-file", "--batch"], ids.as_bytes())?;

        let (mut rest, mut links) = (&printed[..], Vec::new());
        for entry in &entries {
            // For each entry, git prints a line about it, its bytes, and a newline.
            let start = memchr::memchr(b'\n', rest).map_or(0, |end| end + 1);
            let bytes = rest.get(start..start + entry.size).context("git cut a file short")?;
            rest = rest.get(start + entry.size + 1..).unwrap_or_default();
            let place = top.join(&entry.path);
            make_private_dir(place.parent().unwrap_or(top))?;
            if entry.mode != LINK {
                fs::write(&place, bytes)?;
                let mode = if entry.mode == PROGRAM { 0o700 } else { 0o600 };
                fs::set_permissions(&place, fs::Permissions::from_mode(mode))?;
            } else if entry.path == Path::new(part) {
                bail!("{part} is a link to {}. Give that as the path", path(bytes).display());
            } else {
                links.push((path(bytes), place));
            }
        }
        // Links come last, so that nothing is written through one.
        Ok(links.iter().try_for_each(|(target, place)| symlink(target, place))?)
    }

    fn entries(&self, part: &str) -> Result<Vec<Entry>> {
        let mut arguments = vec!["ls-tree", "-r", "-z", "--long", &self.commit, "--"];
        arguments.extend(Some(part).filter(|part| !part.is_empty()));
        let mut entries = Vec::new();
        for line in fields(&self.git.run(&arguments)?) {
            let tab = memchr::memchr(b'\t', line).context("git listed a file without a name")?;
            let (about, path) = (String::from_utf8_lossy(&line[..tab]), path(&line[tab + 1..]));
            ensure!(
                path.components().all(|part| matches!(part, Component::Normal(_))),
                "its path {path:?} leads out of the repository"
            );
            let [mode, "blob", id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
                bail!(
                    "{} is a submodule. Name a skill without one by its path (--path)",
                    path.display()
                );
            };
            entries.push(Entry { mode: mode.into(), id: id.into(), size: size.parse()?, path });
        }
        Ok(entries)
    }
}

const LINK: &str = "120000";
const PROGRAM: &str = "100755";
