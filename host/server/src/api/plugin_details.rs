//! This module lists the plugins, with all that an operator needs to judge each.

use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::{Api, Reply, Shared};
use super::offers::{PluginAction, plugin_actions};
use super::plugins::Name;
use super::request::Options;
use crate::caller::Caller;
use crate::problem::Problem;
use hermes_config::Config;
use hermes_core::token::Role;
use hermes_distribution::spoken_signer;
use hermes_engine::delivery::Health;
use hermes_wasm::skill::Contents;
use hermes_wasm::{Plugin, PluginStatus, View};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Depth {
    /// Give each plugin its `details`.
    details: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub struct DetailedPlugin {
    #[serde(flatten)]
    view: View,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = PluginDetails)]
struct Details {
    /// If this is true, the plugin's runs are in the OS sandbox unless a task says otherwise.
    sandboxed: bool,
    /// If this is true, the plugin's grant would also hold for another file of this name.
    follows_updates: bool,
    /// If this is true, the plugin names no tools, and takes those that it is granted.
    leaves_tools_open: bool,
    /// `config.toml` gives the plugin the secrets with these names.
    secrets: Vec<String>,
    installed_from: Option<String>,
    signed_by: Option<String>,
    can_roll_back: bool,
    /// A rollback brings back the file with this digest, which called itself this version.
    previous_digest: Option<String>,
    previous_version: Option<String>,
    /// If this is true, the plugin is bundled, and its grant has been taken away.
    is_revoked: bool,
    /// A memory, channel, forge or reviewer is not in use unless `config.toml` names it.
    is_in_use: bool,
    /// This says why the plugin does not work at present.
    failure: Option<String>,
    /// The plugin has still to get this many events.
    backlog: usize,
    /// The caller can do these things with the plugin now.
    actions: Vec<PluginAction>,
}

/// List the plugins, as `plugin list` does
#[utoipa::path(get, path = "/v1/plugins", operation_id = "list_plugins", params(Depth), responses((status = OK, description = "Success", body = Vec<DetailedPlugin>)))]
pub async fn list(
    State(api): Shared,
    caller: Caller,
    Options(depth): Options<Depth>,
) -> Reply<Json<Vec<DetailedPlugin>>> {
    let (config, mut all) = (api.config.load()?, Vec::new());
    for plugin in api.routing.registry.scan(&config).await? {
        all.push(match depth.details {
            Some(true) => api.detailed(&plugin, &config, caller.role).await?,
            _ => DetailedPlugin { view: View::new(&plugin), details: None },
        });
    }
    Ok(Json(all))
}

/// Read a Markdown pattern's text, and list its files and MCP tools
#[utoipa::path(get, path = "/v1/plugins/{name}/skill", params(Name), responses((status = OK, description = "Success", body = Contents)))]
pub async fn skill(State(api): Shared, Name(name): Name) -> Reply<Json<Contents>> {
    let plugin = api.routing.registry.find_on_disk(&name, &api.config.load()?).await?;
    let skill = plugin.skill().map_err(Problem::bad_request)?;
    Ok(Json(
        skill
            .ok_or_else(|| Problem::bad_request(format!("{name} is no Markdown pattern")))?
            .into_contents(),
    ))
}

impl Api {
    pub(super) async fn detailed(
        &self,
        plugin: &Plugin,
        config: &Config,
        role: Role,
    ) -> Reply<DetailedPlugin> {
        let health = self.delivery.health(config, &plugin.name).await?;
        let secrets = plugin.config.secrets();
        let (status, fault) = plugin.condition();
        let signer = plugin.receipt.signer.as_deref();
        let details = Details {
            sandboxed: config.sandboxes(&plugin.name),
            follows_updates: plugin.current_record().is_some_and(|it| it.digest.is_none()),
            leaves_tools_open: plugin.leaves_tools_open(),
            secrets: secrets.iter().flatten().map(|(name, _)| name.clone()).collect(),
            installed_from: plugin.receipt.pinned.clone(),
            signed_by: signer.map(|key| spoken_signer(config, Some(key))),
            can_roll_back: plugin.receipt.previous.is_some(),
            previous_digest: plugin.receipt.previous.clone(),
            previous_version: plugin.receipt.previous_version.clone(),
            is_revoked: plugin.is_revoked(),
            is_in_use: health.is_some()
                || matches!(plugin.kind(), "pattern" | "toolbox")
                || config.forges.values().any(|forge| forge.uses(&plugin.name))
                || config.reviewers.contains(&plugin.name),
            failure: health
                .as_ref()
                .and_then(|it| secrets.err().or_else(|| present_failure(it)))
                .or(fault.filter(|_| status == PluginStatus::Failing)),
            backlog: health.map_or(0, |health| health.backlog),
            actions: plugin_actions(plugin, role),
        };
        Ok(DetailedPlugin { view: View::new(plugin), details: Some(details) })
    }
}

/// Returns the last error only if it is recent, since it is kept for good. A call that still fails
/// is tried again, and so renews the error.
fn present_failure(health: &Health) -> Option<String> {
    let (time, problem) = health.last_error.as_ref()?.split_once(": ")?;
    let is_recent = Timestamp::now().duration_since(time.parse().ok()?) < LONGEST_PAUSE;
    is_recent.then(|| problem.into())
}

/// This time exceeds the longest wait between two tries, together with the time that a call may
/// take.
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(90);
