//! How the API refuses.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::util::error::Error;

/// A refusal, sent as `{"error": "the cause and the cure"}`.
pub struct Problem(pub StatusCode, pub String);

impl Problem {
    pub fn bad_request(text: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, text.into())
    }

    pub fn conflict(text: impl Into<String>) -> Self {
        Self(StatusCode::CONFLICT, text.into())
    }

    pub fn no_task(id: &str) -> Self {
        Self(
            StatusCode::NOT_FOUND,
            format!(
                "no task has the id \"{}\". `hermes-host history` and GET /v1/tasks list them",
                crate::util::text::one_line(id, 60)
            ),
        )
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = if matches!(error, Error::Usage(_)) {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}
