//! This module is the library's public face.

use std::sync::Arc;
use std::time::Duration;

use super::{Builder, Control, Planner, Preview, Services, Worker};
use crate::delivery::Delivery;
use crate::routing::{Route, Routing};
use hermes_core::task::{Outcome, Task};
use hermes_util::error::Result;

/// An orchestrator runs tasks, any number at once. It reads `config.toml` and the plugins afresh
/// for each.
pub struct Orchestrator {
    worker: Arc<Worker>,
    routing: Routing,
    planner: Planner,
    delivery: Arc<Delivery>,
}

impl Builder {
    /// Opens the home folder, making it if need be.
    pub fn build(self) -> Result<Orchestrator> {
        let Services { worker, routing, planner, delivery, .. } = self.services()?;
        Ok(Orchestrator { worker, routing, planner, delivery })
    }
}

impl Orchestrator {
    /// Starts with the defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Runs a task to its end. Dropping the future ends the agent too.
    pub async fn run(&self, task: Task) -> Result<Outcome> {
        self.run_with(task, &Control::new()).await
    }

    /// Runs a task that `control` can follow, nudge and stop.
    pub async fn run_with(&self, task: Task, control: &Control) -> Result<Outcome> {
        self.worker.run_directly(task, control).await
    }

    /// Says which pattern a task would go to.
    pub async fn route(&self, text: &str) -> Result<Route> {
        self.routing.route(text).await
    }

    /// Says what the agent would be started with. It starts and records nothing.
    pub async fn dry_run(&self, task: Task) -> Result<Preview> {
        self.planner.preview(&self.routing, task).await
    }

    /// Gives memory and channel adapters up to `limit` to take what is waiting for them. Call it
    /// before the program ends. What is left is delivered by the next program that runs a task.
    pub async fn flush(&self, limit: Duration) {
        self.delivery.flush(limit).await;
    }
}
