//! Keeps the ignore rules that a task's snapshots go by, beside the folder's `.gitignore` files.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::TaskSnapshots;
use super::record::{Modes, Moment, Name};
use hermes_util::files::{expand_tilde, read_or_empty};

impl TaskSnapshots {
    /// Has the files that are new since this tree count as ignored, for the task and its follow-ups.
    /// A check has made them, and would otherwise change them as a part of the task's work.
    pub fn ignore_outputs_since(&self, tree: &str) -> Result<()> {
        let (now, no_modes) = (self.get(Moment::Before)?.tree, Modes::default());
        let pairs = self.tree_pairs((tree, &no_modes), (&now, &no_modes))?.0;
        let new = pairs.iter().filter(|(_, pair)| pair.before.is_none());
        let rules: Vec<u8> = new.flat_map(|(file, _)| rule_for(file)).collect();
        if rules.is_empty() {
            return Ok(());
        }
        self.add_output_rules(&rules)?;
        self.start_afresh()
    }

    pub(super) fn ignore_outputs_of(&self, earlier: &Self) -> Result<()> {
        self.add_output_rules(&read_or_empty(&earlier.output_rules())?)
    }

    /// Returns the file with the rules for a check's outputs, which may not exist.
    pub(crate) fn output_rules(&self) -> PathBuf {
        self.folder.join("outputs")
    }

    /// Copies the user's rules, so that it does not matter what the agent does to the originals.
    pub(super) fn keep_excludes(&self) -> Result<()> {
        let mut excludes = b"__pycache__/\n".to_vec();
        if let Some(repository) = self.repository() {
            let config_home =
                std::env::var_os("XDG_CONFIG_HOME").map_or("~/.config".into(), PathBuf::from);
            let global = repository.reader().text(&["config", "--path", "core.excludesFile"]);
            let global = global
                .map_or_else(|_| expand_tilde(&config_home.join("git/ignore")), PathBuf::from);
            for file in [repository.root.join(global), repository.common_dir.join("info/exclude")] {
                let rules = if file.is_file() { read_or_empty(&file)? } else { Vec::new() };
                excludes.extend(rules.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&rules));
                excludes.push(b'\n');
            }
        }
        // Git need not walk through the host's own folders.
        excludes.extend(self.area.hidden.iter().flat_map(|Name(folder)| rule_for(folder)));
        Ok(fs::write(self.excludes(), excludes)?)
    }

    pub(super) fn excludes(&self) -> PathBuf {
        self.folder.join("excludes")
    }

    fn add_output_rules(&self, rules: &[u8]) -> Result<()> {
        for file in [self.output_rules(), self.excludes()] {
            fs::write(&file, [&read_or_empty(&file)?, rules].concat())?;
        }
        Ok(())
    }
}

/// Returns a line that matches only this path. No line can hold a line break.
fn rule_for(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes();
    if bytes.contains(&b'\n') {
        return Vec::new();
    }
    let escaped = |byte: &u8| b"\\*?[ ".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
    [b'/'].into_iter().chain(bytes.iter().flat_map(escaped)).chain([b'\n']).collect()
}
