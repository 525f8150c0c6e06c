//! This module defines how the API refuses a request.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use hermes_core::reason::Reason;
use hermes_core::remedy::Remedy;
use hermes_engine::tasks::Refusal;
use hermes_util::error::Error;

pub struct Problem {
    status: StatusCode,
    body: Box<ProblemBody>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    /// The text gives the cause, and then the remedy in the command line's words.
    error: String,
    code: ProblemCode,
    /// The cause is the text without the remedy.
    cause: String,
    remedy: Option<Remedy>,
}

/// A code names the kind of refusal, for programs to decide by. Later releases may add codes.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemCode {
    /// The request itself is wrong.
    Invalid,
    Unauthenticated,
    Forbidden,
    /// The host does not serve the folder or repository.
    NotServed,
    NoSuchRoute,
    NoSuchTask,
    /// The request does not fit the task or the plugin as it is now.
    Conflict,
    /// The plugin no longer has the digest that the request gives.
    PluginChanged,
    TooLarge,
    TooMany,
    /// A later try may work.
    Unavailable,
    HostFailed,
}

impl Problem {
    /// Makes a refusal with the code that is usual for its status.
    pub fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, body: Box::new(ProblemBody::new(status, cause.into())) }
    }

    pub fn bad_request(cause: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn coded(mut self, code: ProblemCode) -> Self {
        self.body.code = code;
        self
    }

    pub fn with(mut self, remedy: Remedy) -> Self {
        self.body.error = format!("{} {remedy}", self.body.cause);
        self.body.remedy = Some(remedy);
        self
    }
}

impl ProblemBody {
    pub fn new(status: StatusCode, cause: String) -> Self {
        let code = match status {
            StatusCode::UNAUTHORIZED => ProblemCode::Unauthenticated,
            StatusCode::FORBIDDEN => ProblemCode::Forbidden,
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED => ProblemCode::NoSuchRoute,
            StatusCode::CONFLICT => ProblemCode::Conflict,
            StatusCode::PAYLOAD_TOO_LARGE => ProblemCode::TooLarge,
            StatusCode::TOO_MANY_REQUESTS => ProblemCode::TooMany,
            StatusCode::SERVICE_UNAVAILABLE => ProblemCode::Unavailable,
            _ if status.is_server_error() => ProblemCode::HostFailed,
            _ => ProblemCode::Invalid,
        };
        Self { error: cause.clone(), code, cause, remedy: None }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Usage(_) => StatusCode::BAD_REQUEST,
            passing if passing.may_pass() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

impl From<Reason> for Problem {
    fn from(Reason { cause, remedy, .. }: Reason) -> Self {
        match remedy {
            Some(remedy) => Self::bad_request(cause).with(remedy),
            None => Self::bad_request(cause),
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoSuchTask(id) => Self::new(StatusCode::NOT_FOUND, Refusal::unknown_id(&id))
                .coded(ProblemCode::NoSuchTask)
                .with(Remedy::FindTask),
            Refusal::Invalid(cause) => Self::bad_request(cause),
            Refusal::Mistaken(cause, remedy) => Self::bad_request(cause).with(remedy),
            Refusal::Unusable(reason) => reason.into(),
            Refusal::Conflict(cause) => Self::new(StatusCode::CONFLICT, cause),
            Refusal::Barred(cause, remedy) => Self::new(StatusCode::CONFLICT, cause).with(remedy),
            Refusal::TooMany(cause) => Self::new(StatusCode::TOO_MANY_REQUESTS, cause),
            Refusal::Failed(error) => error.into(),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(self.body)).into_response()
    }
}
