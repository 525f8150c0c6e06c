//! This module holds what the routes work with.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use tokio_util::sync::CancellationToken;

use super::once::RecentKeys;
use crate::problem::Problem;
use hermes_config::ConfigSource;
use hermes_engine::delivery::Delivery;
use hermes_engine::orchestrator::{Planner, Roots, SandboxCheck};
use hermes_engine::routing::Routing;
use hermes_engine::tasks::{Intake, Tasks};
use hermes_fleet::postgres::Fleet;
use hermes_memory::FileMemory;
use hermes_store::{Store, Tokens};
use hermes_util::clock::within;

pub struct Api {
    pub tasks: Arc<Tasks>,
    pub intake: Intake,
    pub routing: Routing,
    pub memory: FileMemory,
    pub planner: Planner,
    pub tokens: Arc<dyn Tokens>,
    pub store: Arc<dyn Store>,
    pub fleet: Option<Arc<Fleet>>,
    pub delivery: Arc<Delivery>,
    pub nudges: RecentKeys,
    /// A route holds this lock from its look at how things stand until it has made a change that a
    /// repetition would reverse.
    pub turn: tokio::sync::Mutex<()>,
    pub config: ConfigSource,
    pub roots: Roots,
    pub sandbox_check: SandboxCheck,
    pub longest_queue: u32,
    pub closing: CancellationToken,
}

pub type Shared = State<Arc<Api>>;
pub type Reply<T> = Result<T, Problem>;

/// Waits a limited time for an answer that needs the index of memory, which may take long to build.
pub async fn from_index<T, E: Into<Problem>>(
    question: impl Future<Output = Result<T, E>>,
) -> Reply<T> {
    match within(INDEX_TIME, question).await {
        Some(answer) => answer.map_err(Into::into),
        None => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the index of memory is being built. Try again in a moment",
        )),
    }
}

/// Runs the work to its end, since a client that hangs up must not leave a change made and not
/// recorded.
pub async fn to_its_end<T: Send + 'static, E: Into<Problem> + Send + 'static>(
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Reply<Json<T>> {
    let stopped =
        |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the host has stopped. Try again");
    Ok(Json(tokio::spawn(work).await.map_err(stopped)?.map_err(Into::into)?))
}

const INDEX_TIME: Duration = Duration::from_secs(20);
