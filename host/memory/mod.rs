//! `memory.jsonl`, the record of every task, and what is learned from it.

mod history;
mod index;
mod journal;
mod learning;
mod recall;
mod terms;

use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use tokio::sync::watch;

pub use self::history::TaskRecord;
pub use self::index::{Index, Listing, PatternStats};
pub use self::journal::{Cursor, Imported, Journal};
pub use self::learning::{dead_ends, loop_threshold, taught_route};
pub use self::recall::{Query, hit, recall};
use crate::config::Home;
use crate::model::event::Event;
use crate::util::error::{AtPath, Error, Result};
pub use crate::util::redact::Redactor;

#[derive(Clone)]
pub struct FileMemory {
    home: Home,
    pub journal: Journal,
    pub redactor: Redactor,
    appended: Arc<watch::Sender<()>>,
}

impl FileMemory {
    pub fn new(home: &Home) -> Self {
        let (journal, appended) = (Journal::new(home.memory()), Arc::default());
        Self { home: home.clone(), journal, redactor: Redactor::new(), appended }
    }

    /// Refuses a file that an editor has saved as UTF-16: lines added to it would spoil it for good.
    pub fn check_encoding(&self) -> Result<()> {
        if self.journal.is_utf16().unwrap_or(false) {
            Err(not_utf8(&self.home.memory()))
        } else {
            Ok(())
        }
    }

    /// Writes an event, after taking keys and tokens out of it.
    pub fn append(&self, event: &mut Event) -> Result<()> {
        self.redactor.payload(&mut event.payload);
        self.journal.append(std::slice::from_ref(event)).at(&self.home.memory())?;
        self.appended.send_replace(());
        Ok(())
    }

    /// Changes when this process appends an event.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.appended.subscribe()
    }

    /// Asks the index a question, after bringing it up to date.
    pub fn ask<T>(&self, question: impl Fn(&Index) -> rusqlite::Result<T>) -> Result<T> {
        index::ask(&self.home, &self.journal, question)
    }

    pub fn task(&self, id: &str) -> Result<Option<TaskRecord>> {
        self.ask(|index| index.task(id))
    }

    pub fn events_of(&self, task: &TaskRecord) -> Result<Vec<Event>> {
        self.journal.events_of(&task.task_id, task.span.clone()).at(&self.home.memory())
    }

    /// How many lines hold no event and the number of the first, if there are any.
    pub fn malformed(&self) -> Result<Option<(usize, usize)>> {
        let (lines, first, read_to) = self.ask(Index::malformed)?;
        let is_cut = self.journal.is_cut_after(read_to as u64).at(&self.home.memory())?;
        let lines = lines as usize + usize::from(is_cut);
        let number =
            || self.journal.line_at(first.unwrap_or(read_to) as u64).at(&self.home.memory());
        (lines > 0).then(|| Ok((lines, number()?))).transpose()
    }

    /// Adds the events of another memory file, but for those that are already here.
    pub fn import(&self, path: &Path) -> Result<Imported> {
        let other = Journal::new(path.into());
        if other.is_utf16().at(path)? || other.has_lossy_event().at(path)? {
            return Err(not_utf8(path));
        }
        let imported = self.journal.import(&other, &self.redactor).at(path)?;
        imported.forgotten.iter().try_for_each(|id| self.erase(id))?;
        Ok(imported)
    }

    /// Erases a task's lines, and leaves word for the plugins that have copies. What it cost stays,
    /// so that forgetting does not refund the day's budget.
    pub fn forget(&self, task: &TaskRecord) -> Result<()> {
        let spend = json!({ "costUsd": task.cost_usd, "endedAt": task.occurred_at });
        self.append(&mut Event::new(&task.task_id, "forgotten", spend))?;
        self.erase(&task.task_id)
    }

    fn erase(&self, task_id: &str) -> Result<()> {
        self.journal.erase(task_id).at(&self.home.memory())?;
        index::delete(&self.home)
    }
}

fn not_utf8(path: &Path) -> Error {
    Error::Usage(format!("{} is not UTF-8 text. Save it again as UTF-8", path.display()))
}
