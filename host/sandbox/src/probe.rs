//! This module finds out whether a sandbox can run here, and what to do if it cannot. Only a trial
//! can tell.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use parking_lot::Mutex;

use super::layout::{HELPER, PROBE_ARGUMENT};
use super::mounts::Mounts;
use crate::launch::lookup::find_program;
use hermes_util::text::one_line;

/// An error names the cause and the cure.
pub async fn probe(helper: Option<PathBuf>) -> Result<(), String> {
    let trial = move || Programs::find(helper.as_deref())?.try_once();
    tokio::task::spawn_blocking(trial).await.map_err(|error| error.to_string())?
}

/// Finds the helper on `PATH`, for a program that embeds the host. The trial checks its version.
pub fn installed_helper() -> Option<PathBuf> {
    ["hermes-host-sandbox", "hermes-host"].iter().find_map(|name| find_program(name.as_ref()))
}

pub struct Bubblewrap(PathBuf);

pub struct Programs {
    pub bubblewrap: Bubblewrap,
    pub helper: PathBuf,
}

impl Programs {
    pub fn find(helper: Option<&Path>) -> Result<Self, String> {
        if !cfg!(target_os = "linux") {
            return Err("There is no sandbox for this system yet: it needs Linux. Run the host \
                        in a Linux virtual machine."
                .into());
        }
        let helper = helper.ok_or(
            "The sandbox needs the hermes-host binary, which runs inside it. Install the same \
             version of it on PATH, or give its path to `Builder::sandbox_helper`.",
        )?;
        let helper = helper.canonicalize().map_err(|error| {
            format!(
                "The sandbox needs the hermes-host binary, and cannot use {}: {error}. If it was \
                 replaced while the host ran, start the host again.",
                helper.display()
            )
        })?;
        Ok(Self { bubblewrap: Bubblewrap::find()?, helper })
    }

    /// Runs the helper in an empty sandbox, unless that has already worked in this process.
    pub fn try_once(&self) -> Result<(), String> {
        static WORKING: Mutex<Option<PathBuf>> = Mutex::new(None);
        // Whoever comes during a trial waits for its result.
        let mut working = WORKING.lock();
        if working.as_ref() == Some(&self.helper) {
            return Ok(());
        }
        let mut command = self.bubblewrap.command(&Mounts::system(1).with_helper(&self.helper));
        command.args([HELPER, PROBE_ARGUMENT]).stdin(Stdio::null());
        let output = command.output().map_err(|error| cannot_run(&error.to_string()))?;
        if !output.status.success() {
            return Err(cannot_run(&String::from_utf8_lossy(&output.stderr)));
        }
        if output.stdout.trim_ascii() != env!("CARGO_PKG_VERSION").as_bytes() {
            return Err(format!(
                "The sandbox needs version {} of the hermes-host binary, and {} is not that.",
                env!("CARGO_PKG_VERSION"),
                self.helper.display()
            ));
        }
        *working = Some(self.helper.clone());
        Ok(())
    }
}

impl Bubblewrap {
    pub fn find() -> Result<Self, String> {
        find_program("bwrap".as_ref()).map(Self).ok_or_else(|| {
            format!("The sandbox needs bubblewrap, and `bwrap` is not on PATH.\n{CURES}")
        })
    }

    /// Returns a bubblewrap command with no variables. The caller appends what is to run inside.
    pub fn command(&self, mounts: &Mounts) -> Command {
        let mut command = Command::new(&self.0);
        command.env_clear().current_dir("/").args(mounts.arguments());
        command
    }
}

fn cannot_run(said: &str) -> String {
    format!("The sandbox cannot run here: {}\n{CURES}", one_line(said, 400))
}

const CURES: &str = "It needs bubblewrap 0.8 or later, user namespaces, and Linux 5.19 or later with Landlock.
  Debian: sudo apt install bubblewrap
  Ubuntu 24.04: sudo apt install bubblewrap apparmor-profiles && sudo install -m 644 \
/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo apparmor_parser -r \
/etc/apparmor.d/bwrap-userns-restrict
  Docker: install bubblewrap in the image, and run it with --security-opt seccomp=unconfined \
--security-opt apparmor=unconfined --security-opt systempaths=unconfined";
