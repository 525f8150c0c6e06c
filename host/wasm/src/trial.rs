//! Finds the faults for which a plugin that loads is still not installed.

use std::sync::Arc;

use super::Plugin;
use super::guest::Guest;
use hermes_core::changes::FileChange;
use hermes_core::folder::{FolderEntry, Workspace};
use hermes_core::pattern::Brief;
use hermes_core::review::Submission;
use hermes_core::task::new_task_id;

const TASKS: [&str; 3] = ["fix the crash", "draft the changelog", "what does this do?"];

impl Plugin {
    /// Refuses a plugin that is broken, imports what it can never have, or fails on every task.
    pub async fn pass_trial(&self) -> Result<(), String> {
        let usable = self.loaded.as_ref()?;
        let Some(guest) = &usable.guest else { return Ok(()) };
        if let Some(import) = guest.useless_import() {
            return Err(format!(
                "it imports {import}, which a {} never gets: a plugin has the folder or the network, \
                 never both. Build it without that import",
                self.kind()
            ));
        }
        let mut failure = String::new();
        for text in TASKS {
            let mut task = Brief::for_runner(&new_task_id(), text, "claude");
            let tried = match &usable.pattern {
                Some(pattern) => pattern.classify(&task).await.map(drop),
                None if guest.reviewer.is_some() => {
                    task.workspace = Some(Arc::new(EmptyFolder));
                    guest.review(&task, &Submission::default()).await.map(drop)
                }
                None => Ok(()),
            };
            match tried {
                Ok(()) => return Ok(()),
                Err(why) if failure.is_empty() => failure = why,
                Err(_) => {}
            }
        }
        Err(format!("it fails on every task: {failure}"))
    }
}

impl Guest {
    fn useless_import(&self) -> Option<String> {
        let barred: &[&str] = match self.has_folder() {
            true => {
                &["wasi:http/outgoing-handler", "hermes:plugin/secrets", "hermes:plugin/storage"]
            }
            false => &[],
        };
        let mut barred = barred.iter().copied().filter(|name| self.imports(name));
        let reads_folder = !self.has_folder() && self.imports_workspace;
        barred.next().or(reads_folder.then_some("hermes:plugin/workspace")).map(String::from)
    }
}

#[derive(Debug)]
struct EmptyFolder;

impl Workspace for EmptyFolder {
    fn list_folder(&self, _: &str) -> Result<Vec<FolderEntry>, String> {
        Ok(Vec::new())
    }

    fn read_file(&self, path: &str, _: usize) -> Result<Option<String>, String> {
        Err(format!("there is no file {path}"))
    }

    fn changes(&self) -> Result<Vec<FileChange>, String> {
        Ok(Vec::new())
    }

    fn diff(&self) -> Result<String, String> {
        Ok(String::new())
    }
}
