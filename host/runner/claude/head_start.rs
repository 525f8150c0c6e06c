//! Lets the CLI load while the host takes its first snapshot. It gets no word until the run begins.

use std::path::Path;

use super::launch::{self, Start};
use super::settings::{MANAGED_SETTINGS, Settings};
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
        // These may be keys, and until the spawn is stored nobody would remove their file after a crash.
        if !settings.user.connection_variables().is_empty() {
            return None;
        }
        let spec = settings.fit_to_sandbox(spec).ok()?;
        let process = launch::start(binary, &spec, &settings, Start::New(id), budget).await.ok()?;
        Some(Self { process, settings, launcher: spec.launcher })
    }
}

/// A wrapper, hooks and MCP servers could all change files as soon as they start.
fn waits_for_its_prompt(binary: &Path, spec: &RunSpec) -> bool {
    let is_known =
        launch::vetting(binary, spec).is_some_and(|it| !it.is_wrapper() && it.has_passed());
    let may_have_hooks = spec.trust_folder || Path::new(MANAGED_SETTINGS).exists();
    is_known && !may_have_hooks && spec.mcp_servers.is_empty()
}
