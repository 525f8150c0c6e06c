//! Gathers an agent's tool call from its updates, and puts it in the host's names.

use serde_json::{Map, Value, json};

use hermes_config::Profile;
use hermes_core::agent::{AgentEvent, ToolCall, mcp_server_of};
use hermes_util::json::merge;
use hermes_util::text::bounded;

/// This table gives the host's tools for each of the protocol's kinds. A call that a profile does
/// not name counts as the first tool of its kind.
pub const KINDS: [(&str, &[&str]); 7] = [
    ("execute", &["Bash"]),
    ("read", &["Read"]),
    ("edit", &["Edit", "Write"]),
    ("delete", &["Edit"]),
    ("move", &["Edit"]),
    ("search", &["Grep", "Glob"]),
    ("fetch", &["WebFetch", "WebSearch"]),
];

#[derive(Default)]
pub struct Call {
    /// The first name or title is kept, since later titles describe the call instead.
    name: Option<String>,
    fields: Value,
    /// The caption is the first text of the call's content, which a result replaces.
    caption: Option<String>,
    terminal: String,
    pub announced: bool,
    pub was_decided: bool,
}

impl Call {
    pub fn update(&mut self, update: &Value) {
        self.name = self
            .name
            .take()
            .or_else(|| update["name"].as_str().or(update["title"].as_str()).map(String::from));
        self.terminal +=
            update["_meta"]["terminal_output_delta"]["data"].as_str().unwrap_or_default();
        self.terminal = bounded(&self.terminal);
        merge(&mut self.fields, update);
        if self.caption.is_none() {
            let caption = self.texts().next().unwrap_or_default().to_owned();
            self.caption = Some(caption);
        }
    }

    /// Takes in a permission request. What the request says is what would run, so it overrides the
    /// updates.
    pub fn request(&mut self, call: &Value) {
        let status = self.fields["status"].clone();
        self.update(call);
        self.fields["status"] = status;
    }

    /// Says whether the call's input has come. The update with the input may come after the
    /// permission request.
    pub fn has_input(&self) -> bool {
        self.fields["status"].as_str().is_some_and(|status| status != "pending")
    }

    /// An agent may report a call with bad input as completed, with the error in the input's place.
    pub fn was_rejected(&self, profile: &Profile) -> bool {
        self.at(&profile.rejection_at).is_some_and(Value::is_string)
    }

    /// Returns the call in the host's names, as one call for each file if it changes several.
    pub fn translate(&self, id: &str, profile: &Profile) -> Vec<ToolCall> {
        let in_id = profile.name_ends_at.as_deref().and_then(|end| Some(id.split_once(end)?.0));
        let name = in_id.or(self.name.as_deref()).unwrap_or_default();
        let by_kind = || {
            KINDS.iter().find(|(kind, _)| self.fields["kind"] == *kind).map(|(_, tools)| tools[0])
        };
        let tool = profile.tools.get(name).map(String::as_str).or_else(by_kind).unwrap_or(name);
        if mcp_server_of(tool).is_some() {
            return vec![ToolCall::new(id, tool, self.mcp_input())];
        }
        let raw = self.fields["rawInput"].as_object().into_iter().flatten();
        let mut input: Map<_, _> = raw
            .clone()
            .filter(|(key, _)| !profile.keys.contains_key(*key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        input.extend(
            raw.filter_map(|(key, value)| Some((profile.keys.get(key)?.clone(), value.clone()))),
        );
        let sources = [
            (&profile.title_inputs, self.fields["title"].as_str()),
            (&profile.content_inputs, self.caption.as_deref()),
        ];
        for (patterns, text) in sources {
            let found = patterns.get(tool).zip(text).map(|(pattern, text)| pattern.inputs(text));
            for (key, value) in found.into_iter().flatten() {
                input.entry(key).or_insert(value.into());
            }
        }
        if let Some(words) = input.get("command").and_then(Value::as_array) {
            let words: Vec<_> =
                words.iter().filter_map(Value::as_str).map(hermes_util::text::shell_word).collect();
            input.insert("command".into(), words.join(" ").into());
        }
        let cwd = input.remove("cwd").and_then(|cwd| cwd.as_str().map(String::from));
        let mut call = ToolCall::new(id, tool, input.into());
        call.cwd = cwd;

        let mut paths: Vec<&str> = self
            .items("locations")
            .chain(self.items("content"))
            .filter_map(|it| it["path"].as_str())
            .collect();
        paths.sort_unstable();
        paths.dedup();
        if call.input.as_object().is_some_and(Map::is_empty) {
            // Without a description, all of an agent's searches would look the same.
            call.input["description"] = self.fields["title"].clone();
        }
        if !["Read", "Edit", "Write"].contains(&tool)
            || call.text("file_path").is_some()
            || paths.is_empty()
        {
            return vec![call];
        }
        let for_file = |(index, path): (usize, &str)| {
            let diff = self.items("content").find(|it| it["path"] == path).unwrap_or(&Value::Null);
            let mut input = json!({ "file_path": path, "old_string": diff["oldText"], "new_string": diff["newText"] });
            if let Some(fields) = input.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
            let mut part = call.clone();
            part.id = if index == 0 { id.into() } else { format!("{id}#{index}") };
            part.input = input;
            part
        };
        paths.into_iter().enumerate().map(for_file).collect()
    }

    /// Returns the call's result, or `None` while the call is still going.
    pub fn result(&self, id: &str, profile: &Profile) -> Option<AgentEvent> {
        let status = self.fields["status"]
            .as_str()
            .filter(|status| ["completed", "failed"].contains(status))?;
        let text: Vec<&str> = self.texts().collect();
        let failed = status == "failed"
            || self.at(&profile.exit_code_at).and_then(Value::as_i64).is_some_and(|code| code != 0);
        Some(AgentEvent::Result {
            id: id.into(),
            output: bounded(&(text.join("\n") + &self.terminal)),
            failed,
        })
    }

    /// An MCP tool's input is its server's own, so no key is renamed. An agent may wrap it.
    fn mcp_input(&self) -> Value {
        let raw = &self.fields["rawInput"];
        let is_wrapped = raw["server"].is_string() && raw["tool"].is_string();
        let input = if is_wrapped { &raw["arguments"] } else { raw };
        input.as_object().cloned().unwrap_or_default().into()
    }

    fn at(&self, pointer: &Option<String>) -> Option<&Value> {
        self.fields.pointer(pointer.as_deref()?)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.items("content").filter_map(|it| it["content"]["text"].as_str())
    }

    fn items(&self, key: &str) -> impl Iterator<Item = &Value> {
        self.fields[key].as_array().into_iter().flatten()
    }
}

/// Says whether the gate can see what the call would do.
pub fn is_plain(call: &ToolCall) -> bool {
    match call.tool.as_str() {
        "Bash" => call.text("command").is_some(),
        "Read" | "Edit" | "Write" => call.text("file_path").is_some(),
        _ => true,
    }
}
