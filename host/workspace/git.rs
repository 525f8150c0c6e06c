//! Runs git, without the repository's own hooks.

use std::path::Path;
use std::process::Stdio;

use crate::launch::{Launcher, read_tail};
use crate::util::text::one_line;

/// What it printed, or why it failed.
pub async fn git(launcher: &Launcher, dir: &Path, arguments: &[&str]) -> Result<String, String> {
    let command = || {
        let mut command = launcher.command("git".as_ref(), dir);
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.args(arguments).stdin(Stdio::null()).stderr(Stdio::piped());
        Ok(command)
    };
    let mut tree = launcher.start(command).await.map_err(|error| format!("git: {error}"))?;
    let (stdout, stderr) = (tree.child.stdout.take().unwrap(), tree.child.stderr.take().unwrap());
    let (mut printed, mut complaint) = (Vec::new(), Vec::new());
    let (status, ..) = tokio::join!(
        tree.wait(),
        read_tail(stdout, &mut printed, 1 << 20),
        read_tail(stderr, &mut complaint, 1000)
    );
    match status.is_ok_and(|status| status.success()) {
        true => Ok(String::from_utf8_lossy(&printed).trim_end_matches('\n').into()),
        false => Err(one_line(&String::from_utf8_lossy(&complaint), 300)),
    }
}
