//! What the routes work with.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use tokio_util::sync::CancellationToken;

use crate::config::ConfigSource;
use crate::memory::FileMemory;
use crate::orchestrator::Roots;
use crate::routing::Routing;
use crate::server::problem::Problem;
use crate::tasks::{Intake, Tasks};
use crate::util::clock::within;

pub struct Api {
    pub tasks: Arc<Tasks>,
    pub intake: Intake,
    pub routing: Routing,
    pub memory: FileMemory,
    pub config: ConfigSource,
    pub roots: Roots,
    pub longest_queue: u32,
    pub closing: CancellationToken,
}

pub type Shared = State<Arc<Api>>;
pub type Reply<T> = Result<T, Problem>;

/// For an answer that needs the index of memory, which may take long to build.
pub async fn from_index<T, E: Into<Problem>>(
    question: impl Future<Output = Result<T, E>>,
) -> Reply<T> {
    match within(INDEX_TIME, question).await {
        Some(answer) => answer.map_err(Into::into),
        None => Err(Problem(
            StatusCode::SERVICE_UNAVAILABLE,
            "the index of memory is being built. Try again in a moment".into(),
        )),
    }
}

const INDEX_TIME: Duration = Duration::from_secs(20);
