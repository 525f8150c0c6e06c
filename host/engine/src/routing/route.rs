//! This module defines the result of routing.

use serde::{Deserialize, Serialize};

/// A route says which pattern a task goes to, and why.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Route {
    /// This names the pattern, or is `unknown`.
    pub pattern: String,
    /// The confidence runs from 0 to 1, after the operator's weight is applied.
    pub confidence: f32,
    /// The reasoning explains the choice, and names any pattern that was passed over.
    pub reasoning: String,
}

impl Route {
    #[doc(hidden)]
    pub fn new(pattern: &str, confidence: f32, reasoning: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), confidence, reasoning: reasoning.into() }
    }
}
