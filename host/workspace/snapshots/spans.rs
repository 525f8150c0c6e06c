//! When a task was at work, which is the only evidence that a change is the task's.

use std::collections::BTreeSet;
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
    was_cut_off: bool,
    /// The recorded files that had been deleted when its host died, if that is known.
    gone_at_end: Option<BTreeSet<Name>>,
}

impl Span {
    pub fn open(id: &str, scope: Scope, from: SystemTime) -> Self {
        Self { id: id.into(), scope, from, until: None, was_cut_off: false, gone_at_end: None }
    }
}

/// What is known of a host's end.
pub struct Death {
    pub not_before: Option<SystemTime>,
    /// How much later it may have come.
    pub doubt: Duration,
    pub gone: Option<BTreeSet<Name>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    /// From the root, and sorted. `None` stands for all files.
    files: Option<Vec<Name>>,
    /// The files that it has been shown not to change.
    except: BTreeSet<Name>,
    /// Whose a change to one of the others is.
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
        Self { files: None, except: BTreeSet::new(), author: Author::Task, committer }
    }

    /// It changes only these files, which are given from the root.
    pub fn files(files: impl IntoIterator<Item = PathBuf>, committer: Author) -> Self {
        let mut files: Vec<Name> = files.into_iter().map(Name).collect();
        files.sort();
        Self { files: Some(files), ..Self::command(committer) }
    }

    /// Something of the task's is alive, but it may well be idle.
    pub fn unclear() -> Self {
        Self { author: Author::Unclear, ..Self::command(Author::Other) }
    }

    pub fn leave_out(&mut self, files: &[PathBuf]) {
        self.except.extend(files.iter().cloned().map(Name));
    }

    /// The folders on the way to a file are covered too.
    fn covers(&self, path: &Path) -> bool {
        let Some(files) = &self.files else { return !self.except.contains(path) };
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

    /// For a file that git shows. A dead host may have left word of which it had lost by then.
    pub fn author_of_deletion(&self, file: &Path) -> Author {
        let covering = || self.spans.iter().filter(|span| span.scope.covers(file));
        let by_word = |span: &Span| {
            let was_gone = span.gone_at_end.as_ref()?.contains(file);
            Some(if was_gone { span.scope.author } else { Author::Other })
        };
        covering().filter_map(by_word).max().unwrap_or_else(|| self.author_of(file))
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

    pub fn was_at_work(&self, time: Option<SystemTime>) -> bool {
        self.spans.iter().any(|span| self.timing(span, time) == Timing::During)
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

/// Ends the spans that a dead host has left open, at the time of its death.
pub fn cut_off(spans: &mut Vec<Span>, death: &Death) {
    let mut doubtful = Vec::new();
    for span in spans.iter_mut() {
        span.was_cut_off = true;
        if span.until.is_none() {
            let end = death.not_before.map_or(span.from, |time| time.max(span.from));
            // A change within the same tick of the clock may have come on either side.
            span.until = Some(end - Duration::from_nanos(1));
            span.gone_at_end.clone_from(&death.gone);
            let scope = Scope {
                author: Author::Unclear,
                committer: span.scope.committer.min(Author::Unclear),
                ..span.scope.clone()
            };
            doubtful.push(Span {
                scope,
                from: end,
                until: Some(end + death.doubt),
                ..span.clone()
            });
        }
    }
    spans.extend(doubtful);
}

/// A server or a virtual machine's host may stamp the files, with a clock that differs from ours.
pub fn has_own_clock(root: &Path) -> bool {
    const NFS_SMB_CIFS_SMB2_FUSE_9P_CEPH: [u32; 7] =
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400];
    let kind = rustix::fs::statfs(root).map(|disk| disk.f_type as u32);
    kind.is_ok_and(|kind| NFS_SMB_CIFS_SMB2_FUSE_9P_CEPH.contains(&kind))
}

/// How far the clock that stamps files may lag behind.
const TICK: Duration = Duration::from_millis(20);
