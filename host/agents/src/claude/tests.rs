use proptest::prelude::*;
use serde_json::{Value, json};

use super::decode;
use crate::lines::{BadLine, Lines, object};
use hermes_config::ClaudeSettings;
use hermes_util::seeded;

fn split_and_parse(bytes: &[u8], chunk: usize) -> Vec<Result<Value, BadLine>> {
    let mut lines = Lines::default();
    let mut all: Vec<_> =
        bytes.chunks(chunk).flat_map(|piece| lines.feed(piece).collect::<Vec<_>>()).collect();
    all.extend(lines.finish().map(Ok));
    let parse = |line: Result<String, BadLine>| {
        object(&line?).inspect(|line| drop(decode(line))).map(Value::from)
    };
    all.into_iter().map(parse).collect()
}

/// Generates JSON from the protocol's own words, so that it gets past the first match.
fn protocol_like() -> impl Strategy<Value = Value> {
    let words = |list: &'static str| prop::sample::select(list.split(' ').collect::<Vec<_>>());
    let values = "assistant user system result init api_retry tool_use tool_result text control_request control_response";
    let keys = "type subtype message content retry_delay_ms total_cost_usd tools tasks errors request response input";
    let leaf = prop_oneof![
        words(values).prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".*".prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 40, 8, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map(words(keys), inner, 0..8).prop_map(|fields| json!(fields)),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_bytes_parse_the_same_however_they_are_split(
        junk in prop::collection::vec(any::<u8>(), 0..200),
        values in prop::collection::vec(protocol_like(), 0..4),
        chunk in 1..50_usize,
    ) {
        let lines: String = values.iter().map(|value| format!("{value}\n")).collect();
        let bytes = [lines.as_bytes(), &junk, lines.as_bytes()].concat();
        prop_assert_eq!(split_and_parse(&bytes, chunk), split_and_parse(&bytes, usize::MAX));
    }
}

#[test]
fn half_a_surrogate_pair_does_not_spoil_a_line() {
    let parsed = split_and_parse(br#"{"a":"\ud83d\ude00 \ud83d \\ud83d"}"#, 7);
    assert_eq!(parsed, [Ok(json!({ "a": "😀 \u{fffd} \\ud83d" }))]);
}

#[test]
fn a_login_is_described_without_a_secret() {
    let mut env = json!({
        "ANTHROPIC_AUTH_TOKEN": "secret",
        "ANTHROPIC_BASE_URL": "https://me:secret@gateway.example:8443/secret?key=secret",
        "https_proxy": "me:secret@proxy.example:3128",
    });
    for provider in ["BEDROCK", "FOUNDRY", "ANTHROPIC_AWS", "MANTLE", "VERTEX"] {
        env[format!("CLAUDE_CODE_USE_{provider}")] = "0".into();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({ "env": env }).to_string()).unwrap();
    assert_eq!(
        super::settings::login(&ClaudeSettings::read(file.path()).unwrap()).to_string(),
        "ANTHROPIC_AUTH_TOKEN from your Claude settings, at https://gateway.example:8443, with the \
         proxy http://proxy.example:3128"
    );
}
