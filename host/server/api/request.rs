//! Reads the parts of a request, and refuses bad ones in the API's own form.

use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::server::guard::{LARGEST_BODY, too_large};
use crate::server::problem::Problem;
use crate::util::clock::within;
use crate::util::text::one_line;

#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub struct TaskId(pub String);

/// A JSON body. No body at all counts as an empty object.
pub struct Body<T>(pub T);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Text {
    pub text: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taken {
    pub task_id: String,
}

impl<S: Send + Sync> FromRequestParts<S> for TaskId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(id)) => Ok(Self(id)),
            Err(_) => {
                Err(Problem::bad_request("the task's id is not UTF-8. GET /v1/tasks lists the ids"))
            }
        }
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_slow = || {
            let text =
                format!("the body did not arrive within {} s. Send it again", BODY_TIME.as_secs());
            Problem(StatusCode::REQUEST_TIMEOUT, text)
        };
        let bytes = within(BODY_TIME, to_bytes(request.into_body(), LARGEST_BODY)).await;
        let bytes = bytes.ok_or_else(too_slow)?.map_err(|_| too_large())?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let parsed = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { bytes });
        parsed.map(Self).map_err(|error| {
            let cause = one_line(&error.to_string(), 400);
            Problem::bad_request(format!("the body does not fit: {cause}. See /openapi.json"))
        })
    }
}

const BODY_TIME: Duration = Duration::from_secs(20);
