//! `doctor`: what is installed, what it can enforce, and what is wrong.

use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use serde_json::json;

use super::FAILED;
use super::host::own_binary;
use super::output::{Output, table};
use crate::launch::sandbox::probe;
use crate::memory::Index;
use crate::orchestrator::Services;
use crate::plugin::{PluginStatus, View};
use crate::util::error::Result;
use crate::util::text::shell_path;

pub async fn doctor(services: Services, output: Output) -> Result<u8> {
    let Services { config: source, store, memory, registry, delivery, intake, .. } = services;
    let (mut problems, mut notes) = (Vec::new(), Vec::new());
    let (home, command) = (source.home.root(), source.home.command());
    let config =
        source.load().inspect_err(|error| problems.push(error.to_string())).unwrap_or_default();
    if home.metadata().is_ok_and(|it| it.permissions().mode() & 0o077 != 0) {
        problems
            .push(format!("Others can use the home folder. Run: chmod 700 {}", shell_path(home)));
    }
    let checks = [
        store.check().await,
        memory.ask(Index::stats).await.map(drop),
        intake.check_config(&config).await,
    ];
    problems.extend(checks.into_iter().filter_map(Result::err).map(|error| error.to_string()));
    _ = super::target::warn_of_malformed(&memory).await;

    let names: Vec<&str> =
        ["claude"].into_iter().chain(config.runners.keys().map(String::as_str)).collect();
    let runners =
        names.iter().map(|name| intake.runners.find(name, &config)).collect::<Result<Vec<_>>>()?;
    let versions = join_all(runners.iter().map(|runner| runner.version())).await;
    let (mut rows, mut reports, mut logins) = (Vec::new(), Vec::new(), String::new());
    for ((name, runner), version) in names.iter().zip(&runners).zip(versions) {
        // An agent that is not in use need not be installed.
        if config.runners_in_use().any(|it| it == name) { &mut problems } else { &mut notes }
            .extend(version.clone().err());
        let login = runner.login().inspect_err(|why| problems.push(why.clone())).ok().flatten();
        logins.extend(login.as_ref().map(|login| format!("{name} logs in with {login}\n")));
        let (can, yes) = (runner.abilities(), |it| if it { "yes" } else { "no" });
        let cost = if can.live_cost {
            "live"
        } else if can.cost {
            "after a turn"
        } else {
            "unknown"
        };
        rows.push(
            [
                name,
                yes(can.veto),
                cost,
                yes(can.resume),
                version.as_deref().unwrap_or("(unusable)"),
            ]
            .map(String::from)
            .into(),
        );
        reports.push(
            json!({ "name": name, "version": version.ok(), "enforces": can, "login": login }),
        );
    }

    let (tried, is_on) = (probe(own_binary()).await, config.uses_sandbox());
    let sandbox = json!({ "works": tried.is_ok(), "on": config.sandbox });
    let sandbox_line = match (&tried, config.sandbox) {
        (Err(_), _) => "cannot run here",
        (Ok(()), true) => "works, and is on",
        (Ok(()), false) => "works. To turn it on for all tasks, set sandbox = true in config.toml",
    };
    if is_on { &mut problems } else { &mut notes }.extend(tried.err());

    let plugins = registry.scan(&config).await?;
    for name in config.plugin_names().filter(|name| plugins.iter().all(|it| it.name != **name)) {
        notes.push(format!(
            "[plugins.{name}] in config.toml names no plugin. Correct it, or remove it"
        ));
    }
    for plugin in &plugins {
        let name = &plugin.name;
        match plugin.status() {
            (PluginStatus::Broken, Some(why)) => problems.push(format!(
                "{name} is broken: {why}. Replace it, or run: {command} plugin remove {name}"
            )),
            (PluginStatus::NeedsGrant, Some(why)) => notes.push(format!(
                "{name}: {why}. To grant it: {command} plugin grant {name} --requested"
            )),
            _ => {}
        }
        if let Ok(Some(health)) = delivery.health(&config, name).await {
            let stuck = health.last_error.filter(|_| health.backlog > 0);
            problems.extend(
                plugin
                    .adapter(&*store)
                    .err()
                    .or(stuck)
                    .map(|why| format!("{name}: {why}. Try: {command} plugin ping {name}")),
            );
        }
    }

    let views: Vec<View> = plugins.iter().map(View::new).collect();
    let report = json!({ "home": home.to_string_lossy(), "sandbox": sandbox, "runners": reports, "plugins": views, "problems": problems, "notes": notes });
    output.print(&report, || {
        let list = |label: &str, all: &[String]| {
            all.iter().map(|it| format!("{label}: {it}\n")).collect::<String>()
        };
        let runners = table(&["RUNNER", "VETO", "COST", "RESUME", "VERSION"], rows);
        let plugins =
            table(&["PLUGIN", "KIND", "VERSION", "STATUS", ""], views.iter().map(View::row));
        format!(
            "home: {}\nsandbox: {sandbox_line}\n\n{runners}{logins}\n{plugins}\n{}{}",
            home.display(),
            list("note", &notes),
            list("PROBLEM", &problems)
        )
    });
    Ok(if problems.is_empty() { 0 } else { FAILED })
}
