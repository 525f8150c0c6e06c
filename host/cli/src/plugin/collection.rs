//! Implements the `plugin` commands for a whole collection.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde_json::json;

use super::args::Plugin as Command;
use crate::output::{Output, count, log, table};
use crate::terminal::Terminal;
use hermes_config::ConfigSource;
use hermes_core::pattern::Manifest;
use hermes_core::tools::{has_shell, unique};
use hermes_distribution::{Collection, GrantWish, IN_THE_SANDBOX, Installer, OUTSIDE};
use hermes_util::error::Result;
use hermes_util::text::one_line;
use hermes_wasm::{Plugin, PluginStatus, View, powers};

/// Returns a line for each member whose file changes.
pub async fn change(installer: Installer<'_>, name: &str, command: Command) -> Result<Vec<String>> {
    let members = installer.members(name).await;
    match command {
        Command::Update { dry_run, .. } => return installer.update_collection(name, dry_run).await,
        Command::Rollback { .. } => return installer.rollback_collection(name).await,
        Command::Grant(arguments) => grant_all(installer, &members, &arguments.into())?,
        Command::Revoke { .. } => {
            for member in &members {
                installer.revoke(&member.name).await?;
            }
        }
        Command::Disable { .. } | Command::Enable { .. } => {
            for member in &members {
                installer
                    .set_disabled(&member.name, matches!(command, Command::Disable { .. }))
                    .await?;
            }
        }
        _ => {}
    }
    Ok(Vec::new())
}

fn grant_all(installer: Installer<'_>, members: &[Plugin], wish: &GrantWish) -> Result<()> {
    let told = Mutex::new(HashSet::new());
    let tell_once = |note: &str| {
        if told.lock().insert(note.to_owned()) {
            log(note);
        }
    };
    for member in members.iter().filter(|member| !member.config.disabled) {
        Installer { tell: &tell_once, ..installer }.grant(member, wish.clone())?;
    }
    Ok(())
}

/// Asks once for all members that lack their grants, if somebody is at a terminal.
pub async fn offer_grants(
    installer: Installer<'_>,
    source: &ConfigSource,
    name: &str,
) -> Result<()> {
    let installer = Installer { config: &source.load()?, ..installer };
    let mut members = installer.members(name).await;
    members.retain(|member| member.status().0 == PluginStatus::NeedsGrant);
    let Some(terminal) = Terminal::open().filter(|_| !members.is_empty()) else { return Ok(()) };
    let manifests = || members.iter().flat_map(|it| &it.loaded).map(|usable| &usable.manifest);
    let all = Manifest {
        tools: unique(manifests().flat_map(|it| it.tools.clone())),
        models: unique(manifests().flat_map(|it| it.models.clone())),
        max_cost_usd: manifests().filter_map(|it| it.max_cost_usd).reduce(f64::max),
        ..Manifest::default()
    };
    if has_shell(&all.tools) {
        log(if installer.config.sandboxes(name) { IN_THE_SANDBOX } else { OUTSIDE });
    }
    let skills = count(members.len(), "skill");
    let question =
        format!("Between them, {skills} of {name} ask for {}. Grant each its share?", powers(&all));
    if terminal.confirm(&question).await {
        let wish = GrantWish { requested: true, ..GrantWish::default() };
        grant_all(Installer { tell: &|_| {}, ..installer }, &members, &wish)?;
    }
    Ok(())
}

pub async fn show(
    installer: Installer<'_>,
    source: &ConfigSource,
    name: &str,
    changes: &[String],
    output: Output,
) -> Result<u8> {
    let members = Installer { config: &source.load()?, ..installer }.members(name).await;
    let from = members.first().and_then(|member| member.receipt.pinned.clone()).unwrap_or_default();
    let views: Vec<_> = members.iter().map(View::new).collect();
    let all = json!({ "name": name, "kind": "collection", "installedFrom": from, "plugins": views, "changes": changes });
    output.print(&all, || {
        let row = |member: &Plugin| {
            let asks =
                member.loaded.as_ref().map(|it| it.manifest.tools.join(", ")).unwrap_or_default();
            vec![member.name.clone(), member.status().0.to_string(), asks]
        };
        let mut text: String = changes.iter().map(|line| format!("{line}\n")).collect();
        text +=
            &format!("{name}, a collection of {}\nfrom: {from}\n\n", count(members.len(), "skill"));
        text += &table(&["NAME", "STATUS", "ASKS FOR"], members.iter().map(row));
        if members.iter().any(|member| member.status().0 == PluginStatus::NeedsGrant) {
            let command = installer.home.command();
            text += &format!("\nTo grant them: {command} plugin grant {name} --requested");
        }
        text
    });
    Ok(0)
}

/// Lists what a collection holds, before it is installed.
pub fn check(collection: &Collection, output: Output) -> u8 {
    collection.left_out(&[]).iter().for_each(|note| log(&format!("note: {note}")));
    let members = || collection.members.iter().map(|it| (it, it.skill.card.tools.requested()));
    let listed = members().map(|(it, tools)| {
        json!({ "name": it.skill.card.name, "alias": it.alias(), "path": it.path, "tools": tools, "notes": it.notes })
    });
    let all =
        json!({ "name": collection.name, "kind": "collection", "plugins": Vec::from_iter(listed) });
    output.print(&all, || {
        let rows =
            members().map(|(it, tools)| vec![it.alias(), one_line(&it.path, 80), tools.join(", ")]);
        table(&["NAME", "PATH", "ASKS FOR"], rows)
    });
    0
}
