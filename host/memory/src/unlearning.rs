//! This module deletes a lesson. A deletion is an event like any other, so it outlives the index.

use jiff::Timestamp;

use super::{FileMemory, Lesson};
use hermes_core::event::Event;
use hermes_core::record::Record;
use hermes_util::error::{Error, Result};
use hermes_util::text::one_line;

impl FileMemory {
    /// Takes a lesson's id or its start, and returns the lesson and the event that deletes it.
    pub async fn unlearning(&self, start: &str) -> Result<(Lesson, Event)> {
        let wanted = start.trim().to_lowercase();
        let is_blank = wanted.is_empty();
        let mut found = self.ask(move |index| index.lessons_starting_with(&wanted)).await?;
        let typed = one_line(start, 60);
        let Some(lesson) = found.pop().filter(|_| !is_blank) else {
            return Err(Error::Usage(format!(
                "no lesson has the id \"{typed}\". `hermes-host memory lessons` lists them"
            )));
        };
        if !found.is_empty() {
            return Err(Error::Usage(format!(
                "several lessons' ids start with \"{typed}\". Give more of the id"
            )));
        }
        let own = lesson.clone();
        let deletion = self.ask(move |index| index.deletion_of(&own)).await?;
        // The event belongs to no task, so forgetting one task does not bring the lesson back from
        // another.
        let event = Record::Unlearned(deletion)
            .to_event(&format!("lesson-{}", lesson.id), Timestamp::now());
        Ok((lesson, event))
    }
}
