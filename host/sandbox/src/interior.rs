//! This module lets the host look into a running sandbox, through a descriptor of its root.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use super::layout::AGENT_ONLY;

pub struct Interior {
    root: OwnedFd,
    shared_folders: Vec<PathBuf>,
}

impl Interior {
    pub fn new(root: OwnedFd, shared_folders: Vec<PathBuf>) -> Self {
        Self { root, shared_folders }
    }

    /// Says whether an absolute path leads into `/proc` or the agent's own folder, or holds them.
    pub fn guards(&self, path: &Path) -> bool {
        let (mut reached, mut rest) = (PathBuf::from("/"), path.to_owned());
        let mut links = 0;
        while let Some(part) = rest.components().next() {
            let after = rest.components().skip(1).collect::<PathBuf>();
            match part {
                Component::RootDir => reached = "/".into(),
                Component::ParentDir => drop(reached.pop()),
                Component::Normal(name) => reached.push(name),
                Component::CurDir | Component::Prefix(_) => {}
            }
            if reached.starts_with("/proc") || links > MOST_LINKS {
                return true;
            }
            rest = match fs::read_link(self.outside(&reached)) {
                Ok(target) => {
                    links += 1;
                    reached.pop();
                    target.join(after)
                }
                Err(_) => after,
            };
        }
        let is_shared = self.shared_folders.iter().any(|folder| reached.starts_with(folder));
        reached.parent().is_none() || (reached.starts_with(AGENT_ONLY) && !is_shared)
    }

    /// Says whether the connection from `client` to `server` is the agent's, and not a command's.
    pub fn is_agents(&self, client: SocketAddr, server: SocketAddr) -> bool {
        let processes = self.outside("/proc".as_ref());
        let Some(socket) = self.socket_between(client, server) else { return false };
        let Some(agents_mark) = rank_mark(&processes.join("1")) else { return false };
        let holds_socket = |process: &Path| {
            let mut open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
            open.any(|entry| fs::read_link(entry.path()).is_ok_and(|target| target == socket))
        };
        let entries = fs::read_dir(&processes).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok())
            .map(|entry| entry.path())
            .any(|process| {
                rank_mark(&process).as_ref() == Some(&agents_mark) && holds_socket(&process)
            })
    }

    /// Returns the client's socket, as `/proc/PID/fd` names it.
    fn socket_between(&self, client: SocketAddr, server: SocketAddr) -> Option<PathBuf> {
        for (table, prefix) in [("tcp", ""), ("tcp6", MAPPED_PREFIX)] {
            let ends = [client, server].map(|end| format!("{prefix}{}", as_in_proc(end)));
            let table =
                fs::read_to_string(self.outside("/proc/1/net".as_ref()).join(table)).ok()?;
            for line in table.lines() {
                let fields: Vec<&str> = line.split_whitespace().collect();
                if let [_, local, remote, _, _, _, _, _, _, inode, ..] = fields[..]
                    && [local, remote] == ends
                {
                    return Some(format!("socket:[{inode}]").into());
                }
            }
        }
        None
    }

    /// No part of `path` but its last may be a link.
    fn outside(&self, path: &Path) -> PathBuf {
        let root = PathBuf::from(format!("/proc/self/fd/{}", self.root.as_raw_fd()));
        root.join(path.strip_prefix("/").unwrap_or(path))
    }
}

/// Returns a process's limit on file locks, which Linux does not use. A command lowers this limit,
/// and can never raise it again.
fn rank_mark(process: &Path) -> Option<String> {
    let limits = fs::read_to_string(process.join("limits")).ok()?;
    limits.lines().find(|line| line.starts_with("Max file locks")).map(String::from)
}

fn as_in_proc(end: SocketAddr) -> String {
    match end.ip() {
        IpAddr::V4(address) => {
            format!("{:08X}:{:04X}", u32::from_ne_bytes(address.octets()), end.port())
        }
        // The host listens on IPv4 only.
        IpAddr::V6(_) => String::new(),
    }
}

/// An IPv4 address starts with this prefix in the table of IPv6 sockets.
const MAPPED_PREFIX: &str = if cfg!(target_endian = "little") {
    "0000000000000000FFFF0000"
} else {
    "00000000000000000000FFFF"
};
const MOST_LINKS: u32 = 40;
