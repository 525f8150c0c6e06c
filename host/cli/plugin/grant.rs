//! `plugin grant` and `plugin revoke`.

use std::sync::Arc;

use super::args::Grant as Arguments;

use crate::cli::output::log;
use crate::config::{Config, GrantRecord, Home, remove_grant, write_grant, write_sandboxed_grant};
use crate::distribution::Shelf;
use crate::model::tools::{has_shell, unique};
use crate::plugin::grant::Grant;
use crate::plugin::{Plugin, Registry, Source};
use crate::util::error::{Error, Result};

/// What is not mentioned stays as it was, unless it was granted to other bytes.
pub async fn grant(
    home: &Home,
    registry: &Arc<Registry>,
    arguments: Arguments,
    config: &Config,
) -> Result<String> {
    let Arguments {
        name,
        tools,
        max_cost,
        origin,
        hosts,
        sandbox,
        model,
        runner,
        requested,
        follow_updates,
    } = arguments;
    let plugin = registry.find(&name, config).await?;
    let refuse = |why: &str| Error::Usage(format!("cannot grant {name}: {why}"));
    plugin.loaded.as_ref().map_err(|why| refuse(why))?;
    if origin.is_some() && plugin.kind() == "pattern" {
        return Err(refuse(
            "a pattern gets no network of its own. --origin is for memory and channel plugins, and --hosts is for a pattern's runs",
        ));
    }
    if (hosts.is_some() || sandbox) && plugin.kind() != "pattern" {
        return Err(refuse("--hosts and --sandbox are for patterns. Use --origin"));
    }
    let current = plugin.current_record();
    let says_what = requested
        || origin.is_some()
        || hosts.is_some()
        || tools.is_some()
        || max_cost.is_some()
        || model.is_some()
        || runner.is_some();
    if !says_what && (current.is_none() || !(follow_updates || sandbox)) {
        return Err(refuse(
            "say what it gets, with --requested, or with --tools A,B and --max-cost USD",
        ));
    }
    let base = if requested { as_requested(&plugin) } else { current.unwrap_or_default() };
    let names = |tools: Vec<String>| {
        tools.iter().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).collect()
    };
    let record = GrantRecord {
        tools: tools.map(names).or(base.tools),
        max_cost_usd: max_cost.or(base.max_cost_usd),
        models: model.or(base.models),
        runners: runner.or(base.runners),
        origins: origin.or(base.origins),
        hosts: hosts.map(names).or(base.hosts),
        digest: (!follow_updates).then(|| plugin.pin()),
        signer: plugin.receipt.signer.clone().filter(|_| follow_updates),
    };
    record.check().map_err(|why| refuse(&why))?;
    match sandbox {
        true => write_sandboxed_grant(home, &name, &record)?,
        false => write_grant(home, &name, &record)?,
    }
    if record.tools.as_deref().is_some_and(has_shell) {
        log(&bash_note(sandbox || config.sandboxes(&name)));
    }
    Ok(name)
}

/// The manifest as it is now, spelled out so that an upgrade cannot widen it.
pub fn as_requested(plugin: &Plugin) -> GrantRecord {
    let manifest = plugin.loaded.as_ref().ok().map(|usable| &usable.manifest);
    let current = plugin.current_record().unwrap_or_default();
    let asked = manifest.into_iter().flat_map(|manifest| &manifest.models);
    let models = unique(current.models.iter().flatten().chain(asked).cloned());
    GrantRecord {
        models: Some(models).filter(|models| !models.is_empty()),
        tools: manifest.map(|manifest| manifest.tools.clone()),
        max_cost_usd: manifest.and_then(|manifest| manifest.max_cost_usd),
        origins: manifest
            .map(|manifest| manifest.origins.clone())
            .filter(|origins| !origins.is_empty() && plugin.kind() != "pattern"),
        hosts: plugin.requested_hosts(),
        digest: Some(plugin.pin()),
        signer: None,
        ..current
    }
}

pub async fn revoke(
    home: &Home,
    registry: &Arc<Registry>,
    name: String,
    config: &Config,
) -> Result<String> {
    let plugin = registry.find(&name, config).await?;
    match plugin.source {
        // With no record, a bundled pattern would have all that it asks for.
        Source::Bundled => {
            let Grant { tools, max_cost_usd, .. } = Grant::none();
            let (tools, max_cost_usd, digest) =
                (Some(tools), Some(max_cost_usd), Some(plugin.pin()));
            write_grant(
                home,
                &name,
                &GrantRecord {
                    tools,
                    max_cost_usd,
                    digest,
                    origins: Some(Vec::new()),
                    models: Some(Vec::new()).filter(|_| !plugin.grant().models.is_empty()),
                    hosts: plugin.requested_hosts().map(|_| Vec::new()),
                    ..GrantRecord::default()
                },
            )?;
        }
        Source::File(_) => {
            remove_grant(home, &name)?;
            Shelf::open(home, &name).await?.forget_grant(&plugin)?;
        }
    }
    Ok(name)
}

/// What a pattern can do that has just been granted Bash.
fn bash_note(is_sandboxed: bool) -> String {
    match is_sandboxed {
        true => IN_THE_SANDBOX.into(),
        false => format!("{OUTSIDE} Grant it with --sandbox to keep it to its task's folder."),
    }
}

pub const IN_THE_SANDBOX: &str = "note: in the sandbox, a pattern with Bash can read, change and delete \
    anything in the task's folder, commit there, and send what it reads to the model and to the \
    allowed hosts. It cannot see your other files or your keys, or push.";
pub const OUTSIDE: &str = "note: with Bash and no sandbox, a pattern can do all that you can.";
