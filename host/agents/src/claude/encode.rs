//! Builds the lines that the host writes to the CLI.

use serde_json::{Value, json};

use hermes_core::attachment::Attachment;

/// The purpose says what a request of the host's is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Initialize,
    Cost,
    Interrupt,
}

/// `servers` names the MCP servers that the host itself is.
pub fn request(id: &str, purpose: Purpose, system_prompt: &str, servers: &[String]) -> Value {
    let request = match purpose {
        Purpose::Initialize => {
            let gate = json!({ "hookCallbackIds": ["gate"], "timeout": HOOK_SECONDS, "onFailure": "block" });
            json!({
                "subtype": "initialize",
                "appendSystemPrompt": system_prompt,
                "sdkMcpServers": servers,
                "hooks": { "PreToolUse": [gate] },
            })
        }
        // Under a subscription, this request also makes the CLI ask the network. The agent waits
        // for that unless the request is detached.
        Purpose::Cost => {
            json!({ "subtype": "get_usage", "skip_behaviors": true, "detached": true })
        }
        Purpose::Interrupt => json!({ "subtype": "interrupt" }),
    };
    json!({ "type": "control_request", "request_id": id, "request": request })
}

/// `client_composed` keeps `@file` and `/command` as text.
pub fn message(uuid: &str, text: &str, attachments: &[Attachment]) -> Value {
    let mut blocks = Vec::new();
    for attachment in attachments {
        blocks.push(json!({ "type": "text", "text": attachment.caption() }));
        if attachment.text().is_none() {
            let (media_type, data) = (attachment.media_type(), attachment.base64());
            let source = json!({ "type": "base64", "media_type": media_type, "data": data });
            blocks.push(json!({ "type": "image", "source": source }));
        }
    }
    blocks.push(json!({ "type": "text", "text": text }));
    let content = if attachments.is_empty() { json!(text) } else { json!(blocks) };
    let message = json!({ "role": "user", "content": content });
    json!({ "type": "user", "uuid": uuid, "client_composed": true, "message": message })
}

/// Returns a turn that calls no model. Its result says what a resumed session counts as spent, at
/// once and without the network, which a request for the cost does not promise.
pub fn empty_turn(uuid: &str) -> Value {
    let mut line = message(uuid, "(The session has been resumed.)", &[]);
    line["shouldQuery"] = false.into();
    line
}

pub fn answer(request_id: &str, body: Value) -> Value {
    response(json!({ "subtype": "success", "request_id": request_id, "response": body }))
}

/// The CLI waits for an answer even to a notification, which has no `reply`.
pub fn server_answer(request_id: &str, reply: Option<Value>) -> Value {
    let reply = reply.unwrap_or_else(|| json!({ "jsonrpc": "2.0", "id": 0, "result": {} }));
    answer(request_id, json!({ "mcp_response": reply }))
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

/// Adds a remark to the answer to a hook. The model reads it with the call's result.
pub fn with_aside(mut answer: Value, aside: String) -> Value {
    answer["hookSpecificOutput"]["hookEventName"] = "PreToolUse".into();
    answer["hookSpecificOutput"]["additionalContext"] = aside.into();
    answer
}

fn response(response: Value) -> Value {
    json!({ "type": "control_response", "response": response })
}

/// A person may take long to answer. The host has its own, shorter limit.
const HOOK_SECONDS: u32 = 24 * 3600;
