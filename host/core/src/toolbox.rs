//! This module defines the tools that the host itself serves to an agent: those of toolbox plugins,
//! and the one for asking the operator.

use std::sync::{Arc, LazyLock};

use serde::Serialize;
use serde_json::{Value, json};

use crate::agent::is_tool_name;
use crate::schema::ResultSchema;
use hermes_util::text::{clip, one_line, printable};

/// The host's own tools come from the server of this name.
pub const HOST_SERVER: &str = "hermes";

/// A toolbox offers this tool.
#[derive(Clone, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The tool says that it changes nothing.
    pub read_only: bool,
    #[serde(skip)]
    pub input: Arc<ResultSchema>,
}

impl Tool {
    /// Refuses a tool that an agent could not be given.
    pub fn new(
        name: &str,
        description: &str,
        schema: &str,
        read_only: bool,
    ) -> Result<Self, String> {
        let refuse = |why: &str| format!("its tool \"{}\" {why}", one_line(name, LONGEST_NAME));
        if !is_tool_name(name) || name.len() > LONGEST_NAME {
            return Err(refuse(&format!(
                "needs a name of up to {LONGEST_NAME} ASCII letters, digits, '_' and '-'"
            )));
        }
        let input = ResultSchema::named("has an input-schema that", schema);
        let input = Arc::new(input.map_err(|why| refuse(&why))?);
        if input.as_json()["type"] != "object" {
            return Err(refuse("needs an input-schema whose type is \"object\""));
        }
        let description = printable(&clip(description, LONGEST_DESCRIPTION));
        Ok(Self { name: name.into(), description, read_only, input })
    }

    /// Returns the tool by which the agent asks the operator.
    pub fn ask() -> Self {
        static TOOL: LazyLock<Tool> = LazyLock::new(|| {
            let text = |most: usize| json!({ "type": "string", "minLength": 1, "maxLength": most });
            let choices = json!({ "type": "array", "items": text(200), "maxItems": 10 });
            let fields = json!({ "question": text(2000), "choices": choices });
            let schema =
                json!({ "type": "object", "properties": fields, "required": ["question"] });
            Tool::new("ask", ABOUT_ASKING, &schema.to_string(), true).expect("the schema is valid")
        });
        TOOL.clone()
    }

    pub fn check_input(&self, input: &Value) -> Result<(), String> {
        self.input.check(input).map_err(|why| format!("the input does not fit the tool: {why}"))
    }
}

/// Returns the name by which plans and agents know a server's tool. `*` stands for all of them.
pub fn full_name(server: &str, tool: &str) -> String {
    format!("mcp__{server}__{tool}")
}

/// A toolbox's name is a part of its tools' names.
pub fn check_server_name(name: &str) -> Result<(), String> {
    let is_plain = is_tool_name(name) && !name.contains("__") && !name.ends_with('_');
    match is_plain && name != HOST_SERVER && name.len() <= LONGEST_NAME {
        true => Ok(()),
        false => Err(format!(
            "a toolbox's name starts with a letter, has no '.' and no '__', and is not \
             \"{HOST_SERVER}\". Give it another"
        )),
    }
}

const ABOUT_ASKING: &str = "Asks the person who gave you the task, and waits for the answer. Ask \
    only if a wrong guess would waste the run, and offer choices where you can. Nobody may answer.";
const LONGEST_NAME: usize = 60;
const LONGEST_DESCRIPTION: usize = 4000;
