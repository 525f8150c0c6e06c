//! Puts a change before each of the operator's reviewer plugins.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;

use crate::delivery::Delivery;
use crate::orchestrator::{ChangesSoFar, FolderView};
use hermes_config::{Config, Home};
use hermes_core::pattern::Brief;
use hermes_core::review::{Review, Submission};
use hermes_core::tools::unique;
use hermes_wasm::Registry;

/// Only `config.toml` says who reviews. No task, pattern or repository has a part in that.
#[derive(Clone)]
pub struct Reviewers {
    names: Vec<String>,
    registry: Arc<Registry>,
    home: Home,
    config: Arc<Config>,
}

impl Reviewers {
    /// Returns `None` if there is no reviewer.
    pub fn of(delivery: &Delivery, config: &Config) -> Option<Self> {
        let names = config.reviewers.iter().filter(|name| !config.plugin(name).disabled);
        let names = unique(names.cloned());
        (!names.is_empty()).then(|| Self {
            names,
            registry: delivery.context.registry.clone(),
            home: delivery.context.config.home.clone(),
            config: Arc::new(config.clone()),
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// A change that cannot be shown whole is held, since part of it would go unseen.
    pub async fn review(
        &self,
        mut task: Brief,
        submission: &Submission,
        dir: &Path,
        change: anyhow::Result<ChangesSoFar>,
    ) -> Vec<Review> {
        let change = match change {
            Ok(it) if it.patch.len() + it.history.len() <= LONGEST_DIFF => it,
            unfit => {
                let why = match unfit {
                    Ok(_) => format!("the diff has more than {} MiB", LONGEST_DIFF >> 20),
                    Err(error) => format!("the diff cannot be made: {error:#}"),
                };
                return self.names.iter().map(|name| Review::failed(name, &why)).collect();
            }
        };
        let view = FolderView::for_reviewers(&self.home, &self.config, dir);
        task.workspace = Some(view.with_changes(Ok(change)).shared());
        let review = async |name: &String| match self.registry.find(name, &self.config).await {
            Ok(plugin) => plugin.review(&task, submission).await,
            Err(error) => Review::failed(name, &error.to_string()),
        };
        join_all(self.names.iter().map(review)).await
    }
}

/// This fits in a plugin's usual memory, with room to work.
const LONGEST_DIFF: usize = 24 << 20;
/// This much of a diff shows whether it is too long.
pub const DIFF_TO_READ: usize = LONGEST_DIFF + 1;
