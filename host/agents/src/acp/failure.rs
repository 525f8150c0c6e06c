//! Works out why an ACP agent failed, and what would cure that. The protocol has codes for few
//! causes, so the agent's words have to tell the rest.

use std::sync::LazyLock;

use agent_client_protocol::Error;
use regex::Regex;
use serde_json::Value;

use crate::setback::{ADD_CREDIT, CHECK_NETWORK, Cure, MAKE_SMALLER, REWORD, Setback};
use hermes_util::text::{one_line, regex};

/// Makes the setback for a request that the agent refused. `agent` is the agent's answer to
/// `initialize`.
pub fn refused(method: &str, error: &Error, agent: &Value) -> Setback {
    let mut said = error.message.clone();
    if let Some(data) = &error.data {
        said += &format!(" {data}");
    }
    let cause =
        format!("The agent refused {method}: {}", one_line(&said, 500).trim_end_matches('.'));
    let mut setback = match i32::from(error.code) {
        AUTHENTICATION_REQUIRED => Setback { cause, cure: Cure::Nothing, advice: LOG_IN },
        code => classified(cause, u64::try_from(code).ok().filter(|it| (400..600).contains(it))),
    };
    let methods = agent["authMethods"].as_array().into_iter().flatten();
    let methods: Vec<String> = methods.filter_map(login_method).collect();
    if setback.advice == LOG_IN && !methods.is_empty() {
        setback.cause +=
            &format!(". Its ways to log in are: {}", one_line(&methods.join("; "), 800));
    }
    setback
}

pub fn wants_login(setback: &Setback) -> bool {
    setback.advice == LOG_IN
}

/// Makes the setback for an agent that ends a failed turn as usual, with the error as its last
/// words.
pub fn said(words: &str) -> Setback {
    let error = one_line(words.rsplit("\n\n").next().unwrap_or_default(), 500);
    classified(format!("The agent's turn failed: {}", error.trim_end_matches('.')), None)
}

/// Makes the setback for a turn that stopped early. `was_silent` means that the turn had no word
/// and no call, so it is the conversation that is too long.
pub fn stopped_early(reason: &Value, was_silent: bool) -> Setback {
    let (cure, advice) = match reason.as_str() {
        Some("refusal") => (Cure::Nothing, REWORD),
        Some("max_tokens") if was_silent => (Cure::FreshSession, MAKE_SMALLER),
        _ => (Cure::Nudge, MAKE_SMALLER),
    };
    let cause = format!("The agent stopped early ({})", one_line(&reason.to_string(), 60));
    Setback { cause, cure, advice }
}

fn classified(cause: String, status: Option<u64>) -> Setback {
    static STATUS: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?:status|code|http)\W{1,4}([45]\d\d)\b"));
    let words = cause.to_lowercase();
    let says = |phrases: &str| phrases.split('|').any(|phrase| words.contains(phrase));
    let status = status.or_else(|| STATUS.captures(&words)?[1].parse().ok());
    let (cure, advice) = match status {
        _ if says(TOO_LONG) => (Cure::FreshSession, MAKE_SMALLER),
        _ if says(NO_CREDIT) => (Cure::Nothing, ADD_CREDIT),
        _ if says(BAD_LOGIN) => (Cure::Nothing, LOG_IN),
        _ if says(UNREACHABLE) => (Cure::Waiting, CHECK_NETWORK),
        Some(status) => return Setback::refused(cause, status, LOG_IN),
        None if says(BUSY) => (Cure::Waiting, "Run the task again later."),
        None => (Cure::Nudge, "Check the agent's login and its model."),
    };
    Setback { cause, cure, advice }
}

fn login_method(method: &Value) -> Option<String> {
    let name = method["name"].as_str().or(method["id"].as_str())?;
    Some(match method["description"].as_str() {
        Some(description) => format!("{name} ({description})"),
        None => name.into(),
    })
}

const AUTHENTICATION_REQUIRED: i32 = -32000;
const LOG_IN: &str = "Start the agent by itself and log in, or set its key in the environment.";
const TOO_LONG: &str =
    "too long|context length|context window|contextoverflow|too large to compact";
const NO_CREDIT: &str = "credit balance|insufficient_quota|insufficient credit";
const BAD_LOGIN: &str = "unauthorized|authentication|api key|api-key|providerautherror";
const UNREACHABLE: &str = "econn|enotfound|connection|unable to connect|cannot connect|fetch failed|disconnected|timed out";
const BUSY: &str =
    "overloaded|rate limit|too many requests|unavailable|server error|bad gateway|try again";
