//! Writes the words of a landing: its branch's name, its commits' messages and its pull request.

use hermes_core::history::TaskRecord;
use hermes_core::state::TaskState;
use hermes_util::text::{clip, dollars, one_line, printable, short_id};

/// Returns a name such as `hermes/fix-the-bug-in-calc-py-3f2a9c1d`.
pub fn branch_name(task: &TaskRecord) -> String {
    let (text, mut name) = (subject(task).to_lowercase(), String::from("hermes/"));
    for word in text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
    {
        if name.chars().count() + word.chars().count() > 48 {
            break;
        }
        name += &format!("{word}-");
    }
    name + &short_id(&task.task_id)
}

pub fn subject(task: &TaskRecord) -> String {
    one_line(task.task_text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default(), 72)
}

/// Builds the message from the task's record, so the message is redacted.
pub fn commit_message(task: &TaskRecord) -> String {
    format!(
        "{}\n\n{}\n\n{TRAILER}: {}\n",
        subject(task),
        printable(task.summary.trim()),
        task.task_id
    )
}

pub fn pull_request_body(thread: &[TaskState]) -> String {
    let mut body = String::new();
    for task in thread.iter().map(|state| &state.record).filter(|task| !task.is_undone) {
        let check = match task.verified {
            Some(true) => "passed",
            Some(false) => "failed",
            None => "none ran",
        };
        let summary = clip(task.summary.trim(), 10_000);
        body += &format!("### {}\n\n{}\n\n", subject(task), printable(&summary));
        body += &format!(
            "- Status: {}\n- Check: {check}\n- Cost: {}\n",
            task.status,
            dollars(task.known_cost())
        );
        for line in task.proof.iter().flat_map(|proof| proof.lines()) {
            body += &format!("- Shown: {}\n", one_line(&line, 500));
        }
        for warning in &task.warnings {
            body += &format!("- Warning ({}): {}\n", warning.kind, one_line(&warning.detail, 500));
        }
        body += &format!("- Task: {}\n\n", task.task_id);
    }
    body
}

/// A pull request is a draft while its reviewer has something to look into.
pub fn is_draft(thread: &[TaskState]) -> bool {
    let tasks = thread.iter().map(|state| &state.record).filter(|task| !task.is_undone);
    tasks.flat_map(|task| &task.warnings).any(|warning| warning.kind.is_for_reviewer())
}

pub const TRAILER: &str = "Hermes-Task";
