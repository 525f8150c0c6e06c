//! Implements `submit`, for one task or for a backlog.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::args::Connection;
use super::backlog::{Backlog, Item};
use super::follow;
use super::output::{Output, count, log, table};
use super::remote::Remote;
use super::run::report_preview;
use super::task_args::task_text;
use hermes_config::{Config, Home};
use hermes_core::task::{Spelling, Task, TaskOptions, UNKNOWN, check_text};
use hermes_engine::orchestrator::Preview;
use hermes_engine::tasks::{Unsuited, leaves_place_open, why_no_worktree};
use hermes_git::{Repository, off_thread};
use hermes_util::error::{Error, Result};
use hermes_util::plain_text::{USUAL_LIMIT, read_text};
use hermes_util::text::{one_line, short_id};

#[derive(Args)]
pub struct Submit {
    /// What to do, in plain words; - reads it from stdin
    #[arg(required_unless_present = "each", conflicts_with = "each")]
    text: Option<String>,
    /// Queue each line of a file, or each open item of its Markdown list; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "follow")]
    each: Option<PathBuf>,
    /// Have the host say what would run and what it could cost, and queue nothing
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
    #[command(flatten)]
    options: TaskOptions,
    /// An idempotency key: submitting with it again gives the same task
    #[arg(long, value_parser = idempotency_key)]
    key: Option<String>,
    /// Follow the task to its end
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    connection: Connection,
}

const MOST_TASKS: usize = 1000;

pub async fn submit(home: &Home, arguments: Submit, output: Output) -> Result<u8> {
    let Submit { text, each, dry_run, options, key, follow, connection } = arguments;
    let (remote, options) = (Remote::new(home, connection.url)?, options.with_files_read()?);
    let Some(file) = each else {
        let task = options
            .clone()
            .over(Task::new(task_text(text.unwrap_or_default())?, "."), Spelling::Flag)?;
        if dry_run {
            return Ok(report_preview(&remote.preview(&task, options).await?, output));
        }
        let id = remote.submit(&task, options, key).await?;
        warn_of_surprises(&remote, home, &task, &id).await;
        if follow {
            return follow::remote(&remote, home, &id, output).await;
        }
        output.print(&json!({ "taskId": id }), || id.clone());
        return Ok(0);
    };

    let checked = check_all(&remote, &file, &options).await?;
    let most_usd: f64 = checked.iter().filter_map(Checked::most_usd).sum();
    let unknown = match checked.iter().filter(|it| it.most_usd().is_none()).count() {
        0 => String::new(),
        unknown => format!(", beside {unknown} whose cap is not known yet"),
    };
    let total = format!(
        "{}, which could cost at most ${most_usd:.2}{unknown}",
        count(checked.len(), "task")
    );
    if dry_run {
        let listed = checked.iter().map(
            |it| json!({ "line": it.line, "taskText": it.task.text, "maxCostUsd": it.most_usd() }),
        );
        output.print(&Vec::from_iter(listed), || {
            let rows =
                checked.iter().map(|it| vec![it.line.to_string(), one_line(&it.task.text, 80)]);
            format!("{}\nThat is {total}.", table(&["LINE", "TASK"], rows))
        });
        return Ok(0);
    }
    remote.check_room(checked.len()).await?;
    for (place, Checked { line, task, .. }) in checked.iter().enumerate() {
        let key = key
            .as_ref()
            .map(|key| format!("{key}-{}", hermes_util::text::short_digest(&task.text)));
        let id = remote.submit(task, options.clone(), key).await.map_err(|error| match place {
            0 => error,
            _ => Error::Usage(format!(
                "the tasks before line {line} are queued, and the rest are not: {error}"
            )),
        })?;
        if place == 0 {
            warn_of_surprises(&remote, home, task, &id).await;
        }
        output.print(&json!({ "taskId": id }), || {
            format!("{}  {}", short_id(&id), one_line(&task.text, 80))
        });
    }
    let repeats = if key.is_some() {
        " Those that this key has queued before are not queued again."
    } else {
        ""
    };
    log(&format!("Queued {total}.{repeats}"));
    Ok(0)
}

struct Checked {
    line: usize,
    task: Task,
    preview: Option<Preview>,
}

impl Checked {
    fn most_usd(&self) -> Option<f64> {
        self.preview
            .as_ref()
            .map(|it| it.max_cost_usd)
            .filter(|usd| *usd > 0.0)
            .or(self.task.cost_cap_usd)
    }
}

/// Has the host plan each task of the file, and refuses the whole file for a fault in one.
async fn check_all(remote: &Remote, file: &Path, options: &TaskOptions) -> Result<Vec<Checked>> {
    let text = if file == "-" { task_text("-".into())? } else { read_text(file, USUAL_LIMIT)? };
    let (Backlog { items, skipped_lines }, name) = (Backlog::read(&text), file.display());
    if items.is_empty() || items.len() > MOST_TASKS {
        return Err(Error::Usage(format!(
            "{name} has {}. Give it 1 to {MOST_TASKS}: one a line, or the unticked items of a Markdown list",
            count(items.len(), "task")
        )));
    }
    for line in skipped_lines {
        log(&format!(
            "warning: {name}, line {line}: this is no item of the list, or is below a ticked one, so it is skipped"
        ));
    }
    let mut checked = Vec::new();
    for Item { line, text } in items {
        let refuse =
            |why: Error| Error::Usage(format!("nothing is queued. {name}, line {line}: {why}"));
        check_text(&text).map_err(|why| refuse(why.into()))?;
        let task = options.clone().over(Task::new(text, "."), Spelling::Flag)?;
        let preview = match remote.preview(&task, options.clone()).await {
            // A pattern that reads its folder cannot plan before the repository has been fetched.
            Err(_) if task.repo.is_some() && task.pattern.is_none() && task.params.is_empty() => {
                None
            }
            preview => Some(preview.map_err(refuse)?),
        };
        if let Some(why) = preview.as_ref().and_then(|preview| preview.awaiting.as_ref()) {
            log(&format!(
                "warning: {name}, line {line}: it will wait for you. {}",
                one_line(why, 300)
            ));
        }
        checked.push(Checked { line, task, preview });
    }
    Ok(checked)
}

fn idempotency_key(text: &str) -> Result<String, String> {
    let is_usable = http::HeaderValue::from_bytes(text.as_bytes()).is_ok();
    is_usable.then(|| text.into()).ok_or_else(|| "give a key with no control character".into())
}

/// Says what the sender of a queued task would otherwise find out too late.
async fn warn_of_surprises(remote: &Remote, home: &Home, task: &Task, id: &str) {
    if task.repo.is_none() && task.after.is_empty() {
        let note = match remote.is_own {
            true => note_on_worktree(home, task).await,
            false => note_on_remote_folder(remote, task, id).await,
        };
        if let Some(note) = note {
            log(&format!("note: {note}"));
        }
    }
    if task.pattern.is_none()
        && remote.route(&task.text).await.is_ok_and(|route| route.pattern == UNKNOWN)
    {
        let (command, url) = (home.command(), remote.option());
        log(&format!(
            "warning: no pattern claims this task, so it may wait for `{command} approve {id}{url}`. \
             `fallback-pattern` in config.toml gives every later task a pattern."
        ));
    }
}

async fn note_on_worktree(home: &Home, task: &Task) -> Option<String> {
    let (dir, config) = (task.dir.canonicalize().ok()?, Config::load(home).unwrap_or_default());
    if leaves_place_open(task) && config.serve.worktree {
        match why_no_worktree(home, &config, &dir).await.ok()? {
            None => {}
            Some(Unsuited::NoRepository) => return None,
            Some(why) => {
                return Some(format!("the task works in the folder itself, because {why}"));
            }
        }
    } else if !task.worktree && task.base.is_none() {
        return None;
    }
    let has_edits = off_thread(move || Repository::find(&dir)?.has_uncommitted_edits()).await;
    has_edits.ok()?.then(|| LEFT_BEHIND.into())
}

/// Returns a note on the folder that the host has made of a relative path, since the task's sender
/// may have another project in mind.
async fn note_on_remote_folder(remote: &Remote, task: &Task, id: &str) -> Option<String> {
    if task.dir.is_absolute() {
        return None;
    }
    let queued = remote.task(id).await.ok()?;
    let dir = Path::new(queued["dir"].as_str()?);
    let is_as_meant = task.dir.canonicalize().is_ok_and(|here| here == dir);
    (!is_as_meant).then(|| format!("the task's folder is {} on that host", dir.display()))
}

const LEFT_BEHIND: &str = "the worktree starts from a commit, so your uncommitted edits are left \
    behind. A task with --in-place works on them";
