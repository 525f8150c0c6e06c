//! Reads a task's text and options from the command line, and makes the task.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::amount::dollars;
use hermes_core::attachment::Attachment;
use hermes_core::changes::Reach;
use hermes_core::parameters::check_label;
use hermes_core::task::{LONGEST_TASK, Task, too_long};
use hermes_util::clock::parse_duration;
use hermes_util::error::{Error, Result};
use hermes_util::files::expand_tilde;
use hermes_util::text::without_bom;

#[derive(Args)]
pub struct TaskArgs {
    /// What to do, in plain words; - reads it from stdin
    pub text: String,
    #[command(flatten)]
    pub options: TaskOptions,
}

#[derive(Args)]
pub struct TaskOptions {
    /// The folder to work in [default: this one]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// Work on this repository, in a checkout of the task's own
    #[arg(long, value_name = "URL", conflicts_with = "dir", value_parser = repo_url)]
    pub repo: Option<String>,
    /// Land it if it completes with its check passed and no warning
    #[arg(long, value_name = "HOW", num_args = 0..=1, require_equals = true, default_missing_value = "commit", value_parser = reach())]
    pub land: Option<Reach>,
    /// Use this pattern instead of routing
    #[arg(long, value_name = "NAME")]
    pub pattern: Option<String>,
    /// The runner [default: claude]
    #[arg(long, value_name = "NAME", env = "HERMES_HOST_RUNNER")]
    pub runner: Option<String>,
    /// The model [default: the config's, else the agent's own]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Give the agent a log or a picture; repeat it for more
    #[arg(long, value_name = "FILE")]
    pub attach: Vec<PathBuf>,
    /// A value for one of the pattern's parameters; repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    pub param: Vec<(String, String)>,
    /// Stop the run at this cost [default: the pattern's]
    #[arg(long, value_name = "USD", value_parser = dollars, allow_negative_numbers = true)]
    pub cost_cap: Option<f64>,
    /// A shell command that must succeed for the task to count as done
    #[arg(long, value_name = "CMD")]
    pub verify: Option<String>,
    /// How long that command may take [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub verify_timeout: Option<Duration>,
    /// How long the agent may be silent; 0 disables [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, env = "HERMES_HOST_STUCK_TIMEOUT")]
    pub stuck_timeout: Option<Duration>,
    /// How long the run may take; 0 disables [default: 4h]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, env = "HERMES_HOST_TIME_LIMIT")]
    pub time_limit: Option<Duration>,
    /// How many nudges the agent gets before it is stopped [default: 3]
    #[arg(long, value_name = "N", env = "HERMES_HOST_MAX_INTERVENTIONS")]
    pub max_interventions: Option<u32>,
    /// Fail at a usage limit instead of waiting for it to reset
    #[arg(long)]
    pub no_park: bool,
    /// Let the folder's own hooks and MCP commands run
    #[arg(long)]
    pub trust_folder: bool,
    /// Work in a new git worktree, on a new branch, as a queued task does by default
    #[arg(long)]
    pub worktree: bool,
    /// Work in the folder itself, even as a queued task
    #[arg(long, conflicts_with_all = ["worktree", "base", "repo"])]
    pub in_place: bool,
    /// Start the worktree from this branch, tag or commit; implies --worktree [default: HEAD]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// While the check fails, undo and start afresh, for this many attempts in all [default: 1]
    #[arg(long, value_name = "N")]
    pub attempts: Option<u32>,
    /// Fail a run that changed nothing, or that weakened the tests, whatever config.toml says
    #[arg(long, conflicts_with = "no_strict")]
    pub strict: bool,
    /// Only warn of a run that changed nothing, or that weakened the tests
    #[arg(long)]
    pub no_strict: bool,
    /// Run every process of the task in the sandbox, whatever config.toml says
    #[arg(long, conflicts_with = "no_sandbox")]
    pub sandbox: bool,
    /// Run it outside the sandbox, with all your rights
    #[arg(long)]
    pub no_sandbox: bool,
    /// In a queue, a task with a higher one starts first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// In a fleet, run it on a host with this label; repeat it for more
    #[arg(long, value_name = "NAME", value_parser = label)]
    pub label: Vec<String>,
}

impl TaskArgs {
    pub fn into_task(self) -> Result<Task> {
        self.options.over(Task::new(task_text(self.text)?, "."))
    }
}

impl TaskOptions {
    /// Returns the task with these options in place of its own.
    pub fn over(self, task: Task) -> Result<Task> {
        let is_elsewhere =
            |dir: &PathBuf| expand_tilde(dir).canonicalize().ok().as_ref() != Some(&task.dir);
        let moves = self.dir.as_ref().is_some_and(is_elsewhere)
            || (self.repo.is_some() && self.repo != task.repo);
        if task.continuation.is_some() && moves {
            return Err(Error::Usage(
                "a follow-up works where its task did. Leave out --dir and --repo".into(),
            ));
        }
        let attachments =
            self.attach.iter().map(|path| Attachment::read(path)).collect::<Result<Vec<_>>>()?;
        let task = Task {
            params: task.params_with(self.pattern.as_ref(), self.param),
            model: self.model.or(task.model),
            attachments: if attachments.is_empty() { task.attachments } else { attachments },
            repo: self.repo.or(task.repo.filter(|_| self.dir.is_none() || !moves)),
            land: self.land.or(task.land),
            host: task.host.filter(|_| !moves),
            priority: self.priority.or(task.priority),
            labels: if self.label.is_empty() && !moves { task.labels } else { self.label },
            origin: None,
            dir: self.dir.map_or(task.dir, |dir| expand_tilde(&dir)),
            pattern: self.pattern.or(task.pattern),
            runner: self.runner.or(task.runner),
            cost_cap_usd: self.cost_cap.or(task.cost_cap_usd),
            verify: self.verify.or(task.verify),
            verify_timeout: self.verify_timeout.or(task.verify_timeout),
            stuck_timeout: self.stuck_timeout.or(task.stuck_timeout),
            time_limit: self.time_limit.or(task.time_limit),
            max_interventions: self.max_interventions.or(task.max_interventions),
            park: self.no_park.then_some(false).or(task.park),
            sandbox: switch(self.sandbox, self.no_sandbox).or(task.sandbox),
            trust_folder: self.trust_folder || task.trust_folder,
            base: self.base.or(task.base),
            attempts: self.attempts.or(task.attempts),
            strict: switch(self.strict, self.no_strict).or(task.strict),
            ..task
        };
        match (self.in_place, &task.repo) {
            (false, _) => Ok(task.with_worktree(self.worktree.then_some(true))),
            (true, None) => Ok(task.in_place()),
            (true, Some(url)) => Err(Error::Usage(format!(
                "a task on {url} has no folder to work in. Leave out --in-place"
            ))),
        }
    }
}

/// Returns what a pair of flags such as `--strict` and `--no-strict` says, if either is given.
fn switch(on: bool, off: bool) -> Option<bool> {
    match (on, off) {
        (true, _) => Some(true),
        (_, true) => Some(false),
        _ => None,
    }
}

/// Returns the argument itself or, for `-`, all of stdin.
pub fn task_text(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(LONGEST_TASK as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::Usage(format!("cannot read the task from stdin: {error}")))?
        > LONGEST_TASK
    {
        return Err(too_long());
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => {
            Ok(without_bom(&text).trim_end().replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => {
            Err(Error::Usage("the task on stdin is not UTF-8 text. Save it again as UTF-8".into()))
        }
    }
}

/// Resolves a relative path from the current folder. Anything else is checked with the rest of the
/// task.
fn repo_url(text: &str) -> std::io::Result<String> {
    let path = expand_tilde(text.as_ref());
    match !text.starts_with('/') && path.is_dir() {
        true => Ok(path.canonicalize()?.to_string_lossy().into()),
        false => Ok(text.into()),
    }
}

fn reach() -> impl TypedValueParser<Value = Reach> {
    PossibleValuesParser::new(["commit", "push", "pr"])
        .map(|name| Reach::new(name == "push", name == "pr"))
}

pub fn label(text: &str) -> Result<String, String> {
    check_label("label", text).map(|()| text.into())
}

fn parameter(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE, such as base=main")?;
    Ok((key.trim().into(), value.into()))
}
