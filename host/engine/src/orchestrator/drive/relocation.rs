//! Sets a check to run in a worktree or a copy, so that it tests the files there. Its command, the
//! user's variables and an editable install may all point to the folder that those came from.

use std::env::{join_paths, split_paths, var_os};
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use regex::Captures;

use super::verify::Verify;
use hermes_git::Replica;
use hermes_util::path::without_dots;
use hermes_util::text::regex;

impl Verify {
    /// Returns the check, set to run in a copy of the folder `root`.
    pub fn in_copy(&self, root: &Path, replica: &Replica) -> io::Result<Self> {
        let mut moved = self.clone();
        moved.dir = replica.root.join(self.dir.strip_prefix(root).unwrap_or(Path::new("")));
        moved.launcher.sandbox =
            self.launcher.sandbox.as_ref().map(|it| it.with_copy(replica.place()));
        moved.leave(root, &replica.root, replica.place())?;
        // The copy links to the original's environment, and these would make it point to the copy
        // for good.
        moved.set("UV_NO_SYNC", "1".into());
        if self.command.contains("pip install") {
            moved.set("PIP_DRY_RUN", "1".into());
        }
        Ok(moved)
    }

    /// Has the check use the checkout `own` wherever it would use `origin`. The check must be able
    /// to read `scratch`.
    pub fn leave(&mut self, origin: &Path, own: &Path, scratch: &Path) -> io::Result<()> {
        self.origins.push(origin.into());
        let origins = self.origins.clone();
        let twin = |path: &Path| {
            let path = &without_dots(path);
            let rest = origins.iter().rev().find_map(|it| path.strip_prefix(it).ok());
            let twin = own.join(rest.filter(|_| !path.starts_with(own))?);
            // Only the user's checkout may have the tools, as in `.venv`.
            (twin.exists() || !path.exists()).then(|| twin.components().collect::<PathBuf>())
        };
        let mention =
            regex(&format!(r#"{}[^\s"';&|)]*"#, regex::escape(&origin.to_string_lossy())));
        let moved = |found: &Captures| match twin(found[0].as_ref()) {
            Some(path) => path.to_string_lossy().into(),
            None => found[0].to_owned(),
        };
        self.command = mention.replace_all(&self.command, moved).into();

        let is_sandboxed = self.launcher.sandbox.is_some();
        let search_path = |name: &str| -> Vec<PathBuf> {
            let value = var_os(name).filter(|_| !is_sandboxed);
            value.iter().flat_map(split_paths).map(|it| twin(&it).unwrap_or(it)).collect()
        };
        for name in SEARCH_PATHS.into_iter().filter(|name| !search_path(name).is_empty()) {
            self.set(name, joined(search_path(name))?);
        }

        let hook = scratch.join(".hermes-host-python");
        fs::create_dir_all(&hook)?;
        fs::write(hook.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
        // An ordinary install holds a copy of the project, which the sources must come before.
        if PYTHON_PROJECT.iter().any(|file| self.dir.join(file).exists()) {
            let sources = Some(self.dir.join("src")).filter(|it| it.is_dir());
            self.set("HERMES_HOST_SOURCES", sources.unwrap_or(self.dir.clone()).into());
        }
        self.set("PYTHONPATH", joined([vec![hook], search_path("PYTHONPATH")].concat())?);
        self.set("HERMES_HOST_CHECKOUTS", joined([vec![own.into()], origins.clone()].concat())?);

        // Cargo would take what it has built for one checkout to be the other's too.
        if !is_sandboxed && var_os(CARGO_OUTPUT).is_some() {
            self.set(CARGO_OUTPUT, own.join("target").into());
        }
        Ok(())
    }

    fn set(&mut self, name: &'static str, value: OsString) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, value));
    }
}

/// No search path can hold a folder with a colon in its name.
fn joined(mut folders: Vec<PathBuf>) -> io::Result<OsString> {
    folders.retain(|folder| !folder.as_os_str().as_encoded_bytes().contains(&b':'));
    join_paths(folders).map_err(io::Error::other)
}

const SEARCH_PATHS: [&str; 5] = ["PATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH"];
const CARGO_OUTPUT: &str = "CARGO_TARGET_DIR";
const PYTHON_PROJECT: [&str; 2] = ["pyproject.toml", "setup.py"];
