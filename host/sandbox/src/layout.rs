//! This module holds what the host and the processes inside agree on: paths, ports and the orders
//! for a start.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// This read-only folder holds the wrappers, and the files that stand in for some of `/etc`.
pub const PUBLIC: &str = "/.sandbox/public";
pub const WRAPPERS: &str = "/.sandbox/public/bin";
/// What the agent starts by these names becomes a command.
pub const WRAPPED: [&str; 4] = ["bash", "sh", "git", "rg"];
/// The agent uses this shell.
pub const SHELL: &str = "/.sandbox/public/bin/bash";
/// This program runs its arguments as a command.
pub const CONFINE: &str = "/.sandbox/public/confine";
/// This program runs its one argument as a shell command.
pub const SHELL_PREFIX: &str = "/.sandbox/public/confine-script";
/// This script gives a shell the PATH of commands.
pub const PATH_SCRIPT: &str = "/.sandbox/public/path.sh";
/// This program has the host encrypt or decrypt a file, so that git-crypt's key stays outside.
pub const CRYPT: &str = "/.sandbox/public/git-crypt";
pub const HELPER: &str = "/.sandbox/helper";
/// This folder holds the project's package caches.
pub const CACHE: &str = "/.sandbox/cache";
pub const GIT: &str = "/.sandbox/git";

/// This is the one top folder that commands cannot use.
pub const AGENT_ONLY: &str = "/.agent";
pub const AGENT_HOME: &str = "/.agent/home";
/// This folder holds the files that a runner has written for its agent.
pub const AGENT_SCRATCH: &str = "/.agent/scratch";
pub const AGENT_RUNTIME: &str = "/.agent/run";

/// This port lies above those that the kernel hands out, and far from those that dev servers pick.
pub const PROXY_PORT: u16 = 61080;

/// The proxy answers with this status if the model's certificate is not trusted. No agent asks again.
pub const UNTRUSTED_STATUS: u16 = 495;
pub const INIT_ARGUMENT: &str = "--sandbox-init";
pub const PROBE_ARGUMENT: &str = "--sandbox-probe";
/// This variable holds the [`Orders`].
pub const ORDERS_VARIABLE: &str = "HERMES_SANDBOX_ORDERS";
/// This variable holds the number of the socket to the host.
pub const TETHER_VARIABLE: &str = "HERMES_SANDBOX_TETHER";
/// This variable lists, with commas between them, the names of the variables that were set for this
/// very command.
pub const KEEP_VARIABLE: &str = "HERMES_SANDBOX_KEEP";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    pub is_agent: bool,
    /// The host listens on these loopback ports inside.
    pub ports: Vec<u16>,
    /// Commands get these variables. Any other that the agent was started with is its own.
    pub command_variables: Vec<String>,
    /// The agent lacks these variables, so its commands get them anew.
    pub added_variables: BTreeMap<String, String>,
    /// Each link is made before the program starts, and comes with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub command_home: PathBuf,
    pub command_path: String,
    /// Commands may read these folders in the agent's home, and may write `shell_folder`.
    pub shared_folders: Vec<PathBuf>,
    pub shell_folder: Option<PathBuf>,
    /// A limit of 0 is none.
    pub max_processes: u64,
    pub max_memory_mib: u64,
}
