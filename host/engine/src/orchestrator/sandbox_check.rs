//! Finds out whether the OS sandbox can start, and tells the operator what to do if it cannot.

use std::path::PathBuf;

use hermes_config::{Config, Home};
use hermes_core::remedy::Remedy;
use hermes_sandbox::probe;

#[derive(Clone)]
pub struct SandboxCheck {
    pub(super) home: Home,
    pub(super) helper: Option<PathBuf>,
}

impl SandboxCheck {
    /// Tries to start the sandbox. An error names the cause and the cure.
    pub async fn trial(&self) -> Result<(), String> {
        probe(self.helper.clone()).await
    }

    /// Returns what will keep tasks from starting under this config, if anything will.
    pub async fn problem(&self, config: &Config) -> Option<String> {
        let pattern = match config.sandbox {
            true => None,
            false => Some(config.plugin_names().find(|name| config.sandboxes(name))?.as_str()),
        };
        let why = self.trial().await.err()?;
        Some(format!(
            "No sandboxed task starts. {why}\n{}",
            way_out_of_sandbox(&self.home, pattern)
        ))
    }
}

/// Says how to turn the sandbox off. If a pattern's own table is what turns it on, `pattern` names
/// that pattern.
pub fn way_out_of_sandbox(home: &Home, pattern: Option<&str>) -> Remedy {
    let place = match pattern {
        Some(name) => format!("under [plugins.{name}] in"),
        None => "at the top of".into(),
    };
    Remedy::LeaveSandbox { setting: Some(format!("{place} {}", home.config().display())) }
}
