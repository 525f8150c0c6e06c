//! The result of routing.

use serde::{Deserialize, Serialize};

/// Which pattern a task goes to, and why.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Route {
    /// The pattern's name, or `unknown`.
    pub pattern: String,
    /// From 0 to 1, after the operator's weight.
    pub confidence: f32,
    /// Why, including any pattern that was passed over.
    pub reasoning: String,
}

impl Route {
    pub(crate) fn new(pattern: &str, confidence: f32, reasoning: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), confidence, reasoning: reasoning.into() }
    }
}
