//! `memory import`: takes in the events of another memory file.

use std::path::Path;

use super::Tasks;
use crate::memory::{Imported, Journal};
use crate::store::Fleet;
use crate::util::error::{AtPath, Result};

impl Tasks {
    /// Adds the events of another memory file, and erases the tasks that it says are forgotten.
    pub async fn import(&self, file: &Path) -> Result<Imported> {
        self.outbox.flush().await?;
        let imported = match self.store.fleet() {
            Some(fleet) => self.import_into(fleet, file).await?,
            None => self.memory.import(file, self.config.redactor.clone()).await?,
        };
        self.finish_forgetting().await?;
        Ok(imported)
    }

    /// This host's memory is only a copy. So the import is made on a copy of that, and what it adds
    /// goes to the fleet.
    async fn import_into(&self, fleet: &Fleet, file: &Path) -> Result<Imported> {
        let only_importer = self.store.lock("import").await?;
        let (copy, folder) = (self.memory.path(), self.config.home.fleet());
        let trial = tempfile::NamedTempFile::new_in(&folder).at(&folder)?;
        let known = if copy.exists() { std::fs::copy(&copy, &trial).at(&folder)? } else { 0 };
        let mut memory = self.memory.clone();
        memory.journal = Journal::new(trial.path().into());
        let imported = memory.import(file, self.config.redactor.clone()).await?;
        let mut added = memory.journal.lines(known).at(&folder)?.peekable();
        while added.peek().is_some() {
            let lines = added.by_ref().take(2000).collect::<Result<Vec<_>, _>>().at(&folder)?;
            only_importer.confirm().await?;
            fleet
                .add_past(&Vec::from_iter(lines.into_iter().filter_map(|line| line.event)))
                .await?;
        }
        self.outbox.flush().await?;
        Ok(imported)
    }
}
