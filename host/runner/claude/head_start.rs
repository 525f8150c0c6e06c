//! Lets the CLI load while the host takes its first snapshot. It gets no word until the run begins.

use std::path::Path;

use super::launch::{self, Start};
use super::settings::Settings;
use crate::launch::Launcher;
use crate::runner::pipes::Process;
use crate::runner::{RunSpec, Session};

/// Dropping it ends the process.
pub struct HeadStart {
    pub process: Process,
    /// What the process was started with, which holds for the rest of the run.
    pub settings: Settings,
    pub launcher: Launcher,
}

impl HeadStart {
    /// `None` after any trouble too, since the run will meet that again and report it.
    pub async fn take(binary: &Path, spec: &RunSpec) -> Option<Self> {
        let Session::New(id) = &spec.session else { return None };
        let budget = spec.cost_cap_usd - spec.spent_usd;
        if budget <= 0.0 || !waits_for_its_prompt(binary, spec) {
            return None;
        }
        let mut settings = Settings::load(spec).ok()?;
        let spec = settings.fit_to_sandbox(spec).ok()?;
        let process = launch::start(binary, &spec, &settings, Start::New(id), budget).await.ok()?;
        Some(Self { process, settings, launcher: spec.launcher })
    }
}

/// A wrapper script, a folder's hooks and MCP servers could all change files as soon as they start.
fn waits_for_its_prompt(binary: &Path, spec: &RunSpec) -> bool {
    let is_known_binary =
        launch::vetting(binary, spec).is_some_and(|it| !it.is_script() && it.has_passed());
    is_known_binary && !spec.trust_folder && spec.mcp_servers.is_empty()
}
