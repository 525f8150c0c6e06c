//! This module defines a task, and the checks on it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::attachment::Attachment;
use crate::forge::ForgeLink;
use crate::inbox::Sender;
use crate::landing::Reach;
use crate::parameters;
use crate::reason::{Reason, ReasonCode};
use crate::remedy::Remedy;
use crate::repo_url::check_repo_url;

/// A task's text may have at most this many bytes.
pub const LONGEST_TASK: usize = 1_000_000;

const MOST_ATTEMPTS: u32 = 20;
const MOST_ATTACHMENTS: usize = 8;

/// A task is one piece of work. An option left as `None` comes from `config.toml`, or has its
/// default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The text says what to do, in plain words.
    pub text: String,
    /// The agent works in this folder.
    #[serde(with = "hermes_util::json::any_path")]
    pub dir: PathBuf,
    /// A task may name a repository by its URL, in place of a folder. It then gets a checkout of
    /// its own.
    pub repo: Option<String>,
    /// The task is landed this far if it completes with its check passed and no warning.
    #[doc(hidden)]
    pub land: Option<Reach>,
    /// A task whose place comes from `config.toml` has an origin, such as `schedule nightly`.
    #[doc(hidden)]
    pub origin: Option<String>,
    /// The task uses this pattern instead of being routed.
    pub pattern: Option<String>,
    /// The task uses this runner.
    pub runner: Option<String>,
    /// The task uses this model, in place of the configured one and of any hint.
    pub model: Option<String>,
    /// An attempt that ends with a failed check or no proof is followed by one on this model.
    pub escalate: Option<String>,
    /// The task waits until the tasks with these ids have completed, and starts from their changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// These granted skills join the run, beside those that match the task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// These logs and pictures go to the agent with the task.
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// The pattern's parameters get these values.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// This cap replaces the plan's cost cap. For an ungranted pattern it can only lower the
    /// plan's.
    pub cost_cap_usd: Option<f64>,
    /// This shell command must succeed for the task to count as done.
    pub verify: Option<String>,
    /// The check may take this long. Zero disables the limit.
    pub verify_timeout: Option<Duration>,
    /// The agent may be silent for this long. Zero disables the limit.
    pub stuck_timeout: Option<Duration>,
    /// The model may take this long to begin a reply. Zero disables the limit.
    pub request_timeout: Option<Duration>,
    /// The run may take this long. Zero disables the limit.
    pub time_limit: Option<Duration>,
    /// The agent gets this many nudges before it is stopped.
    pub max_interventions: Option<u32>,
    /// This says whether the run waits out a usage limit.
    pub park: Option<bool>,
    /// Trusting the folder lets its own hooks and MCP commands run, for a granted pattern.
    pub trust_folder: bool,
    /// If this is true, the agent works in a new git worktree, on a new branch.
    pub worktree: bool,
    #[serde(default)]
    #[doc(hidden)]
    pub placement: WorktreeChoice,
    /// This says whether every process of the task runs in the OS sandbox, as they do by default. A
    /// task for a `Runner` of your own needs `Some(false)`.
    pub sandbox: Option<bool>,
    /// This task retries or continues the one with this id.
    #[doc(hidden)]
    pub parent_id: Option<String>,
    /// A task has a sender if it came through a channel.
    #[doc(hidden)]
    pub sender: Option<Sender>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[doc(hidden)]
    pub forge: Option<ForgeLink>,
    /// The worktree starts from this branch, tag or commit, in place of `HEAD`. A base implies a
    /// worktree.
    pub base: Option<String>,
    /// This many fresh sessions may try to pass the check. They share one cost cap.
    pub attempts: Option<u32>,
    /// This says whether `no-change` and `tests-weakened` fail the task, as they do by default.
    pub strict: Option<bool>,
    /// In a queue, a task with a higher priority starts first. The default is 0.
    pub priority: Option<i32>,
    /// In a fleet, only a host with all of these labels runs the task. Labels need `repo`.
    #[serde(default)]
    pub labels: Vec<String>,
    /// In a fleet, the host with this id has the task's folder. Outside the store, that host leaves
    /// its own id out.
    #[doc(hidden)]
    pub host: Option<String>,
    /// These two fields give the worktree's first commit, which is fixed at submission, and the
    /// branch that it was taken from.
    #[doc(hidden)]
    pub start: Option<String>,
    #[doc(hidden)]
    pub base_branch: Option<String>,
    /// A task in a subfolder may change all of this folder, which is the top of its repository.
    #[doc(hidden)]
    pub reach: Option<String>,
    #[doc(hidden)]
    pub continuation: Option<Continuation>,
    /// The token of this name submitted the task.
    #[doc(hidden)]
    pub token: Option<String>,
    /// A `submit` token sent the task, so its cost cap and time limit can only lower the usual
    /// ones.
    #[serde(default)]
    #[doc(hidden)]
    pub is_narrow: bool,
}

/// This says how a task came to have a worktree, or to lack one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorktreeChoice {
    /// The task has a worktree if it asked for one. A queue may still give it one.
    #[default]
    AsAsked,
    /// The task asked to work in its folder itself.
    InPlace,
    /// The task asked neither for a worktree nor to work in place, and a queue gave it a worktree.
    WorktreeByDefault,
}

/// A continuation holds what a follow-up takes over from the task that it continues.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Continuation {
    pub task_id: String,
    pub pattern: String,
    pub runner: String,
    pub session: Option<String>,
    pub worktree: Option<String>,
    pub was_undone: bool,
    /// A fresh session gets this briefing where the earlier session is gone. It is made when the
    /// follow-up starts and never stored, so that forgetting a task leaves no copy of its text.
    #[serde(skip)]
    pub briefing: String,
}

impl Task {
    /// Makes a task with every option left open.
    pub fn new(text: impl Into<String>, dir: impl Into<PathBuf>) -> Self {
        Self {
            text: text.into(),
            dir: dir.into(),
            repo: None,
            land: None,
            origin: None,
            pattern: None,
            runner: None,
            model: None,
            escalate: None,
            after: Vec::new(),
            skills: Vec::new(),
            attachments: Vec::new(),
            params: BTreeMap::new(),
            cost_cap_usd: None,
            verify: None,
            verify_timeout: None,
            stuck_timeout: None,
            request_timeout: None,
            time_limit: None,
            max_interventions: None,
            park: None,
            trust_folder: false,
            worktree: false,
            placement: WorktreeChoice::AsAsked,
            sandbox: None,
            parent_id: None,
            sender: None,
            forge: None,
            base: None,
            attempts: None,
            strict: None,
            priority: None,
            labels: Vec::new(),
            host: None,
            start: None,
            base_branch: None,
            reach: None,
            continuation: None,
            token: None,
            is_narrow: false,
        }
    }

    /// Returns the same request without its sender, for whoever makes it anew.
    #[doc(hidden)]
    pub fn without_sender(self) -> Self {
        Self { token: None, is_narrow: false, sender: None, ..self }
    }

    /// Applies the sender's wish for a worktree or for none, if there is such a wish. `base` and
    /// `repo` still imply a worktree.
    #[doc(hidden)]
    pub fn with_worktree(self, wish: Option<bool>) -> Self {
        match wish {
            None => self,
            Some(true) => Self { worktree: true, placement: WorktreeChoice::AsAsked, ..self },
            Some(false) if self.base.is_some() || self.repo.is_some() => self,
            Some(false) => self.in_place(),
        }
    }

    /// Makes the task work in its folder itself, even if it is the retry of a task that had a
    /// worktree.
    #[doc(hidden)]
    pub fn in_place(self) -> Self {
        Self {
            worktree: false,
            placement: WorktreeChoice::InPlace,
            base: None,
            start: None,
            base_branch: None,
            ..self
        }
    }

    /// Returns the task's own time limit, or else the usual one. Zero means none.
    #[doc(hidden)]
    pub fn time_limit_or(&self, usual: Duration) -> Duration {
        match self.time_limit {
            Some(own) if !self.is_narrow || usual.is_zero() => own,
            Some(own) if !own.is_zero() => own.min(usual),
            _ => usual,
        }
    }

    /// Returns the task's parameters, overridden by the given ones. Another pattern inherits none
    /// of the task's.
    #[doc(hidden)]
    pub fn params_with(
        &self,
        pattern: Option<&String>,
        given: impl IntoIterator<Item = (String, String)>,
    ) -> BTreeMap<String, String> {
        let own = self.pattern.as_ref().or(self.continuation.as_ref().map(|it| &it.pattern));
        let is_same = pattern.is_none() || pattern == own;
        self.params.clone().into_iter().filter(|_| is_same).chain(given).collect()
    }

    /// Returns the real path of the task's folder.
    #[doc(hidden)]
    pub fn check_dir(&self) -> Result<PathBuf, Reason> {
        let refuse = |cause: &dyn fmt::Display| {
            let dir = self.dir.display();
            Reason::new(ReasonCode::InvalidTask, format!("cannot work in {dir}: {cause}."))
                .with(Remedy::ExistingFolder)
        };
        let dir = self.dir.canonicalize().map_err(|error| refuse(&error))?;
        if !dir.is_dir() {
            return Err(refuse(&"it is not a folder"));
        }
        Ok(dir)
    }

    /// Returns the same task with its folder's real path, or says why it cannot be run.
    #[doc(hidden)]
    pub fn checked(mut self) -> Result<Self, Reason> {
        check_text(&self.text)?;
        match &self.repo {
            Some(url) => check_repo_url(url).map_err(invalid)?,
            None if !self.labels.is_empty() => {
                return Err(misplaced(
                    "labels choose the host for a task on a repository's URL. One with a folder runs where it is submitted.",
                    &["labels"],
                ));
            }
            None if self.host.is_some() => {}
            None => self.dir = self.check_dir()?,
        }
        for label in &self.labels {
            parameters::check_label("label", label).map_err(invalid)?;
        }
        parameters::check_values(&self.params).map_err(invalid)?;
        if self.cost_cap_usd.is_some_and(|cap| !is_amount(cap)) {
            return Err(bad_value("costCapUsd", "the cost cap must be above 0, such as 2.50."));
        }
        let is_no_name = |name: &String| name.trim().is_empty() || name.contains(char::is_control);
        for (option, model) in [("model", &self.model), ("escalate", &self.escalate)] {
            if model.as_ref().is_some_and(is_no_name) {
                return Err(bad_value(option, "a model needs a name, such as sonnet."));
            }
        }
        if self.base.is_some() || self.repo.is_some() {
            self = self.with_worktree(Some(true));
        }
        if self
            .continuation
            .as_ref()
            .is_some_and(|earlier| earlier.worktree.is_some() != self.worktree)
        {
            let places = ["worktree", "inPlace", "base"];
            return Err(misplaced("a follow-up works where its task did.", &places));
        }
        if self.attempts.is_some_and(|most| !(1..=MOST_ATTEMPTS).contains(&most)) {
            let cause = format!("the attempts must be a number from 1 to {MOST_ATTEMPTS}.");
            return Err(bad_value("attempts", &cause));
        }
        if self.attachments.len() > MOST_ATTACHMENTS {
            return Err(invalid(format!(
                "a task takes at most {MOST_ATTACHMENTS} attachments. Put the others in its folder"
            )));
        }
        if self.verify.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return Err(bad_value("verify", "the check is empty, and needs a command."));
        }
        Ok(self)
    }
}

fn invalid(cause: String) -> Reason {
    Reason::new(ReasonCode::InvalidTask, cause)
}

/// `option` has its name in the API.
fn bad_value(option: &str, cause: &str) -> Reason {
    invalid(cause.into()).with(Remedy::CorrectOption { name: option.into() })
}

fn misplaced(cause: &str, options: &[&str]) -> Reason {
    let names = options.iter().map(|&name| name.into()).collect();
    invalid(cause.into()).with(Remedy::DropOptions { names })
}

pub fn new_task_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn check_text(text: &str) -> Result<(), Reason> {
    if text.trim().is_empty() {
        return Err(invalid("the task is empty.".into()).with(Remedy::DescribeTask));
    }
    if text.len() > LONGEST_TASK {
        return Err(too_long());
    }
    Ok(())
}

pub fn too_long() -> Reason {
    invalid(format!(
        "the task is longer than {LONGEST_TASK} bytes. Put the material in a file in the task's \
         folder, and name the file in the task"
    ))
}

/// Says whether a number can be a cost cap or a budget.
pub fn is_amount(usd: f64) -> bool {
    usd.is_finite() && usd > 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_time_limit_never_lifts_the_usual_one() {
        let limit = |is_narrow, own, usual| {
            let time_limit = Some(Duration::from_secs(own));
            let task = Task { is_narrow, time_limit, ..Task::new("", "") };
            task.time_limit_or(Duration::from_secs(usual)).as_secs()
        };
        assert_eq!([limit(true, 9, 5), limit(true, 0, 5), limit(true, 3, 5)], [5, 5, 3]);
        assert_eq!([limit(true, 9, 0), limit(false, 9, 5), limit(false, 0, 5)], [9, 9, 0]);
    }
}
