//! The lines that the host writes to the CLI.

use serde_json::{Value, json};

/// What a request of the host's is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Initialize,
    Baseline,
    Cost,
    Interrupt,
}

pub fn request(id: &str, purpose: Purpose, system_prompt: &str) -> Value {
    let request = match purpose {
        Purpose::Initialize => {
            let gate = json!({ "hookCallbackIds": ["gate"], "timeout": HOOK_SECONDS, "onFailure": "block" });
            json!({
                "subtype": "initialize",
                "appendSystemPrompt": system_prompt,
                "hooks": { "PreToolUse": [gate] },
            })
        }
        Purpose::Baseline | Purpose::Cost => {
            json!({ "subtype": "get_usage", "skip_behaviors": true })
        }
        Purpose::Interrupt => json!({ "subtype": "interrupt" }),
    };
    json!({ "type": "control_request", "request_id": id, "request": request })
}

/// `client_composed` keeps `@file` and `/command` as text.
pub fn message(uuid: &str, text: &str) -> Value {
    let message = json!({ "role": "user", "content": text });
    json!({ "type": "user", "uuid": uuid, "client_composed": true, "message": message })
}

pub fn answer(request_id: &str, body: Value) -> Value {
    response(json!({ "subtype": "success", "request_id": request_id, "response": body }))
}

pub fn refusal(request_id: &str) -> Value {
    response(json!({ "subtype": "error", "request_id": request_id, "error": "not supported" }))
}

pub fn hook_decision(decision: &str, reason: &str) -> Value {
    json!({ "hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    } })
}

fn response(response: Value) -> Value {
    json!({ "type": "control_response", "response": response })
}

/// A person may take long to answer. The host has its own, shorter limit.
const HOOK_SECONDS: u32 = 24 * 3600;
