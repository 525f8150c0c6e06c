//! When a task was at work, which is the only evidence that a change is the task's.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::area::{Area, changed_at, folded};
use super::record::Name;

/// A time in which the task could change something.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    /// Such as the id of a tool call.
    pub id: String,
    pub scope: Scope,
    pub from: SystemTime,
    /// `None` while it lasts.
    pub until: Option<SystemTime>,
    /// Its host died, so the folder went unwatched for long after its end.
    pub was_cut_off: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    /// From the root, and sorted. `None` stands for all files.
    files: Option<Vec<Name>>,
    /// Whose a change to one of those is.
    author: Author,
    /// Whose a new commit is.
    committer: Author,
}

/// In the order of growing evidence against the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Author {
    /// The user, or any program that is not the task's.
    Other,
    /// Either. The change is not counted as the task's.
    Unclear,
    /// Either, but it is counted as the task's, because undoing it can lose nothing.
    Likely,
    Task,
}

impl Scope {
    pub fn command(committer: Author) -> Self {
        Self { files: None, author: Author::Task, committer }
    }

    /// It changes only these files, which are given from the root.
    pub fn files(files: impl IntoIterator<Item = PathBuf>, committer: Author) -> Self {
        let mut files: Vec<Name> = files.into_iter().map(Name).collect();
        files.sort();
        Self { files: Some(files), author: Author::Task, committer }
    }

    /// Something of the task's is alive, but it may well be idle.
    pub fn unclear() -> Self {
        Self { files: None, author: Author::Unclear, committer: Author::Other }
    }

    /// The folders on the way to a file are covered too.
    fn covers(&self, path: &Path) -> bool {
        let Some(files) = &self.files else { return true };
        let is_listed = files.binary_search_by(|file| file.0.as_path().cmp(path)).is_ok();
        is_listed || files.iter().any(|file| Path::new(&folded(&file.0)).starts_with(folded(path)))
    }
}

/// Tells who has made the changes between two looks at a folder.
pub struct Witness<'a> {
    area: &'a Area,
    spans: Vec<Span>,
    /// When the earlier look began.
    since: SystemTime,
    has_own_clock: bool,
}

impl<'a> Witness<'a> {
    pub fn new(area: &'a Area, mut spans: Vec<Span>, since: SystemTime) -> Self {
        spans.retain(|span| span.until.is_none_or(|until| until >= since));
        Self { area, spans, since, has_own_clock: has_own_clock(&area.root) }
    }

    pub fn author_of(&self, path: &Path) -> Author {
        let covering: Vec<_> = self.spans.iter().filter(|span| span.scope.covers(path)).collect();
        if covering.is_empty() {
            return Author::Other;
        }
        let own_time = self.area.look_at(path).map(|metadata| changed_at(&metadata));
        // A file that is gone has no time, and one that was moved with its folder keeps an old one.
        let time = own_time.filter(|time| *time + TICK >= self.since).or_else(|| {
            let folders = path.ancestors().skip(1).filter_map(|it| self.area.look_at(it));
            folders.map(|folder| changed_at(&folder)).find(|time| *time + TICK >= self.since)
        });
        let verdict = |span: &&Span| match self.timing(span, time) {
            Timing::Before => Author::Other,
            Timing::During => span.scope.author,
            // Any later change in its folder hides when a file was deleted.
            Timing::After if own_time.is_none() => span.scope.author.min(Author::Likely),
            Timing::After if span.scope.files.is_some() => Author::Unclear,
            Timing::After => Author::Other,
        };
        covering.iter().map(verdict).max().unwrap_or(Author::Other)
    }

    /// For a folder whose own time says nothing of what has happened deep inside it.
    pub fn could_have_changed(&self, path: &Path) -> bool {
        let names_part =
            |span: &Span| span.scope.files.iter().flatten().any(|it| it.0.starts_with(path));
        self.spans.iter().any(|span| span.scope.files.is_none() || names_part(span))
    }

    /// Whose a change to the refs or the index is, which was made at this time.
    pub fn committer_at(&self, time: Option<SystemTime>) -> Author {
        let during = self.spans.iter().filter(|span| self.timing(span, time) == Timing::During);
        during.map(|span| span.scope.committer).max().unwrap_or(Author::Other)
    }

    /// Whether the file has been there, unchanged, since before the earlier look.
    pub fn is_old(&self, file: &Path) -> bool {
        let is_old = |metadata| changed_at(&metadata) + TICK < self.since;
        !self.has_own_clock && self.area.look_at(file).is_some_and(is_old)
    }

    fn timing(&self, span: &Span, time: Option<SystemTime>) -> Timing {
        match time.filter(|_| !self.has_own_clock || span.was_cut_off) {
            Some(time) if span.from > self.since && time + TICK < span.from => Timing::Before,
            Some(time) if span.until.is_some_and(|until| time > until) => Timing::After,
            _ => Timing::During,
        }
    }
}

#[derive(PartialEq)]
enum Timing {
    Before,
    During,
    After,
}

/// Ends the spans that a dead host has left open, at the time of its death. The time of the pulse
/// file is the host's last sign of life or, if the file holds a byte, that of its death.
pub fn cut_off(spans: &mut Vec<Span>, pulse: &Path) {
    let last_beat = pulse.metadata().and_then(|file| file.modified()).ok();
    let doubt = if has_died(pulse) { Duration::ZERO } else { 2 * BEAT };
    let mut doubtful = Vec::new();
    for span in spans.iter_mut() {
        span.was_cut_off = true;
        if span.until.is_none() {
            let end = last_beat.map_or(span.from, |time| time.max(span.from));
            // A change within the same tick of the clock may have come on either side.
            span.until = Some(end - Duration::from_nanos(1));
            let scope = Scope {
                files: span.scope.files.clone(),
                author: Author::Unclear,
                committer: span.scope.committer.min(Author::Unclear),
            };
            doubtful.push(Span { scope, from: end, until: Some(end + doubt), ..span.clone() });
        }
    }
    spans.extend(doubtful);
}

pub fn has_died(pulse: &Path) -> bool {
    pulse.metadata().is_ok_and(|file| file.len() > 0)
}

/// A server or a virtual machine's host may stamp the files, with a clock that differs from ours.
pub fn has_own_clock(root: &Path) -> bool {
    const NFS_SMB_CIFS_SMB2_FUSE_9P_CEPH: [u32; 7] =
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400];
    let kind = rustix::fs::statfs(root).map(|disk| disk.f_type as u32);
    kind.is_ok_and(|kind| NFS_SMB_CIFS_SMB2_FUSE_9P_CEPH.contains(&kind))
}

/// How often a host shows that it is alive.
pub const BEAT: Duration = Duration::from_secs(1);
/// How far the clock that stamps files may lag behind.
const TICK: Duration = Duration::from_millis(20);
