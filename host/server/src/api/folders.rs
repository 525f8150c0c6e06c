//! A submitted task may work in a root or an allowed repository, or in a worktree of one.

use std::path::{Path, PathBuf};

use axum::http::StatusCode;

use super::context::{Api, Reply};
use crate::caller::Caller;
use crate::problem::{Problem, ProblemCode};
use hermes_core::remedy::Remedy;
use hermes_git::Worktree;

impl Api {
    pub(super) fn check_repo(&self, url: &str) -> Reply<()> {
        if self.config.load()?.serve.allows_repo(url) {
            return Ok(());
        }
        let text =
            format!("{url} is not allowed here. Add it to `repos` under [serve] in config.toml");
        Err(not_served(text))
    }

    pub(super) async fn check_folder(&self, caller: &Caller, real_dir: &Path) -> Reply<()> {
        let mut dir = PathBuf::from(real_dir);
        // A worktree may have been made from another.
        for _ in 0..DEEPEST {
            let config = self.config.load().unwrap_or_default();
            // Another home may keep its worktrees in the same folder.
            let maker = match Worktree::around(&self.config.home, &config, &dir) {
                Some(worktree) => self.tasks.view(&worktree.task_id()).await.ok(),
                None => None,
            };
            // A root may hold the worktrees too.
            if let Some(maker) = &maker {
                caller.check_owns(maker.token.as_deref())?;
            }
            if self.roots.hold(&dir) {
                return Ok(());
            }
            let Some(maker) = maker else { break };
            if let Some(url) = &maker.repo {
                return self.check_repo(url);
            }
            dir = maker.dir.into();
        }
        let (dir, roots) = (real_dir.display(), &self.roots.0);
        let cause = format!("{dir} is outside the roots {roots:?}.");
        Err(not_served(cause).with(Remedy::ServedFolder))
    }
}

fn not_served(cause: String) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, cause).coded(ProblemCode::NotServed)
}

const DEEPEST: usize = 20;
