//! Follows which of an agent's build and test commands work.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::verify::Verify;
use hermes_core::agent::ToolCall;
use hermes_core::commands::{BuildLine, TriedCommand, build_line, is_mere_look, note_try};
use hermes_core::tools::SHELL;
use hermes_git::top_of;

pub struct Tries {
    dir: PathBuf,
    /// Each running command is filed under the id of its call.
    running: HashMap<String, TriedCommand>,
    pub ended: Vec<TriedCommand>,
}

impl Tries {
    pub fn new(dir: &Path, earlier: &[TriedCommand]) -> Self {
        Self { dir: dir.into(), running: HashMap::new(), ended: earlier.into() }
    }

    /// Notes the start of a call that the gate has let through.
    pub fn started(&mut self, call: &ToolCall) {
        if let Some(tried) = self.read(call) {
            self.running.insert(call.id.clone(), tried);
        }
    }

    pub fn finished(&mut self, id: &str, output: &str, failed: bool) {
        let Some(tried) = self.running.remove(id) else { return };
        // A command that takes long may be moved to the background, and its call then succeeds at
        // once.
        let first_line = output.lines().next().unwrap_or_default();
        if !(first_line.starts_with("Command ") && first_line.contains("background")) {
            note_try(&mut self.ended, TriedCommand { worked: !failed, ..tried });
        }
    }

    fn read(&self, call: &ToolCall) -> Option<TriedCommand> {
        if call.tool != SHELL || call.input["run_in_background"] == true {
            return None;
        }
        let BuildLine { moves, command } = build_line(call.text("command")?)?;
        let mut cwd = self.dir.clone();
        cwd.extend(call.cwd.iter().chain(&moves));
        portable(&command, &cwd.canonicalize().ok()?, &self.dir)
    }
}

/// Returns the working command that a passed check teaches. `dir` is the task's folder.
pub fn passed_check(check: &Verify, dir: &Path) -> Option<TriedCommand> {
    let tried = portable(check.shown_command.trim(), &check.dir, dir)?;
    (!is_mere_look(&tried.command)).then_some(TriedCommand { worked: true, ..tried })
}

/// Returns the command as it would run in any checkout, unless it is bound to this one.
fn portable(command: &str, cwd: &Path, dir: &Path) -> Option<TriedCommand> {
    let top = top_of(dir).unwrap_or(dir);
    let folder = cwd.strip_prefix(top).ok()?.to_str()?.into();
    let command = command.replace(&format!("{}/", cwd.to_str()?), "./");
    (!command.contains(top.to_str()?)).then_some(TriedCommand { command, folder, worked: false })
}
