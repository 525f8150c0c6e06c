//! Walks through the briefing with the person at the terminal.

use serde_json::{Value, json};

use super::describe_entry;
use crate::control::Action;
use crate::land::land_with;
use crate::output::{Output, log};
use crate::remote::{Remote, task_path};
use crate::run::{report, run_until_signal};
use crate::target::Target;
use crate::terminal::Terminal;
use hermes_core::approver::Question;
use hermes_core::landing::Reach;
use hermes_core::task::Task;
use hermes_engine::tasks::{BriefingEntry, Confidence, TaskAction};
use hermes_util::error::Result;
use hermes_util::text::short_id;

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Diff,
    Land(Reach),
    Continue,
    Undo,
    Discard,
    Dismiss,
    Skip,
    Quit,
}

/// Each has its key, its name, and the actions of which the host must have one open.
const CHOICES: [(&str, &str, Choice, &[TaskAction]); 10] = [
    ("d", "diff", Choice::Diff, &[]),
    ("l", "land", Choice::Land(Reach::Commit), &[TaskAction::Land]),
    ("p", "push", Choice::Land(Reach::Push), &[TaskAction::Land, TaskAction::Push]),
    (
        "r",
        "pull request",
        Choice::Land(Reach::PullRequest),
        &[TaskAction::Land, TaskAction::Push, TaskAction::OpenPullRequest],
    ),
    ("c", "continue", Choice::Continue, &[TaskAction::Continue]),
    ("u", "undo", Choice::Undo, &[TaskAction::Undo]),
    ("x", "discard", Choice::Discard, &[TaskAction::Discard]),
    ("m", "dismiss", Choice::Dismiss, &[TaskAction::Dismiss]),
    ("s", "skip", Choice::Skip, &[]),
    ("q", "quit", Choice::Quit, &[]),
];

struct Walk<'a> {
    target: &'a Target,
    terminal: &'a Terminal,
    output: Output,
    /// With no serving host, these run here once the walk is over.
    follow_ups: Vec<Task>,
}

pub async fn walk(
    target: &Target,
    terminal: &Terminal,
    entries: Vec<&BriefingEntry>,
    output: Output,
) -> Result<()> {
    let mut walk = Walk { target, terminal, output, follow_ups: Vec::new() };
    for (entry, number) in entries.iter().zip(1..) {
        let heading = format!("\n{number} of {}:\n{}", entries.len(), describe_entry(entry));
        let goes_on = match &entry.question {
            Some(question) => walk.answer(question, &heading).await,
            // The follow-ups that have been typed so far must still run.
            None => walk.decide(entry, &heading).await.unwrap_or_else(|error| {
                log(&format!("error: {error}"));
                true
            }),
        };
        if !goes_on {
            break;
        }
    }
    if let Target::Home(home) = target {
        for task in walk.follow_ups {
            let outcome = run_until_signal(&home.worker, task).await?;
            report(&outcome, output);
            if outcome.status == hermes_core::task::Status::Aborted {
                break;
            }
        }
        home.delivery.flush(crate::FLUSH_TIME).await;
    }
    Ok(())
}

impl Walk<'_> {
    /// Returns whether the walk goes on.
    async fn answer(&self, asked: &Question, heading: &str) -> bool {
        let prompt = if asked.from_agent {
            "Your answer, Enter to skip, or q to quit: "
        } else {
            "y approve, n deny, Enter to skip, q to quit: "
        };
        let (question, mut heading) = (Some(asked.id.clone()), heading);
        let action = loop {
            let Some(said) = self.terminal.ask_unless_closed(heading, prompt).await else {
                return false;
            };
            heading = "";
            let number = said.parse::<usize>().ok().and_then(|it| it.checked_sub(1));
            let chosen = number.and_then(|it| asked.choices.get(it)).cloned();
            let (approved, pattern) = match said.to_lowercase().as_str() {
                "" | "s" => return true,
                "q" => return false,
                _ if asked.from_agent => {
                    break Action::Answer { text: chosen.unwrap_or(said), question };
                }
                "y" | "yes" | "approve" => (true, None),
                "n" | "no" | "deny" => (false, None),
                _ if chosen.is_some() => (true, chosen),
                _ => continue,
            };
            break Action::Decide { approved, question, pattern, reason: None };
        };
        match self.target.act(&asked.task_id, action).await {
            Ok(_) => log("Sent."),
            Err(error) => log(&format!("error: {error}")),
        }
        true
    }

    /// Returns whether the walk goes on. After a refusal, the same entry is offered again.
    async fn decide(&mut self, entry: &BriefingEntry, heading: &str) -> Result<bool> {
        let (open, mut heading) = (self.target.actions(&entry.task_id).await?, heading);
        // An earlier landing may have taken this task along.
        let is_landed = self.target.account(&entry.task_id).await?.task.landed.is_some();
        if is_landed && entry.landed.is_none() {
            return Ok(true);
        }
        let offered = CHOICES.iter().filter(|(_, _, choice, needs)| match choice {
            Choice::Diff => entry.has_changes(),
            Choice::Undo if entry.has_worktree => false,
            _ => needs.is_empty() || needs.iter().any(|action| open.contains(action)),
        });
        let offered: Vec<_> = offered.collect();
        let names: Vec<_> = offered.iter().map(|(key, name, ..)| format!("{key} {name}")).collect();
        loop {
            let said =
                self.terminal.ask_unless_closed(heading, &format!("{}? ", names.join(", "))).await;
            let said = said.unwrap_or("q".into()).to_lowercase();
            heading = "";
            let chosen = offered.iter().find(|(key, name, ..)| said == *key || said == *name);
            match chosen.map(|it| it.2).or(said.is_empty().then_some(Choice::Skip)) {
                None => {}
                Some(Choice::Quit) => return Ok(false),
                Some(choice) => match self.take(choice, entry).await {
                    Ok(true) => return Ok(true),
                    Ok(false) => {}
                    Err(error) => log(&format!("error: {error}")),
                },
            }
        }
    }

    /// Returns whether that has dealt with the entry.
    async fn take(&mut self, choice: Choice, entry: &BriefingEntry) -> Result<bool> {
        let (target, id) = (self.target, &entry.task_id);
        match choice {
            Choice::Diff => return self.show_diff(entry).await.map(|()| false),
            Choice::Land(reach) => {
                let is_doubtful =
                    entry.confidence == Confidence::Doubtful && entry.landed.is_none();
                let question = format!("{} Land it all the same?", entry.verdict);
                if is_doubtful && !self.terminal.confirm(&question).await {
                    return Ok(false);
                }
                land_with(target, id, reach.into(), self.output).await?;
            }
            Choice::Continue => {
                let text = self.terminal.ask("What next?", "> ").await;
                if text.is_empty() {
                    return Ok(false);
                }
                self.follow_up(id, text).await?;
            }
            Choice::Discard => {
                if entry.has_changes()
                    && !self.terminal.confirm("Delete its worktree and branch?").await
                {
                    return Ok(false);
                }
                log(&format!("Removed {}.", target.discard(id).await?.worktree));
            }
            Choice::Undo => target.undo(id).await.map(|_| log("Undone."))?,
            Choice::Dismiss => target.dismiss(id).await?,
            Choice::Skip | Choice::Quit => {}
        }
        Ok(true)
    }

    /// Shows the changes of all tasks that the entry stands for, oldest first.
    async fn show_diff(&self, entry: &BriefingEntry) -> Result<()> {
        let mut patches = Vec::new();
        for id in entry.earlier_ids.iter().chain([&entry.task_id]) {
            patches.push(self.target.diff(id, None).await?.patch);
        }
        self.output.print(&(), || patches.concat());
        Ok(())
    }

    async fn follow_up(&mut self, id: &str, text: String) -> Result<()> {
        let queue = async |host: &Remote| -> Result<()> {
            let queued: Value =
                host.post(&task_path(id, "continue")?, &json!({ "text": text })).await?;
            log(&format!(
                "Queued as task {}.",
                short_id(queued["taskId"].as_str().unwrap_or_default())
            ));
            Ok(())
        };
        let home = match self.target {
            Target::Host(host) => return queue(host).await,
            Target::Home(home) => home,
        };
        if let Ok(host) = Remote::new(&home.config.home, None)
            && host.task(id).await.is_ok()
        {
            return queue(&host).await;
        }
        self.follow_ups.push(home.tasks.follow_up(id, text).await?);
        log("No host is serving, so it runs here once you are through.");
        Ok(())
    }
}
