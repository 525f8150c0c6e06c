use hermes_plugin_sdk::adapter::{placeholder, request, url_part};
use hermes_plugin_sdk::toolbox::{Tool, Toolbox};
use hermes_plugin_sdk::{About, Manifest, Task, Value, json, serde_json, setting};

pub struct Plugin;

hermes_plugin_sdk::export_toolbox!(Plugin);

const TRACKER: &str = "https://tickets.example.org";

impl About for Plugin {
    fn describe() -> Manifest {
        hermes_plugin_sdk::adapter_manifest!(origins: [TRACKER], secrets: ["token"])
    }
}

impl Toolbox for Plugin {
    fn tools() -> Vec<Tool> {
        let texts = |names: &[&str]| {
            let fields = names.iter().map(|name| (name.to_string(), json!({ "type": "string" })));
            json!({ "type": "object", "properties": Value::from_iter(fields), "required": names })
        };
        vec![
            Tool::reading("lookup", "Gets a ticket by its id", &texts(&["id"])),
            Tool::writing("comment", "Adds a comment to a ticket", &texts(&["id", "text"])),
        ]
    }

    // The host has checked the name, and has held the input to the tool's schema.
    fn call(_task: Task, name: String, input: String) -> Result<String, String> {
        let input: Value = serde_json::from_str(&input).map_err(|error| error.to_string())?;
        let tracker = setting("url").unwrap_or(TRACKER.into());
        let url =
            format!("{tracker}/tickets/{}", url_part(input["id"].as_str().unwrap_or_default()));
        // The host puts the real token in, on the way to a granted origin.
        let bearer = format!("Bearer {}", placeholder("token").unwrap_or_default());
        let headers = [("authorization", bearer.as_str())];
        let reply = match name.as_str() {
            "lookup" => request("GET", &url, &headers, None)?,
            _ => request("POST", &url, &headers, Some(&json!({ "text": input["text"] })))?,
        };
        match reply.status {
            200..300 => Ok(reply.text),
            status => Err(format!("the tracker answered {status}: {}", reply.text)),
        }
    }
}
