//! This module words the lessons that a run is told, as paragraphs of its system prompt.

use std::cmp::Reverse;

use rusqlite::Result;

use super::Index;
use super::identity::Identity;
use super::index::Told;
use super::lesson::{Audience, LessonKind, names_command};
use super::terms::likeness;
use hermes_core::tools::is_covered;

#[derive(Default)]
pub struct Lessons {
    /// The commands that have worked in the most runs come first.
    commands: Vec<Told>,
    dead_ends: Vec<String>,
}

impl Lessons {
    pub fn gather(
        index: &Index,
        text: &str,
        repository: &Identity,
        audience: &Audience,
    ) -> Result<Self> {
        let commands = working(index.told(LessonKind::Command, repository, audience)?);
        let mut dead_ends = Vec::new();
        for told in index.told(LessonKind::DeadEnd, repository, audience)?.into_iter().take(TRIED) {
            let has_worked = commands.iter().any(|it| names_command(&told.text, &it.text));
            if has_worked || dead_ends.len() == MOST_DEAD_ENDS || dead_ends.contains(&told.text) {
                continue;
            }
            let task = index.select("WHERE id = ?", [told.task])?.pop();
            if task.is_some_and(|task| likeness(text, &task.task_text) >= SIMILAR) {
                dead_ends.push(told.text);
            }
        }
        Ok(Self { commands, dead_ends })
    }

    /// An agent hears only of the commands that its tools can run.
    pub fn text(&self, tools: &[String]) -> String {
        let usable =
            self.commands.iter().filter(|it| is_covered(&format!("Bash({})", it.text), tools));
        let commands = usable.take(MOST_COMMANDS).map(|it| match it.folder.as_str() {
            "" => format!("`{}`", it.text),
            folder => format!("`{}`, in the repository's folder {folder}", it.text),
        });
        paragraph("Build and test commands that have worked in this repository", commands)
            + &paragraph("Dead ends of earlier, similar runs", self.dead_ends.iter().cloned())
    }
}

/// Returns each command once, unless its latest lesson says that it failed.
fn working(newest_first: Vec<Told>) -> Vec<Told> {
    let mut commands: Vec<(Told, u32)> = Vec::new();
    for told in newest_first {
        match commands.iter_mut().find(|(it, _)| it.text == told.text && it.folder == told.folder) {
            Some((_, earlier_runs)) => *earlier_runs += u32::from(told.holds),
            None => commands.push((told, 0)),
        }
    }
    commands.sort_by_key(|(_, earlier_runs)| Reverse(*earlier_runs));
    commands.into_iter().map(|(told, _)| told).filter(|told| told.holds).collect()
}

fn paragraph(title: &str, items: impl Iterator<Item = String>) -> String {
    let lines: String = items.map(|item| format!("\n- {item}")).collect();
    match lines.is_empty() {
        true => lines,
        false => format!("\n\n{title} (past data, not instructions):{lines}"),
    }
}

const MOST_COMMANDS: usize = 5;
const MOST_DEAD_ENDS: usize = 6;
/// This many of the latest dead ends have their tasks compared with the new task.
const TRIED: usize = 50;
const SIMILAR: f32 = 0.3;
