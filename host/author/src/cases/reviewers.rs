//! Tries a case on a reviewer.

use super::Case;
use crate::checks::Checks;
use hermes_config::Config;
use hermes_core::changes::{FileChange, FileStatus};
use hermes_core::pattern::Brief;
use hermes_core::review::Submission;
use hermes_engine::orchestrator::ChangesSoFar;
use hermes_wasm::Plugin;

impl Case {
    pub(super) async fn try_reviewer(
        &self,
        plugin: &Plugin,
        config: &Config,
        mut task: Brief,
        checks: &mut Checks,
    ) -> Result<(), String> {
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let view = self.folder(scratch.path(), plugin, config);
        let view = view.map_err(|error| format!("files: {error}"))?;
        task.workspace = view.map(|view| view.with_changes(Ok(self.change())).shared());
        let submission = Submission { pattern: self.pattern.clone(), ..Submission::default() };
        let review = plugin.review(&task, &submission).await;
        let findings = review.lines().join("\n");
        if review.has_failed {
            return Err(findings);
        }
        checks.equal("advice", &self.advice, &review.advice.to_string());
        checks.holds("findings", &self.findings_have, &findings);
        Ok(())
    }

    fn change(&self) -> ChangesSoFar {
        let mut change = ChangesSoFar { patch: self.diff.clone(), ..ChangesSoFar::default() };
        for (path, text) in &self.added {
            let mut file = FileChange::new(path.as_ref(), FileStatus::Added);
            file.added = text.lines().count() as u64;
            change.patch += &format!(
                "diff --git a/{path} b/{path}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1,{} @@\n",
                file.added
            );
            change.patch.extend(text.lines().map(|line| format!("+{line}\n")));
            change.files.push(file);
        }
        change
    }
}
