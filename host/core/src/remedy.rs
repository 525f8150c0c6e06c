//! This module lists what an operator can do about an ending or a refusal. It words each remedy for
//! the command line, and the page has words of its own.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::task::Spelling;

/// A remedy is what the operator can do about an ending or a refusal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remedy {
    /// Choose a pattern for a task that none claims.
    ChoosePattern {
        /// This shell command runs the task with the first pattern on offer.
        command: String,
        /// This is true if the command reads the task's text from its standard input.
        piped: bool,
    },
    /// Name a pattern other than the one that took the task.
    OtherPattern,
    /// Enable and grant some pattern.
    EnablePattern,
    /// Grant a plugin more tools.
    Grant {
        /// The plugin has this name.
        plugin: String,
        /// Its grant lacks these tools.
        tools: Vec<String>,
        /// This shell command grants them.
        command: String,
    },
    /// Answer the task's open question with a yes.
    Approve {
        /// This shell command does so.
        command: String,
    },
    /// Answer the agent in a follow-up.
    AnswerInFollowUp {
        /// This shell command does so, with the answer as its last word.
        command: String,
    },
    /// Run the task where somebody can be asked.
    RunAttended,
    /// Give the task a higher cost cap.
    RaiseCostCap {
        /// This shell command has a follow-up go on from where the task stopped.
        command: Option<String>,
    },
    /// Give the task a higher time limit.
    RaiseTimeLimit,
    /// Raise the setting whose limit has stopped the task.
    RaiseSetting {
        /// The setting has this key in `config.toml`.
        key: String,
        /// This flag sets it for one task, if there is such a flag.
        flag: Option<String>,
    },
    /// Run the task with another model.
    OtherModel,
    /// Say what the task is.
    DescribeTask,
    /// Give an option of the task another value, or leave it out.
    CorrectOption {
        /// The option has this name in the API.
        name: String,
    },
    /// Leave out options of the task.
    DropOptions {
        /// The options have these names in the API.
        names: Vec<String>,
    },
    /// Wait for room in the day's budget, raise the budget, or lower the task's cap.
    #[serde(rename_all = "camelCase")]
    FitBudget {
        /// A cap of this much would fit now.
        left_usd: f64,
    },
    /// Run the task without the sandbox.
    LeaveSandbox {
        /// This says where `sandbox = false` would go. It is `None` if the task itself asks for the
        /// sandbox.
        setting: Option<String>,
    },
    /// Run the task without `strict`.
    LeaveStrict,
    /// Start the task again.
    Retry,
    /// Name a folder that exists.
    ExistingFolder,
    /// Give the pattern a parameter.
    GiveParameter {
        /// The parameter has this name.
        name: String,
    },
    /// Leave out a parameter.
    DropParameter {
        /// The parameter has this name.
        name: String,
    },
    /// Have the task work in its folder, and not in a worktree.
    WorkInPlace,
    /// Have the task work in a worktree.
    UseWorktree,
    /// Install the plugin under another name.
    NamePlugin,
    /// Install the wanted version of a plugin from its source.
    InstallPlugin,
    /// Say what the plugin is to be granted.
    ChooseGrant,
    /// Grant the pattern hosts for its runs, in place of origins.
    GrantHosts,
    /// Grant the plugin origins, in place of hosts or the sandbox.
    GrantOrigins,
    /// Name a folder inside the host's roots, or give the host another root.
    ServedFolder,
    /// Look for the task in the list of tasks.
    FindTask,
    /// Look at the task's warnings.
    SeeWarnings {
        /// The task's id starts with this.
        task: String,
    },
    /// Undo the task.
    Undo,
    /// Bring back the changes of a task that is undone.
    Redo,
    /// Take the task's changes as a patch.
    TakePatch,
    /// A later release has recorded a remedy that is not known here.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Remedy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ChoosePattern { command, piped: false } => {
                write!(out, "To run it anyway:\n{command}")
            }
            Self::ChoosePattern { command, piped: true } => {
                write!(out, "To run it anyway, pipe it into:\n{command}")
            }
            Self::OtherPattern => write!(out, "Name another with --pattern"),
            Self::EnablePattern => write!(out, "See `plugin list`."),
            Self::Grant { command, .. } => write!(out, "To grant them:\n{command}"),
            Self::Approve { command } => write!(out, "To give it:\n{command}"),
            Self::AnswerInFollowUp { command } => write!(out, "\nTo answer:\n{command} ANSWER"),
            Self::RunAttended => write!(out, "Run it at a terminal, or submit it."),
            Self::RaiseCostCap { command: None } => write!(out, "Raise it with --cost-cap."),
            Self::RaiseCostCap { command: Some(command) } => write!(
                out,
                "Its work so far is kept. To go on from there, with a new cap that --cost-cap \
                 can set:\n{command}"
            ),
            Self::RaiseSetting { key, flag: None } => write!(out, "Raise {key} in config.toml."),
            Self::RaiseSetting { key, flag: Some(flag) } => {
                write!(out, "Raise it with {flag}, or with {key} in config.toml.")
            }
            Self::OtherModel => write!(out, "Or choose another model with --model."),
            Self::DescribeTask => {
                write!(out, "Say what to do, such as: hermes-host run \"fix the bug in calc.py\"")
            }
            Self::CorrectOption { name } => {
                write!(out, "Correct {}, or leave it out", Spelling::Flag.spell(name))
            }
            Self::DropOptions { names } => {
                let flags: Vec<_> = names.iter().map(|name| Spelling::Flag.spell(name)).collect();
                write!(out, "Leave out {}", flags.join(", "))
            }
            Self::RaiseTimeLimit => write!(out, "Raise it with --time-limit."),
            Self::FitBudget { left_usd } => {
                write!(out, "Wait, ")?;
                if *left_usd > 0.0 {
                    write!(out, "pass --cost-cap {left_usd:.2}, ")?;
                }
                write!(out, "or raise daily-budget-usd in config.toml.")
            }
            Self::LeaveSandbox { setting: None } => write!(
                out,
                "The task itself asks for the sandbox. To run without it, pass --no-sandbox."
            ),
            Self::LeaveSandbox { setting: Some(place) } => write!(
                out,
                "To run without the sandbox, and so with all your rights, pass --no-sandbox, or \
                 set sandbox = false {place}."
            ),
            Self::LeaveStrict => write!(out, "To go on all the same, pass --no-strict."),
            Self::Retry => write!(out, "`retry` starts it again."),
            Self::ExistingFolder => write!(out, "Pass an existing folder to --dir"),
            Self::GiveParameter { name } => write!(out, "Pass --param {name}=VALUE"),
            Self::DropParameter { name } => write!(out, "Leave out --param {name}"),
            Self::WorkInPlace => write!(out, "To work in that folder itself, pass --in-place"),
            Self::UseWorktree => write!(out, "To work in a worktree, pass --worktree."),
            Self::NamePlugin => write!(out, "Give the name with --name"),
            Self::InstallPlugin => write!(out, "Use `plugin install` with the one you want"),
            Self::ChooseGrant => {
                write!(out, "Pass --requested, or --tools A,B and --max-cost USD")
            }
            Self::GrantHosts => write!(out, "Use --hosts for what its runs may reach"),
            Self::GrantOrigins => write!(out, "Use --origin"),
            Self::ServedFolder => write!(out, "Start `serve` with another --root"),
            Self::FindTask => write!(out, "`hermes-host history` lists them"),
            Self::SeeWarnings { task } => write!(out, "`show {task}` gives its warnings"),
            Self::Undo => write!(out, "`undo` puts its changes back"),
            Self::Redo => write!(out, "`undo` it again to bring its changes back"),
            Self::TakePatch => write!(out, "`diff` gives its changes as a patch"),
            Self::Unknown => Ok(()),
        }
    }
}
