//! Provides the `workspace` import, through which one call uses the task's folder within its
//! limits.

use std::sync::Arc;

use super::bindings::hermes::plugin::workspace::{Change, Entry, Host};
use hermes_config::SandboxLimits;
use hermes_core::changes::FileChange;
use hermes_core::folder::{FolderEntry, Workspace};
use hermes_util::blocking::blocking;

pub struct FolderVisit {
    workspace: Option<Arc<dyn Workspace>>,
    limits: SandboxLimits,
    calls: usize,
    bytes: usize,
}

/// The plugin is told the inner result. The outer error is a fault that ends its call.
type Reply<T> = wasmtime::Result<Result<T, String>>;

impl FolderVisit {
    pub fn new(workspace: Option<Arc<dyn Workspace>>, limits: SandboxLimits) -> Self {
        Self { workspace, limits, calls: 0, bytes: 0 }
    }

    /// The host has bounded a patch already, and a reviewer must be able to read all of it.
    async fn patch(&mut self, read: fn(&dyn Workspace) -> Result<String, String>) -> Reply<String> {
        self.ask(move |workspace, _| read(workspace).map(Some), |_| 0).await
    }

    /// Runs `work` within the limits. `work` is told how many bytes are left, and gives `None` if
    /// its result has more.
    async fn ask<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&dyn Workspace, usize) -> Result<Option<T>, String> + Send + 'static,
        size: impl FnOnce(&T) -> usize,
    ) -> Reply<T> {
        let Some(workspace) = self.workspace.clone() else {
            return Ok(
                Err("the workspace opens only once a task is routed to this pattern".into()),
            );
        };
        let SandboxLimits { workspace_calls, workspace_bytes, .. } = self.limits;
        self.calls += 1;
        if self.calls > workspace_calls {
            return Ok(Err(format!(
                "that is more than {workspace_calls} calls (limits.workspace-calls)"
            )));
        }
        let left = workspace_bytes - self.bytes;
        let found = blocking(move || Ok(work(&*workspace, left))).await?;
        Ok(found.and_then(|found| match found.map(|it| (size(&it), it)) {
            Some((size, found)) if size <= left => {
                self.bytes += size;
                Ok(found)
            }
            _ => Err(format!(
                "that is more than {workspace_bytes} bytes in all (limits.workspace-bytes)"
            )),
        }))
    }
}

impl Host for FolderVisit {
    async fn list_folder(&mut self, path: String) -> Reply<Vec<Entry>> {
        let entry = |FolderEntry { name, is_folder, size, .. }| Entry { name, is_folder, size };
        self.ask(
            move |workspace, _| {
                Ok(Some(workspace.list_folder(&path)?.into_iter().map(entry).collect()))
            },
            |entries: &Vec<Entry>| entries.iter().map(|it| it.name.len() + ITEM_BYTES).sum(),
        )
        .await
    }

    async fn read_file(&mut self, path: String) -> Reply<String> {
        self.ask(move |workspace, left| workspace.read_file(&path, left), String::len).await
    }

    async fn changes(&mut self) -> Reply<Vec<Change>> {
        self.ask(
            |workspace, _| Ok(Some(workspace.changes()?.iter().map(Into::into).collect())),
            |changes: &Vec<Change>| changes.iter().map(|it| it.path.len() + ITEM_BYTES).sum(),
        )
        .await
    }

    async fn diff(&mut self) -> Reply<String> {
        self.patch(|workspace| workspace.diff()).await
    }

    async fn history(&mut self) -> Reply<String> {
        self.patch(|workspace| workspace.history()).await
    }
}

impl From<&FileChange> for Change {
    fn from(FileChange { path, status, added, removed, .. }: &FileChange) -> Self {
        Self { path: path.clone(), status: status.to_string(), added: *added, removed: *removed }
    }
}

const ITEM_BYTES: usize = 32;
