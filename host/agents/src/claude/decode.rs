//! Decodes one line of the CLI's stream-json.

use std::time::Duration;

use serde_json_borrow::Value;

use super::failure;
use super::usage::Usage;
use crate::setback::Setback;
use hermes_core::agent::{AgentEvent, ToolCall, canonical_tool};
use hermes_util::text::{bounded, one_line, short_digest};

#[derive(Debug, PartialEq)]
pub enum Message {
    Event(AgentEvent),
    /// A turn starts.
    Init {
        session_id: Option<String>,
        tools: Option<Vec<String>>,
        version: Option<String>,
        model: Option<String>,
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
    /// The CLI has a message for an MCP server of the host's, and waits for the answer.
    ForServer {
        id: String,
        server: String,
        message: serde_json::Value,
    },
    /// The CLI answers a request of ours.
    Answer {
        id: String,
        body: Result<serde_json::Value, String>,
    },
    /// The model has been paid for a reply.
    Spent,
    /// The service has rejected the credentials, and the CLI will try again.
    Unauthorized {
        delay: Duration,
    },
    TurnEnded {
        usage: Option<Usage>,
        /// The turn did not call the model.
        was_empty: bool,
        ending: Ending,
    },
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Finished(String),
    OutOfBudget,
    Failed(Setback),
}

pub fn decode(line: &Value) -> Vec<Message> {
    let answered = line.get("user_message_uuids").as_array().into_iter().flatten();
    let receipt = |uuid| Message::Receipt { uuid: text(uuid).into(), started: true };
    let mut messages: Vec<Message> = answered.map(receipt).collect();
    let alive = Message::Event(AgentEvent::Alive);
    match text(line.get("type")) {
        "assistant" => messages.extend(assistant(line)),
        "user" => {
            messages.extend(blocks(line).filter_map(tool_result).chain([alive, Message::Spent]))
        }
        "system" => messages.push(system(line)),
        "result" => messages.extend(result(line)),
        "stream_event" => match text(line.get("event").get("type")) {
            // A gateway may open the message and its first block long before the model answers.
            "content_block_delta" => messages.push(Message::Event(AgentEvent::Replying)),
            "message_stop" => messages.extend([alive, Message::Spent]),
            _ => messages.push(alive),
        },
        "command_lifecycle" => messages.push(Message::Receipt {
            uuid: text(line.get("command_uuid")).into(),
            started: text(line.get("state")) == "started",
        }),
        "control_request" if text(line.get("request").get("subtype")) == "mcp_message" => messages
            .push(Message::ForServer {
                id: text(line.get("request_id")).into(),
                server: text(line.get("request").get("server_name")).into(),
                message: line.get("request").get("message").into(),
            }),
        "control_request" => messages.push(Message::Request {
            id: text(line.get("request_id")).into(),
            call: hooked_call(line.get("request")),
        }),
        "control_response" => {
            let response = line.get("response");
            let body = match text(response.get("subtype")) {
                "error" => Err(one_line(text(response.get("error")), 300)),
                _ => Ok(response.get("response").into()),
            };
            messages.push(Message::Answer { id: text(response.get("request_id")).into(), body });
        }
        "rate_limit_event" => {
            messages.push(usage_limit(line.get("rate_limit_info")).unwrap_or(alive))
        }
        // This line only shows that the process has not exited.
        "keep_alive" => {}
        _ => messages.push(alive),
    }
    messages
}

/// Returns the account in an answer to a request for the cost.
pub fn usage_in(answer: &serde_json::Value) -> Option<Usage> {
    let session = &answer["session"];
    Some(Usage::new(session["total_cost_usd"].as_f64()?, &session["model_usage"]))
}

fn assistant(line: &Value) -> Vec<Message> {
    // The CLI's own error text comes again in the result.
    if line.get("is_api_error_message").as_bool() == Some(true)
        || text(line.get("message").get("model")) == "<synthetic>"
    {
        return Vec::new();
    }
    let subagent = || line.get("parent_tool_use_id").as_str().map(String::from);
    let event = |block: &Value| match text(block.get("type")) {
        "text" => AgentEvent::Text { text: bounded(text(block.get("text"))), subagent: subagent() },
        "tool_use" => {
            let tool = canonical_tool(text(block.get("name")));
            let call = ToolCall::new(text(block.get("id")), tool, block.get("input").into());
            let reply = line.get("message").get("id").as_str().map(String::from);
            let mut call = call;
            call.subagent = subagent();
            call.reply = reply;
            AgentEvent::Call(call)
        }
        _ => AgentEvent::Alive,
    };
    // A subagent's replies are not streamed, so this line is the only sign of their cost.
    let spent = subagent().map(|_| Message::Spent);
    let model = line.get("message").get("model").as_str().filter(|_| spent.is_none());
    let model = model.map(|name| AgentEvent::Model(one_line(name, 200)));
    model.into_iter().chain(blocks(line).map(event)).map(Message::Event).chain(spent).collect()
}

fn tool_result(block: &Value) -> Option<Message> {
    if text(block.get("type")) != "tool_result" {
        return None;
    }
    let part = |part: &Value| match part.get("text").as_str() {
        Some(words) => words.to_owned(),
        None => format!(
            "[{} {}]",
            text(part.get("type")),
            short_digest(&serde_json::Value::from(part).to_string())
        ),
    };
    let output = match block.get("content") {
        Value::Array(parts) => bounded(&parts.iter().map(part).collect::<Vec<_>>().join("\n")),
        other => bounded(text(other)),
    };
    let (id, failed) =
        (text(block.get("tool_use_id")).into(), block.get("is_error").as_bool() == Some(true));
    Some(Message::Event(AgentEvent::Result { id, output, failed }))
}

fn system(line: &Value) -> Message {
    let owned = |value: &Value| value.as_str().map(String::from);
    let event = match text(line.get("subtype")) {
        "init" => {
            let names =
                |tools: &[Value]| tools.iter().map(|t| canonical_tool(text(t)).into()).collect();
            return Message::Init {
                session_id: owned(line.get("session_id")),
                tools: line.get("tools").as_array().map(names),
                version: owned(line.get("claude_code_version")),
                model: line.get("model").as_str().map(|name| one_line(name, 200)),
            };
        }
        "api_retry" => {
            let seconds = line.get("retry_delay_ms").as_f64().unwrap_or(0.0) / 1000.0;
            let delay = Duration::try_from_secs_f64(seconds).unwrap_or_default();
            let (status, error) = (line.get("error_status").as_u64(), text(line.get("error")));
            if status == Some(401) || error == "authentication_failed" {
                return Message::Unauthorized { delay };
            }
            let reason = match status {
                Some(status) => format!("{status} {error}"),
                None if error == "unknown" => "no answer".into(),
                None => error.into(),
            };
            AgentEvent::Retrying { delay, reason: one_line(&reason, 200) }
        }
        "status" if text(line.get("status")) == "compacting" => AgentEvent::Compacting,
        "status" if text(line.get("status")) == "requesting" => AgentEvent::Requesting,
        "compact_boundary" => AgentEvent::Compacted,
        "background_tasks_changed" => {
            let tasks = line.get("tasks").as_array().into_iter().flatten();
            // An ambient task is the CLI's own housekeeping, which nobody should wait for.
            let tasks = tasks.filter(|task| task.get("ambient").as_bool() != Some(true));
            let (subagents, commands): (Vec<_>, Vec<_>) =
                tasks.partition(|task| text(task.get("task_type")).contains("agent"));
            let (commands, subagents) = (commands.len(), subagents.len());
            AgentEvent::Background { commands: commands as u32, subagents: subagents as u32 }
        }
        _ => AgentEvent::Alive,
    };
    Message::Event(event)
}

/// Decodes a `result` line. Only a turn that the CLI calls completed is a success, since the CLI
/// reports API failures as `success` too.
fn result(line: &Value) -> Vec<Message> {
    let (subtype, reason) = (text(line.get("subtype")), text(line.get("terminal_reason")));
    let errors = line.get("errors").as_array().into_iter().flatten().map(text);
    let said = line
        .get("result")
        .as_str()
        .map_or_else(|| errors.collect::<Vec<_>>().join("; "), String::from);
    let ending = match (subtype, reason) {
        ("error_max_budget_usd", _) | (_, "budget_exhausted") => Ending::OutOfBudget,
        ("success", "completed" | "") if line.get("is_error").as_bool() != Some(true) => {
            Ending::Finished(bounded(&said))
        }
        _ => Ending::Failed(failure::setback(
            line,
            &said,
            if reason.is_empty() { subtype } else { reason },
        )),
    };
    // Older CLIs give the reset time only here.
    let reset =
        said.split_once("usage limit reached|").and_then(|(_, time)| time.trim().parse().ok());
    let limit = reset
        .filter(|_| line.get("is_error").as_bool() == Some(true))
        .map(|resets_at| AgentEvent::UsageLimit { resets_at });
    let total_usd = line.get("total_cost_usd").as_f64();
    let usage = total_usd.map(|usd| Usage::new(usd, &line.get("modelUsage").into()));
    let was_empty = line.get("num_turns").as_u64() == Some(0);
    let ended = Message::TurnEnded { usage, was_empty, ending };
    let denied = line.get("permission_denials").as_array().into_iter().flatten().map(|denial| {
        let (id, tool) =
            (text(denial.get("tool_use_id")), canonical_tool(text(denial.get("tool_name"))));
        AgentEvent::Denied(ToolCall::new(id, tool, denial.get("tool_input").into()))
    });
    denied.chain(limit).map(Message::Event).chain([ended]).collect()
}

fn usage_limit(info: &Value) -> Option<Message> {
    let is_blocked = text(info.get("status")) == "rejected"
        && info.get("isUsingOverage").as_bool() != Some(true);
    let resets_at = info.get("resetsAt").as_f64().filter(|_| is_blocked)? as i64;
    Some(Message::Event(AgentEvent::UsageLimit { resets_at }))
}

fn hooked_call(request: &Value) -> Option<ToolCall> {
    let input = request.get("input");
    let tool = input
        .get("tool_name")
        .as_str()
        .filter(|_| text(request.get("subtype")) == "hook_callback")?;
    let id = input.get("tool_use_id").as_str().unwrap_or(text(request.get("tool_use_id")));
    let mut call = ToolCall::new(id, canonical_tool(tool), input.get("tool_input").into());
    call.subagent = input.get("agent_id").as_str().map(String::from);
    call.cwd = input.get("cwd").as_str().map(String::from);
    Some(call)
}

fn blocks<'a>(line: &'a Value) -> impl Iterator<Item = &'a Value<'a>> {
    line.get("message").get("content").as_array().into_iter().flatten()
}

fn text<'a>(value: &'a Value) -> &'a str {
    value.as_str().unwrap_or_default()
}
