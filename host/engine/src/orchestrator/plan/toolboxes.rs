//! Finds the tools that the host itself serves to one run.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Planner;
use hermes_config::Config;
use hermes_core::agent::mcp_server_of;
use hermes_core::repo_url::is_same_repository;
use hermes_core::task::Task;
use hermes_core::toolbox::{HOST_SERVER, Tool, full_name};
use hermes_core::tools::{is_covered, unique, whole_toolbox};
use hermes_wasm::{PluginStatus, Toolbox};

/// A run keeps the versions of its toolboxes that it has started with.
#[derive(Clone, Default)]
pub struct ServedTools(Vec<ServedTool>);

#[derive(Clone)]
pub struct ServedTool {
    server: String,
    pub tool: Tool,
    /// Only the host's own tool has none.
    pub toolbox: Option<Arc<Toolbox>>,
}

impl ServedTools {
    pub fn find(&self, name: &str) -> Option<&ServedTool> {
        self.0.iter().find(|it| it.full_name() == name)
    }

    pub fn by_server(&self) -> BTreeMap<String, Vec<Tool>> {
        let mut servers = BTreeMap::<_, Vec<_>>::new();
        for ServedTool { server, tool, .. } in self.0.clone() {
            servers.entry(server).or_default().push(tool);
        }
        servers
    }

    /// Returns each tool's full name, with whether its calls need approval.
    pub fn approvals(&self) -> BTreeMap<String, bool> {
        let needs_it = |it: &ServedTool| it.toolbox.iter().any(|own| own.needs_approval(&it.tool));
        self.0.iter().map(|it| (it.full_name(), needs_it(it))).collect()
    }

    /// Drops the toolboxes' tools that are not among these.
    pub fn keep(&mut self, tools: &[String]) {
        self.0.retain(|it| it.toolbox.is_none() || tools.contains(&it.full_name()));
    }
}

impl ServedTool {
    fn full_name(&self) -> String {
        full_name(&self.server, &self.tool.name)
    }
}

impl Planner {
    /// Opens the toolboxes that `tools` name, and spells each `*` in that list out. An MCP server in
    /// the configuration comes before a toolbox of its name.
    pub(super) async fn serve(
        &self,
        tools: &mut Vec<String>,
        task: &Task,
        config: &Config,
    ) -> Result<ServedTools, String> {
        let is_external = |server: &str| config.mcp_servers.contains_key(server);
        let mut served = ServedTools::default();
        if !is_external(HOST_SERVER) {
            tools.retain(|tool| mcp_server_of(tool) != Some(HOST_SERVER));
            let ask = ServedTool { server: HOST_SERVER.into(), tool: Tool::ask(), toolbox: None };
            served.0.extend((config.max_questions > 0).then_some(ask));
        }
        let servers = tools.iter().filter_map(|tool| mcp_server_of(tool));
        for server in unique(servers.filter(|it| !is_external(it)).map(String::from)) {
            let toolbox = self.toolbox(&server, config).await?;
            let toolbox = Arc::new(toolbox.for_repositories(forge_repos(&server, task, config)));
            for tool in toolbox.tools.clone() {
                let tool =
                    ServedTool { server: server.clone(), tool, toolbox: Some(toolbox.clone()) };
                served.0.extend(is_covered(&tool.full_name(), tools).then_some(tool));
            }
        }
        for tool in &*tools {
            match (mcp_server_of(tool), whole_toolbox(tool)) {
                (_, Some(server)) if is_external(server) => {
                    return Err(format!(
                        "The plan lists {tool}, but `*` is for toolboxes, and {server} is an MCP server. \
                         Name each of its tools"
                    ));
                }
                (Some(server), None) if !is_external(server) && served.find(tool).is_none() => {
                    return Err(format!(
                        "The plan lists the tool {tool}, which the toolbox {server} does not have. \
                         `plugin show {server}` lists its tools"
                    ));
                }
                _ => {}
            }
        }
        tools.retain(|tool| whole_toolbox(tool).is_none());
        let of_toolboxes = served.0.iter().filter(|it| it.toolbox.is_some());
        *tools = unique(tools.drain(..).chain(of_toolboxes.map(ServedTool::full_name)));
        Ok(served)
    }

    async fn toolbox(&self, name: &str, config: &Config) -> Result<Toolbox, String> {
        let context = &self.delivery.context;
        let plugin = context.registry.find(name, config).await.map_err(|_| {
            format!(
                "The plan lists a tool of the MCP server `{name}`, which the agent does not have. Install \
                 a toolbox of that name, or add [mcp-servers.{name}] to config.toml"
            )
        })?;
        let unusable = |why: String| format!("The toolbox {name} cannot be used: {why}");
        if let (PluginStatus::NeedsGrant, Some(why)) = plugin.status() {
            let command = self.config.home.command();
            return Err(unusable(format!(
                "{why}. To grant it: {command} plugin grant {name} --requested"
            )));
        }
        plugin.toolbox(context.store.plugin_data(name)).map_err(unusable)
    }
}

/// Returns the repositories that a forge's toolbox may show to a task. One that names its repository
/// sees only that.
fn forge_repos(plugin: &str, task: &Task, config: &Config) -> Vec<String> {
    let repos = config.forges.values().filter(|it| it.uses(plugin)).map(|it| it.repo.clone());
    unique(repos.filter(|repo| task.repo.as_ref().is_none_or(|own| is_same_repository(own, repo))))
}
