//! Holds requests and replies to GitHub's published OpenAPI description.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use crate::support::built;

static DESCRIPTION: LazyLock<Value> = LazyLock::new(|| {
    let path = built("tools/octokit/node_modules/@octokit/openapi/generated/api.github.com.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
});

pub struct Operation(&'static Value);

impl Operation {
    /// Finds the operation for a request, and refuses a parameter or a body that it does not take.
    pub fn of(method: &str, url: &reqwest::Url, body: &Value) -> Result<Self, String> {
        let parts: Vec<_> = url.path().split('/').collect();
        let fits = |template: &str| {
            let wanted: Vec<_> = template.split('/').collect();
            wanted.len() == parts.len()
                && wanted.iter().zip(&parts).all(|(a, b)| a == b || a.starts_with('{'))
        };
        let paths = DESCRIPTION["paths"].as_object().unwrap().iter().filter(|(path, _)| fits(path));
        let (_, item) =
            paths.min_by_key(|(path, _)| path.matches('{').count()).ok_or("no such path")?;
        let operation = item.get(method.to_lowercase()).ok_or("no such method")?;
        for (name, value) in url.query_pairs() {
            let mut parameters = operation["parameters"].as_array().unwrap().iter().map(resolved);
            let parameter =
                parameters.find(|it| it["name"] == *name).ok_or(format!("no {name}"))?;
            completed(&parameter["schema"], &value.parse().unwrap_or(json!(value)))?;
        }
        let schema = &operation["requestBody"]["content"]["application/json"]["schema"];
        match body.is_null() || completed(schema, body)? == *body {
            true => Ok(Self(operation)),
            false => Err("the body lacks a field".into()),
        }
    }

    pub fn id(&self) -> &'static str {
        self.0["operationId"].as_str().unwrap()
    }

    /// Returns the reply with every field that the description demands.
    pub fn reply(&self, status: u16, body: &Value) -> Result<Value, String> {
        let response = self.0["responses"].get(status.to_string()).ok_or("no such status")?;
        match resolved(response).pointer("/content/application~1json/schema") {
            Some(schema) => completed(schema, body),
            None => Ok(Value::Null),
        }
    }
}

fn resolved(value: &'static Value) -> &'static Value {
    let target = value["$ref"].as_str().and_then(|name| DESCRIPTION.pointer(&name[1..]));
    target.map_or(value, resolved)
}

/// Refuses a value with a field or a type that the schema does not have. Null stands for any value.
fn completed(schema: &'static Value, given: &Value) -> Result<Value, String> {
    let schema = resolved(schema);
    if given.is_null() && schema["nullable"] == true {
        return Ok(Value::Null);
    }
    if let Some(forms) = schema.get("anyOf").or(schema.get("oneOf")) {
        let fitting = forms.as_array().unwrap().iter().find_map(|form| completed(form, given).ok());
        return fitting.ok_or(format!("no form fits {given}"));
    }
    match (schema["type"].as_str().unwrap_or("object"), given) {
        ("object", Value::Object(_) | Value::Null) => {
            let required =
                schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let names = given.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
            let field = |name: &str| {
                let field =
                    schema["properties"].get(name).ok_or(format!("there is no field {name}"))?;
                Ok((name.to_owned(), completed(field, &given[name])?))
            };
            required.chain(names).map(field).collect()
        }
        ("array", Value::Array(items)) => {
            items.iter().map(|it| completed(&schema["items"], it)).collect()
        }
        ("array", Value::Null) => Ok(json!([])),
        ("string", Value::Null) => Ok(schema.pointer("/enum/0").cloned().unwrap_or(json!(""))),
        ("integer" | "number", Value::Null) => Ok(json!(0)),
        ("boolean", Value::Null) => Ok(json!(false)),
        ("string", Value::String(_))
            if schema["enum"].as_array().is_none_or(|it| it.contains(given)) =>
        {
            Ok(given.clone())
        }
        ("integer" | "number", Value::Number(_)) | ("boolean", Value::Bool(_)) => Ok(given.clone()),
        (kind, _) => Err(format!("{given} is no such {kind}")),
    }
}
