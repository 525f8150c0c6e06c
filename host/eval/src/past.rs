//! This module picks the part of real memory that a trial may draw on.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::file::TaskEntry;
use hermes_core::event::Event;
use hermes_core::record::Record;
use hermes_memory::Journal;
use hermes_util::files::private_file;
use hermes_util::redact::Redactor;
use hermes_util::text::short_digest;

/// The past holds the tasks in `memory.jsonl` up to a place. The file's lines never move, so no
/// copy has to be kept for a later resume, and what is forgotten in the meantime is gone for trials
/// too.
pub struct Past {
    journal: Journal,
    pub bytes: u64,
    /// Tasks come in the order of their first lines.
    tasks: Vec<PastTask>,
}

struct PastTask {
    id: String,
    parent: Option<String>,
    wording: String,
    /// These are the line numbers of the task's first event and of its ending.
    lines: (usize, usize),
}

impl Past {
    pub fn read(journal: &Journal, bytes: u64) -> io::Result<Self> {
        let (mut tasks, mut places) = (Vec::<PastTask>::new(), HashMap::<String, usize>::new());
        for (line, event) in events(journal, bytes)?.enumerate() {
            let event = event?;
            let (text, parent) = (event.text("taskText"), event.text("parentId"));
            if let Some(place) = places.get(&event.task_id) {
                if matches!(Record::read(&event), Record::Ended(_)) {
                    tasks[*place].lines.1 = line;
                }
            } else if !text.is_empty() {
                places.insert(event.task_id.clone(), tasks.len());
                let parent = (!parent.is_empty()).then(|| parent.into());
                tasks.push(PastTask {
                    id: event.task_id.clone(),
                    parent,
                    wording: wording(text),
                    lines: (line, line),
                });
            }
        }
        Ok(Self { journal: journal.clone(), bytes, tasks })
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    pub fn has(&self, start_of_id: &str) -> bool {
        self.tasks.iter().any(|task| task.id.starts_with(start_of_id.trim()))
    }

    /// Returns the ids of the tasks that could give this task's answer away.
    pub fn hidden_from(&self, task: &TaskEntry, redactor: &Redactor) -> HashSet<String> {
        let wordings = [wording(&task.text), wording(&redactor.text(&task.text))];
        let is_named = |past: &PastTask, id: &String| past.id.starts_with(id.trim());
        let own = self.tasks.iter().filter(|past| {
            wordings.contains(&past.wording)
                || task.from.iter().chain(&task.hide).any(|id| is_named(past, id))
        });
        let mut hidden = self.families_of(own.map(|past| &*past.id).collect());
        // Any task that ended later may have seen the repository with the answer in it.
        let is_source = |past: &PastTask| task.from.iter().any(|id| is_named(past, id));
        let start =
            self.tasks.iter().find(|past| is_source(past)).map_or(usize::MAX, |it| it.lines.0);
        let later = self.tasks.iter().filter(|past| past.lines.1 >= start);
        hidden.extend(later.map(|past| past.id.clone()));
        hidden
    }

    /// Writes a memory file with all the tasks that are not in `hidden`.
    pub fn write_without(&self, hidden: &HashSet<String>, path: &Path) -> io::Result<()> {
        let mut file = BufWriter::new(private_file().write(true).truncate(true).open(path)?);
        for event in events(&self.journal, self.bytes)? {
            let event = event?;
            if !hidden.contains(&event.task_id) {
                serde_json::to_writer(&mut file, &event)?;
                file.write_all(b"\n")?;
            }
        }
        file.flush()
    }

    /// Returns these tasks, and all that retries and follow-ups link them to, in either direction.
    fn families_of<'a>(&'a self, mut open: Vec<&'a str>) -> HashSet<String> {
        let mut links: HashMap<&str, Vec<&str>> = HashMap::new();
        for task in &self.tasks {
            if let Some(parent) = &task.parent {
                links.entry(parent).or_default().push(&task.id);
                links.entry(&task.id).or_default().push(parent);
            }
        }
        let mut found = HashSet::new();
        while let Some(id) = open.pop() {
            if found.insert(id.to_owned()) {
                open.extend(links.get(id).into_iter().flatten());
            }
        }
        found
    }
}

fn events(journal: &Journal, bytes: u64) -> io::Result<impl Iterator<Item = io::Result<Event>>> {
    let lines = journal.lines(0)?;
    let lines =
        lines.take_while(move |line| line.as_ref().map_or(true, |it| it.span.start < bytes));
    Ok(lines.filter_map(|line| line.map(|line| line.event).transpose()))
}

/// Returns a digest that is the same for texts that differ only in case, spaces and punctuation.
fn wording(text: &str) -> String {
    short_digest(&text.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), ""))
}
