//! `memory.jsonl`, the record of every task, and what is learned from it.

mod history;
mod recall;

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub use self::history::TaskRecord;
pub use self::recall::recall;
use crate::error::{AtPath, Result};
use crate::event::Event;
use crate::home::{Home, private_file, read_or_empty};

#[derive(Clone)]
pub struct FileMemory {
    path: PathBuf,
}

impl FileMemory {
    pub fn new(home: &Home) -> Self {
        Self { path: home.memory() }
    }

    pub fn append(&self, event: &Event) -> Result<()> {
        let append = || {
            let mut file = private_file().read(true).append(true).open(&self.path)?;
            file.lock()?;
            // A line that a crash cut short must not take this one with it.
            let mut last = [b'\n'];
            if let Some(offset) = file.metadata()?.len().checked_sub(1) {
                file.read_exact_at(&mut last, offset)?;
            }
            let gap = if last == [b'\n'] { "" } else { "\n" };
            file.write_all(format!("{gap}{}\n", serde_json::to_string(event)?).as_bytes())?;
            file.sync_data()
        };
        append().at(&self.path)
    }

    /// Every event, oldest first. A missing file is a first run, and malformed lines are skipped.
    pub fn events(&self) -> Result<Vec<Event>> {
        let bytes = read_or_empty(&self.path)?;
        let text = String::from_utf8_lossy(&bytes);
        let parse = |line| serde_json::from_str(crate::text::without_bom(line)).ok();
        Ok(text.lines().filter_map(parse).collect())
    }

    /// Every task, oldest first.
    pub fn tasks(&self) -> Result<Vec<TaskRecord>> {
        Ok(history::join(&self.events()?))
    }
}
