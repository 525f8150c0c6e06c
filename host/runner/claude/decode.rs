//! What one line of the CLI's stream-json means.

use std::time::Duration;

use serde_json::Value;

use crate::agent::{AgentEvent, ToolCall, canonical_tool};
use crate::text::{bounded, one_line, short_digest};

#[derive(Debug, PartialEq)]
pub enum Message {
    Event(AgentEvent),
    /// A turn starts.
    Init {
        session_id: Option<String>,
        tools: Option<Vec<String>>,
        version: Option<String>,
    },
    /// The CLI says where it is with the message that has this id.
    Receipt {
        uuid: String,
        started: bool,
    },
    /// The CLI waits for an answer: about this call, or about something that we do not offer.
    Request {
        id: String,
        call: Option<ToolCall>,
    },
    /// The CLI answers a request of ours.
    Answer {
        id: String,
        body: Result<Value, String>,
    },
    /// The model has been paid for a reply.
    Spent,
    TurnEnded {
        cost_usd: Option<f64>,
        ending: AgentEvent,
    },
}

pub fn decode(line: &Value) -> Vec<Message> {
    let answered = line["user_message_uuids"].as_array().into_iter().flatten();
    let receipt = |uuid| Message::Receipt { uuid: text(uuid).into(), started: true };
    let mut messages: Vec<Message> = answered.map(receipt).collect();
    let alive = Message::Event(AgentEvent::Alive);
    match text(&line["type"]) {
        "assistant" => messages.extend(assistant(line)),
        "user" => {
            messages.extend(blocks(line).filter_map(tool_result).chain([alive, Message::Spent]))
        }
        "system" => messages.push(system(line)),
        "result" => messages.extend(result(line)),
        "stream_event" => match text(&line["event"]["type"]) {
            "message_stop" => messages.extend([alive, Message::Spent]),
            _ => messages.push(alive),
        },
        "command_lifecycle" => messages.push(Message::Receipt {
            uuid: text(&line["command_uuid"]).into(),
            started: line["state"] == "started",
        }),
        "control_request" => messages.push(Message::Request {
            id: text(&line["request_id"]).into(),
            call: hooked_call(&line["request"]),
        }),
        "control_response" => {
            let response = &line["response"];
            let body = match text(&response["subtype"]) {
                "error" => Err(one_line(text(&response["error"]), 300)),
                _ => Ok(response["response"].clone()),
            };
            messages.push(Message::Answer { id: text(&response["request_id"]).into(), body });
        }
        "rate_limit_event" => messages.push(usage_limit(&line["rate_limit_info"]).unwrap_or(alive)),
        // It only shows that the process has not exited.
        "keep_alive" => {}
        _ => messages.push(alive),
    }
    messages
}

fn assistant(line: &Value) -> Vec<Message> {
    // The CLI's own error text comes again in the result.
    if line["is_api_error_message"] == true || line["message"]["model"] == "<synthetic>" {
        return Vec::new();
    }
    let subagent = || line["parent_tool_use_id"].as_str().map(String::from);
    let event = |block: &Value| match text(&block["type"]) {
        "text" => AgentEvent::Text { text: bounded(text(&block["text"])), subagent: subagent() },
        "tool_use" => {
            let tool = canonical_tool(text(&block["name"]));
            let call = ToolCall::new(text(&block["id"]), tool, block["input"].clone());
            let reply = line["message"]["id"].as_str().map(String::from);
            AgentEvent::Call(ToolCall { subagent: subagent(), reply, ..call })
        }
        _ => AgentEvent::Alive,
    };
    // A subagent's replies are not streamed, so this line is the only sign of their cost.
    let spent = subagent().map(|_| Message::Spent);
    blocks(line).map(event).map(Message::Event).chain(spent).collect()
}

fn tool_result(block: &Value) -> Option<Message> {
    if block["type"] != "tool_result" {
        return None;
    }
    let part = |part: &Value| match part["text"].as_str() {
        Some(words) => words.to_owned(),
        None => format!("[{} {}]", text(&part["type"]), short_digest(&part.to_string())),
    };
    let output = match &block["content"] {
        Value::Array(parts) => bounded(&parts.iter().map(part).collect::<Vec<_>>().join("\n")),
        other => bounded(text(other)),
    };
    let (id, failed) = (text(&block["tool_use_id"]).into(), block["is_error"] == true);
    Some(Message::Event(AgentEvent::Result { id, output, failed }))
}

fn system(line: &Value) -> Message {
    let owned = |value: &Value| value.as_str().map(String::from);
    let event = match text(&line["subtype"]) {
        "init" => {
            let names =
                |tools: &Vec<Value>| tools.iter().map(|t| canonical_tool(text(t)).into()).collect();
            return Message::Init {
                session_id: owned(&line["session_id"]),
                tools: line["tools"].as_array().map(names),
                version: owned(&line["claude_code_version"]),
            };
        }
        // The CLI would try a bad key ten times, for three minutes.
        "api_retry" if line["error"] == "authentication_failed" || line["error_status"] == 401 => {
            AgentEvent::Failed(format!(
                "The model service rejected the credentials (401). {LOG_IN}"
            ))
        }
        "api_retry" => {
            let seconds = line["retry_delay_ms"].as_f64().unwrap_or(0.0) / 1000.0;
            let status = line["error_status"].as_u64().map(|status| format!("{status} "));
            AgentEvent::Retrying {
                delay: Duration::try_from_secs_f64(seconds).unwrap_or_default(),
                reason: one_line(&(status.unwrap_or_default() + text(&line["error"])), 200),
            }
        }
        "status" if line["status"] == "compacting" => AgentEvent::Compacting,
        "compact_boundary" => AgentEvent::Compacted,
        "background_tasks_changed" => {
            let tasks = line["tasks"].as_array().map_or(&[][..], Vec::as_slice);
            let subagents =
                tasks.iter().filter(|task| text(&task["task_type"]).contains("agent")).count();
            let commands = tasks.len() - subagents;
            AgentEvent::Background { commands: commands as u32, subagents: subagents as u32 }
        }
        _ => AgentEvent::Alive,
    };
    Message::Event(event)
}

/// Only a turn that the CLI calls completed is a success: it reports API failures as `success` too.
fn result(line: &Value) -> Vec<Message> {
    let (subtype, reason) = (text(&line["subtype"]), text(&line["terminal_reason"]));
    let errors = line["errors"].as_array().into_iter().flatten().map(text);
    let said =
        line["result"].as_str().map_or_else(|| errors.collect::<Vec<_>>().join("; "), String::from);
    let ending = match (subtype, reason) {
        ("error_max_budget_usd", _) | (_, "budget_exhausted") => AgentEvent::OutOfBudget,
        ("success", "completed" | "") if line["is_error"] != true => {
            AgentEvent::Finished(bounded(&said))
        }
        _ => AgentEvent::Failed(explain(
            line,
            &said,
            if reason.is_empty() { subtype } else { reason },
        )),
    };
    // Older CLIs give the reset time only here.
    let reset =
        said.split_once("usage limit reached|").and_then(|(_, time)| time.trim().parse().ok());
    let limit = reset
        .filter(|_| line["is_error"] == true)
        .map(|resets_at| AgentEvent::UsageLimit { resets_at });
    let cost_usd = line["total_cost_usd"].as_f64();
    limit.map(Message::Event).into_iter().chain([Message::TurnEnded { cost_usd, ending }]).collect()
}

fn explain(line: &Value, said: &str, reason: &str) -> String {
    let cure = match line["api_error_status"].as_u64() {
        Some(401 | 403) => LOG_IN,
        _ if said.contains("/login") || line["api_error"] == "no_credential" => LOG_IN,
        Some(429) => "Wait for the limit to lift, and run the task again.",
        Some(500..) => "Run the task again later, or set another `model` in config.toml.",
        _ => "Check that `claude --print hello` works, and run the task again.",
    };
    let said = one_line(said, 600);
    format!(
        "The agent did not finish ({}): {}. {cure}",
        one_line(reason, 60),
        said.trim_end_matches('.')
    )
}

fn usage_limit(info: &Value) -> Option<Message> {
    let is_blocked = info["status"] == "rejected" && info["isUsingOverage"] != true;
    let resets_at = info["resetsAt"].as_f64().filter(|_| is_blocked)? as i64;
    Some(Message::Event(AgentEvent::UsageLimit { resets_at }))
}

fn hooked_call(request: &Value) -> Option<ToolCall> {
    let input = &request["input"];
    let tool = input["tool_name"].as_str().filter(|_| request["subtype"] == "hook_callback")?;
    let id = input["tool_use_id"].as_str().unwrap_or(text(&request["tool_use_id"]));
    Some(ToolCall {
        subagent: input["agent_id"].as_str().map(String::from),
        cwd: input["cwd"].as_str().map(String::from),
        ..ToolCall::new(id, canonical_tool(tool), input["tool_input"].clone())
    })
}

fn blocks(line: &Value) -> impl Iterator<Item = &Value> {
    line["message"]["content"].as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

const LOG_IN: &str = "Run `claude` and log in, or set a valid ANTHROPIC_API_KEY.";
