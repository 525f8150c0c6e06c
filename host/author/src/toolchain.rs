//! Runs one of an author's build tools in the project's folder.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, bail};

use super::project::Project;

/// `cure` says what to install if the program is missing.
pub fn run(command: &mut Command, project: &Project, cure: &str) -> Result<()> {
    printed(command.stdout(std::io::stderr()), project, cure).map(drop)
}

pub fn printed(command: &mut Command, project: &Project, cure: &str) -> Result<String> {
    let name = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    match command.current_dir(&project.dir).stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Err(error) => bail!("cannot start `{name}`: {error}. {cure}"),
        Ok(output) if !output.status.success() => {
            bail!("`{name}` failed ({}); its messages are above", output.status)
        }
        Ok(output) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
    }
}
