//! Runs one of an author's build tools in the project's folder.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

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

/// Installs into `folder` unless that was done from the same `list`, in this same place.
pub fn when_changed(
    project: &Project,
    list: &str,
    folder: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let wanted = std::fs::read_to_string(project.dir.join(list))
        .with_context(|| format!("cannot read {list}"))?;
    let (wanted, stamp) = (
        format!("{}\n{wanted}", project.dir.display()),
        project.dir.join(folder).join(".installed"),
    );
    if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        install()?;
        std::fs::write(stamp, wanted)?;
    }
    Ok(())
}
