//! This toolbox is for the tests. Its setting `url` names a tracker.

use hermes_plugin_sdk::adapter::{placeholder, request, url_part};
use hermes_plugin_sdk::toolbox::{Tool, Toolbox};
use hermes_plugin_sdk::{About, Manifest, Task, json, json_text, setting};

pub struct Tickets;

hermes_plugin_sdk::export_toolbox!(Tickets);

impl About for Tickets {
    fn describe() -> Manifest {
        let url = setting("url").unwrap_or("https://tickets.example.org".into());
        hermes_plugin_sdk::adapter_manifest!(origins: [url.as_str()], secrets: ["token"])
    }
}

impl Toolbox for Tickets {
    fn tools() -> Vec<Tool> {
        let id = json!({ "id": { "type": "string" } });
        let schema = json!({ "type": "object", "properties": id, "required": ["id"] });
        vec![
            Tool::reading("lookup", "Gets a ticket", &schema),
            Tool::writing("close", "Closes a ticket", &schema),
            Tool::reading(&setting("third").unwrap_or("act".into()), "Does as `id` says", &schema),
        ]
    }

    fn call(task: Task, name: String, input: String) -> Result<String, String> {
        let id = json_text(&input, "id").unwrap_or_default();
        let url = format!("{}/{name}/{}", setting("url").unwrap_or_default(), url_part(&id));
        let bearer = format!("Bearer {}", placeholder("token").unwrap_or_default());
        match (name.as_str(), id.as_str()) {
            ("lookup" | "close", _) => {
                Ok(request("GET", &url, &[("authorization", &bearer)], None)?.text)
            }
            (_, "trap") => panic!("on purpose"),
            (_, "spin") => loop {
                std::hint::black_box(());
            },
            (_, "flood") => Ok("x".repeat(200_000)),
            _ => Ok(format!("{name} for {}", task.text)),
        }
    }
}
