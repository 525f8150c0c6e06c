//! This module defines the options that people give a task, and lays them over one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

#[cfg(feature = "clap")]
use super::arguments;
use super::request::Task;
use super::spelling::Spelling;
use crate::attachment::{Attachment, Encoded};
use crate::landing::LandingWish;
use hermes_util::clock::optional_duration;
#[cfg(feature = "clap")]
use hermes_util::clock::parse_duration;
use hermes_util::error::{Error, Result};
use hermes_util::files::expand_tilde;
use hermes_util::json::{one_or_many, optional_pairs};

/// What is left out has its default or, in a retry, is as in the earlier task.
// Each field is a flag, a field of the API and a key of `config.toml`. Its doc comment describes it
// in `/openapi.json`, and in `--help` unless it has a `help`. A new field has the name of the one in
// `Task` that it sets, and a `submit` token cannot use it until the server lists it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TaskOptions {
    /// The folder must be inside a root, or be a worktree that was made from one. A relative path
    /// starts at the first root.
    #[cfg_attr(feature = "clap", arg(long, help = "The folder to work in [default: this one]"))]
    #[schema(value_type = Option<String>)]
    pub dir: Option<PathBuf>,

    /// Work on this repository, in a checkout of the task's own
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL", conflicts_with = "dir"))]
    #[cfg_attr(feature = "clap", arg(value_parser = arguments::repo_url))]
    pub repo: Option<String>,

    /// Land it if it completes with its check passed and no warning but unproven or tests-changed
    #[cfg_attr(feature = "clap", arg(long, value_name = "HOW", value_parser = arguments::landing()))]
    #[cfg_attr(feature = "clap", arg(num_args = 0..=1, require_equals = true))]
    #[cfg_attr(feature = "clap", arg(default_missing_value = "commit"))]
    pub land: Option<LandingWish>,

    /// Use this pattern instead of routing
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub pattern: Option<String>,

    /// The runner [default: claude]
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME", env = "HERMES_HOST_RUNNER"))]
    pub runner: Option<String>,

    /// The model [default: the config's, else the agent's own]
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub model: Option<String>,

    /// If an attempt ends with a failed check or no proof, make the next one with this model
    #[cfg_attr(feature = "clap", arg(long, value_name = "MODEL"))]
    pub escalate: Option<String>,

    /// Wait for this task, and start from its change; repeat it for more
    #[cfg_attr(feature = "clap", arg(long, value_name = "TASK", conflicts_with = "base"))]
    #[serde(default, deserialize_with = "one_or_many")]
    pub after: Option<Vec<String>>,

    /// Offer the agent this granted skill; repeat it for more
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    #[serde(alias = "skills", default, deserialize_with = "one_or_many")]
    pub skill: Option<Vec<String>>,

    /// These paths become `attach` in [`with_files_read`](Self::with_files_read). They are never
    /// read from JSON, so that no request can name a file of the host's.
    #[cfg_attr(feature = "clap", arg(long = "attach", value_name = "FILE"))]
    #[cfg_attr(
        feature = "clap",
        arg(help = "Give the agent a log or a picture; repeat it for more")
    )]
    #[serde(skip)]
    pub files: Vec<PathBuf>,

    /// These logs and pictures go to the agent with the task.
    #[cfg_attr(feature = "clap", arg(skip))]
    #[serde(alias = "attachments")]
    #[schema(value_type = Option<Vec<Encoded>>)]
    pub attach: Option<Vec<Attachment>>,

    /// The pattern's parameters get these values.
    #[cfg_attr(feature = "clap", arg(long, value_name = "KEY=VALUE"))]
    #[cfg_attr(
        feature = "clap",
        arg(help = "A value for one of the pattern's parameters; repeat it for more")
    )]
    #[cfg_attr(feature = "clap", arg(value_parser = arguments::parameter))]
    #[serde(alias = "params", default, with = "optional_pairs")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub param: Option<Vec<(String, String)>>,

    /// Stop the run at this cost [default: the pattern's]
    #[cfg_attr(feature = "clap", arg(long = "cost-cap", value_name = "USD"))]
    #[cfg_attr(feature = "clap", arg(value_parser = arguments::dollars))]
    #[cfg_attr(feature = "clap", arg(allow_negative_numbers = true))]
    pub cost_cap_usd: Option<f64>,

    /// A shell command that must succeed for the task to count as done
    #[cfg_attr(feature = "clap", arg(long, value_name = "CMD"))]
    pub verify: Option<String>,

    /// How long that command may take [default: 10m]
    #[cfg_attr(feature = "clap", arg(long, value_name = "TIME", value_parser = parse_duration))]
    #[serde(default, with = "optional_duration")]
    #[schema(value_type = Option<String>, example = "30m")]
    pub verify_timeout: Option<Duration>,

    /// How long the agent may be silent; 0 disables [default: 60s]
    #[cfg_attr(feature = "clap", arg(long, value_name = "TIME", value_parser = parse_duration))]
    #[cfg_attr(feature = "clap", arg(env = "HERMES_HOST_STUCK_TIMEOUT"))]
    #[serde(default, with = "optional_duration")]
    #[schema(value_type = Option<String>, example = "90s")]
    pub stuck_timeout: Option<Duration>,

    /// How long the model may take to begin a reply; 0 disables [default: 10m]
    #[cfg_attr(feature = "clap", arg(long, value_name = "TIME", value_parser = parse_duration))]
    #[serde(default, with = "optional_duration")]
    #[schema(value_type = Option<String>, example = "20m")]
    pub request_timeout: Option<Duration>,

    /// How long the run may take; 0 disables [default: 4h]
    #[cfg_attr(feature = "clap", arg(long, value_name = "TIME", value_parser = parse_duration))]
    #[cfg_attr(feature = "clap", arg(env = "HERMES_HOST_TIME_LIMIT"))]
    #[serde(default, with = "optional_duration")]
    #[schema(value_type = Option<String>, example = "2h")]
    pub time_limit: Option<Duration>,

    /// How many nudges the agent gets before it is stopped [default: 3]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    #[cfg_attr(feature = "clap", arg(env = "HERMES_HOST_MAX_INTERVENTIONS"))]
    pub max_interventions: Option<u32>,

    /// This says whether the run waits out a usage limit.
    #[cfg_attr(feature = "clap", arg(long = "no-park"))]
    #[cfg_attr(
        feature = "clap",
        arg(help = "Fail at a usage limit instead of waiting for it to reset")
    )]
    #[cfg_attr(feature = "clap", arg(num_args = 0, default_missing_value = "false"))]
    pub park: Option<bool>,

    /// Let the folder's own hooks, MCP commands, set-up and check run, even with no sandbox
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    pub trust_folder: Option<bool>,

    /// Work in a new git worktree, on a new branch, as a queued task does by default
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    pub worktree: Option<bool>,

    /// Work in the folder itself, even as a queued task
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    #[cfg_attr(feature = "clap", arg(conflicts_with_all = ["worktree", "base", "repo"]))]
    pub in_place: Option<bool>,

    /// Start the worktree from this branch, tag or commit; implies --worktree [default: HEAD]
    #[cfg_attr(feature = "clap", arg(long, value_name = "REF"))]
    pub base: Option<String>,

    /// While the check fails, undo and start afresh, for this many attempts in all [default: 1]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub attempts: Option<u32>,

    /// Fail a run that changed nothing, or that weakened the tests, whatever config.toml says
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    #[cfg_attr(feature = "clap", arg(conflicts_with = "no_strict"))]
    pub strict: Option<bool>,

    /// Only warn of a run that changed nothing, or that weakened the tests
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    pub no_strict: Option<bool>,

    /// Run every process of the task in the sandbox, whatever config.toml says
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    #[cfg_attr(feature = "clap", arg(conflicts_with = "no_sandbox"))]
    pub sandbox: Option<bool>,

    /// Run it outside the sandbox, with all your rights
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true"))]
    pub no_sandbox: Option<bool>,

    /// In a queue, a task with a higher one starts first [default: 0]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", allow_negative_numbers = true))]
    pub priority: Option<i32>,

    /// In a fleet, only a host with all of these labels runs the task. Labels need `repo`.
    #[cfg_attr(feature = "clap", arg(long = "label", value_name = "NAME"))]
    #[cfg_attr(
        feature = "clap",
        arg(help = "In a fleet, run it on a host with this label; repeat it for more")
    )]
    #[cfg_attr(feature = "clap", arg(value_parser = arguments::label))]
    #[serde(alias = "label")]
    pub labels: Option<Vec<String>>,
}

impl TaskOptions {
    /// Returns the name that each option has in the API.
    pub fn names() -> Vec<String> {
        json!(Self::default()).as_object().into_iter().flat_map(|it| it.keys().cloned()).collect()
    }

    /// Returns the options that are given, as the API takes them.
    pub fn to_json(&self) -> Value {
        let dir = self.dir.as_ref().map(|dir| dir.to_string_lossy().into_owned().into());
        let mut options = json!(Self { dir, ..self.clone() });
        if let Value::Object(fields) = &mut options {
            fields.retain(|_, value| !value.is_null());
        }
        options
    }

    /// Attaches the files that the options name, as they are at this moment.
    pub fn with_files_read(self) -> Result<Self> {
        if self.files.is_empty() {
            return Ok(self);
        }
        let attach = self.files.iter().map(|path| Attachment::read(path)).collect::<Result<_>>()?;
        Ok(Self { attach: Some(attach), files: Vec::new(), ..self })
    }

    /// Refuses options that contradict each other.
    pub fn check(&self, spelling: Spelling) -> Result<()> {
        let [dir, repo, base, worktree, in_place] = PLACES.map(|name| spelling.quote(name));
        if self.dir.is_some() && self.repo.is_some() {
            return Err(Error::Usage(format!("a task has either {dir} or {repo}. Leave one out")));
        }
        let has_worktree =
            self.worktree == Some(true) || self.base.is_some() || self.repo.is_some();
        if self.in_place == Some(true) && has_worktree {
            return Err(Error::Usage(format!(
                "{in_place} does not go with {worktree}, {base} or {repo}, which give the task a worktree"
            )));
        }
        Ok(())
    }

    /// Returns the task with these options in place of its own. A refusal names the options in the
    /// given spelling.
    pub fn over(self, task: Task, spelling: Spelling) -> Result<Task> {
        self.check(spelling)?;
        self.check_place(&task, spelling)?;
        let (changes_dir, changes_repo) = (self.changes_dir(&task), self.changes_repo(&task));
        let given = self.with_files_read()?;
        let task = Task {
            params: task.params_with(given.pattern.as_ref(), given.param.unwrap_or_default()),
            dir: given.dir.filter(|_| changes_dir).map_or(task.dir, |dir| expand_tilde(&dir)),
            repo: given.repo.or(task.repo.filter(|_| !changes_dir)),
            labels: given.labels.unwrap_or(if changes_dir { Vec::new() } else { task.labels }),
            host: task.host.filter(|_| !changes_dir && !changes_repo),
            origin: None,
            forge: task.forge.filter(|_| !changes_dir && !changes_repo),
            land: given.land.map_or(task.land, LandingWish::reach),
            pattern: given.pattern.or(task.pattern),
            runner: given.runner.or(task.runner),
            model: given.model.or(task.model),
            escalate: given.escalate.or(task.escalate),
            after: given.after.unwrap_or(task.after),
            skills: given.skill.unwrap_or(task.skills),
            attachments: given.attach.unwrap_or(task.attachments),
            cost_cap_usd: given.cost_cap_usd.or(task.cost_cap_usd),
            verify: given.verify.or(task.verify),
            verify_timeout: given.verify_timeout.or(task.verify_timeout),
            stuck_timeout: given.stuck_timeout.or(task.stuck_timeout),
            request_timeout: given.request_timeout.or(task.request_timeout),
            time_limit: given.time_limit.or(task.time_limit),
            max_interventions: given.max_interventions.or(task.max_interventions),
            park: given.park.or(task.park),
            trust_folder: given.trust_folder.unwrap_or(task.trust_folder),
            base: given.base.or(task.base),
            attempts: given.attempts.or(task.attempts),
            strict: switch(given.strict, given.no_strict).or(task.strict),
            sandbox: switch(given.sandbox, given.no_sandbox).or(task.sandbox),
            priority: given.priority.or(task.priority),
            ..task
        };
        Ok(match given.in_place {
            Some(true) => task.in_place(),
            _ => task.with_worktree(given.worktree),
        })
    }

    /// Refuses a place in which this task cannot work.
    fn check_place(&self, task: &Task, spelling: Spelling) -> Result<()> {
        let [dir, repo, base, worktree, in_place] = PLACES.map(|name| spelling.quote(name));
        let is_in_place = self.in_place == Some(true);
        let moves = self.changes_dir(task)
            || self.changes_repo(task)
            || (self.base.is_some() && self.base != task.base)
            || self.worktree.is_some_and(|wish| wish != task.worktree)
            || (is_in_place && task.worktree);
        if moves && task.continuation.is_some() {
            return Err(Error::Usage(format!(
                "a follow-up works where its task did. Leave out {dir}, {repo}, {base}, {worktree} and {in_place}"
            )));
        }
        match &task.repo {
            Some(url) if is_in_place && self.dir.is_none() => Err(Error::Usage(format!(
                "a task on {url} has no folder to work in. Leave out {in_place}"
            ))),
            _ => Ok(()),
        }
    }

    /// A folder that is named is on this machine, so it is never that of a task on a repository or
    /// on another host.
    fn changes_dir(&self, task: &Task) -> bool {
        let is_own = |dir: &Path| {
            task.repo.is_none()
                && task.host.is_none()
                && expand_tilde(dir).canonicalize().is_ok_and(|real| real == task.dir)
        };
        self.dir.as_deref().is_some_and(|dir| !is_own(dir))
    }

    fn changes_repo(&self, task: &Task) -> bool {
        self.repo.is_some() && self.repo != task.repo
    }
}

/// Returns what a pair such as `strict` and `noStrict` says, if it says anything.
fn switch(option: Option<bool>, negation: Option<bool>) -> Option<bool> {
    option.or((negation == Some(true)).then_some(false))
}

/// These options say where a task works.
const PLACES: [&str; 5] = ["dir", "repo", "base", "worktree", "inPlace"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Continuation;

    fn over(options: Value, task: Task) -> Result<Task> {
        serde_json::from_value::<TaskOptions>(options).unwrap().over(task, Spelling::Field)
    }

    #[test]
    fn what_is_left_out_or_null_stays_as_it_was() {
        let first = json!({ "params": { "a": "1" }, "timeLimit": "1h", "noStrict": true });
        let earlier = over(first, Task::new("fix", "/")).unwrap();
        let task = over(json!({ "param": { "b": "2" }, "timeLimit": null }), earlier).unwrap();
        assert_eq!(json!(task.params), json!({ "a": "1", "b": "2" }));
        assert_eq!((task.time_limit, task.strict), (Some(Duration::from_hours(1)), Some(false)));
    }

    #[test]
    fn json_cannot_name_a_file() {
        for options in [json!({ "files": ["/notes.txt"] }), json!({ "attach": ["/notes.txt"] })] {
            assert!(serde_json::from_value::<TaskOptions>(options).is_err());
        }
    }

    #[test]
    fn a_folder_replaces_the_repository_and_its_labels() {
        let on_repo = json!({ "repo": "https://example.org/shop", "labels": ["gpu"] });
        let earlier = over(on_repo, Task::new("fix", "/")).unwrap();
        let refusal = over(json!({ "inPlace": true }), earlier.clone()).unwrap_err();
        assert!(refusal.to_string().ends_with("Leave out `inPlace`"), "{refusal}");
        let task = over(json!({ "dir": "/" }), earlier).unwrap();
        assert_eq!((task.repo, task.labels.len()), (None, 0));
    }

    #[test]
    fn a_follow_up_may_name_only_the_place_that_it_has() {
        let continuation = Some(Continuation {
            task_id: "earlier".into(),
            pattern: "general-task".into(),
            runner: "claude".into(),
            session: None,
            worktree: None,
            was_undone: false,
            briefing: String::new(),
        });
        let follow_up = Task { continuation, ..Task::new("more", "/") };
        assert!(over(json!({ "dir": "/", "inPlace": true }), follow_up.clone()).is_ok());
        for place in
            [json!({ "dir": "/tmp" }), json!({ "base": "v1" }), json!({ "worktree": true })]
        {
            let refusal = over(place, follow_up.clone()).unwrap_err();
            assert!(refusal.to_string().contains("works where its task did"), "{refusal}");
        }
    }
}
