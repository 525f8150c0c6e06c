//! This module builds turns for the scripted model, and lines for the fake agent.

use serde_json::{Value, json};

pub fn says(text: &str) -> Value {
    json!({ "text": text })
}

pub fn calls(tool: &str, input: Value) -> Value {
    json!({ "tools": [{ "name": tool, "input": input }] })
}

pub fn bash(command: &str) -> Value {
    calls("Bash", json!({ "command": command }))
}

pub fn reads(path: &str) -> Value {
    calls("Read", json!({ "file_path": path }))
}

pub fn writes(path: &str) -> Value {
    calls("Write", json!({ "file_path": path, "content": "x = 1\n" }))
}

pub fn delegates(background: bool) -> Value {
    let job = json!({ "description": "job", "prompt": "SUBTASK", "subagent_type": "general-purpose", "run_in_background": background });
    calls("Agent", job)
}

/// Returns a script whose subagent has turns of its own.
pub fn with_subagent(turns: Value, subagent: Value) -> Value {
    json!({ "turns": turns, "routes": [{ "match": "SUBTASK", "turns": subagent }] })
}

/// Makes the turn repeat until the conversation holds `text`.
pub fn until(mut turn: Value, text: &str) -> Value {
    turn["until"] = text.into();
    turn
}

pub fn forever(mut turn: Value) -> Value {
    turn["times"] = "forever".into();
    turn
}

/// The fake agent prints these lines at once, so that no pause of its own comes between them.
pub fn burst(lines: &[Value]) -> Value {
    json!({ "raw": lines.iter().map(|line| format!("{line}\n")).collect::<String>() })
}

pub fn init() -> Value {
    json!({ "type": "system", "subtype": "init", "session_id": "the-session" })
}

pub fn call_line(id: &str) -> Value {
    let call =
        json!({ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": "make" } });
    json!({ "type": "assistant", "message": { "content": [call] } })
}

pub fn result_line(id: &str) -> Value {
    let result = json!({ "type": "tool_result", "tool_use_id": id, "content": "built" });
    json!({ "type": "user", "message": { "content": [result] } })
}

pub fn success(usd: f64) -> Value {
    json!({ "type": "result", "subtype": "success", "is_error": false, "result": "All done.", "total_cost_usd": usd })
}

/// Returns launches of the fake agent that each finish at once.
pub fn quick(launches: usize) -> Value {
    json!(vec![json!([{ "hear": "user" }, init(), success(0.1)]); launches])
}

/// Returns launches that each run one shell command in the task's folder, and then finish.
pub fn running(commands: &[&str]) -> Value {
    let launch = |command| json!([{ "hear": "user" }, init(), { "shell": command }, success(0.1)]);
    commands.iter().map(launch).collect()
}

/// Returns launches that each add a line to `started`, and wait for the file `go`.
pub fn held(launches: usize) -> Value {
    let wait = json!({ "shell": "echo >> started; until [ -e go ]; do sleep 0.1; done" });
    json!(vec![json!([init(), wait, success(0.1)]); launches])
}

/// Returns a script in which each task, known by a part of its text, has its own turns.
pub fn by_task(routes: &[(&str, Value)]) -> Value {
    let routes: Vec<_> =
        routes.iter().map(|(text, turns)| json!({ "match": text, "turns": turns })).collect();
    json!({ "turns": [], "routes": routes })
}
