//! Lets a later host tell when this one died, because what changes after that is not the task's.
//!
//! The time of the file `pulse` is the host's last sign of life. A small process outlives the host,
//! writes a byte to that file, and lists the files that are gone, since a deletion has no time.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use tokio::process::{Child, Command};

use super::TaskSnapshots;
use super::record::Name;
use super::spans::Death;
use crate::git::{fields, path};
use hermes_util::files::private_file;

pub struct Pulse {
    file: File,
    /// This process waits for its input to close, which only the host's death brings about.
    _mourner: Option<Child>,
}

impl Pulse {
    /// Shows that the host is alive. Call this function once in each [`BEAT`].
    pub fn beat(&self) {
        _ = self.file.set_modified(SystemTime::now());
    }
}

impl TaskSnapshots {
    pub fn start_pulse(&self) -> Option<Pulse> {
        self.clear_pulse();
        let file = private_file().append(true).open(self.pulse_file()).ok()?;
        let index = self.vault.index_of(&self.root().join(self.prefix())).ok()?;
        let git = self.vault.git().in_tree(self.root()).with("GIT_INDEX_FILE", index);
        let git = git.command(&["version"]).into_std();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", MOURN, "sh"]).arg(self.folder.join(GONE)).current_dir(self.root());
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs(git.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.stdin(Stdio::piped()).stdout(file.try_clone().ok()?).stderr(Stdio::null());
        Some(Pulse { file, _mourner: command.process_group(0).kill_on_drop(true).spawn().ok() })
    }

    pub(super) fn clear_pulse(&self) {
        _ = fs::remove_file(self.pulse_file());
        _ = fs::remove_file(self.folder.join(GONE));
    }

    pub(super) fn has_host_died(&self) -> bool {
        self.pulse_file().metadata().is_ok_and(|file| file.len() > 0)
    }

    /// Returns what is known of the host's death. A power cut leaves only the last beat.
    pub(super) fn death(&self) -> Death {
        let gone = fs::read(self.folder.join(GONE)).ok();
        Death {
            not_before: self.pulse_file().metadata().and_then(|file| file.modified()).ok(),
            doubt: if self.has_host_died() { Duration::ZERO } else { 2 * BEAT },
            gone: gone.map(|list| fields(&list).map(path).map(Name).collect()),
        }
    }

    fn pulse_file(&self) -> PathBuf {
        self.folder.join("pulse")
    }
}

/// A host shows this often that it is alive.
pub const BEAT: Duration = Duration::from_secs(1);
const GONE: &str = "gone";
const MOURN: &str = r#"read nothing; echo
test -e "$GIT_INDEX_FILE" && git ls-files -z --deleted > "$1.part" && mv "$1.part" "$1""#;
