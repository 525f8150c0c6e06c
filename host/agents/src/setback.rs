//! Describes why an agent has stopped short, and which kind of remedy could help.

use hermes_core::agent::AgentEvent;
use hermes_sandbox::UNTRUSTED_STATUS;

/// A setback says why an agent has stopped short.
#[derive(Clone, Debug, PartialEq)]
pub struct Setback {
    /// The cause is a sentence with no full stop.
    pub cause: String,
    pub cure: Cure,
    /// The advice says what the operator can do if the cure fails.
    pub advice: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cure {
    /// The service is busy or out of reach.
    Waiting,
    /// The turn went wrong, and the session is sound.
    Nudge,
    /// The process died.
    NewProcess,
    /// The conversation itself is what fails.
    FreshSession,
    Nothing,
}

impl Setback {
    pub fn lost_session(why: &str) -> Self {
        Self {
            cause: format!("The agent's session could not be resumed ({why})"),
            cure: Cure::FreshSession,
            advice: "Check that the agent can write to its own folder, and run the task again.",
        }
    }

    /// Makes the setback for the HTTP status with which the model service refused a request.
    pub fn refused(cause: String, status: u64, log_in: &'static str) -> Self {
        let (cure, advice) = match status {
            401 | 403 => (Cure::Nothing, log_in),
            402 => (Cure::Nothing, ADD_CREDIT),
            404 => (Cure::Nothing, CHECK_MODEL),
            _ if status == u64::from(UNTRUSTED_STATUS) => (Cure::Nothing, TRUST_CERTIFICATE),
            413 => (Cure::FreshSession, MAKE_SMALLER),
            429 => (Cure::Waiting, "Wait for the limit to lift, and run the task again."),
            408 | 409 | 500.. => (Cure::Waiting, AWAIT_MODEL),
            _ => (Cure::FreshSession, "Check that the endpoint supports this agent and model."),
        };
        Self { cause, cure, advice }
    }

    pub fn message(&self) -> String {
        format!("{}. {}", self.cause, self.advice)
    }

    /// Returns the event that lays the blame on the model, unless it lies with the service, the
    /// login or the machine.
    pub fn blame(&self) -> Option<AgentEvent> {
        match self.advice {
            MAKE_SMALLER | REWORD => Some(AgentEvent::ModelGaveUp),
            CHECK_MODEL | AWAIT_MODEL => Some(AgentEvent::ModelUnavailable),
            _ => None,
        }
    }
}

const CHECK_MODEL: &str = "Check the model's name and the endpoint.";
const AWAIT_MODEL: &str = "Run the task again later.";
pub const REWORD: &str = "The model declined the task. Reword it.";
pub const ADD_CREDIT: &str = "Add credit to the account, and run the task again.";
pub const MAKE_SMALLER: &str = "Make the task or its attachments smaller, and run it again.";
pub const TRUST_CERTIFICATE: &str =
    "Name your certificate authority's file in NODE_EXTRA_CA_CERTS.";
pub const CHECK_NETWORK: &str =
    "Check the network, and the endpoint and proxy that `hermes-host doctor` shows.";
