//! These tests cover a release's config keys, its tokens and the fields of its API.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{frozen, releases_since_1_1, with_home_of};
use crate::support::{Served, World, holds};

#[test]
fn every_released_config_key_is_still_taken() {
    for release in releases_since_1_1() {
        let (world, keys) =
            (World::new(), fs::read_to_string(release.join("every-key.toml")).unwrap());
        world.config(&keys);
        holds(world.host(&["schedule", "list"]).exits(0).json(), &["nightly"]);
        // An unknown key is refused, so a key that had gone would have been noticed.
        world.config(&format!("gone = true\n{keys}"));
        world.host(&["schedule", "list"]).refuses(&["gone"]);
    }
}

#[test]
fn a_released_token_keeps_its_name_and_role() {
    for release in releases_since_1_1() {
        let world = with_home_of(&release, json!([]));
        let mut served = Served::start(&world, &["--concurrency", "0"]);
        served.token = frozen(&release, "token.json").as_str().unwrap().into();
        assert_eq!(
            ["name", "role"].map(|key| served.get("/v1/whoami")[key].clone()),
            ["ci", "read"]
        );
    }
}

#[test]
fn every_released_parameter_and_field_is_still_in_the_api() {
    let world = World::new();
    let now = members(&Served::start(&world, &[]).get("/openapi.json"));
    for release in releases_since_1_1() {
        let then = members(&frozen(&release, "openapi.json"));
        assert!(then.contains("get /v1/tasks/{id} 200.changes.files[].path: \"string\""));
        assert_eq!(then.difference(&now).collect::<Vec<_>>(), Vec::<&String>::new());
    }
}

/// Returns a line for each parameter, and for each type and fixed value of a field, with the way to
/// that field. The names of the schemas are no promise, so they are left out.
fn members(document: &Value) -> BTreeSet<String> {
    let mut walk = Walk { document, open_references: Vec::new(), lines: BTreeSet::new() };
    for (path, methods) in entries(&document["paths"]) {
        for (method, operation) in entries(methods) {
            for parameter in items(&operation["parameters"]) {
                walk.lines.insert(format!("{method} {path} parameter {}", parameter["name"]));
            }
            let request = ("request", &operation["requestBody"]);
            for (name, body) in entries(&operation["responses"]).chain([request]) {
                let schema = &body["content"]["application/json"]["schema"];
                walk.visit(schema, &format!("{method} {path} {name}"));
            }
        }
    }
    walk.lines
}

struct Walk<'a> {
    document: &'a Value,
    /// A schema may hold itself, as rendered Markdown does.
    open_references: Vec<&'a str>,
    lines: BTreeSet<String>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, schema: &'a Value, place: &str) {
        if let Some(reference) = schema["$ref"].as_str()
            && !self.open_references.contains(&reference)
        {
            self.open_references.push(reference);
            self.visit(self.document.pointer(&reference[1..]).unwrap(), place);
            self.open_references.pop();
        }
        let single_type = Some(&schema["type"]).filter(|it| it.is_string());
        for value in items(&schema["type"]).chain(single_type).chain(items(&schema["enum"])) {
            self.lines.insert(format!("{place}: {value}"));
        }
        for (name, field) in entries(&schema["properties"]) {
            self.lines.insert(format!("{place}.{name}"));
            self.visit(field, &format!("{place}.{name}"));
        }
        for inner in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
            self.visit(inner, &format!("{place}[]"));
        }
        for part in ["allOf", "anyOf", "oneOf"].iter().flat_map(|key| items(&schema[key])) {
            self.visit(part, place);
        }
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
