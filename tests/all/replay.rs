//! These tests run `replay` over files that other programs wrote.

use serde_json::{Value, json};

use crate::support::script::*;
use crate::support::{World, holds};

fn steps(ids: &[&str]) -> Vec<Value> {
    ids.iter().flat_map(|id| [call_line(id), result_line(id)]).collect()
}

fn as_lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}

fn findings(world: &World, text: &str) -> Value {
    world.write("stream", text);
    world.host(&["replay", "stream"]).exits(0).json()["findings"].clone()
}

#[test]
fn an_array_reads_like_lines() {
    let world = World::new();
    let mut messages = steps(&["a", "b", "c"]);
    messages.insert(0, json!({ "type": "system", "note": "],\"[{\\".repeat(50_000) }));
    let expected = findings(&world, &as_lines(&messages));
    assert_eq!(expected[0]["toolCall"], 3);

    let pretty = format!("{:#}", json!(messages));
    let from_windows = format!("\u{feff}\r\n{}", pretty.replace('\n', "\r\n"));
    let after_a_log_line = format!("[INFO] starting\n{}", as_lines(&messages));
    for text in [&json!(messages).to_string(), &pretty, &from_windows, &after_a_log_line] {
        assert_eq!(findings(&world, text), expected);
    }
    assert_eq!(findings(&world, &pretty.replace("\n]", ",\n{\"type\": \"us")), expected);
    holds(world.host(&["replay", "stream"]).stderr, &["skipped 1"]);
    holds(world.shell("cat stream | hermes-host replay -"), &["call 3 (loop)"]);
}

#[test]
fn what_is_written_out_again_counts_once() {
    let world = World::new();
    let words = json!([{ "type": "text", "text": "Now I will build the project again." }]);
    let mut messages = steps(&["a"]);
    messages.insert(0, json!({ "type": "assistant", "message": { "id": "m", "content": words } }));
    let repeated = as_lines(&messages).repeat(6);
    assert_eq!(findings(&world, &repeated), json!([]));
    assert_eq!(findings(&world, &(repeated + &as_lines(&steps(&["b", "c"]))))[0]["toolCall"], 3);
}

#[test]
fn a_file_without_calls_is_said_to_be_one() {
    let world = World::new();
    for text in [as_lines(&[init(), success(0.1)]), json!([success(0.1)]).to_string()] {
        world.write("stream", &text);
        holds(world.host(&["replay", "stream"]).exits(0).stderr, &["holds no tool calls"]);
    }
    world.write("stream", "[]");
    world.plain(&["replay", "stream"]).refuses(&["no tool calls"]);
    world.write("stream", &as_lines(&steps(&["a"])));
    assert_eq!(world.host(&["replay", "stream"]).exits(0).stderr, "");
}
