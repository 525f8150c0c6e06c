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

    /// Writes the commit's files to `top`. If they are too many, it writes only the file or folder
    /// `part`. Returns a sentence about each file of that part whose content lies elsewhere, and
    /// which is left out.
    pub fn copy(
        &self,
        part: &str,
        top: &Path,
        most_files: usize,
        most_bytes: u64,
    ) -> Result<Vec<String>> {
        let (submodules, mut entries): (Vec<_>, Vec<_>) =
            self.entries()?.into_iter().partition(|entry| entry.mode == SUBMODULE);
        let is_in_part = |entry: &Entry| entry.path.starts_with(part);
        ensure!(
            entries.iter().any(is_in_part),
            "commit {} has no {part:?}. Check the path",
            self.commit
        );
        let size = |entries: &[Entry]| entries.iter().map(|entry| entry.size as u64).sum::<u64>();
        let fits = |entries: &[Entry]| entries.len() <= most_files && size(entries) <= most_bytes;
        if !fits(&entries) {
            entries.retain(is_in_part);
        }
        ensure!(
            fits(&entries),
            "it has {} files of {} bytes there, which is too much for a plugin. Name one \
             skill by its path (--path)",
            entries.len(),
            size(&entries)
        );
        let ids: String = entries.iter().map(|entry| format!("{}\n", entry.id)).collect();
        let printed = self.git.feed(&["cat-file", "--batch"], ids.as_bytes())?;

        let left_out =
            |entry: &Entry, why| format!("{} is left out, because {why}", entry.path.display());
        let submodules = submodules.iter().filter(|entry| is_in_part(entry));
        let mut notes: Vec<_> = submodules.map(|it| left_out(it, "it is a submodule")).collect();
        let (mut rest, mut links) = (&printed[..], Vec::new());
        for entry in &entries {
            // For each entry, git prints a line about it, its bytes, and a newline.
            let start = memchr::memchr(b'\n', rest).map_or(0, |end| end + 1);
            let bytes = rest.get(start..start + entry.size).context("git cut a file short")?;
            rest = rest.get(start + entry.size + 1..).unwrap_or_default();
            if bytes.starts_with(LFS_POINTER) {
                ensure!(
                    entry.path != Path::new(part),
                    "{part} cannot be fetched, because {IN_LFS}"
                );
                notes.extend(is_in_part(entry).then(|| left_out(entry, IN_LFS)));
                continue;
            }
            let place = top.join(&entry.path);
            make_private_dir(place.parent().unwrap_or(top))?;
            if entry.mode != LINK {
                fs::write(&place, bytes)?;
                let mode = if entry.mode == PROGRAM { 0o700 } else { 0o600 };
                fs::set_permissions(&place, fs::Permissions::from_mode(mode))?;
            } else {
                links.push((path(bytes), place));
            }
        }
        // Links come last, so that nothing is written through one.
        links.iter().try_for_each(|(target, place)| symlink(target, place))?;
        Ok(notes)
    }

    fn entries(&self) -> Result<Vec<Entry>> {
        let arguments = ["ls-tree", "-r", "-z", "--long", &self.commit];
        let mut entries = Vec::new();
        for line in fields(&self.git.run(&arguments)?) {
            let tab = memchr::memchr(b'\t', line).context("git listed a file without a name")?;
            let (about, path) = (String::from_utf8_lossy(&line[..tab]), path(&line[tab + 1..]));
            ensure!(
                path.components().all(|part| matches!(part, Component::Normal(_))),
                "its path {path:?} leads out of the repository"
            );
            let [mode, _, id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
                bail!("git has listed {path:?} in an unknown form");
            };
            let size = if mode == SUBMODULE { 0 } else { size.parse()? };
            entries.push(Entry { mode: mode.into(), id: id.into(), size, path });
        }
        Ok(entries)
    }
}

/// Returns the real paths of the files that git tracks in the repository around a folder.
pub fn tracked_around(folder: &Path) -> Vec<PathBuf> {
    let list = || -> Result<Vec<PathBuf>> {
        let top =
            Path::new(&Git::new(folder).text(&["rev-parse", "--show-toplevel"])?).canonicalize()?;
        let listed = Git::new(&top).run(&["ls-files", "-z"])?;
        Ok(fields(&listed).map(|name| top.join(path(name))).collect())
    };
    list().unwrap_or_default()
}

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";
const IN_LFS: &str = "it is in Git LFS. To have it, clone the repository and install from there";
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";
const PROGRAM: &str = "100755";
