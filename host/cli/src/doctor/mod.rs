//! Implements `doctor`, which says what is installed, what that can enforce, and what is wrong.

mod repository;

use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;

use super::FAILED;
use super::output::{Output, table};
use super::signal::stop_signal;
use super::target::warn_of_malformed;
use hermes_agents::{Abilities, Login};
use hermes_config::Config;
use hermes_engine::orchestrator::Services;
use hermes_git::check_git;
use hermes_memory::Index;
use hermes_util::error::Result;
use hermes_util::text::shell_path;
use hermes_wasm::{PluginStatus, View};

#[derive(Clone, Copy)]
pub struct Depth {
    /// The agents and plugins that are not in use are listed too.
    pub lists_all: bool,
    pub tries_commands: bool,
}

pub async fn doctor(services: Services, depth: Depth, output: Output) -> Result<u8> {
    let mut findings = Findings::default();
    let config = check_home(&services, &mut findings).await;
    // A program gets the whole lists, and picks for itself.
    let lists_all = depth.lists_all || output.json;
    let runners = check_runners(&services, &config, lists_all, &mut findings).await?;
    let sandbox_works = check_sandbox(&services, &config, &mut findings).await;
    let plugins = check_plugins(&services, &config, lists_all, &mut findings).await?;
    findings.problems.extend(services.tasks.forge_problems(&config, None).await);
    let tries_commands = depth.tries_commands && (sandbox_works || !config.sandbox);
    let checkup =
        repository::check(&services.tasks.workshop, &config, tries_commands, &mut findings);
    let repository = tokio::select! {
        repository = checkup => repository,
        () = stop_signal() => return Ok(FAILED),
    };

    let home = services.config.home.root();
    let report = json!({
        "home": home.to_string_lossy(),
        "sandbox": { "works": sandbox_works, "on": config.sandbox },
        "runners": runners,
        "plugins": plugins,
        "repository": repository,
        "problems": findings.problems,
        "notes": findings.notes,
    });
    output.print(&report, || {
        let sandbox = match (sandbox_works, config.sandbox) {
            (false, true) => "cannot run here, so no task starts",
            (false, false) => "cannot run here, and is off",
            (true, true) => "works, and is on",
            (true, false) => {
                "works, but is off. To turn it on, remove sandbox = false from config.toml"
            }
        };
        let logins: String = runners.iter().filter_map(RunnerReport::login_line).collect();
        let runners = table(
            &["RUNNER", "VETO", "COST", "RESUME", "VERSION"],
            runners.iter().map(RunnerReport::row),
        );
        let header = ["PLUGIN", "KIND", "VERSION", "STATUS", ""];
        let plugins = match plugins.is_empty() {
            true => String::new(),
            false => table(&header, plugins.iter().map(View::row)) + "\n",
        };
        let repository = repository.as_ref().map(repository::Report::describe).unwrap_or_default();
        format!(
            "home: {}\nsandbox: {sandbox}\n\n{runners}{logins}\n{plugins}{repository}{}",
            home.display(),
            findings.describe(),
        )
    });
    Ok(if findings.problems.is_empty() { 0 } else { FAILED })
}

#[derive(Default)]
struct Findings {
    /// Any of these fails the command.
    problems: Vec<String>,
    notes: Vec<String>,
}

impl Findings {
    /// Adds a failure as a problem, or only as a note if the thing that failed is not in use.
    fn add_failure(&mut self, why: String, is_in_use: bool) {
        match is_in_use {
            true => self.problems.push(why),
            false => self.notes.push(why),
        }
    }

    fn describe(&self) -> String {
        let notes = self.notes.iter().map(|note| format!("note: {note}\n"));
        notes.chain(self.problems.iter().map(|problem| format!("PROBLEM: {problem}\n"))).collect()
    }
}

#[derive(Serialize)]
struct RunnerReport {
    name: String,
    /// A runner that cannot be started has no version.
    version: Option<String>,
    enforces: Abilities,
    login: Option<Login>,
}

impl RunnerReport {
    fn row(&self) -> Vec<String> {
        let yes = |can| if can { "yes" } else { "no" };
        let cost = match self.enforces {
            Abilities { live_cost: true, .. } => "live",
            Abilities { cost: true, .. } => "after a turn",
            _ => "unknown",
        };
        let version = self.version.as_deref().unwrap_or("(unusable)");
        let Abilities { veto, resume, .. } = self.enforces;
        [&self.name, yes(veto), cost, yes(resume), version].map(String::from).into()
    }

    fn login_line(&self) -> Option<String> {
        Some(format!("{} logs in with {}\n", self.name, self.login.as_ref()?))
    }
}

/// Returns the config, or the defaults if it is broken.
async fn check_home(services: &Services, findings: &mut Findings) -> Config {
    let (home, problems) = (services.config.home.root(), &mut findings.problems);
    let config = services.config.load().unwrap_or_else(|error| {
        problems.push(error.to_string());
        Config::default()
    });
    if home.metadata().is_ok_and(|it| it.permissions().mode() & 0o077 != 0) {
        problems
            .push(format!("Others can use the home folder. Run: chmod 700 {}", shell_path(home)));
    }
    let checks = [
        services.store.check().await,
        services.memory.ask(Index::stats).await.map(drop),
        services.intake.check_config(&config).await,
        services.routing.check_fallback(&config).await,
    ];
    problems.extend(checks.into_iter().filter_map(Result::err).map(|error| error.to_string()));
    problems.extend(check_git().await.err().map(|error| error.to_string()));
    _ = warn_of_malformed(&services.memory).await;
    config
}

async fn check_runners(
    services: &Services,
    config: &Config,
    lists_all: bool,
    findings: &mut Findings,
) -> Result<Vec<RunnerReport>> {
    let is_in_use = |name: &str| config.runners_in_use().any(|it| it == name);
    let names = ["claude"].into_iter().chain(config.runners.keys().map(String::as_str));
    let names: Vec<&str> = names.filter(|name| lists_all || is_in_use(name)).collect();
    let runners = names.iter().map(|name| services.intake.runners.find(name, config));
    let runners = runners.collect::<Result<Vec<_>>>()?;
    let versions = join_all(runners.iter().map(|runner| runner.version())).await;
    let mut reports = Vec::new();
    for ((name, runner), version) in names.into_iter().zip(&runners).zip(versions) {
        if let Err(why) = &version {
            findings.add_failure(why.clone(), is_in_use(name));
        }
        let login = runner.login().unwrap_or_else(|why| {
            findings.problems.push(why);
            None
        });
        reports.push(RunnerReport {
            name: name.into(),
            version: version.ok(),
            enforces: runner.abilities(),
            login,
        });
    }
    Ok(reports)
}

/// Returns whether the sandbox works.
async fn check_sandbox(services: &Services, config: &Config, findings: &mut Findings) -> bool {
    let check = services.worker.sandbox_check();
    let Err(why) = check.trial().await else { return true };
    match check.problem(config).await {
        Some(problem) => findings.problems.push(problem),
        None => findings.notes.push(why),
    }
    false
}

async fn check_plugins(
    services: &Services,
    config: &Config,
    lists_all: bool,
    Findings { problems, notes }: &mut Findings,
) -> Result<Vec<View>> {
    let command = services.config.home.command();
    let plugins = services.registry.scan(config).await?;
    for name in config.plugin_names().filter(|name| plugins.iter().all(|it| it.name != **name)) {
        notes.push(format!(
            "[plugins.{name}] in config.toml names no plugin. Correct it, or remove it"
        ));
    }
    for name in &config.reviewers {
        if !plugins.iter().any(|it| it.name == *name && (it.is_reviewer() || it.loaded.is_err())) {
            problems.push(format!(
                "`reviewers` in config.toml lists {name}, which is no reviewer plugin, so every change \
                 is held. Install it, or take it off the list"
            ));
        }
    }
    let mut listed = Vec::new();
    for plugin in &plugins {
        let (name, problems_before) = (&plugin.name, problems.len());
        let is_wanted =
            lists_all || plugin.is_added() || config.plugin_names().any(|it| it == name);
        match plugin.condition() {
            (PluginStatus::Failing, Some(why)) => problems.push(format!(
                "{name} is failing: {why}. Mend it, or run: {command} plugin disable {name}"
            )),
            (PluginStatus::Broken, Some(why)) => problems.push(format!(
                "{name} is broken: {why}. Replace it, or run: {command} plugin remove {name}"
            )),
            (PluginStatus::NeedsGrant, Some(why)) if is_wanted => notes.push(format!(
                "{name}: {why}. To grant it: {command} plugin grant {name} --requested"
            )),
            _ => {}
        }
        if let Ok(Some(health)) = services.delivery.health(config, name).await {
            let stuck = health.last_error.filter(|_| health.backlog > 0);
            if let Some(why) =
                plugin.adapter(services.store.plugin_data(&plugin.name)).err().or(stuck)
            {
                problems.push(format!("{name}: {why}. Try: {command} plugin ping {name}"));
            }
        }
        if is_wanted || problems.len() > problems_before {
            listed.push(View::new(plugin));
        }
    }
    Ok(listed)
}
