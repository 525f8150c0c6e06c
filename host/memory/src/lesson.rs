//! This module says what a task teaches. Lessons are worked out from the task's events, so they go
//! when it is forgotten.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use hermes_core::history::{TaskRecord, TaskStatus};
use hermes_core::task::Intervention;
use hermes_core::verdict::Verdict;
use hermes_util::redact::Redactor;
use hermes_util::text::one_line;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LessonKind {
    /// A build or test command has worked.
    Command,
    DeadEnd,
    /// The operator chose a pattern for this text.
    Route,
}

/// This is a lesson as the operator sees it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lesson {
    pub id: String,
    pub kind: LessonKind,
    pub text: String,
    /// A command ran in this folder, which counts from the top of the repository. It is empty for
    /// the top itself.
    pub folder: String,
    /// The lesson is for this pattern, or for all patterns if this is null.
    pub pattern: Option<String>,
    /// This is the URL or the folder of the last task that taught the lesson.
    pub repository: String,
    /// This is the id of the last task that taught the lesson.
    pub task_id: String,
    /// This many tasks have taught the lesson.
    pub tasks: u32,
}

impl Lesson {
    /// Lines that the original system wrote were never redacted.
    pub fn redacted(self, redactor: &Redactor) -> Self {
        Self { text: redactor.text(&self.text), ..self }
    }
}

/// A teaching is a lesson as one task has taught it.
pub(super) struct Teaching {
    pub kind: LessonKind,
    pub text: String,
    pub folder: String,
    /// The owner decides which patterns may hear the lesson, as [`Audience`] describes.
    pub owner: String,
    /// This is false for a command that has failed, which withdraws what earlier tasks taught of
    /// that command.
    pub holds: bool,
}

/// An audience is a pattern that asks for lessons.
#[derive(Clone)]
pub struct Audience {
    pub pattern: String,
    pub is_added: bool,
}

impl Audience {
    /// Returns the owners whose lessons this pattern may hear. An added pattern may take a bundled
    /// one's name, so the name alone does not say whose a lesson is.
    pub(super) fn owners(&self) -> Vec<String> {
        let own = self.is_added.then(|| format!("{ADDED}{}", self.pattern));
        [EVERYONE.into(), self.pattern.clone()].into_iter().chain(own).collect()
    }

    pub fn may_hear_of(&self, task: &TaskRecord) -> bool {
        self.is_added || !task.has_added_pattern
    }
}

/// Returns the pattern that an owner stands for.
pub(super) fn pattern_of(owner: &str) -> Option<String> {
    (owner != EVERYONE).then(|| owner.trim_start_matches(ADDED).into())
}

impl Teaching {
    /// Returns a key that is the same for the same lesson, in any repository.
    pub fn key(&self) -> String {
        digest(&[&self.kind.to_string(), &self.owner, &self.folder, &self.text])
    }
}

pub(super) fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}

pub(super) fn taught_by(task: &TaskRecord) -> Vec<Teaching> {
    let mut taught = Vec::new();
    let teaching = |kind, text: String, owner: &str| Teaching {
        kind,
        text,
        folder: String::new(),
        owner: owner.into(),
        holds: true,
    };
    if task.named {
        taught.push(teaching(LessonKind::Route, one_line(&task.task_text, 400), &task.pattern));
    }
    if task.status.ending().is_none() {
        return taught;
    }
    let own = format!("{}{}", if task.has_added_pattern { ADDED } else { "" }, task.pattern);
    let worked = || task.commands.iter().filter(|tried| tried.worked);
    for intervention in task.interventions.iter().filter(|it| is_dead_end(it)) {
        if !worked().any(|tried| names_command(&intervention.reason, &tried.command)) {
            taught.push(teaching(LessonKind::DeadEnd, one_line(&intervention.reason, 400), &own));
        }
    }
    // Such a run's commands may have worked only thanks to a change that nobody wants.
    if matches!(
        task.verdict(),
        Some(Verdict::Undone | Verdict::Discarded | Verdict::Closed | Verdict::TestsWeakened)
    ) {
        return taught;
    }
    // A test that fails in a run which fails says nothing against the command.
    let is_done = task.status == TaskStatus::Completed;
    for tried in task.commands.iter().filter(|tried| tried.worked || is_done) {
        let owner = if task.has_added_pattern { &own } else { EVERYONE };
        taught.push(Teaching {
            folder: one_line(&tried.folder, 200),
            holds: tried.worked,
            ..teaching(LessonKind::Command, one_line(&tried.command, 200), owner)
        });
    }
    taught
}

/// Says whether the agent tried something that led nowhere. What was withheld was never tried, a
/// failed check is no fault of the check's, and a limit or a silent model says nothing of the
/// approach.
fn is_dead_end(intervention: &Intervention) -> bool {
    intervention.is_about_a_call() && (!intervention.early || intervention.stopped)
}

/// Says whether the supervisor's reason is about this command.
pub(super) fn names_command(reason: &str, command: &str) -> bool {
    ["`", " 2>&1", " |"].iter().any(|end| reason.contains(&format!("{command}{end}")))
}

impl fmt::Display for LessonKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

const EVERYONE: &str = "";
/// No pattern's name holds this prefix.
const ADDED: &str = "/";
