//! Tells which repository a folder belongs to, so that its worktrees and clones share their lessons.
//!
//! A repository is known by its marks: its first commit and the URL of its origin, or else its
//! folder. Two checkouts that share a mark are of one repository.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use hermes_config::Home;
use hermes_core::history::TaskRecord;
use hermes_core::repo_url::bare;
use hermes_git::{Repository, off_thread, top_of};
use hermes_util::clock::within;
use hermes_util::files::make_private_dir;
use hermes_util::text::short_digest;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// A task is recorded under these marks.
    pub marks: Vec<String>,
    /// These marks find the tasks that were recorded under their folder alone.
    places: Vec<String>,
}

/// A lineage is what git says of a checkout.
#[derive(Default, Serialize, Deserialize)]
struct Lineage {
    /// The stamp changes when the folder becomes another repository, or gets another origin.
    stamp: String,
    first_commits: Vec<String>,
    origin: Option<String>,
}

impl Identity {
    /// A task that names its repository has a `url`, and `dir` is then that repository's mirror.
    pub async fn of(home: &Home, dir: &Path, url: Option<&str>) -> Self {
        let top = top_of(dir).filter(|top| url.is_none() || *top == dir);
        let own = match top {
            Some(top) => Lineage::of(home, top).await,
            None => Lineage::default(),
        };
        let origin = url.map(String::from).or(own.origin);
        let mut commits = own.first_commits;
        let mut upstream = None;
        // A shallow clone lacks the first commit, but an origin on this machine has it.
        if let Some(source) = origin.as_deref().and_then(local_checkout) {
            let source = Lineage::of(home, &source).await;
            commits.extend(source.first_commits);
            upstream = source.origin;
        }
        commits.sort();
        commits.dedup();
        let mut marks: Vec<_> = commits.iter().map(|commit| format!("commit-{commit}")).collect();
        marks.extend(origin.iter().chain(&upstream).map(|url| url_mark(url)));
        let places = vec![folder_mark(top.unwrap_or(dir)), folder_mark(dir)];
        if marks.is_empty() {
            marks.push(places[0].clone());
        }
        Self { marks, places }
    }

    /// Returns all the marks under which this repository's tasks may have been recorded.
    pub(super) fn sought(&self) -> Vec<String> {
        let mut sought = [&self.marks[..], &self.places].concat();
        sought.dedup();
        sought
    }
}

/// A task of an earlier release has only its URL or its folder to go by.
pub(super) fn marks_of(task: &TaskRecord) -> Vec<String> {
    match (&task.repository[..], &task.repo) {
        ([], Some(url)) => vec![url_mark(url)],
        ([], None) => vec![folder_mark(task.dir.as_ref())],
        (marks, _) => marks.into(),
    }
}

impl Lineage {
    /// Git is asked once for each checkout, since it has to walk the whole history.
    async fn of(home: &Home, top: &Path) -> Self {
        let file = home.cache().join(format!("lineage-{}", short_digest(&top.to_string_lossy())));
        let cached = fs::read(&file).ok().and_then(|it| serde_json::from_slice::<Self>(&it).ok());
        let stamp = stamp(top);
        if let Some(cached) = cached.filter(|it| it.stamp == stamp) {
            return cached;
        }
        let (top, cache) = (top.to_owned(), home.cache());
        let ask = off_thread(move || {
            let git = Repository::find(&top)?.reader();
            let origin = git.text(&["config", "--local", "--get", "remote.origin.url"]).ok();
            // A mirror has only `refs/remotes/origin/HEAD` to start from.
            let walk = "rev-list --first-parent --max-parents=0 --ignore-missing HEAD refs/remotes/origin/HEAD --";
            let commits = git.text(&Vec::from_iter(walk.split(' '))).unwrap_or_default();
            let first_commits: Vec<_> = commits.lines().map(String::from).collect();
            let lineage = Self { stamp, first_commits, origin: origin.map(|it| plain(&it, &top)) };
            if !lineage.first_commits.is_empty() && make_private_dir(&cache).is_ok() {
                _ = fs::write(file, serde_json::to_vec(&lineage)?);
            }
            Ok(lineage)
        });
        // A walk that takes longer goes on, and its answer is there for the next task.
        within(PATIENCE, ask).await.and_then(Result::ok).unwrap_or_default()
    }
}

fn stamp(top: &Path) -> String {
    // In a linked worktree, `.git` is a file.
    let files = [".git", ".git/config", ".git/shallow"].map(|name| top.join(name).metadata());
    let files = files.iter().flatten().filter(|file| file.is_file());
    files.map(|file| format!("{} {}.{};", file.ino(), file.ctime(), file.ctime_nsec())).collect()
}

/// Returns an origin without its login, or as a whole path.
fn plain(url: &str, top: &Path) -> String {
    match url.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", without_login(rest)),
        None if url.contains(':') && !url.starts_with('/') => url.into(),
        None => top.join(url).canonicalize().map_or(url.into(), |it| it.to_string_lossy().into()),
    }
}

fn without_login(address: &str) -> &str {
    let host = address.split('/').next().unwrap_or_default();
    host.rfind('@').map_or(address, |at| &address[at + 1..])
}

fn local_checkout(url: &str) -> Option<PathBuf> {
    let path = Path::new(url.strip_prefix("file://").unwrap_or(url).trim_end_matches("/.git"));
    (path.is_absolute() && path.join(".git").exists()).then(|| path.into())
}

/// Returns a mark that is the same over HTTPS and over SSH. It is a digest, so that a URL's secrets
/// stay out of memory.
fn url_mark(url: &str) -> String {
    let address = match url.split_once("://") {
        Some((_, rest)) => without_login(rest).into(),
        None => without_login(url).replacen(':', "/", 1),
    };
    format!("url-{}", short_digest(bare(&address)))
}

pub(super) fn is_url_mark(mark: &str) -> bool {
    mark.starts_with("url-")
}

fn folder_mark(dir: &Path) -> String {
    format!("folder-{}", short_digest(&dir.to_string_lossy()))
}

const PATIENCE: Duration = Duration::from_secs(5);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_one_mark_however_it_is_reached() {
        let mark = url_mark("https://a.test/acme/shop");
        for url in [
            "git@a.test:acme/shop.git",
            "ssh://git@a.test/acme/shop/",
            "https://me:pw@a.test/acme/shop",
        ] {
            assert_eq!(url_mark(url), mark, "{url}");
        }
        assert_ne!(url_mark("https://a.test/acme/blog"), mark);
        assert_eq!(plain("https://me:pw@a.test/x@y", "/".as_ref()), "https://a.test/x@y");
    }
}
