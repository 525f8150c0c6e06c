//! Implements `diff`, `undo`, `discard` and `prune`.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Subcommand;

use super::output::{Output, count, log, write_bytes};
use super::target::{Place, Target};
use hermes_core::changes::Changes;
use hermes_engine::orchestrator::Services;
use hermes_engine::tasks::{PruneOptions, Pruned};
use hermes_util::clock::parse_duration;
use hermes_util::error::Result;
use hermes_util::text::short_id;

#[derive(Subcommand)]
pub enum Command {
    /// Print what a task changed, as a patch
    Diff {
        /// The task's id, or the start of it
        task: String,
        /// The changes of this failed attempt, counted from 1
        #[arg(long, value_name = "N")]
        attempt: Option<u32>,
        #[command(flatten)]
        place: Place,
    },
    /// Put back what a task changed; a second time, bring its changes back
    Undo {
        /// The task's id, or the start of it
        task: String,
        #[command(flatten)]
        place: Place,
    },
    /// Commit a task's changes to a branch of their own
    Land(Box<super::land::Land>),
    /// Remove a task's worktree and branch
    Discard {
        /// The task's id, or the start of it
        task: String,
        #[command(flatten)]
        place: Place,
    },
    /// Clear worktrees that are untouched or landed, and old logs and snapshots
    Prune {
        /// Say what would go, and remove nothing
        #[arg(long)]
        dry_run: bool,
        /// Also remove worktrees whose work is not landed
        #[arg(long, visible_alias = "force")]
        unlanded: bool,
        /// The age from which a task's log and snapshots go
        #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_duration)]
        older_than: Duration,
        #[command(flatten)]
        place: Place,
    },
}

pub async fn run(services: Services, command: Command, output: Output) -> Result<u8> {
    let at = |place| Target::new(services, &place);
    match command {
        Command::Diff { task, attempt, place } => {
            let diff = at(place)?.diff(&task, attempt).await?;
            for remark in &diff.remarks {
                log(&format!("warning: {remark}"));
            }
            if diff.patch.is_empty() && !output.json {
                log(if diff.files.is_empty() {
                    "The task changed no file."
                } else {
                    "The task changed only modes."
                });
            } else if output.json || std::io::stdout().is_terminal() {
                output.print(&diff, || diff.patch.clone());
            } else {
                write_bytes(&diff.exact_patch);
            }
        }
        Command::Undo { task, place } => {
            let undo = at(place)?.undo(&task).await?;
            for remark in &undo.remarks {
                log(&format!("note: {remark}"));
            }
            output.print(&undo, || {
                let (id, files) = (
                    short_id(&undo.task_id),
                    Changes::new(undo.files.clone()).lines(20).join("\n  "),
                );
                match undo.undone {
                    true => format!(
                        "Task {id} is undone. `undo` it again to bring its changes back.\n  {files}"
                    ),
                    false => format!("The changes of task {id} are back.\n  {files}"),
                }
            });
        }
        Command::Land(land) => {
            return super::land::land(&at(land.place.clone())?, *land, output).await;
        }
        Command::Discard { task, place } => {
            let gone = at(place)?.discard(&task).await?;
            output.print(&gone, || {
                let tip = gone.commit.as_ref().map(|it| format!(", which was at {}", short_id(it)));
                let tip = tip.unwrap_or_default();
                match gone.is_branch_kept {
                    true => {
                        format!("Removed {}. What was landed stays on its branch.", gone.worktree)
                    }
                    false => {
                        format!("Removed {} and the branch {}{tip}.", gone.worktree, gone.branch)
                    }
                }
            });
        }
        Command::Prune { dry_run, unlanded, older_than, place } => {
            let pruned = at(place)?.prune(PruneOptions { dry_run, unlanded, older_than }).await?;
            output.print(&pruned, || describe(&pruned));
        }
    }
    Ok(0)
}

fn describe(pruned: &Pruned) -> String {
    let verb = if pruned.dry_run { "Would remove" } else { "Removed" };
    let mut lines: Vec<String> =
        pruned.worktrees.iter().map(|root| format!("{verb} the worktree {root}")).collect();
    lines.extend(
        pruned
            .branches
            .iter()
            .map(|name| format!("{verb} the branch {name}, which has been pushed")),
    );
    if !pruned.tasks.is_empty() {
        lines.push(format!(
            "{verb} the logs and snapshots of {}",
            count(pruned.tasks.len(), "old task")
        ));
    }
    if pruned.caches > 0 {
        lines.push(format!("{verb} the sandbox's caches of {}", count(pruned.caches, "project")));
    }
    lines.extend(pruned.kept.iter().map(|kept| format!("Kept {}: {}", kept.worktree, kept.reason)));
    if lines.is_empty() { "Nothing to prune.".into() } else { lines.join("\n") }
}
