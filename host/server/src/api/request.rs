//! Reads the parts of a request, and refuses bad ones in the API's own form.

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::{Api, from_index};
use crate::guard::{LARGEST_BODY, too_large};
use crate::problem::Problem;
use hermes_engine::tasks::Refusal;
use hermes_util::clock::within;
use hermes_util::text::one_line;

#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub struct TaskId(
    /// A task is named by its id, or by a unique start of its id.
    pub String,
);

/// This extractor reads a JSON body. No body at all counts as an empty object.
pub struct Body<T>(pub T);

/// This extractor reads a URL's query.
pub struct Options<T>(pub T);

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

impl FromRequestParts<Arc<Api>> for TaskId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let Ok(Path::<String>(start)) = Path::from_request_parts(parts, api).await else {
            return Err(Problem::bad_request(
                "the task's id is not UTF-8. GET /v1/tasks lists the ids",
            ));
        };
        if uuid::Uuid::try_parse(&start).is_ok() {
            return Ok(Self(start));
        }
        let find = async {
            match api.tasks.whole_id(&start).await {
                // The route decides whether the task is missing, since `forget` also knows
                // forgotten tasks.
                Err(Refusal::NoSuchTask(start)) => Ok(start),
                found => found,
            }
        };
        Ok(Self(from_index(find).await?))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let too_slow = || {
            let text =
                format!("the body did not arrive within {} s. Send it again", BODY_TIME.as_secs());
            Problem::new(StatusCode::REQUEST_TIMEOUT, text)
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

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Options<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = Query::try_from_uri(&parts.uri);
        Ok(Self(query.map_err(|error| Problem::bad_request(error.body_text()))?.0))
    }
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, Problem> {
    let key = headers.get("idempotency-key");
    let key = key.map(|key| String::from_utf8_lossy(key.as_bytes()).into_owned());
    if key.as_ref().is_some_and(|key| key.is_empty() || key.len() > 200) {
        return Err(Problem::bad_request("an idempotency key has 1 to 200 bytes"));
    }
    Ok(key)
}

const BODY_TIME: Duration = Duration::from_secs(20);
