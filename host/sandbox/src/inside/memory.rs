//! Ends a command that uses more memory than it may.
//!
//! The kernel's own limit counts address space that is never used, of which AddressSanitizer sets
//! terabytes aside. So the sandbox's first process watches what the others really use.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// Watches for ever. `agent` is the one process that has no limit.
pub fn watch(most_mib: u64, agent: Option<Pid>) {
    loop {
        let mut largest_mib = 0;
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let id = entry.file_name().to_string_lossy().parse().ok().and_then(Pid::from_raw);
            let Some(id) = id.filter(|id| Some(*id) != agent) else { continue };
            let status = fs::read_to_string(entry.path().join("status")).unwrap_or_default();
            let used_mib = (kib(&status, "RssAnon:") + kib(&status, "VmSwap:")) >> 10;
            if used_mib <= most_mib {
                largest_mib = largest_mib.max(used_mib);
                continue;
            }
            eprintln!(
                "sandbox: {} is killed for using more than {most_mib} MiB. To allow more, raise \
                 max-memory-mib under [sandbox-access] in config.toml.",
                field(&status, "Name:")
            );
            _ = kill_process(id, Signal::KILL);
        }
        let until_full = Duration::from_millis((most_mib - largest_mib) / FASTEST_MIB_PER_MS);
        std::thread::sleep(until_full.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim()
}

fn kib(status: &str, name: &str) -> u64 {
    field(status, name).trim_end_matches(" kB").parse().unwrap_or(0)
}

/// A process can hardly fill memory faster than this.
const FASTEST_MIB_PER_MS: u64 = 8;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
