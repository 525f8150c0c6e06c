//! This reviewer is for the tests. It gives the advice in its setting `advice` on each added line
//! that has the word in `minds`.

use hermes_plugin_sdk::reviewer::{Advice, Opinion, Reviewer, Submission, changed_lines};
use hermes_plugin_sdk::{About, Manifest, Task, setting, workspace};

pub struct Critic;

hermes_plugin_sdk::export_reviewer!(Critic);

impl About for Critic {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [], secrets: [])
    }
}

impl Reviewer for Critic {
    fn review(task: Task, submission: Submission) -> Result<Opinion, String> {
        let advice = match setting("advice").unwrap_or_default().as_str() {
            "proceed" => Advice::Proceed,
            "send-back" => Advice::SendBack,
            "ask" => Advice::Ask,
            "trap" => panic!("on purpose"),
            _ => Advice::Hold,
        };
        let (diff, word) = (workspace::diff()?, setting("minds").unwrap_or_default());
        let Submission { pattern, check, .. } = submission;
        let policy = workspace::read_file("POLICY").unwrap_or_default();
        let message = format!("{pattern} on {:?}, check {check:?}, policy {policy:?}", task.text);
        let minded = changed_lines(&diff).filter(|line| line.is_added && line.text.contains(&word));
        Ok(Opinion::on(minded.map(|line| line.finding(&message)).collect(), advice))
    }
}
