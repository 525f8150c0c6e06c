//! Implements `plugin`.

pub mod args;
mod author;
mod collection;
mod contents;
mod dev;
mod inspect;
mod offer;
mod provenance;
mod publish;
mod set;

use serde_json::{Value, json};

use self::args::{Install, Plugin as Command};
use self::offer::offer_grant;
use super::FAILED;
use super::output::{Output, count, log, table};
use hermes_config::Config;
use hermes_distribution::{Installed, Installer, Wanted};
use hermes_engine::orchestrator::Services;
use hermes_engine::tasks::Tasks;
use hermes_util::error::Result;
use hermes_wasm::View;

pub async fn plugin(services: Services, mut command: Command, output: Output) -> Result<u8> {
    let Services { config: source, registry, store, delivery, routing, .. } = &services;
    let (home, config) = (&source.home, source.load()?);
    let installer = Installer { home, registry, store: &**store, config: &config, tell: &log };
    if let Some(subject) = command.subject() {
        let name = subject.clone();
        if !installer.members(&name).await.is_empty() {
            let is_update = matches!(command, Command::Update { dry_run: false, .. });
            let changes = collection::change(installer, &name, command).await?;
            if is_update {
                collection::offer_grants(installer, source, &name).await?;
            }
            return collection::show(installer, source, &name, &changes, output).await;
        }
        *subject = installer.resolve(name).await;
    }
    let shows_contents = matches!(command, Command::Show { .. });
    // This holds what `update` or `rollback` has done.
    let mut change = None;
    let name = match command {
        Command::List => {
            let views: Vec<View> = registry.scan(&config).await?.iter().map(View::new).collect();
            output.print(&views, || {
                table(&["NAME", "KIND", "VERSION", "STATUS", ""], views.iter().map(View::row))
            });
            return Ok(0);
        }
        Command::New { dir, lang, kind } => return author::new(&dir, lang, kind, output),
        Command::Build { dir, backend } => {
            return author::build(registry, &config, &dir, backend, output).await;
        }
        Command::Test { dir, cases } => return author::test(registry, &dir, cases, output).await,
        Command::Dev { dir } => return dev::dev(&services, &dir, output).await,
        Command::Check { source, place } => {
            return author::check(registry, &config, &place.origin(source), output).await;
        }
        Command::Publish { file, target, sign } => {
            return publish::publish(registry, &config, &file, &target, sign.as_deref(), output)
                .await;
        }
        Command::Compare { file, name, limit } => {
            return author::compare(routing, &**store, &file, name, limit, output).await;
        }
        Command::Remove { name, purge } => {
            installer.remove_named(&name, purge).await?;
            output.print(&json!({ "name": name, "removed": true }), || {
                format!("Removed {name} and its grant.")
            });
            return Ok(0);
        }
        Command::Ping { name } => {
            let error = match registry.find(&name, &config).await?.kind() {
                "forge" => ping_forges(&services.tasks, &name, &config).await,
                _ => delivery.ping(&name).await.err(),
            };
            return Ok(show_ping(&name, error, output));
        }
        Command::Show { name } => name,
        Command::Install(Install { source: given, place, name, only, digest }) => {
            let wanted = Wanted {
                origin: place.origin(given),
                name,
                only,
                within: None,
                digest,
                is_lasting: true,
                may_replace: true,
            };
            match installer.install(wanted).await? {
                Installed::Plugin(plugin) => {
                    offer_grant(home, &plugin, &config).await.map(|()| plugin.name)?
                }
                Installed::Collection(name) => {
                    collection::offer_grants(installer, source, &name).await?;
                    return collection::show(installer, source, &name, &[], output).await;
                }
            }
        }
        Command::Export => return Ok(set::export(installer, output).await),
        Command::Sync { file, yes } => return set::sync(installer, &file, yes, output).await,
        Command::Update { name: None, dry_run } => {
            return set::update_all(installer, source, dry_run, output).await;
        }
        Command::Update { name: Some(name), dry_run } => {
            let update = installer.update(&name, dry_run).await?;
            if let Some((_, plugin)) = update.as_ref().filter(|_| !dry_run) {
                offer_grant(home, plugin, &config).await?;
            }
            change = Some(json!(update.map(|(change, _)| change)));
            name
        }
        Command::Rollback { name } => {
            change = Some(json!(installer.rollback(&name).await?));
            name
        }
        Command::Grant(arguments) => {
            let plugin = installer.find(&arguments.name).await?;
            installer.grant(&plugin, arguments.into())?;
            plugin.name
        }
        Command::Revoke { name } => {
            if !installer.revoke(&name).await? {
                output.print(&json!({ "name": name, "removed": true }), || {
                    format!("{name} is gone, and now its grant is too.")
                });
                return Ok(0);
            }
            name
        }
        Command::Disable { name } => installer.set_disabled(&name, true).await.map(|()| name)?,
        Command::Enable { name } => installer.set_disabled(&name, false).await.map(|()| name)?,
    };
    show(&services, installer, &name, change, shows_contents, output).await?;
    Ok(0)
}

async fn ping_forges(tasks: &Tasks, plugin: &str, config: &Config) -> Option<String> {
    if !config.forges.values().any(|forge| forge.uses(plugin)) {
        return Some("no table under [forges] in config.toml uses it. Add one".into());
    }
    Some(tasks.forge_problems(config, Some(plugin)).await.join("\n")).filter(|all| !all.is_empty())
}

fn show_ping(name: &str, error: Option<String>, output: Output) -> u8 {
    output.print(
        &json!({ "name": name, "ok": error.is_none(), "error": error }),
        || match &error {
            None => format!("{name} works."),
            Some(error) => format!("{name} does not work: {error}"),
        },
    );
    error.map_or(0, |_| FAILED)
}

/// Shows the plugin as it is after whatever the command has done to it.
async fn show(
    services: &Services,
    installer: Installer<'_>,
    name: &str,
    change: Option<Value>,
    shows_contents: bool,
    output: Output,
) -> Result<()> {
    let Services { config: source, registry, delivery, .. } = services;
    let Installer { home, config, .. } = installer;
    let plugin = registry.find(name, &source.load()?).await?;
    let view = View::new(&plugin);
    // The backlog is counted in this home's copy of a fleet's memory.
    services.tasks.before_reading().await?;
    let (health, mut all) = (delivery.health(config, name).await?, json!(view));
    let mut text = view.describe();
    if let Some(origin) = installer.installed_from(&plugin).await? {
        text += &format!("from:     {origin}\n");
        all["installedFrom"] = origin.into();
    }
    provenance::show_signer(&plugin, config, &mut all, &mut text);
    if let Some(change) = change {
        all["change"] = change;
    }
    if let Some(health) = health {
        text += &format!(
            "backlog:  {}\nlast error: {}\n",
            count(health.backlog, "event"),
            health.last_error.as_deref().unwrap_or("none")
        );
        (all["backlog"], all["lastError"]) = (json!(health.backlog), json!(health.last_error));
    }
    if shows_contents {
        contents::show_sandbox(&plugin, config, &mut all, &mut text);
        if let Ok(Some(skill)) = plugin.skill() {
            contents::show_skill(&skill.into_contents(), &mut all, &mut text);
        }
    }
    output.print(&all, || text + &view.advice(&home.command()));
    Ok(())
}
