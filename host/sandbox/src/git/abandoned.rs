//! Finds the sandboxes whose host has died, so that their commits can still be carried over.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use super::{RECORD, Repositories};
use crate::News;
use crate::scratch::Scratch;
use hermes_util::files::private_file;

pub struct Abandoned {
    scratch: Scratch,
    repositories: Repositories,
    /// Whoever looks next waits for this lock, and so never misses a sandbox that is being finished.
    _turn: Option<Arc<File>>,
}

impl Abandoned {
    /// Removes those that have nothing to carry over, and returns the others.
    pub fn all(host_home: &Path) -> Vec<Self> {
        let root = host_home.join("sandbox");
        let turn = private_file().append(true).open(root.join("recovery.lock")).ok();
        let turn = turn.filter(|file| file.lock().is_ok()).map(Arc::new);
        let mut all = Vec::new();
        for scratch in Scratch::abandoned(&root) {
            let record = fs::read(scratch.path.join(RECORD)).unwrap_or_default();
            match serde_json::from_slice::<Repositories>(&record) {
                Ok(repositories) if repositories.dir.exists() || repositories.have_changed() => {
                    all.push(Self { scratch, repositories, _turn: turn.clone() });
                }
                _ => scratch.remove(),
            }
        }
        all
    }

    /// The id is empty if no task had the sandbox.
    pub fn task_id(&self) -> &str {
        &self.repositories.task_id
    }

    pub fn was_in(&self, folder: &Path) -> bool {
        self.repositories.dir.starts_with(folder) || folder.starts_with(&self.repositories.dir)
    }

    pub fn finish(self, tell: &dyn Fn(News)) {
        self.repositories.finish(self.scratch, tell);
    }
}
