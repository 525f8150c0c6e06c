//! Works out why a turn of the CLI's failed, and what would cure that.

use serde_json_borrow::Value;

use crate::setback::{
    ADD_CREDIT, CHECK_NETWORK, Cure, MAKE_SMALLER, REWORD, Setback, TRUST_CERTIFICATE,
};
use hermes_util::text::one_line;

pub const LOG_IN: &str = "Run `claude` and log in, or set a valid ANTHROPIC_API_KEY. `hermes-host doctor` shows the login in use.";

/// Makes the setback for a `result` line. `said` is the line's text, and `reason` is the CLI's name
/// for the ending.
pub fn setback(line: &Value, said: &str, reason: &str) -> Setback {
    let cause = format!(
        "The agent did not finish ({}): {}",
        one_line(reason, 60),
        one_line(said, 600).trim_end_matches('.')
    );
    let kind = line.get("api_error").as_str().unwrap_or_default();
    let said = said.to_lowercase();
    let (cure, advice) = match (reason, line.get("api_error_status").as_u64()) {
        ("prompt_too_long" | "image_error" | "blocking_limit" | "rapid_refill_breaker", _) => {
            (Cure::FreshSession, MAKE_SMALLER)
        }
        _ if said.contains("credit balance") => (Cure::Nothing, ADD_CREDIT),
        _ if said.contains("/login") || kind.contains("credential") => (Cure::Nothing, LOG_IN),
        (_, Some(status @ 400..)) => return Setback::refused(cause, status, LOG_IN),
        _ if line.get("stop_reason").as_str() == Some("refusal") => (Cure::Nothing, REWORD),
        _ if kind == "max_output_tokens" => (Cure::Nudge, MAKE_SMALLER),
        _ if said.contains("certificate") => (Cure::Nothing, TRUST_CERTIFICATE),
        ("api_error", _) => (Cure::Waiting, CHECK_NETWORK),
        ("hook_stopped" | "stop_hook_prevented", _) => {
            (Cure::Nothing, "A hook in the folder's or the organization's settings stopped it.")
        }
        _ => (Cure::Nudge, "Run the task again, or run `claude update` first."),
    };
    Setback { cause, cure, advice }
}
