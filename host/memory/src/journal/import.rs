//! Adds another file's events, each only once.

use std::collections::HashSet;
use std::io;

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Journal;
use hermes_core::event::Event;
use hermes_core::record::Record;
use hermes_util::redact::Redactor;

#[derive(Default, Serialize)]
pub struct Imported {
    pub imported: usize,
    pub known: usize,
    pub malformed: usize,
}

impl Journal {
    pub fn import(&self, other: &Self, redactor: &Redactor) -> io::Result<Imported> {
        other.path.metadata()?;
        let identity = |event: &Event| {
            Sha256::digest(
                json!([
                    event.task_id,
                    event.kind,
                    event.occurred_at,
                    event.payload.get("step"),
                    event.payload.get("eventId")
                ])
                .to_string(),
            )
        };
        let (mut known, mut forgotten) = (HashSet::new(), HashSet::new());
        for event in self.lines(0)?.filter_map(|line| line.map(|line| line.event).transpose()) {
            let event = event?;
            known.insert(identity(&event));
            if let Record::Forgotten(_) = Record::read(&event) {
                forgotten.insert(event.task_id);
            }
        }
        let (mut counts, mut batch) = (Imported::default(), Vec::new());
        let mut end = 0;
        for line in other.lines(0)? {
            let line = line?;
            end = line.span.end;
            match line.event {
                None => counts.malformed += 1,
                Some(event)
                    if forgotten.contains(&event.task_id) || known.contains(&identity(&event)) =>
                {
                    counts.known += 1
                }
                Some(event) => {
                    redactor.payload(&mut batch.push_mut(event).payload);
                    counts.imported += 1;
                }
            }
            if batch.len() == 5000 {
                self.append(&std::mem::take(&mut batch))?;
            }
        }
        counts.malformed += usize::from(other.is_cut_after(end)?);
        self.append(&batch).map(|()| counts)
    }
}
