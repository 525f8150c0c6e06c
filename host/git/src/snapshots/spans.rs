//! Records when a task was at work, which is the only evidence that a change is the task's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::area::{Area, changed_at, folded};
use super::record::Name;

/// A span is a time in which the task could change something.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    /// The id may be that of a tool call, for example.
    pub id: String,
    pub scope: Scope,
    pub from: SystemTime,
    /// The end is `None` while the span lasts.
    pub until: Option<SystemTime>,
    /// The span's host died, so the folder went unwatched for long after the span's end.
    was_cut_off: bool,
    /// These recorded files had been deleted when the span's host died. The value is `None` if that
    /// is not known.
    gone_at_end: Option<BTreeSet<Name>>,
}

impl Span {
    pub fn open(id: &str, scope: Scope, from: SystemTime) -> Self {
        Self { id: id.into(), scope, from, until: None, was_cut_off: false, gone_at_end: None }
    }
}

/// This type holds what is known of a host's end.
pub struct Death {
    pub not_before: Option<SystemTime>,
    /// The death may have come this much later than `not_before`.
    pub doubt: Duration,
    pub gone: Option<BTreeSet<Name>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    /// The files are given from the root, and are sorted. `None` stands for all files.
    files: Option<Vec<Name>>,
    /// The span has been shown not to change these files.
    except: BTreeSet<Name>,
    /// The span's command names these files, so it may well have changed them.
    named: BTreeSet<Name>,
    /// A change to any other file in the scope counts as this author's.
    author: Author,
    /// A new commit counts as this author's.
    committer: Author,
}

/// Authors come in the order of growing evidence against the task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Author {
    /// The change comes from the user, or from any program that is not the task's.
    Other,
    /// The change may come from the task or from somebody else. It is not counted as the task's.
    Unclear,
    /// The change may come from the task or from somebody else. It is counted as the task's,
    /// because undoing it can lose nothing.
    Likely,
    Task,
}

impl Scope {
    pub fn command(committer: Author) -> Self {
        let (except, named) = (BTreeSet::new(), BTreeSet::new());
        Self { files: None, except, named, author: Author::Task, committer }
    }

    /// Notes the files that a command names, which are given from the root.
    pub fn naming(self, files: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { named: files.into_iter().map(Name).collect(), ..self }
    }

    /// Returns the scope of work that changes only these files, which are given from the root.
    pub fn files(files: impl IntoIterator<Item = PathBuf>, committer: Author) -> Self {
        let mut files: Vec<Name> = files.into_iter().map(Name).collect();
        files.sort();
        Self { files: Some(files), ..Self::command(committer) }
    }

    /// Says whether the work changes only files that it has named.
    pub fn is_of_files(&self) -> bool {
        self.files.is_some()
    }

    /// Returns the scope for a time when something of the task's is alive, but may well be idle.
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

/// A witness tells who has made the changes between two looks at a folder.
pub struct Witness<'a> {
    area: &'a Area,
    spans: Vec<Span>,
    /// The earlier look began at this time.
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
            // Any later change in a deleted file's folder hides when the file was deleted.
            Timing::After if own_time.is_none() => span.scope.author.min(Author::Likely),
            // Somebody has edited it before the look that would have shown what the span did to it.
            Timing::After if span.scope.files.is_some() || span.scope.named.contains(path) => {
                Author::Unclear
            }
            Timing::After => Author::Other,
        };
        covering.iter().map(verdict).max().unwrap_or(Author::Other)
    }

    /// Returns who deleted a file that git shows. A dead host may have left word of which files
    /// were gone when it died.
    pub fn author_of_deletion(&self, file: &Path) -> Author {
        let covering = || self.spans.iter().filter(|span| span.scope.covers(file));
        let by_word = |span: &Span| {
            let was_gone = span.gone_at_end.as_ref()?.contains(file);
            Some(if was_gone { span.scope.author } else { Author::Other })
        };
        covering().filter_map(by_word).max().unwrap_or_else(|| self.author_of(file))
    }

    /// Says whether the task could have changed a folder whose own time says nothing of what has
    /// happened deep inside it.
    pub fn could_have_changed(&self, path: &Path) -> bool {
        let names_part =
            |span: &Span| span.scope.files.iter().flatten().any(|it| it.0.starts_with(path));
        self.spans.iter().any(|span| span.scope.files.is_none() || names_part(span))
    }

    /// Returns the author of a change to the refs or the index that was made at this time.
    pub fn committer_at(&self, time: Option<SystemTime>) -> Author {
        let during = self.spans.iter().filter(|span| self.timing(span, time) == Timing::During);
        during.map(|span| span.scope.committer).max().unwrap_or(Author::Other)
    }

    pub fn was_at_work(&self, time: Option<SystemTime>) -> bool {
        self.spans.iter().any(|span| self.timing(span, time) == Timing::During)
    }

    /// Says whether the file has been there, unchanged, since before the earlier look.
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

/// The clock that stamps files may lag behind by this much.
const TICK: Duration = Duration::from_millis(20);
