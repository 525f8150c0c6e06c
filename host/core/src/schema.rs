//! Holds an agent's answer, or its input to a tool, to the JSON Schema that a plugin gives.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use hermes_util::text::one_line;

pub struct ResultSchema {
    schema: Value,
    validator: Validator,
}

impl ResultSchema {
    pub fn new(text: &str) -> Result<Self, String> {
        Self::named("its result-schema", text)
    }

    /// An error starts with `name`.
    pub fn named(name: &str, text: &str) -> Result<Self, String> {
        let refuse = |why: String| format!("{name} {}", one_line(&why, 300));
        if text.len() > LONGEST_SCHEMA {
            return Err(refuse(format!("is longer than {LONGEST_SCHEMA} bytes")));
        }
        let schema: Value =
            serde_json::from_str(text).map_err(|error| refuse(format!("is not JSON: {error}")))?;
        check_extent(&schema, &schema, 0, &mut 0).map_err(refuse)?;
        // This engine's patterns take linear time.
        let options = jsonschema::options().with_pattern_options(PatternOptions::regex());
        let validator = options
            .build(&schema)
            .map_err(|error| refuse(format!("is no JSON Schema: {error}")))?;
        Ok(Self { schema, validator })
    }

    pub fn as_json(&self) -> &Value {
        &self.schema
    }

    /// Returns what the agent is told before it starts.
    pub fn instructions(&self) -> String {
        format!(
            "\n\nEnd your last message with your answer as JSON, in a ```json block. A program reads \
             it, and it must fit this JSON Schema:\n{}",
            self.schema
        )
    }

    /// Returns the answer in the agent's last words, or what is wrong with it.
    pub fn read(&self, words: &str) -> Result<Value, String> {
        let (answer, length) = last_json(words)?;
        if length > LONGEST_ANSWER {
            return Err(format!("its JSON is longer than {LONGEST_ANSWER} bytes"));
        }
        self.check(&answer).map(|()| answer)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let errors = self.validator.iter_errors(value).take(5);
        let faults = errors.map(|error| match error.instance_path().to_string() {
            place if place.is_empty() => one_line(&error.to_string(), 300),
            place => one_line(&format!("at {place}: {error}"), 300),
        });
        match faults.collect::<Vec<_>>().join("; ") {
            faults if faults.is_empty() => Ok(()),
            faults => Err(faults),
        }
    }
}

/// Parses the JSON that a workflow has given as its answer.
pub fn parse_answer(text: &str) -> Result<Value, String> {
    if text.len() > LONGEST_ANSWER {
        return Err(format!("its answer is longer than {LONGEST_ANSWER} bytes"));
    }
    serde_json::from_str(text).map_err(|error| format!("its answer is not JSON: {error}"))
}

/// Returns the JSON and its length. The JSON is the whole text, or else the last block or value
/// among the prose.
fn last_json(words: &str) -> Result<(Value, usize), String> {
    let first_value = |text: &str| {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let value = values.next().ok_or("its json block is empty")?;
        let value = value.map_err(|error| format!("its JSON is broken: {error}"))?;
        Ok((value, values.byte_offset()))
    };
    if let Ok(value) = serde_json::from_str(words) {
        return Ok((value, words.len()));
    }
    // A fence inside one of the answer's own strings does not end its line.
    let opens_block = |(at, fence): &(usize, &str)| {
        words[at + fence.len()..].trim_start_matches([' ', '\r']).starts_with('\n')
    };
    if let Some((at, fence)) = words.rmatch_indices("```json").find(opens_block) {
        return first_value(&words[at + fence.len()..]);
    }
    let (mut found, mut rest) = (Err("it holds no JSON".into()), words);
    for _ in 0..MOST_TRIES {
        let Some(start) = rest.find(['{', '[']) else { break };
        let candidate: Result<(Value, usize), String> = first_value(&rest[start..]);
        let length = candidate.as_ref().map_or(1, |(_, length)| *length);
        // A mark in the prose, such as [1], must not replace the answer.
        let is_object =
            |it: &Result<(Value, usize), String>| it.as_ref().is_ok_and(|it| it.0.is_object());
        if is_object(&candidate) || (candidate.is_ok() && !is_object(&found)) {
            found = candidate;
        }
        rest = &rest[start + length..];
    }
    found
}

/// A stranger writes the schema, so the work of applying it is bounded with its references spelled out.
fn check_extent(part: &Value, whole: &Value, depth: usize, seen: &mut usize) -> Result<(), String> {
    *seen += 1;
    if depth > DEEPEST || *seen > MOST_PARTS {
        return Err(format!(
            "refers to itself, or has more than {MOST_PARTS} parts or {DEEPEST} levels with its references spelled out"
        ));
    }
    for item in part.as_array().into_iter().flatten() {
        check_extent(item, whole, depth + 1, seen)?;
    }
    for (key, value) in part.as_object().into_iter().flatten() {
        let inner = match (key.as_str(), value.as_str()) {
            ("$ref", Some(target)) => {
                let pointer = target.strip_prefix('#').filter(|it| !it.contains('%'));
                pointer.and_then(|it| whole.pointer(it)).ok_or_else(|| {
                    format!("refers to {target}, which is not a part of it such as #/$defs/NAME")
                })?
            }
            (_, Some(_)) if moves_references(key, depth, whole) => {
                return Err(format!("has an inner {key}. Use $ref with #/$defs/NAME"));
            }
            _ => value,
        };
        check_extent(inner, whole, depth + 1, seen)?;
    }
    Ok(())
}

/// Says whether this keyword could make a reference mean another part than the one that was
/// counted.
fn moves_references(key: &str, depth: usize, whole: &Value) -> bool {
    match key {
        "$dynamicRef" | "$recursiveRef" => true,
        "$id" | "$schema" => depth > 0,
        "id" => depth > 0 && whole["$schema"].as_str().is_some_and(|it| it.contains("draft-04")),
        _ => false,
    }
}

const LONGEST_SCHEMA: usize = 64 << 10;
const LONGEST_ANSWER: usize = 256 << 10;
const MOST_PARTS: usize = 5000;
const DEEPEST: usize = 32;
const MOST_TRIES: usize = 200;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_answer_is_found_however_the_agent_wraps_it() {
        let schema = ResultSchema::new(r#"{"type":"object","required":["a"]}"#).unwrap();
        let answer = json!({ "a": "use ```json here" });
        for words in [
            format!(" {answer}\n"),
            format!(
                "First:\n```json\n{{\"a\":0}}\n```\nBetter:\r\n```json\r\n{answer:#}\r\n```\nBye."
            ),
            format!("In {{braces}} and [1]:\n```\n{answer}\n```"),
            format!("It is {answer}, see [2]."),
        ] {
            assert_eq!(schema.read(&words), Ok(answer.clone()), "{words}");
        }
        for (words, fault) in
            [("Done.", "no JSON"), ("{}", "required"), ("```json\n{\"a\":\n```", "broken")]
        {
            assert!(schema.read(words).unwrap_err().contains(fault), "{words}");
        }
    }

    #[test]
    fn a_schema_that_could_cost_without_bound_is_refused() {
        let doubling = |level: u32| {
            let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
            (
                level.to_string(),
                if level < 8 { json!({ "allOf": vec![next; 9] }) } else { json!({}) },
            )
        };
        let definitions: serde_json::Map<_, _> = (0..=8).map(doubling).collect();
        for (schema, fault) in [
            (json!({ "$ref": "#" }), "itself"),
            (json!({ "$defs": definitions }), "parts"),
            (json!({ "$ref": "https://example.com/schema" }), "not a part"),
            (json!({ "items": { "$id": "inner" } }), "inner $id"),
            (json!({ "type": "thing" }), "no JSON Schema"),
        ] {
            let refusal = ResultSchema::new(&schema.to_string()).err().unwrap();
            assert!(refusal.contains(fault), "{refusal}");
        }
        let shared = json!({ "properties": { "id": { "$ref": "#/$defs/a" } }, "$defs": { "a": { "type": "string", "examples": [{ "id": "x" }] } } });
        assert!(
            ResultSchema::new(&shared.to_string())
                .unwrap()
                .read(r#"{"id":1}"#)
                .unwrap_err()
                .contains("at /id")
        );
    }
}
