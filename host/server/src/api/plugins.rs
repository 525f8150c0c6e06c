//! These routes change plugins. They run the same code as the `plugin` commands.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::context::{Api, Reply, Shared, to_its_end};
use super::plugin_details::DetailedPlugin;
use super::plugin_source::Upload;
use super::request::Body;
use crate::problem::{Problem, ProblemCode};
use hermes_core::token::Role;
use hermes_distribution::{GrantWish, Installed, Installer, Wanted};
use hermes_engine::tasks::Refusal;
use hermes_util::clock::within;
use hermes_util::error::{AtPath, Error};
use hermes_wasm::{Origin, Plugin};

#[derive(IntoParams)]
#[into_params(names("name"), parameter_in = Path)]
pub struct Name(
    /// The plugin has this name.
    pub String,
);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Installation {
    /// A source is an `https://` or `oci://` address, a repository that `repos` allows, or a path
    /// inside a root.
    source: Option<String>,
    /// The file itself may be sent in place of a source.
    file: Option<Upload>,
    /// The path names the plugin's folder or file in a git repository.
    path: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    name: Option<String>,
    /// Of a collection, install only the skills and Claude Code plugins with these names.
    #[serde(default)]
    only: Vec<String>,
    /// Refuse the plugin unless it has this SHA-256 digest.
    digest: Option<String>,
}

/// What is left out stays as it was.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Granting {
    /// This is the digest that was shown. If the plugin has another by now, nothing is granted.
    digest: String,
    /// Start from all that the plugin asks for.
    #[serde(default)]
    requested: bool,
    tools: Option<Vec<String>>,
    max_cost_usd: Option<f64>,
    origins: Option<Vec<String>>,
    hosts: Option<Vec<String>>,
    /// A pattern's runs get all tools of these toolboxes.
    toolboxes: Option<Vec<String>>,
    /// These tools of a toolbox run without approval.
    unasked: Option<Vec<String>>,
    models: Option<Vec<String>>,
    runners: Option<Vec<String>>,
    /// Run the plugin's tasks in the OS sandbox.
    #[serde(default)]
    sandbox: bool,
    #[serde(default)]
    follow_updates: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// The digest names the version that is to go, so that a repeated request does not bring that
    /// version back.
    digest: String,
}

#[derive(Serialize, ToSchema)]
pub struct ChangedPlugin {
    plugin: DetailedPlugin,
    /// The notes hold what the command would have said, such as how two versions differ.
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct RemovedPlugins {
    removed: Vec<String>,
}

enum Order {
    Install(Installation),
    Grant(String, Granting),
    Revoke(String),
    Disable(String),
    Enable(String),
    Rollback(String, Rollback),
}

type Changed = Reply<Json<ChangedPlugin>>;

/// Install a plugin. It inherits a grant only from the same source, or under a `name` that is given
#[utoipa::path(post, path = "/v1/plugins", request_body = Installation, responses((status = OK, description = "Success", body = ChangedPlugin)))]
pub async fn install(State(api): Shared, Body(body): Body<Installation>) -> Changed {
    to_its_end(change(api, Order::Install(body))).await
}

/// Let a plugin have tools and money
#[utoipa::path(post, path = "/v1/plugins/{name}/grant", params(Name), request_body = Granting, responses((status = OK, description = "Success", body = ChangedPlugin)))]
pub async fn grant(State(api): Shared, Name(name): Name, Body(body): Body<Granting>) -> Changed {
    to_its_end(change(api, Order::Grant(name, body))).await
}

/// Take a plugin's grant away
#[utoipa::path(post, path = "/v1/plugins/{name}/revoke", params(Name), responses((status = OK, description = "Success", body = ChangedPlugin)))]
pub async fn revoke(State(api): Shared, Name(name): Name) -> Changed {
    to_its_end(change(api, Order::Revoke(name))).await
}

/// Turn a plugin off. Its file and its grant stay
#[utoipa::path(post, path = "/v1/plugins/{name}/disable", params(Name), responses((status = OK, description = "Success", body = ChangedPlugin)))]
pub async fn disable(State(api): Shared, Name(name): Name) -> Changed {
    to_its_end(change(api, Order::Disable(name))).await
}

/// Turn a plugin on again
#[utoipa::path(post, path = "/v1/plugins/{name}/enable", params(Name), responses((status = OK, description = "Success", body = ChangedPlugin)))]
pub async fn enable(State(api): Shared, Name(name): Name) -> Changed {
    to_its_end(change(api, Order::Enable(name))).await
}

/// Bring back a plugin's previous version, with the grant that it had
#[utoipa::path(post, path = "/v1/plugins/{name}/rollback", params(Name), request_body = Rollback, responses((status = OK, description = "Success", body = ChangedPlugin)))]
pub async fn rollback(State(api): Shared, Name(name): Name, Body(body): Body<Rollback>) -> Changed {
    to_its_end(change(api, Order::Rollback(name, body))).await
}

/// Delete an added plugin and its grant, or a whole collection
#[utoipa::path(delete, path = "/v1/plugins/{name}", operation_id = "remove_plugin", params(Name), responses((status = OK, description = "Success", body = RemovedPlugins)))]
pub async fn remove(State(api): Shared, Name(name): Name) -> Reply<Json<RemovedPlugins>> {
    to_its_end(async move {
        let (registry, config) = (&api.routing.registry, &api.config.load()?);
        let installer = Installer {
            home: &api.config.home,
            registry,
            store: &*api.store,
            config,
            tell: &|_| {},
        };
        let names = installer.remove_named(&name, false).await?;
        within(LOAD_TIME, registry.until_gone(&names)).await;
        Reply::Ok(RemovedPlugins { removed: names })
    })
    .await
}

async fn change(api: Arc<Api>, order: Order) -> Reply<ChangedPlugin> {
    let notes = Mutex::new(Vec::new());
    let installer = Installer {
        home: &api.config.home,
        registry: &api.routing.registry,
        store: &*api.store,
        config: &api.config.load()?,
        tell: &|note| notes.lock().push(note.to_owned()),
    };
    let name = carry_out(&api, installer, order).await?;
    let config = api.config.load()?;
    let plugin = api.routing.registry.find_on_disk(&name, &config).await?;
    // A task that is submitted right after the reply is to find the plugin as the reply has it.
    within(LOAD_TIME, api.routing.registry.until_serving(&plugin)).await;
    // No other role gets to change a plugin.
    let plugin = api.detailed(&plugin, &config, Role::Admin).await?;
    Ok(ChangedPlugin { plugin, notes: notes.into_inner() })
}

/// Returns the plugin's name.
async fn carry_out(api: &Api, installer: Installer<'_>, order: Order) -> Reply<String> {
    match order {
        Order::Install(body) => install_from(api, installer, body).await,
        Order::Grant(name, body) => {
            let plugin = as_shown(installer, &name, &body.digest).await?;
            installer.grant(&plugin, body.into())?;
            Ok(name)
        }
        Order::Revoke(name) => {
            // The reply shows the plugin, so one that is gone is refused before anything changes.
            installer.find(&name).await?;
            installer.revoke(&name).await?;
            Ok(name)
        }
        Order::Disable(name) => Ok(installer.set_disabled(&name, true).await.map(|()| name)?),
        Order::Enable(name) => Ok(installer.set_disabled(&name, false).await.map(|()| name)?),
        Order::Rollback(name, body) => {
            let _one_at_a_time = api.turn.lock().await;
            // Where the file is damaged, what was shown is the version that goes on serving.
            let on_disk = installer.find(&name).await?;
            if on_disk.loaded.is_ok() || on_disk.config.disabled {
                as_shown(installer, &name, &body.digest).await?;
            }
            installer.rollback(&name).await?;
            Ok(name)
        }
    }
}

async fn install_from(api: &Api, installer: Installer<'_>, body: Installation) -> Reply<String> {
    let Installation { source, file, path, reference, name, only, digest } = body;
    let scratch = tempfile::tempdir().at(&std::env::temp_dir())?;
    let (source, is_lasting) = match (source.as_deref().map(str::trim), file) {
        (Some(source), None) if !source.is_empty() => {
            let origin =
                Origin { source: source.into(), path: path.clone(), reference: reference.clone() };
            (api.allowed_source(&origin)?, true)
        }
        (None, Some(file)) => {
            if file.is_part_of_folder() {
                (installer.tell)(
                    "note: this is its text alone. To have its files too, install its folder or repository.",
                );
            }
            (file.save_in(scratch.path())?, false)
        }
        _ => return Err(Problem::bad_request("give either a `source` or a `file`")),
    };
    // The sender knows nothing of the copy that an upload is read from.
    let copy = if is_lasting { String::new() } else { format!("{source}: ") };
    let root = api.roots.0.iter().find(|root| std::path::Path::new(&source).starts_with(root));
    let within = root.filter(|_| is_lasting).cloned().or(scratch.path().canonicalize().ok());
    let origin = Origin { source, path, reference };
    let wanted = Wanted { origin, name, digest, only, within, is_lasting, may_replace: false };
    let installed = installer.install(wanted).await.map_err(|refusal| match refusal {
        Refusal::Failed(Error::Usage(why)) => Error::Usage(why.replace(&copy, "")).into(),
        other => other,
    });
    match installed? {
        Installed::Plugin(plugin) => Ok(plugin.name),
        // The reply shows one member, which names its collection.
        Installed::Collection(name) => {
            Ok(installer.members(&name).await.pop().map_or(name, |it| it.name))
        }
    }
}

async fn as_shown(installer: Installer<'_>, name: &str, digest: &str) -> Reply<Plugin> {
    let plugin = installer.find(name).await?;
    if plugin.digest != digest {
        let text = format!(
            "{name} has changed since it was shown, and its digest is now {}. Look at it again",
            plugin.digest
        );
        return Err(Problem::new(StatusCode::CONFLICT, text).coded(ProblemCode::PluginChanged));
    }
    Ok(plugin)
}

impl From<Granting> for GrantWish {
    fn from(body: Granting) -> Self {
        Self {
            requested: body.requested,
            tools: body.tools,
            max_cost_usd: body.max_cost_usd,
            origins: body.origins,
            hosts: body.hosts,
            toolboxes: body.toolboxes,
            unasked: body.unasked,
            models: body.models,
            runners: body.runners,
            sandbox: body.sandbox,
            follow_updates: body.follow_updates,
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(name)) => Ok(Self(name)),
            Err(_) => {
                Err(Problem::bad_request("the name is not UTF-8. GET /v1/plugins lists the names"))
            }
        }
    }
}

const LOAD_TIME: Duration = Duration::from_secs(10);
