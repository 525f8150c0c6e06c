//! Turns a process into a command: it loses the agent's variables, files and rank, for good.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::layout::{AGENT_ONLY, KEEP_VARIABLE, ORDERS_VARIABLE, Orders, WRAPPERS};

/// Returns only with an error, and then the program has not run.
pub fn run(program: &OsStr, arguments: &[OsString]) -> io::Result<u8> {
    let mut command = Command::new(program);
    command.args(arguments);
    if getrlimit(Resource::Locks).maximum == Some(COMMAND_MARK) {
        // This process is a command already, and found a wrapper on its PATH.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let others = std::env::split_paths(&path).filter(|folder| folder != Path::new(WRAPPERS));
        command.env("PATH", std::env::join_paths(others).map_err(io::Error::other)?);
    } else {
        demote(&mut command)?;
    }
    let error = command.exec();
    Err(io::Error::new(error.kind(), format!("cannot start {}: {error}", program.display())))
}

fn demote(command: &mut Command) -> io::Result<()> {
    // The agent may give its children any variables, so the orders come from the first process.
    let at_start = fs::read("/proc/1/environ")?;
    let at_start: BTreeMap<&OsStr, &[u8]> = at_start
        .split(|byte| *byte == 0)
        .filter_map(|entry| {
            entry.iter().position(|byte| *byte == b'=').map(|at| entry.split_at(at))
        })
        .map(|(name, value)| (OsStr::from_bytes(name), &value[1..]))
        .collect();
    let orders: Orders =
        serde_json::from_slice(at_start.get(OsStr::new(ORDERS_VARIABLE)).unwrap_or(&&[][..]))?;

    let kept = std::env::var(KEEP_VARIABLE).unwrap_or_default();
    let is_kept = |name: &OsStr| kept.split(',').any(|it| it == name);
    if orders.is_agent {
        for name in at_start.keys().filter(|name| !is_kept(name)) {
            if !orders.command_variables.iter().any(|it| **it == **name) {
                command.env_remove(name);
            }
        }
        let added = orders.added_variables.iter().map(|(name, value)| (&**name, value.into()));
        let own =
            [("HOME", (&orders.command_home).into()), ("PATH", (&orders.command_path).into())];
        for (name, value) in added.chain(own).filter(|(name, _)| !is_kept(name.as_ref())) {
            command.env::<_, OsString>(name, value);
        }
    }

    lower_limit(Resource::Locks, COMMAND_MARK)?;
    restrict_files(&orders)
}

/// Allows every top folder but the agent's. Landlock also keeps a process from the memory, the
/// variables and the descriptors of any process that is not under the same rules.
pub fn restrict_files(orders: &Orders) -> io::Result<()> {
    let mut allowed = Vec::from_iter(orders.shell_folder.clone());
    for entry in fs::read_dir("/")? {
        allowed.push(entry?.path());
    }
    allowed.retain(|path| path != Path::new(AGENT_ONLY));
    // These are allowed so that `> /dev/stdout` works when the stream is a file outside.
    let streams = ["/proc/self/fd/1", "/proc/self/fd/2"].map(Path::new);
    let streams = streams
        .iter()
        .filter(|it| it.is_file() || it.canonicalize().is_ok_and(|it| it.starts_with("/dev")));

    let restrict = || -> Result<_, RulesetError> {
        // Before its second version, Landlock forbids moving a file to another folder.
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(ABI::V2))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules(&allowed, AccessFs::from_all(NEWEST)))?
            .add_rules(path_beneath_rules(streams, AccessFs::WriteFile | AccessFs::Truncate))?
            .add_rules(path_beneath_rules(&orders.shared_folders, AccessFs::ReadFile))?
            .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
            .restrict_self()
    };
    restrict()
        .map(drop)
        .map_err(|error| io::Error::other(format!("Landlock is not available: {error}")))
}

/// A limit of 0 is none. One that is already lower stays.
pub fn lower_limit(resource: Resource, most: u64) -> io::Result<()> {
    if most == 0 {
        return Ok(());
    }
    let Rlimit { current, maximum } = getrlimit(resource);
    let lower = |limit: Option<u64>| Some(limit.map_or(most, |limit| limit.min(most)));
    Ok(setrlimit(resource, Rlimit { current: lower(current), maximum: lower(maximum) })?)
}

/// The limit on file locks, which Linux ignores, tells a command from the agent.
const COMMAND_MARK: u64 = 1;
const NEWEST: ABI = ABI::V9;
