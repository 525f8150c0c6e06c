//! This crate keeps `memory.jsonl`, the record of every task, and what is learned from it.

mod briefing;
mod circle;
mod identity;
mod index;
mod journal;
pub mod json_column;
mod learning;
mod lesson;
mod meaning;
mod period;
mod recall;
mod terms;
#[cfg(test)]
mod tests;
mod unlearning;

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::{Mutex, watch};

pub use self::briefing::Lessons;
pub use self::circle::Circle;
pub use self::identity::Identity;
use self::index::Fault;
pub use self::index::{GroupStats, Grouping, Index, Listing, PatternStats, Spend, Verdicts, Worth};
pub use self::journal::{Cursor, Imported, Journal};
pub use self::learning::{loop_threshold, taught_route};
pub use self::lesson::{Audience, Lesson};
pub use self::meaning::{Meaning, Near, Wait};
pub use self::period::Period;
pub use self::recall::{Query, hit, recall};
use hermes_config::Home;
use hermes_core::event::{Event, Observer, Progress};
use hermes_core::history::TaskRecord;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Error, Result};
use hermes_util::files::private_file;
use hermes_util::plain_text::TextFault;
use hermes_util::redact::Redactor;

#[derive(Clone)]
pub struct FileMemory {
    home: Home,
    pub journal: Journal,
    observer: Observer,
    appended: Arc<watch::Sender<()>>,
    /// Only one thread of this process works on the index, so a rebuild ties up no other threads.
    turn: Arc<Mutex<Option<OpenIndex>>>,
    outage: meaning::Outage,
}

/// The index stays open between questions, which spares each of them the parsing of its schema and
/// queries.
struct OpenIndex {
    index: Index,
    inode: u64,
}

/// This work is done with the index once that is up to date. If the work fails, it is tried again
/// on a new index.
trait IndexWork<T>: Fn(&Index, &Journal) -> anyhow::Result<T> + Send + Sync + 'static {}
impl<T, F: Fn(&Index, &Journal) -> anyhow::Result<T> + Send + Sync + 'static> IndexWork<T> for F {}

impl FileMemory {
    pub fn new(home: &Home, observer: Observer) -> Self {
        let (journal, appended, turn) =
            (Journal::new(home.memory()), Arc::default(), Arc::default());
        Self { home: home.clone(), journal, observer, appended, turn, outage: Arc::default() }
    }

    pub fn path(&self) -> PathBuf {
        self.home.memory()
    }

    /// Refuses a file that an editor has saved as UTF-16: lines added to it would spoil it for good.
    pub fn check_encoding(&self) -> Result<()> {
        if self.journal.is_utf16().unwrap_or(false) {
            return Err(not_utf8(&self.home.memory()));
        }
        Ok(())
    }

    /// Appends those of the events that an earlier try has not already put at the file's end.
    pub async fn append_once(&self, events: Vec<Event>) -> Result<()> {
        self.with_journal(move |journal| journal.append_once(events)).await?;
        self.note_growth();
        Ok(())
    }

    /// Wakes those who wait for [`changes`](Self::changes).
    pub fn note_growth(&self) {
        self.appended.send_replace(());
    }

    /// Returns a receiver that sees a change whenever this process appends an event.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.appended.subscribe()
    }

    /// Asks the index a question, after bringing it up to date, however long that takes.
    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl Fn(&Index) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.with_index(Duration::MAX, move |index: &Index, _: &Journal| Ok(question(index)?)).await
    }

    /// Asks like `ask`, for work that can do without the answer. It does not wait long for another
    /// process.
    pub async fn try_ask<T: Send + 'static>(
        &self,
        question: impl Fn(&Index) -> rusqlite::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.with_index(PATIENCE, move |index: &Index, _: &Journal| Ok(question(index)?)).await
    }

    pub async fn task(&self, id: &str) -> Result<Option<TaskRecord>> {
        let id = id.to_owned();
        self.ask(move |index| index.task(&id)).await
    }

    pub async fn events_of(&self, task_id: &str) -> Result<Vec<Event>> {
        let Some(task) = self.task(task_id).await? else { return Ok(Vec::new()) };
        self.with_journal(move |journal| journal.events_of(&task.task_id, task.span)).await
    }

    /// Returns how many lines hold no event and the number of the first such line, if there are
    /// any.
    pub async fn malformed(&self) -> Result<Option<(usize, usize)>> {
        let (lines, first, read_to) = self.ask(Index::malformed).await?;
        self.with_journal(move |journal| {
            let lines = lines as usize + usize::from(journal.is_cut_after(read_to as u64)?);
            if lines == 0 {
                return Ok(None);
            }
            Ok(Some((lines, journal.line_at(first.unwrap_or(read_to) as u64)?)))
        })
        .await
    }

    /// Adds the events of another memory file, but for those that are already here.
    pub async fn import(&self, path: &Path, redactor: Redactor) -> Result<Imported> {
        let (journal, path) = (self.journal.clone(), path.to_owned());
        blocking(move || {
            let other = Journal::new(path.clone());
            if other.is_utf16().at(&path)? || other.has_lossy_event().at(&path)? {
                return Err(not_utf8(&path));
            }
            journal.import(&other, &redactor).at(&path)
        })
        .await
    }

    /// Overwrites the lines of tasks that [`Index::unerased`] has listed.
    pub async fn erase(&self, task_ids: Vec<String>) -> Result<()> {
        self.erase_stray_vectors().await?;
        let path = self.home.index();
        let erase = move |index: &Index, journal: &Journal| {
            // An in-memory index stands in for an index file that cannot be changed, and that file
            // would keep the text.
            if index.db.path().is_none_or(str::is_empty) && path.is_file() {
                fs::remove_file(&path)?;
            }
            index.erase(journal, &task_ids)
        };
        self.with_index(Duration::MAX, erase).await
    }

    pub async fn with_journal<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Journal) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (journal, path) = (self.journal.clone(), self.home.memory());
        blocking(move || work(&journal).at(&path)).await
    }

    async fn with_index<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl IndexWork<T>,
    ) -> Result<T> {
        let (work, mut waited) = (Arc::new(work), Duration::ZERO);
        while waited < patience {
            let (mut turn, memory, work) =
                (self.turn.clone().lock_owned().await, self.clone(), work.clone());
            let unless_locked =
                move || match memory.home.lock_file("index").map(|file| (file.try_lock(), file)) {
                    Ok((Err(TryLockError::WouldBlock), _)) => Ok(None),
                    Ok((Ok(()), lock)) => memory.use_index(&mut turn, Some(lock), &*work).map(Some),
                    _ => memory.use_index(&mut turn, None, &*work).map(Some),
                };
            if let Some(answer) = blocking(unless_locked).await? {
                return Ok(answer);
            }
            tokio::time::sleep(LOCK_PAUSE).await;
            waited += LOCK_PAUSE;
            if waited == NOTE_AFTER {
                (self.observer)(Progress::Note("waiting for another process to index memory"));
            }
        }
        Err(Error::Busy("another process is busy with the index of memory. Try again soon".into()))
    }

    fn use_index<T>(
        &self,
        kept: &mut Option<OpenIndex>,
        lock: Option<File>,
        work: &impl IndexWork<T>,
    ) -> Result<T> {
        let mut fault = Fault::Machine;
        if lock.is_some() {
            let mut answer = self.work_on_disk(kept, work);
            if answer.as_ref().is_err_and(|error| Fault::of(error) == Fault::Index) {
                _ = fs::remove_file(self.home.index());
                answer = self.work_on_disk(kept, work);
            }
            match answer {
                Ok(answer) => return Ok(answer),
                Err(error) => fault = Fault::of(&error),
            }
        }
        // An in-memory index takes over, so a full or read-only disk makes the work slow, but not
        // wrong.
        let as_io = |error: anyhow::Error| error.downcast().unwrap_or_else(std::io::Error::other);
        let index = Connection::open_in_memory().map(Index::new).map_err(anyhow::Error::from);
        let answer = index.and_then(|index| self.work_on(&index, work));
        if answer.is_ok() && fault == Fault::Unclear {
            _ = fs::remove_file(self.home.index());
        }
        answer.map_err(as_io).at(&self.home.memory())
    }

    fn work_on_disk<T>(
        &self,
        kept: &mut Option<OpenIndex>,
        work: &impl IndexWork<T>,
    ) -> anyhow::Result<T> {
        let path = self.home.index();
        let inode = private_file().append(true).open(&path)?.metadata()?.ino();
        // Another process may have built the index again.
        let index = match kept.take().filter(|open| open.inode == inode) {
            Some(open) => open.index,
            None => Index::new(Connection::open(&path)?),
        };
        let answer = self.work_on(&index, work)?;
        _ = index.db.execute_batch("PRAGMA shrink_memory");
        *kept = Some(OpenIndex { index, inode });
        Ok(answer)
    }

    fn work_on<T>(&self, index: &Index, work: &impl IndexWork<T>) -> anyhow::Result<T> {
        index.catch_up(&self.journal, &self.observer)?;
        work(index, &self.journal)
    }
}

fn not_utf8(path: &Path) -> Error {
    TextFault::NotUtf8.in_file(path).into()
}

const PATIENCE: Duration = Duration::from_secs(2);
const LOCK_PAUSE: Duration = Duration::from_millis(5);
const NOTE_AFTER: Duration = Duration::from_secs(1);
