//! Lets an ACP agent reach its model from inside the OS sandbox. The agent's profile says what it
//! needs.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::RunSpec;
use crate::sandboxed::from_home;
use crate::served::{Listener, Servers};
use hermes_config::{McpServer, Profile};
use hermes_sandbox::{AgentAccess, ModelRoute, Network};
use hermes_util::json::merge;

/// `variables` are those that the agent is to be started with. The keys are taken out of them.
pub fn fit(
    profile: &Profile,
    spec: &RunSpec,
    variables: &mut BTreeMap<String, String>,
    served: Option<(&Listener, &Servers)>,
) -> Result<RunSpec, String> {
    let with_servers = |mut spec: RunSpec, base_url: &str| {
        for name in served.iter().flat_map(|(_, servers)| servers.names()) {
            let url = Some(format!("{base_url}/{name}"));
            spec.mcp_servers.insert(name, McpServer { url, ..McpServer::default() });
        }
        spec
    };
    let mut base_url = served.map(|(listener, _)| listener.base_url.clone()).unwrap_or_default();
    if !spec.is_sandboxed() {
        return Ok(with_servers(spec.clone(), &base_url));
    }
    let needs = &profile.sandbox;
    let mut access = AgentAccess {
        inherits: needs.env.clone(),
        settings: needs.read.iter().filter_map(from_home).collect(),
        logins: needs.logins.iter().filter_map(from_home).collect(),
        shared_folders: needs.shared.clone(),
        hosts: needs.hosts.clone(),
        network: Network::of(variables),
        ..AgentAccess::default()
    };
    variables.extend(needs.set.clone());
    let given = variables.clone();
    let value_of = |name: &str| {
        given.get(name).cloned().or_else(|| std::env::var(name).ok()).filter(|it| !it.is_empty())
    };
    for (name, api) in &needs.keys {
        let Some(key) = value_of(name) else { continue };
        let url = value_of(&api.url_env).unwrap_or_else(|| api.url.clone());
        let mut route = ModelRoute::new(&url, &api.url_env)?;
        variables.insert(name.clone(), route.placeholder_for(&key));
        variables.insert(api.url_env.clone(), route.base_url());
        access.models.push(route);
    }
    if let Some(text) = profile.settings_env.as_ref().and_then(|name| variables.get_mut(name)) {
        let mut settings: Value = text.parse().unwrap_or_default();
        if needs.settings.is_object() {
            merge(&mut settings, &needs.settings);
        }
        reroute(&mut settings, &value_of, &mut access.models)?;
        *text = settings.to_string();
    }
    if served.is_some() {
        let route = ModelRoute::to_host(&base_url)?;
        base_url = route.base_url();
        access.models.push(route);
    }
    Ok(with_servers(spec.for_agent(access)?, &base_url))
}

/// Sends each provider that the settings give a `baseURL` through the proxy, with its `apiKey`.
fn reroute(
    settings: &mut Value,
    value_of: &dyn Fn(&str) -> Option<String>,
    routes: &mut Vec<ModelRoute>,
) -> Result<(), String> {
    let Some(table) = settings.as_object_mut() else { return Ok(()) };
    let text_at = |key: &str| {
        let text = table.get(key)?.as_str()?;
        let variable = text.strip_prefix("{env:").and_then(|rest| rest.strip_suffix('}'));
        variable.map_or(Some(text.into()), value_of)
    };
    let (Some(url), key) = (text_at("baseURL"), text_at("apiKey")) else {
        return table.values_mut().try_for_each(|inner| reroute(inner, value_of, routes));
    };
    let mut route = ModelRoute::new(&url, "A provider's baseURL")?;
    table.insert("baseURL".into(), route.base_url().into());
    if let Some(key) = key {
        table.insert("apiKey".into(), route.placeholder_for(&key).into());
    }
    routes.push(route);
    Ok(())
}
