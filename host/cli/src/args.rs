//! Defines the command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};

use super::host::{AgentArgs, Global};
use super::plugin::args::Plugin;
use super::target::Place;
use super::task_args::TaskArgs;
use super::token::TokenCommand;
use hermes_core::task::TaskOptions;
use hermes_core::task::arguments::label;
use hermes_memory::Grouping;
use hermes_util::clock::parse_duration;

/// Runs coding agents unattended: routes a task to a pattern, supervises the agent, and remembers.
#[derive(Parser)]
#[command(name = "hermes-host", version)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check that the sandbox works, and give this repository its settings
    Init {
        /// Write the guessed commands without trying them
        #[arg(long)]
        no_try: bool,
    },
    /// Run a task under supervision
    Run(Box<Run>),
    /// Run an ended task again, as a new one; options replace its own
    Retry(Box<Retry>),
    /// Give an ended task a follow-up, in its folder and its agent's session
    Continue(Box<Continue>),
    /// Go through what needs you: questions, doubtful work and proven work
    Review(super::morning::Morning),
    #[command(flatten)]
    Changes(super::changes::Command),
    /// Watch a scripted agent be nudged, sent back, and prove a fix; needs no account
    Demo,
    /// Say which pattern a task would go to
    Route {
        /// The task; - reads it from stdin
        #[arg(required_unless_present = "each", conflicts_with = "each")]
        text: Option<String>,
        /// Route each line of a file; - is stdin
        #[arg(long, value_name = "FILE")]
        each: Option<PathBuf>,
        #[command(flatten)]
        place: Place,
    },
    /// List past tasks, newest first
    History {
        /// Only this pattern's tasks
        #[arg(long)]
        pattern: Option<String>,
        /// How many to list
        #[arg(long, default_value_t = 20)]
        limit: usize,
        #[command(flatten)]
        place: Place,
    },
    /// Show one task, and what its agent did
    Show {
        /// The task's id, or the start of it
        task: String,
        #[command(flatten)]
        place: Place,
    },
    /// Run the supervisor over stored runs or claude stream-json files
    Replay {
        /// Files, or ids of stored runs; - is stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        place: Place,
    },
    /// Measure patterns, models, runners or memory against each other, on your own tasks
    Eval {
        #[command(flatten)]
        arguments: super::eval::args::EvalArgs,
        #[command(flatten)]
        agent: AgentArgs,
    },
    /// Run a host with a queue, an HTTP API and a web page
    Serve(Serve),
    #[command(flatten)]
    Client(Box<Client>),
    /// Print the link to a serving host's page, with the token in it
    Page(Place),
    /// Make, list and revoke the API's named tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Look at the tasks that a serving host starts by itself
    #[command(subcommand)]
    Schedule(super::schedule::Schedule),
    /// Look after the hosts that share a database
    #[command(subcommand)]
    Fleet(super::fleet::FleetCommand),
    /// Check the agents, the home folder, the plugins and this repository
    Doctor {
        /// Also list the agents and plugins that are not in use
        #[arg(long)]
        all: bool,
        /// Run none of this repository's commands and hooks
        #[arg(long)]
        no_try: bool,
        #[command(flatten)]
        agent: AgentArgs,
    },
    /// Run a command under the rules of a sandboxed task
    Sandbox(InSandbox),
    /// Print a completion script for a shell
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(hide = true)]
    ManPages {
        /// The folder to write them into
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Look into what the host remembers
    #[command(subcommand)]
    Memory(Memory),
    /// Inspect, install and grant plugins
    #[command(subcommand)]
    Plugin(Plugin),
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub task: TaskArgs,
    #[command(flatten)]
    pub launch: Launch,
}

#[derive(Args)]
pub struct Continue {
    /// The task's id, or the start of it
    pub task: String,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Args)]
pub struct Retry {
    /// The task's id, or the start of it
    pub task: String,
    #[command(flatten)]
    pub options: TaskOptions,
    #[command(flatten)]
    pub launch: Launch,
}

#[derive(Args)]
pub struct Launch {
    #[command(flatten)]
    pub agent: AgentArgs,
    /// Print what the agent would be started with; start and record nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct InSandbox {
    /// A folder; or a task's id, or the start of it, for that task's folder and hosts
    #[arg(value_name = "TASK-OR-FOLDER")]
    pub place: PathBuf,
    /// The program, and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<std::ffi::OsString>,
}

#[derive(Args)]
pub struct Serve {
    /// The address; port 0 picks a free one [default: 127.0.0.1:7465]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// How many tasks run at once; 0 runs none [default: 1]
    #[arg(long, value_name = "N")]
    pub concurrency: Option<u32>,
    /// In a fleet, something that tasks can ask of their host; repeat it for more
    #[arg(long, value_name = "NAME", value_parser = label)]
    pub label: Vec<String>,
    /// A folder in which tasks may work; repeat it for more [default: this one]
    #[arg(long, value_name = "DIR")]
    pub root: Vec<PathBuf>,
    /// How long running tasks get after SIGTERM [default: 20s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub drain: Option<Duration>,
    #[command(flatten)]
    pub agent: AgentArgs,
}

#[derive(Subcommand)]
pub enum Client {
    /// Queue a task, or a file of them, on the serving host
    Submit(Box<super::submit::Submit>),
    /// Show a task's progress until it ends, or awaits an answer before its start
    Follow {
        /// The task's id, or the start of it
        task: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// End a task as aborted
    Cancel {
        /// The task's id, or the start of it
        task: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// Interrupt a task's agent with a message
    Nudge {
        /// The task's id, or the start of it
        task: String,
        /// What to tell the agent
        text: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// Answer the question that a task's agent has asked
    Answer {
        /// The task's id, or the start of it
        task: String,
        /// One of the agent's choices, or any other text
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Answer only if this is still the open question
        #[arg(long, value_name = "ID")]
        question: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Say yes to a task's open question
    Approve {
        /// The task's id, or the start of it
        task: String,
        /// Approve only if this is still the open question
        #[arg(long, value_name = "ID")]
        question: Option<String>,
        /// The pattern for a task that none claims
        #[arg(long, value_name = "NAME")]
        pattern: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Say no to a task's open question
    Deny {
        /// The task's id, or the start of it
        task: String,
        /// Deny only if this is still the open question
        #[arg(long, value_name = "ID")]
        question: Option<String>,
        /// Why, for the agent
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(Args)]
pub struct Connection {
    /// A serving host, to use in place of this home
    #[arg(long, env = "HERMES_HOST_URL")]
    pub url: Option<String>,
}

#[derive(Subcommand)]
pub enum Memory {
    /// Show the past tasks that a run would be given
    Search {
        /// A task's text
        text: String,
        /// Only this pattern's tasks
        #[arg(long, value_name = "NAME")]
        pattern: Option<String>,
        /// How many to show
        #[arg(long, default_value_t = 5)]
        limit: usize,
        #[command(flatten)]
        place: Place,
    },
    /// For each pattern: success rate, cost, interventions and recoveries
    Stats {
        /// From this UTC day on, such as 2026-03-01; 7d means the last seven, today included
        #[arg(long, value_name = "DAY")]
        since: Option<String>,
        /// Up to this UTC day, which counts too
        #[arg(long, value_name = "DAY")]
        until: Option<String>,
        /// Give runs and cost for each of these, the costliest first
        #[arg(long, value_name = "WHAT", value_parser = grouping())]
        by: Option<Grouping>,
        #[command(flatten)]
        place: Place,
    },
    /// List what runs have taught: commands that worked, dead ends, and routes
    Lessons {
        /// Only those of this folder's repository
        #[arg(long, conflicts_with = "url")]
        dir: Option<PathBuf>,
        /// How many to show, the latest first
        #[arg(long, default_value_t = 100)]
        limit: usize,
        #[command(flatten)]
        place: Place,
    },
    /// Delete a lesson, so that no run is told it again
    Unlearn {
        /// The lesson's id, or the start of it
        lesson: String,
        #[command(flatten)]
        place: Place,
    },
    /// Make all the vectors that search by meaning still lacks
    Embed,
    /// Add the events of another memory file
    Import {
        /// A memory.jsonl
        file: PathBuf,
    },
    /// Erase a task, here and in the memory plugin
    Forget {
        /// The task's id, or the start of it
        task: String,
        #[command(flatten)]
        place: Place,
    },
}

fn grouping() -> impl TypedValueParser<Value = Grouping> {
    PossibleValuesParser::new(["pattern", "repository", "model", "token"])
        .try_map(|name| serde_json::from_value(name.into()))
}
