use hermes_plugin_sdk::reviewer::{Advice, Opinion, Reviewer, Submission, changed_lines};
use hermes_plugin_sdk::{About, Manifest, Task, workspace};

pub struct Plugin;

hermes_plugin_sdk::export_reviewer!(Plugin);

impl About for Plugin {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [], secrets: [])
    }
}

impl Reviewer for Plugin {
    fn review(_task: Task, _submission: Submission) -> Result<Opinion, String> {
        let diff = workspace::diff()?;
        let findings = changed_lines(&diff)
            .filter(|line| line.is_added && line.text.contains("TODO"))
            .map(|line| line.finding("Do this now, or leave the TODO out."));
        Ok(Opinion::on(findings.collect(), Advice::SendBack))
    }
}
