//! Lets a component serve tools to an agent.

use std::sync::Arc;

use serde_json::Value;

use super::Plugin;
use super::bindings::hermes::plugin::types;
use super::guest::{Guest, call};
use super::sandbox::Reach;
use hermes_core::pattern::Brief;
use hermes_core::plugin_data::PluginData;
use hermes_core::toolbox::Tool;

/// A toolbox is one version of its plugin, with that version's grant.
pub struct Toolbox {
    pub tools: Vec<Tool>,
    /// These tools run without approval, although they may change something.
    unasked: Vec<String>,
    /// A forge's tools may look into these repositories.
    repos: Vec<String>,
    guest: Arc<Guest>,
    reach: Reach,
}

impl Plugin {
    /// Returns the plugin's tools with its storage, origins and secrets, or why it cannot serve.
    pub fn toolbox(&self, storage: Arc<dyn PluginData>) -> Result<Toolbox, String> {
        let usable = self.loaded.as_ref()?;
        let guest = usable.guest.clone().filter(|guest| guest.toolbox.is_some());
        Ok(Toolbox {
            guest: guest.ok_or_else(|| format!("it is a {} plugin", self.kind()))?,
            tools: usable.tools.clone(),
            unasked: self.grant().unasked,
            repos: Vec::new(),
            reach: self.service_reach(storage)?,
        })
    }
}

impl Toolbox {
    pub fn for_repositories(self, repos: Vec<String>) -> Self {
        Self { repos, ..self }
    }

    pub fn needs_approval(&self, tool: &Tool) -> bool {
        !tool.read_only && !self.unasked.contains(&tool.name)
    }

    /// Whatever goes wrong is an error for the agent to read.
    pub async fn call(&self, task: &Brief, name: &str, input: &Value) -> Result<String, String> {
        let tool = self.tools.iter().find(|tool| tool.name == name);
        tool.ok_or_else(|| format!("there is no tool {name}"))?.check_input(input)?;
        let (mut task, input) = (types::Task::from(task), input.to_string());
        task.context.extend(self.repos.iter().map(|repo| ("forge-repo".into(), repo.clone())));
        let reply = call!(self.guest, self.reach.clone(), toolbox.call_call(&task, name, &input))?;
        let (Ok(text) | Err(text)) = &reply;
        if text.len() > LONGEST_REPLY {
            return Err(format!("its reply has more than {LONGEST_REPLY} bytes. Ask for less"));
        }
        reply
    }
}

impl Guest {
    /// Returns no tools for a component that is no toolbox.
    pub(super) async fn tools(&self) -> Result<Vec<Tool>, String> {
        if self.toolbox.is_none() {
            return Ok(Vec::new());
        }
        let listed = call!(self, Reach::Nothing, toolbox.call_tools())?;
        if listed.len() > MOST_TOOLS {
            return Err(format!("it has {} tools, and the most is {MOST_TOOLS}", listed.len()));
        }
        let mut tools: Vec<Tool> = Vec::new();
        for tool in listed {
            let tool =
                Tool::new(&tool.name, &tool.description, &tool.input_schema, tool.read_only)?;
            if tools.iter().any(|known| known.name == tool.name) {
                return Err(format!("two of its tools are named {}", tool.name));
            }
            tools.push(tool);
        }
        Ok(tools)
    }
}

const MOST_TOOLS: usize = 100;
const LONGEST_REPLY: usize = 100_000;
