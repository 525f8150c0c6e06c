//! Where a submitted task may work: inside a root, or in a worktree that was made from one.

use std::path::{Path, PathBuf};

use axum::http::StatusCode;

use super::context::{Api, Reply};
use crate::server::caller::Caller;
use crate::server::problem::Problem;
use crate::workspace::Worktree;

impl Api {
    pub(super) async fn check_folder(&self, caller: &Caller, real_dir: &Path) -> Reply<()> {
        let mut dir = PathBuf::from(real_dir);
        // A worktree may have been made from another.
        for _ in 0..DEEPEST {
            if self.roots.hold(&dir) {
                return Ok(());
            }
            let config = self.config.load().unwrap_or_default();
            let Some(worktree) = Worktree::around(&self.config.home, &config, &dir) else { break };
            // Another home may keep its worktrees in the same folder.
            let Ok(maker) = self.tasks.view(&worktree.task_id()).await else { break };
            caller.check_owns(maker.token.as_deref())?;
            dir = maker.dir.into();
        }
        let (dir, roots) = (real_dir.display(), &self.roots.0);
        let text =
            format!("{dir} is outside the roots {roots:?}. Start `serve` with another --root");
        Err(Problem(StatusCode::FORBIDDEN, text))
    }
}

const DEEPEST: usize = 20;
