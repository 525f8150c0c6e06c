//! Tells a pattern about its task's check.
//!
//! The check can run only once the plan has been admitted. So a pattern first plans for a check that
//! passes, in a dry run and a real one alike, and plans again if that turns out to be wrong.

use std::path::Path;

use hermes_config::ProjectConfig;
use hermes_core::pattern::Brief;
use hermes_core::task::Task;
use hermes_git::top_of;
use hermes_wasm::Plugin;

#[derive(Clone, PartialEq)]
pub struct CheckFacts {
    pub command: Option<String>,
    pub has_failed: bool,
}

impl CheckFacts {
    /// `dir` has the files that the task will find.
    pub fn presumed(task: &Task, plugin: &Plugin, dir: &Path) -> Self {
        let projects = || ProjectConfig::load(top_of(dir).unwrap_or(dir)).ok()?.verify;
        let command = task.verify.clone().or(plugin.config.verify.clone()).or_else(projects);
        Self { command, has_failed: false }
    }

    pub fn add_to(&self, brief: &mut Brief) {
        brief.context.retain(|(key, _)| key != "check-command" && key != "check-before");
        if let Some(command) = &self.command {
            brief.set("check-command", command);
            brief.set("check-before", if self.has_failed { "failed" } else { "passed" });
        }
    }
}
